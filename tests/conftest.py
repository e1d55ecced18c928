"""What every test run does first, so that tests can run side by side and their processes start quickly."""

import compileall
import os
import subprocess
import sys

import pytest

# These hardly run a detector, so they go first.
_WHILE_COMPILING = (
    "tests/recordings/",
    "tests/wire/",
    "tests/fitting/programs/",
    "tests/compiling/test_jit.py",
)

# The cores are shared among the tests. A library's spare threads would only spin.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")


def pytest_sessionstart(session):
    """Compile once, beside the first tests, rather than in each process that needs it."""
    if hasattr(session.config, "workerinput") or session.config.option.collectonly:
        return
    compiler = subprocess.Popen([sys.executable, "-P", "-m", "streamdet.engine.warm"])
    session.config.add_cleanup(compiler.wait)
    # Where PYTHONDONTWRITEBYTECODE is set, each of the hundreds of commands would parse the package again.
    for package in ("streamdet", "plugins"):
        compileall.compile_dir(session.config.rootpath / package, quiet=2)


def _needs_machine_code(item):
    return not item.nodeid.startswith(_WHILE_COMPILING)


def pytest_collection_modifyitems(items):
    items.sort(key=_needs_machine_code)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    from streamdet.engine.warm import compile_now

    if _needs_machine_code(item):
        compile_now()
