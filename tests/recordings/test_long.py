"""Historians' exports: long tables, channels at different rates, and values reported on change."""

import io
import json
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.errors import InputError
from streamdet.recordings import long, read, text
from tests.recordings.shapes import ROWS, SAMPLES, spelt

START = datetime(2024, 2, 13, 23, 30, tzinfo=UTC).timestamp()
TIMES = START + 10.0 * np.arange(ROWS) + 3600 * (np.arange(ROWS) >= 200)
READINGS = [
    (time, tag, value)
    for time, row in zip(TIMES, SAMPLES, strict=True)
    for tag, value in zip("xyz", row, strict=True)
]
BY_TAG = sorted(READINGS, key=lambda reading: reading[1])


def table(readings, row="{date},{tag},{value}", head="time,tag,value\n"):
    def line(time, tag, value):
        moment = datetime.fromtimestamp(time, UTC)
        return row.format(date=moment.isoformat(), moment=moment, unix=int(time), tag=tag, value=value)

    return head + "".join(line(*reading) + "\n" for reading in readings)


SAME = {
    "alternating": table(READINGS),
    "one series after another": table(BY_TAG),
    "newest first": table(sorted(READINGS, key=lambda reading: -reading[0])),
    "each series newest first": table(sorted(READINGS, key=lambda reading: (reading[1], -reading[0]))),
    "padded tags": table(READINGS).replace(",x,", ",x\xa0,", 1),
    "no header": table(READINGS, head=""),
    "unknown names": table(BY_TAG, "{tag};{moment:%d.%m.%Y %H:%M:%S};{value}", "Messstelle;Zeit;Messung\n"),
    "Unix time and a quality": table(
        READINGS, "{unix},{tag},{value},192", "Timestamp,TagName,Value,Quality\n"
    ),
    "Home Assistant": table(BY_TAG, "{tag},{value},{date}", "entity_id,state,last_changed\n"),
    "InfluxDB": table(
        BY_TAG,
        ",,0,2024-01-01T00:00:00Z,{date},{value},{tag},pump",
        "#default,_result,,,,,,\n,result,table,_start,_time,_value,_field,_measurement\n",
    ),
    "JSON Lines": table(READINGS, '{{"ts":{unix},"topic":"{tag}","value":{value}}}', ""),
}


@pytest.mark.parametrize("small_blocks", [False, True])
@pytest.mark.parametrize("name", SAME)
def test_a_long_table_is_the_wide_one(read_text, monkeypatch, name, small_blocks):
    if small_blocks:
        monkeypatch.setattr(text, "_HEAD_BYTES", 1500)
        monkeypatch.setattr(text, "BLOCK_BYTES", 997)
        monkeypatch.setattr(long, "_VALUES_AT_ONCE", 50)
    recording = read_text(SAME[name])
    assert (recording.layout.channels, recording.layout.rate) == (("x", "y", "z"), 0.1)
    assert [len(piece) for piece in recording.arrays] == [200, 100]
    assert_array_equal(np.concatenate(recording.arrays), SAMPLES)
    assert_array_equal(np.concatenate([piece.times for piece in recording.pieces]), TIMES)


def test_tags_are_chosen_and_matched_as_columns_are(read_text):
    chosen = read_text(SAME["alternating"], columns=("Z,x",))
    assert_array_equal(chosen.arrays[1], SAMPLES[200:, [2, 0]])
    assert chosen.layout.ignored == (("y", "not chosen"),)
    assert_array_equal(read_text(table(BY_TAG), chosen.layout).arrays[1], chosen.arrays[1])
    with pytest.raises(InputError, match="no column is called 'z'"):
        read_text(table(BY_TAG[:ROWS]), chosen.layout)
    one = read_text(SAME["alternating"], where=("tag=y",))
    assert (one.layout.channels, one.arrays[1].tolist()) == (("value",), SAMPLES[200:, [1]].tolist())


def test_a_column_that_marks_phases_is_not_a_tag(read_text):
    content = table([(time, "idle" if time < TIMES[100] else "run", x) for time, _, x in BY_TAG[:ROWS]])
    assert read_text(content).layout.channels == ("value",)


@pytest.mark.parametrize(
    ("row", "head"),
    [
        ("{tag},{value}", "tag,value"),
        ("{date},{tag},{value},{value}", "time,tag,least,most"),
        ("{date},{tag},{value},192", "Zeit,Messstelle,Messung,Q"),
    ],
)
def test_tags_that_cannot_be_split_are_never_read_as_one_channel(read_text, row, head):
    with pytest.raises(InputError, match="rows of 'x', 'y', 'z' alternate"):
        read_text(table(READINGS, row, head + "\n"))


def test_a_tag_that_stops_is_missing_after_the_stated_age(read_text):
    readings = [each for each in READINGS[:600] if each[1] != "z" or each[0] <= TIMES[100]]
    for hold, held in ((None, 12), ("1min", 6)):
        recording = read_text(table(readings), hold=hold)
        z = recording.arrays[0][:, 2]
        assert_array_equal(z[100:], [SAMPLES[100, 2]] * (held + 1) + [np.nan] * (99 - held))
        assert f"no recent reading, read as missing: {99 - held} (first: 'z')" in recording.notes[-1]


