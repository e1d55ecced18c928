"""Where machine code is kept, and whether what is there can be trusted."""

import functools
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamdet.compiling.jit import OPTIONS, Function

# The packages whose functions or constants end up in machine code.
_HOT_PATH = ("compiling", "engine", "features", "kernels", "methods")


def source_files() -> list[Path]:
    root = Path(__file__).parents[1]
    return sorted(file for package in _HOT_PATH for file in root.glob(f"{package}/**/*.py"))


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def _source_digest() -> str:
    return _digest(source_files())


def _temporary_folder() -> str:
    """One that all this user's processes share. numba runs what it finds there, so no one else may write."""
    folder = Path(tempfile.gettempdir(), f"streamdet-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise PermissionError(f"{folder} is not this user's alone")
    return str(folder)


class CachedFunction:
    """numba's dispatcher for `function`, and a checksum that vouches for its files, as numba checks nothing.

    A power cut can leave them empty or half written. And numba writes its index first, so that after an
    upgrade a failed write leaves the new index pointing at the old machine code. Nor does it notice a
    change in any file but that of `function` itself, so the checksum covers all the hot path's source.
    """

    def __init__(self, function: Function) -> None:
        import numba

        self.root: str = numba.config.CACHE_DIR  # NUMBA_CACHE_DIR, for a process that is to share the files
        try:
            self.dispatcher = numba.njit(cache=True, **OPTIONS)(function)
        except RuntimeError:  # None of numba's folders is writable.
            usual, self.root = self.root, _temporary_folder()
            numba.config.CACHE_DIR = self.root
            try:
                self.dispatcher = numba.njit(cache=True, **OPTIONS)(function)
            finally:
                numba.config.CACHE_DIR = usual
        self.folder = Path(self.dispatcher.stats.cache_path)
        # numba names the files after the module and the function.
        self._stem = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}"
        self._version = f"{numba.__version__} {_source_digest()}"
        self._checksum = self.folder / f"{self._stem}.sha256"

    def _files(self) -> list[Path]:
        return sorted(self.folder.glob(f"{self._stem}-*.nb[ic]"))

    def _expected(self) -> bytes:
        return f"{self._version} {_digest(self._files())}".encode()

    def _is_sound(self) -> bool:
        try:
            return self._checksum.read_bytes() == self._expected()
        except OSError:
            return False

    def load(self, signature: tuple[Any, ...]) -> Any:
        """The machine code, if there is any and it is sound."""
        # The public way first imports all of numba's compiler, and BLAS: 45 MB that running never uses.
        load = self.dispatcher._cache._load_overload
        return load(signature, self.dispatcher.targetctx) if self._is_sound() else None

    def compile(self, signature: tuple[Any, ...]) -> Any:
        if not self._is_sound():
            for file in self._files():
                file.unlink(missing_ok=True)
        self.dispatcher.compile(signature)
        code = self.dispatcher.overloads[signature]
        self._save_without_bitcode(signature, code)
        self._checksum.write_bytes(self._expected())
        return code

    def _save_without_bitcode(self, signature: tuple[Any, ...], code: Any) -> None:
        """numba stores it for other compiled functions to inline, and each load would parse it into 13 MB.

        Loading needs only the name of the function that Python calls.
        """
        from llvmlite import binding

        name = code.fndesc.llvm_cpython_wrapper_name
        code.library._shared_module = binding.parse_assembly(f'define void @"{name}"() {{ ret void }}')
        self.dispatcher._cache.save_overload(signature, code)
