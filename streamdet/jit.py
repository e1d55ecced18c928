"""Optional compilation. The hot path is plain Python that numba compiles where it is installed.

Functions marked `jitable` run as they are without numba. The few whose loops would be too slow for that are
written in NumPy, and have a compiled twin in a module that is imported only to compile.
"""

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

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


class Routine(Generic[F]):
    """A function that Python calls, and that is compiled for arguments like `examples`.

    numba notices a change only in the file of the outermost function, but also keys its cache by the
    function's closure. So `make` returns the function, closed over the digest of all the source it calls.
    """

    def __init__(self, make: Callable[[str], F], *examples: Any) -> None:
        self.plain = make("")
        self._make, self._examples = make, examples

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        function = self._make(_source_digest())
        try:
            return numba.njit(cache=True, **OPTIONS)(function)
        except RuntimeError:  # No folder is writable: compile at every start.
            return numba.njit(**OPTIONS)(function)

    @functools.cached_property
    def _signature(self) -> tuple[Any, ...]:
        return tuple(map(self._dispatcher.typeof_pyval, self._examples))

    @property
    def can_be_stored(self) -> bool:
        return self._dispatcher.stats.cache_path is not None

    def stored(self) -> Any:
        """The cached machine code, if there is any."""
        # The public way first imports all of numba's compiler, and BLAS: 45 MB that running never uses.
        with contextlib.suppress(AttributeError, OSError):
            return self._dispatcher._cache._load_overload(self._signature, self._dispatcher.targetctx)
        return None

    @functools.cached_property
    def _result(self) -> Any:
        return self.stored() or self._compile()

    def _compile(self) -> Any:
        from numba.extending import register_jitable

        for module in _TWINS:
            importlib.import_module(module)
        while _waiting:
            helper = _waiting.pop()
            register_jitable(forceinline=helper in _inlined, **OPTIONS)(helper)
        with contextlib.suppress(OSError):  # A full disk: the code is compiled, and only saving it failed.
            self._dispatcher.compile(self._signature)
        return self._dispatcher.overloads[self._signature]

    def get(self, compiled: bool = True) -> F:
        """Machine code checks no types: callers must pass exactly those of the examples."""
        entry: F = self._result.entry_point if compiled and available() else self.plain
        return entry
