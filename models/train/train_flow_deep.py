"""Trains the deep flow network, and the six variants of its model, on collages of simulated pairs."""

import random
from pathlib import Path

import torch
from collage import Collages
from fitting import fit
from flow_deep import Constancy, DeepFlow
from torch import Tensor
from torch.nn import functional as F
from train_flow import doubt_loss, end_point_error

BATCHES = [(4, 64), (4, 64), (1, 128)]  # How many collages, of what size. A large one has wider blanks to fill in.
RATE = 0.04


def angular_error(flow: Tensor, truth: Tensor) -> Tensor:
    """In degrees, between the vectors (u, v, 1), as in Baker et al."""
    a, b = (F.pad(x, [0, 0, 0, 0, 0, 1], value=1.0) for x in (flow, truth))
    return torch.atan2(torch.cross(a, b, 1).norm(dim=1), (a * b).sum(1)).rad2deg()


def held_out(paths: list[Path], count: int, size: int) -> tuple[Tensor, Tensor]:
    """The same collages every time. Training goes on from the same seed, so all variants see the same batches."""
    random.seed(0)
    torch.manual_seed(0)
    return Collages(paths).batch(count, size)


def scores(network: DeepFlow, pairs: Tensor, truth: Tensor) -> tuple[float, float]:
    """The mean angular and end-point errors."""
    with torch.no_grad():
        flow = torch.cat([network.estimate(part)[0][-1] for part in pairs.split(4)])
    return angular_error(flow, truth).mean().item(), (flow - truth).norm(dim=1).mean().item()


def teach(network: DeepFlow, collages: Collages, held: tuple[Tensor, Tensor], steps: int, checkpoint: Path) -> None:
    def loss() -> Tensor:
        pairs, truth = collages.batch(*random.choice(BATCHES))
        flows, doubt, _ = network.estimate(pairs)
        shrinks = [pairs.shape[2] // flow.shape[2] for flow in flows]
        errors = [end_point_error(flow, truth / shrink) for flow, shrink in zip(flows, shrinks, strict=True)]
        *coarse, finest = [(error * 2).log1p().mean() for error in errors]
        return finest + 0.2 * torch.stack(coarse).sum() + 0.05 * doubt_loss(doubt, errors[-1])

    def report() -> str:
        return "{:.2f} degrees, {:.3f} px".format(*scores(network, *held))

    # oneDNN repacks every tensor, which costs more than these convolutions of a few channels do.
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        fit(network, loss, report, steps, RATE, checkpoint)


def train(training: list[Path], validation: list[Path], steps: int, checkpoint: Path) -> DeepFlow:
    held, network = held_out(validation, 16, 96), DeepFlow()
    teach(network, Collages(training), held, steps, checkpoint)
    return network


def ablation(training: list[Path], validation: list[Path], steps: int, folder: Path) -> str:
    """Trains the six variants alike, with their checkpoints in `folder`, and returns their errors as a table."""
    collages, test = Collages(training), held_out(validation, 48, 96)
    rows = ["| Constancy | Smoothness | Angular error | End-point error |", "|---|---|---|---|"]
    for constancy in Constancy:
        for smoothness in "pairwise", "steered":
            held, network = held_out(validation, 1, 32), DeepFlow(constancy, smoothness == "steered")
            teach(network, collages, held, steps, folder / f"flow-{constancy.name.lower()}-{smoothness}.pt")
            angle, distance = scores(network, *test)
            rows.append(f"| {constancy.value} | {smoothness} | {angle:.2f}° | {distance:.3f} px |")
    return "\n".join(rows)
