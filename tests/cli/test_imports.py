"""A command imports only what it uses, so that it starts quickly and runs in an install that only serves."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tests.machine import healthy, save

FILE_READERS = ("clevercsv", "nptdms", "pyarrow", "python_calamine", "scipy")
# What each command imports when it runs, apart from its own module.
SERVING = """
    cli._board cli._terminal client.address client.board client.demo client.recorder client.simulation
    daemon.control_socket daemon.journal daemon.server recordings.stretches report.summary wire.keys
"""


def loaded(code):
    report = f"import sys\nprint(*sorted(sys.modules.keys() & {set(FILE_READERS)}))"
    done = subprocess.run([sys.executable, "-c", f"{code}\n{report}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1].split()


def test_serving_needs_no_file_reader():
    modules = ", ".join(f"streamdet.{name}" for name in SERVING.split())
    assert loaded(f"import streamdet.cli, {modules}; streamdet.cli._application()") == []


def test_a_plain_csv_needs_only_pyarrow(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1.5,2.5\n3.5,0.5\n")
    assert loaded(f"from streamdet.recordings import read; read({str(tmp_path / 'a.csv')!r})") == ["pyarrow"]


def test_a_command_leaves_pandas_alone_though_a_plugin_may_import_it(tmp_path):
    words = ["fit", str(save(tmp_path / "a.csv", healthy(1000))), "-o", str(tmp_path / "m.sdm")]
    code = f"""
import sys
from streamdet.cli import _application
_application()({words}, standalone_mode=False)
assert "pandas" not in sys.modules
import pandas
"""
    assert "pyarrow" in loaded(code)


def test_nanoseconds_are_read_without_pandas(tmp_path):
    steps = np.arange(200) * 20_000_000 + 123
    dates, axes = steps + 1_704_067_200 * 10**9, dict(zip("xyz", healthy(200).T, strict=True))
    clocks = {
        "plain": pa.array(dates, pa.timestamp("ns")),
        "zoned": pa.array(dates, pa.timestamp("ns", "Europe/Berlin")),
        "offset": pa.array(dates, pa.timestamp("ns", "+01:00")),
        "duration": pa.array(steps, pa.duration("ns")),
        "time_of_day": pa.array(steps, pa.time64("ns")),
    }
    for name, clock in clocks.items():
        beside = {
            "visits": pa.ListArray.from_arrays(np.arange(201), clock),
            "last": pa.StructArray.from_arrays([clock], ["seen"]),
        }
        pyarrow.parquet.write_table(pa.table({"time": clock} | axes | beside), tmp_path / f"{name}.parquet")
    np.savez(tmp_path / "dates.npz", time=dates.astype("datetime64[ns]"), **axes)
    np.savez(tmp_path / "duration.npz", time=steps.astype("timedelta64[ns]"), **axes)
    code = f"""
import pathlib, sys
from streamdet.cli._reading import load_readers
load_readers()
from streamdet.recordings import read
for path in pathlib.Path({str(tmp_path)!r}).iterdir():
    recording = read(path)
    assert (recording.layout.rate, recording.arrays[0].shape) == (50, (200, 3)), path
assert "pandas" not in sys.modules
"""
    assert "pyarrow" in loaded(code)
