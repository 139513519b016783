"""The files that `data.rs` writes for each rendered clip, as tensors."""

from pathlib import Path

import numpy as np
import torch
from layers import COLUMNS, ROWS, WORKING_HEIGHT, WORKING_WIDTH
from mcc import PLANES
from torch import Tensor


def floats(path: Path, *shape: int) -> Tensor:
    return torch.from_numpy(np.fromfile(path, "<f4").reshape(-1, *shape))


def luma(clip: Path) -> Tensor:
    """[frames, 1, rows, columns] of bytes."""
    data = clip.with_suffix(".y4m").read_bytes()
    marker = len(b"FRAME\n")
    frames = np.frombuffer(data, np.uint8, offset=data.index(b"\n") + 1)
    frames = frames.reshape(-1, marker + WORKING_HEIGHT * WORKING_WIDTH)[:, marker:]
    return torch.tensor(frames).view(-1, 1, WORKING_HEIGHT, WORKING_WIDTH)


def dense_flow(clip: Path) -> Tensor:
    """[steps, 2, rows, columns]: the true flow of the first steps, in pixels."""
    return floats(clip.with_suffix(".flow"), WORKING_HEIGHT, WORKING_WIDTH, 2).permute(0, 3, 1, 2)


def scene_motion(clip: Path) -> Tensor:
    """[frames, 2, ROWS, COLUMNS]: the background's true motion into each frame, in pixels."""
    return floats(clip.with_suffix(".scene"), ROWS, COLUMNS, 2).permute(0, 3, 1, 2)


def mcc_inputs(clip: Path) -> Tensor:
    """[frames, planes, ROWS, COLUMNS]: what the estimator gave MCC."""
    return floats(clip.with_suffix(".mcc"), sum(PLANES), ROWS, COLUMNS)


def mirrored(planes: Tensor, across: list[int], down: list[int], flips: tuple[bool, bool]) -> Tensor:
    """Mirrors maps whose channels `across` and `down` hold the components of vectors."""
    for flip, axis, channels in zip(flips, (-1, -2), (across, down), strict=True):
        if flip:
            planes = planes.flip(axis)
            planes[..., channels, :, :] *= -1
    return planes


def coin_flips() -> tuple[bool, bool]:
    first, second = (torch.rand(2) < 0.5).tolist()
    return first, second
