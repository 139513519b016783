"""The optimization loop that every network's training shares."""

import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn


def fit(
    network: nn.Module, loss: Callable[[], Tensor], report: Callable[[], str], steps: int, rate: float, checkpoint: Path
) -> None:
    """With a warm-up and a linear decay. Goes on from `checkpoint` if there is one, and keeps it up to date."""
    # Muon needs far fewer steps than Adam, but is for matrices between hidden layers only.
    layers = [layer.weight for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    weights = [x for x in layers if min(x.shape[:2]) >= 8]
    matrices = [x.detach().view(len(x), -1) for x in weights]
    others = [x for x in network.parameters() if not any(x is weight for weight in weights)]
    optimizers: list[torch.optim.Optimizer] = [torch.optim.Adam(others, rate, betas=(0.9, 0.98))]
    if matrices:
        optimizers.append(torch.optim.Muon(matrices, rate, 0.01, momentum=0.9, adjust_lr_fn="match_rms_adamw"))
    done, began, losses = 0, time.process_time(), []
    if checkpoint.exists():
        done, saved = torch.load(checkpoint)
        network.load_state_dict(saved)
    typical = math.inf
    for step in range(done + 1, steps + 1):
        network.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        # Unrolled solvers and closed loops now and then give a gradient far larger than the usual one.
        size = float(nn.utils.clip_grad_norm_(network.parameters(), 1.5 * typical))
        if math.isfinite(size):
            typical = size if typical == math.inf else 0.95 * typical + 0.05 * min(size, 1.5 * typical)
            for matrix, weight in zip(matrices, weights, strict=True):
                matrix.grad = None if weight.grad is None else weight.grad.reshape(matrix.shape)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = rate * min((step - done) / 20, 1, 1.3 * (1.01 - step / steps))
                optimizer.step()
            losses.append(value.item())
        if step % max(steps // 12, 1) == 0 or step == steps:
            saving = checkpoint.with_suffix(".partial")
            torch.save((step, network.state_dict()), saving)
            saving.replace(checkpoint)
            with torch.no_grad():
                mean, spent = sum(losses) / len(losses), time.process_time() - began
                print(f"{checkpoint.stem} {step}/{steps}, {spent:.0f} s: loss {mean:.4f}; {report()}", flush=True)
            losses.clear()
