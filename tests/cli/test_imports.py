"""A command imports only what it uses, so that it starts quickly and runs in an install that only serves."""

import subprocess
import sys

import pandas as pd

from tests.client.commands import finished
from tests.machine import healthy, save, save_model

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


def test_a_parquet_file_with_nanoseconds_is_read(tmp_path):
    times = pd.date_range("2024-01-01 00:00:00.000000123", periods=200, freq="20ms", unit="ns")
    pd.DataFrame(healthy(200), times, list("xyz")).to_parquet(tmp_path / "a.parquet")
    assert "200 samples" in finished("detect", save_model(tmp_path / "m.sdm"), tmp_path / "a.parquet").stderr
