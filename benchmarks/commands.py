"""The commands as a user meets them: start-up, the first run on a machine, and inputs of two sizes.

python -m benchmarks.commands [PART...]
"""

import contextlib
import os
import pty
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import streamdet
from benchmarks import files
from benchmarks.timing import format_duration, table
from streamdet.daemon.journal import read_events
from streamdet.daemon.storage.database import FILE
from tests.daemon.harness import Daemon, free_port

_SIZES = (10**5, 10**6)
# Runs the command, and then reports its own peak memory. `getrusage` would give this process's, if larger.
_MEASURED = """
import atexit, sys
from streamdet.cli import main
peak = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def _measure(*arguments, stdout=subprocess.DEVNULL, **environment):
    """The CPU time and the peak memory of one command."""
    command, before = [sys.executable, "-c", _MEASURED, *map(str, arguments)], _children_seconds()
    done = subprocess.run(
        command, env=os.environ | environment, stdout=stdout, stderr=subprocess.PIPE, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    peak = int(done.stderr.split()[-1]) * 1024
    return f"{format_duration(_children_seconds() - before)}, {peak / 1e6:.0f} MB"


def _children_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


@contextlib.contextmanager
def _terminal():
    """A terminal that shows nothing, for a command to write to."""
    screen, device = pty.openpty()

    def discard():
        with contextlib.suppress(OSError):
            while os.read(screen, 1 << 16):
                pass
        os.close(screen)

    threading.Thread(target=discard, daemon=True).start()
    with os.fdopen(device, "wb") as file:
        yield file


def _model(folder, name="model.sdm", **options):
    samples = files.machine(30_000, seed=1)[files.CHANNELS].to_numpy()
    streamdet.fit(samples, window=100, rate=files.RATE, channels=files.CHANNELS, **options).save(
        folder / name
    )
    return folder / name


def _faulty(folder, count):
    """A labelled recording, with a fault in every 10,000 rows."""
    return files.write(folder, "plain.csv", files.machine(count, faults=count // 10_000))


def _starting(folder):
    model, small = _model(folder), files.write(folder, "plain.csv", files.machine(3000))
    yield "`--help`", _measure("--help")
    yield "`fit`, 3,000 rows", _measure("fit", small, "-o", folder / "small.sdm")
    yield "`detect`, 3,000 rows", _measure("detect", model, small)
    yield "`detect`, 3,000 rows, numba off", _measure("detect", model, small, STREAMDET_NUMBA="0")


def _fitting(folder):
    for title, name, sizes in (("CSV", "plain.csv", _SIZES), ("long table", "long.csv", (10**6, 10**7))):
        paths = [files.write(folder, name, files.machine(count)) for count in sizes]
        model, size = folder / "fitted.sdm", f"{sizes[0]:,} rows"
        yield f"`fit`, {title}", size, *(_measure("fit", path, "-o", model) for path in paths)
        yield f"`detect`, {title}", size, *(_measure("detect", model, path) for path in paths)


def _formats(folder):
    model = _model(folder)
    for title, name in (
        ("gzip", "plain.csv.gz"),
        ("local times", "local.csv"),
        ("folder of captures", "captures"),
        ("JSON Lines", "flat.jsonl"),
        ("Parquet", "plain.parquet"),
        ("workbook", "plain.xlsx"),
        ("WAV", "plain.wav"),
        ("TDMS", "plain.tdms"),
        ("MATLAB", "plain.mat"),
        ("`.npy`", "plain.npy"),
    ):
        sizes = [count // 10 for count in _SIZES] if title == "workbook" else _SIZES
        paths = (files.write(folder, name, files.machine(count)) for count in sizes)
        yield f"`detect`, {title}", f"{sizes[0]:,} rows", *(_measure("detect", model, path) for path in paths)


def _inspecting(folder):
    def inspect(channels):
        streamdet.fit(np.random.default_rng(0).normal(size=(3000, channels))).save(folder / "wide.sdm")
        return _measure("inspect", folder / "wide.sdm")

    yield "`inspect`", "30 channels", inspect(30), inspect(300)


def _replaying(folder):
    model, overlapping = _model(folder), _model(folder, "overlapping.sdm", hop=5)
    paths, size = [_faulty(folder, count) for count in _SIZES], f"{_SIZES[0]:,} rows"
    saved = "--report", folder / "report.html", "--export", folder / "tables"
    for title, command, fitted, options in (
        ("`detect --alarms`, a fault in every 10,000 rows", "detect", model, ["--alarms"]),
        ("`detect --json`, hop 5", "detect", overlapping, []),
        ("`detect --table`, hop 5", "detect", overlapping, ["--table"]),
        ("`evaluate --report --export`", "evaluate", model, saved),
        ("`evaluate --report --export`, hop 5", "evaluate", overlapping, saved),
    ):
        yield title, size, *(_measure(command, fitted, path, *options) for path in paths)


def _recording(folder):
    def record(count):
        ingest, publish = (f"tcp://127.0.0.1:{free_port()}" for _ in range(2))

        def send():
            with streamdet.Sender(ingest, publish, timeout=120) as sender:
                for part in files.machine(count)[files.CHANNELS].iter_slices(1000):
                    sender.send("pump", part.to_numpy(), rate=files.RATE)

        sending = threading.Thread(target=send)
        sending.start()
        output = folder / f"recorded{count}.csv"
        figures = _measure(
            "record", "-o", output, "--samples", count, "--ingest", ingest, "--publish", publish
        )
        sending.join()
        return figures

    yield "`record`", f"{_SIZES[0]:,} rows", *map(record, _SIZES)


def _fill_journal(state, count):
    """Copy the journal's first event under new ids, until it has `count`."""
    with contextlib.closing(sqlite3.connect(state / FILE)) as database, database:
        [(have,)] = database.execute("SELECT count(*) FROM journal")
        database.executemany(
            "INSERT INTO journal (id, state, stream, time, event) "
            "SELECT ?1, state, stream, time, replace(event, id, ?1) FROM journal ORDER BY number LIMIT 1",
            ([f"{number:016x}"] for number in range(have, count)),
        )


