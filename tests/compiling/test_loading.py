"""Loading machine code must not cost the memory and the time of the compiler."""

import subprocess
import sys

import pytest

from streamdet.compiling import jit
from streamdet.engine.warm import compile_now

LOAD = """
import sys
from streamdet.engine.warm import _ROUTINES
assert all([routine.prepare() for routine in _ROUTINES])
print(*sys.modules)
"""


@pytest.mark.skipif(not jit.available(), reason="numba is absent or switched off")
def test_no_routine_imports_numbas_array_mathematics():
    """One use of an array's `sum` is enough for that, and it brings SciPy's linear algebra with it."""
    compile_now()
    modules = subprocess.check_output([sys.executable, "-c", LOAD], text=True).split()
    assert not {"numba.np.arraymath", "scipy.linalg"}.intersection(modules)
