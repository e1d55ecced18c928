"""The sums of `sums.py` for a plugin's kernel, which compiled code calls back into Python for."""

import numpy as np

from streamdet.common.arrays import Floats, Singles
from streamdet.compiling.elementary import EXP2_SCALE
from streamdet.compiling.jit import in_python
from streamdet.compiling.simd import LANES, as_values
from streamdet.kernels.definitions import KERNELS


def _gram(kernel: int, rows: Singles, blocks: Singles) -> Floats:
    points = blocks[:, :-1].transpose(0, 2, 1).reshape(-1, len(rows) - 1)
    return list(KERNELS.values())[kernel](rows[:-1].T.astype(np.float64), points.astype(np.float64))


@in_python
def kernel_sums(kernel: int, rows: Singles, points: Singles, out: Floats) -> None:
    blocks = points.reshape(-1, len(rows), LANES)
    out[:] = (_gram(kernel, rows, blocks) * blocks[:, -1].ravel()).sum(axis=1)


@in_python
def credit_slots(
    kernel: int, rows: Singles, reaches: Singles, slots: Singles, later: Floats, first: int, count: int
) -> None:
    sums = later.reshape(-1, LANES)
    chosen = np.arange(first, first + count) % len(sums)
    values = _gram(kernel, rows, as_values(slots, (len(sums), len(rows)), LANES)[chosen])
    reached = np.where(np.arange(count * LANES) < reaches[:, None], values * EXP2_SCALE, 0.0)
    sums[chosen] = np.concatenate([sums[chosen].reshape(1, -1), reached]).sum(axis=0).reshape(-1, LANES)
