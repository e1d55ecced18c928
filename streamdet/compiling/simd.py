"""The words in which the hot path is written, so that it works on many numbers at once.

Compiled, a `Value` is one of the processor's vectors: an `OCTET` of float64, one for each of eight frames, or
`LANES` of float32, one for each point of a block. Uncompiled, it is a NumPy array whose last axis is the
lanes, and a loop over `each` takes a single turn for all its indices.

Both ways do the same arithmetic in the same order. So a feature's rows agree to the last bit, and a model
does not depend on whether the compiler has run. Kernel sums agree as far as `fma` says.

Compiled code may also describe a single frame, by the same source. A `Value` is then a plain float64, and
the compiler vectorises along the frame. Its sums are added in another order, which can change the last bits.

The functions here are the uncompiled meanings, and `twins.py` holds their twins.
"""

import math
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats, Singles

LANES = 32
OCTET = 8
Value = Any
Values = Any  # an array of them


def as_values(cells: Floats | Singles, shape: tuple[int, ...], lanes: int) -> Values:
    """The start of `cells`, seen as values. Only uncompiled code may choose the number of `lanes`."""
    return cells[: math.prod(shape) * lanes].reshape(*shape, lanes)


def as_table(cells: Any, shape: tuple[int, ...]) -> Any:
    """The start of a line of numbers or of values, in this shape."""
    return cells[: math.prod(shape)].reshape(shape + cells.shape[1:])


def is_compiled() -> bool:
    return False


def upto(count: int) -> Iterable[int]:
    """Like `range`. Compiled, it spares each index the check for a negative one."""
    return range(count)


def each(count: int) -> Iterable[Any]:
    """Like `upto`, for a loop whose turns share nothing but a result such as that of `added`."""
    return (slice(count),)


def indices(count: int) -> Iterable[Any]:
    """Like `each`, for a loop that calculates with its index."""
    return (np.arange(count),)


def how_many(flags: Any) -> int:
    """Of the turns of `each`, for a count over them."""
    return int(np.count_nonzero(flags))


def rows_at_once() -> int:
    """How many blocks' worth of sums keep the processor busy, up to four. NumPy gains nothing by that."""
    return 1


def registers() -> Values:
    """A place for each of those sums."""
    return [None]


def bits_of(number: float) -> int:
    """A float64's bits, as a signed integer."""
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


def zero(like: Values) -> Value:
    """Of the kind that `like` holds."""
    return 0.0


def splat(number: Any) -> Value:
    """`number` as a float32, in every lane."""
    return np.float32(number)


def inner(numbers: Any, index: Any) -> Value:
    """A number for all lanes, by the index of a loop over `each` or `indices`."""
    return numbers[index, None]


def outer(numbers: Any, index: Any) -> Value:
    """Likewise, by the index of the rows, where one such loop is over rows and another over blocks."""
    return numbers[index, None, None]


def whole(numbers: Floats, index: Any) -> Any:
    """The place that `numbers` hold at the index of such a loop."""
    return numbers[index].astype(np.intp)


def gathered(line: Floats, starts: Value, offset: Any) -> Value:
    """Within a loop over `indices`, each frame's sample at `offset` from its start."""
    return line[offset[:, None] + starts.astype(np.intp)]


def store(value: Value, lines: Singles, index: Any, at: int) -> None:
    """Round an octet to float32, and write it along a line of `lines` from `at` on."""
    lines[index, at : at + OCTET] = value


def added(total: Value, terms: Value) -> Value:
    """A sum over the innermost loop, begun at zero. NumPy adds in order along any axis but the last."""
    return total + np.add.reduce(terms, axis=-2)


def plus(total: float, term: float) -> float:
    """Within a plain loop, a sum whose order the compiler may choose, so that it can use vectors."""
    return total + term


def added_products(total: Value, a: Value, b: Value) -> Value:
    """Likewise, with each term added by `fma`."""
    for product in np.moveaxis(np.multiply(a, b, dtype=np.float64), -2, 0):
        total = (product + total).astype(np.float32)
    return total


def lowered(least: Value, terms: Value) -> Value:
    """The least value over the innermost loop."""
    return np.minimum(least, terms.min(axis=-2))


def accumulate(doubles: Floats, block: Any, terms: Value) -> None:
    """Within those two loops, add to the block's `LANES` sums, in the order of the rows."""
    blocks = doubles.reshape(-1, LANES)
    blocks[block] = np.add.reduce(np.concatenate([blocks[block][None], terms]), axis=0)


def across(value: Value) -> Any:
    """The sum of the lanes, by halves. It is the same if they are rotated."""
    while (half := value.shape[-1] // 2) > 0:
        value = value[..., :half] + value[..., half:]
    return value[..., 0]


def least_across(value: Value) -> Any:
    return value.min(axis=-1)


def has_nan(value: Value) -> bool:
    return bool(np.isnan(value).any())


def fma(a: Value, b: Value, c: Value) -> Value:
    """a·b + c in float32, rounded once.

    Going through float64 rounds twice, which changes the last bit about once in a billion times. A processor
    without the instruction also rounds twice, but in float32.
    """
    return (np.multiply(a, b, dtype=np.float64) + c).astype(np.float32)


def sqrt(value: Value) -> Value:
    return np.sqrt(value)


def magnitude(value: Value) -> Value:
    return np.abs(value)


def at_most(value: Value, bound: float) -> Value:
    """NaN stays NaN."""
    return np.minimum(value, bound)


def at_least(value: Value, bound: float) -> Value:
    return np.maximum(value, bound)


def where_positive(flags: Value, value: Value) -> Value:
    """`value`, or zero where the flag is zero or NaN."""
    return np.where(flags > 0, value, 0.0)


def or_else(value: Value, other: Value) -> Value:
    """`value`, or `other` where that is NaN."""
    return np.where(np.isnan(value), other, value)


def first_lanes(value: Value, count: Any) -> Value:
    """`value` in the first `count` of `LANES`, and zero in the others."""
    return np.where(np.arange(LANES) < count[..., None], value, 0)


def mantissa(value: Value) -> Value:
    """From ½ to 1, for a positive float64."""
    return np.frexp(value)[0]


def exponent(value: Value) -> Value:
    return np.frexp(value)[1]


def add_to_exponent(value: Value, low_bits: Value) -> Value:
    """`value` times 2 to the power of the integer in the low bits of another float32."""
    return (value.view(np.int32) + (low_bits.view(np.int32) << 23)).view(np.float32)
