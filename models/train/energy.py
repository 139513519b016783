"""The model of "Learning Optical Flow" (Sun et al., 2008) and its solver, which both flow networks unroll.

The energy is a data term, the constancy of filter responses along the flow, plus a smoothness term. Flow lives on the
vertices of a `Grid`: a coarse mesh for the live network, and the pixels themselves for the deep one.
"""

import math
from typing import Protocol

import torch
from layers import add_channels
from torch import Tensor, nn
from torch.nn import functional as F

SURE_ERROR = 0.25  # The expected error, in pixels, at which confidence is a half.
NEIGHBOURS = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
# Convolutions that pick each neighbour, and that turn a tensor (xx, xy, yy) into its size in each one's direction.
PICKS = torch.eye(9)[[4 + 3 * y + x for x, y in NEIGHBOURS]].view(-1, 1, 3, 3)
DIRECTIONS = torch.tensor([[[[v / (x * x + y * y)]] for v in (x * x, 2 * x * y, y * y)] for x, y in NEIGHBOURS])
TOTAL = torch.ones(1, len(NEIGHBOURS), 1, 1)
HALVING = torch.outer(*[torch.tensor([1.0, 3, 3, 1]) / 8] * 2)


class Grid(Protocol):
    """Where one level's flow is known."""

    present: Tensor  # Which neighbours each vertex has.

    def warp(self, picture: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        """The picture where the flow takes each pixel, and whether it keeps each vertex inside."""

    def derivatives(self, both: Tensor, error: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Across, down and in time, from the sum and the difference of two pictures."""

    def gather(self, terms: list[Tensor]) -> Tensor:
        """The mean of each around each vertex, without the picture's edge, where filters see made-up values."""


def logarithm(*values: float) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values).log().view(1, -1, 1, 1))


def gaussian(sigma: float) -> Tensor:
    line = torch.exp(-(torch.arange(-2.0, 3.0) ** 2) / (2 * sigma**2))
    return torch.outer(line, line) / line.sum() ** 2


def with_edges(x: Tensor, width: int) -> Tensor:
    return F.pad(x, [width] * 4, mode="replicate")


def log_luma(luma: Tensor) -> Tensor:
    """A change of exposure adds a constant to this, except in the noisy shadows."""
    return (luma + 32).log()


def neighbours(planes: Tensor, count: int = 1) -> Tensor:
    """Eight channels for each of `count`."""
    return F.conv2d(planes, PICKS.repeat(count, 1, 1, 1), padding=1, groups=count)


def totals(*links: Tensor) -> tuple[Tensor, ...]:
    """The sum of each over the neighbours. One convolution does all, since on a GPU each is a launch."""
    sums = F.conv2d(torch.cat(links, 1), TOTAL.repeat(len(links), 1, 1, 1), groups=len(links))
    return tuple(sums.split(1, 1))


class Filters(nn.Module):
    """The 5x5 filters whose responses stay constant along the flow. Learned ones sum to zero, so exposure cancels.
    `pace` is how fast they learn, against the other parameters, and 0 keeps them as they are given."""

    def __init__(self, kernels: list[Tensor], pace: float = 1) -> None:
        super().__init__()
        self.kernels = nn.Parameter(torch.stack(kernels)[:, None] / (pace or 1), requires_grad=pace > 0)
        self.pace = pace

    def forward(self, picture: Tensor) -> Tensor:
        kernels = (self.kernels - self.kernels.mean((2, 3), keepdim=True)) * self.pace if self.pace else self.kernels
        return F.conv2d(with_edges(picture, 2), kernels)


class Penalty(nn.Module):
    """A Gaussian scale mixture, as the weight that it gives a residual: (1 + squared / variance)^-tail / variance.
    A tail of 0 is quadratic, 1/2 is Charbonnier's and 1 is Student's t. With no `tails` to start learning from, it
    stays Student's t, which takes one division."""

    def __init__(self, *tails: float) -> None:
        super().__init__()
        self.tail = logarithm(*tails) if tails else None

    def forward(self, squared: Tensor, variance: Tensor) -> Tensor:
        if self.tail is None:
            return (squared + variance).reciprocal()
        return ((squared / variance + 1).log() * -self.tail.exp()).exp() / variance


