"""Optional compilation. The hot path is plain Python that numba compiles where it is installed.

Functions marked `jitable` run as they are without numba. The few whose loops would be too slow for that are
written in NumPy, and have a compiled twin in a module that only `compiled` imports.
"""

import functools
import hashlib
import importlib
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Nothing on the hot path allocates, so numba's reference counting, an atomic operation per slice, is off.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_TWINS = ("streamdet.kernels.compiled", "streamdet.features.compiled")
_SOURCES = ("jit.py", "alarms.py", "engine/*.py", "features/*.py", "kernels/*.py", "methods/*.py")
_inlined: set[Callable[..., Any]] = set()
_waiting: list[Callable[..., Any]] = []


def jitable(function: F) -> F:
    """Let compiled code call `function`, which must not allocate."""
    _waiting.append(function)
    return function


def inlined(function: F) -> F:
    """Like `jitable`, for what runs once per row: passing its arrays would cost more than its work."""
    _inlined.add(function)
    return jitable(function)


@functools.cache
def available() -> bool:
    """Whether numba is installed and `STREAMDET_NUMBA=0` has not switched it off."""
    wanted = os.environ.get("STREAMDET_NUMBA") != "0" and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
    return wanted and importlib.util.find_spec("numba") is not None


def _source_digest() -> str:
    files = sorted(file for pattern in _SOURCES for file in Path(__file__).parent.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def compiled(make: Callable[[str], F], *examples: Any) -> F:
    """Machine code for arguments like `examples`. It checks no types: callers must pass exactly those.

    numba notices a change only in the file of the outermost function, but also keys its cache by the
    function's closure. So `make` returns the function, closed over the digest of all the source it calls.
    """
    import numba
    from numba.extending import register_jitable

    for module in _TWINS:
        importlib.import_module(module)
    while _waiting:
        helper = _waiting.pop()
        register_jitable(forceinline=helper in _inlined, **OPTIONS)(helper)
    function = make(_source_digest())
    try:
        dispatcher = numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # No folder is writable: compile at every start.
        dispatcher = numba.njit(**OPTIONS)(function)
    signature = tuple(map(numba.typeof, examples))
    try:
        entry: F = dispatcher.compile(signature)
    except OSError:  # A full disk: the code is compiled, and only saving it failed.
        entry = dispatcher.overloads[signature].entry_point
    _keep_alive.append(dispatcher)
    return entry


_keep_alive: list[Any] = []
