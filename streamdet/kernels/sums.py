"""What feature rows gather from a set of points, in float32.

Points lie in blocks of `LANES`, coordinate by coordinate, followed by a line with one value per point:
its weight, log-weight or offset. So a vector loop reads memory in order whatever the dimension.
`rows` are lines of coordinates too, followed by one with each row's squared norm times `NORM_FACTOR`.
"""

import math
from collections.abc import Callable

import numpy as np

from streamdet.common.arrays import Floats, Singles
from streamdet.compiling.elementary import EXP2_SCALE, fill, scaled_exp2
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import (
    LANES,
    Value,
    Values,
    accumulate,
    across,
    added,
    added_products,
    as_values,
    at_most,
    each,
    first_lanes,
    fma,
    indices,
    inner,
    least_across,
    lowered,
    outer,
    registers,
    rows_at_once,
    splat,
    sqrt,
)
from streamdet.kernels import plugin_sums
from streamdet.kernels.definitions import BUILT_IN, GAUSSIAN

LOG2_E = 1.4426950408889634
NORM_FACTOR = LOG2_E / 2  # so that exp(−‖x‖²/2) is 2 to the power of −‖x‖²·NORM_FACTOR
EXPANDED = -1  # in place of a kernel's code: the Gaussian, on points laid out by `weighted`
NEAR = 60.0  # the largest squared norm at which the expansion stays within a few 1e-6
_NEGLIGIBLE = 100.0  # 2 to the minus this is as good as zero, and larger exponents are cut down to it
_NEAR_ROWS = 28.0  # in the line of norms: up to here, no exponent of the expansion passes `_NEGLIGIBLE`
_FIRST_PLUGIN = len(BUILT_IN)
_TILE = 6144  # float32 values of the reference that stay in the first-level cache while the rows pass