def test_values_reported_on_change_give_back_the_signal(read_text):
    signal = np.cumsum(np.random.default_rng(0).random((200, 2)) < [0.3, 0.1], axis=0)
    signal[-1] += 1
    changed = np.argwhere(np.diff(signal, axis=0, prepend=-1))
    content = table([(TIMES[row], "ab"[tag], signal[row, tag]) for row, tag in changed])
    assert_array_equal(read_text(content, rate=0.1, hold="1h").arrays, [signal])


def test_switches_bad_quality_and_words(read_text):
    cells = ["on,Good", "OFF,Good", "unavailable,Good", "5,Bad Input", "7,Good"]
    readings = [
        each for row in range(5) for each in ((TIMES[row], "a", f"{row},Good"), (TIMES[row], "b", cells[row]))
    ]
    recording = read_text(table(readings, head="time,tag,value,quality\n"))
    assert_array_equal(recording.arrays[0][:, 1], [1, 0, np.nan, np.nan, 7])
    assert "'unavailable'" in recording.notes[0]
    assert "bad quality, read as missing: 1" in recording.notes[1]


def test_many_misspelt_numbers_are_refused(read_text):
    with pytest.raises(InputError, match="many numbers are unreadable"):
        read_text(table([(t, tag, value if value > 0 else f"({-value})") for t, tag, value in READINGS]))


def test_labels_come_from_a_column_or_a_tag(read_text):
    expected = ["0"] * 150 + ["1"] * 50
    in_column = [(t, tag, f"{value},{int(t >= TIMES[150])}") for t, tag, value in BY_TAG]
    as_tag = [*READINGS, (TIMES[0], "Anomaly", 0), (TIMES[150], "Anomaly", 1)]
    for content in (table(in_column, head="time,tag,value,label\n"), table(as_tag)):
        recording = read_text(content)
        assert (recording.layout.channels, recording.pieces[0].labels.tolist()) == (("x", "y", "z"), expected)


def test_sensors_that_share_a_tag_are_never_mixed(read_text):
    readings = [(time, f"{'ab'[tag == 'z']},{tag.replace('z', 'x')}", value) for time, tag, value in READINGS]
    assert read_text(table(readings, head="time,host,field,value\n")).layout.channels == ("x a", "y a", "x b")
    with pytest.raises(InputError, match="'x' has several values at the same time"):
        read_text(table(readings, head="time,where,field,value\n"))


def test_an_hour_that_comes_twice_is_counted(read_text):
    recording = read_text(table(READINGS[:300] + READINGS[240:600]))
    assert_array_equal(recording.arrays, [SAMPLES[:200]])
    assert recording.notes[-1].endswith("fell on the same sample: 60")


def test_a_pipe_whose_second_series_comes_late_is_refused(monkeypatch):
    monkeypatch.setattr(text, "_HEAD_BYTES", 1500)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(table(BY_TAG).encode())))
    with pytest.raises(InputError, match="a second tag begins"):
        read("-")


@pytest.mark.parametrize("form", ["csv", "untimed", "json"])
def test_a_slow_channel_of_a_wide_table_is_held_until_it_stops(read_text, form):
    given = SAMPLES.copy()
    given[(np.arange(ROWS) % 10 > 0) | (np.arange(ROWS) > 100), 2] = np.nan
    content = {
        "csv": spelt(samples=given, times=np.arange(ROWS) + 0.5).replace("nan", ""),
        "untimed": spelt("{x},{y},{z}", "x,y,z\n", given).replace("nan", ""),
        "json": "\n".join(
            json.dumps({"t_s": t} | {name: v for name, v in zip("xyz", row, strict=True) if not np.isnan(v)})
            for t, row in enumerate(given)
        ),
    }[form]
    expected = SAMPLES.copy()
    expected[:, 2] = SAMPLES[np.minimum(np.arange(ROWS) // 10 * 10, 100), 2]
    if form != "untimed":  # With no times the limit is 25 steps, which these rows do not reach.
        expected[226:, 2] = np.nan
    assert_array_equal(read_text(content).arrays, [expected])


@pytest.mark.parametrize("cell", ["NaN", "ERR"])
def test_a_failing_sensor_is_not_taken_for_a_slow_one(read_text, cell):
    given = SAMPLES.copy()
    given[np.arange(ROWS) % 3 > 0, 2] = np.nan
    for hold in (None, "1h"):
        recording = read_text(spelt(samples=given).replace("nan", cell), hold=hold, columns=("x,y,z",))
        assert_array_equal(recording.arrays, [given])


def test_flurries_of_readings_do_not_make_a_flood_of_samples(read_text):
    times = START + np.cumsum(np.resize([0.001] * 9 + [3600], ROWS))
    content = table(
        [(time, tag, row) for row, time in enumerate(times) for tag in "ab"],
        "{moment:%F %T.%f},{tag},{value}",
    )
    assert len(read_text(content).arrays[0]) == pytest.approx(ROWS, abs=2)
    with pytest.raises(InputError, match="give a longer --every"):
        read_text(content, rate=1000)
