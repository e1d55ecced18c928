"""Teaching numba the hot path's functions. Only a process that compiles imports this."""

import functools
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import register_jitable

from streamdet.compiling import (
    jit,
    twins,  # noqa: F401 (importing it registers them)
)
from streamdet.compiling.extending import define
from streamdet.compiling.jit import OPTIONS, Function


def _define_switch(call: Function, functions: Sequence[Function]) -> None:
    def resolved(typing: Any, function: Function, arguments: Any) -> tuple[Any, Any]:
        kind = typing.resolve_value_type(function)
        return kind, typing.resolve_function_type(kind, arguments, {})

    def result_of(typing: Any, code: Any, *arguments: Any) -> Any:
        return typing.unify_types(*(resolved(typing, each, arguments)[1].return_type for each in functions))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = cgutils.alloca_once(builder, context.get_value_type(signature.return_type))
        done = builder.append_basic_block()
        cases = builder.switch(values[0], done)
        for code, function in enumerate(functions):
            cases.add_case(code, block := builder.append_basic_block())
            builder.position_at_end(block)
            kind, own = resolved(context.typing_context, function, signature.args[1:])
            value = context.get_function(kind, own)(builder, values[1:])
            builder.store(context.cast(builder, value, own.return_type, signature.return_type), result)
            builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    define(call, result_of, generate)


def _define_python_call(name: str, function: Function) -> None:
    """The call is made in the terms of `routine._argument`, and what it raises is passed on."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        python = context.get_python_api(builder)

        def packed(parts: list[Any]) -> Any:
            whole = python.tuple_pack(parts)
            for part in parts:
                python.decref(part)
            return whole

        def described(kind: Any, value: Any) -> Any:
            if not isinstance(kind, types.Array):
                return python.long_from_longlong(value)
            array = context.make_array(kind)(context, builder, value)
            sizes = [
                word for each in (array.shape, array.strides) for word in cgutils.unpack_tuple(builder, each)
            ]
            words = [builder.ptrtoint(array.data, ir.IntType(64)), array.itemsize, *sizes]
            return packed([python.long_from_longlong(word) for word in words])

        entry = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, ir.IntType(8), name)
        arguments = packed(list(map(described, signature.args, values)))
        result = python.call(builder.bitcast(entry, python.pyobj), arguments)
        python.decref(arguments)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        python.decref(result)

    define(function, lambda *_: types.none, generate)


@functools.cache
def register_all() -> None:
    for function, inline in jit.JITABLE.items():
        register_jitable(forceinline=inline, **OPTIONS)(function)
    for call, functions in jit.SWITCHES.items():
        _define_switch(call, functions)
    for name, function in jit.IN_PYTHON.items():
        _define_python_call(name, function)
