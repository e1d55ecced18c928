"""numba types for the processor's vectors, which LLVM maps to AVX-512, AVX2 or NEON.

Written with them, a loop over a run-time number of channels stays vectorised, so one compilation serves every
model. They take `+`, `-`, `*` and `/`. In an operation, a scalar stands for itself in every lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from streamdet.compiling.simd import LANES, OCTET

Emit = Callable[..., Any]  # takes LLVM's builder and values, and returns a value
INDEX, WORD = ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"streamdet.{dtype}x{count}")

    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.dtype == types.float32 else ir.DoubleType(), self.count)


BLOCKS, OCTETS = _Vector(types.float32, LANES), _Vector(types.float64, OCTET)
OF_TYPE = {kind.dtype: kind for kind in (BLOCKS, OCTETS)}
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm()))


class _Count(types.SimpleIteratorType):  # type: ignore[misc]
    """Counts from 0. Unlike with numba's `range`, LLVM sees that no index is negative, and checks none."""


COUNT = _Count("streamdet.count", types.int64)
_NEXT_AND_STOP = ir.LiteralStructType([WORD.as_pointer(), WORD])
register_model(_Count)(lambda manager, kind: models.PrimitiveModel(manager, kind, _NEXT_AND_STOP))


def start_count(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place = cgutils.alloca_once(builder, WORD)
    builder.store(WORD(0), place)
    stop = context.cast(builder, values[0], signature.args[0], types.int64)
    return builder.insert_value(builder.insert_value(_NEXT_AND_STOP(None), place, 0), stop, 1)


def _count_on(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place, stop = builder.extract_value(values[0], 0), builder.extract_value(values[0], 1)
    index = builder.load(place)
    builder.store(builder.add(index, WORD(1), flags=("nsw", "nuw")), place)
    pair = builder.insert_value(context.get_value_type(signature.return_type)(None), index, 0)
    return builder.insert_value(pair, builder.icmp_signed("<", index, stop), 1)


lower_builtin("iternext", _Count)(_count_on)


def _shuffle(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INDEX, len(places))(places))


def _kind(arguments: Any, otherwise: Any = None) -> Any:
    return next((each for each in arguments if isinstance(each, _Vector)), otherwise)


def _on_vectors(emit: Emit) -> Emit:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type

        def widened(value: Any, given: Any) -> Any:
            if given == kind:
                return value
            if kind == types.float64:
                return context.cast(builder, value, given, kind)
            scalar = context.cast(builder, value, given, kind.dtype)
            first = builder.insert_element(kind.llvm()(None), scalar, INDEX(0))
            return _shuffle(builder, first, [0] * kind.count)

        return emit(builder, *map(widened, values, signature.args))

    return generate


def operation(emit: Emit, of_scalars: Any = types.float64) -> Callable[..., Any]:
    """For `generated`: a lane-by-lane operation. `emit` is given all its arguments in the result's type."""
    return lambda *arguments: (_kind(arguments, of_scalars), _on_vectors(emit))


def fold(combine: Emit) -> Callable[..., Any]:
    """For `generated`: one number from all lanes, by combining halves."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) > 0:
            low, high = (_shuffle(builder, vector, list(range(at, at + half))) for at in (0, half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, INDEX(0))

    return lambda kind: (kind.dtype, generate)


def llvm_function(name: str) -> Emit:
    def emit(builder: Any, *values: Any) -> Any:
        kind = values[0].type
        is_vector = isinstance(kind, ir.VectorType)
        suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
        signature = ir.FunctionType(kind, [kind] * len(values))
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
        return builder.call(function, values)

    return emit


def array_in(cells: Any, axes: int, dtype: Any) -> tuple[Any, Emit]:
    """For `generated`: an array of `dtype` in the memory of the first argument, shaped as the second says."""
    kind = types.Array(dtype, axes, "C", aligned=not isinstance(dtype, _Vector))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = context.cast(builder, values[1], signature.args[1], types.UniTuple(types.intp, axes))
        lengths = cgutils.unpack_tuple(builder, shape)
        strides = [WORD(context.get_abi_sizeof(context.get_data_type(dtype)))]
        for length in lengths[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(context.make_array(cells)(context, builder, values[0]).data, array.data.type)
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()

    return kind, generate


def _define(symbol: Any, emit: Emit) -> None:
    type_callable(symbol)(lambda _: lambda a, b: _kind((a, b)))
    for sides in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(symbol, *sides)(_on_vectors(emit))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
