"""The install that only serves, with and without numba.

This needs pip's index, so `make test-serving` runs it and `make test` does not. deploy/try-aarch64.sh makes
the environments itself, and gives their folder as `STREAMDET_VENVS` and their processor as
`STREAMDET_MACHINE`.
"""

import itertools
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import install
from streamdet.client.simulation import pump
from streamdet.daemon.journal import read_events
from tests.client.commands import ROOT, at, pump_file, pump_model, server
from tests.daemon.harness import PATIENCE, Daemon, collect, free_port, wait_for

GIVEN = os.environ.get("STREAMDET_VENVS")
INSTALLS = {"serving": install.SERVING, "serving-without-numba": install.SERVING_WITHOUT_NUMBA}

CLIENT = """
import json, sys
import numpy as np
import streamdet

samples = np.load("samples.npy")
offline = streamdet.load("pump.sdm").detector().push(samples)
with streamdet.Subscriber(sys.argv[2]) as subscriber, streamdet.Sender(*sys.argv[1:]) as sender:
    assert subscriber.wait(600)
    sender.send("pump", samples)
    live = []
    while len(live) < len(offline):
        if hasattr(event := subscriber.receive(600), "statistic") and hasattr(event, "decision"):
            live.append(event)
print(json.dumps([[(each.decision, each.statistic) for each in side] for side in (offline, live)]))
"""


class Venv:
    def __init__(self, folder, requirement):
        self.folder, self.requirement, self.python = folder, requirement, folder / "bin" / "python"
        self.command = [self.python, folder / "bin" / "streamdet"]
        self.megabytes = install.megabytes(folder)

    def run(self, *arguments, status=0):
        command = map(str, arguments)
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    def streamdet(self, *arguments, status=0):
        return self.run(*self.command, *arguments, status=status)


@pytest.fixture(scope="module", params=INSTALLS)
def venv(request, tmp_path_factory):
    folder = Path(GIVEN or tmp_path_factory.mktemp("venvs"), request.param)
    if not GIVEN:
        install.install(INSTALLS[request.param], folder)
    made = Venv(folder, INSTALLS[request.param])
    # With numba it is the machine code that is to be tried. The other install tries the plain code.
    subprocess.run([made.python, "-P", "-m", "streamdet.engine.warm"], check=True)
    return made


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def test_it_is_small_and_consistent(venv):
    assert venv.megabytes <= install.MOST_MEGABYTES[venv.requirement]
    assert "No broken" in venv.run(sys.executable, "-m", "pip", "--python", venv.python, "check")
    code = (
        "import platform, streamdet.compiling.jit as j; print(j.__file__, j.available(), platform.machine())"
    )
    path, has_numba, machine = venv.run(venv.python, "-c", code).split()
    assert Path(path).is_relative_to(venv.folder)
    assert has_numba == str("numba" in venv.requirement)
    assert machine == os.environ.get("STREAMDET_MACHINE", platform.machine())


def test_it_has_every_file_of_the_package(venv):
    def files(folder):
        found = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(folder) for path in found}

    [site] = venv.folder.glob("lib/*/site-packages")
    assert files(site / "streamdet") == files(ROOT / "streamdet")
    assert files(site / "streamdet_plugins") == files(ROOT / "plugins")


