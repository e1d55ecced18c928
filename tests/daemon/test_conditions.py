"""Inputs and the calendar in the daemon, on a simulated chiller."""

import json

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import CHILLER
from streamdet.daemon.config.schema import LearningOptions
from streamdet.daemon.journal import load_clip, read_events
from streamdet.errors import InputError
from streamdet.recordings import read
from streamdet.streams.route import Route
from streamdet.streams.stream import Stream
from streamdet.wire import AlarmEvent, DecisionEvent, DeliveryError, Message
from tests.chillers import (
    INPUTS,
    SUMMER,
    TIMES,
    WEEK,
    WINTER,
    ZONE,
    frame,
    in_shifts,
    of_shifts,
    of_winter,
    running,
)
from tests.daemon.bench import Bench, events
from tests.daemon.harness import Daemon, collect, wait_for
from tests.machine import run

SPRING = slice(11 * WEEK, 15 * WEEK)  # The clocks go forward after two weeks.


def verdicts(found):
    kept = (each for each in found if isinstance(each, DecisionEvent | streamdet.Decision))
    return [(each.end, each.decision, each.reason or each.statistic) for each in kept]


def offline(model, rows, samples):
    return verdicts(model.detector().push(samples[rows], time=TIMES[rows][0]))


def saved(model, folder):
    model.save(folder / "chiller.sdm")
    return folder / "chiller.sdm"


def test_a_file_on_the_plants_clock_is_decided_live_as_it_is_offline(tmp_path):
    table = frame(in_shifts(1, days=6)).tz_localize(None)
    table[np.random.default_rng(0).random(len(table)) > 0.01].to_csv(path := tmp_path / "year.csv")
    model = saved(of_shifts(), tmp_path)
    expected = [json.loads(line) for line in run("detect", model, path, "--json").stdout.splitlines()]
    with Daemon(tmp_path, model) as daemon:
        subscriber = daemon.subscriber(topics=["decision"])
        run("send", path, "--model", model, "--ingest", daemon.ingest, "--publish", daemon.publish)
        found = collect(subscriber, lambda event: event.end == expected[-1]["end"])
    assert [[e.end, e.decision, e.statistic, e.time] for e in found] == [
        [each[key] for key in ("end", "decision", "statistic", "time")] for each in expected
    ]
    assert {each.decision for each in found} >= {"H0", "H1"}


@pytest.mark.parametrize("size", [1, 4, 50])
def test_messages_of_any_size_and_restarts_decide_as_one_push(tmp_path, size):
    samples, found = in_shifts(1, days=6), []
    table = Bench(of_shifts(), tmp_path)
    for number, first in enumerate(range(SPRING.start, SPRING.stop, size)):
        rows = slice(first, min(first + size, SPRING.stop))
        found += events(table.send("a", samples[rows], time=float(TIMES[first])))
        if number % 11 == 10:
            table.stop()
            table = Bench(of_shifts(), tmp_path)
    table.stop()
    assert verdicts(found) == offline(of_shifts(), SPRING, samples)
    clip = load_clip(tmp_path, read_events(tmp_path)[0].id)
    rows = SPRING.start + clip.start + np.arange(len(clip.samples))
    assert (clip.samples.tolist(), clip.times.tolist()) == (samples[rows].tolist(), TIMES[rows].tolist())


def test_readings_of_single_tags_are_dated_too():
    stream, samples, found = Stream("a", of_shifts(), Route(hold=7200, wait=0)), in_shifts(1, days=6), []
    for time, row in zip(TIMES[SPRING].tolist(), samples[SPRING], strict=True):
        for name, value in zip(CHILLER, row, strict=True):
            found += stream.receive(
                Message("a", np.array([[value]]), time=time, channels=(name,)), time
            ).events
    assert verdicts(found) == offline(of_shifts(), SPRING, samples)[:-1]


@pytest.mark.parametrize(("first", "second"), [(of_shifts, of_winter), (of_winter, of_shifts)])
def test_a_model_with_or_without_a_calendar_takes_over_from_the_other(first, second):
    before, after, samples = Stream("a", first()), Stream("a", second()), in_shifts(1)
    before.receive(Message("a", samples[:16], time=float(TIMES[0])), 0)
    after.restore(before.snapshot(), 0)
    found = after.receive(Message("a", samples[16:40], time=float(TIMES[16])), 0).events
    # Samples that were kept without their times cannot be judged under a calendar.
    assert verdicts(found)[0][0] == (22 if second is of_shifts else 24)


