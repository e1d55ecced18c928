import re
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamdet.errors import InputError
from streamdet.recordings import text
from streamdet.recordings.stamps import StampParser
from tests.recordings.shapes import ROWS, SAMPLES, spelt

# Crosses midnight, into a date that reads both ways, and pauses for a minute after 200 samples.
START = datetime(2024, 2, 1, 23, 59, 58, tzinfo=UTC)
TIMES = np.arange(ROWS) / 50 + 60 * (np.arange(ROWS) >= 200)


def dated(spelling):
    return lambda t: f"{START + timedelta(seconds=t):{spelling}}"


def lengths(recording):
    return [len(piece) for piece in recording.arrays]


@pytest.mark.parametrize(
    ("name", "stamp"),
    [
        *[
            ("when", dated(spelling))
            for spelling in (
                "%Y-%m-%d %H:%M:%S.%f",
                "%Y-%m-%dT%H:%M:%S.%fZ",
                "%Y-%m-%dT%H:%M:%S.%f+05:30",
                "%Y-%m-%d %H:%M:%S.%f +0100",
                "%Y/%m/%d %H:%M:%S.%f UTC",
                "%d/%m/%Y %H:%M:%S.%f",
                "%m/%d/%Y %I:%M:%S.%f %p",
                '"%d.%m.%y %H:%M:%S,%f"',
                "%d-%b-%Y %H:%M:%S.%f",
                '"%B %d, %Y %H:%M:%S.%f"',
                "%H:%M:%S.%f",
                "%H:%M:%S:%f",
                "%M:%S.%f",
                "%Y%m%d%H%M%S.%f",
                "%Y%m%d_%H%M%S%f",
                "%a %b %d %H:%M:%S.%f %Y",
                "0 days %H:%M:%S.%f",
            )
        ],
        ("Date,Time", dated("%d/%m/%Y,%H:%M:%S.%f")),
        ("timestamp", lambda t: START.timestamp() + t),
        ("timestamp", lambda t: round((START.timestamp() + t) * 1e3)),
        ("timestamp", lambda t: round((START.timestamp() + t) * 1e6)),
        ("timestamp", lambda t: round((START.timestamp() + t) * 1e9)),
        ("timestamp", lambda t: 1867172313000 + round(t * 1e9)),
        ("Time (ms)", lambda t: t * 1e3),
        ("t_us", lambda t: round(t * 1e6)),
        ("millis", lambda t: round(t * 1e3)),
    ],
)
def test_every_spelling_of_time_gives_the_rate_and_the_pause(read_text, name, stamp):
    recording = read_text(spelt("{stamp},{x},{y},{z}", f"{name},x,y,z\n", times=TIMES, stamp=stamp))
    assert recording.layout.rate == pytest.approx(50, rel=1e-4)
    assert lengths(recording) == [200, 100]
    assert_array_equal(np.concatenate(recording.arrays), SAMPLES)
    times = np.concatenate([piece.times for piece in recording.pieces])
    assert_allclose(times - times[0], TIMES, atol=1e-5)


def test_zones_give_unix_time(read_text):
    for spelling in ("2024-02-13T12:00:0{}+01:00", "13.02.2024 12:00:0{} +0100"):
        recording = read_text("time,x\n" + "".join(f"{spelling.format(s)},0.{s}\n" for s in range(5)))
        assert recording.pieces[0].times[0] == datetime(2024, 2, 13, 11, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("spelling", "time_format"),
    [("%d/%m/%y %H:%M", None), ("%m/%d/%y %H:%M", None), ("%y/%m/%d %H:%M", None), ("%d/%m/%y %H",) * 2],
)
def test_a_midnight_or_a_format_settles_the_order_of_a_date(read_text, spelling, time_format):
    times = np.arange(30) * 3600.0 + 2
    content = spelt("{stamp},{x},{y},{z}", samples=SAMPLES[:30], times=times, stamp=dated(spelling))
    assert_array_equal(read_text(content, time_format=time_format).pieces[0].times, START.timestamp() + times)


@pytest.mark.parametrize("with_format", [False, True])
@pytest.mark.parametrize(
    "spelling",
    [
        "%d.%m.%Y %H:%M",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d %b %Y %H:%M:%S:%f %z",
        "%d/%m/%Y %H:%M:%S,%f",
    ],
)
def test_stamps_are_read_as_strptime_reads_them(spelling, with_format):
    random, zone = np.random.default_rng(3), timezone(timedelta(minutes=-210))
    moments = [START.astimezone(zone) + timedelta(seconds=t) for t in np.cumsum(random.uniform(0, 4e3, 900))]
    texts = [f"{moment:{spelling}}" for moment in moments]
    # Days, months and hours are not always padded, and a logger may leave a cell empty or garbled.
    texts[::7] = [re.sub(r"(?<![\d:.,-])0(?=\d)", "", text) for text in texts[::7]]
    parsed = [datetime.strptime(text, spelling) for text in texts]
    expected = [moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() for moment in parsed]
    times = StampParser(spelling if with_format else None).read(pa.array([None, "", *texts, "x:y"]))
    assert_allclose(times, [np.nan, np.nan, *expected, np.nan], rtol=0, atol=1e-6)


