"""Optional compilation. The hot path is plain Python that numba compiles where it is installed.

This module holds the decorators of the hot path's functions, and imports numba only when asked whether it
can. `routine.py` hands out machine code, `cache.py` keeps it, and `compiler.py` is imported only to make it.

This package uses many private parts of numba and llvmlite, so pyproject.toml caps numba's version.
tests/compiling/test_numba_internals.py lists them all, each with a test: start there when you upgrade.
"""

import functools
import importlib.util
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

Function = Callable[..., Any]

# Nothing on the hot path allocates, so numba's reference counting, an atomic operation per slice, is off.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

JITABLE: dict[Function, bool] = {}  # and whether each is inlined
SWITCHES: dict[Function, Sequence[Function]] = {}
IN_PYTHON: dict[str, Function] = {}  # by the name under which machine code finds them


def jitable[F: Function](function: F) -> F:
    """Let compiled code call `function`, which must not allocate."""
    JITABLE[function] = False
    return function


def inlined[F: Function](function: F) -> F:
    """Like `jitable`, for what runs once per row: passing its arrays would cost more than its work."""
    JITABLE[function] = True
    return function


def in_python[F: Function](function: F) -> F:
    """Let compiled code call `function` in the interpreter, with integers and arrays, and for no result."""
    IN_PYTHON[f"{function.__module__}.{function.__name__}"] = function
    return function


def switch(functions: Sequence[Function]) -> Function:
    """`call(code, *arguments)` runs `functions[code]`. Compiled code cannot index a list of functions."""

    def call(code: int, *arguments: Any) -> Any:
        return functions[code](*arguments)

    SWITCHES[call] = functions
    return call


@functools.cache
def available() -> bool:
    """Whether numba can be imported, and `STREAMDET_NUMBA=0` has not switched it off."""
    wanted = os.environ.get("STREAMDET_NUMBA") != "0" and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
    return wanted and importlib.util.find_spec("numba") is not None and _imports()


def _imports() -> bool:
    try:
        importlib.import_module("numba")
    except Exception as error:  # It refuses a NumPy that is too new, and a broken install raises anything.
        logging.getLogger("streamdet").warning(
            "numba cannot be imported (%s), so deciding is several hundred times slower: "
            "install streamdet again, to get releases of numba and NumPy that fit each other",
            error,
        )
        return False
    return True
