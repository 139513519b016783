"""The trajectory smoothing transformer (Rao et al., 2023), made causal: it decides how the virtual camera moves next.

Every mode of the mesh passes through the same weights. Lengths are hundredths of the picture's long side, and times
are ticks, thirtieths of a second. The network predicts the gains of a plain filter, and sees only the sizes of things
and how their signs relate, so a still camera stays still and a mirrored path gives the mirrored result.
"""

import math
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
HORIZONS = [1, 2, 3, 7, 15]  # Frames ahead over which it is averaged, where they are known.
FORECASTS = 4
TARGETS = 2 + len(MEANS) + len(HORIZONS)
MOMENTS, FORESIGHT = 3, 6  # The margin is judged now, at the newest frame, and FORESIGHT ticks after that.
SIGNALS = 2 * MOMENTS + TARGETS + FORECASTS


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
    shake: Tensor  # How much the scene's velocity has varied lately.
    travel: Tensor  # How far the scene goes from now to each moment.
    span: Tensor  # The ticks from now to each moment.
    base: Tensor  # The logits of the gains, before the network's say.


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
        self.forgetting = nn.Buffer(torch.tensor([4.0, 1.0]).view(1, HEADS, 1, 1) / TOKENS, persistent=False)
        self.context = linear(2 * WIDTH, HIDDEN, 0.5)
        self.forecast = linear(32, FORECASTS, 0.2, bias=False)
        self.relate = linear(SIGNALS + 1, HIDDEN // 2, 1.5, bias=False)
        self.join = linear(HIDDEN // 2 + MOMENTS + 1, HIDDEN, 1.0)
        self.hidden = linear(HIDDEN, HIDDEN, 1.4)
        self.gains = linear(HIDDEN, SIGNALS, 0.05)
        start = [-5.5] * 2 * MOMENTS + [-5.0, -3.5] + [-4.5] * len(MEANS) + [-4.5] * len(HORIZONS) + [-4.0] * FORECASTS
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

    def tokens(self, velocity: Tensor, setting: Tensor) -> Tensor:
        """[clips, modes, frames] to a token for each window: how strongly the path shakes in each of a few ways."""
        windows = F.conv1d(velocity.flatten(0, 1)[:, None], self.filters.weight[:, None], stride=STRIDE)
        sizes = (windows.abs() + 0.01).log().transpose(1, 2) * 0.5 + 1
        return (self.embed(sizes.reshape(*velocity.shape[:2], -1, sizes.shape[2])) + setting).relu()

    def attention(self, tokens: Tensor, queries: int) -> Tensor:
        """Each of the last `queries` tokens attends to itself and those just before it."""
        count = tokens.shape[-2]
        query, key, value = (
            x.reshape(-1, count, HEADS, WIDTH // HEADS).transpose(1, 2) for x in self.attend(tokens).chunk(3, -1)
        )
        age = torch.arange(count - queries, count)[:, None] - torch.arange(count)
        bias = -self.forgetting * age - 1e4 * ((age < 0) | (age >= TOKENS))
        seen = F.scaled_dot_product_attention(query[:, :, -queries:], key, value, bias)
        seen = seen.transpose(1, 2).reshape(*tokens.shape[:-2], queries, WIDTH)
        context: Tensor = self.context(torch.cat([tokens[..., -queries:, :], seen], -1))
        return context

    def outlook(self, context: Tensor, history: Tensor, ahead: Tensor, setup: Setup, ticks: Tensor) -> Outlook:
        """`history` and `ahead` are [clips, modes, frames, n]; the rest has no axis for frames."""
        known = (setup.lookahead - self.frames + 1).clamp(0, 1)[:, :, None]
        coming = (ahead * known) @ self.horizons / (known @ self.horizons)
        means = history @ self.means
        now = ahead[..., :1]
        targets = torch.cat([now * 0, now, means, coming], -1)
        varied = history[..., -32:] - means[..., 2:3]
        shake = varied[..., -16:].abs().mean(-1, keepdim=True) + (coming[..., 1:2] - now).abs() * 0.2 + 0.03
        wait, to_newest = (
            (setup.lookahead * ticks)[:, :, None],
            ((ahead * known).sum(-1, keepdim=True) - now) * ticks[:, :, None],
        )
        travel = torch.cat([now * 0, to_newest, to_newest + FORESIGHT * means[..., :1]], -1)
        span = torch.cat([wait * 0, wait, wait + FORESIGHT], -1)
        base = (self.start + ticks.log() + setup.kind.clamp(2, 3) - 2)[:, :, None]
        return Outlook(context, targets, self.forecast(varied), shake, travel, span, base)

    def step(self, outlook: Outlook, setup: Setup, offset: Tensor, velocity: Tensor, change: Tensor) -> Tensor:
        """The change of the virtual camera's velocity. `offset` is the correction if there is none."""
        # How hard the walls press on the mode from each side: a soft maximum of the margin that is used there.
        offsets = offset + outlook.travel - outlook.span * velocity
        nearness = torch.exp(4 * (setup.walls.transpose(1, 2) @ offsets).clamp(-1, 1.8) - 4)
        shares = setup.walls * setup.limit
        ahead, behind = (side.relu() @ nearness + 0.01 for side in (shares, -shares))
        # The walls push on zoom even in the middle, which must not move a still picture.
        pressure = (ahead - behind - math.exp(-4) * shares.sum(2, keepdim=True)) / (1 + ahead + behind)
        speeds = torch.cat([outlook.targets - velocity, outlook.forecasts], 2)
        signals = torch.cat([offsets, pressure * setup.limit, speeds], 2)
        # Speeds are measured against the shake, which also keeps the loop's gradients tame.
        relative = torch.cat([speeds, change * 4], 2) / (outlook.shake + 0.3 * speeds.abs().mean(2, keepdim=True))
        used = (offsets * (2 / setup.limit)).clamp(-5, 5)
        signed = torch.cat([used, (ahead / behind).log() * 0.3, torch.asinh(relative)], 2)
        sizes = torch.cat([self.relate(signed).abs(), (ahead + behind).log() * 0.5, outlook.shake.log() * 0.5], 2)
        x = self.hidden((self.join(sizes) + outlook.context).relu()).relu()
        gains = torch.exp((self.gains(x) + outlook.base).clamp(max=1))
        # Together the gains stay below one, so no step overshoots what it aims for.
        return (gains * signals).sum(2, keepdim=True) / (1 + gains.sum(2, keepdim=True))

    def along(self, velocity: Tensor, setup: Setup, ticks: Tensor) -> list[Outlook]:
        """The outlook at every frame of whole clips, [clips, modes, frames], that have AHEAD - 1 frames to spare."""
        padded, count = F.pad(velocity, (HISTORY - 1, 0)), velocity.shape[2] - AHEAD + 1
        token_setting, head_setting = self.settings(setup, ticks)
        tokens = self.tokens(padded, token_setting)
        context = self.attention(tokens, tokens.shape[2] - TOKENS + 1) + head_setting
        # The history ends at the newest frame. To halve the work, one context serves until the next token.
        clips, lookahead = torch.arange(len(velocity))[:, None], setup.lookahead[:, 0].long()
        context = context.transpose(1, 2)[clips, (torch.arange(0, count, STRIDE) + lookahead) // STRIDE]
        newest = (torch.arange(count + HISTORY - 1) + lookahead)[:, None].expand(-1, velocity.shape[1], -1)
        history = padded.gather(2, newest).unfold(2, HISTORY, 1)
        whole = self.outlook(context, history, velocity.unfold(2, AHEAD, 1), setup, ticks)
        contexts = context.transpose(0, 1).contiguous().unbind()
        frames = zip(*(x.permute(2, 0, 1, 3).contiguous().unbind() for x in whole[1:5]), strict=True)
        span, base = whole.span[:, :, 0], whole.base[:, :, 0]
        return [Outlook._make([contexts[index // STRIDE], *frame, span, base]) for index, frame in enumerate(frames)]

    def forward(self, rows: Tensor) -> Tensor:
        """One frame, from the rows that the library writes."""
        history, ahead, walls, limit, kind, ticks, lookahead, smoothing, *camera = rows.split(ROW, 2)
        setup, ticks = Setup(walls, limit.clamp(min=1e-4), kind, lookahead.relu(), smoothing), ticks.clamp(0.1, 8)
        token_setting, head_setting = self.settings(setup, ticks)
        context = self.attention(self.tokens(history, token_setting), 1) + head_setting
        outlook = self.outlook(context, history[:, :, None], ahead[:, :, None], setup, ticks)
        return self.step(Outlook(*(x.squeeze(2) for x in outlook)), setup, *camera)

    def examples(self) -> tuple[Tensor, list[Tensor]]:
        return torch.ones(1, MODES, sum(ROW)), []
