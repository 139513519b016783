"""Motion correction and completion (Rao et al., 2023): from flow at the vertices to the scene's motion there."""

import torch
from layers import COLUMNS, ROWS, Resample, add_channels
from torch import Tensor, nn
from torch.nn import functional as F

# The input: flow, confidence, correlation, what the homography leaves of the flow, and belief.
PLANES = [2, 1, 1, 2, 1]
REACHES = [0.5, 1.5, 4.0, 12.0]  # The widths of the Gaussians that gather a vertex's motion, in cells.


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU())


def squash(pixels: Tensor) -> Tensor:
    """Keeps a twentieth of a pixel and twenty pixels both in range."""
    return torch.asinh(pixels * 8) * 0.5


def log_length(vectors: Tensor) -> Tensor:
    return (add_channels(vectors * vectors) + 1e-3).log() * 0.25


def gaussians(count: int) -> Tensor:
    distance = (torch.arange(count) - torch.arange(count)[:, None]).float()
    kernels = torch.exp(-0.5 * (distance / torch.tensor(REACHES)[:, None, None]).square().clamp(max=30))
    return kernels / kernels.sum(2, keepdim=True)


class SpatialAttention(nn.Module):
    """Lets every part of the picture compare itself with every other, and with where it is."""

    def __init__(self, channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.place = nn.Parameter(torch.randn(1, channels, *size) * 0.05)
        self.project = nn.Conv2d(channels, 3 * channels, 1)
        self.mix = nn.Conv2d(channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x + self.place).flatten(2).chunk(3, 1)
        weights = torch.softmax(query.transpose(1, 2) @ key * x.shape[1] ** -0.5, 2)
        mixed: Tensor = self.mix((value @ weights.transpose(1, 2)).reshape(x.shape))
        return x + mixed


class Mcc(nn.Module):
    """Out: what the homography leaves of the scene's motion, in working pixels. The state is its last result and how
    much it trusted each vertex.

    The layers don't predict motion, which so small a network cannot do to a twentieth of a pixel. They predict whom
    to trust and how far to look, and the motion is the average under those weights.
    """

    def __init__(self) -> None:
        super().__init__()
        sizes = [(ROWS >> level, COLUMNS >> level) for level in range(3)]
        self.down = nn.ModuleList([block(11, 12), block(12, 24, 2), block(24, 32, 2)])
        self.attention = SpatialAttention(32, sizes[2])
        self.middle = block(32, 24)
        self.up = nn.ModuleList([Resample(sizes[2], sizes[1]), Resample(sizes[1], sizes[0])])
        self.joins = nn.ModuleList([block(24, 12), block(12, 12)])
        self.head = nn.Conv2d(12, 2 + len(REACHES), 1)
        nn.init.zeros_(self.head.weight)
        self.gather_down = nn.Buffer(gaussians(ROWS), persistent=False)
        self.gather_across = nn.Buffer(gaussians(COLUMNS).transpose(1, 2).contiguous(), persistent=False)

    def forward(self, planes: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        flow, confidence, unchanged, left, belief = planes.split(PLANES, 1)
        confidence = confidence.clamp(0, 1)
        last, last_trust = state.split([2, 1], 1)
        lengths = [log_length(x) for x in (flow, left, left - last, last)]
        x = torch.cat(
            [squash(left), *lengths, confidence, (confidence + 1e-3).log() * 0.3, unchanged, belief, last_trust], 1
        )
        skips: list[Tensor] = []
        for step in self.down:
            x = step(x)
            skips.append(x)
        x = self.middle(self.attention(x))
        for up, join, skip in zip(self.up, self.joins, skips[1::-1], strict=True):
            x = join(up(x) + skip)
        logit, stay, reaches = self.head(x).clamp(-12, 12).split([1, 1, len(REACHES)], 1)

        weight = torch.sigmoid(logit) * confidence
        # The three planes go through the Gaussians together, as a batch: on a GPU each product is a launch.
        weighted = torch.cat([left * weight, weight], 1).reshape(-1, 1, ROWS, COLUMNS)
        gathered = (self.gather_down @ weighted @ self.gather_across).view(-1, 3, len(REACHES), ROWS, COLUMNS)
        moved, total = add_channels((reaches.exp()[:, None] * gathered).transpose(1, 2))[:, 0].split([2, 1], 1)
        scene = moved / (total + F.softplus(stay) * 0.05)
        return scene, torch.cat([scene, torch.sigmoid(logit)], 1)

    def examples(self) -> tuple[Tensor, list[Tensor]]:
        return torch.zeros(1, sum(PLANES), ROWS, COLUMNS), [torch.zeros(1, 3, ROWS, COLUMNS)]
