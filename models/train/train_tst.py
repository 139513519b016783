"""Trains TST in closed loop, on simulated and measured trajectories."""

from pathlib import Path

from fitting import fit
from rollout import PAPER, VIEWER, figures, fly, loss, pilot
from torch import Tensor
from trajectories import Batch, Sampler
from tst import Tst

CLIPS, FRAMES, PANS = 32, 144, 2
RATE = 0.006
LOSSES = VIEWER | PAPER


def scores(network: Tst, batch: Batch) -> dict[str, float]:
    """Geometric means of the shake that is left, plain means of the other figures, and the pilot's worst case."""
    flight, ordinary = fly(network, batch), batch.pan_end == 0
    means = {
        name: float(values[ordinary].log().mean().exp() if name in VIEWER else values[ordinary].mean())
        for name, values in figures(flight, batch).items()
    }
    return means | {name: float(values.max()) for name, values in pilot(flight, batch).items()}


def train(
    network: Tst,
    training: Sampler,
    validation: Batch | None,
    steps: int,
    checkpoint: Path,
    weights: dict[str, float] = LOSSES,
    rate: float = RATE,
) -> Tst:
    def step_loss() -> Tensor:
        batch = training.batch(CLIPS, FRAMES, PANS)
        return loss(fly(network, batch, training=True), batch, weights)

    def report() -> str:
        found = scores(network, validation) if validation else {}
        return " ".join(f"{name} {value:.3f}" for name, value in found.items())

    fit(network, step_loss, report, steps, rate, checkpoint)
    return network
