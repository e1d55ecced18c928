"""A list of failures, against a simulated machine that is read once a minute."""

import functools
import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

import streamdet
from streamdet.errors import InputError
from streamdet.recordings import ReadOptions
from streamdet.recordings.span_lists import read_events
from tests.machine import CHANNELS, healthy, run, save, shaking

START = datetime(2024, 2, 12, tzinfo=UTC)
FAILURE = datetime(2024, 2, 15, 10, 30)
SAMPLES = np.concatenate([healthy(2880, 1), shaking(2880)])  # It shakes on 14 and 15 February.


@functools.cache
def slow_model():
    return streamdet.fit(healthy(6000), window=60, rate=1 / 60, channels=CHANNELS)


def recorded(path, samples=SAMPLES, rows=slice(None), offset=""):
    times = [f"{START + timedelta(minutes=n):%Y-%m-%d %H:%M}{offset}" for n in range(len(samples))]
    return save(path, samples[rows], times=times[rows])


def lead_until(moment, samples=SAMPLES):
    raised = next(each.end for each in slow_model().detector().push(samples) if each.alarms)
    return (moment.replace(tzinfo=UTC) - START).total_seconds() - 60 * (raised - 1)


@pytest.fixture
def evaluated(tmp_path):
    def command(events, *arguments):
        slow_model().save(tmp_path / "m.sdm")
        (tmp_path / "log.csv").write_text(events)
        result = run("evaluate", tmp_path / "m.sdm", *arguments, "--events", tmp_path / "log.csv", "--json")
        return json.loads(result.stdout)[0], result.stderr

    return command


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-15 10:30",
        "time,what\n2024-02-15T10:30:00,seized\n",
        "Failures\n\nNo;Date;Time;What;Cost\n1;15.02.2024;10:30;seized;1,5\n",
        "what,start,end\nseized,2/15/2024 10:30 AM,\n",
    ],
)
def test_a_moment_as_people_save_it(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    name = "seized" * ("seized" in text)
    assert read_events(tmp_path / "log.csv", ReadOptions()) == [(FAILURE, FAILURE, name)]


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        (
            "2024-02-13\n2024-02-15 10:30,2024-02-16\n",
            [(date(2024, 2, 13),) * 2, (FAILURE, date(2024, 2, 16))],
        ),
        ("Date,Duration\n2024-02-13,2:30\n", [(date(2024, 2, 13),) * 2]),
        ("no,time (s)\n1,60\n2,90\n", [(60, 60), (90, 90)]),
    ],
)
def test_days_spans_and_numbers(tmp_path, text, spans):
    (tmp_path / "log.csv").write_text(text)
    assert [each[:2] for each in read_events(tmp_path / "log.csv", ReadOptions())] == spans


@pytest.mark.parametrize("rows", [slice(None), slice(4920)], ids=["inside", "just after the end"])
def test_an_alarm_before_a_logged_failure_gives_its_lead_time(tmp_path, evaluated, rows):
    score, _ = evaluated(f"{FAILURE}", "--normal", recorded(tmp_path / "a.csv", rows=rows))
    assert (score["faults"], score["caught_early"], score["false_alarms"]) == (1, 1, 0)
    assert score["median_lead_seconds"] == lead_until(FAILURE) > 30 * 3600
    assert score["median_delay_seconds"] is None


def test_an_alarm_that_cleared_needs_a_lead(tmp_path, evaluated):
    samples = np.concatenate([SAMPLES[:3240], healthy(2520, 2)])
    path = recorded(tmp_path / "a.csv", samples)
    score, notes = evaluated(f"{FAILURE}", path)
    assert (score["missed"], score["false_alarms"], score["unlabelled_alarms"]) == (1, None, 1)
    assert "--lead" in notes
    score, _ = evaluated(f"{FAILURE}", "--normal", path, "--lead", "2d")
    assert (score["missed"], score["false_alarms"]) == (0, 0)
    assert score["median_lead_seconds"] == lead_until(FAILURE, samples)
    assert score["healthy_samples"] == 5760 - 2880 - 1


def test_the_list_is_read_in_the_plants_zone(tmp_path, evaluated):
    path = recorded(tmp_path / "a.csv", offset="+01:00")
    score, notes = evaluated(f"{FAILURE}", path, "--zone", "Europe/Berlin")
    assert (score["median_lead_seconds"], "UTC" in notes) == (lead_until(FAILURE), False)
    assert "shown in UTC" in evaluated(f"{FAILURE}", path)[1]


def test_each_event_counts_once_among_several_files(tmp_path, evaluated):
    files = (
        recorded(tmp_path / "a.csv", rows=slice(2000)),
        recorded(tmp_path / "b.csv", rows=slice(2000, None)),
    )
    score, notes = evaluated(f"{FAILURE}\n2024-02-11\n", *files, "--lead", "3d")
    assert (score["faults"], score["missed"]) == (1, 0)
    assert "outside the recordings, not scored: 1 (first: 2024-02-11" in notes


def test_a_recording_without_dates_takes_times_from_its_start(tmp_path, evaluated):
    path = save(tmp_path / "a.csv", SAMPLES, times=60.0 * np.arange(len(SAMPLES)))
    assert evaluated("82.5h", path)[0]["median_lead_seconds"] == lead_until(FAILURE)
    assert evaluated("82.5h", path, "--time", "none", "--columns", "x,y,z")[0][
        "median_lead_seconds"
    ] == pytest.approx(lead_until(FAILURE))
    with pytest.raises(InputError, match="the events are dates, but the recording has none"):
        evaluated(f"{FAILURE}", path)
