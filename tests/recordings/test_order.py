"""Rows that were written late or twice, and hours that come twice."""

import random
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.recordings import text
from tests.daemon.signals import normal

START = datetime(2024, 10, 27, tzinfo=UTC).timestamp()


def wide(times, samples):
    rows = np.column_stack([times, samples]).tolist()
    return "time,x,y,z\n" + "".join(",".join(map(repr, row)) + "\n" for row in rows)


@pytest.mark.parametrize("seed", range(12))
def test_late_and_repeated_rows_read_as_the_sorted_file(read_text, monkeypatch, seed):
    monkeypatch.setattr(text, "_HEAD_BYTES", 1 << 17)
    monkeypatch.setattr(text, "BLOCK_BYTES", 1 << 16)
    chance, count = random.Random(seed), [300, 6000][seed % 2]
    rate, samples = chance.choice([1 / 60, 1, 100]), normal(count, seed)
    places = [(row + chance.randint(1, 60) * (chance.random() < 0.05), row) for row in range(count)]
    places += [(place + chance.randint(0, 900), row) for place, row in places if chance.random() < 0.05]
    rows = [row for _, row in sorted(places)]
    recording = read_text(wide(START + np.array(rows) / rate, samples[rows]))
    (found,) = recording.arrays
    assert_array_equal(found, samples)
    assert recording.layout.rate == pytest.approx(rate, rel=1e-3)
    assert f"rows that repeat an earlier one, read once: {len(rows) - count:,}" in recording.notes


@pytest.mark.parametrize("start", [0, START])
@pytest.mark.parametrize("direction", [1, -1])
def test_doubled_rows_do_not_double_the_rate(read_text, start, direction):
    rows, samples = np.repeat(np.arange(500), 2)[::direction], normal(500)
    recording = read_text(wide(start + rows / 50, samples[rows]))
    assert recording.layout.rate == pytest.approx(50)
    assert_array_equal(recording.arrays[0], samples)


def test_equal_rows_under_a_coarse_clock_are_kept(read_text):
    samples = (normal(2000) / 3).round()
    assert_array_equal(read_text(wide(START + np.arange(2000) // 10, samples)).arrays[0], samples)


def test_a_clock_that_is_set_back_a_little_is_not_sorted(read_text):
    times, samples = START + np.arange(400) - 30.5 * (np.arange(400) >= 200), normal(400)
    assert [part.tolist() for part in read_text(wide(times, samples)).arrays] == samples.reshape(
        2, -1, 3
    ).tolist()


def test_rows_that_go_far_back_get_a_note(read_text):
    recording = read_text(wide(START + np.arange(400) - 10_800 * (np.arange(400) >= 200), normal(400)))
    assert [note.partition(",")[0] for note in recording.notes] == ["steps back in time"]


def long_table(readings):
    dates = (datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M:%S") for time, _, _ in readings)
    return "time,tag,value\n" + "".join(
        f"{d},{r[1]},{r[2]!r}\n" for d, r in zip(dates, readings, strict=True)
    )


@pytest.mark.parametrize("step", [10, 60, 900])
@pytest.mark.parametrize("order", ["as logged", "by tag", "by local time", "newest first"])
def test_both_passes_of_a_repeated_hour_are_read(read_text, step, order):
    elapsed = np.arange(0, 12 * 3600, step)
    local, samples = START + elapsed - 3600 * (elapsed >= 3 * 3600), normal(len(elapsed))
    samples[(elapsed >= 2 * 3600) & (elapsed < 3 * 3600), 1] += 30
    readings = [
        (time, tag, value)
        for time, row in zip(local.tolist(), samples.tolist(), strict=True)
        for tag, value in zip("xyz", row, strict=True)
    ]
    readings = {
        "as logged": readings,
        "by tag": sorted(readings, key=lambda reading: reading[1]),
        "by local time": sorted(readings, key=lambda reading: reading[0]),
        "newest first": readings[::-1],
    }[order]
    recording = read_text(long_table(readings), columns=("x", "y", "z"))
    (chunk,) = recording.pieces
    assert_array_equal(chunk.samples, samples)
    assert_array_equal(chunk.times, local)
    assert any("come twice" in note and "2024-10-27 02:00" in note for note in recording.notes)


@pytest.mark.parametrize("mishap", ["overlapping exports", "a block written late", "scattered late rows"])
def test_other_steps_back_in_a_long_table_are_only_sorted(read_text, mishap):
    samples = normal(300)
    rows = {
        "overlapping exports": [*range(200), *range(140, 300)],
        "a block written late": [*range(100), *range(160, 220), *range(100, 160), *range(220, 300)],
        "scattered late rows": sorted(
            range(300), key=lambda row: 250 if row % 10 == 3 and row < 250 else row
        ),
    }[mishap]
    readings = [
        (START + 60 * row, tag, samples[row, "xyz".index(tag)].item()) for row in rows for tag in "xyz"
    ]
    assert_array_equal(np.concatenate(read_text(long_table(readings)).arrays), samples)
