"""Gaps and wrong rates that only the `time` of messages shows, on simulated samples."""

import numpy as np
import pytest

from streamdet.recordings import read
from streamdet.streams.stream import Stream
from streamdet.wire import Message
from tests.daemon.signals import WINDOW, normal, small_model

START = 1.8e9


def outcomes(model, times, size, **fields):
    """One message of `size` samples at each of `times`, which none waits for, with a restore before each."""
    stream, found = Stream("a", model), []
    for index, time in enumerate(times):
        outcome = stream.receive(Message("a", normal(size, index), time=float(START + time), **fields), 0)
        found += [released for _, released in stream.release(0, "all")] or [outcome]
        snapshot, stream = stream.snapshot(), Stream("a", model)
        stream.restore(snapshot, 0)
    return found


def gaps(found):
    return [index for index, outcome in enumerate(found) if outcome.gap]


@pytest.mark.parametrize("jump", [3600, 1])
def test_no_window_spans_a_jump_in_time(model, jump):
    found = outcomes(model, [0, 0.1 + jump, 0.2 + jump], WINDOW // 2)
    assert (gaps(found), [len(one.events) for one in found]) == ([1], [0, 0, 1])


def test_a_sender_can_say_that_a_jump_is_no_gap(model):
    assert gaps(outcomes(model, [0, 3600], WINDOW // 2, continues=True)) == []


def test_without_a_rate_the_usual_step_comes_from_the_messages():
    assert gaps(outcomes(small_model(rate=None), [0, 10, 20, 30, 3600, 3610], 10)) == [4]


@pytest.mark.parametrize("size", [1, 10, 50])
def test_messages_split_where_a_file_of_the_same_times_does(model, tmp_path, size):
    pauses = np.zeros(400)
    pauses[[100, 170, 240, 310, 380]] = [0.4, 0.6, -0.4, 0.7, 86400]
    starts = np.arange(400) * size / 100 + np.cumsum(pauses)
    times = (starts[:, None] + np.arange(size) / 100).ravel()
    table = np.column_stack([START + times, normal(len(times))])
    np.savetxt(tmp_path / "a.csv", table, "%.4f", ",", header="time,x,y,z", comments="")
    in_file = np.cumsum([len(part) for part in read(tmp_path / "a.csv").arrays])[:-1] // size
    assert gaps(outcomes(model, starts, size)) == in_file.tolist() == [170, 310, 380]


@pytest.mark.parametrize(
    ("times", "size", "most_gaps"),
    [
        (np.arange(300) / 10 + np.random.default_rng(0).uniform(0, 0.4, 300), 10, 0),
        (np.arange(300) // 10, 10, 0),
        (np.arange(100) * 10.5, 1000, 0),
        (np.arange(100) * 300.0, WINDOW, 99),
        (np.arange(100) // 2 * 5 + np.arange(100) % 2, 100, 49),
    ],
    ids=["jitter", "whole seconds", "a slow crystal", "captures", "captures in two parts"],
)
def test_ordinary_clocks_are_not_taken_for_another_rate(model, times, size, most_gaps):
    found = outcomes(model, times, size)
    assert {one.disposition for one in found} == {"accepted"}
    assert len(gaps(found)) <= most_gaps


def test_radio_packets_are_no_gaps_once_they_have_proved_common():
    found = outcomes(small_model(rate=20), np.arange(600) // 20 + np.arange(600) % 20 * 1e-4, 1)
    assert {one.disposition for one in found} == {"accepted"}
    assert gaps(found) == [20, 40]


@pytest.mark.parametrize(("rate", "size"), [(50, 10), (200, 10), (50, 100), (10, 100), (1000, 100), (75, 20)])
def test_another_rate_is_refused_until_it_is_mended(model, rate, size):
    count = 2000 // size
    wrong = np.arange(count) * size / rate
    found = outcomes(model, [*wrong, *(wrong[-1] + np.arange(1, 2 * count) * size / 100)], size)
    assert all(one.error for one in found[count // 2 : count])
    assert f"at {rate} Hz, not at the expected 100 Hz" in str(found[count - 1].error)
    assert found[-1].disposition == "accepted"


def test_a_stated_rate_is_checked_at_once_and_then_believed(model):
    assert outcomes(model, [0], WINDOW, rate=50)[0].error.reason == "rate"
    assert all(one.events for one in outcomes(model, np.arange(50) * 2.0, 100, rate=100))
