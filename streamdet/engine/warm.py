"""Compiling ahead of time. `python -m streamdet.engine.warm` ends once the machine code is in the cache."""

import contextlib
import os
import sys

from streamdet.compiling import background, jit
from streamdet.engine import findings
from streamdet.engine.cycles import SCAN, WRITE_PROFILE
from streamdet.engine.describer import ROWS
from streamdet.engine.step import ADVANCE

_ROUTINES = (ADVANCE, ROWS, WRITE_PROFILE, SCAN, *findings.ROUTINES)
_NICENESS = 5  # On a single core, the compiler then takes a quarter of the time that deciding could use.


def compile_now(locked: bool = False) -> None:
    """Wait for a process that is compiling, and then compile whatever is missing."""
    if jit.available():
        with contextlib.nullcontext() if locked else background.lock(ADVANCE.cached, wait=True):
            for routine in _ROUTINES:
                routine.compile()


if __name__ == "__main__":
    for_another = background.STARTED_FOR_ANOTHER in sys.argv
    if for_another and os.name == "posix":
        os.nice(_NICENESS)
    compile_now(locked=for_another)
