"""Optical flow with confidence: the model of "Learning Optical Flow" (Sun et al., 2008), unrolled.

Flow is in pixels of the working picture throughout. It lives on a grid that is coarser than the picture: every pixel
adds its constraint to the vertices around it, and only the grid is solved.
"""

import math
from dataclasses import dataclass

import torch
from layers import COLUMNS, ROWS, WORKING_HEIGHT, WORKING_WIDTH, Resample, add_channels, centres, enlarging
from torch import Tensor, nn
from torch.nn import functional as F

SURE_ERROR = 0.25  # The expected error, in pixels, at which confidence is a half.
SEARCH = 7  # How far the first guess looks, in pixels of the coarsest level.
NEIGHBOURS = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]


@dataclass(frozen=True)
class Level:
    shrink: int  # Working pixels to one of this level's.
    cell: int  # This level's pixels to a grid cell.
    filters: int
    warps: int
    sweeps: int

    @property
    def size(self) -> tuple[int, int]:
        return WORKING_HEIGHT // self.shrink, WORKING_WIDTH // self.shrink

    @property
    def grid(self) -> tuple[int, int]:
        return self.size[0] // self.cell, self.size[1] // self.cell


LEVELS = [Level(8, 4, 2, 3, 2), Level(4, 4, 2, 2, 2), Level(2, 4, 1, 1, 2), Level(1, 8, 1, 1, 1)]


def logarithm(*values: float) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values).log().view(1, -1, 1, 1))


def gaussian(sigma: float) -> Tensor:
    line = torch.exp(-(torch.arange(-2.0, 3.0) ** 2) / (2 * sigma**2))
    return torch.outer(line, line) / line.sum() ** 2


def with_edges(x: Tensor, width: int) -> Tensor:
    return F.pad(x, [width] * 4, mode="replicate")


class Filters(nn.Module):
    """The learned filters whose responses stay constant along the flow. They sum to zero and read log luma, so
    exposure cancels; the responses are scaled to a mean size of one, so contrast does too."""

    def __init__(self, count: int) -> None:
        super().__init__()
        bands = [gaussian(1.0) - gaussian(3.0), gaussian(0.6) - gaussian(1.2)]
        self.kernels = nn.Parameter(torch.stack(bands[:count])[:, None] * 4)

    def forward(self, picture: Tensor) -> Tensor:
        response = F.conv2d(with_edges(picture, 2), self.kernels - self.kernels.mean((2, 3), keepdim=True))
        return response * (1 / (response.abs().mean((2, 3), keepdim=True) + 2e-3))


class Search(nn.Module):
    """The first guess: the whole-pixel shift at which the coarsest responses agree best. A linearized solve alone
    loses fast motion over fine texture, which has nothing left at the levels that could reach so far."""

    def __init__(self, level: Level) -> None:
        super().__init__()
        rows, columns = level.size
        shifts = torch.arange(-SEARCH, SEARCH + 1)

        def shifted(count: int) -> Tensor:
            return (torch.arange(count) - torch.arange(count)[:, None] == shifts[:, None, None]).float()

        moves = torch.cartesian_prod(shifts, shifts).flip(1).float()
        overlap = ((columns - moves[:, 0].abs()) * (rows - moves[:, 1].abs())).sqrt() * math.sqrt(rows * columns)
        self.rows = nn.Buffer(shifted(rows).flatten(0, 1), persistent=False)
        self.diagonals = nn.Buffer(shifted(columns).flatten(1).T.contiguous(), persistent=False)
        self.sharpness = nn.Buffer(400 / overlap, persistent=False)
        self.prior = nn.Buffer(-moves.norm(dim=1), persistent=False)
        self.moves = nn.Buffer(moves * level.shrink, persistent=False)
        self.size = level.size

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        # Saturated, so that area decides and not contrast.
        before, after = (torch.tanh(2 * x[:, :1]) for x in (before, after))
        moved = (self.rows @ after).view(-1, 2 * SEARCH + 1, *self.size)
        agreement = ((before.transpose(2, 3) @ moved).flatten(2) @ self.diagonals).flatten(1)
        return (torch.softmax(agreement * self.sharpness + self.prior, 1) @ self.moves).view(-1, 2, 1, 1)


