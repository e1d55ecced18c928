"""A numba type for `LANES` float32 values at once.

LLVM maps it to whatever the processor has (AVX-512, AVX2, NEON). Written with it, a loop over a run-time
number of channels stays vectorised, so one compilation serves every model, and sums keep a fixed order.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from streamdet.kernels.sums import LANES

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("streamdet.lanes")
register_model(_LanesType)(
    lambda manager, front_end: models.PrimitiveModel(manager, front_end, _FLOATS),
)


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))(places))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """`value` itself, or a scalar repeated in every lane."""
    if kind == _lanes:
        return value
    single = context.cast(builder, value, kind, types.float32)
    return _shuffle(builder, builder.insert_element(_FLOATS(None), single, ir.IntType(32)(0)), [0] * LANES)


def _generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, value, kind) for value, kind in pairs))

    return generate


def _unary(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    return intrinsic(lambda _, a: (result(a), _generator(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: (_lanes(a, b), _generator(emit)))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, values)

    return emit


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _folded(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            low, high = (_shuffle(builder, vector, list(range(at, at + half))) for at in (0, half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return _unary(emit, types.float32)


def _add_to_exponent(builder: Any, value: Any, low_bits: Any) -> Any:
    shifted = builder.shl(builder.bitcast(low_bits, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), shifted), _FLOATS)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _FLOATS), align=4)

    return _lanes(array, types.intp), generate


def _accumulate(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, _DOUBLES)
        wide = builder.fpext(values[2], _DOUBLES)
        builder.store(builder.fadd(builder.load(address, align=8), wide), address, align=8)

    return types.void(array, types.intp, vector), generate


load = intrinsic(_load)  # from a float32 array, at an index
accumulate = intrinsic(_accumulate)  # into a float64 array, at an index
splat = _unary(lambda _, a: a)
sqrt = _unary(_llvm("sqrt"))
add = _binary(ir.IRBuilder.fadd)
sub = _binary(ir.IRBuilder.fsub)
mul = _binary(ir.IRBuilder.fmul)
lesser = _binary(_lesser)
add_to_exponent = _binary(_add_to_exponent)
fma = intrinsic(lambda _, a, b, c: (_lanes(a, b, c), _generator(_llvm("fmuladd"))))
total = _folded(ir.IRBuilder.fadd)
least = _folded(_lesser)
