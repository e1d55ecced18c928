"""Weighted kernel means of many rows at once, by the same sums that a detector uses."""

from collections.abc import Callable

import numpy as np

from streamdet import jit
from streamdet.arrays import Floats, Singles
from streamdet.kernels.definitions import BUILT_IN, kernel_code
from streamdet.kernels.sums import FAR, LANES, kernel_sums, weighted

_BATCH = 64  # bounds the Gram block that the uncompiled sums hold


def _make_means(source: str) -> Callable[[int, int, Singles, Singles, Floats], None]:
    def means(kernel: int, sets: int, rows: Singles, points: Singles, out: Floats) -> None:
        """The rows and the points are each `sets` equal parts, and each part meets its own."""
        _ = source  # Naming it makes it part of numba's cache key.
        dims, count, size = len(rows) // len(out), len(out) // sets, len(points) // sets
        for each in range(sets):
            own = points[each * size : (each + 1) * size]
            for at in range(each * count, (each + 1) * count, _BATCH):
                stop = min(at + _BATCH, (each + 1) * count)
                kernel_sums(kernel, rows[at * dims : stop * dims], own, out[at:stop])

    return means


MEANS = jit.Routine(_make_means, 0, 0, np.zeros(1, np.float32), np.zeros(1, np.float32), np.zeros(1))


def _is_compiled(kernel: str) -> bool:
    return jit.available() and kernel in BUILT_IN


def _singles(rows: Floats) -> Singles:
    return np.ascontiguousarray(np.clip(rows, -FAR, FAR), np.float32)


def kernel_means(kernel: str, rows: Floats, points: Floats, weights: Floats) -> Floats:
    """Σ_j weights[j]·k(rows[i], points[j]), for rows and points already divided by the bandwidth."""
    if rows.shape[1:] != points.shape[1:] or not rows.size:
        raise ValueError(f"rows of shape {rows.shape} do not fit points of shape {points.shape}")
    out = np.empty(len(rows))
    code, blocks = weighted(kernel_code(kernel), points, weights, _is_compiled(kernel))
    MEANS.get(_is_compiled(kernel))(code, 1, _singles(rows).ravel(), blocks, out)
    return out


def own_sums(kernel: str, windows: Floats, weights: Floats) -> Floats:
    """For each of windows × rows × columns, the weighted mean of the kernel over all pairs of its rows."""
    count, size, dims = windows.shape
    rows, out = _singles(windows), np.empty(count * size)
    table = np.zeros((count, -(-size // LANES) * LANES, dims + 1), np.float32)
    table[:, :size, :-1], table[:, :size, -1] = rows, weights
    blocks = table.reshape(-1, LANES, dims + 1).transpose(0, 2, 1).ravel()
    MEANS.get(_is_compiled(kernel))(kernel_code(kernel), count, rows.ravel(), blocks, out)
    sums: Floats = (out.reshape(count, size) * weights).sum(axis=1)
    return sums
