"""What release 0.1.0 left behind, by `scenario.py`, goes on as it did under that release."""

import json
import pkgutil
import shutil
from pathlib import Path

import numpy as np
import pytest

import streamdet
from streamdet.daemon.journal import load_clip, read_events
from streamdet.daemon.storage.baselines import read_baseline
from streamdet.recordings import read
from streamdet.streams.stream import Stream
from streamdet.wire import Message, decode, encode
from tests.stored import scenario
from tests.stored.scenario import BASELINE, STOP, noise

RELEASE = Path(__file__).with_name("0.1.0")
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))
    return Path.cwd()


def assert_same(found, expected):
    """Statistics may differ in their last digits from one processor to another."""
    assert found == {
        stream: [[*exact, value and pytest.approx(value, rel=1e-3, abs=1e-3)] for *exact, value in rows]
        for stream, rows in expected.items()
    }


@pytest.mark.parametrize("workers", [1, 2])
def test_streams_alarms_and_a_learned_model_go_on(folder, workers):
    daemon = scenario.daemon_in(folder)
    daemon.options = ["--workers", workers]
    with daemon:
        assert daemon.metric("open_alarms") == 2
        found = scenario.go_on(daemon)
        metric = daemon.metrics()
    assert_same(found["decisions"], EXPECTED["decisions"])
    assert_same(found["journal"], EXPECTED["journal"])
    assert metric("messages_total", outcome="duplicate") == len(scenario.DECIDING)
    assert metric("storage_errors_total") == metric("gaps_total") == metric("fits_total") == 0


def test_the_clips_open(folder):
    raised = [event for event in read_events(folder / "state", "pump-worn") if event.state == "raised"]
    for alarm, (start, end) in zip(raised, [(100, 200), (400, 500)], strict=True):
        clip = load_clip(folder / "state", alarm.id)
        np.testing.assert_array_equal(clip.samples, scenario.samples("pump-worn")[start:end])
        assert streamdet.load(clip.model).fingerprint == alarm.model


def test_an_unfinished_baseline_is_finished(folder):
    baseline = noise("baseline", BASELINE)
    with scenario.daemon_in(folder) as daemon:
        push = daemon.socket()
        push.send(encode(Message("fan-learning", baseline[STOP:-1])))
        daemon.wait_for_metric("samples_total", BASELINE - STOP - 1)
        daemon.stop()
        stretches = read_baseline(daemon.state, "fan-learning")
        assert [part.tolist() for part in stretches] == [baseline[:300].tolist(), baseline[300:-1].tolist()]
        daemon.start().socket().send(encode(Message("fan-learning", baseline[-1:])))
        assert daemon.wait_for_log("learned")["stream"] == "fan-learning"


def test_the_recording_opens():
    recording, samples = read(RELEASE / "recording.csv"), noise("baseline", STOP)
    assert [part.tolist() for part in recording.arrays] == [samples[:300].tolist(), samples[300:].tolist()]
    assert recording.layout.channels == ("x", "=y", "Längs")
    assert recording.layout.rate == pytest.approx(100, rel=1e-3)


def test_the_keyed_state_of_a_flink_stream_goes_on():
    stream = Stream("pump-worn", streamdet.load(RELEASE / "pump.sdm"))
    assert stream.restore((RELEASE / "flink.state").read_bytes(), now=0) == []
    events = stream.receive(decode(scenario.message("pump-worn", 1)), now=0).events
    assert_same(scenario.facts(events), EXPECTED["flink"])


@pytest.mark.parametrize("name", (RELEASE / "names.txt").read_text().split())
def test_a_name_that_its_manual_shows_still_imports(name):
    assert pkgutil.resolve_name(name) is not None
