"""TST in closed loop: a first-order model of the virtual camera and its margin, and what a viewer sees."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F
from trajectories import DEFAULT_SMOOTHING, HOMOGRAPHY, PAN_SPEED, PAN_START, Batch
from tst import Outlook, Setup, Tst

RIGID = 3
LEAK_TICKS = 360
SWAY_TICKS = 7.5  # The Gaussian that parts sway from intended motion, at about 0.75 Hz.
# What goes unnoticed: the mean and the RMS of zoom, and nearly the most of stretch with shear, and of bending.
ZOOM, PUMPING, DISTORTION, BEND = 0.1, 0.25, 0.23, 0.27


@dataclass
class Flight:
    """The virtual camera, [clips, modes, frames]."""

    velocity: Tensor
    correction: Tensor


def fit_margin(wanted: Tensor, setup: Setup, rigid: Tensor) -> Tensor:
    """As in the library: clamp the shape, let the rigid modes give way at the walls, then scale."""
    limit = setup.limit + 100 * rigid
    modes = torch.maximum(torch.minimum(wanted, limit), -limit)
    normals = setup.walls * rigid
    normals = normals / (normals * normals).sum(1, keepdim=True)
    for _ in range(2):
        used, wall = (setup.walls * modes).sum(1, keepdim=True).max(2, keepdim=True)
        modes = modes - (used - 1).relu() * normals.gather(2, wall.expand_as(modes))
    return modes / (setup.walls * modes).sum(1, keepdim=True).amax(2, keepdim=True).clamp(min=1)


def advance(network: Tst, outlook: Outlook, setup: Setup, ticks: Tensor, scene: Tensor, state: Tensor) -> Tensor:
    """The correction, the velocity and its change, one frame on."""
    correction, velocity, change = state.split(1, 2)
    offset = correction + (scene - velocity) * ticks
    proposed = network.step(outlook, setup, offset, velocity, change)
    correction = fit_margin(offset - proposed * ticks, setup, (setup.kind < RIGID).float())
    change = (offset - correction) / ticks
    return torch.cat([correction * (1 - ticks / LEAK_TICKS), velocity + change, change], 2)


compiled_advance = torch.compile(advance, dynamic=False)


def tame(gradient: Tensor) -> Tensor:
    """Bouncing between slanted walls is chaotic, so a violent clip's gradient grows without bound on its way back
    through time. No clip's may be much larger than is usual in the batch."""
    size = gradient.square().sum((1, 2), keepdim=True).sqrt() + 1e-12
    return gradient * (6 * size.median() / size).clamp(max=1)


def fly(network: Tst, batch: Batch, training: bool = False) -> Flight:
    outlooks = network.along(batch.measured, batch.setup, batch.ticks)
    start = fit_margin(batch.start, batch.setup, (batch.setup.kind < RIGID).float())
    # One compiled graph serves every frame only if the first frame's state is like the others'.
    state, states = F.pad(start, (0, 2)).requires_grad_(training), []
    scenes = batch.measured.permute(2, 0, 1)[..., None].contiguous()
    for frame, outlook in enumerate(outlooks):
        state = (compiled_advance if training else advance)(
            network, outlook, batch.setup, batch.ticks, scenes[frame], state
        )
        states.append(state)
        if training and frame % 3 == 0:
            state = state.clone()
            state.register_hook(tame)
    correction, velocity, _ = torch.stack(states, 3).unbind(2)
    velocity = velocity + correction / LEAK_TICKS
    return Flight(velocity + (batch.velocity - batch.measured)[..., : len(states)], correction)


def jitter(velocity: Tensor, batch: Batch) -> Tensor:
    """The RMS acceleration of the picture at each frame, [clips, frames - 1], per frame squared."""
    return ((velocity.diff(dim=2) * batch.ticks).square().mul(batch.weight).sum(1) + 1e-8).sqrt()


def sway(velocity: Tensor, batch: Batch) -> Tensor:
    """The RMS of the rigid path's fast part."""
    ticks = batch.ticks[:, :1]
    path, frames = (velocity[:, :RIGID] * ticks).cumsum(2), velocity.shape[2]
    mirror = path.flip(2)
    padded = torch.cat([2 * path[..., :1] - mirror[..., :-1], path, 2 * path[..., -1:] - mirror[..., 1:]], 2)
    lags = torch.arange(1 - frames, 2 * frames - 1)[:, None] - torch.arange(frames)
    gaussian = torch.softmax((-0.5 * (lags * ticks / SWAY_TICKS).square()).clamp(min=-30), 1)
    return ((path - padded @ gaussian).square().sum(1).mean(1) + 1e-8).sqrt()


def highest(x: Tensor, share: float) -> Tensor:
    return x.topk(max(round(x.shape[1] * share), 1), 1).values.mean(1)


