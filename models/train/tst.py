"""The trajectory smoothing transformer (Rao et al., 2023), made causal: it decides how the virtual camera moves next.

Every mode of the mesh passes through the same weights. Lengths are hundredths of the picture's long side, and times
are ticks, thirtieths of a second. The network predicts the gains of a plain filter, and sees only the sizes of things
and how their signs relate, so a still camera stays still and a mirrored path gives the mirrored result.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MODES, KINDS, WALLS = 48, 9, 12
TOKENS, STRIDE, SPAN = 24, 2, 12  # A token describes SPAN frames; one is taken every STRIDE frames.
HISTORY = (TOKENS - 1) * STRIDE + SPAN
AHEAD = 16
ROW = [HISTORY, AHEAD, WALLS] + [1] * 8
WIDTH, HEADS, HIDDEN = 24, 2, 64
MEANS = [4, 10, 24, 56]  # Frames over which the scene's velocity is averaged.
HORIZONS = [1, 3, 7, 15]  # Frames ahead over which it is averaged, where they are known.
FORECASTS = 4
TARGETS = 2 + len(MEANS) + len(HORIZONS)
SIGNALS = 2 + TARGETS + FORECASTS


class Setup(NamedTuple):
    """What stays the same along a clip. Each is [clips, modes, n]."""

    walls: Tensor  # The correction is inside the margin while the sum over modes of wall x correction is at most 1.
    limit: Tensor  # How far the mode may go on its own.
    kind: Tensor  # The mode's number; all bending modes are of one kind.
    lookahead: Tensor
    smoothing: Tensor  # From 0, which follows the camera closely, to 1.


class Outlook(NamedTuple):
    """What the scene's path says at one frame, whatever the virtual camera has done."""

    context: Tensor
    targets: Tensor  # Velocities that the virtual camera could take up.
    forecasts: Tensor
    base: Tensor  # The logits of the gains, before the network's say.


def squash(x: Tensor) -> Tensor:
    return torch.asinh(x * 12) * 0.4


def linear(inputs: int, outputs: int, scale: float, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=scale / inputs**0.5)
    return layer


