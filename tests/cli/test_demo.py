import os
import re
import signal

import psutil
import pytest

from streamdet.errors import InputError
from streamdet.recordings import read
from tests.client.commands import Started, finished
from tests.evaluation.machine import run


def test_it_ends_by_itself_with_the_faults_found_and_no_files_left(tmp_path):
    shown = finished(
        "demo", "--seconds", "0.5", env=os.environ | {"TMPDIR": str(tmp_path)}, cwd=tmp_path
    ).stdout
    assert re.search(r"Live page +http://127\.0\.0\.1:\d+/", shown)
    assert re.search(r"pump-1 .* no alarm", shown)
    assert re.search(r"pump-2 .* change alarm \(on y\) .* after the fault began", shown)
    assert re.search(r"pump-3 .* 10 invalid; sensor alarm \(frozen\)", shown)
    assert re.search(r"of 250 windows were H1 .* 0 false alarms", shown)
    assert not list(tmp_path.iterdir())


def test_sigterm_takes_the_daemon_with_it(tmp_path):
    with Started(tmp_path, "demo", "--seconds", "600") as demo:
        demo.says("has changed")
        (daemon,) = psutil.Process(demo.process.pid).children()
        demo.process.send_signal(signal.SIGTERM)
        demo.process.wait(60)
    assert not daemon.is_running()
    assert "Traceback" not in demo.stderr


def test_it_writes_recordings_but_over_nothing(tmp_path):
    assert "simulated" in run("demo", "--write", tmp_path).stdout
    layout = read(tmp_path / "healthy.csv").layout
    assert (len(layout.channels), layout.rate) == (3, pytest.approx(100))
    with pytest.raises(InputError, match="would be overwritten"):
        run("demo", "--write", tmp_path)