def _with_daemon(folder):
    with Daemon(folder, _model(folder)) as daemon:
        at, state = ("--ingest", daemon.ingest, "--publish", daemon.publish), ("--state", daemon.state)
        yield "`send`", f"{_SIZES[0]:,} rows", *(_measure("send", _faulty(folder, n), *at) for n in _SIZES)
        ids = [event.id for event in read_events(daemon.state) if event.is_new]
    figures = []
    for count in (1, 10):
        shutil.rmtree(daemon.state / "lessons", ignore_errors=True)
        figures.append(_measure("accept", *ids[:count], "--fault", "imbalance", *state))
    yield "`accept`", "1 alarm", *figures
    as_json, as_table = [], []
    for count in (10**4, 10**5):
        _fill_journal(daemon.state, count)
        as_json.append(_measure("events", *state))
        with _terminal() as terminal:
            as_table.append(_measure("events", *state, stdout=terminal))
    yield "`events --json`", "10,000 events", *as_json
    yield "`events`, as a table", "10,000 events", *as_table


_PARTS = {
    "fitting": _fitting,
    "formats": _formats,
    "inspecting": _inspecting,
    "replaying": _replaying,
    "recording": _recording,
    "daemon": _with_daemon,
}


def _in_new_folder(*parts):
    for part in parts:
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))


def _wait_for_compiler(**environment):
    subprocess.run([sys.executable, "-m", "streamdet.engine.warm"], env=os.environ | environment, check=True)


def rows():
    """What was timed, against what, the target and the measured figure, for the first run on a machine."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, cache = files.write(folder, "plain.csv", files.machine(3000)), str(folder / "cache")

        def pair():
            start = time.perf_counter()
            _measure("fit", small, "-o", folder / "model.sdm", NUMBA_CACHE_DIR=cache)
            _measure("detect", folder / "model.sdm", small, NUMBA_CACHE_DIR=cache)
            return time.perf_counter() - start

        first = pair()
        _wait_for_compiler(NUMBA_CACHE_DIR=cache)
        later = min(pair() for _ in range(3))
    measured = f"{first / later:.2g} times ({format_duration(first)} against {format_duration(later)})"
    return [("First `fit` and `detect` on a machine", "a later pair", "≤ 2.5 times", measured)]


def commands(parts=("starting", *_PARTS)):
    _wait_for_compiler()
    if "starting" in parts:
        table("Starting", ("Command", "CPU time and peak memory"), _in_new_folder(_starting))
    header = ("Command", "Usual input", "CPU time and peak memory", "At ten times the input")
    table(
        "Commands at two sizes", header, _in_new_folder(*(_PARTS[name] for name in parts if name in _PARTS))
    )


if __name__ == "__main__":
    commands(*[sys.argv[1:]] if sys.argv[1:] else ())