class Tst(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.filters = linear(SPAN, 12, 1.0, bias=False)
        self.embed = linear(12, WIDTH, 1.0)
        self.setting = linear(KINDS + 5, WIDTH + HIDDEN, 0.5)
        self.attend = linear(WIDTH, 3 * WIDTH, 1.0)
        self.age = nn.Parameter(torch.linspace(-1, 0, TOKENS) * torch.tensor([[4.0], [1.0]]))
        self.context = linear(2 * WIDTH, HIDDEN, 0.5)
        self.forecast = linear(32, FORECASTS, 0.2, bias=False)
        self.relate = linear(SIGNALS + 2, HIDDEN // 2, 1.5, bias=False)
        self.join = linear(HIDDEN // 2 + 2, HIDDEN, 1.0)
        self.hidden = linear(HIDDEN, HIDDEN, 1.4)
        self.gains = linear(HIDDEN, SIGNALS, 0.05)
        start = [-6.0, -6.5, -5.0, -4.0] + [-4.5] * len(MEANS) + [-4.5] * len(HORIZONS) + [-4.0] * FORECASTS
        self.start = nn.Buffer(torch.tensor(start), persistent=False)
        age = torch.arange(HISTORY - 1, -1, -1.0)[:, None]
        means = (1 - age / torch.tensor(MEANS)).clamp(min=0)
        self.means = nn.Buffer(means / means.sum(0), persistent=False)
        horizons = (torch.arange(AHEAD)[:, None] <= torch.tensor(HORIZONS)).float()
        self.horizons = nn.Buffer(horizons, persistent=False)
        self.frames = nn.Buffer(torch.arange(AHEAD).float(), persistent=False)
        self.kinds = nn.Buffer(torch.arange(KINDS).float(), persistent=False)

    def settings(self, setup: Setup, ticks: Tensor) -> list[Tensor]:
        """What tokens and the head are told of the mode, the margin, the frame rate and the look-ahead."""
        kind = (1 - (setup.kind - self.kinds).abs()).relu()
        numbers = [setup.limit.log() * 0.5, ticks.log(), setup.lookahead.clamp(max=1), (setup.lookahead + 1).log()]
        numbers.append(setup.smoothing * 4 - 3)
        return list(self.setting(torch.cat([kind, *numbers], -1))[:, :, None].split([WIDTH, HIDDEN], -1))

    def tokens(self, velocity: Tensor, setting: Tensor, stride: int) -> Tensor:
        """[clips, modes, frames] to a token for each window: how strongly the path shakes in each of a few ways."""
        windows = F.conv1d(velocity.flatten(0, 1)[:, None], self.filters.weight[:, None], stride=stride)
        sizes = (windows.abs() + 0.01).log().transpose(1, 2) * 0.5 + 1
        return (self.embed(sizes.reshape(*velocity.shape[:2], -1, sizes.shape[2])) + setting).relu()

    def attention(self, tokens: Tensor, queries: int) -> Tensor:
        """Each of the last `queries` tokens attends to itself and those just before it."""
        count = tokens.shape[-2]
        query, key, value = (
            x.reshape(-1, count, HEADS, WIDTH // HEADS).transpose(1, 2) for x in self.attend(tokens).chunk(3, -1)
        )
        age = torch.arange(count - queries, count)[:, None] - torch.arange(count)
        bias = self.age[:, (TOKENS - 1 - age).clamp(0, TOKENS - 1)] - 1e4 * ((age < 0) | (age >= TOKENS))
        weights = torch.softmax(query[:, :, -queries:] @ key.transpose(2, 3) * (WIDTH // HEADS) ** -0.5 + bias, -1)
        seen = (weights @ value).transpose(1, 2).reshape(*tokens.shape[:-2], queries, WIDTH)
        context: Tensor = self.context(torch.cat([tokens[..., -queries:, :], seen], -1))
        return context

    def outlook(self, context: Tensor, history: Tensor, ahead: Tensor, setup: Setup, ticks: Tensor) -> Outlook:
        """`history` and `ahead` are [clips, modes, frames, n]; the rest has no axis for frames."""
        known = (setup.lookahead - self.frames + 1).clamp(0, 1)[:, :, None]
        coming = (ahead * known) @ self.horizons / (known @ self.horizons)
        means = history @ self.means
        now = ahead[..., :1]
        targets = torch.cat([now * 0, now, means, coming], -1)
        forecasts = self.forecast(history[..., -32:] - means[..., -1:])
        return Outlook(context, targets, forecasts, (self.start + ticks.log())[:, :, None])

    def step(self, outlook: Outlook, setup: Setup, offset: Tensor, velocity: Tensor, change: Tensor) -> Tensor:
        """The change of the virtual camera's velocity. `offset` is the correction if there is none."""
        slack = 1 - (setup.walls * offset).sum(1, keepdim=True)
        # How far the mode could go each way before it meets a wall, or its own limit.
        reach = slack / (setup.walls.abs() + 1e-3)
        far = 100 * setup.walls.sign()
        forward = torch.minimum((reach + (100 - far) * 10).amin(2, keepdim=True), setup.limit - offset)
        backward = torch.minimum((reach + (100 + far) * 10).amin(2, keepdim=True), setup.limit + offset)
        rooms = torch.cat([forward, backward], 2).clamp(-20, 20)
        signals = torch.cat(
            [offset, (rooms[..., 1:] - rooms[..., :1]) * 0.5, outlook.targets - velocity, outlook.forecasts], 2
        )
        forward, backward = torch.asinh(rooms * (6 / setup.limit)).split(1, 2)
        signed = torch.cat([signals[..., :2] * (1.5 / setup.limit), squash(signals[..., 2:]), squash(change * 4)], 2)
        related = self.relate(torch.cat([signed, (backward - forward) * 0.5], 2).clamp(-6, 6)).abs()
        sizes = torch.cat([related, (forward + backward) * 0.5 - 2, torch.minimum(forward, backward) - 2], 2)
        x = self.hidden((self.join(sizes) + outlook.context).relu()).relu()
        gains = torch.exp((self.gains(x) + outlook.base).clamp(max=1))
        # Together the gains stay below one, so no step overshoots what it aims for.
        return (gains * signals).sum(2, keepdim=True) / (1 + gains.sum(2, keepdim=True))

    def along(self, velocity: Tensor, setup: Setup, ticks: Tensor) -> list[Outlook]:
        """The outlook at every frame of whole clips, [clips, modes, frames], that have AHEAD - 1 frames to spare."""
        clips, modes, total = velocity.shape
        padded = F.pad(velocity, (HISTORY - 1, -total % STRIDE))
        token_setting, head_setting = self.settings(setup, ticks)
        tokens = self.tokens(padded, token_setting, 1).view(clips, modes, -1, STRIDE, WIDTH).transpose(2, 3)
        context = self.attention(tokens, tokens.shape[3] - TOKENS + 1).transpose(2, 3).flatten(2, 3)
        count = total - AHEAD + 1
        newest = [slice(first, first + count) for first in setup.lookahead[:, 0, 0].long().tolist()]
        context, history = (
            torch.stack([clip[:, part] for clip, part in zip(x.unbind(), newest, strict=True)])
            for x in (context, padded.unfold(2, HISTORY, 1))
        )
        whole = self.outlook(context + head_setting, history, velocity.unfold(2, AHEAD, 1), setup, ticks)
        frames = zip(*(x.unbind(2) for x in whole[:3]), strict=True)
        return [Outlook(context, targets, forecasts, whole.base[:, :, 0]) for context, targets, forecasts in frames]

    def forward(self, rows: Tensor) -> Tensor:
        """One frame, from the rows that the library writes."""
        history, ahead, walls, limit, kind, ticks, lookahead, smoothing, *camera = rows.split(ROW, 2)
        setup, ticks = Setup(walls, limit.clamp(min=1e-4), kind, lookahead.relu(), smoothing), ticks.clamp(0.1, 8)
        token_setting, head_setting = self.settings(setup, ticks)
        context = self.attention(self.tokens(history, token_setting, STRIDE), 1) + head_setting
        outlook = self.outlook(context, history[:, :, None], ahead[:, :, None], setup, ticks)
        return self.step(Outlook(*(x.squeeze(2) for x in outlook)), setup, *camera)

    def examples(self) -> tuple[Tensor, list[Tensor]]:
        return torch.ones(1, MODES, sum(ROW)), []
