"""Compile the engine, and then the loops of findings, so that no two compilers run at once."""

import contextlib
import sys

from streamdet.compiling import background, jit
from streamdet.detection.findings import loops
from streamdet.engine.warm import compile_now

if __name__ == "__main__" and jit.available():
    compile_now()
    is_locked = background.STARTED_FOR_ANOTHER in sys.argv
    with contextlib.nullcontext() if is_locked else background.lock(loops.rank_views.cached, wait=True):
        for routine in (
            loops.rank_views,
            loops.blame_channels,
            loops.find_peaks,
            loops.keep_excess,
            loops.kurtosis,
            loops.write_powers,
            loops.centre_and_taper,
        ):
            routine.compile()
