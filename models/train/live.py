"""The flow graph that the stabilizer runs: flow, confidence, and where the picture has not changed."""

import torch
from flow import Flow
from layers import COLUMNS, ROWS, Resample
from torch import Tensor, nn

LEVEL = -2  # Half the working size, where sensor noise and compression have mostly averaged out.


class LiveFlow(nn.Module):
    """Adds a fourth plane: the correlation of the two frames' responses around each vertex, with no warp.

    A coarse-to-fine solve lets a passing car drag the faint road around it along. This plane knows no contrast and no
    neighbours, so it still shows that the road, and hence the camera, stayed where it was.
    """

    def __init__(self, flow: Flow) -> None:
        super().__init__()
        self.flow = flow
        _, _, rows, columns = flow.examples()[1][LEVEL].shape
        self.pool = Resample((rows, columns), (ROWS, COLUMNS))

    def forward(self, luma: Tensor, *before: Tensor) -> tuple[Tensor, ...]:
        planes, *after = self.flow(luma, *before)
        old, new = before[LEVEL], after[LEVEL]
        shared, old_power, new_power = self.pool(torch.cat([old * new, old * old, new * new], 1)).split(1, 1)
        unchanged = shared / (old_power * new_power + 1e-8).sqrt()
        return torch.cat([planes, unchanged], 1), *after

    def examples(self) -> tuple[Tensor, list[Tensor]]:
        return self.flow.examples()
