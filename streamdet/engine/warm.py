"""Compiling ahead of time. `python -m streamdet.engine.warm` fills numba's cache."""

import functools
import subprocess
import sys

from streamdet import jit
from streamdet.engine.rows import ROWS
from streamdet.engine.step import ADVANCE

_ROUTINES = (ADVANCE, ROWS)


@functools.cache
def warm_up() -> None:
    """Load the machine code. A child compiles any that is missing, as compiling holds on to 150 MB."""
    if jit.available() and any(each.can_be_cached and not each.cached() for each in _ROUTINES):
        subprocess.run([sys.executable, "-P", "-m", __name__], stdin=subprocess.DEVNULL, check=False)
    _load()


def _load() -> None:
    for routine in _ROUTINES:
        routine.get()


if __name__ == "__main__":
    _load()
