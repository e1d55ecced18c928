"""numba types for several numbers at once: `LANES` of float32, or an octet of float64.

LLVM maps them to whatever the processor has (AVX-512, AVX2, NEON). Written with them, a loop over a run-time
number of channels stays vectorised, so one compilation serves every model, and sums keep a fixed order.
In an operation, a scalar stands for itself in every lane.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from streamdet.kernels.sums import LANES

OCTET = 8
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"streamdet.{dtype}x{count}")

    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.dtype == types.float32 else ir.DoubleType(), self.count)


_BY_DTYPE = {
    dtype: _Vector(dtype, count) for dtype, count in ((types.float32, LANES), (types.float64, OCTET))
}
_lanes, _octet = _BY_DTYPE.values()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm()))


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))(places))


def _operation(emit: Callable[..., Any], arguments: Any, usual: Any = _lanes, folds: bool = False) -> Any:
    kind = next((each for each in arguments if isinstance(each, _Vector)), usual)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widened(value: Any, given: Any) -> Any:
            if given == kind:
                return value
            scalar = context.cast(builder, value, given, kind.dtype)
            first = builder.insert_element(kind.llvm()(None), scalar, ir.IntType(32)(0))
            return _shuffle(builder, first, [0] * kind.count)

        return emit(builder, *map(widened, values, signature.args))

    return (kind.dtype if folds else kind)(*arguments), generate


def _unary(emit: Callable[..., Any], **options: Any) -> Any:
    return intrinsic(lambda _, a: _operation(emit, (a,), **options))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: _operation(emit, (a, b)))


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        vector = values[0].type
        kind, suffix = ir.FunctionType(vector, [vector] * len(values)), vector.element.intrinsic_name
        function = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.{name}.v{vector.count}{suffix}"
        )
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

    return _unary(emit, folds=True)


def _add_to_exponent(builder: Any, value: Any, low_bits: Any) -> Any:
    shifted = builder.shl(builder.bitcast(low_bits, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), shifted), value.type)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    kind = _BY_DTYPE[array.dtype]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, kind.llvm()), align=4)

    return kind(array, types.intp), generate


def _accumulate(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        doubles = ir.VectorType(ir.DoubleType(), vector.count)
        address = _address(context, builder, signature, values, doubles)
        wide = builder.fpext(values[2], doubles)
        builder.store(builder.fadd(builder.load(address, align=8), wide), address, align=8)

    return types.void(array, types.intp, vector), generate


load = intrinsic(_load)  # from an array, at an index
accumulate = intrinsic(_accumulate)  # into a float64 array, at an index
splat = _unary(lambda _, a: a)
octet = _unary(lambda _, a: a, usual=_octet)
sqrt = _unary(_llvm("sqrt"))
add = _binary(ir.IRBuilder.fadd)
sub = _binary(ir.IRBuilder.fsub)
mul = _binary(ir.IRBuilder.fmul)
lesser = _binary(_lesser)
add_to_exponent = _binary(_add_to_exponent)
fma = intrinsic(lambda _, a, b, c: _operation(_llvm("fmuladd"), (a, b, c)))
total = _folded(ir.IRBuilder.fadd)
least = _folded(_lesser)
