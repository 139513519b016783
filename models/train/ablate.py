"""The ablations of MCC and TST: short, equal trainings of each variant, scored on the benchmark's test seeds."""

from pathlib import Path

import torch
import train_mcc
import train_tst
from baselines import Jacobi, Mlp, Plain
from mcc import PLANES, Mcc
from rollout import PAPER, VIEWER
from torch import Tensor, nn
from torch.nn import functional as F
from trajectories import Batch, Sampler
from tst import Tst


def table(heads: list[str], rows: dict[str, list[float]]) -> str:
    lines = [heads, ["---"] * len(heads), *([name, *(f"{x:.3f}" for x in row)] for name, row in rows.items())]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def sampled(clips: train_mcc.Clips, line: list[float]) -> Tensor:
    """The flow, averaged over neighbouring vertices by a separable kernel, as a correction to the homography."""
    flow, _, _, left, _ = clips.inputs.split(PLANES, 2)
    kernel = torch.outer(torch.tensor(line), torch.tensor(line)) / sum(line) ** 2
    pooled = F.conv2d(F.pad(flow.flatten(0, 2)[:, None], [1] * 4, mode="replicate"), kernel[None, None])
    return pooled.view_as(flow) - (flow - left)


def mcc(shipped: Mcc, training: train_mcc.Clips, tests: dict[str, train_mcc.Clips], steps: int, folder: Path) -> str:
    def variant(name: str, without: str = "") -> Mcc:
        torch.manual_seed(0)
        network = Mcc()
        if without == "attention":
            network.add_module("attention", nn.Identity())
        weights = {loss: weight for loss, weight in train_mcc.LOSSES.items() if loss != without}
        return train_mcc.train(network, training, None, steps, folder / f"mcc-{name}.pt", weights)

    networks = {"MCC as shipped": shipped, f"MCC, {steps} steps": variant("whole")}
    networks["without attention"] = variant("no-attention", "attention")
    networks |= {f"without the {loss} loss": variant(f"no-{loss}", loss) for loss in train_mcc.LOSSES}
    rows: dict[str, list[float]] = {}
    for clips in tests.values():
        with torch.no_grad():
            results = {
                "flow, direct": sampled(clips, [0, 1.0, 0]),
                "flow, bilinear": sampled(clips, [1.0, 2, 1]),
                "flow, average-pooled": sampled(clips, [1.0, 1, 1]),
                "robust homography": torch.zeros_like(clips.truth),
            } | {name: train_mcc.run(network, clips.inputs) for name, network in networks.items()}
        for name, result in results.items():
            rows.setdefault(name, []).append(train_mcc.mean_error(result, clips.truth))
    return table(["Error at the vertices, px", *tests], rows)


def tst(shipped: Tst, mixed: Sampler, simulated: Sampler, tests: dict[str, Batch], steps: int, folder: Path) -> str:
    """`mixed` must hold none of the measured paths in `tests`."""

    def variant(
        name: str, kind: type[Tst] = Tst, weights: dict[str, float] = VIEWER | PAPER, data: Sampler = mixed
    ) -> Tst:
        torch.manual_seed(0)
        data.reseed(0)
        # A handful of numbers can take far larger steps than a network.
        rate = 0.05 if kind in (Plain, Jacobi) else train_tst.RATE
        return train_tst.train(kind(), data, None, steps, folder / f"tst-{name}.pt", weights, rate)

    paper = {name: 1.0 for name in PAPER}
    networks = {
        "Jacobi solver": variant("jacobi", Jacobi),
        "plain filter": variant("plain", Plain),
        "MLP": variant("mlp", Mlp),
        "TST as shipped": shipped,
        f"TST, {steps} steps": variant("whole"),
        "the viewer's losses alone": variant("viewer", weights=VIEWER),
        "neighbour loss alone": variant("neighbour", weights={"neighbour": 1.0}),
        "neighbour and magnitude": variant("magnitude", weights={"neighbour": 1.0, "magnitude": 1.0}),
        "neighbour, magnitude and tendency": variant("paper", weights=paper),
        "simulated data alone": variant("simulated", data=simulated),
    }
    with torch.no_grad():
        scores = {name: [train_tst.scores(net, batch) for batch in tests.values()] for name, net in networks.items()}
    figures = ("jitter", "sway")
    rows = {name: [score[figure] for score in row for figure in figures] for name, row in scores.items()}
    return table(["Share left", *(f"{figure}, {test}" for test in tests for figure in figures)], rows)
