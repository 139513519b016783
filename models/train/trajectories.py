"""Batches of trajectories for TST: simulated and measured paths, varied, each with a margin to stay inside."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor
from tst import AHEAD, KINDS, MODES, WALLS, Setup

Array = NDArray[Any]
Row = list[ArrayLike]  # One clip's share of each field of a batch.
HOMOGRAPHY = KINDS - 1  # The modes before the bending ones.
SAMPLED = 2  # Bending modes in a training clip. They stand in for all forty.
LEAST_FRAMES = 30
DEFAULT_CROP, DEFAULT_SMOOTHING = 0.9, 0.8
PAN_SPEED, PAN_START = 1.0, 20  # 0.3 widths a second, and the frame at which it begins.


@dataclass
class Trajectory:
    """Velocities, [frames, modes], in TST's units."""

    shaky: Array
    stable: Array | None
    ticks: float
    aspect: float

    @staticmethod
    def read(path: Path) -> "Trajectory":
        def velocity(rows: Array) -> Array:
            return rows[:, 3:] * rows[:, 2:3] * 100 / (rows[:, 1:2] * 30)

        def rows(file: Path) -> Array:
            return np.fromfile(file, "<f4").reshape(-1, 3 + MODES)[1:]

        shaky, stable = rows(path), path.with_suffix(".stable")
        if len(shaky) < LEAST_FRAMES:
            raise SystemExit(f"{path.stem} has {len(shaky) + 1} frames, but training needs more than {LEAST_FRAMES}")
        reference = velocity(rows(stable)) if stable.exists() else None
        return Trajectory(velocity(shaky), reference, shaky[0, 1] * 30, shaky[0, 0])


@dataclass
class Batch:
    velocity: Tensor  # The scene's, [clips, modes, frames + AHEAD - 1].
    measured: Tensor  # The same with the estimator's noise.
    stable: Tensor  # The stable camera's, where `paired`.
    paired: Tensor
    weight: Tensor  # How many of the mesh's modes each mode stands for, [clips, modes, 1].
    start: Tensor  # The correction before the first frame.
    ticks: Tensor
    pan_end: Tensor  # The frame at which a pilot's pan ends, and 0 in other clips.
    setup: Setup


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def excerpt(rng: np.random.Generator, frames: int, *signals: Array) -> list[Array]:
    """The same stretch of each signal. One that is too short goes on with its own frames in reverse order."""
    length = len(signals[0])
    index = (rng.integers(max(length - frames, 0) + 1) + np.arange(frames)) % (2 * length)
    return [signal[np.minimum(index, 2 * length - 1 - index)] for signal in signals]


