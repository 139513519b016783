"""The deep flow network: the model of `energy.py` with a vertex at every pixel, for pictures of any size.

Every level of the pyramid has the same weights, so the exported graph holds one level, and its caller loops as
`DeepFlow.estimate` does. Flow is in the pixels of its own level.
"""

import warnings
from enum import Enum
from pathlib import Path

import energy
import onnx
import onnxsim
import torch
from energy import DataTerm, Doubt, Filters, Penalty, Solve, gaussian, logarithm, with_edges
from layers import add_channels
from torch import Tensor, nn
from torch.nn import functional as F

SMALLEST = 24  # The pyramid ends when no side is longer than this.
REACHES = [3, 0, 7, 0, 2, 0]  # One for each warp: how far away the `Adopt` before it looks, if there is one.
SWEEPS = 7
STENCIL = [1 / 12, -8 / 12, 0, 8 / 12, -1 / 12]


class Constancy(Enum):
    """What stays the same along the flow."""

    BRIGHTNESS = "brightness"
    FIXED = "fixed filters"
    LEARNED = "learned filters"

    def filters(self) -> Filters:
        spot = gaussian(0.01)
        if self is Constancy.BRIGHTNESS:
            return Filters([spot], pace=0)
        across = (spot.roll(1, 1) - spot.roll(-1, 1)) / 2
        if self is Constancy.FIXED:
            return Filters([gaussian(0.4), across, across.T], pace=0)
        return Filters([gaussian(0.5) - gaussian(2.0), across, across.T], pace=0.1)


def each(planes: Tensor, kernel: Tensor, count: int, stride: int = 1, dilation: int = 1) -> Tensor:
    """Convolves each of `count` channels by itself."""
    return F.conv2d(planes, kernel.repeat(count, 1, 1, 1), stride=stride, dilation=dilation, groups=count)


def blurred(planes: Tensor, count: int, dilation: int = 1) -> Tensor:
    return each(with_edges(planes, 2 * dilation), gaussian(1.1), count, dilation=dilation)


def halved(pair: Tensor) -> Tensor:
    """Two channels at half the size, rounded up."""
    return each(F.pad(pair, [1, 2, 1, 2], mode="replicate"), energy.HALVING, 2, stride=2)


def doubled(planes: Tensor, count: int) -> Tensor:
    """Twice the size, by Lanczos's kernel. Sampling this bilinearly blurs a quarter as much as sampling `planes`."""
    distances = torch.arange(-2.0, 3.0) - torch.tensor([[-0.25], [0.25]])
    lines = distances.sinc() * (distances / 3).sinc()
    lines = lines / lines.sum(1, keepdim=True)
    phases = torch.stack([torch.outer(down, across) for down in lines for across in lines])
    return F.pixel_shuffle(each(with_edges(planes, 2), phases[:, None], count), 2)


def shifts(planes: Tensor, offsets: list[tuple[int, int]]) -> list[Tensor]:
    """What lies at each offset (x, y) from every pixel."""
    reach = max(abs(value) for offset in offsets for value in offset)
    wide = with_edges(planes, reach)
    return [wide[..., reach + y : y - reach or None, reach + x : x - reach or None] for x, y in offsets]


def median(flow: Tensor) -> Tensor:
    """The median of five along the rows and then down the columns, which removes outliers and keeps edges."""
    for x, y in (1, 0), (0, 1):
        a, b, c, d = shifts(flow, [(x * step, y * step) for step in (-2, -1, 1, 2)])
        low, high = a.minimum(b).maximum(c.minimum(d)), a.maximum(b).minimum(c.maximum(d))
        flow = low.minimum(high).maximum(low.maximum(high).minimum(flow))
    return flow


