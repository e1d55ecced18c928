"""Giving a Python function a meaning in compiled code."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, overload

from streamdet.compiling.jit import OPTIONS, Function


def twin[F: Function](original: Function) -> Callable[[F], F]:
    """Make compiled code call the decorated function in place of `original`."""

    def register(function: F) -> F:
        overload(original, jit_options=OPTIONS | {"forceinline": True}, strict=False)(lambda *_: function)
        return function

    return register


def define(original: Function, result_of: Function, generate: Function) -> None:
    def signature(template: Any, arguments: Any, keywords: Any) -> Any:
        arguments = tuple(map(types.unliteral, arguments))
        return result_of(template.context, *arguments)(*arguments)

    template = type(
        original.__name__, (AbstractTemplate,), {"key": staticmethod(original), "generic": signature}
    )
    infer_global(original, types.Function(template))
    lower_builtin(original, types.VarArg(types.Any))(generate)


def generated[F: Function](original: Function) -> Callable[[F], F]:
    """Like `twin`, for a function from the arguments' types to the result's type and a code generator."""

    def register(function: F) -> F:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return function(*signature.args)[1](context, builder, signature, values)

        define(original, lambda _, *arguments: function(*arguments)[0], generate)
        return function

    return register
