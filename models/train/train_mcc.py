"""Trains MCC on what the real estimator gave it for simulated clips, against the background's true motion."""

from dataclasses import dataclass
from pathlib import Path

import clips
import torch
from fitting import fit
from layers import COLUMNS, ROWS, WORKING_HEIGHT, WORKING_WIDTH, Resample
from mcc import PLANES, Mcc
from torch import Tensor
from torch.nn import functional as F

BATCH, FRAMES = 8, 3
LOSSES = {"scene": 1.0, "motion": 0.05, "shape": 0.05}
COARSE = Resample((ROWS, COLUMNS), (4, 6))


@dataclass
class Clips:
    inputs: Tensor  # [clips, frames, planes, ROWS, COLUMNS]
    truth: Tensor  # What the homography leaves of the scene's true motion.

    @staticmethod
    def read(paths: list[Path]) -> "Clips":
        inputs = torch.stack([clips.mcc_inputs(path)[1:] for path in paths])
        flow, _, _, left, _ = inputs.split(PLANES, 2)
        return Clips(inputs, torch.stack([clips.scene_motion(path)[1:] for path in paths]) - (flow - left))


def run(network: Mcc, inputs: Tensor) -> Tensor:
    state, results = torch.zeros(len(inputs), 3, ROWS, COLUMNS), []
    for planes in inputs.unbind(1):
        scene, state = network(planes.contiguous(memory_format=torch.channels_last), state)
        results.append(scene)
    return torch.stack(results, 1)


def length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-3) + 1e-5).sqrt()


def losses(scene: Tensor, inputs: Tensor, truth: Tensor) -> dict[str, Tensor]:
    flow, confidence, _, left, _ = inputs.split(PLANES, 2)
    # Errors that neighbours share move the picture; those that they don't average out in the mesh's modes.
    wrong = scene - truth
    supervised = (length(wrong) / 0.2).log1p().mean() + (length(COARSE(wrong)) / 0.1).log1p().mean()

    # The paper's two need no truth: stay near the locally averaged flow where that is confident, and keep each
    # cell's corner a right angle. Cells are square in working pixels, so no correction for their shape is needed.
    pooled, sure = (F.avg_pool2d(x.flatten(0, 1), 3, 1, 1, count_include_pad=False) for x in (left, confidence))
    motion = (length(scene.flatten(0, 1) - pooled).clamp(max=1).square() * (sure[:, 0] > 0.8)).mean()
    moved = scene + flow - left
    along, down = moved.diff(dim=-1)[..., :-1, :], moved.diff(dim=-2)[..., 1:]
    shape = length(torch.stack([-along[:, :, 1], along[:, :, 0]], 2) - down).mean()
    assert WORKING_WIDTH * ROWS == WORKING_HEIGHT * COLUMNS
    return {"scene": supervised, "motion": motion, "shape": shape}


def mean_error(result: Tensor, truth: Tensor) -> float:
    """The end-point error at the vertices: the mean over each clip, and the geometric mean of those."""
    return float((length(result - truth).flatten(1).mean(1) + 0.01).log().mean().exp() - 0.01)


def train(
    network: Mcc,
    training: Clips,
    validation: Clips | None,
    steps: int,
    checkpoint: Path,
    weights: dict[str, float] = LOSSES,
) -> Mcc:
    def loss() -> Tensor:
        chosen = torch.randint(len(training.inputs), [BATCH, 1])
        frames = torch.randint(training.inputs.shape[1] - FRAMES + 1, [BATCH, 1]) + torch.arange(FRAMES)
        flips = clips.coin_flips()
        inputs = clips.mirrored(training.inputs[chosen, frames], [0, 4], [1, 5], flips)
        truth = clips.mirrored(training.truth[chosen, frames], [0], [1], flips)
        # Slower or faster motion, forwards or backwards, looks much the same to the flow network.
        scale = torch.randn(BATCH, 1, 1, 1, 1).mul(0.3).exp() * torch.randn(BATCH, 1, 1, 1, 1).sign()
        inputs[:, :, [0, 1, 4, 5]] *= scale
        terms = losses(run(network, inputs), inputs, truth * scale)
        return torch.stack([weight * terms[name] for name, weight in weights.items()]).sum()

    def report() -> str:
        if validation is None:
            return ""
        truth, left = validation.truth, validation.inputs.split(PLANES, 2)[3]
        results = {"MCC": run(network, validation.inputs), "homography": left * 0, "flow": left}
        return ", ".join(f"{name} {mean_error(result, truth):.4f} px" for name, result in results.items())

    fit(network, loss, report, steps, 0.004, checkpoint)
    return network
