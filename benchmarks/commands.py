"""The commands as a user meets them: start-up, the first run's compilation, and small and large files."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.simulated import autoregressive
from benchmarks.timing import format_duration, table

# Runs the command, and then reports the process's own peak memory.
_MEASURED = """
import atexit, sys
from benchmarks.peers import peak_memory
from streamdet.cli import main
atexit.register(lambda: print(peak_memory(), file=sys.stderr))
main()
"""


def _run(title, arguments, **environment):
    command, start = [sys.executable, "-c", _MEASURED, *arguments.split()], time.perf_counter()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return title, format_duration(time.perf_counter() - start), f"{int(done.stderr.split()[-1]) / 1e6:.0f} MB"


def _rows(folder):
    for name, count in (("small", 3000), ("large", 10**6)):
        samples = autoregressive(np.random.default_rng(0), count, 0.5)
        np.savetxt(folder / f"{name}.csv", samples, "%.5f", ",", header="x,y,z", comments="")
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    fit, detect = (
        f"fit {folder}/{{}}.csv -o {folder}/model.sdm",
        f"detect {folder}/model.sdm {folder}/{{}}.csv",
    )
    yield _run("`--help`", "--help")
    yield _run("`fit`, 3,000 rows, first run on a machine", fit.format("small"), **cache)
    for name, rows in (("small", "3,000"), ("large", "1,000,000")):
        yield _run(f"`fit`, {rows} rows", fit.format(name), **cache)
        yield _run(f"`detect`, {rows} rows", detect.format(name), **cache)
    yield _run("`detect`, 3,000 rows, numba off", detect.format("small"), STREAMDET_NUMBA="0")
    yield _run("`inspect`", f"inspect {folder}/model.sdm")


def commands():
    with tempfile.TemporaryDirectory() as folder:
        table(
            "Commands, on CSV files of 3 channels",
            ("Command", "Wall time", "Peak memory"),
            _rows(Path(folder)),
        )