def test_it_serves_a_model_and_raises_the_alarm(venv, tmp_path):
    samples = np.concatenate([pump(1000, 1), pump(3000, 2, imbalance=1)])
    np.save("samples.npy", samples)
    with Daemon(tmp_path, pump_file(tmp_path), python=venv.python) as daemon:
        offline, live = json.loads(venv.run(venv.python, "-c", CLIENT, daemon.ingest, daemon.publish))
        expected = pump_model().detector().push(samples)
        for decided in (offline, live):
            assert [each[0] for each in decided] == [each.decision for each in expected]
            assert [each[1] for each in decided] == pytest.approx([e.statistic for e in expected], rel=1e-3)
        wait_for(lambda: read_events(daemon.state), "the alarm")
        state = ["--state", daemon.state]
        alarm = json.loads(venv.streamdet("events", "--json", *state).splitlines()[0])
        assert (alarm["stream"], alarm["state"], alarm["onset"]) == ("pump", "raised", 1000)
        assert alarm["id"] in venv.streamdet("watch", "--for", "3s", *at(daemon))
        assert "pump" in daemon.get("/")
        assert daemon.metric("stream_alarm", stream="pump") == 1

        venv.streamdet("acknowledge", alarm["id"], *state)
        venv.streamdet("silence", "pump", "--for", "1h", *state)
        assert len(venv.streamdet("events", "--actions", "--json", *state).splitlines()) == 2
        venv.streamdet("accept", alarm["id"], "--fault", "imbalance", *state)
        venv.streamdet("accept", "--stream", "pump", "--since", "1h", "--normal", "loaded", "--yes", *state)
        (taught,) = daemon.state.glob(f"lessons/{daemon.status()['streams'][0]['model']}-*.sdm")
        assert re.search(
            "'imbalance' as a fault.*'loaded' as normal", venv.streamdet("inspect", taught), re.DOTALL
        )

        record = [*venv.command, "record", "fan", "-o", "fan.csv", "--samples", 3000, *at(daemon)]
        with server(*record, log=tmp_path / "record.log") as recorder:
            sender, seeds = daemon.sender(), itertools.count()
            wait_for(lambda: sender.send("fan", pump(100, next(seeds))) or recorder.poll() is not None)
        assert recorder.returncode == 0, (tmp_path / "record.log").read_text()
        assert len((tmp_path / "fan.csv").read_text().splitlines()) >= 3000
        assert daemon.stop() == 0


def test_it_learns_in_place_with_any_options(venv, tmp_path):
    rules = {
        "plain": "",
        "auto": 'window = "auto"',
        "cusum": 'cusum = true, false_alarm_every = "1h", rate = 100',
        "raw": 'features = "raw", max_reference = 64, hop = 50, alpha = 0.02, seed = 1',
    }
    config = "".join(
        f'[[streams]]\nmatch = "{name}"\nlearn = 10000\nfit = {{ {options} }}\n'
        for name, options in rules.items()
    )
    with Daemon(tmp_path, config=config, python=venv.python) as daemon:
        sender, subscriber = daemon.sender(), daemon.subscriber(topics=["alarm"])
        for name in rules:
            sender.send(name, pump(10_000, 0))
        daemon.wait_for_log("learned", len(rules))
        for name in rules:
            sender.send(name, pump(4000, 1, imbalance=3))
            collect(subscriber, lambda alarm, name=name: alarm.stream == name)
        assert not daemon.logs("fit_failed")
        venv.streamdet("relearn", "plain", "--state", daemon.state)
        assert "learning" in [stream["state"] for stream in daemon.status()["streams"]]


def test_the_other_commands_of_a_device_work(venv, tmp_path):
    assert "serve" in venv.streamdet("--help")
    venv.streamdet("keygen", "sensor")
    assert (tmp_path / "sensor.pub").exists()
    assert "pump-2: change alarm" in venv.streamdet("demo", "--seconds", "0.5")
    (tmp_path / "plugins.toml").write_text(
        f'[[sources]]\nplugin = "http"\noptions = {{ port = {free_port()} }}\n'
        f'[[sinks]]\nplugin = "mqtt"\noptions = {{ port = {free_port()} }}\n'
    )
    assert "is good" in venv.streamdet("serve", pump_file(tmp_path), "--config", "plugins.toml", "--check")


def test_a_command_that_reads_files_says_what_to_install(venv, tmp_path):
    np.savetxt("healthy.csv", pump(3000, 0), delimiter=",")
    model = pump_file(tmp_path)
    for command in (
        ["fit", "-o", "new.sdm"],
        ["detect", model],
        ["evaluate", model],
        ["send", "--ingest", "ipc://in", "--publish", "ipc://out"],
    ):
        said = venv.streamdet(*command, "healthy.csv", status=1)
        assert re.fullmatch(r"streamdet: this needs the package \w+, .* -m pip install \.`.*\n", said)
