"""Functions of values. The libraries' own logarithms and exponentials would differ in the last bit."""

import numpy as np

from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import (
    Value,
    Values,
    add_to_exponent,
    added,
    at_least,
    at_most,
    each,
    exponent,
    fma,
    mantissa,
    zero,
)

FAR = 1e15  # Larger values are clipped: they are as far as can be, and their squares still fit a float32.
_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in a float32's low bits.
# The minimax polynomial for 2ˣ on [−½, ½] that is exactly 1 at 0, from the fourth power down. It is divided
# by the fifth power's coefficient, which saves a multiplication.
_C4, _C3, _C2, _C1, _C0 = np.array(
    np.array([0.00967151263984, 0.0555073373725, 0.240222420855, 0.693146977603, 1]) / 0.00132647290958,
    np.float32,
)
EXP2_SCALE = float(_C0)


@inlined
def scaled_exp2(value: Value) -> Value:
    """`EXP2_SCALE` times 2 to the power of −value in float32, within 2e-7, for a value within ±110."""
    rounded = _ROUNDER - value
    fraction = (_ROUNDER - rounded) - value
    power = fma(fraction, fma(fraction, fraction + _C4, _C3), _C2)
    return add_to_exponent(fma(fraction, fma(fraction, power, _C1), _C0), rounded)


@jitable
def log(value: Value) -> Value:
    """The natural logarithm of a positive float64, to about 1e-15."""
    # ln(m/c) = 2·artanh((m − c)/(m + c)), and with c = √½ that ratio stays within ±0.172.
    fraction = mantissa(value)
    ratio = (fraction - 0.7071067811865476) / (fraction + 0.7071067811865476)
    square = ratio * ratio
    series = square * (2 / 17) + 2 / 15
    for odd in (13, 11, 9, 7, 5, 3, 1):
        series = series * square + 2 / odd
    stays_nan = value - value
    return series * ratio + (exponent(value) - 0.5) * 0.6931471805599453 + stays_nan


@inlined
def clipped(value: Value) -> Value:
    return at_least(at_most(value, FAR), -FAR)


@inlined
def fill(cells: Values, value: Value) -> None:
    for at in each(len(cells)):
        cells[at] = value


@inlined
def total(line: Values) -> Value:
    result = zero(line)
    for t in each(len(line)):
        result = added(result, line[t])
    return result


@inlined
def mean(line: Values) -> Value:
    return total(line) / len(line)


@inlined
def dot(a: Values, b: Values) -> Value:
    """Over the length of `a`."""
    result = zero(a)
    for t in each(len(a)):
        result = added(result, a[t] * b[t])
    return result


@inlined
def variance(line: Values) -> Value:
    level, squares = mean(line), zero(line)
    for t in each(len(line)):
        deviation = line[t] - level
        squares = added(squares, deviation * deviation)
    return squares / len(line)


@inlined
def centre(line: Values, level: Value, out: Values) -> None:
    """Write `line` less `level` to the start of `out`."""
    for t in each(len(line)):
        out[t] = line[t] - level
