"""Compiling in a process of its own, which nobody waits for and whose memory is given back."""

import logging
import os
import subprocess
import sys
from typing import IO

from streamdet.compiling.cache import CachedFunction

STARTED_FOR_ANOTHER = "--background"  # the argument by which the process knows that it holds the lock
_started: dict[str, subprocess.Popen[bytes] | None] = {}  # by program; None once it has failed


def lock(cached: CachedFunction, wait: bool) -> IO[bytes]:
    """One process compiles at a time, while this file is open. Raises `BlockingIOError` rather than wait."""
    file = (cached.folder / "streamdet.lock").open("ab")
    if os.name == "posix":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError:
            file.close()
            raise
    return file


def give_up(program: str, cause: object) -> None:
    _started[program] = None
    logging.getLogger("streamdet").warning(
        "compiling failed (%s), so deciding is several hundred times slower: "
        "`python -m %s` shows why, and needs 400 MB of memory and a writable NUMBA_CACHE_DIR",
        cause,
        program,
    )


def see_to(cached: CachedFunction, program: str) -> None:
    """Start the module `program`, unless some process is compiling already or it has been tried."""
    if program in _started:
        if (process := _started[program]) and process.returncode is not None:
            # It had ended before the caller looked in the cache, and found nothing.
            give_up(program, f"exit status {process.returncode}")
        elif process:
            process.poll()
        return
    settings = {"NUMBA_CACHE_DIR": cached.root, "PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        with lock(cached, wait=False) as held:
            # With a session of its own, it outlives a short command, and the next one finds its work.
            _started[program] = subprocess.Popen(
                [sys.executable, "-P", "-m", program, STARTED_FOR_ANOTHER],
                stdin=held,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | settings,
                start_new_session=True,
            )
    except BlockingIOError:
        return
    except OSError as error:
        return give_up(program, error)
    logging.getLogger("streamdet").info("compiling in the background; deciding is slow until that ends")
