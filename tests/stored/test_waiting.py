"""State of format 3 goes on. `python -m tests.stored.test_waiting` wrote it, once, from simulated samples."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np

import streamdet
from streamdet.daemon.storage.changes import Changes, SinkPlace
from streamdet.daemon.storage.database import FILE
from streamdet.daemon.storage.records import Action, SilenceTimer, StreamControls
from streamdet.daemon.workers.commands import FindStale
from streamdet.streams.route import Route
from streamdet.streams.stream import Stream
from streamdet.wire import Message
from tests.daemon.bench import Bench, events
from tests.daemon.signals import verdicts
from tests.stored.scenario import noise

STORED = Path(__file__).with_name("3-state.db")
HELD = Path(__file__).with_name("3-hold.stream")
MODEL = Path(__file__).with_name("0.1.0") / "pump.sdm"
SILENCE = Action("a", "silence", 900.0, "page", until=8100.0)
CONTROLS = {"a": StreamControls(SILENCE, timer=SilenceTimer("a boot", 7300.0, 7200.0))}
FACTS = {"identity": "9f2c", "serving": "no"}
SAMPLES = noise("waiting", 200)


def send(table, number):
    return table.send(
        "a", SAMPLES[10 * number : 10 * number + 10], time=1.7e9 + number / 10, run="r", seq=number
    )


def store():
    """The eleventh message is missing, the three after it wait, and a late fault has raised an alarm."""
    table = Bench(streamdet.load(MODEL), STORED.parent)
    table.store.write(
        Changes(sinks={"hook": SinkPlace("d1", None)}, controls=CONTROLS, facts=FACTS), table.limits
    )
    table.send("a", SAMPLES[:10], time=1.7e9 - 0.1, run="r")
    for number in range(10):
        send(table, number)
    table.send("a", noise("late", 100) + 3, time=1.6e9, run="r")
    table.wait(4)
    for number in (11, 12, 13):
        send(table, number)
    table.stop()
    STORED.with_name(FILE).rename(STORED)
    stream = under_hold()
    for second, tag in (*product(range(3), "xy"), (3, "x"), (4, "x")):
        read(stream, second, tag)
    HELD.write_bytes(stream.snapshot())


def under_hold():
    return Stream("a", None, Route(rate=1, channels=2, names=("x", "y"), hold=60))


def read(stream, second, tag):
    """The samples that this reading, whose value is its second, completes."""
    reading = Message("a", np.array([[second]], float), time=1.7e9 + second, channels=(tag,))
    outcomes = [stream.receive(reading, 0), *(outcome for _, outcome in stream.release(0))]
    return [row for outcome in outcomes if outcome.arranged for row in outcome.arranged.samples.tolist()]


def test_readings_that_wait_for_a_late_tag_go_on():
    stream = under_hold()
    stream.restore(HELD.read_bytes(), 0)
    assert read(stream, 3, "y") == [[3, 3]]


def test_waiting_messages_known_repeats_a_late_alarm_timers_and_facts_go_on(tmp_path):
    shutil.copy(STORED, tmp_path / FILE)
    table = Bench(model := streamdet.load(MODEL), tmp_path, clock=6.0)
    stored = table.store.load()
    assert (stored.controls, stored.facts, stored.sink_digests) == (CONTROLS, FACTS, {"hook": "d1"})
    (late,) = stored.undelivered["hook"]
    assert (table.streams()["a"].alarm, late.reason) == (late, "late")
    assert "messages:duplicate" in table.send("a", SAMPLES[30:40], time=1.7e9 + 0.3, run="r").counts
    reply = send(table, 10)
    assert verdicts(events(reply)) == [
        (end + 100, *rest) for end, *rest in verdicts(model.detector().push(SAMPLES[90:130]))
    ]
    assert not reply.counts.keys() & {"gaps", "lost_messages"}
    assert not table.execute(FindStale).events
    table.stop()


if __name__ == "__main__":
    store()