def test_a_weekend_that_comes_late_is_still_caught():
    stream, samples = Stream("a", of_shifts()), in_shifts(1, days=7)
    for first in (2 * WEEK, 2 * WEEK + 24, 5 * 24, 2 * WEEK + 48):
        stream.receive(Message("a", samples[first : first + 24], time=float(TIMES[first])), 0)
    late = [event for _, outcome in stream.release(10**6, "all") for event in outcome.events]
    assert (
        "running on a Saturday"
        in next(each for each in late if isinstance(each, AlarmEvent)).findings[0].text
    )


def test_a_stream_without_times_is_refused_with_the_cause(tmp_path):
    with Daemon(tmp_path, saved(of_shifts(), tmp_path)) as daemon:
        for time in (None, 12.0):
            sender = daemon.sender()
            sender.send("a", in_shifts(1)[:12], time)
            with pytest.raises(DeliveryError, match="has a calendar, so the samples need dates"):
                sender.flush()
        assert (daemon.metric("rejected_total"), daemon.metric("decisions_total")) == (2, 0)


@pytest.mark.parametrize("by", ["notice", "span"])
def test_a_summer_raises_one_notice_and_a_lesson_takes_it_in(tmp_path, by):
    def decisions(seed, year, factor=1.0):
        subscriber, samples = daemon.subscriber(topics=["decision"]), running(seed)[SUMMER] * [1, 1, factor]
        with daemon.sender() as sender:
            for first in range(0, len(samples), 24):
                sender.send("a", samples[first : first + 24], TIMES[SUMMER][first] + (year - 3) * 364 * 86400)
        found = collect(subscriber, lambda event: event.end == (year + 1) * len(samples))
        return np.array([each.decision for each in found])

    with Daemon(tmp_path, saved(of_winter(), tmp_path)) as daemon:
        assert np.mean(decisions(1, 0) == "invalid") > 0.5
        (notice,) = read_events(daemon.state)
        assert (notice.kind, notice.severity, notice.reason) == ("sensor", "notice", "unfamiliar")
        page = daemon.get(f"/alarm?id={notice.id}")
        assert "Notice: unfamiliar conditions" in page
        assert "beyond its recorded range" in page
        chosen = [notice.id] if by == "notice" else ["--stream", "a", "--since", "2000-01-01"]
        assert (
            "1 of the stream's 1 past alarm"
            in run("accept", *chosen, "--normal", "summer", "--state", daemon.state).stdout
        )
        assert np.mean(decisions(2, 1) == "H0") > 0.9
        assert [each.state for each in read_events(daemon.state) if each.id == notice.id] == [
            "raised",
            "cleared",
        ]
        assert np.mean(decisions(3, 2, 1.1) == "H1") > 0.85


def test_a_stream_learns_its_own_schedule_and_its_page_draws_what_was_expected(tmp_path):
    fit = f'{{ rate = {1 / 3600}, window = 6, inputs = {json.dumps(INPUTS)}, calendar = "{ZONE}" }}'
    config, samples = f'[[streams]]\nlearn = "13w"\nfit = {fit}\n', in_shifts(1)
    samples[WINTER.stop :] = in_shifts(1, days=6)[WINTER.stop :]
    with Daemon(tmp_path, config=config, tcp=True) as daemon:
        with daemon.sender() as sender:
            for first in range(0, WINTER.stop + WEEK, 100):
                sender.send("a", samples[first : first + 100], TIMES[first], channels=CHILLER)
        alarm = wait_for(lambda: [each for each in read_events(daemon.state) if each.kind == "change"])[0]
        assert "running on a Saturday" in alarm.findings[0].text
        page = daemon.get(f"/alarm?id={alarm.id}")
        assert 'class="expected"' in page
        assert "power (kW), less expected" in page
        run("accept", alarm.id, "--export", tmp_path / "clip.csv", "--state", daemon.state)
    assert set(read(tmp_path / "clip.csv").pieces[0].times) < set(TIMES[WINTER.stop :])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calendar": ZONE}, "`calendar` needs `rate`"),
        ({"acceleration": "g", "rate": 10}, "over 20 samples a second"),
        ({"parts": {"cage": 0.4}}, "give speed"),
        ({"trigger": "ram>2", "window": 100}, 'must be "cycle"'),
        ({"inputs": ["wind"], "channels": ["a", "b"]}, "'wind' is not"),
    ],
)
def test_a_rule_that_could_never_be_fitted_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        LearningOptions(**options).check()
