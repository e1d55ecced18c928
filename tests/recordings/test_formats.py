import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal
from scipy.io import wavfile

from streamdet.errors import InputError
from streamdet.recordings import ReadOptions, read
from tests.recordings.shapes import ROWS, SAMPLES, spelt

TIMES = np.arange(ROWS) / 50
RECORDS = [{"t": t, "x": x, "y": y, "z": z} for t, (x, y, z) in zip(TIMES, SAMPLES, strict=True)]


@pytest.mark.parametrize(
    ("content", "channels"),
    [
        ("\n".join(map(json.dumps, RECORDS)), ("x", "y", "z")),
        (json.dumps(RECORDS), ("x", "y", "z")),
        (json.dumps({"device": "a", "data": RECORDS}, indent=1), ("x", "y", "z")),
        (spelt('{{"t":{t},"x":"{x}","y":{y},"z":{z},"ok":true}}', ""), ("x", "y", "z")),
        (spelt('{{"t":{t},"acc":{{"x":{x},"y":{y}}},"v":[{z}]}}', ""), ("acc.x", "acc.y", "v.0")),
        (spelt("[{x},{y},{z}]", ""), ("0", "1", "2")),
        (spelt('{{"stream":"a","samples":[[{x},{y},{z}]]}}', ""), ("0", "1", "2")),
    ],
    ids=range(7),
)
def test_json(read_text, content, channels):
    recording = read_text(content)
    assert recording.layout.channels == channels
    assert_array_equal(recording.arrays, [SAMPLES])


def test_json_faults_are_missing_values(read_text):
    recording = read_text('{"x":NaN,"y":1.5}\n{"x":2.5}\n{"x":3,"y\n{"x":null,"y":4}\n')
    assert_array_equal(recording.arrays[0], [[np.nan, 1.5], [2.5, np.nan], [np.nan, np.nan], [np.nan, 4]])
    assert "not JSON" in recording.notes[0]


def test_parquet(tmp_path):
    columns = {
        "at": pa.array(np.arange(ROWS) * 20, pa.timestamp("ms", "UTC")),
        "label": pa.array(["OK"] * ROWS).dictionary_encode(),
        "remark": pa.array(["fine"] * ROWS, pa.large_string()),
        "tags": pa.array([[1]] * ROWS),
        **dict(zip("xyz", SAMPLES.T, strict=True)),
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=70)
    recording = read(tmp_path / "a.parquet")
    assert_array_equal(recording.arrays, [SAMPLES])
    assert (recording.layout.rate, set(recording.pieces[0].labels)) == (50, {"ok"})
    with pytest.raises(InputError, match="cannot be a channel"):
        read(tmp_path / "a.parquet", ReadOptions(columns=("tags",)))


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (SAMPLES, [SAMPLES]),
        (np.asfortranarray(SAMPLES).astype(">f8"), [SAMPLES]),
        (SAMPLES[:, 0], [SAMPLES[:, :1]]),
        (SAMPLES.reshape(3, 100, 3), SAMPLES.reshape(3, 100, 3)),
        (np.rec.fromarrays([TIMES, *SAMPLES.T], names="time,x,y,z"), [SAMPLES]),
    ],
)
def test_npy(tmp_path, array, expected):
    np.save(tmp_path / "a.npy", array)
    assert_array_equal(read(tmp_path / "a.npy").arrays, expected)


def test_npz(tmp_path):
    names = ["time", "label", "z"]
    np.savez(tmp_path / "a.npz", x=SAMPLES, channels=names, rate=49.0, t=TIMES + 9 * (TIMES >= 2))
    recording = read(tmp_path / "a.npz")
    assert (recording.layout.channels, recording.layout.rate) == (tuple(names), 49)
    assert [len(piece) for piece in recording.arrays] == [100, 200]
    np.savez(tmp_path / "b.npz", t=TIMES, **dict(zip("xyz", SAMPLES.T, strict=True)))
    assert_array_equal(read(tmp_path / "b.npz").arrays, [SAMPLES])


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32"])
def test_wav(tmp_path, dtype):
    samples = (SAMPLES * 1000).astype(dtype)
    wavfile.write(tmp_path / "a.WAV", 11025, samples)
    recording = read(tmp_path / "a.WAV")
    assert_array_equal(recording.arrays, [samples])
    assert recording.layout.rate == 11025


def test_unusable_binary_files_are_refused(tmp_path, read_text):
    np.save(tmp_path / "wide.npy", SAMPLES.T)
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "complex.npy", SAMPLES * 1j)
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
    causes = {"wide.npy": "transposed", "objects.npy": "as NumPy", "complex.npy": "real", "book.xlsx": "CSV"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)
    for start in (b"PAR1\x15", b"\x93NUMPY\x01\x00", b"PK\x03\x04", b"RIFF\x04\0\0\0WAVE"):
        with pytest.raises(InputError, match="cannot be read as"):
            read_text(start + bytes(40))
