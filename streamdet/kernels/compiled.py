"""Vectorised twins of `sums`, in float32. Importing this module makes compiled code use them."""

import math
from collections.abc import Callable
from typing import Any

from numba import uintp
from numba.extending import overload

from streamdet.jit import OPTIONS, F, inlined
from streamdet.kernels import sums
from streamdet.kernels.definitions import GAUSSIAN
from streamdet.kernels.lanes import (
    accumulate,
    add,
    add_to_exponent,
    fma,
    least,
    lesser,
    load,
    mul,
    splat,
    sqrt,
    sub,
    total,
)
from streamdet.kernels.sums import EXPANDED, LANES, LOG2_E

_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in a float32's low bits.
_TILE = 6144  # float32 values of the reference that stay in the first-level cache while the rows pass


def twin(original: Callable[..., Any], **options: Any) -> Callable[[F], F]:
    """Make compiled code call the decorated function in place of `original`."""

    def register(function: F) -> F:
        overload(original, jit_options=OPTIONS | options, strict=False)(lambda *_: function)
        return function

    return register


@inlined
def exp2_negative(value: Any) -> Any:
    """2 to the power of −value, within 2e-7, for value > −120. A call to libm would not be vectorised."""
    value = lesser(value, 90.0)  # as good as zero, and yet weighting it gives no slow denormal
    rounded = sub(_ROUNDER, value)
    fraction = sub(sub(_ROUNDER, rounded), value)
    # The minimax polynomial for 2ˣ on [−½, ½] that is exactly 1 at 0.
    power = fma(fraction, 0.00132647290958, 0.00967151263984)
    power = fma(fraction, power, 0.0555073373725)
    power = fma(fraction, power, 0.240222420855)
    power = fma(fraction, power, 0.693146977603)
    return add_to_exponent(fma(fraction, power, 1.0), rounded)


@inlined
def _squared_distance(rows: Any, row: int, dims: int, points: Any, block: int) -> Any:
    squares = splat(0.0)
    for c in range(dims):
        difference = sub(rows[uintp(row + c)], load(points, block + c * LANES))
        squares = fma(difference, difference, squares)
    return squares


@inlined
def _kernel(kernel: int, squares: Any) -> Any:
    return exp2_negative(mul(squares, LOG2_E / 2) if kernel == GAUSSIAN else mul(sqrt(squares), LOG2_E))


@inlined
def _half_norm(rows: Any, row: int, dims: int) -> float:
    squares = 0.0
    for c in range(dims):
        squares += float(rows[uintp(row + c)]) ** 2
    return squares * (LOG2_E / 2)


@inlined
def _expanded_sums(rows: Any, dims: int, tile: Any, out: Any) -> None:
    """Two rows at a time, which share each load and keep the multipliers busy."""
    for i in range(0, len(out), 2):
        j = min(i + 1, len(out) - 1)
        one, other = _half_norm(rows, i * dims, dims), _half_norm(rows, j * dims, dims)
        first = second = splat(0.0)
        block = 0
        while block < len(tile):
            line = load(tile, block)
            a, b = fma(rows[uintp(i * dims)], line, one), fma(rows[uintp(j * dims)], line, other)
            for c in range(1, dims):
                line = load(tile, block + c * LANES)
                a, b = fma(rows[uintp(i * dims + c)], line, a), fma(rows[uintp(j * dims + c)], line, b)
            weights = load(tile, block + dims * LANES)
            first = fma(exp2_negative(a), weights, first)
            if j > i:
                second = fma(exp2_negative(b), weights, second)
            block += (dims + 1) * LANES
        out[i] += total(first)
        out[j] += total(second)


@twin(sums.kernel_sums)
def _kernel_sums(kernel: int, rows: Any, points: Any, out: Any) -> None:
    dims = len(rows) // len(out)
    step = (dims + 1) * LANES
    size = max(4, _TILE // step) * step
    for i in range(len(out)):
        out[i] = 0.0
    for start in range(0, len(points), size):
        tile = points[start : start + size]
        if kernel == EXPANDED:
            _expanded_sums(rows, dims, tile, out)
            continue
        for i in range(len(out)):
            gathered = splat(0.0)
            block = 0
            while block < len(tile):
                values = _kernel(kernel, _squared_distance(rows, i * dims, dims, tile, block))
                gathered = fma(values, load(tile, block + dims * LANES), gathered)
                block += step
            out[i] += total(gathered)


@inlined
def _surprise(kernel: int, rows: Any, row: int, dims: int, points: Any, block: int) -> Any:
    """−ln(weight · k)."""
    squares = _squared_distance(rows, row, dims, points, block)
    exponent = mul(squares, 0.5) if kernel == GAUSSIAN else sqrt(squares)
    return sub(exponent, load(points, block + dims * LANES))


@twin(sums.log_kernel_sums)
def _log_kernel_sums(kernel: int, rows: Any, points: Any, out: Any) -> None:
    dims = len(rows) // len(out)
    for i in range(len(out)):
        lowest = splat(math.inf)
        for block in range(0, len(points), (dims + 1) * LANES):
            lowest = lesser(_surprise(kernel, rows, i * dims, dims, points, block), lowest)
        floor = least(lowest)
        gathered = splat(0.0)
        for block in range(0, len(points), (dims + 1) * LANES):
            above = sub(_surprise(kernel, rows, i * dims, dims, points, block), floor)
            gathered = add(gathered, exp2_negative(mul(above, LOG2_E)))
        out[i] = math.log(total(gathered)) - float(floor)


@twin(sums.least_costs)
def _least_costs(slope: float, rows: Any, points: Any, out: Any) -> None:
    dims = len(rows) // len(out)
    for i in range(len(out)):
        lowest = splat(math.inf)
        for block in range(0, len(points), (dims + 1) * LANES):
            distance = sqrt(_squared_distance(rows, i * dims, dims, points, block))
            lowest = lesser(fma(distance, slope, load(points, block + dims * LANES)), lowest)
        out[i] = least(lowest)


@twin(sums.weighted_distances)
def _weighted_distances(row: Any, weights: Any, points: Any, out: Any) -> None:
    for at in range(0, len(out), LANES):
        squares = splat(0.0)
        for c in range(len(row)):
            difference = mul(sub(row[c], load(points, at * len(row) + c * LANES)), weights[c])
            squares = fma(difference, difference, squares)
        accumulate(out, at, squares)


@twin(sums.credit_slots, forceinline=True)
def _credit_slots(kernel: int, row: Any, slots: Any, later: Any, first: int, stop: int) -> None:
    at = first * LANES
    for _ in range(first, stop):
        if at == len(later):
            at = 0
        accumulate(later, at, _kernel(kernel, _squared_distance(row, 0, len(row), slots, at * len(row))))
        at += LANES
