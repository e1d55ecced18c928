"""The compiled twins of this package's words. Importing this module makes compiled code use them."""

import math
from typing import Any

from llvmlite import ir
from numba import types, uintp
from numba.core import cgutils

from streamdet.compiling import simd, vectors
from streamdet.compiling.extending import generated, twin
from streamdet.compiling.simd import LANES, OCTET
from streamdet.compiling.vectors import INDEX, WORD, operation

_INTEGERS, _WORDS = ir.VectorType(INDEX, LANES), ir.VectorType(WORD, OCTET)


@twin(simd.each)
@twin(simd.indices)
def _each(count: int) -> Any:
    return range(count)


@twin(simd.how_many)
def _how_many(flag: bool) -> int:
    return int(flag)


@twin(simd.inner)
@twin(simd.outer)
def _number(numbers: Any, index: int) -> Any:
    return numbers[uintp(index)]  # An unsigned index spares numba's check for a negative one.


@generated(simd.rows_at_once)
def _rows_at_once() -> Any:
    """Eight vector registers' worth hide the delay of a multiply-add, and leave others for the rest."""

    def generate(context: Any, *_: Any) -> Any:
        features = context.codegen().magic_tuple()[2].split(",")
        return WORD(4 if "+avx512f" in features else 2 if "+avx" in features else 1)

    return types.int64, generate


@generated(simd.registers)
def _registers() -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        places = cgutils.alloca_once(builder, ir.ArrayType(vectors.BLOCKS.llvm(), 4))
        return builder.bitcast(places, vectors.BLOCKS.llvm().as_pointer())

    return types.CPointer(vectors.BLOCKS), generate


@generated(simd.bits_of)
def _bits_of(number: Any) -> Any:
    return types.int64, lambda context, builder, signature, values: builder.bitcast(values[0], WORD)


@twin(simd.has_nan)
def _has_nan(value: Any) -> bool:
    return math.isnan(simd.across(value))


@generated(simd.as_values)
def _as_values(cells: Any, shape: Any, lanes: Any) -> Any:
    return vectors.array_in(cells, len(shape), vectors.OF_TYPE[cells.dtype])


@generated(simd.as_table)
def _as_table(cells: Any, shape: Any) -> Any:
    return vectors.array_in(cells, len(shape), cells.dtype)


@generated(simd.zero)
def _zero() -> Any:
    return vectors.OCTETS, lambda *_: vectors.OCTETS.llvm()(None)


@generated(simd.gathered)
def _gathered(samples: Any, starts: Any, offset: Any, channel: Any) -> Any:
    """Eight plain loads, which beat most processors' gather instruction."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(samples)(context, builder, values[0])
        down, along = cgutils.unpack_tuple(builder, array.strides)
        first = cgutils.pointer_add(
            builder, array.data, builder.add(builder.mul(values[2], down), builder.mul(values[3], along))
        )
        result = starts.llvm()(None)
        for lane in map(INDEX, range(OCTET)):
            start = builder.mul(builder.fptosi(builder.extract_element(values[1], lane), WORD), down)
            result = builder.insert_element(
                result, builder.load(cgutils.pointer_add(builder, first, start)), lane
            )
        return result

    return starts, generate


@generated(simd.store)
def _store(value: Any, lines: Any, index: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        narrow = builder.fptrunc(values[0], ir.VectorType(ir.FloatType(), OCTET))
        array = context.make_array(lines)(context, builder, values[1])
        address = cgutils.get_item_pointer(context, builder, lines, array, values[2:])
        builder.store(narrow, builder.bitcast(address, narrow.type.as_pointer()), align=4)

    return types.none, generate


@generated(simd.accumulate)
def _accumulate(doubles: Any, block: Any, terms: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        wide = builder.fpext(values[2], ir.VectorType(ir.DoubleType(), LANES))
        cells = context.make_array(doubles)(context, builder, values[0]).data
        address = builder.gep(cells, [builder.mul(values[1], WORD(LANES))])
        address = builder.bitcast(address, wide.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=8), wide), address, align=8)

    return types.none, generate


def _choosing(comparison: str) -> vectors.Emit:
    """The second if it compares so with the first. A NaN in the first stays."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, b, a), b, a)


def _where_positive(builder: Any, flags: Any, value: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", flags, flags.type(None)), value, value.type(None))


def _first_lanes(builder: Any, value: Any, count: Any) -> Any:
    places = value.type([float(lane) for lane in range(LANES)])
    return builder.select(builder.fcmp_ordered("<", places, count), value, value.type(None))


def _mantissa(builder: Any, value: Any) -> Any:
    fraction = builder.and_(builder.bitcast(value, _WORDS), _WORDS([2**52 - 1] * OCTET))
    return builder.bitcast(builder.or_(fraction, _WORDS([1022 << 52] * OCTET)), value.type)


def _exponent(builder: Any, value: Any) -> Any:
    """The biased exponent is put in the low bits of 2⁵², where it counts in ones."""
    biased = builder.lshr(builder.bitcast(value, _WORDS), _WORDS([52] * OCTET))
    large = builder.bitcast(builder.or_(biased, _WORDS([1075 << 52] * OCTET)), value.type)
    return builder.fsub(large, value.type([2.0**52 + 1022] * OCTET))


def _add_to_exponent(builder: Any, value: Any, low_bits: Any) -> Any:
    shifted = builder.shl(builder.bitcast(low_bits, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), shifted), value.type)


_fma = vectors.llvm_function("fmuladd")
_LANE_BY_LANE: dict[Any, vectors.Emit] = {
    simd.splat: lambda builder, value: value,
    simd.added: ir.IRBuilder.fadd,
    simd.added_products: lambda builder, total, a, b: _fma(builder, a, b, total),
    simd.lowered: _choosing("<"),
    simd.fma: _fma,
    simd.sqrt: vectors.llvm_function("sqrt"),
    simd.magnitude: vectors.llvm_function("fabs"),
    simd.at_most: _choosing("<"),
    simd.at_least: _choosing(">"),
    simd.where_positive: _where_positive,
    simd.first_lanes: _first_lanes,
    simd.mantissa: _mantissa,
    simd.exponent: _exponent,
    simd.add_to_exponent: _add_to_exponent,
}
for _word, _emit in _LANE_BY_LANE.items():
    generated(_word)(operation(_emit))
generated(simd.across)(vectors.fold(ir.IRBuilder.fadd))
generated(simd.least_across)(vectors.fold(_choosing("<")))