class DataTerm(nn.Module):
    """Warps by the flow so far, and gathers each pixel's linearized constancy constraint onto the grid. A residual's
    variance grows with the slope under it and, if `noise` is given, with the picture's typical residual."""

    def __init__(self, filters: int, penalty: Penalty, start: float, noise: float = 0) -> None:
        super().__init__()
        self.penalty = penalty
        self.scale = logarithm(*[start] * filters)
        self.slope = logarithm(*[start] * filters)
        self.noise = logarithm(*[noise] * filters) if noise else None

    def forward(
        self, grid: Grid, before: Tensor, after: Tensor, flow: Tensor, judged: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The normal equations (xx, xy, yy, xt, yt), how badly the pictures match if that is `judged`, and if the flow
        stays inside."""
        warped, inside = grid.warp(after, flow)
        dx, dy, error = grid.derivatives(warped + before, warped - before)
        xx, yy, squared = dx * dx, dy * dy, error * error
        floor = self.scale.exp()
        if self.noise is not None:
            floor = floor + ((squared.detach() + 1e-5).log().mean((2, 3), keepdim=True) + self.noise).exp()
        weight = self.penalty(squared, (xx + yy) * self.slope.exp() + floor)
        wx, wy = weight * dx, weight * dy
        terms = [weight * xx, wx * dy, weight * yy, wx * error, wy * error, weight * squared]
        gathered = grid.gather([add_channels(term) for term in terms[: 5 + judged]])
        return (gathered[:, :5] if judged else gathered) * inside, gathered[:, 5:], inside


class Solve(nn.Module):
    """Jacobi sweeps over the data term and a robust smoothness term, which links each vertex to its neighbours. If
    `accelerated`, the sweeps carry momentum, as in Chebyshev's method, so their reach grows with their number and not
    with its root. `strength`, `scale` and `steering` are where learning starts."""

    def __init__(
        self,
        sweeps: int,
        penalty: Penalty,
        strength: float,
        scale: float,
        steering: float = 0,
        accelerated: bool = False,
    ) -> None:
        super().__init__()
        self.sweeps, self.penalty = sweeps, penalty
        self.strength = logarithm(strength)
        self.scale = logarithm(scale)
        self.steering = nn.Parameter(torch.tensor(float(steering)))
        self.step = nn.Parameter(torch.tensor(1.0))
        self.momentum = nn.Parameter(torch.tensor(1.5)) if accelerated else None

    def forward(self, grid: Grid, normal: Tensor, crossing: Tensor | None, flow: Tensor) -> Tensor:
        """`crossing`, from 0 to 1, is how squarely each link crosses an edge of the picture, and steers the
        smoothness. Without it the smoothness is pairwise. Flow is in the level's own pixels."""
        xx, xy, yy, xt, yt = normal.split(1, 1)
        u, v = flow.split(1, 1)
        around_u, around_v = neighbours(flow, 2).split(len(NEIGHBOURS), 1)
        du, dv = around_u - u, around_v - v
        scale = self.scale.exp()
        links = self.penalty(du * du + dv * dv, scale) * (self.strength.exp() * scale * grid.present)
        if crossing is not None:
            links = links * (1 - crossing * self.steering.sigmoid())
        total, near_u, near_v = totals(links, links * around_u, links * around_v)
        total = total + 1e-4
        pull_u = xx * u + xy * v - xt * self.step + 1e-4 * u
        pull_v = xy * u + yy * v - yt * self.step + 1e-4 * v
        a, c = xx + total, yy + total
        inverse = 1 / (a * c - xy * xy)
        older = u, v
        for sweep in range(self.sweeps):
            if sweep:
                around_u, around_v = neighbours(torch.cat([u, v], 1), 2).split(len(NEIGHBOURS), 1)
                near_u, near_v = totals(links * around_u, links * around_v)
            p, q = pull_u + near_u, pull_v + near_v
            new = [(c * p - xy * q) * inverse, (a * q - xy * p) * inverse]
            if sweep and self.momentum is not None:
                new = [x + (x - old) * self.momentum.sigmoid() for x, old in zip(new, older, strict=True)]
            older, (u, v) = (u, v), new
        return torch.cat([u, v], 1)


class Doubt(nn.Module):
    """The logarithm of the expected error at each vertex, from the normal equations, two measures of mismatch and the
    differences between three estimates of the flow."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(7, 12, 3, padding=1), nn.ReLU(), nn.Conv2d(12, 1, 3, padding=1))

    def forward(self, normal: Tensor, mismatches: list[Tensor], inside: Tensor, flows: list[Tensor]) -> Tensor:
        xx, xy, yy = normal[:, :3].split(1, 1)
        trace = xx + yy + 1e-3
        changes = [add_channels(change * change) for change in (flows[2] - flows[1], flows[1] - flows[0])]
        signs = torch.cat([trace, (xx * yy - xy * xy).relu() / trace, *mismatches, *changes], 1)
        doubt: Tensor = self.layers(torch.cat([(signs + 1e-3).log() * 0.5 + 1.5, inside], 1).detach())
        return doubt


def confidence(doubt: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """From 0 to 1. A blank picture has no filter response and gets none."""
    seen = [(x.abs().mean((1, 2, 3), keepdim=True) * 8).clamp(0, 1) for x in (before, after)]
    return torch.sigmoid(2 * (math.log(SURE_ERROR) - doubt)) * (seen[0] * seen[1])
