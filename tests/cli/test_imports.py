"""A command imports only what it uses, so that it starts quickly and runs in an install that only serves."""

import subprocess
import sys

import pytest

FILE_READERS = ("clevercsv", "nptdms", "pyarrow", "python_calamine", "scipy")
# What each command imports when it runs, apart from its own module.
SERVING = """
    cli._board cli._terminal client.address client.board client.demo client.recorder client.simulation
    daemon.control_socket daemon.journal daemon.server recordings.stretches summary wire.keys
"""


def loaded(code):
    report = f"import sys\nprint(*sorted(sys.modules.keys() & {set(FILE_READERS)}))"
    done = subprocess.run([sys.executable, "-c", f"{code}\n{report}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1].split()


def test_serving_needs_no_file_reader():
    modules = ", ".join(f"streamdet.{name}" for name in SERVING.split())
    assert loaded(f"import streamdet.cli, {modules}; streamdet.cli._application()") == []


@pytest.mark.parametrize("name", ["Reader", "read"])
def test_the_reader_is_loaded_on_first_use(name):
    assert "pyarrow" in loaded(f"from streamdet.recordings import {name}")
