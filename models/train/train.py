"""Trains the networks on a CPU. Every stage keeps its data and checkpoints in the work folder, and goes on from them.

all                    every network from nothing, into the output folder
fine-tune VIDEO...     the shipped TST, further, on your own footage, with no labels
measure VIDEO...       the trajectories of videos, as in models/trajectories, into the output folder
ablate                 the tables of docs/reference/ablations.md
"""

import argparse
import shutil
import subprocess
from pathlib import Path

import ablate
import torch
import train_flow
import train_flow_deep
import train_mcc
import train_tst
from layers import export
from live import LiveFlow
from mcc import Mcc
from torch import nn
from trajectories import Batch, Sampler
from tst import Tst

MODELS = Path(__file__).resolve().parent.parent
MEASURED = sorted((MODELS / "trajectories").glob("*.path"))
HELD_OUT = ("run_sidewalk", "uav_runway_later", "walk_garden")  # In the ablation, which tests on real paths too.
STEPS = {"flow": 1400, "flow-deep": 600, "mcc": 3600, "tst": 4400}


class Workshop:
    """Makes data with the library's own code, through `data.rs`, and puts finished networks in the output folder."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.tool, self.work, self.out, self.share = options.tool, options.work, options.out, options.share
        self.photos = ["--photos", options.photos] if options.photos else []
        for folder in (self.work, self.out):
            folder.mkdir(parents=True, exist_ok=True)

    def part(self, count: int) -> int:
        return max(round(count * self.share), 2)

    def run(self, *arguments: object) -> None:
        if subprocess.run([self.tool, *map(str, arguments)], check=False).returncode:
            raise SystemExit(1)

    def simulate(self, job: str, split: str, count: int, frames: int, plain: bool = False) -> list[Path]:
        kind, extension = {"render": ("clips", "y4m"), "fly": ("flights", "path")}[job]
        folder = self.work / f"{kind}-{split}{'-plain' * plain}"
        photos = self.photos if (job, split) == ("render", "train") else []
        self.run(job, folder, split, self.part(count), frames, *["--plain"] * plain, *photos)
        return sorted(folder.glob(f"*.{extension}"))

    def training_clips(self) -> tuple[list[Path], list[Path]]:
        return self.simulate("render", "train", 300, 12), self.simulate("render", "validation", 27, 12)

    def estimated(self, clips: list[Path], models: Path) -> train_mcc.Clips:
        self.run("measure", models, clips[0].parent, *clips)
        return train_mcc.Clips.read(clips)

    def trajectories(self, videos: list[Path]) -> list[Path]:
        """With the shipped networks."""
        folders = [self.work / "footage" / str(index) for index in range(len(videos))]
        for folder, video in zip(folders, videos, strict=True):
            self.run("measure", MODELS, folder, video.resolve())
        return [
            (folder / video.resolve().name).with_suffix(".path") for folder, video in zip(folders, videos, strict=True)
        ]

    def sampler(self, simulated: list[Path], measured: list[Path]) -> Sampler:
        self.run("margins", self.work / "all")
        return Sampler(self.work / "all.margins", simulated, measured, seed=0)

    def training_flights(self, measured: list[Path]) -> tuple[Sampler, Batch]:
        training = self.sampler(self.simulate("fly", "train", 360, 200), measured)
        validation = self.sampler(self.simulate("fly", "validation", 27, 200), measured)
        return training, validation.batch(100, train_tst.FRAMES, pans=4, usual=True)

    def deliver(self, name: str, network: LiveFlow | Mcc | Tst) -> None:
        (self.out / "weights").mkdir(exist_ok=True)
        torch.save(network.state_dict(), self.out / "weights" / f"{name}.pt")
        export(network, *network.examples(), self.out / f"{name}.onnx")

    def copy_shipped(self, *names: str) -> None:
        for name in names:
            if not self.out.samefile(MODELS):
                shutil.copy(MODELS / f"{name}.onnx", self.out)


def load(network: nn.Module, name: str) -> None:
    network.load_state_dict(torch.load(MODELS / "weights" / f"{name}.pt"))


def train_all(shop: Workshop) -> None:
    steps = {name: (shop.part(count), shop.work / f"{name}.pt") for name, count in STEPS.items()}
    training, validation = shop.training_clips()
    shop.deliver("flow", LiveFlow(train_flow.train(training, validation, *steps["flow"])))
    train_flow_deep.train(training, validation, *steps["flow-deep"]).export(shop.out / "flow-deep.onnx")

    # The estimator wants three files, though MCC's inputs depend on flow alone.
    shop.deliver("mcc", Mcc())
    shop.deliver("tst", Tst())
    estimates = shop.estimated(training, shop.out), shop.estimated(validation, shop.out)
    shop.deliver("mcc", train_mcc.train(Mcc(), *estimates, *steps["mcc"]))
    shop.deliver("tst", train_tst.train(Tst(), *shop.training_flights(MEASURED), *steps["tst"]))


def fine_tune(shop: Workshop, videos: list[Path]) -> None:
    network, checkpoint = Tst(), shop.work / "fine-tuned.pt"
    load(network, "tst")
    flights = shop.training_flights(shop.trajectories(videos))
    checkpoint.unlink(missing_ok=True)  # It may be of other footage.
    shop.deliver("tst", train_tst.train(network, *flights, shop.part(600), checkpoint, rate=0.001))
    shop.copy_shipped("flow", "mcc")
    print(f"Use the result with: evenkeel stabilize --models {shop.out} IN OUT")


def ablate_mcc(shop: Workshop) -> str:
    network = Mcc()
    load(network, "mcc")
    tests = {
        name: shop.estimated(shop.simulate("render", "test", 120, 5, plain), MODELS)
        for name, plain in (("benchmark", True), ("hard conditions", False))
    }
    return ablate.mcc(network, shop.estimated(shop.training_clips()[0], MODELS), tests, shop.part(400), shop.work)


def ablate_tst(shop: Workshop) -> str:
    network = Tst()
    load(network, "tst")
    mixed, _ = shop.training_flights([path for path in MEASURED if path.stem not in HELD_OUT])
    simulated, _ = shop.training_flights([])
    tests = {
        "benchmark": shop.sampler(shop.simulate("fly", "test", 120, 160, plain=True), []),
        "real": shop.sampler([], [path for path in MEASURED if path.stem in HELD_OUT]),
    }
    batches = {name: sampler.whole(train_tst.FRAMES) for name, sampler in tests.items()}
    return ablate.tst(network, mixed, simulated, batches, shop.part(200), shop.work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["all", "fine-tune", "measure", "ablate"])
    parser.add_argument("videos", nargs="*", type=Path)
    parser.add_argument("--tool", type=Path, required=True, help="the training-data program")
    parser.add_argument("--work", type=Path, default=Path("build/training"))
    parser.add_argument("--out", type=Path, default=Path("build/models"))
    parser.add_argument("--photos", type=Path, help="photographs to texture half of the training clips with")
    parser.add_argument("--share", type=float, default=1.0, help="scales all counts of clips and steps")
    options = parser.parse_args()
    if bool(options.videos) != (options.job in ("fine-tune", "measure")):
        parser.error("fine-tune and measure need videos, and the other jobs take none")
    torch.manual_seed(0)
    torch.set_num_threads(1)  # The tensors are too small to gain from more.
    torch.set_flush_denormal(True)
    shop = Workshop(options)
    match options.job:
        case "all":
            train_all(shop)
        case "fine-tune":
            fine_tune(shop, options.videos)
        case "measure":
            for path in shop.trajectories(options.videos):
                shutil.copy(path, shop.out)
        case "ablate":
            flow = train_flow_deep.ablation(*shop.training_clips(), shop.part(150), shop.work)
            print(flow, ablate_mcc(shop), ablate_tst(shop), sep="\n\n")


if __name__ == "__main__":
    main()
