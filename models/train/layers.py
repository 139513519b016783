"""Shapes and building blocks that the networks share, and their export to ONNX."""

import warnings
from pathlib import Path

import onnx
import onnxsim
import torch
from torch import Tensor, nn

COLUMNS, ROWS = 48, 32
WORKING_WIDTH, WORKING_HEIGHT = 384, 256


def centres(count: int) -> Tensor:
    """The middles of `count` equal parts of -1 to 1."""
    return (torch.arange(count) + 0.5) * 2 / count - 1


def enlarging(small: int, large: int) -> Tensor:
    """The [large, small] matrix of linear interpolation. It extrapolates at the ends, so a ramp stays a ramp."""
    position = (torch.arange(large) + 0.5) * small / large - 0.5
    left = position.floor().clamp(0, small - 2).long()
    share = (position - left)[:, None]
    return torch.eye(small)[left] * (1 - share) + torch.eye(small)[left + 1] * share


def pooling(large: int, small: int) -> Tensor:
    """The [small, large] matrix that averages under a tent around each coarse sample."""
    tent = (1 - (centres(small)[:, None] - centres(large)).abs() * small / 2).clamp(min=0)
    return tent / tent.sum(1, keepdim=True)


class Resample(nn.Module):
    """Changes a map's size, given as (rows, columns). Two matrix products are quicker on a CPU than a resize."""

    def __init__(self, source: tuple[int, int], target: tuple[int, int]) -> None:
        super().__init__()
        matrix = enlarging if target[0] > source[0] else pooling
        self.down: Tensor = nn.Buffer(matrix(source[0], target[0]), persistent=False)
        self.across: Tensor = nn.Buffer(matrix(source[1], target[1]).T.contiguous(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down @ x @ self.across


def add_channels(x: Tensor) -> Tensor:
    """The sum over channels, as additions, which the CPU runtime does twice as fast as a reduction."""
    first, *rest = x.split(1, 1) if x.shape[1] > 1 else (x,)
    return sum(rest, first)


def export(network: nn.Module, example: Tensor, states: list[Tensor], path: Path) -> None:
    """Writes `network(input, *states) -> (output, *next_states)` with the interface that the library expects."""
    names = [f"state{index}" for index in range(len(states))]
    torch.onnx.register_custom_op_symbolic("aten::asinh", lambda graph, x: graph.op("Asinh", x), 16)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # Tracing warns that shapes are fixed, which is the aim.
        torch.onnx.export(
            network.eval(),
            (example, *states),
            str(path),
            input_names=["input", *names],
            output_names=["output", *(f"next_{name}" for name in names)],
            opset_version=16,
            dynamo=False,
        )
    # With constants folded, no runtime meets shape arithmetic.
    model, _ = onnxsim.simplify(onnx.load(path))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)