class Pixels:
    """A `Grid` with a vertex at every pixel of `plane`, for the responses of so many `filters`."""

    def __init__(self, plane: Tensor, filters: int) -> None:
        self.filters = filters
        ones = torch.ones_like(plane[:1])
        self.centres = torch.cat([ones.cumsum(3), ones.cumsum(2)], 1) - 0.5
        self.half = (self.centres[..., -1:, -1:] + 0.5) / 2
        self.interior = self.within(self.centres - self.half)
        self.present = energy.neighbours(ones)

    def within(self, from_middle: Tensor) -> Tensor:
        across, down = (self.half - 2 - from_middle.abs()).clamp(0, 1).split(1, 1)
        return across * down

    def warp(self, picture: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        target = flow + (self.centres - self.half)
        warped = F.grid_sample(picture, (target / self.half).permute(0, 2, 3, 1), align_corners=False)
        return warped, self.within(target.detach())

    def derivatives(self, both: Tensor, error: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        across = torch.tensor(STENCIL).repeat(self.filters, 1, 1, 1) / 2
        dx = F.conv2d(both, across, padding=(0, 2), groups=self.filters)
        return dx, F.conv2d(both, across.transpose(2, 3), padding=(2, 0), groups=self.filters), error

    def gather(self, terms: list[Tensor]) -> Tensor:
        return torch.cat(terms, 1) * self.interior


class Steering(nn.Module):
    """How squarely each link crosses an edge: the structure tensor gives the direction, and the step in brightness
    along the link itself gives the place."""

    def __init__(self) -> None:
        super().__init__()
        self.step = logarithm(1.0)
        self.flat = logarithm(1.0)

    def forward(self, picture: Tensor) -> Tensor:
        left, right, up, down = shifts(picture, [(-1, 0), (1, 0), (0, -1), (0, 1)])
        dx, dy = (right - left) / 2, (down - up) / 2
        structure = blurred(torch.cat([dx * dx, dx * dy, dy * dy], 1), 3)
        step = energy.neighbours(picture) - picture
        step = step * step * self.step.exp()
        trace = structure[:, :1] + structure[:, 2:]
        return (F.conv2d(structure, energy.DIRECTIONS) + step) / (trace + self.flat.exp() + step)


class Adopt(nn.Module):
    """Lets each pixel take the flow of one some way off, where that matches better. A coarser level smears the edges
    of moving things by more than a linearized solve can undo."""

    def __init__(self, reach: int) -> None:
        super().__init__()
        self.offsets = [(0, 0), *((reach * x, reach * y) for x, y in energy.NEIGHBOURS)]
        self.dislikes = nn.Parameter(torch.tensor([0.2, 1.0, 1.0, 0.3, 0.5, 0.5]))
        self.stay = nn.Parameter(torch.tensor(0.2))

    def forward(self, grid: Pixels, before: Tensor, after: Tensor, guide: Tensor | None, flow: Tensor) -> Tensor:
        count, offers = len(self.offsets), shifts(flow, self.offsets)
        u, v = (torch.cat([offer[:, axis : axis + 1] for offer in offers], 1) for axis in (0, 1))
        with torch.no_grad():
            costs: list[Tensor] = []
            for offer in offers:
                warped, inside = grid.warp(after, offer)
                error = warped - before
                cost = (add_channels(error * error) + 0.01).log()
                if not costs:
                    # Outside the picture there is no evidence for an offer or against it.
                    typical = cost.mean((2, 3), keepdim=True)
                costs.append((cost - typical) * (inside * grid.interior))
            here = torch.cat(costs, 1)
            near = blurred(here, count)
            du, dv = (x - F.conv2d(x, torch.full([1, count, 1, 1], 1 / count)) for x in (u, v))
            at_home = torch.cat(shifts(near[:, :1], self.offsets), 1)
            signs = [here, near, blurred(near, count, 2), at_home, (du * du + dv * dv + 0.05).log()]
            if guide is not None:
                signs.append(((torch.cat(shifts(guide, self.offsets), 1) - guide).abs() + 1).log())
        score = self.stay * 3 * torch.eye(count)[0].view(1, -1, 1, 1)
        for sign, dislike in zip(signs, self.dislikes * 3, strict=False):
            score = score - sign * dislike
        shares = score.softmax(1)
        return torch.cat([F.conv2d(shares * x, torch.ones(1, count, 1, 1)) for x in (u, v)], 1)


class DeepFlow(nn.Module):
    """The six variants of the paper are the choices of `constancy`, each with steered or with pairwise smoothness."""

    def __init__(self, constancy: Constancy = Constancy.LEARNED, steered: bool = True) -> None:
        super().__init__()
        self.filters = constancy.filters()
        self.count = count = len(self.filters.kernels)
        self.steering = Steering() if steered else None
        self.adopts = nn.ModuleDict({str(warp): Adopt(reach) for warp, reach in enumerate(REACHES) if reach})
        self.data = nn.ModuleList(DataTerm(count, Penalty(*[0.6] * count), 0.03, 1.0) for _ in REACHES)
        self.solves = nn.ModuleList(
            Solve(SWEEPS, Penalty(0.6), 0.8 * count, 0.01, 1.5, accelerated=True) for _ in REACHES
        )
        self.doubt = Doubt()

    def level(self, pair: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From two pictures' luma and the flow at half their size: their flow, its doubt, and its confidence."""
        pair = energy.log_luma(pair)
        # One gain for both pictures takes out the contrast, and keeps their responses comparable.
        detail = (pair - blurred(pair, 2)).abs().mean((1, 2, 3), keepdim=True)
        first, second = ((pair - pair.mean((1, 2, 3), keepdim=True)) / (2 * detail + 0.01)).split(1, 1)
        grid = Pixels(first, self.count)
        before, after = (doubled(self.filters(picture), self.count) for picture in (first, second))
        before = F.avg_pool2d(before, 2)
        crossing, guide = (None, None) if self.steering is None else (self.steering(first), first)
        start = F.interpolate(coarse * 2, scale_factor=2.0, mode="bilinear")[..., : pair.shape[2], : pair.shape[3]]
        flow = start
        for warp, (data, solve) in enumerate(zip(self.data, self.solves, strict=True)):
            if REACHES[warp]:
                flow = self.adopts[str(warp)](grid, before, after, guide, flow)
            normal, mismatch, inside = data(grid, before, after, flow, warp == len(REACHES) - 1)
            flow = solve(grid, normal, crossing, flow)
            if warp % 2:
                flow = median(flow)
        with torch.no_grad():
            error = grid.warp(after, flow)[0] - before
            mismatches = [blurred(mismatch, 1), blurred(blurred(add_channels(error * error), 1), 1, 2)]
            structure, smooth = blurred(normal[:, :3], 3) * 0.01, blurred(flow, 2, 2)
        doubt = self.doubt(structure, mismatches, inside, [start, flow, smooth])
        return flow, doubt, energy.confidence(doubt, before, after)

    def estimate(self, pair: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """The flow of every level, coarsest first, and the doubt and confidence of the last."""
        smaller = halved(pair)
        flows = self.estimate(smaller)[0] if max(pair.shape[2:]) > SMALLEST else []
        flow, doubt, confidence = self.level(pair, flows[-1] if flows else torch.zeros_like(smaller))
        return [*flows, flow], doubt, confidence

    def forward(self, pair: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        flow, _, confidence = self.level(pair, coarse)
        return halved(pair), flow, confidence

    def export(self, path: Path) -> None:
        """Writes the graph of one level. A runtime computes only the outputs that it is asked for."""
        sizes = {name: {2: f"{name}_rows", 3: f"{name}_columns"} for name in ("pair", "coarse")}
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")  # Tracing warns that the numbers of channels are fixed.
            torch.onnx.export(
                self.eval(),
                (torch.zeros(1, 2, 31, 42), torch.zeros(1, 2, 16, 21)),
                str(path),
                input_names=list(sizes),
                output_names=["halved", "flow", "confidence"],
                dynamic_axes=sizes,
                opset_version=16,
                dynamo=False,
            )
        model, _ = onnxsim.simplify(onnx.load(path))
        del model.graph.value_info[:]
        onnx.checker.check_model(model)
        onnx.save(model, path)
