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
    """Adam, with a warm-up and a cosine decay. Goes on from `checkpoint` if there is one, and keeps it up to date."""
    optimizer = torch.optim.AdamW(network.parameters(), rate, betas=(0.9, 0.98), weight_decay=0, fused=True)
    done, began, losses = 0, time.process_time(), []
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["steps"]
    typical = math.inf
    for step in range(done + 1, steps + 1):
        optimizer.param_groups[0]["lr"] = rate * min((step - done) / 30, 0.51 + 0.5 * math.cos(math.pi * step / steps))
        optimizer.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        # Unrolled solvers and closed loops now and then give a gradient far larger than the usual one.
        size = float(nn.utils.clip_grad_norm_(network.parameters(), 1.5 * typical))
        if math.isfinite(size):
            typical = size if typical == math.inf else 0.95 * typical + 0.05 * min(size, 1.5 * typical)
            optimizer.step()
            losses.append(value.item())
        if step % max(steps // 12, 1) == 0 or step == steps:
            saving = checkpoint.with_suffix(".partial")
            torch.save({"network": network.state_dict(), "optimizer": optimizer.state_dict(), "steps": step}, saving)
            saving.replace(checkpoint)
            with torch.no_grad():
                mean, spent = sum(losses) / len(losses), time.process_time() - began
                print(f"{checkpoint.stem} {step}/{steps}, {spent:.0f} s: loss {mean:.4f}; {report()}", flush=True)
            losses.clear()
