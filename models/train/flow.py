"""The live flow network: the model of `energy.py`, with learned filters and steered smoothness, in fixed shapes.

Flow is in pixels of the working picture throughout. It lives on a grid that is coarser than the picture: every pixel
adds its constraint to the vertices around it, and only the grid is solved.
"""

import math
from dataclasses import dataclass

import energy
import torch
from energy import DataTerm, Doubt, Filters, Penalty, Solve, gaussian
from layers import COLUMNS, ROWS, WORKING_HEIGHT, WORKING_WIDTH, Resample, centres, enlarging
from torch import Tensor, nn
from torch.nn import functional as F

EDGE = 2  # The pixels of each level whose filter responses are made up in part.
SEARCH = 7  # How far the first guess looks, in pixels of the coarsest level.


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


class Mesh(nn.Module):
    """A level's `Grid`, with a vertex in the middle of each cell."""

    def __init__(self, level: Level) -> None:
        super().__init__()
        (rows, columns), grid = level.size, level.grid
        self.size = level.size
        self.pool = Resample(level.size, grid)
        self.pool.down, self.pool.across = self.pool.down[:, EDGE:-EDGE], self.pool.across[EDGE:-EDGE]
        self.down = nn.Buffer(enlarging(grid[0], rows), persistent=False)
        # It takes x and y side by side, which is how sampling wants them.
        self.across = nn.Buffer(torch.kron(enlarging(grid[1], columns).T.contiguous(), torch.eye(2)), persistent=False)
        vertices = torch.stack(torch.meshgrid(centres(grid[1]), centres(grid[0]), indexing="xy"))
        self.vertices = nn.Buffer(vertices[None], persistent=False)
        self.pixel = nn.Buffer(2 / torch.tensor([WORKING_WIDTH, WORKING_HEIGHT]).view(1, 2, 1, 1), persistent=False)
        self.cells = nn.Buffer(torch.tensor([grid[1], grid[0]]).view(1, 2, 1, 1) / 2, persistent=False)
        self.present: Tensor = nn.Buffer(energy.neighbours(torch.ones(1, 1, *grid)), persistent=False)

    def warp(self, picture: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        target = self.vertices + flow * self.pixel
        lines = target.permute(0, 2, 3, 1).flatten(2) @ self.across
        warped = F.grid_sample(picture, (self.down @ lines).view(-1, *self.size, 2), align_corners=False)
        inside_x, inside_y = ((1 - target.abs()) * self.cells * 2 - 0.25).clamp(0, 1).split(1, 1)
        return warped, inside_x * inside_y

    def derivatives(self, both: Tensor, error: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        def inner(planes: Tensor, x: int = 0, y: int = 0) -> Tensor:
            return planes[..., EDGE + y : y - EDGE, EDGE + x : x - EDGE]

        both = both * 0.25
        return inner(both, x=1) - inner(both, x=-1), inner(both, y=1) - inner(both, y=-1), inner(error)

    def gather(self, terms: list[Tensor]) -> Tensor:
        return self.pool.forward(torch.cat(terms, 1))


class Flow(nn.Module):
    """In: luma from 0 to 255. Out: flow from the last frame to this one at the mesh's vertices, and its confidence.
    The state is the last frame's filter responses."""

    def __init__(self) -> None:
        super().__init__()
        bands = [4 * (gaussian(1.0) - gaussian(3.0)), 4 * (gaussian(0.6) - gaussian(1.2))]
        self.filters = nn.ModuleList(Filters(bands[: level.filters]) for level in LEVELS)
        self.meshes = nn.ModuleList(Mesh(level) for level in LEVELS)
        self.search = Search(LEVELS[0])
        self.plan = [index for index, level in enumerate(LEVELS) for _ in range(level.warps)]
        levels = [LEVELS[index] for index in self.plan]
        self.data = nn.ModuleList(DataTerm(x.filters, Penalty(), 0.5) for x in levels)
        self.solves = nn.ModuleList(Solve(x.sweeps, Penalty(), 0.01 if x.shrink > 1 else 0.003, 0.5) for x in levels)
        grids = [level.grid for level in levels]
        steps = zip(grids[:1] + grids, grids, strict=False)
        self.refine = nn.ModuleList(Resample(a, b) if a != b else nn.Identity() for a, b in steps)
        self.doubt = Doubt()
        self.still = nn.Buffer(torch.zeros(1, 2, *grids[0]), persistent=False)

    def responses(self, luma: Tensor) -> list[Tensor]:
        """The filter responses of every level, coarsest first. Their mean size is one, so contrast cancels."""
        pyramid = [energy.log_luma(luma)]
        while len(pyramid) < len(LEVELS):
            pyramid.insert(0, F.conv2d(energy.with_edges(pyramid[0], 1), energy.HALVING[None, None], stride=2))
        responses = [filters(picture) for filters, picture in zip(self.filters, pyramid, strict=True)]
        return [x * (1 / (x.abs().mean((2, 3), keepdim=True) + 2e-3)) for x in responses]

    def estimate(self, before: list[Tensor], after: list[Tensor]) -> tuple[list[Tensor], Tensor]:
        """The flow after each warp, and the doubt in the last."""
        flow = self.search(before[0], after[0]).detach() + self.still
        flows, mismatches = [], []
        for index, refine, data, solve in zip(self.plan, self.refine, self.data, self.solves, strict=True):
            mesh, shrink, start = self.meshes[index], LEVELS[index].shrink, refine(flow)
            normal, mismatch, inside = data(mesh, before[index], after[index], start, shrink <= 2)
            # The normal equations hold the picture's structure tensor already.
            xx, xy, yy, _, _ = normal.split(1, 1)
            along = energy.DIRECTIONS.transpose(0, 1).split(1)
            crossing = (xx * along[0] + xy * along[1] + yy * along[2]) / (xx + yy + 0.02)
            flow = solve(mesh, normal, crossing, start * (1 / shrink)) * shrink
            flows.append(flow)
            mismatches.append(mismatch)
        coarse = self.refine[-2](flows[-3])
        return flows, self.doubt(normal, mismatches[-2:], inside, [coarse, *flows[-2:]])

    def forward(self, luma: Tensor, *before: Tensor) -> tuple[Tensor, ...]:
        after = self.responses(luma)
        flows, doubt = self.estimate(list(before), after)
        return torch.cat([flows[-1], energy.confidence(doubt, before[0], after[0])], 1), *after

    def examples(self) -> tuple[Tensor, list[Tensor]]:
        assert LEVELS[-1].grid == (ROWS, COLUMNS)
        luma = torch.zeros(1, 1, WORKING_HEIGHT, WORKING_WIDTH)
        return luma, [torch.zeros(1, level.filters, *level.size) for level in LEVELS]
