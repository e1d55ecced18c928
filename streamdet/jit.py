"""Optional compilation. The hot path is plain Python that numba compiles where it is installed.

Functions marked `jitable` run as they are without numba. The few whose loops would be too slow for that are
written in NumPy, and have a compiled twin in a module that is imported only to compile.

Three things here are not in numba's public interface: the option `_nrt`, loading from the cache without the
compiler, and calling machine code by its entry point. pyproject.toml therefore caps numba's version, and
tests/test_jit.py fails if one of them changes.
"""

import contextlib
import functools
import hashlib
import importlib
import importlib.util
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# Nothing on the hot path allocates, so numba's reference counting, an atomic operation per slice, is off.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_TWINS = ("streamdet.kernels.compiled", "streamdet.features.compiled")
# The modules and packages whose functions or constants end up in machine code.
_HOT_PATH = ("jit", "alarms", "engine", "features", "kernels", "methods")
_inlined: set[Callable[..., Any]] = set()
_unregistered: list[Callable[..., Any]] = []


def jitable(function: F) -> F:
    """Let compiled code call `function`, which must not allocate."""
    _unregistered.append(function)
    return function


def inlined(function: F) -> F:
    """Like `jitable`, for what runs once per row: passing its arrays would cost more than its work."""
    _inlined.add(function)
    return jitable(function)


def switch(functions: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
    """`call(code, *arguments)` runs `functions[code]`, or the last one for any higher code.

    Compiled code cannot index a list of functions, so this builds the chain of comparisons.
    """
    first = functions[0]
    if len(functions) == 1:

        def call(code: int, *arguments: Any) -> Any:
            return first(*arguments)
    else:
        others = switch(functions[1:])

        def call(code: int, *arguments: Any) -> Any:
            return first(*arguments) if code == 0 else others(code - 1, *arguments)

    # numba links by name, so each link of each chain needs its own.
    call.__qualname__ = f"switch.{first.__module__}.{first.__name__}.{len(functions)}"
    return inlined(call)


@functools.cache
def available() -> bool:
    """Whether numba is installed and `STREAMDET_NUMBA=0` has not switched it off."""
    wanted = os.environ.get("STREAMDET_NUMBA") != "0" and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
    return wanted and importlib.util.find_spec("numba") is not None


def source_files() -> list[Path]:
    root = Path(__file__).parent
    patterns = [pattern for name in _HOT_PATH for pattern in (f"{name}.py", f"{name}/**/*.py")]
    return sorted(file for pattern in patterns for file in root.glob(pattern))


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class _CacheChecksum:
    """Vouches for the files in which numba caches one function, as numba itself checks nothing.

    A power cut can leave them empty or half written. And numba writes its index first, so that after an
    upgrade a failed write leaves the new index pointing at the old machine code.
    """

    def __init__(self, folder: Path, function: Callable[..., Any], version: str) -> None:
        # numba names the files after the module and the function, less the brackets of "<locals>".
        name = function.__qualname__.replace("<", "").replace(">", "")
        self._stem = f"{Path(function.__code__.co_filename).stem}.{name}"
        self._folder, self._version = folder, version
        self._path = folder / f"{self._stem}.sha256"

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob(f"{self._stem}-*.nb[ic]"))

    def _expected(self) -> bytes:
        return f"{self._version} {_digest(self._files())}".encode()

    def matches(self) -> bool:
        try:
            return self._path.read_bytes() == self._expected()
        except OSError:
            return False

    def write(self) -> None:
        self._path.write_bytes(self._expected())

    def delete_files(self) -> None:
        for file in self._files():
            file.unlink(missing_ok=True)


class Routine(Generic[F]):
    """A function that Python calls, and that is compiled for arguments like `examples`.

    numba notices a change only in the file of the outermost function, but also keys its cache by the
    function's closure. So `make` returns the function, closed over the digest of all the source it calls.
    """

    def __init__(self, make: Callable[[str], F], *examples: Any) -> None:
        self.plain = make("")
        self._make, self._examples = make, examples

    @functools.cached_property
    def _compiler(self) -> tuple[Any, _CacheChecksum | None]:
        """numba's dispatcher, and the checksum of its cache where it has one."""
        import numba

        source = _digest(source_files())
        function = self._make(source)
        with contextlib.suppress(RuntimeError):  # No folder is writable: compile at every start.
            dispatcher = numba.njit(cache=True, **OPTIONS)(function)
            version = f"{numba.__version__} {source}"
            return dispatcher, _CacheChecksum(Path(dispatcher.stats.cache_path), function, version)
        return numba.njit(**OPTIONS)(function), None

    @functools.cached_property
    def _signature(self) -> tuple[Any, ...]:
        import numba

        return tuple(map(numba.typeof, self._examples))

    @property
    def can_be_cached(self) -> bool:
        return self._compiler[1] is not None

    def cached(self) -> Any:
        """The cached machine code, if there is any and it is sound."""
        dispatcher, checksum = self._compiler
        if checksum is None or not checksum.matches():
            return None
        # The public way first imports all of numba's compiler, and BLAS: 45 MB that running never uses.
        return dispatcher._cache._load_overload(self._signature, dispatcher.targetctx)

    @functools.cached_property
    def _machine_code(self) -> Any:
        return self.cached() or self._compile()

    def _compile(self) -> Any:
        import numba
        from numba.extending import register_jitable

        for module in _TWINS:
            importlib.import_module(module)
        while _unregistered:
            helper = _unregistered.pop()
            register_jitable(forceinline=helper in _inlined, **OPTIONS)(helper)
        dispatcher, checksum = self._compiler
        if checksum and not checksum.matches():
            try:
                checksum.delete_files()
            except OSError:  # They belong to another user, and numba must not load them.
                dispatcher, checksum = numba.njit(**OPTIONS)(dispatcher.py_func), None
        with contextlib.suppress(OSError):  # A full disk: the code is compiled, and only saving it failed.
            dispatcher.compile(self._signature)
            if checksum:
                checksum.write()
        return dispatcher.overloads[self._signature]

    def get(self, compiled: bool = True) -> F:
        """Machine code checks no types: callers must pass exactly those of the examples."""
        entry: F = self._machine_code.entry_point if compiled and available() else self.plain
        return entry