class Sampler:
    def __init__(self, margins: Path, simulated: list[Path], measured: list[Path], seed: int) -> None:
        self.margins = np.fromfile(margins, "<f4").reshape(-1, 2 + (1 + WALLS) * MODES)
        self.simulated = [Trajectory.read(path) for path in simulated]
        self.measured = [Trajectory.read(path) for path in measured]
        self.reseed(seed)

    def reseed(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def varied(self, frames: int) -> Trajectory:
        """A measured path as another camera might have flown it. There are few, so they are varied a lot."""
        rng = self.rng
        source = self.measured[rng.integers(len(self.measured))]
        velocity, ticks = source.shaky[:: rng.choice([1, -1])], source.ticks * log_uniform(rng, 0.6, 1.4)
        if rng.random() < 0.2:
            velocity, ticks = (velocity[0:-1:2] + velocity[1::2]) / 2, ticks * log_uniform(rng, 1, 2)
        (velocity,) = excerpt(rng, frames, velocity)
        velocity = velocity * rng.choice([1, -1], MODES) * log_uniform(rng, 0.4, 2.2)
        velocity[:, :3] *= np.exp(rng.normal(0, 0.3, 3))
        if rng.random() < 0.3:
            velocity[:, :2] = velocity[:, 1::-1].copy()
        if rng.random() < 0.25:
            other = self.simulated + self.measured * (len(self.simulated) // len(self.measured) + 1)
            velocity += excerpt(rng, frames, other[rng.integers(len(other))].shaky)[0] * rng.uniform(0.2, 1)
        return Trajectory(velocity, None, ticks, source.aspect)

    def flown(self, frames: int) -> Trajectory:
        source = self.simulated[self.rng.integers(len(self.simulated))]
        assert source.stable is not None
        shaky, stable = excerpt(self.rng, frames, source.shaky, source.stable)
        return Trajectory(shaky, stable, source.ticks, source.aspect)

    def pan(self, frames: int, end: int) -> Trajectory:
        """A pilot's sudden pan, with a little shake or none."""
        velocity = self.flown(frames).shaky
        velocity = np.diff(velocity, axis=0, prepend=velocity[:1])
        velocity *= self.rng.choice([0, 0.02, 0.1]) / (velocity[:, :2].std() + 0.05) * self.rng.random()
        velocity[PAN_START:end, 0] += PAN_SPEED
        return Trajectory(velocity, None, 1.0, self.rng.choice([9 / 16, 3 / 4]))

    def batch(self, clips: int, frames: int, pans: int = 0, usual: bool = False) -> Batch:
        """Random clips. `usual` keeps every setting at its default, as the pilot's pans always do."""
        total, ends = frames + AHEAD - 1, self.rng.integers(PAN_START + 15, frames - 50, pans).tolist()
        rows = [self.clip(self.pan(total, end), True, end) for end in ends]
        for _ in range(clips - pans):
            draw = self.varied if self.measured and self.rng.random() < 0.5 else self.flown
            rows.append(self.clip(draw(total), usual, 0))
        return stacked(rows)

    def whole(self, frames: int) -> Batch:
        """Every path as it is, cut into clips, at the default settings."""
        total = frames + AHEAD - 1
        return stacked(
            [
                self.clip(Trajectory(path.shaky[first : first + total], None, path.ticks, path.aspect), True, 0)
                for path in self.simulated + self.measured
                for first in range(0, len(path.shaky) - total + 1, frames // 6)
            ]
        )

    def clip(self, path: Trajectory, usual: bool, pan_end: int) -> Row:
        rng = self.rng
        crop = DEFAULT_CROP if usual or rng.random() < 0.7 else rng.uniform(0.68, 0.99)
        smoothing = DEFAULT_SMOOTHING if usual or rng.random() < 0.82 else np.clip(rng.uniform(-0.1, 1.2), 0, 1)
        frames_ahead = [0, 3, int(rng.integers(1, 7)), int(rng.integers(1, AHEAD))]
        lookahead = 0 if usual else rng.choice(frames_ahead, p=[0.36, 0.42, 0.12, 0.1])
        margin = self.margins[np.abs(self.margins[:, :2] - (path.aspect, crop)).sum(1).argmin(), 2:].reshape(-1, MODES)

        shake = np.diff(path.shaky[:, HOMOGRAPHY:], axis=0).var(0) ** 0.75 + 1e-9
        odds = shake.astype(float) / shake.astype(float).sum()
        bending = rng.choice(len(odds), SAMPLED, p=odds)
        modes = np.r_[np.arange(HOMOGRAPHY), HOMOGRAPHY + bending]
        velocity = path.shaky[:, modes].T
        # What the estimator gets wrong is small, and grows with the speed of the picture.
        noise = log_uniform(rng, 3e-4, 3e-3) + rng.uniform(0, 0.004) * np.abs(velocity[:2]).sum(0)
        limit = margin[0, modes, None] * 100
        start = limit * rng.uniform(-0.5, 0.5, limit.shape) * (not usual and rng.random() < 0.3)
        each = np.ones_like(limit)
        return [
            velocity,
            velocity + rng.normal(size=velocity.shape) * noise / path.ticks,
            velocity if path.stable is None else path.stable[:, modes].T,
            path.stable is not None,
            np.r_[np.ones(HOMOGRAPHY), 1 / (SAMPLED * odds[bending])][:, None],
            start,
            each * path.ticks,
            pan_end,
            margin[1:, modes].T / 100,
            limit,
            np.minimum(modes, HOMOGRAPHY)[:, None],
            each * lookahead,
            each * smoothing,
        ]


def stacked(rows: list[Row]) -> Batch:
    fields = [torch.tensor(np.array(field), dtype=torch.float32) for field in zip(*rows, strict=True)]
    velocity, measured, stable, paired, weight, start, ticks, pan_end, *setup = fields
    return Batch(velocity, measured, stable, paired, weight, start, ticks, pan_end, Setup(*setup))
