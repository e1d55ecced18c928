"""Plugins of a package outside the tree, found by its entry points."""

import pytest

from tests.daemon.harness import Daemon, wait_for
from tests.daemon.signals import WINDOW, episode

PACKAGE = """
import json, pathlib, threading

class Notebook:
    def __init__(self, path):
        self.path = pathlib.Path(path)
    def send(self, event):
        with self.path.open("a") as file:
            print(event.stream, event.state, file=file)
    def close(self):
        self.path.with_suffix(".closed").touch()

class Broken:
    def send(self, event):
        raise SystemExit("no route")
    def close(self):
        raise OSError

class Stuck(Broken):
    def send(self, event):
        threading.Event().wait()

class Flaky:
    failed = False
    def run(self, deliver, stopping):
        if not self.failed:
            self.failed = True
            raise ConnectionError("not yet")
        for index in range(200):
            deliver(json.dumps({"stream": "fed", "samples": [[index % 3 - 1, 0.5, -index % 2]]}).encode())
        deliver(b"nonsense")
        stopping.wait()
"""
ENTRY_POINTS = """
[streamdet.sinks]
notebook = outside:Notebook
broken = outside:Broken
stuck = outside:Stuck
[streamdet.sources]
flaky = outside:Flaky
"""
CONFIG = """
sources = [{{ plugin = "flaky", queue = 3 }}]
sinks = [
    {{ plugin = "broken", topics = ["decision"] }},
    {{ plugin = "stuck", topics = ["decision"], queue = 5 }},
    {{ plugin = "notebook", match = "pump*", options = {{ {option} = "{path}" }} }},
]
"""


@pytest.fixture
def outside(tmp_path):
    (metadata := tmp_path / "site" / "outside-1.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    (metadata.parent / "outside.py").write_text(PACKAGE)
    return {"PYTHONPATH": str(metadata.parent)}


def test_failing_and_stuck_plugins_stop_neither_detection_nor_each_other(outside, model_file, tmp_path):
    first, second, windows = tmp_path / "first.txt", tmp_path / "second.txt", 100 + 200 // WINDOW
    with Daemon(tmp_path, model_file, CONFIG.format(option="path", path=first), env=outside) as daemon:
        with daemon.sender() as sender:
            sender.send("fan", episode())
            sender.send("pump", episode())
        daemon.wait_for_metric("plugin_events_total", windows, plugin="broken", outcome="failed")
        daemon.wait_for_metric("rejected_total", 1)
        wait_for(lambda: first.exists() and first.read_text() == "pump raised\npump cleared\n")
        metric = daemon.metrics()
        assert metric("decisions_total") == windows
        assert metric("plugin_events_total", plugin="flaky", outcome="failed") == 1
        assert (
            metric("plugin_events_total", plugin="stuck") + metric("plugin_queued", plugin="stuck")
            == windows - 1
        )

        daemon.config.write_text(CONFIG.format(option="paht", path=second))
        assert not daemon.reload()
        assert "sinks[2] (notebook)" in daemon.logs("reload_failed")[0]["message"]
        daemon.config.write_text(CONFIG.format(option="path", path=second))
        assert daemon.reload()
        wait_for(first.with_suffix(".closed").exists)
        assert daemon.metric("plugin_events_total", plugin="flaky", outcome="delivered") == 201
        assert daemon.stop() == 0
    assert second.with_suffix(".closed").exists()
