"""The hour and the weekday as inputs, on a simulated chiller that works in shifts."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import polars as pl
import pytest

import streamdet
from benchmarks.simulated import chiller, shifts, variable_machine, year
from streamdet.engine.response import calendar_of
from streamdet.errors import InputError
from streamdet.recordings import ReadOptions, read
from streamdet.signals.plant_clock import PlantClock
from streamdet.signals.zones import WallClock, offsets, zone_named
from tests.chillers import INPUTS, TIMES, WEEK, ZONE, frame, in_shifts, of_shifts

ZONES = [ZONE, "America/St_Johns", "Australia/Lord_Howe", "Asia/Kolkata", "America/Santiago"]


def decided(model, samples, times=TIMES):
    return np.array([each.decision for each in model.detector().push(samples, time=times[0])])


@pytest.mark.parametrize("zone", ZONES)
def test_the_calendar_is_that_of_the_standard_library_all_year(zone):
    times = year(1800)
    moments = [datetime.fromtimestamp(time, ZoneInfo(zone)) for time in times]
    minutes, weekdays = calendar_of(PlantClock(zone, 0).local(times + np.resize([-20, 0, 20], len(times))))
    is_equal = (minutes == [60 * each.hour + each.minute for each in moments]) & (
        weekdays == [each.weekday() for each in moments]
    )
    assert (~is_equal).sum() <= 2  # A stamp that is early for the very change of the clocks is an hour off.


@pytest.mark.parametrize(("zone", "step"), [*((zone, 600) for zone in ZONES), (ZONE, 1800), (ZONE, 3600)])
@pytest.mark.parametrize("batches", [1, 300])
def test_times_on_the_wall_are_read_back_through_both_changes(zone, step, batches):
    times, clock = year(step), WallClock(zone_named(zone))
    noted = np.array_split(times + offsets(zone_named(zone), times), batches)
    assert (np.concatenate([clock.unix(each, step) for each in noted]) == times).all()


@pytest.mark.parametrize("columns", [[0, 1, 2], [1, 2], [2]], ids=["load and weather", "weather", "alone"])
def test_running_on_a_weekend_is_caught_and_told(columns):
    model = streamdet.fit(frame(in_shifts(0)).iloc[:, columns], inputs=INPUTS[columns[0] :], calendar=ZONE)
    assert np.mean(decided(model, in_shifts(1)[:, columns]) == "H0") >= 0.98
    busy, weekends = in_shifts(2, days=7)[:, columns], shifts(TIMES, ZONE, 7) & ~shifts(TIMES, ZONE)
    assert np.mean(np.repeat(decided(model, busy), model.window)[weekends] == "H1") >= 0.9
    detector = model.detector()
    alarm = next(alarm for each in detector.push(busy, time=TIMES[0]) for alarm in each.alarms)
    assert alarm.findings[0].kind == "schedule"
    told = (
        r"it is running on a Saturday at \d\d:00, when it is usually stopped \(power is \S+ against 4\S* kW\)"
    )
    assert re.fullmatch(told, alarm.findings[0].text)


def test_a_stop_in_working_hours_is_told_and_holidays_in_the_baseline_do_not_hide_it():
    days = (TIMES - TIMES[0] + 3600) // 86400
    working = (shifts(TIMES, ZONE) & ~np.isin(days, [0, 88, 121, 276])) | (
        shifts(TIMES, ZONE, 7) & np.isin(days, [40, 201])
    )
    model = streamdet.fit(
        frame(chiller(np.random.default_rng(0), TIMES, working)).iloc[:, 1:],
        inputs=["outdoor"],
        calendar=ZONE,
    )
    samples = chiller(np.random.default_rng(1), TIMES, shifts(TIMES, ZONE) & (days != 190))[:, 1:]
    decisions = model.detector().push(samples, time=TIMES[0])
    texts = [alarm.findings[0].text for each in decisions for alarm in each.alarms if alarm.state == "raised"]
    assert [
        each
        for each in texts
        if re.match(r"it is stopped on a Tuesday at \d\d:00, when it is usually running", each)
    ]
    assert len(texts) <= 3


def test_vibration_at_night_is_caught():
    random, times = (
        np.random.default_rng(0),
        np.repeat(TIMES[: 4 * WEEK], 128) + np.tile(np.arange(128) / 100, 4 * WEEK),
    )
    captures = np.column_stack(
        [variable_machine(random, np.repeat(shifts(TIMES[: 4 * WEEK], ZONE), 128)), times]
    )
    model = streamdet.fit(np.split(captures, 4 * WEEK), window=128, calendar=ZONE, channels="xyz", rate=100)
    detector, sunday = model.detector(), datetime(2024, 7, 7, 3, tzinfo=ZoneInfo(ZONE)).timestamp()
    stopped, busy = (variable_machine(random, np.full(256, speed)) for speed in (0.0, 1.0))
    assert [
        each.decision for each in detector.push(stopped, sunday) + detector.push(busy, sunday + 32 * 3600)
    ] == ["H0"] * 4
    (alarm,) = (alarm for each in detector.push(busy[::-1], sunday) for alarm in each.alarms)
    assert alarm.findings[0].text.startswith("it is running on a Sunday at 03:00, when it is usually stopped")


def test_a_weekday_that_was_never_recorded_is_unfamiliar():
    samples = frame(chiller(np.random.default_rng(0), TIMES))
    model = streamdet.fit(samples[samples.index.day_of_week < 5], window=6, inputs=INPUTS, calendar=ZONE)
    (decision,) = model.detector().push(samples[samples.index.day_of_week == 6][:6], time=TIMES[6 * 24])
    assert (decision.reason, decision.alarms[0].findings[0].channel) == ("unfamiliar", "calendar")
    assert "on a Sunday" in decision.alarms[0].findings[0].text


@pytest.mark.parametrize("week", [12, 42], ids=["clocks go forward", "clocks go back"])
@pytest.mark.parametrize("options", [{}, {"hop": 1}, {"hop": 10}], ids=str)
def test_every_way_of_giving_times_decides_alike(options, week):
    model, random, span = (
        of_shifts(**options),
        np.random.default_rng(0),
        slice(week * WEEK, (week + 2) * WEEK),
    )
    samples, times = in_shifts(1, days=6)[span], TIMES[span]
    whole, detector, pieces = model.detector().push(samples, time=times[0]), model.detector(), []
    for rows in np.split(np.arange(len(times)), np.unique(random.integers(1, len(times), size=12))):
        pieces += detector.push(samples[rows], [int(times[rows[0]]), times[rows]][random.integers(2)])
        detector = model.detector(detector.snapshot())
    for found in (pieces, model.detector().push(np.column_stack([samples, times]))):
        assert msgspec.json.encode(found) == msgspec.json.encode(whole)


def spelt(path, spelling, zone=ZONE, long=False):
    table, local = frame(in_shifts(1, days=6).round(1)), ZoneInfo(zone)
    table.index = [
        datetime.fromtimestamp(time, local).strftime(spelling) if spelling else int(time) for time in TIMES
    ]
    table = table.rename_axis("time")
    (table.melt(var_name="tag", ignore_index=False) if long else table).to_csv(path)
    return path


@pytest.mark.parametrize(
    ("spelling", "zone", "option"),
    [
        ("%Y-%m-%d %H:%M:%S", ZONE, None),
        ("%d.%m.%Y %H:%M", ZONE, None),
        ("%m/%d/%Y %I:%M %p", ZONE, None),
        ("%Y-%m-%d %H:%M:%S %Z", ZONE, None),
        ("%Y-%m-%dT%H:%M:%S%:z", ZONE, None),
        ("%d/%m/%Y %H:%M:%S %z", "Asia/Tokyo", None),
        ("%Y-%m-%dT%H:%M:%SZ", "UTC", None),
        ("%Y-%m-%d %H:%M:%S UTC", "UTC", None),
        ("%Y-%m-%d %H:%M:%S", "UTC", "UTC"),
        (None, "UTC", None),
    ],
)
def test_a_file_has_the_same_times_however_it_spells_them(tmp_path, spelling, zone, option):
    (piece,) = read(
        spelt(tmp_path / "year.csv", spelling, zone), ReadOptions(zone=option), of_shifts()
    ).pieces
    assert (piece.times == TIMES).all()


def test_a_long_table_on_the_plants_clock_has_the_right_times(tmp_path):
    recording = read(spelt(tmp_path / "year.csv", "%Y-%m-%d %H:%M:%S", long=True), like=of_shifts())
    times = np.concatenate([each.times for each in recording.pieces])
    assert np.unique(times.round(-3)).tolist() == TIMES.round(-3).tolist()


@pytest.mark.filterwarnings("ignore:the dates in 'time' have no offset")
def test_frames_decide_as_pushes_do_and_keep_their_own_dates():
    aware, model = frame(in_shifts(1, days=6)), of_shifts()
    expected = [each.statistic for each in model.detector().push(aware.to_numpy(), time=TIMES[0])]
    for table in (aware, aware.tz_localize(None), aware.tz_convert("Asia/Tokyo")):
        found = streamdet.detect(model, table)
        assert (found["statistic"].tolist(), found.index.tolist()) == (expected, table.index[5::6].tolist())
    assert streamdet.detect(model, pl.from_pandas(aware.reset_index()))["statistic"].to_list() == expected
    naive = frame(in_shifts(0)).tz_localize(None)
    assert streamdet.fit(naive, window=6, inputs=INPUTS, calendar=ZONE).fingerprint == model.fingerprint


def test_spans_to_exclude_and_lessons_are_on_the_plants_clock():
    naive = frame(in_shifts(0)).tz_localize(None)
    with pytest.warns(UserWarning, match="read as in Europe/Berlin"):
        model = streamdet.fit(naive, inputs=INPUTS, calendar=ZONE, exclude=[("2024-03-01", "2024-12-31")])
    assert model.report["classes"][0]["samples"] == (naive.index < "2024-03-01").sum()
    summer = frame(in_shifts(1))["2024-06-01":"2024-08-31"]
    assert (streamdet.detect(model, summer)["reason"] == "unfamiliar").mean() > 0.3
    taught = streamdet.refit(model, normal={"summer": summer})
    assert (
        streamdet.detect(taught, frame(in_shifts(2))["2024-06-01":"2024-08-31"])["decision"] == "H0"
    ).mean() > 0.9


@pytest.mark.parametrize("time", [None, 12.0, 1.7e12, np.nan, TIMES[:5], "Monday"])
def test_a_push_without_dates_is_refused_and_changes_nothing(time):
    detector = of_shifts().detector()
    with pytest.raises(InputError, match=r"needs? dates|`time`"):
        detector.push(in_shifts(1)[:12], time)
    assert detector.position == 0


def test_a_recording_without_dates_or_a_wrong_zone_is_refused():
    table = frame(in_shifts(0))
    for samples in (table.to_numpy(), table.reset_index(drop=True)):
        with pytest.raises(InputError, match="a calendar needs"):
            streamdet.fit(samples, calendar=ZONE)
    with pytest.raises(InputError, match="a calendar needs the date of each sample"):
        streamdet.detect(of_shifts(), table.reset_index(drop=True))
    for zone in ("Europe/Berlim", "", "../etc/passwd", True):
        with pytest.raises(InputError, match="no time zone"):
            streamdet.fit(table, calendar=zone)


def test_fit_says_when_the_signal_follows_the_clock():
    power = frame(in_shifts(0))[["power (kW)"]]
    assert "--calendar" in streamdet.fit(power).report["notes"][-1]
    for model in (
        of_shifts(),
        streamdet.fit(frame(in_shifts(0)), inputs=INPUTS),
        streamdet.fit(power.sample(frac=1).set_index(power.index)),
    ):
        assert not [each for each in model.report["notes"] if "--calendar" in each]
