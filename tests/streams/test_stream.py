import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamdet.errors import StorageError
from streamdet.streams.stream import Stream
from streamdet.wire import Message
from tests.daemon.signals import WINDOW, alarms, episode, normal, verdicts

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=40)


def feed(stream, samples, **fields):
    return stream.receive(Message(stream.name, samples, **fields), now=7.0)


def restored(stream, model=None):
    again = Stream(stream.name, model or stream.model)
    return again, again.restore(stream.snapshot(), now=9.0)


@pytest.mark.parametrize(
    ("messages", "dispositions", "lost"),
    [
        ("-:5 -:6 -:9", "ok ok gap", 2),
        ("-:5 -:6 -:6 -:0", "ok ok gap gap", 0),
        ("a:5 a:6 a:6 a:2 a:7", "ok ok duplicate duplicate ok", 0),
        ("a:5 b:0 b:1", "ok gap ok", 0),
        ("a:0 b:0 a:0 a:1", "ok gap duplicate gap", 0),
        ("a:0:0 a:2:0 a:1:0 a:2:0", "ok resend1 ok ok", 0),
        ("a:3:1 a:1:1", "resend1 ok", 0),
        ("a:0:0 a:5:3 a:3:3", "ok resend3 gap", 2),
        ("a:0:0 b:1:0 b:0:0", "ok resend0 gap", 0),
    ],
)
def test_order_is_judged_by_run_seq_and_first(model, messages, dispositions, lost):
    stream, outcomes = Stream("a", model), []
    for text in messages.split():
        run, seq, *first = text.split(":")
        fields = {
            "run": None if run == "-" else run,
            "seq": int(seq),
            "first": int(first[0]) if first else None,
        }
        outcomes.append(feed(stream, normal(3), **fields))
        stream, _ = restored(stream)
    words = {"accepted": "{0}", "duplicate": "duplicate", "set_aside": "resend{1}"}
    said = [words[one.disposition].format("gap" if one.gap else "ok", one.resend_from) for one in outcomes]
    assert said == dispositions.split()
    assert sum(outcome.lost for outcome in outcomes) == lost


def test_no_window_spans_a_gap(model):
    stream, samples = Stream("a", model), normal(WINDOW)
    feed(stream, normal(15, 2) + 50, seq=0)
    feed(stream, samples[:0], seq=2)
    (event,) = feed(stream, samples, seq=3).events
    assert (event.end, event.statistic) == (15 + WINDOW, model.detector().push(samples)[0].statistic)


@seeded
@given(st.lists(st.integers(0, 1000), max_size=12))
def test_cutting_and_restoring_anywhere_changes_nothing(model, cuts):
    samples = episode()
    unbroken, stream, events, expected = Stream("a", model), Stream("a", model), [], []
    for seq, piece in enumerate(np.split(samples, sorted(cuts))):
        expected += feed(unbroken, piece, seq=seq, run="r").events
        events += feed(stream, piece, seq=seq, run="r").events
        stream, extra = restored(stream)
        assert extra == []
    assert events == expected
    assert verdicts(events) == verdicts(model.detector().push(samples))
    raised, cleared = alarms(events)
    assert (raised.state, cleared.state, raised.id) == ("raised", "cleared", cleared.id)


def test_a_new_model_takes_over_the_unfinished_window_and_the_open_alarm(model, other_model):
    stream, samples = Stream("a", model), episode()
    (raised,) = alarms(feed(stream, samples[:367], seq=4, run="r").events)
    stream, _ = restored(stream)
    stream, events = restored(stream, other_model)
    assert (events, list(stream.alarms.values())) == ([], [raised])
    stream, _ = restored(stream)
    assert feed(stream, samples[:367], seq=4, run="r").disposition == "duplicate"
    events = feed(stream, samples[367:], seq=5, run="r").events
    expected = verdicts(other_model.detector().push(samples[360:]))
    assert verdicts(events) == [(end + 360, *rest) for end, *rest in expected]
    (cleared,) = alarms(events)
    assert (cleared.id, cleared.state, cleared.end) == (raised.id, "cleared", 400 + 4 * model.window)
    assert (cleared.onset, cleared.raised_at, cleared.since) == (raised.onset, raised.raised_at, raised.since)


def test_a_new_model_waits_as_long_for_a_flickering_alarm_to_end(model, other_model):
    samples = np.concatenate([episode(seed)[7 * model.window : 11 * model.window] for seed in range(6)])
    calm, ends = episode(9)[20 * model.window :], []
    for later_model in (model, other_model):
        stream = Stream("a", model)
        assert [each.state for each in alarms(feed(stream, samples).events)] == ["raised"]
        stream, _ = restored(stream, later_model)
        ends += [each.end for _ in range(2) for each in alarms(feed(stream, calm).events)]
    assert ends == [len(samples) + 32 * model.window] * 2


def test_a_stream_that_begins_again_gets_other_alarm_ids(model):
    first, second = (alarms(feed(Stream("a", model), episode(), time=time).events)[0] for time in (1.0, 99.0))
    assert first.raised_at == second.raised_at
    assert first.id != second.id


def test_a_decision_has_the_best_time_known(model):
    times = [
        feed(Stream("a", model), normal(WINDOW), **fields).events[0].time
        for fields in ({"time": 100.0, "sent": 1.0}, {"sent": 1.0}, {})
    ]
    assert times == [pytest.approx(100.19), 1.0, 7.0]


def test_a_refused_message_leaves_the_stream_alone_unless_it_would_be_resent(model):
    stream = Stream("a", model, max_windows=2)
    feed(stream, normal(5), seq=0, run="r")
    before = stream.snapshot()
    assert feed(stream, normal(5).T, seq=1, run="r").error.reason == "channels"
    assert feed(stream, normal(3 * WINDOW), seq=9, run="x").error.reason == "work"
    assert stream.snapshot() == before
    assert feed(stream, normal(5).T, seq=1, run="r", first=0).disposition == "refused"
    assert feed(stream, normal(5), seq=2, run="r", first=0).gap


def test_a_damaged_or_newer_snapshot_is_refused(model):
    snapshot = Stream("a", model).snapshot()
    for content, cause in ((b"", "damaged"), (snapshot[:-1], "damaged"), (b"\x63" + snapshot[1:], "newer")):
        with pytest.raises(StorageError, match=cause):
            Stream("a", model).restore(content, 0)


def test_importing_it_brings_no_server_along():
    code = (
        "import sys, threading, streamdet.streams.stream;"
        "print(threading.active_count(), {'prometheus_client', 'sqlite3', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 set()\n"
