"""Simulated readings that come late, twice, as a backlog or with a wrong date, on a clock that tests turn."""

import functools
import random
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

import streamdet
from streamdet.recordings import ReadOptions, read
from streamdet.recordings.replay import replay
from streamdet.streams.counters import count_outcome
from streamdet.streams.route import Route
from streamdet.streams.stream import Stream
from streamdet.wire import DecisionEvent, Message
from tests.daemon.signals import WINDOW, alarms, normal, verdicts

START = 1.7e9
NAMES = ("x", "y", "z")


@functools.cache
def model_at(rate):
    return streamdet.fit(normal(4000, 1000), window=WINDOW, rate=rate, channels=NAMES)


class Feed:
    """A stream that is given messages, and is looked at each second as by the daemon."""

    def __init__(self, rate=1.0, now=START + 1e6, **options):
        self.model, self.rate, self.now, self.events, self.counts = model_at(rate), rate, now, [], Counter()
        self._new = functools.partial(Stream, "a", self.model, Route(**options))
        self.stream = self._new()

    def messages(self, samples, first=0, size=1, by_tag=False):
        for row in range(0, len(samples), size):
            time = START + (first + row) / self.rate
            for columns in ([0], [1], [2]) if by_tag else ([0, 1, 2],):
                names = tuple(NAMES[column] for column in columns)
                yield Message("a", samples[row : row + size, columns], time=time, channels=names)

    def send(self, messages, pause=0.0):
        for message in messages:
            self.now += pause
            self._note(message, self.stream.receive(message, self.now))
            self._release()
        return self

    def wait(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self._release()
        return self

    def restart(self):
        saved, self.stream = self.stream.snapshot(), self._new()
        assert self.stream.restore(saved, self.now) == []

    def _release(self):
        for message, outcome in self.stream.release(self.now):
            self._note(message, outcome)

    def _note(self, message, outcome):
        count_outcome(self.counts, message, outcome)
        self.events += outcome.events

    @property
    def alarms(self):
        return [(alarm.kind, alarm.state, alarm.reason) for alarm in alarms(self.events)]


def episodes(windows, seed):
    samples = normal(windows * WINDOW, seed)
    samples[len(samples) // 3 : len(samples) // 2, 1] += 60
    return samples


def delayed(messages, chance, share, most):
    """Some come up to `most` places later, and some come twice."""
    places = [(at + chance.randint(1, most) * (chance.random() < share), m) for at, m in enumerate(messages)]
    places += [(at + chance.randint(0, 300), m) for at, m in places if chance.random() < share]
    return [message for _, message in sorted(places, key=lambda pair: pair[0])]


def detected(feed, messages, path):
    """What `detect` makes of the same readings, sorted and once each."""
    rows = {
        (message.time + row / feed.rate, name, value)
        for message in messages
        for row, values in enumerate(message.samples.tolist())
        for name, value in zip(message.channels, values, strict=True)
    }
    if feed.stream.intake.route.hold:
        lines = ["time,tag,value", *(",".join(map(str, row)) for row in sorted(rows))]
    else:
        table = sorted(rows)
        lines = ["time,x,y,z"]
        lines += [f"{x[0]},{x[2]},{y[2]},{z[2]}" for x, y, z in zip(*[iter(table)] * 3, strict=True)]
    path.write_text("\n".join(lines))
    hold = feed.stream.intake.route.hold
    recording = read(path, ReadOptions(hold=f"{hold}s" if hold else None), feed.model)
    detector = feed.model.detector()
    return verdicts(decision for chunk in recording.pieces for decision in replay(detector, chunk))


@pytest.mark.parametrize("seed", range(12))
def test_within_the_wait_decisions_are_those_of_detect_on_the_sorted_readings(seed, tmp_path):
    chance = random.Random(seed)
    rate, by_tag, size = chance.choice([1 / 60, 1.0, 100.0]), seed % 3 == 0, [1, 1, 4][seed % 3]
    feed = Feed(rate, hold=round(90 / rate) if by_tag else None)
    samples = episodes(30, seed)[:-5]
    given = [
        *feed.messages(samples[:410], 0, size, by_tag),
        *feed.messages(samples[410:], 5000, size, by_tag),
    ]
    if seed % 2:
        given = [replace(m, seq=n, run="r") for n, m in enumerate(given)]
    # A stretch's first and last readings leave no hole, so only a window's length protects those.
    edges = 3 if by_tag else 1
    split = next(n for n, message in enumerate(given) if message.time >= START + 5000 / rate)
    sent = []
    for part in (given[:split], given[split:]):
        sent += part[:edges] + delayed(part[edges:-edges], chance, 0.05, 60 * edges) + part[-edges:]
    while sent:
        feed.send(sent[: (count := chance.randint(1, 200))])
        del sent[:count]
        feed.restart()
    assert verdicts(feed.wait(5).events) == detected(feed, given, tmp_path / "sorted.csv")
    assert (feed.counts["late_samples"], feed.counts["lost_messages"], feed.counts["gaps"]) == (0, 0, 1)
    assert feed.alarms[0] == ("change", "raised", None)


@pytest.mark.parametrize("seed", range(8))
def test_beyond_the_wait_each_reading_is_counted_and_no_fault_passes_without_an_alarm(seed):
    chance, by_tag = random.Random(seed), seed % 2 == 1
    rate, each = chance.choice([1 / 60, 1.0, 100.0]), 3 if by_tag else 1
    feed, samples = Feed(rate, hold=round(900 / rate) if by_tag else None), normal(1500, seed)
    first, length = chance.randrange(100, 400), chance.choice([1, 5, 45, 200])
    samples[first : first + length, 1] += 60
    given = list(feed.messages(samples, by_tag=by_tag))
    # The fault is held back, with some healthy readings, and is flushed late and in any order.
    healthy = set(chance.sample(range(len(given) // 2), chance.choice([0, 30])))
    is_late = [at in healthy or message.samples.max() > 30 for at, message in enumerate(given)]
    late = [message for message, held_back in zip(given, is_late, strict=True) if held_back]
    late = chance.choice([late, chance.sample(late, len(late))])
    sent = [message for message, held_back in zip(given, is_late, strict=True) if not held_back]
    place = chance.randrange(1200 * each - len(late), len(sent))
    for part in (sent[:place], late, sent[place:]):
        feed.send(part, chance.choice([0, 1 / rate / each]) * (part is not late))
        feed.restart()
    feed.wait(5)
    assert any("y" in alarm.channels for alarm in alarms(feed.events))
    assert (feed.counts["messages:accepted"], feed.stream.intake.is_waiting) == (len(given), False)
    assert 0 < feed.counts["late_samples"] <= len(late)
    assert by_tag or feed.counts["samples"] + feed.counts["late_samples"] == len(given)


@pytest.mark.parametrize("late", [0, 7, 19])
@pytest.mark.parametrize("pause", [0.0, 1.0])
def test_one_reading_in_twenty_comes_twenty_late(late, pause):
    feed, samples = Feed(), normal(20 * WINDOW)
    order = sorted(range(len(samples)), key=lambda row: row + (20 if row else 18.5) * (row % 20 == late))
    given = list(feed.messages(samples))
    feed.send([given[row] for row in order], pause)
    assert verdicts(feed.events) == verdicts(feed.model.detector().push(samples))


@pytest.mark.parametrize("by_tag", [False, True])
def test_a_stream_in_order_never_waits_for_a_decision(by_tag):
    feed = Feed(hold=60 if by_tag else None)
    for first in range(0, 10 * WINDOW, WINDOW):
        # Under `hold` a sample is complete when the next begins.
        feed.send(
            feed.messages(
                normal(WINDOW + (by_tag and not first), first), first + (by_tag and first > 0), 1, by_tag
            )
        )
        assert len(verdicts(feed.events)) == first // WINDOW + 1


def test_a_stream_that_only_drops_readings_soon_stops_waiting_for_them():
    feed = Feed()
    feed.send([message for row, message in enumerate(feed.messages(normal(600))) if row % 10 != 5], pause=1)
    assert not feed.send(feed.messages(normal(1), 601)).stream.intake.is_waiting


def test_a_rule_can_wait_for_longer():
    feed, samples = Feed(1 / 60, wait=3600), normal(3 * WINDOW)
    given = list(feed.messages(samples))
    feed.send([*given[:25], *given[26:55], given[25], *given[55:]], pause=60)
    assert verdicts(feed.events) == verdicts(feed.model.detector().push(samples))


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("interleaved", [False, True])
def test_a_healthy_backlog_clears_no_alarm_and_sets_no_state(size, interleaved):
    feed = Feed()
    feed.send(feed.messages(normal(200) + 60))
    for turn in range(6):
        feed.send(feed.messages(normal(200, turn), 200 * turn - 10_800, size), pause=0.02 * size)
        feed.send(feed.messages(normal(WINDOW * interleaved, turn + 9) + 60, 200 + WINDOW * turn))
    feed.wait(60)
    assert (feed.stream.last_decision.decision, feed.stream.alarms["change"].severity) == ("H1", "danger")
    assert {verdict[1] for verdict in verdicts(feed.events)} == {"H1"}
    assert (feed.counts["late_samples"], feed.counts["gaps"]) == (1200, 0)
    assert ("change", "cleared", None) not in feed.alarms


def test_a_fault_in_a_backlog_raises_an_alarm_that_only_the_present_clears():
    feed = Feed()
    feed.send(feed.messages(normal(100))).send(feed.messages(episodes(20, 2), -10_800)).wait(5)
    (raised,) = alarms(feed.events)
    assert (raised.reason, raised.severity, raised.channels[0]) == ("late", "danger", "y")
    assert (feed.stream.last_decision.decision, raised.time < START) == ("H0", True)
    feed.restart()
    assert alarms(feed.send(feed.messages(normal(100, 3), 100)).events)[1].id == raised.id
    assert feed.alarms[1:] == [("change", "cleared", "late")]


def test_a_reading_that_is_too_late_to_be_judged_raises_a_notice_that_hides_no_other_alarm():
    feed, samples = Feed(), normal(300)
    samples[50] += 30
    samples[200:, 0] = np.nan
    given = list(feed.messages(samples))
    feed.send([*given[:50], *given[51:200], given[50]]).wait(5).send(given[200:])
    assert feed.alarms == [
        ("sensor", "raised", "late"),
        ("sensor", "cleared", "replaced"),
        ("sensor", "raised", "missing"),
    ]
    assert feed.counts["samples"] + feed.counts["late_samples"] == len(samples)


@pytest.mark.parametrize(("rate", "by_tag"), [(1.0, False), (1.0, True), (100.0, False), (10.0, True)])
def test_a_clock_that_is_set_back_loses_no_sample(rate, by_tag):
    feed, before, after = (
        Feed(rate, hold=5 if by_tag else None),
        normal(100) + 9,
        normal(round(45 * rate + 200), 2),
    )
    pause = 1 / rate / (3 if by_tag else 1)
    feed.send(feed.messages(before, 0, 1, by_tag), pause)
    feed.send(feed.messages(after, round(-3600 * rate), 1, by_tag), pause)
    detector = feed.model.detector()
    expected = detector.push(before)
    detector.gap()
    assert verdicts(feed.events) == verdicts(expected + detector.push(after[: len(after) - by_tag]))
    raised, cleared = alarms(feed.events)[:2]
    assert (cleared.state, cleared.time) == ("cleared", raised.time)


def test_a_clock_that_was_ahead_is_believed_at_once_when_it_agrees_with_ours():
    feed = Feed(100.0, now=START)
    feed.send(feed.messages(normal(100), 360_000)).send(feed.messages(normal(100, 2)))
    assert (len(verdicts(feed.events)), feed.alarms) == (10, [])


@pytest.mark.parametrize("pause", [0, 20])
@pytest.mark.parametrize("minutes", [45, 200])
def test_a_tag_whose_fault_is_flushed_late_is_judged_or_named(pause, minutes):
    feed, samples = Feed(1 / 60, hold=86_400), normal(400)
    samples[100 : 100 + minutes, 1] += 30
    given = list(feed.messages(samples, by_tag=True))
    is_late = [
        message.channels == ("y",) and 100 <= at // 3 < 100 + minutes for at, message in enumerate(given)
    ]
    flushed = 3 * (100 + minutes)
    feed.send((message for message, late in zip(given[:flushed], is_late, strict=False) if not late), pause)
    feed.send(message for message, late in zip(given, is_late, strict=True) if late)
    feed.send(given[flushed:], pause).wait(5)
    assert any(alarm.channels[0] == "y" and alarm.state == "raised" for alarm in alarms(feed.events))
    assert (feed.counts["late_samples"] == 0) == (pause == 0 and minutes == 45)


@pytest.mark.parametrize("by_tag", [False, True])
@pytest.mark.parametrize("pause", [0, 20])
@pytest.mark.parametrize("ahead", [55, 500_000])
def test_no_single_reading_moves_the_clock_far(by_tag, pause, ahead):
    feed, samples = Feed(1 / 60, hold=3600 if by_tag else None), normal(140)
    samples[100:135, 1] += 30
    given = list(feed.messages(samples, by_tag=by_tag))
    place = 99 * (3 if by_tag else 1)
    feed.send([*given[:place], next(feed.messages(normal(1), 99 + ahead, 1, by_tag)), *given[place:]], pause)
    assert verdicts(feed.wait(5).events) == verdicts(feed.model.detector().push(samples[: 140 - by_tag]))
    assert feed.counts["late_samples"] == 1


def test_a_slow_tag_that_always_lags_is_waited_for_once_it_has_been_late(tmp_path):
    feed = Feed(hold=60)
    given = [m for m in feed.messages(normal(400), by_tag=True) if m.channels != ("z",) or m.time % 3 == 2]
    feed.send(sorted(given, key=lambda m: m.time + 4 * (m.channels == ("z",) and m.time > START + 30)), 0.4)
    assert (
        verdicts(feed.wait(5).events)[2:]
        == detected(feed, given, tmp_path / "sorted.csv")[2 : 400 // WINDOW - 1]
    )
    assert feed.counts["late_samples"] == 1


def test_one_late_reading_does_not_make_a_stream_wait_for_good():
    feed = Feed(1 / 60, hold=3600)
    given = list(feed.messages(normal(1600), by_tag=True))
    feed.send([*given[:150], *given[151:165], given[150], *given[165:]], pause=20)
    assert (feed.counts["late_samples"], feed.stream.intake.is_waiting) == (1, False)


def test_equal_readings_under_a_coarse_clock_are_no_repeats():
    feed, samples = Feed(100.0), normal(1000).round()
    feed.send(Message("a", samples[row, None], time=START + row // 100) for row in range(len(samples)))
    assert (feed.counts["samples"], feed.counts["gaps"]) == (len(samples), 0)


def test_a_message_that_never_comes_is_counted_when_the_wait_is_over(model):
    stream = Stream("a", model)
    for seq in (0, 1, 3):
        outcome = stream.receive(Message("a", normal(10, seq), seq, "r", time=START + seq / 10), START)
    assert (outcome.lost, list(stream.release(START + 1))) == (0, [])
    [(_, outcome)] = stream.release(START + 4)
    assert (outcome.lost, outcome.gap) == (1, True)


def test_messages_from_before_the_first_seq_to_come_are_no_duplicates():
    feed, samples = Feed(), normal(2 * WINDOW)
    given = [replace(message, seq=seq, run="r") for seq, message in enumerate(feed.messages(samples))]
    feed.send([*given[3:10], *given[:3], *given[10:], given[0]])
    assert verdicts(feed.events) == verdicts(feed.model.detector().push(samples))
    assert (feed.counts["messages:duplicate"], feed.counts["lost_messages"]) == (1, 0)


def test_what_waits_is_bounded():
    feed = Feed(100.0, wait=1e6)
    feed.send(feed.messages(normal(100))).send(feed.messages(normal(200_000), 150, size=1000))
    assert feed.stream.intake.order.waiting_samples == 0
    assert not any(isinstance(event, DecisionEvent) and event.decision == "invalid" for event in feed.events)
