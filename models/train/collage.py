"""Pairs with many motion boundaries, cut and pasted from rendered clips, whose own motion is mostly the camera's.

A layer is a window onto one rendered pair. Moving the second frame's window by whole pixels changes the layer's motion
without resampling it, and its outline follows its true flow, so the truth stays exact.
"""

import math
import random
from pathlib import Path

import clips
import torch
from layers import centres
from torch import Tensor
from torch.nn import functional as F


class Collages:
    def __init__(self, paths: list[Path]) -> None:
        """Each source has four channels: two frames and the flow between them."""
        self.sources: list[Tensor] = []
        for path in paths:
            frames, flows = clips.luma(path).float(), clips.dense_flow(path)
            self.sources.append(torch.cat([frames[0], frames[1], flows[0]]))
            # At half the size a frame is as sharp and as clean as a photograph.
            self.sources.append(F.avg_pool2d(torch.cat([frames[1], frames[2], flows[1] / 2]), 2))

    def window(self, size: int, motion: list[float]) -> Tensor:
        """A random square of a source, whose middle moves by `motion` to the nearest pixel."""
        # No square could be found for a motion that is itself near the limit below.
        motion = [min(max(part, -size / 7), size / 7) for part in motion]
        while True:
            source = random.choice(self.sources)
            room = [source.shape[2] - size, source.shape[1] - size]
            if min(room) < 0:
                continue
            x, y = (random.randint(0, limit) for limit in room)
            own = source[2:, y + size // 2, x + size // 2].tolist()
            dx, dy = (round(have - wanted) for have, wanted in zip(own, motion, strict=True))
            first = source[:, y : y + size, x : x + size]
            flow = first[2:] - torch.tensor([dx, dy]).view(2, 1, 1)
            if 0 <= x + dx <= room[0] and 0 <= y + dy <= room[1] and flow.abs().max() < size / 5:
                break
        pair = torch.stack([first[0], source[1, y + dy : y + dy + size, x + dx : x + dx + size]])
        if random.random() < 0.5:
            # Down to a wall with next to no texture.
            pair = (pair - pair.mean()) * math.exp(random.uniform(-2.5, 0.5)) + random.uniform(30, 200)
        return torch.cat([pair, flow])

    def collage(self, size: int) -> Tensor:
        speed = size / 16 * math.exp(random.uniform(-2, 0))
        common = [random.gauss(0, speed * 0.7) for _ in range(2)]
        whole = self.window(size, common)
        places = torch.stack(torch.meshgrid(centres(size), centres(size), indexing="xy")) * size / 2
        for _ in range(random.randint(0, 3)):
            layer = self.window(size, [random.gauss(part, speed * 0.7) for part in common])
            cover = outline(torch.stack([places + layer[2:], places]), size)
            whole = whole.lerp(layer, torch.cat([cover, cover[:1].round().expand(2, -1, -1)]))
        pair = whole[:2] + torch.randn(2, size, size) * random.uniform(0, 1.2)
        if random.random() < 0.4:
            # Soft shadows and highlights that don't move with the surface.
            light = F.interpolate(torch.randn(1, 2, size // 16, size // 16), size, mode="bicubic")[0]
            pair = pair * (1 + light * random.uniform(0, 0.04))
        sample = torch.cat([pair.round().clamp(0, 255), whole[2:]])
        if random.random() < 0.5:
            sample = sample.transpose(1, 2)[[0, 1, 3, 2]]
        return clips.mirrored(sample, [2], [3], clips.coin_flips())

    def batch(self, count: int, size: int) -> tuple[Tensor, Tensor]:
        """Pairs of frames as two channels, and their true flow."""
        samples = torch.stack([self.collage(size) for _ in range(count)])
        return samples[:, :2], samples[:, 2:]


def outline(places: Tensor, size: int) -> Tensor:
    """How much a random box, bar or leafy blob covers each of `places`, which are [frames, 2, rows, columns]."""
    angle = random.uniform(0, math.pi)
    x, y = (places - (torch.rand(2, 1, 1) - 0.5) * size).unbind(1)
    along, across = x * math.cos(angle) + y * math.sin(angle), y * math.cos(angle) - x * math.sin(angle)
    length, width = size * random.uniform(0.15, 0.7), size * math.exp(random.uniform(-3.5, -0.7))
    depth = torch.minimum(length - along.abs(), width - across.abs())
    if random.random() < 0.5:
        knots = random.randint(6, 24)
        bumps = torch.randn(1, 1, knots, knots).expand(len(places), -1, -1, -1) * size / knots
        depth = depth + F.grid_sample(bumps, places.permute(0, 2, 3, 1) / size, "bicubic", align_corners=False)[:, 0]
    return (depth / 1.3 + 0.5).clamp(0, 1)
