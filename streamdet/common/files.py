"""Writing a file so that neither a slip of the user nor a power cut destroys what was there."""

import os
import secrets
from pathlib import Path

from streamdet.errors import InputError


def check_replaceable(path: Path, mark: bytes, kind: str) -> None:
    """Refuse a file that has content, unless a `mark` near its start shows it to be earlier output."""
    if path.is_file():
        with path.open("rb") as file:
            if (head := file.read(1024)) and mark not in head:
                raise InputError(f"{path} is no earlier {kind}, and would be overwritten: give another name")


def write_atomically(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Replace `path` with `content`. The umask applies to `mode`."""
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with os.fdopen(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
