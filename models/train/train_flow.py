"""Trains the live flow network on simulated pairs, against their true flow."""

from pathlib import Path

import clips
import torch
from energy import SURE_ERROR
from fitting import fit
from flow import LEVELS, Flow
from layers import Resample
from torch import Tensor
from torch.nn import functional as F

BATCH = 4
HOPELESS = 8.0  # Errors beyond this many pixels are all alike to the confidence.


def read_pairs(paths: list[Path]) -> tuple[Tensor, Tensor]:
    """Pairs of frames as two channels, and the true flow averaged around each vertex."""
    pool = Resample(LEVELS[-1].size, LEVELS[-1].grid)
    pairs, flows = [], []
    for path in paths:
        frames, dense = clips.luma(path), clips.dense_flow(path)
        pairs.append(torch.cat([frames[: len(dense)], frames[1 : len(dense) + 1]], 1))
        flows.append(pool(dense))
    return torch.cat(pairs), torch.cat(flows)


def degraded(pairs: Tensor) -> Tensor:
    """Adds what the simulator doesn't vary: low contrast, a flash, defocus, and one frame softer than the other."""
    count = len(pairs)

    def sometimes(share: float, *shape: int) -> Tensor:
        return (torch.rand(count, 1, 1, 1) < share) * torch.rand(count, *shape, 1, 1)

    line = torch.tensor([1.0, 4, 6, 4, 1]) / 16
    soft = F.conv2d(F.pad(pairs, [2] * 4, mode="replicate"), torch.outer(line, line).expand(2, 1, 5, 5), groups=2)
    pairs = pairs.lerp(soft, (2 * sometimes(0.3, 1) + sometimes(0.2, 2)).clamp(max=1))
    pairs = 128 + (pairs - 128) * (1 - 0.9 * sometimes(0.2, 1))
    pairs = pairs * (1 + 0.8 * sometimes(0.1, 2))
    return (pairs + torch.randn_like(pairs) * (0.3 + 2 * sometimes(0.3, 1))).clamp(0, 255)


def hopeless(pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Gives some pairs a scene cut, or a covered lens in one frame or both, and marks them. There is no flow to find
    in those, and the confidence must say so."""
    kind = torch.randint(30, [len(pairs), 1, 1, 1])
    noise = torch.randn_like(pairs) * torch.rand(len(pairs), 1, 1, 1) * 6
    blotches = F.interpolate(noise[..., ::2, ::2], scale_factor=2.0, mode="bilinear")
    covered = torch.rand(len(pairs), 1, 1, 1) * 200 + 16 + noise.lerp(blotches, torch.rand(len(pairs), 1, 1, 1))
    first = torch.where((kind == 0) | (kind == 1) | (kind == 2), covered[:, :1], pairs[:, :1])
    second = torch.where((kind == 0) | (kind == 1) | (kind == 3), covered[:, 1:], pairs[:, 1:])
    second = torch.where((kind == 4) | (kind == 5), pairs[:, 1:].roll(1, 0), second)
    return torch.cat([first, second], 1), (kind < 6).float()


def end_point_error(flow: Tensor, truth: Tensor) -> Tensor:
    """Against the mean of the truth around each vertex, and smooth at zero."""
    wrong = flow - F.adaptive_avg_pool2d(truth, (flow.shape[2], flow.shape[3]))
    return (wrong.square().sum(1, keepdim=True) + 1e-4).sqrt()


def doubt_loss(doubt: Tensor, error: Tensor) -> Tensor:
    """Least where the doubt is the logarithm of the mean error."""
    return (doubt + error.detach().clamp(max=HOPELESS) * (-doubt).exp()).mean()


def errors(network: Flow, pairs: Tensor, truth: Tensor) -> tuple[list[Tensor], Tensor]:
    """The end-point error after each warp, and the doubt."""
    flows, doubt = network.estimate(*(network.responses(frames) for frames in pairs.split(1, 1)))
    return [end_point_error(flow, truth) for flow in flows], doubt


def train(training: list[Path], validation: list[Path], steps: int, checkpoint: Path) -> Flow:
    network = Flow()
    (pairs, truths), (held_pairs, held_truths) = read_pairs(training), read_pairs(validation)

    def loss() -> Tensor:
        chosen, flips = torch.randint(len(pairs), [BATCH]), clips.coin_flips()
        batch, truth = (
            clips.mirrored(pairs[chosen].float(), [], [], flips),
            clips.mirrored(truths[chosen], [0], [1], flips),
        )
        batch, cut = hopeless(batch)
        found, doubt = errors(network, degraded(batch), truth)
        scales = [0.1 * LEVELS[index].shrink for index in network.plan]
        fits = [((error / scale).log1p() * (1 - cut)).mean() for error, scale in zip(found, scales, strict=True)]
        return fits[-1] + 0.1 * torch.stack(fits[:-1]).sum() + 0.2 * doubt_loss(doubt, found[-1] + cut * HOPELESS)

    def report() -> str:
        parts = [errors(network, p.float(), t) for p, t in zip(held_pairs.split(8), held_truths.split(8), strict=True)]
        error, doubt = torch.cat([found[-1] for found, _ in parts]), torch.cat([doubt for _, doubt in parts])
        sure = doubt.exp() < SURE_ERROR
        return (
            f"median error {error.median():.3f} px, {(error > 1).float().mean():.1%} over 1 px; "
            f"{sure.float().mean():.0%} are confident, with a mean error of {error[sure].mean():.3f} px"
        )

    fit(network, loss, report, steps, 0.02, checkpoint)
    return network