def figures(flight: Flight, batch: Batch) -> dict[str, Tensor]:
    """For each clip: the shake that is left, as a share of the input's, and how the picture's shape was changed."""
    scene = batch.velocity[..., : flight.velocity.shape[2]]
    before, ticks = jitter(scene, batch), batch.ticks[:, :1, 0]
    # No warp removes parallax, blur or a tracker's noise, and a viewer doesn't see what is below them.
    floor = (0.015 * ticks).square() + (0.05 * before).square()
    before, after = ((x.square() + floor).sqrt() for x in (before, jitter(flight.velocity, batch)))
    squares = flight.correction.square() * batch.weight + 1e-8
    return {
        "jitter": after.mean(1) / before.mean(1),
        "jolt": highest(after, 0.04) / highest(before, 0.04),
        "sway": (sway(flight.velocity, batch) + 0.02) / (sway(scene, batch) + 0.02),
        "zoom": flight.correction[:, 3].mean(1).abs() / ZOOM,
        "pumping": squares[:, 3].mean(1).sqrt() / PUMPING,
        "distortion": highest(squares[:, 4:6].sum(1).sqrt(), 0.1) / DISTORTION,
        "bend": highest(squares[:, HOMOGRAPHY:].sum(1).sqrt(), 0.1) / BEND,
    }


def paper_losses(flight: Flight, batch: Batch) -> dict[str, Tensor]:
    """The neighbour, magnitude and tendency losses of MTSNet, on the rigid modes. Two need the stable camera."""
    velocity = flight.velocity[:, :RIGID]
    ticks, limit = batch.ticks[:, :RIGID], batch.setup.limit[:, :RIGID]
    scene, stable = (x[:, :RIGID, : velocity.shape[2]] for x in (batch.velocity, batch.stable))
    path = (velocity * ticks).cumsum(2)
    neighbour = torch.stack([(path[..., q:] - path[..., :-q]).square().mean((1, 2)) for q in (1, 2, 3)]).sum(0)
    shake = ((scene - stable) * ticks).cumsum(2)
    astray = (shake - shake.mean(2, keepdim=True) - flight.correction[:, :RIGID]) / limit
    tendency = F.smooth_l1_loss(velocity, stable, reduction="none", beta=0.13).mean((1, 2))
    return {
        "neighbour": (neighbour + 0.1).log(),
        "magnitude": astray.square().mean((1, 2)).log1p() * batch.paired,
        "tendency": (tendency + 0.03).log() * batch.paired,
    }


def off_centre(flight: Flight, batch: Batch) -> Tensor:
    """The pull to the centre, which is what `smoothing` sets: slight from the default up, and strong towards zero."""
    smoothing = batch.setup.smoothing[:, 0, 0]
    shares = (flight.correction / batch.setup.limit).square().mean(2)
    used = shares[:, :RIGID].sum(1) + 0.1 * shares[:, RIGID:].sum(1)
    return (used + 0.003).sqrt() * (0.01 + 0.1 * (1 - smoothing) + 12 * (DEFAULT_SMOOTHING - smoothing).relu().square())


def pilot(flight: Flight, batch: Batch) -> dict[str, Tensor]:
    """By how much a pan is taken up late, settles late and swings back. Zero in other clips."""
    speed = flight.velocity[:, 0] / PAN_SPEED
    since = torch.arange(speed.shape[1]) - batch.pan_end[:, None]
    faults = {
        "late": (0.6 - speed[:, PAN_START + 3]).relu(),
        "unsettled": ((speed.abs() - 0.03).relu() * (since >= 27)).amax(1) * 3,
        "swing": (((-speed).relu() * (since >= 0)).sum(1) - 0.5).relu() * 0.5,
    }
    return {name: fault * (batch.pan_end > 0) for name, fault in faults.items()}


VIEWER = {"jitter": 1.0, "sway": 0.22, "jolt": 0.12}
PAPER = {"neighbour": 0.003, "magnitude": 0.005, "tendency": 0.005}


def loss(flight: Flight, batch: Batch, weights: dict[str, float]) -> Tensor:
    seen = figures(flight, batch)
    terms = {name: seen[name].log() for name in VIEWER} | paper_losses(flight, batch)
    # Look-ahead lowers sway by itself, so more of the margin can go to jitter.
    terms["sway"] = terms["sway"] * torch.where(batch.setup.lookahead[:, 0, 0] > 0, 0.4, 1)
    total = off_centre(flight, batch) + 3 * torch.stack(list(pilot(flight, batch).values())).sum(0)
    for name, weight in weights.items():
        total = total + weight * terms[name]
    for name in ("zoom", "pumping", "distortion", "bend"):
        total = total + 0.004 * seen[name] + 0.15 * F.softplus(seen[name] - 1, beta=8)
    return total.mean()
