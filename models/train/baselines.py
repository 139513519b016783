"""What TST is compared with. Each keeps its interface, so it is tuned by the same losses in the same closed loop."""

import torch
from rollout import RIGID
from torch import Tensor, nn
from torch.nn import functional as F
from tst import AHEAD, Outlook, Setup, Tst


class Mlp(Tst):
    """The same head, told of the newest token alone."""

    def attention(self, tokens: Tensor, queries: int) -> Tensor:
        context: Tensor = self.context(F.pad(tokens[..., -queries:, :], (0, tokens.shape[-1])))
        return context


class Filter(Tst):
    """A smoother with a few numbers to tune, for rigid modes and for the others, and no use for look-ahead."""

    def __init__(self, *values: float) -> None:
        nn.Module.__init__(self)
        self.logarithms = nn.Parameter(torch.tensor([values, values]).log())

    def values(self, setup: Setup) -> tuple[Tensor, ...]:
        return torch.where(setup.kind < RIGID, self.logarithms[0], self.logarithms[1]).exp().unsqueeze(3).unbind(2)

    def each_frame(self, signal: Tensor, ticks: Tensor) -> list[Outlook]:
        frames = signal.permute(2, 0, 1)[: 1 - AHEAD, ..., None].contiguous()
        return [Outlook._make([ticks] * len(Outlook._fields))._replace(targets=frame) for frame in frames]


class Plain(Filter):
    """The library's fallback: a damped spring that stiffens as the margin runs out."""

    def __init__(self) -> None:
        super().__init__(1.0, 5.0, 1.4)

    def along(self, velocity: Tensor, setup: Setup, ticks: Tensor) -> list[Outlook]:
        return self.each_frame(velocity, ticks)

    def step(self, outlook: Outlook, setup: Setup, offset: Tensor, velocity: Tensor, change: Tensor) -> Tensor:
        (at_rest, stiffening, damping), ticks = self.values(setup), outlook.base
        turn = ((at_rest + stiffening * (offset / setup.limit).square().clamp(max=1)) * ticks / 30).clamp(max=0.4)
        return turn * turn * offset / ticks + (damping * turn).clamp(max=1) * (outlook.targets - velocity)


class Jacobi(Filter):
    """The classic path optimization, over the last frames: each position stays near the camera's and near its
    neighbours', by Jacobi sweeps. The newest position is shown."""

    WINDOW, SWEEPS = 40, 20

    def __init__(self) -> None:
        super().__init__(10.0, 8.0)

    def along(self, velocity: Tensor, setup: Setup, ticks: Tensor) -> list[Outlook]:
        strength, reach = (x[:, [0, -1], :, None] for x in self.values(setup))
        steps = torch.arange(self.WINDOW)
        apart = (steps - steps[:, None]) * ticks[:, :1, :, None]
        links = strength * torch.exp(-(apart / reach).square().clamp(max=30)) * (apart != 0)
        total = 1 + links.sum(3, keepdim=True)
        smooth = torch.eye(self.WINDOW).expand_as(links)
        for _ in range(self.SWEEPS):
            smooth = (torch.eye(self.WINDOW) + links @ smooth) / total
        # The solve is linear, so the correction is a weighted sum of the last steps of the path.
        lag = F.pad(smooth[:, :, -1].cumsum(2)[..., :-1], (1, 0))
        lag = torch.where(setup.kind < RIGID, lag[:, :1], lag[:, 1:])
        windows = F.pad(velocity * ticks, (self.WINDOW - 1, 0)).unfold(2, self.WINDOW, 1)
        return self.each_frame((windows @ lag[..., None])[..., 0], ticks)

    def step(self, outlook: Outlook, setup: Setup, offset: Tensor, velocity: Tensor, change: Tensor) -> Tensor:
        return (offset - outlook.targets) / outlook.base
