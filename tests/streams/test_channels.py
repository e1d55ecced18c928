"""Messages that name their channels, and readings that each bring some of them."""

import numpy as np
import pytest

from streamdet.client.simulation import pump
from streamdet.errors import InputError
from streamdet.streams.activity import Activity
from streamdet.streams.cadence import Moment
from streamdet.streams.counters import count_outcome
from streamdet.streams.route import Route
from streamdet.streams.stream import Stream
from streamdet.wire import Message, MessageError, Sender, decode, encode
from tests.client.commands import nowhere, pump_model

SAMPLES, START = pump(300, 1), 1.7e9
EXPECTED = [decision.statistic for decision in pump_model().detector().push(SAMPLES)]


def feed(stream, samples, channels, **fields):
    message = Message("a", np.array(samples, float), channels=tuple(channels), **fields)
    outcome = stream.receive(decode(encode(message)), now=7.0)
    outcome.events = outcome.events + [event for _, later in stream.release(7.0) for event in later.events]
    return outcome


@pytest.mark.parametrize(
    ("names", "columns", "in_order"),
    [
        ("xyz", [0, 1, 2], None),
        (["Z (g)", "battery", "X", "y"], [2, 0, 0, 1], False),
        ("zxy", [2, 0, 1], True),
        ("abc", [0, 1, 2], True),
    ],
)
def test_channels_are_matched_by_name(names, columns, in_order):
    outcome = feed(Stream("a", pump_model()), SAMPLES[:, columns], names, in_order=in_order)
    assert [event.statistic for event in outcome.events] == EXPECTED


@pytest.mark.parametrize(("names", "cause"), [("xyw", "lacks 'z'"), ("xy", "lacks 'z'"), ("xxyz", "several")])
def test_other_names_are_refused(names, cause):
    error = feed(Stream("a", pump_model()), np.ones((5, len(names))), names).error
    assert error.reason == "channels"
    assert cause in str(error)


def test_keys_that_have_no_order_are_never_taken_by_position(model):
    stream, row = Stream("a", model), np.ones((1, len(model.channels)))
    names = "abcdef"[: row.size]
    assert "no names" in str(feed(stream, row, names, in_order=False).error)
    assert feed(stream, row, names).disposition == "accepted"


def test_a_stream_without_a_model_keeps_the_first_names_across_a_restart():
    first, second = Stream("a", None), Stream("a", None)
    feed(first, [[1, 2]], "xy")
    second.restore(first.snapshot(), 0)
    assert feed(second, [[4, 5, 3]], "ywx").arranged.samples.tolist() == [[3, 4]]


def test_the_names_must_fit_the_columns():
    with pytest.raises(MessageError, match="1 names for 2 columns"):
        decode(b'{"stream": "a", "samples": [[1, 2]], "channels": ["x"]}')
    with nowhere() as place, Sender(place.ingest, place.publish) as sender, pytest.raises(InputError):
        sender.send("a", [[1, 2]], channels=["x"])


def readings(samples, start=START):
    for row, sample in enumerate(samples):
        for name, value in zip("xyz", sample, strict=True):
            yield [[value]], name, start + row / pump_model().rate


def test_readings_give_the_decisions_of_the_table_wherever_the_stream_restarts():
    stream, events = Stream("a", pump_model(), Route(hold=1)), []
    for place, (value, name, time) in enumerate(readings([*SAMPLES, SAMPLES[0]])):
        events += feed(stream, value, name, time=time).events
        if place % 7 == 0:
            saved, stream = stream.snapshot(), Stream("a", pump_model(), Route(hold=1))
            stream.restore(saved, 0)
    assert [event.statistic for event in events] == EXPECTED
    assert events[0].time == pytest.approx(START + 99 / pump_model().rate, abs=1e-3)


def test_a_tag_that_dies_is_missing_and_not_steady():
    stream = Stream("a", pump_model(), Route(hold=0.1))
    alive = [each for each in readings(SAMPLES) if each[1] != "z" or each[2] < START + 2]
    events = [event for value, name, time in alive for event in feed(stream, value, name, time=time).events]
    assert [event.decision for event in events if event.topic == "decision"] == ["H0", "invalid"]


def test_a_time_in_the_future_does_not_stop_the_clock():
    stream = Stream("a", pump_model(), Route(hold=1))
    feed(stream, [[1]], "x", time=START + 1e8)
    sent = readings([*SAMPLES, SAMPLES[0]])
    events = [event for value, name, time in sent for event in feed(stream, value, name, time=time).events]
    assert [event.statistic for event in events] == EXPECTED


def test_other_tags_are_refused_at_first_and_then_counted():
    stream, counts = Stream("a", pump_model(), Route(hold=1)), {}
    assert feed(stream, [[1]], ["spare"], time=START).error.reason == "channels"
    for name in ("x", "spare", "x"):
        count_outcome(counts, Message("a", None), feed(stream, [[1]], [name]))
    assert (counts["unused_readings"], counts.get("samples", 0)) == (2, 0)


def test_a_hold_that_would_fill_the_memory_is_refused():
    assert feed(Stream("a", pump_model(), Route(hold=1e7)), [[1]], "x").error.reason == "work"


def test_tags_may_rest_for_their_hold_before_the_stream_is_stale():
    stream, activity = Stream("a", pump_model(), Route(hold=3600)), Activity.starting(Moment(START, 0))
    assert [activity.overdue(stream, second) for second in (3650, 3670)] == [None, "silent"]
