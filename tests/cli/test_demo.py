import json
import os
import re
import signal
import urllib.request

import psutil
import pytest

from streamdet.errors import InputError
from streamdet.recordings import read
from tests.client.commands import Started, finished
from tests.daemon.harness import wait_for
from tests.machine import run


def test_it_ends_by_itself_with_the_faults_found_and_no_files_left(tmp_path):
    shown = finished(
        "demo", "--seconds", "0.5", env=os.environ | {"TMPDIR": str(tmp_path)}, cwd=tmp_path
    ).stdout
    assert re.search(r"Live page +http://127\.0\.0\.1:\d+/", shown)
    assert re.search(r"pump-1 .* no alarm", shown)
    assert re.search(r"pump-2: change alarm worsened: y", shown)
    assert re.search(
        r"(?s)notice .* y: the tone at \d.*warning .*danger [^\n]* after the fault began: y", shown
    )
    assert re.search(r"pump-3 .* 10 invalid\n.*stuck at one value", shown)
    assert re.search(r"of 230 windows were H1 .* 0 false alarms", shown)
    assert not list(tmp_path.iterdir())


def test_the_pumps_go_on_after_the_story_until_sigterm_takes_the_daemon_with_it(tmp_path):
    with Started(tmp_path, "demo", "--seconds", "0.5", "--stay") as demo:
        demo.says("go on until Ctrl-C")
        status = re.search(r"http://[^/]+", demo.stdout)[0] + "/status"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        wait_for(lambda: all(each["samples"] > 10_000 for each in json.load(direct.open(status))["streams"]))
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
