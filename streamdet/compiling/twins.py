"""The compiled twins of this package's words. Importing this module makes compiled code use them."""

from typing import Any

from llvmlite import binding, ir
from numba import types, uintp
from numba.core import cgutils

from streamdet.compiling import simd, vectors
from streamdet.compiling.extending import generated, twin
from streamdet.compiling.simd import LANES, OCTET
from streamdet.compiling.vectors import INDEX, WORD, operation

_INTEGERS = ir.VectorType(INDEX, LANES)


# Unrolled copies of loops of unknown length spill vectors from the registers, and take half as long again to
# compile. The setting is for the whole process, and cannot change what any code computes.
binding.set_option("", "-unroll-runtime=false")


@generated(simd.upto)
@generated(simd.each)
@generated(simd.indices)
def _each(count: Any) -> Any:
    return vectors.COUNT, vectors.start_count


@twin(simd.how_many)
def _how_many(flag: bool) -> int:
    return int(flag)


@twin(simd.inner)
@twin(simd.outer)
def _number(numbers: Any, index: int) -> Any:
    return numbers[uintp(index)]  # An unsigned index spares numba's check for a negative one.


@twin(simd.whole)
def _whole(numbers: Any, index: int) -> Any:
    return uintp(int(numbers[uintp(index)]))


@twin(simd.is_compiled)
def _is_compiled() -> bool:
    return True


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


@generated(simd.has_nan)
def _has_nan(value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(getattr(value, "count", 1))
        flags = builder.bitcast(builder.fcmp_unordered("uno", values[0], values[0]), bits)
        return builder.icmp_unsigned("!=", flags, bits(0))

    return types.boolean, generate


@generated(simd.as_values)
def _as_values(cells: Any, shape: Any, lanes: Any) -> Any:
    return vectors.array_in(cells, len(shape), vectors.OF_TYPE[cells.dtype])


@generated(simd.as_table)
def _as_table(cells: Any, shape: Any) -> Any:
    return vectors.array_in(cells, len(shape), cells.dtype)


@generated(simd.zero)
def _zero(like: Any) -> Any:
    return like.dtype, lambda context, *_: context.get_value_type(like.dtype)(None)


@generated(simd.gathered)
def _gathered(line: Any, starts: Any, offset: Any) -> Any:
    """Eight plain loads beat most processors' gather instruction."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(line)(context, builder, values[0])

        def sample(start: Any) -> Any:
            index = builder.add(builder.fptosi(start, WORD), values[2])
            return builder.load(cgutils.get_item_pointer(context, builder, line, array, [index]))

        if starts == types.float64:
            return sample(values[1])
        result = starts.llvm()(None)
        for lane in map(INDEX, range(OCTET)):
            result = builder.insert_element(result, sample(builder.extract_element(values[1], lane)), lane)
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


def _or_else(builder: Any, value: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered("ord", value, value), value, other)


def _added(builder: Any, total: Any, term: Any) -> Any:
    return builder.fadd(total, term, flags=() if isinstance(total.type, ir.VectorType) else ("reassoc",))


def _words_like(value: Any) -> Any:
    return ir.VectorType(WORD, OCTET) if isinstance(value.type, ir.VectorType) else WORD


def _mantissa(builder: Any, value: Any) -> Any:
    words = _words_like(value)
    fraction = builder.and_(builder.bitcast(value, words), words(2**52 - 1))
    return builder.bitcast(builder.or_(fraction, words(1022 << 52)), value.type)


def _exponent(builder: Any, value: Any) -> Any:
    """The biased exponent is put in the low bits of 2⁵², where it counts in ones."""
    words = _words_like(value)
    biased = builder.lshr(builder.bitcast(value, words), words(52))
    large = builder.bitcast(builder.or_(biased, words(1075 << 52)), value.type)
    return builder.fsub(large, value.type(2.0**52 + 1022))


def _add_to_exponent(builder: Any, value: Any, low_bits: Any) -> Any:
    shifted = builder.shl(builder.bitcast(low_bits, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), shifted), value.type)


_fma = vectors.llvm_function("fmuladd")
_LANE_BY_LANE: dict[Any, vectors.Emit] = {
    simd.added: _added,
    simd.plus: _added,
    simd.or_else: _or_else,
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
generated(simd.splat)(operation(lambda builder, value: value, vectors.BLOCKS))
generated(simd.across)(vectors.fold(ir.IRBuilder.fadd))
generated(simd.least_across)(vectors.fold(_choosing("<")))