def blocked(points: Floats, values: Floats, padding: float) -> Singles:
    """Lay out `points`. The last block is filled with copies of the first, whose value is `padding`."""
    table = np.empty((-(-len(points) // LANES) * LANES, points.shape[1] + 1), np.float32)
    table[:, :-1], table[:, -1] = points[0], padding
    table[: len(points), :-1], table[: len(points), -1] = points, values
    return table.reshape(-1, LANES, table.shape[1]).transpose(0, 2, 1).ravel()


def weighted(kernel: int, points: Floats, weights: Floats) -> tuple[int, Singles]:
    """The code and layout with which `kernel_sums` is fastest.

    Near the origin, the Gaussian is taken as exp(x·z − ‖x‖²/2) · exp(−‖z‖²/2), with the last factor moved
    into the weight. That halves the work per coordinate, but cancels badly further out.
    """
    norms = (points**2).sum(axis=1)
    if kernel == GAUSSIAN and norms.max() <= NEAR:
        return EXPANDED, blocked(-LOG2_E * points, weights * np.exp(-norms / 2), 0.0)
    return kernel, blocked(points, weights, 0.0)


@inlined
def _count(points: Singles, rows: Singles) -> int:
    """The blocks in `points`."""
    return len(points) // (len(rows) * LANES)


@inlined
def _squared_distance(rows: Singles, row: int, blocks: Values, block: int) -> Value:
    squares = splat(0.0)
    for c in range(len(rows) - 1):
        difference = outer(rows[c], row) - blocks[block, c]
        squares = fma(difference, difference, squares)
    return squares


@inlined
def _kernel(kernel: int, squares: Value) -> Value:
    """Times `EXP2_SCALE`."""
    exponent = squares * NORM_FACTOR if kernel == GAUSSIAN else sqrt(squares) * LOG2_E
    return scaled_exp2(at_most(exponent, _NEGLIGIBLE))


def _make_expanded_sums(together: bool, far: bool) -> Callable[[Singles, Values, Floats], int]:
    def expanded_sums(rows: Singles, tile: Values, out: Floats) -> int:
        """Several rows at a time share each load, and keep the multipliers busy. Returns the rows done."""
        dims, group = len(rows) - 1, rows_at_once() if together else 1
        sums, exponents, count = registers(), registers(), len(out) // group
        for i in indices(count):
            for r in range(group):
                sums[r] = splat(0.0)
            for block in each(len(tile)):
                for r in range(group):
                    exponents[r] = splat(outer(rows[dims], i * group + r))
                for c in range(dims):
                    line = tile[block, c]
                    for r in range(group):
                        exponents[r] = fma(outer(rows[c], i * group + r), line, exponents[r])
                for r in range(group):
                    exponent = at_most(exponents[r], _NEGLIGIBLE) if far else exponents[r]
                    sums[r] = added_products(sums[r], scaled_exp2(exponent), tile[block, dims])
            for r in range(group):
                out[i * group + r] += across(sums[r])
        return count * group

    expanded_sums.__qualname__ += f".{together}.{far}"  # numba links by name.
    return jitable(expanded_sums)


_near_groups, _far_groups = _make_expanded_sums(True, far=False), _make_expanded_sums(True, far=True)
_far_one_by_one = _make_expanded_sums(False, far=True)


@jitable
def kernel_sums(kernel: int, rows: Singles, points: Singles, out: Floats) -> None:
    """out[i] = Σ weight · k(row i, point)."""
    if kernel >= _FIRST_PLUGIN:
        return plugin_sums.kernel_sums(kernel, rows, points, out)
    dims = len(rows) - 1
    blocks = as_values(points, (_count(points, rows), len(rows)), LANES)
    size = max(4, _TILE // (len(rows) * LANES))
    far = False
    for i in range(len(out)):
        far |= rows[dims, i] > _NEAR_ROWS
    fill(out, 0.0)
    for start in range(0, len(blocks), size):
        tile = blocks[start : start + size]
        if kernel == EXPANDED:
            done = _far_groups(rows, tile, out) if far else _near_groups(rows, tile, out)
            if done < len(out):
                _far_one_by_one(rows[:, done:], tile, out[done:])
        else:
            for i in each(len(out)):
                sums = splat(0.0)
                for block in each(len(tile)):
                    values = _kernel(kernel, _squared_distance(rows, i, tile, block))
                    sums = added_products(sums, values, tile[block, dims])
                out[i] += across(sums)
    for i in each(len(out)):
        out[i] *= 1 / EXP2_SCALE


@inlined
def _surprise(kernel: int, rows: Singles, row: int, blocks: Values, block: int) -> Value:
    """−ln(weight · k)."""
    squares = _squared_distance(rows, row, blocks, block)
    return (squares * 0.5 if kernel == GAUSSIAN else sqrt(squares)) - blocks[block, len(rows) - 1]


@jitable
def log_kernel_sums(kernel: int, rows: Singles, points: Singles, out: Floats, work: Floats) -> None:
    """out[i] = ln Σ exp(log-weight) · k(row i, point), which stays finite for a far outlier."""
    blocks = as_values(points, (_count(points, rows), len(rows)), LANES)
    for i in each(len(out)):
        least, sums = splat(math.inf), splat(0.0)
        for block in each(len(blocks)):
            least = lowered(least, _surprise(kernel, rows, i, blocks, block))
        work[i] = least_across(least)
        for block in each(len(blocks)):
            above = _surprise(kernel, rows, i, blocks, block) - splat(outer(work, i))
            sums = added(sums, scaled_exp2(at_most(above * LOG2_E, _NEGLIGIBLE)))
        out[i] = across(sums)
    for i in range(len(out)):
        out[i] = math.log(out[i] / EXP2_SCALE) - work[i]


@jitable
def least_costs(slope: float, rows: Singles, points: Singles, out: Floats) -> None:
    """out[i] = min of offset + slope · ‖row i − point‖."""
    blocks = as_values(points, (_count(points, rows), len(rows)), LANES)
    for i in each(len(out)):
        least = splat(math.inf)
        for block in each(len(blocks)):
            distance = sqrt(_squared_distance(rows, i, blocks, block))
            least = lowered(least, fma(distance, splat(slope), blocks[block, len(rows) - 1]))
        out[i] = least_across(least)


@jitable
def weighted_distances(row: Singles, weights: Singles, points: Singles, cap: float, out: Singles) -> None:
    """out[j] = ‖weights · (row − point j)‖², for every lane. `points` has no line of values.

    With a finite `cap`, a square counts for only a hundredth beyond that.
    """
    count = len(out) // LANES
    blocks, distances = as_values(points, (count, len(row)), LANES), as_values(out, (count,), LANES)
    for block in range(count):
        squares = splat(0.0)
        for c in each(len(row)):
            difference = (inner(row, c) - blocks[block, c]) * inner(weights, c)
            square = difference * difference
            squares = added(squares, square if cap == math.inf else at_most(square, cap) + square * 0.01)
        distances[block] = squares


def _make_credit(together: bool) -> Callable[..., int]:
    def credit(
        kernel: int, rows: Singles, reaches: Singles, blocks: Values, later: Floats, first: int, count: int
    ) -> int:
        """Returns the rows done."""
        group, squares = rows_at_once() if together else 1, registers()
        for step in indices(count):
            block = first + step - len(blocks) * (first + step >= len(blocks))
            for i in indices(len(reaches) // group):
                for r in range(group):
                    squares[r] = splat(0.0)
                for c in range(len(rows) - 1):
                    line = blocks[block, c]
                    for r in range(group):
                        difference = outer(rows[c], i * group + r) - line
                        squares[r] = fma(difference, difference, squares[r])
                for r in range(group):
                    reach = inner(reaches, i * group + r) - np.float32(step * LANES)
                    accumulate(later, block, first_lanes(_kernel(kernel, squares[r]), reach))
        return len(reaches) // group * group

    credit.__qualname__ += f".{together}"
    return jitable(credit)


_credit_groups, _credit_one_by_one = _make_credit(True), _make_credit(False)


@inlined
def credit_slots(
    kernel: int, rows: Singles, reaches: Singles, slots: Singles, later: Floats, first: int, count: int
) -> None:
    """later[s] += k(row i, the row in slot s)·`EXP2_SCALE`, for each row in turn and each slot it reaches.

    Those are the first `reaches[i]` of the `count` blocks from block `first` on, round the ring.
    """
    if kernel >= _FIRST_PLUGIN:
        return plugin_sums.credit_slots(kernel, rows, reaches, slots, later, first, count)
    blocks = as_values(slots, (len(later) // LANES, len(rows)), LANES)
    done = _credit_groups(kernel, rows, reaches, blocks, later, first, count)
    if done < len(reaches):
        _credit_one_by_one(kernel, rows[:, done:], reaches[done:], blocks, later, first, count)
