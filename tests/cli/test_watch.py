import os
import pty
import re
import signal
import subprocess

import numpy as np
import pytest

from streamdet.client.simulation import pump
from streamdet.wire import DeliveryError
from tests.client.commands import Started, at, command, nowhere, pump_file, pump_model
from tests.daemon.harness import Daemon
from tests.machine import run

EPISODE = np.concatenate([pump(500, 1), pump(500, 2, imbalance=1)])


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watch")
    with Daemon(folder, pump_file(folder)) as running:
        yield running


def test_a_pipe_gets_json_lines_of_the_named_streams(daemon, tmp_path):
    with Started(tmp_path, "watch", "pump1", *at(daemon)) as watch:
        watch.says("watching")
        with daemon.sender() as sender:
            sender.send("pump10", EPISODE)
            sender.send("pump1", EPISODE)
        # An alarm is announced once it is stored, which may be after later decisions.
        watch.says('"event":"alarm"')
        watch.says('"end":1000')
        watch.process.send_signal(signal.SIGTERM)
        watch.ends()
    events = watch.events()
    assert {event["stream"] for event in events} == {"pump1"}
    assert [event["statistic"] for event in events if event["event"] == "decision"] == [
        decision.statistic for decision in pump_model().detector().push(EPISODE)
    ]
    assert [event["state"] for event in events if event["event"] == "alarm"] == ["raised"]


def test_a_late_watcher_learns_of_an_open_alarm(daemon, tmp_path):
    with daemon.sender() as sender:
        sender.send("late", EPISODE)
    with Started(tmp_path, "watch", "late", "--alarms", *at(daemon)) as watch:
        watch.says('"raised"')
        watch.process.send_signal(signal.SIGTERM)
        watch.ends()
    assert watch.events()[0]["alarm"]["channels"][0] == "y"


def test_a_terminal_gets_a_live_view_in_which_names_stay_text(daemon):
    name, shown = "[red]x[/]", b""
    ours, theirs = pty.openpty()
    arguments = command("watch", name, "--for", "1min", *at(daemon))
    with subprocess.Popen(
        arguments, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as watch:
        os.close(theirs)
        while b"watching" not in shown:
            shown += os.read(ours, 4096)
        with daemon.sender() as sender:
            sender.send(name, EPISODE)
        while b"ALARM" not in shown:
            shown += os.read(ours, 4096)
        watch.terminate()
        while b"\x1b[?25h" not in shown:  # The cursor comes back at the end.
            shown += os.read(ours, 4096)
    os.close(ours)
    text = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", shown.decode())
    assert watch.returncode == 0
    assert re.search(r"\[red\]x\[/\] +H1 +[▁-█]{10} .* 5/10 +ALARM", text)
    assert f"{name}: change alarm raised: y" in text


def test_with_no_daemon_a_limited_watch_fails():
    with nowhere() as place, pytest.raises(DeliveryError, match="no daemon answered"):
        run("watch", "--for", "0.1s", *at(place))
