"""What every test run does first, so that tests can run side by side and their processes start quickly."""

import compileall
import os
import subprocess
import sys

# The cores are shared among the tests. A library's spare threads would only spin.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")


def pytest_sessionstart(session):
    """Compile once, before pytest-xdist starts its workers, rather than in each process that needs it."""
    if hasattr(session.config, "workerinput") or session.config.option.collectonly:
        return
    # Where PYTHONDONTWRITEBYTECODE is set, each of the hundreds of commands would parse the package again.
    for package in ("streamdet", "plugins"):
        compileall.compile_dir(session.config.rootpath / package, quiet=2)
    subprocess.run([sys.executable, "-P", "-m", "streamdet.engine.warm"], check=True)
