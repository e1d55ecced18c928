import os
import queue
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.errors import InputError
from streamdet.recordings import Reader, read, text
from tests.common import DATA, real_data
from tests.recordings.shapes import SAMPLES, spelt


def test_a_folder_is_read_in_natural_order_with_channels_matched(tmp_path):
    (tmp_path / "run10.csv").write_text(spelt("{z},{y},{x}", "Z,Y,X\n", SAMPLES[100:]))
    (tmp_path / "run2.csv").write_text(spelt(samples=SAMPLES[:100]))
    (tmp_path / "README.txt").write_text("Pump 3")
    shares = []
    recording = read(tmp_path, progress=shares.append)
    assert [piece.gap for piece in recording.pieces] == [False, True]
    assert_array_equal(np.concatenate(recording.arrays), SAMPLES)
    assert "README.txt" in recording.notes[0]
    assert shares == [0.5, 1]


TIMES = np.arange(100) / 50
UNLIKE = {
    "the same": {},
    "another order": {"row": "{t:.2f},{z},{y},{x}", "head": "time,z,y,x\n"},
    "a title": {"head": "Pump 3\ntime,x,y,z\n"},
    "units": {"head": "time,x,y,z\ns,g,g,g\n"},
    "no header": {"head": ""},
    "semicolons": {"row": "{t:.2f};{x};{y};{z}", "head": "time;x;y;z\n"},
    "decimal commas": {"row": '{t:.2f},"{a}",{y},{z}', "a": lambda t: f"{t + 1:.3f}5".replace(".", ",")},
    "words": {"row": "{t:.2f},{a},{y},{z}", "a": lambda t: "ERR" if t == 1 else t},
    "a slow channel": {"row": "{t:.2f},{a},{y},{z}", "a": lambda t: "" if t % 0.5 else t},
    "spacers": {"row": "{t:.2f},{x},{y},{z}{a}", "a": lambda t: "\n,,," * (t == 1)},
    "a pause": {"times": TIMES + 60 * (TIMES >= 1)},
    "newest first": {"times": TIMES[::-1]},
    "repeated rows": {"row": "{t:.2f},{x},{y},{z}\n{t:.2f},{x},{y},{z}"},
    "another unit": {"times": 1.7e12 + 1000 * TIMES},
    "dates": {"row": "2024-02-13 10:00:{t:05.2f},{x},{y},{z}"},
}


@pytest.mark.parametrize("name", UNLIKE)
def test_each_file_of_a_folder_reads_as_it_does_alone(tmp_path, name):
    for number, spelling in enumerate([{}, UNLIKE[name], UNLIKE[name], {}, {}]):
        (tmp_path / f"{number}.csv").write_text(spelt(samples=SAMPLES[40 * number :][:100], **spelling))
    folder = read(tmp_path)
    alone = [read(path, like=folder.layout) for path in sorted(tmp_path.iterdir())]
    for found, expected in zip(
        folder.pieces, [piece for each in alone for piece in each.pieces], strict=True
    ):
        assert_array_equal(found.samples, expected.samples)
        assert_array_equal(found.times, expected.times)
    assert {note.partition(":")[0] for note in folder.notes} == {n.partition(":")[0] for n in alone[1].notes}


@pytest.mark.parametrize("head", ["Capture {}\ntime,x,y,z\n", "Sample rate,{}00\nx,y,z\n"])
def test_a_later_file_at_another_rate_is_refused(tmp_path, head):
    row = "{t},{x},{y},{z}" if "time" in head else "{x},{y},{z}"
    for number in (1, 2):
        (tmp_path / f"{number}.csv").write_text(
            spelt(row, head.format(number), times=np.arange(300) / number / 100)
        )
    with pytest.raises(InputError, match=r"2\.csv: it is sampled at 200 Hz"):
        read(tmp_path)


