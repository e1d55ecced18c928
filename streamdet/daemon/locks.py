"""Locks on files, which the system releases when their holder ends, however it ends.

A lock file is never removed. A process that had opened it just before would go on to lock a file without a
name, while another made and locked a new one.
"""

import fcntl
import os
from pathlib import Path
from typing import BinaryIO

from streamdet.errors import InputError


def lock(path: Path, if_held: str) -> BinaryIO:
    """Hold `path` until the result is closed. If another holds it, raise `InputError(if_held)`."""
    file = os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise InputError(if_held) from None
    return file


def is_locked(file: BinaryIO) -> bool:
    """Whether `lock` holds this open file. Until it is closed, this keeps out `lock`, but no other asker."""
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False
