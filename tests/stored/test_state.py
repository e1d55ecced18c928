"""State of format 2 goes on. `python -m tests.stored.test_state` wrote it, once, from simulated samples."""

import shutil
from pathlib import Path

import streamdet
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.database import FILE
from tests.daemon.bench import Bench, events
from tests.stored.scenario import noise

STORED = Path(__file__).with_name("2-state.db")
MODEL = Path(__file__).with_name("0.1.0") / "pump.sdm"


def store():
    table = Bench(streamdet.load(MODEL), STORED.parent, stale_after=None)
    table.store.write(Changes(sinks=["hook"]), table.limits)
    for capture in range(3):
        table.clock += 300
        table.send("worn", noise(f"worn{capture}", 110) + 3, time=table.clock, run=0.5, seq=capture)
    table.send("new", noise("new", 350))
    table.stop()
    STORED.with_name(FILE).rename(STORED)


def test_the_clock_the_pace_held_samples_and_undelivered_alarms_go_on(tmp_path):
    shutil.copy(STORED, tmp_path / FILE)
    table = Bench(streamdet.load(MODEL), tmp_path, stale_after=None, clock=1200.0)
    (alarm,) = table.store.load().undelivered["hook"]
    status = table.streams()["worn"]
    assert (status.state, status.stale_after, status.alarm) == ("H1", 900, alarm)
    assert table.send("worn", noise("later", 10), time=1200.0, run=0.5, seq=3).counts["gaps"] == 1
    assert [event.end for event in events(table.configure(learned=["new"]))[:2]] == [320, 340]
    table.stop()


if __name__ == "__main__":
    store()
