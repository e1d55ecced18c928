"""State of format 2 goes on. `python -m tests.stored.test_state` wrote it, once, from simulated samples."""

import shutil
from pathlib import Path

import numpy as np

import streamdet
from streamdet.daemon.storage.changes import Changes, SinkPlace
from streamdet.daemon.storage.database import FILE
from streamdet.daemon.storage.records import Action, StreamControls
from streamdet.report.trend import POINT, window_points
from tests.daemon.bench import Bench, events
from tests.stored.scenario import noise

STORED = Path(__file__).with_name("2-state.db")
MODEL = Path(__file__).with_name("0.1.0") / "pump.sdm"
SILENCE = Action("worn", "silence", 900.0, "page", until=8100.0, note="bearing")
CONTROLS = StreamControls(SILENCE, relearn_after_silence=True, withheld=frozenset({"a1"}))
TREND = window_points(np.array([300.0, 600.0]), np.array([0.5, 4.0]))


def store():
    table = Bench(streamdet.load(MODEL), STORED.parent, stale_after=None)
    table.store.write(Changes(sinks={"hook": SinkPlace("", None)}), table.limits)
    for capture in range(3):
        table.clock += 300
        table.send("worn", noise(f"worn{capture}", 110) + 3, time=table.clock, run=0.5, seq=capture)
    table.send("new", noise("new", 350))
    table.store.write(
        Changes(actions=[SILENCE], controls={"worn": CONTROLS}, trends={"worn": TREND.tobytes()}),
        table.limits,
    )
    table.stop()
    STORED.with_name(FILE).rename(STORED)


def test_the_clock_the_pace_held_samples_undelivered_alarms_controls_and_trends_go_on(tmp_path):
    shutil.copy(STORED, tmp_path / FILE)
    table = Bench(streamdet.load(MODEL), tmp_path, stale_after=None, clock=1200.0)
    stored = table.store.load()
    assert (stored.recent_actions, stored.controls) == ([SILENCE], {"worn": CONTROLS})
    assert np.frombuffer(stored.trends["worn"], POINT)[["start", "high"]].tolist() == [(300, 0.5), (600, 4)]
    alarm = stored.undelivered["hook"][-1]
    status = table.streams()["worn"]
    assert (status.state, status.stale_after, status.alarm) == ("H1", 900, alarm)
    assert table.send("worn", noise("later", 20), time=1200.0, run=0.5, seq=3).counts["gaps"] == 1
    assert [event.end for event in events(table.configure(learned=["new"]))[:2]] == [320, 340]
    table.stop()


if __name__ == "__main__":
    store()