class DataTerm(nn.Module):
    """Warps by the flow so far, and pools each pixel's linearized constancy constraint onto the grid. The penalty is
    Student's t, a Gaussian scale mixture, applied by reweighting; its learned scale sets how robust this warp is."""

    def __init__(self, level: Level) -> None:
        super().__init__()
        (rows, columns), grid = level.size, level.grid
        self.level = level
        self.scale = logarithm(*[0.5] * level.filters)
        self.slope = logarithm(*[0.5] * level.filters)
        self.pool = Resample(level.size, grid)
        self.down = nn.Buffer(enlarging(grid[0], rows), persistent=False)
        self.across = nn.Buffer(enlarging(grid[1], columns).T.contiguous(), persistent=False)
        vertices = torch.stack(torch.meshgrid(centres(grid[1]), centres(grid[0]), indexing="xy"))
        self.vertices = nn.Buffer(vertices[None], persistent=False)
        self.pixel = nn.Buffer(2 / torch.tensor([WORKING_WIDTH, WORKING_HEIGHT]).view(1, 2, 1, 1), persistent=False)
        self.cells = nn.Buffer(torch.tensor([grid[1], grid[0]]).view(1, 2, 1, 1) / 2, persistent=False)
        self.derivative = nn.Buffer(torch.tensor([-0.25, 0, 0.25]).repeat(level.filters, 1, 1, 1), persistent=False)
        # The filters and derivatives see made-up pixels near the edge.
        self.interior = nn.Buffer(F.pad(torch.ones(1, 1, rows - 4, columns - 4), [2] * 4), persistent=False)

    def forward(self, before: Tensor, after: Tensor, flow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The normal equations (xx, xy, yy, xt, yt), how badly the pictures match, and whether the flow stays inside."""
        level = self.level
        target = self.vertices + flow * self.pixel
        lines = (target @ self.across).permute(0, 2, 3, 1).flatten(2)
        warped = F.grid_sample(after, (self.down @ lines).view(-1, *level.size, 2), align_corners=False)
        both, error = warped + before, warped - before
        dx = F.conv2d(both, self.derivative, padding=(0, 1), groups=level.filters)
        dy = F.conv2d(both, self.derivative.transpose(2, 3), padding=(1, 0), groups=level.filters)
        xx, yy, squared = dx * dx, dy * dy, error * error
        weight = self.interior / ((xx + yy) * self.slope.exp() + squared + self.scale.exp())
        wx, wy = weight * dx, weight * dy
        terms = [weight * xx, wx * dy, weight * yy, wx * error, wy * error, weight * squared]
        *normal, mismatch = (self.pool(add_channels(term)) for term in terms)
        inside_x, inside_y = ((1 - target.abs()) * self.cells * 2 - 0.25).clamp(0, 1).split(1, 1)
        inside = inside_x * inside_y
        return torch.cat(normal, 1) * inside, mismatch, inside


class Solve(nn.Module):
    """Jacobi sweeps over the data term and a robust smoothness term that is steered by the picture's structure:
    weaker across edges than along them."""

    def __init__(self, level: Level) -> None:
        super().__init__()
        self.level = level
        self.strength = logarithm(0.01 if level.shrink > 1 else 0.003)
        self.scale = logarithm(0.5)
        self.steering = nn.Parameter(torch.tensor(0.0))
        self.step = nn.Parameter(torch.tensor(1.0))
        picks = torch.zeros(len(NEIGHBOURS), 1, 3, 3)
        for index, (x, y) in enumerate(NEIGHBOURS):
            picks[index, 0, 1 + y, 1 + x] = 1
        self.picks = nn.Buffer(picks, persistent=False)
        self.present = nn.Buffer(F.conv2d(torch.ones(1, 1, *level.grid), picks, padding=1), persistent=False)
        directions = [[v / (x * x + y * y) for v in (x * x, 2 * x * y, y * y)] for x, y in NEIGHBOURS]
        self.directions = nn.Buffer(torch.tensor(directions)[..., None, None], persistent=False)
        self.total = nn.Buffer(torch.ones(1, len(NEIGHBOURS), 1, 1), persistent=False)

    def neighbours(self, component: Tensor) -> Tensor:
        return F.conv2d(component, self.picks, padding=1)

    def forward(self, normal: Tensor, flow: Tensor) -> Tensor:
        xx, xy, yy, xt, yt = normal.split(1, 1)
        u, v = (flow * (1 / self.level.shrink)).split(1, 1)
        around_u, around_v = self.neighbours(u), self.neighbours(v)
        du, dv = around_u - u, around_v - v
        steered = 1 - F.conv2d(normal[:, :3] / (xx + yy + 0.02), self.directions * self.steering.sigmoid())
        scale = self.scale.exp()
        links = steered * (self.present * self.strength.exp() * scale) / (du * du + dv * dv + scale)
        total = F.conv2d(links, self.total) + 1e-4
        pull_u = xx * u + xy * v - xt * self.step + 1e-4 * u
        pull_v = xy * u + yy * v - yt * self.step + 1e-4 * v
        a, c = xx + total, yy + total
        inverse = 1 / (a * c - xy * xy)
        for sweep in range(self.level.sweeps):
            if sweep:
                around_u, around_v = self.neighbours(u), self.neighbours(v)
            p, q = pull_u + F.conv2d(links * around_u, self.total), pull_v + F.conv2d(links * around_v, self.total)
            u, v = (c * p - xy * q) * inverse, (a * q - xy * p) * inverse
        return torch.cat([u, v], 1) * self.level.shrink


class Doubt(nn.Module):
    """The logarithm of the expected error at each vertex, from what the last two warps saw."""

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


class Flow(nn.Module):
    """In: luma from 0 to 255. Out: flow from the last frame to this one at the mesh's vertices, and its confidence.
    The state is the last frame's filter responses."""

    def __init__(self) -> None:
        super().__init__()
        self.filters = nn.ModuleList(Filters(level.filters) for level in LEVELS)
        self.search = Search(LEVELS[0])
        self.plan = [index for index, level in enumerate(LEVELS) for _ in range(level.warps)]
        self.data = nn.ModuleList(DataTerm(LEVELS[index]) for index in self.plan)
        self.solves = nn.ModuleList(Solve(LEVELS[index]) for index in self.plan)
        grids = [LEVELS[index].grid for index in self.plan]
        steps = zip(grids[:1] + grids, grids, strict=False)
        self.refine = nn.ModuleList(Resample(a, b) if a != b else nn.Identity() for a, b in steps)
        self.doubt = Doubt()
        line = torch.tensor([1.0, 3, 3, 1]) / 8
        self.halving = nn.Buffer(torch.outer(line, line)[None, None], persistent=False)
        self.still = nn.Buffer(torch.zeros(1, 2, *grids[0]), persistent=False)

    def responses(self, luma: Tensor) -> list[Tensor]:
        """The filter responses of every level, coarsest first."""
        pyramid = [(luma + 32).log()]
        while len(pyramid) < len(LEVELS):
            pyramid.insert(0, F.conv2d(with_edges(pyramid[0], 1), self.halving, stride=2))
        return [filters(picture) for filters, picture in zip(self.filters, pyramid, strict=True)]

    def estimate(self, before: list[Tensor], after: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """The flow after each warp, and the doubt in the last."""
        flow = self.search(before[0], after[0]).detach() + self.still
        flows, mismatches = [], []
        for index, refine, data, solve in zip(self.plan, self.refine, self.data, self.solves, strict=True):
            start = refine(flow)
            normal, mismatch, inside = data(before[index], after[index], start)
            flow = solve(normal, start)
            flows.append(flow)
            mismatches.append(mismatch)
        coarse = self.refine[-2](flows[-3])
        return flows, self.doubt(normal, mismatches[-2:], inside, [coarse, *flows[-2:]])

    def forward(self, luma: Tensor, *before: Tensor) -> tuple[Tensor, ...]:
        after = self.responses(luma)
        flows, doubt = self.estimate(list(before), after)
        # A blank picture, like the zeros before the first frame, has no response and gets no confidence.
        seen = [(x[0].abs().mean((1, 2, 3), keepdim=True) * 8).clamp(0, 1) for x in (before, after)]
        confidence = torch.sigmoid(2 * (math.log(SURE_ERROR) - doubt)) * (seen[0] * seen[1])
        return torch.cat([flows[-1], confidence], 1), *after

    def examples(self) -> tuple[Tensor, list[Tensor]]:
        assert LEVELS[-1].grid == (ROWS, COLUMNS)
        luma = torch.zeros(1, 1, WORKING_HEIGHT, WORKING_WIDTH)
        return luma, [torch.zeros(1, level.filters, *level.size) for level in LEVELS]