@pytest.mark.parametrize(("name", "good"), [("quality", "192"), ("status", "Good")])
def test_a_later_file_has_its_own_qualities_and_labels(tmp_path, name, good):
    for number, mark in enumerate([good, "Bad"]):
        content = spelt(f"{{t}},{{x}},{mark},{number}", f"time,x,{name},label\n")
        (tmp_path / f"{number}.csv").write_text(content)
    first, second = read(tmp_path).pieces
    assert_array_equal(first.samples, SAMPLES[:, :1])
    assert np.isnan(second.samples).all()
    assert (set(first.labels), set(second.labels)) == ({"0"}, {"1"})


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no CSV"):
        read(tmp_path)


def test_another_rate_than_expected_is_refused(read_text):
    slow = read_text(spelt(times=np.arange(300) / 20)).layout
    with pytest.raises(InputError, match="at 50 Hz, not at the expected 20 Hz"):
        read_text(spelt(), slow)
    assert read_text(spelt(), slow, rate=20).notes == ()
    assert "expected 20 Hz" in read_text(spelt(samples=SAMPLES[:9]), slow).notes[0]


@pytest.mark.parametrize("row", ["{t},{x},{y},{z}", '{{"time":{t},"x":{x},"y":{y},"z":{z}}}'])
def test_a_live_pipe_yields_rows_as_they_arrive(monkeypatch, row):
    monkeypatch.setattr(text, "_LIVE_WAIT", 0.05)
    lines = spelt(row, "").splitlines(keepends=True)
    output, source = os.pipe()
    rows = queue.Queue()

    def consume():
        for chunk in Reader("-"):
            for sample in chunk.samples:
                rows.put(sample)

    with os.fdopen(output) as stdin, os.fdopen(source, "w", buffering=1) as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        consumer = threading.Thread(target=consume, daemon=True)
        consumer.start()
        pipe.write("time,x,y,z\n" * ('"' not in row) + "".join(lines[:2]))
        for place in range(6):
            if place >= 2:
                pipe.write(lines[place])
            assert_array_equal(rows.get(timeout=60), SAMPLES[place])
        pipe.close()
        consumer.join(60)


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1 << 16)
    path = tmp_path / "long.csv"
    path.write_text("x,y,z\n" + spelt("{x},{y},{z}", "") * 1500)
    with Reader(path) as reader:
        tracemalloc.start()
        count = sum(len(chunk.samples) for chunk in reader)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert count == 450_000
    assert peak < path.stat().st_size / 4


@real_data
@pytest.mark.parametrize(
    ("name", "first", "last", "shape"),
    [
        ("arduino_serial_imu.csv", "aX", "gZ", (1190, 6)),
        ("phyphox_comma_linacc.csv", "Linear Acceleration x", "Absolute", (1741, 4)),
        ("physicstoolbox_semicolon_decimalcomma.csv", "gFx", "wz", (2457, 9)),
        ("sensorlogger_accelerometer.csv", "z", "x", (763, 3)),
        ("skab_valve1_0.csv", "Accelerometer1RMS", "Volume Flow", (1147, 8)),
        ("wisdm2019_watch_no_timestamp.txt", "column 3", "column 5", (4852, 3)),
        ("wisdm_v1.1_raw_head.txt", "column 4", "column 6", (5, 3)),
    ],
)
def test_real_loggers(name, first, last, shape):
    recording = read(DATA / "loggers" / name)
    [samples] = recording.arrays
    assert recording.layout.columns[0].startswith(first)
    assert recording.layout.columns[-1].startswith(last)
    assert samples.shape == shape
    assert np.isfinite(samples).all()


@real_data
@pytest.mark.parametrize("name", ["u685_walking", "u685_jogging", "u1679_walking"])
def test_a_real_phones_dropped_samples_leave_it_whole(read_text, name):
    with np.load(DATA / "wisdm685" / f"{name}.npz") as stored:
        recording = read_text(spelt("{t},{x},{y},{z}", "t,x,y,z\n", stored["x"], stored["t"]))
        assert_array_equal(recording.arrays, [stored["x"]])
    assert recording.layout.rate == pytest.approx(20, rel=0.01)
