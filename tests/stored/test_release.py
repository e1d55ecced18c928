"""What each release left behind, by `scenario.py`, goes on as it did under that release."""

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

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.txt"))
NAMES = sorted({name for release in RELEASES for name in (release / "names.txt").read_text().split()})
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


def expected_of(release):
    return json.loads((release / "expected.json").read_text())


@pytest.fixture
def folder(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "release"))
    return Path.cwd()


def assert_same(found, expected):
    """Statistics may differ in their last digits from one processor to another."""
    assert found == {
        stream: [[*exact, value and pytest.approx(value, rel=1e-3, abs=1e-3)] for *exact, value in rows]
        for stream, rows in expected.items()
    }


@every_release
@pytest.mark.parametrize("workers", [1, 2])
def test_streams_alarms_and_a_learned_model_go_on(release, folder, workers):
    daemon = scenario.daemon_in(folder)
    daemon.options = ["--workers", workers]
    with daemon:
        assert daemon.metric("open_alarms") == 2
        found = scenario.go_on(daemon)
        metric = daemon.metrics()
    assert_same(found["decisions"], expected_of(release)["decisions"])
    assert_same(found["journal"], expected_of(release)["journal"])
    assert metric("messages_total", outcome="duplicate") == len(scenario.DECIDING)
    assert metric("storage_errors_total") == metric("gaps_total") == metric("fits_total") == 0


@every_release
def test_the_clips_open(folder):
    raised = [event for event in read_events(folder / "state", "pump-worn") if event.state == "raised"]
    for alarm, (start, end) in zip(raised, [(100, 200), (400, 500)], strict=True):
        clip = load_clip(folder / "state", alarm.id)
        np.testing.assert_array_equal(clip.samples, scenario.samples("pump-worn")[start:end])
        assert streamdet.load(clip.model).fingerprint == alarm.model


@every_release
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


@every_release
def test_the_recording_opens(release):
    recording, samples = read(release / "recording.csv"), noise("baseline", STOP)
    assert [part.tolist() for part in recording.arrays] == [samples[:300].tolist(), samples[300:].tolist()]
    assert recording.layout.channels == ("x", "=y", "Längs")
    assert recording.layout.rate == pytest.approx(100, rel=1e-3)


@every_release
def test_the_keyed_state_of_a_flink_stream_goes_on(release):
    stream = Stream("pump-worn", streamdet.load(release / "pump.sdm"))
    assert stream.restore((release / "flink.state").read_bytes(), now=0) == []
    events = stream.receive(decode(scenario.message("pump-worn", 1)), now=0).events
    assert_same(scenario.facts(events), expected_of(release)["flink"])


@pytest.mark.parametrize("name", NAMES)
def test_a_name_that_its_manual_shows_still_imports(name):
    assert pkgutil.resolve_name(name) is not None
