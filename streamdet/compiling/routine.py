"""A function that Python calls: as machine code once there is any, and until then as it is written."""

import ctypes
import functools
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from streamdet.compiling import background, jit
from streamdet.compiling.cache import CachedFunction
from streamdet.compiling.jit import Function

_SECONDS_BETWEEN_LOOKS = 0.5
_MEMORY = ctypes.c_char * (2**31 - 1 if ctypes.sizeof(ctypes.c_void_p) < 8 else 2**48)
_looking = threading.Lock()


def _argument(described: Any) -> Any:
    """An integer as it is. An array of floats comes as its address, item size, shape and strides."""
    if type(described) is int:
        return described
    address, size, *sizes = described
    axes = len(sizes) // 2
    kind = np.float32 if size == 4 else np.float64
    return np.ndarray(sizes[:axes], kind, _MEMORY.from_address(address), strides=sizes[axes:])


@functools.cache  # which also keeps it alive
def _python_entry(name: str) -> Function:
    """What machine code calls for the `in_python` function of this name."""
    from llvmlite import binding

    def entry(*arguments: Any) -> None:
        jit.IN_PYTHON[name](*map(_argument, arguments))

    binding.add_symbol(name, id(entry))
    return entry


class Routine[F: Function]:
    """`call` runs the function. Machine code checks no types: pass exactly those of the `examples`.

    `compiler` is the module whose `python -m` compiles the routine.
    """

    def __init__(self, function: F, compiler: str, *examples: Any) -> None:
        self._function, self._compiler, self._examples = function, compiler, examples
        self._next_look = 0.0
        self.call: F = self._until_compiled  # type: ignore[assignment]
        self.compiled = False

    def uncompiled(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):  # as in machine code
            return self._function(*arguments)

    def _until_compiled(self, *arguments: Any) -> Any:
        return self.call(*arguments) if self.prepare() else self.uncompiled(*arguments)

    @functools.cached_property
    def cached(self) -> CachedFunction:
        for name in jit.IN_PYTHON:
            _python_entry(name)
        return CachedFunction(self._function)

    @functools.cached_property
    def _signature(self) -> tuple[Any, ...]:
        import numba

        return tuple(map(numba.typeof, self._examples))

    def _use(self, code: Any) -> bool:
        if code:
            self._code, self.call, self.compiled = code, code.entry_point, True
        return self.compiled

    def _load(self) -> bool:
        return self.compiled or self._use(self.cached.load(self._signature))

    def prepare(self) -> bool:
        """Load the machine code, or else see that it is being made. Returns whether it is loaded."""
        if not self.compiled and jit.available() and time.monotonic() >= self._next_look:
            with _looking:
                try:
                    if not self._load():
                        background.see_to(self.cached, self._compiler)
                    self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
                except OSError as error:  # Not even a temporary folder can be written.
                    background.give_up(self._compiler, error)
                    self._next_look = float("inf")
        return self.compiled

    def compile(self) -> None:
        """Make the machine code here and now, if there is none. The caller holds `background.lock`."""
        if not self._load():
            from streamdet.compiling import compiler

            compiler.register_all()
            self._use(self.cached.compile(self._signature))


def routine[F: Function](compiler: str, *examples: Any) -> Callable[[F], Routine[F]]:
    """Make a `Routine` of a plain function."""
    return lambda function: Routine(function, compiler, *examples)
