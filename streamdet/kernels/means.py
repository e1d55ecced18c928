"""Weighted kernel means of many rows at once, by the same sums that a detector uses."""

from collections.abc import Callable

import numpy as np

from streamdet import jit
from streamdet.arrays import Floats, Singles
from streamdet.kernels.definitions import BUILT_IN, kernel_code
from streamdet.kernels.sums import FAR, kernel_sums, weighted

_BATCH = 64  # bounds the Gram block that the uncompiled sums hold


def _make_means(source: str) -> Callable[[int, Singles, Singles, Floats], int]:
    def means(kernel: int, rows: Singles, points: Singles, out: Floats) -> int:
        dims = len(rows) // len(out)
        for at in range(0, len(out), _BATCH):
            kernel_sums(kernel, rows[at * dims : (at + _BATCH) * dims], points, out[at : at + _BATCH])
        return len(source)

    return means


MEANS = jit.Routine(_make_means, 0, np.zeros(1, np.float32), np.zeros(1, np.float32), np.zeros(1))


def kernel_means(kernel: str, rows: Floats, points: Floats, weights: Floats) -> Floats:
    """Σ_j weights[j]·k(rows[i], points[j]), for rows and points already divided by the bandwidth."""
    if rows.shape[1:] != points.shape[1:] or not rows.size:
        raise ValueError(f"rows of shape {rows.shape} do not fit points of shape {points.shape}")
    compiled = jit.available() and kernel in BUILT_IN
    out = np.empty(len(rows))
    flat = np.ascontiguousarray(np.clip(rows, -FAR, FAR), np.float32).ravel()
    code, blocks = weighted(kernel_code(kernel), points, weights, compiled)
    MEANS.get(compiled)(code, flat, blocks, out)
    return out
