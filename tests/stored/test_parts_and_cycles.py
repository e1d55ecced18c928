"""Models and state of format 6, checkpoints of format 5 and snapshots of format 4 go on.

`python -m tests.stored.test_parts_and_cycles` wrote them, once, from simulated samples.
"""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest

import streamdet
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.journal import read_events
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.trends import Trends
from tests.daemon.bench import Bench, events
from tests.stored.scenario import noise

STORED = Path(__file__).with_name("6-state")
RATE, STOP = 1000, 8 * 60 + 40
"""The press's daemon is stopped in the middle of its ninth stroke."""


def pump(seed, second_order=0.0):
    """In m/s², at 1,500 rpm."""
    turns = 2 * np.pi * 25 * np.arange(8 * RATE) / RATE
    return (np.sin(turns) + second_order * np.sin(2 * turns) + 0.1 * noise(seed, len(turns))[:, 0])[:, None]


def press(seed, forces):
    """Each stroke takes 40 samples, after 20 at rest."""
    along = np.r_[np.zeros(20), np.sin(np.pi * np.arange(1, 41) / 41)]
    strokes = np.concatenate([np.column_stack([force * along**2, 10 * along]) for force in [*forces, 0]])
    return (strokes + 0.05 * noise(seed, len(strokes))[:, :2])[:-40]


TODAY = press("today", [5] * 6 + [7] + [5] * 6)


def store():
    mechanics = {"speed": 1500, "parts": {"vanes": 2}, "acceleration": "m/s2", "rate": RATE}
    for name, model, samples in (
        ("pump", streamdet.fit(pump("healthy"), window=400, **mechanics), pump("worn", 2)[:2000]),
        ("press", streamdet.fit(press("healthy", [5] * 30), trigger=(1, 0.5)), TODAY[:STOP]),
    ):
        (STORED / name).mkdir(parents=True)
        with contextlib.chdir(STORED / name):
            model.save("pump.sdm")
            table, trends = Bench(model, Path(), clip_windows=2), Trends(bool, bool)
            table.send("a", samples)
            trends.limits = Limits()
            trends.add({"a": np.array([1.0, 2.0]).tobytes()}, {"a": np.array([1.0, 4.5]).tobytes()})
            table.store.write(Changes(trends=trends.due(True)), table.limits)
            table.stop()


@pytest.fixture
def restarted(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / request.param, tmp_path / "state"))
    table = Bench(streamdet.load("pump.sdm"), Path())
    yield table
    table.stop()


@pytest.mark.parametrize("restarted", ["pump"], indirect=True)
def test_the_part_and_the_velocity_go_on(restarted):
    trends = Trends(bool, bool)
    trends.resume(restarted.store.load().trends)
    assert trends.velocities("a")["high"].tolist() == [4.5]
    stored = read_events(Path())[0], restarted.streams()["a"].alarms[0]
    restarted.send("b", pump("later", 2))
    for alarm in (*stored, restarted.streams()["b"].alarms[0]):
        first, *_, last = alarm.findings
        assert (first.part, round(first.order, 1), last.kind) == ("vanes", 2, "velocity")
        assert last.value == pytest.approx(1000 / (2 * np.pi * 25), rel=0.05)


@pytest.mark.parametrize("restarted", ["press"], indirect=True)
def test_the_unfinished_cycle_and_its_open_alarm_go_on(restarted):
    (raised,) = read_events(Path())
    found = events(restarted.send("a", TODAY[STOP:]))
    assert [(each.end // 60, each.decision) for each in found] == [(stroke, "H0") for stroke in range(9, 14)]
    assert [each.id for each in read_events(Path()) if each.state == "cleared"] == [raised.id]


if __name__ == "__main__":
    store()
