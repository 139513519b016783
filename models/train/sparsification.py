"""Draws how well each built-in flow network's confidence predicts its error, on simulated pairs that it never saw.

Usage: sparsification.py EVENKEEL TRAINING_DATA PLOT.png, where the first two are the binary and the example.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import clips
import matplotlib.pyplot as plt
import torch
from layers import COLUMNS, ROWS, WORKING_HEIGHT, WORKING_WIDTH, Resample
from PIL import Image
from torch import Tensor

PAIRS = 24
REMOVED = torch.linspace(0, 0.98, 50)


def live(clip: Path) -> tuple[Tensor, Tensor]:
    """The error and the confidence at each vertex."""
    truth = Resample((WORKING_HEIGHT, WORKING_WIDTH), (ROWS, COLUMNS))(clips.dense_flow(clip)[0])
    planes = clips.mcc_inputs(clip)[1]
    return (planes[:2] - truth).norm(dim=0), planes[2]


def deep(clip: Path, evenkeel: str) -> tuple[Tensor, Tensor]:
    """The error and the confidence at each pixel."""
    before, after, flow, confidence = (clip.with_name(name) for name in ("a.png", "b.png", "out.flo", "sure.png"))
    for path, frame in zip((before, after), clips.luma(clip), strict=True):
        Image.fromarray(frame[0].numpy()).save(path)
    subprocess.run([evenkeel, "flow", before, after, flow, "--confidence", confidence], check=True)
    found = clips.floats(flow)[3:].view(WORKING_HEIGHT, WORKING_WIDTH, 2).permute(2, 0, 1)
    return (found - clips.dense_flow(clip)[0]).norm(dim=0), torch.from_numpy(plt.imread(confidence))


def curve(error: Tensor, rank: Tensor) -> Tensor:
    """The mean error of what is left of one pair as the lowest in `rank` are removed."""
    best_first = error.flatten()[rank.flatten().argsort(descending=True, stable=True)]
    kept = ((1 - REMOVED) * len(best_first)).long()
    return best_first.cumsum(0)[kept - 1] / kept


def main(evenkeel: str, training_data: str, plot: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([training_data, "render", folder, "test", str(PAIRS), "2"], check=True)
        paths = sorted(Path(folder).glob("*.y4m"))
        subprocess.run([training_data, "measure", Path(__file__).parents[1], folder, *paths], check=True)
        results = {"deep": [deep(path, evenkeel) for path in paths], "live": [live(path) for path in paths]}
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
    for panel, (name, pairs) in zip(panels, results.items(), strict=True):
        # Each pair counts alike: its curve is relative to its own mean error.
        found = torch.stack([curve(error, confidence) / error.mean() for error, confidence in pairs]).mean(0)
        oracle = torch.stack([curve(error, -error) / error.mean() for error, _ in pairs]).mean(0)
        panel.plot(100 * REMOVED, torch.ones_like(found), ":", color="grey", label="chance")
        panel.plot(100 * REMOVED, found, label="by confidence")
        panel.plot(100 * REMOVED, oracle, "--", color="black", label="by true error (oracle)")
        panel.set(title=f"The {name} network", xlabel="vectors removed, %", xlim=(0, 100), ylim=(0, 1.05))
        means = torch.stack([error.mean() for error, _ in pairs])
        print(
            f"{name}: error of the median pair {means.median():.3f} px, of the mean {means.mean():.3f} px; "
            f"the better half has {found[25]:.2f} of it (oracle {oracle[25]:.2f}); "
            f"area under the curve {found.mean():.2f} (oracle {oracle.mean():.2f})"
        )
    panels[0].set_ylabel("error of the rest, against all")
    panels[0].legend(frameon=False, loc="upper right", bbox_to_anchor=(1, 0.93))
    figure.savefig(plot, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