def test_a_format_whose_date_follows_the_seconds_keeps_its_day():
    times = StampParser("%H:%M:%S,%d/%m/%y").read(pa.array(["23:59:58,01/02/24", "23:59:59,01/02/24"]))
    assert_array_equal(times - START.timestamp(), [0, 1])


def test_a_date_that_reads_both_ways_is_not_guessed(read_text):
    recording = read_text(spelt("01/02/2024 00:01:{t:05.2f},{x},{y},{z}"))
    assert recording.pieces[0].times[0] == 60
    assert "--time-format" in recording.notes[0]


def test_a_spreadsheets_serial_dates(read_text):
    recording = read_text(spelt("{t:.10f},{x},{y},{z}", times=45323.5 + np.arange(ROWS) / 86400))
    assert recording.layout.rate == pytest.approx(1, rel=1e-3)
    assert recording.pieces[0].start == datetime(2024, 2, 1, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("steps", "rate"),
    [
        (np.resize([0.05] * 30 + [0.4, 0.1, 0.15], ROWS), 20),  # dropped samples
        (np.random.default_rng(0).uniform(0.001, 0.024, ROWS), 80),  # a phone's jitter
        (np.resize([0.005] * 140 + [0.15], ROWS), 200),  # a stall
        (np.resize([0.0] * 24 + [1.0], ROWS), 25),  # whole seconds
        (np.resize([0.0001] * 19 + [0.3981], ROWS), 50),  # radio packets
        (np.resize([0.001, 0.001, 0.001, 0.002], ROWS), 800),  # whole milliseconds
        (np.resize([0.02] * 50 + [0.05, -0.01], ROWS), 50),  # two rows out of order
    ],
)
def test_uneven_timing_leaves_a_recording_whole_and_a_pause_splits_it(read_text, steps, rate):
    times = np.cumsum(steps)
    recording = read_text(spelt("{t:.4f},{x},{y},{z}", "time (s),x,y,z\n", times=times))
    assert lengths(recording) == [ROWS]
    assert recording.layout.rate == pytest.approx(rate, rel=0.1)
    times[120:] += 30
    assert lengths(read_text(spelt("{t:.4f},{x},{y},{z}", "time (s),x,y,z\n", times=times))) == [120, 180]


@pytest.mark.parametrize("block", [397, 1 << 20])
def test_newest_first_is_read_oldest_first(read_text, monkeypatch, block):
    monkeypatch.setattr(text, "_HEAD_BYTES", block)
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    recording = read_text(spelt(samples=SAMPLES[::-1], times=TIMES[::-1]))
    assert (lengths(recording), recording.layout.rate) == ([200, 100], 50)
    assert_array_equal(np.concatenate(recording.arrays), SAMPLES)


@pytest.mark.parametrize("jitter", [0, 60])
def test_an_hour_that_local_time_repeats_leaves_the_rate_alone(read_text, jitter):
    times = 300.0 * np.arange(ROWS) - 3600 * (np.arange(ROWS) >= 150)
    times += np.random.default_rng(0).uniform(0, jitter, ROWS)
    recording = read_text(spelt("{stamp},{x},{y},{z}", times=times, stamp=dated("%Y-%m-%d %H:%M:%S")))
    assert lengths(recording) == [ROWS]
    assert recording.layout.rate == pytest.approx(1 / 300, rel=2e-3)


def test_a_clock_that_restarts_is_a_gap(read_text):
    assert lengths(read_text(spelt() + spelt(head=""))) == [ROWS, ROWS]


def test_options_overrule_the_clock(read_text):
    content = spelt(times=TIMES)
    assert lengths(read_text(content, gap="2min")) == [ROWS]
    untimed = read_text(content, time="none", rate=7)
    assert (lengths(untimed), untimed.layout.rate, untimed.layout.channels) == ([ROWS], 7, ("x", "y", "z"))


def test_a_clock_without_a_unit_finds_pauses_but_gives_no_rate(read_text):
    content = spelt("{ms},{x},{y},{z}", times=TIMES)
    recording = read_text(content)
    assert (lengths(recording), recording.layout.rate) == ([200, 100], None)
    assert "--time-unit" in recording.notes[0]
    with_unit = read_text(content, time_unit="ms").layout
    assert with_unit.rate == 50
    assert read_text(content, like=with_unit).notes == ()


def test_times_that_stop_fitting_their_format_are_counted(read_text):
    content = spelt("{stamp},{x},{y},{z}", times=3600.0 * np.arange(ROWS), stamp=dated("%d/%m/%Y %H:%M"))
    assert read_text(content, time_format="%d/%m/%Y %H:%M").notes == ()
    [note] = read_text(content, time_format="%m/%d/%Y %H:%M").notes
    assert note == "times that cannot be read, so that gaps there go unseen: 35 (first: '13/02/2024 00:59')"


def test_unusable_clocks_are_refused(read_text):
    with pytest.raises(InputError, match="goes back and forth"):
        read_text(spelt(times=np.random.default_rng(0).permutation(TIMES)))
    with pytest.raises(InputError, match=r"unknown spelling.*--time none"):
        read_text(spelt("day one tick {i},{x},{y},{z}"))
