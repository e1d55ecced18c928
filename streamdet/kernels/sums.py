"""What a feature row gathers from a set of points. `compiled` holds the vectorised twin of each function.

Points lie in blocks of `LANES`, coordinate by coordinate, followed by a line with one value per point:
its weight, log-weight or offset. So a vector loop reads memory in order whatever the dimension.
"""

import numpy as np

from streamdet.arrays import Floats, Singles
from streamdet.kernels.definitions import (
    GAUSSIAN,
    KERNELS,
    gaussian_exponent,
    laplacian_exponent,
    squared_distances,
)

LANES = 32
FAR = 1e15  # Larger values are clipped: they are as far as can be, and their squares still fit a float32.
LOG2_E = 1.4426950408889634
EXPANDED = -1  # in place of a kernel's code: the Gaussian, on points laid out by `weighted`
_NEAR = 60.0  # the largest squared norm at which the expansion stays within a few 1e-6


def blocked(points: Floats, values: Floats, padding: float) -> Singles:
    """Lay out `points`. The last block is filled with copies of the first, whose value is `padding`."""
    table = np.empty((-(-len(points) // LANES) * LANES, points.shape[1] + 1), np.float32)
    table[:, :-1], table[:, -1] = points[0], padding
    table[: len(points), :-1], table[: len(points), -1] = points, values
    return table.reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1).ravel()


def weighted(kernel: int, points: Floats, weights: Floats, compiled: bool) -> tuple[int, Singles]:
    """The code and layout with which `kernel_sums` is fastest.

    Near the origin, compiled code takes the Gaussian as exp(x·z − ‖x‖²/2) · exp(−‖z‖²/2), with the last
    factor moved into the weight. That halves the work per coordinate, but cancels badly further out.
    """
    norms = (points**2).sum(axis=1)
    if compiled and kernel == GAUSSIAN and norms.max() <= _NEAR:
        return EXPANDED, blocked(-LOG2_E * points, weights * np.exp(-norms / 2), 0.0)
    return kernel, blocked(points, weights, 0.0)


def _lines(flat: Singles, width: int) -> Floats:
    return flat.reshape(-1, width, LANES).transpose(0, 2, 1).reshape(-1, width).astype(np.float64)


def _unpack(rows: Singles, points: Singles, count: int) -> tuple[Floats, Floats, Floats]:
    dims = len(rows) // count
    table = _lines(points, dims + 1)
    return rows.reshape(count, dims).astype(np.float64), table[:, :-1], table[:, -1]


def kernel_sums(kernel: int, rows: Singles, points: Singles, out: Floats) -> None:
    """out[i] = Σ weight · k(row i, point)."""
    x, z, weights = _unpack(rows, points, len(out))
    out[:] = (list(KERNELS.values())[kernel](x, z) * weights).sum(axis=1)


def log_kernel_sums(kernel: int, rows: Singles, points: Singles, out: Floats) -> None:
    """out[i] = ln Σ exp(log-weight) · k(row i, point), which stays finite for a far outlier."""
    x, z, log_weights = _unpack(rows, points, len(out))
    terms = (gaussian_exponent if kernel == GAUSSIAN else laplacian_exponent)(x, z) + log_weights
    peak = terms.max(axis=1)
    out[:] = peak + np.log(np.exp(terms - peak[:, None]).sum(axis=1))


def least_costs(slope: float, rows: Singles, points: Singles, out: Floats) -> None:
    """out[i] = min of offset + slope · ‖row i − point‖."""
    x, z, offsets = _unpack(rows, points, len(out))
    out[:] = (offsets + slope * np.sqrt(squared_distances(x, z))).min(axis=1)


def weighted_distances(row: Singles, weights: Singles, points: Singles, out: Floats) -> None:
    """out[j] += ‖weights · (row − point j)‖², for every lane. `points` has no line of values."""
    out += (((_lines(points, len(row)) - row) * weights) ** 2).sum(axis=1)


def credit_slots(kernel: int, row: Singles, slots: Singles, later: Floats, first: int, stop: int) -> None:
    """later[s] += k(row, the row in slot s), for the slots of blocks `first` to `stop`, round the ring.

    `slots` has no line of values. Slots that hold no live row gather rubbish, which nobody reads.
    """
    blocks = np.arange(first, stop) % (len(later) // LANES)
    earlier = _lines(slots.reshape(-1, len(row) * LANES)[blocks], len(row))
    values = list(KERNELS.values())[kernel](row[None].astype(np.float64), earlier)
    later.reshape(-1, LANES)[blocks] += values.reshape(-1, LANES)
