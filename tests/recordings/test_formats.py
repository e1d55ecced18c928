import gzip
import json
import struct
import zipfile
from datetime import UTC, datetime, timedelta

import h5py
import nptdms
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal
from scipy.io import savemat, wavfile

from streamdet.errors import InputError
from streamdet.recordings import ReadOptions, read, text
from streamdet.recordings.formats import archive
from tests.recordings.shapes import ROWS, SAMPLES, spelt

TIMES = np.arange(ROWS) / 50
RECORDS = [{"t": t, "x": x, "y": y, "z": z} for t, (x, y, z) in zip(TIMES, SAMPLES, strict=True)]


@pytest.mark.parametrize(
    ("content", "channels"),
    [
        ("\n".join(map(json.dumps, RECORDS)), ("x", "y", "z")),
        (json.dumps(RECORDS), ("x", "y", "z")),
        (json.dumps({"device": "a", "data": RECORDS}, indent=1), ("x", "y", "z")),
        (spelt('{{"t":{t},"x":"{x}","y":{y},"z":{z},"ok":"yes"}}', ""), ("x", "y", "z")),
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


@pytest.mark.parametrize("form", ["```json\n{}\n```\n", "The log:\n\n```\n{}\n```", "boot 0x13\nready\n{}"])
def test_json_lines_keep_their_times_inside_other_text(read_text, form):
    recording = read_text(form.format("\n".join(map(json.dumps, RECORDS))))
    assert_array_equal(recording.arrays, [SAMPLES])
    assert_array_equal(recording.pieces[0].times, TIMES)


def test_json_records_may_lack_keys_or_bring_new_ones_in_any_block(read_text, monkeypatch):
    monkeypatch.setattr(text, "_HEAD_BYTES", 400)
    monkeypatch.setattr(text, "BLOCK_BYTES", 40)
    lines = [json.dumps({"acc": {"x": x, "y": y}}) for x, y, _ in SAMPLES.tolist()]
    lines[100:110] = ["a whole block of lines that were garbled"] * 10
    lines[200:202] = '{"acc": null}', '{"acc": {"x": 1.5, "y": 2.5, "z": 3.5}}'
    expected = SAMPLES[:, :2].copy()
    expected[100:110], expected[200:202] = np.nan, [[np.nan, np.nan], [1.5, 2.5]]
    recording = read_text("\n".join(lines))
    assert recording.layout.channels == ("acc.x", "acc.y")
    assert_array_equal(recording.arrays, [expected])
    assert recording.notes[-1].endswith("first records lack, skipped: 1 (first: 'acc.z')")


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
        book.writestr("[Content_Types].xml", "")
    causes = {
        "wide.npy": "transposed",
        "objects.npy": "as NumPy",
        "complex.npy": "real",
        "book.xlsx": "as a workbook",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)
    for start in (
        b"PAR1\x15",
        b"\x93NUMPY\x01\x00",
        b"PK\x03\x04",
        b"RIFF\x04\0\0\0WAVE",
        b"MATLAB 5.0",
        b"\xd0\xcf\x11\xe0",
    ):
        with pytest.raises(InputError, match="cannot be read as"):
            read_text(start + bytes(40))


def test_parquet_structs_at_any_depth(tmp_path):
    rows = [{"motor": {"acc": {"x": x, "y": y}, "z": z}} for x, y, z in SAMPLES]
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    recording = read(tmp_path / "a.parquet")
    assert recording.layout.channels == ("motor.acc.x", "motor.acc.y", "motor.z")
    assert_array_equal(recording.arrays, [SAMPLES])


def test_a_wav_is_read_to_its_true_end(tmp_path, read_text):
    samples = (SAMPLES * 1000).astype("int16")
    wavfile.write(tmp_path / "a.wav", 8000, samples)
    whole = (tmp_path / "a.wav").read_bytes()

    def stating(length):
        return (
            whole[:4]
            + struct.pack("<I", min(length + 36, 2**32 - 1))
            + whole[8:40]
            + struct.pack("<I", length)
            + whole[44:]
        )

    for content, rows in (
        (stating(450), ROWS),
        (stating(0), ROWS),
        (stating(2**32 - 1), ROWS),
        (whole[:-601], 199),
    ):
        recording = read_text(content)
        assert_array_equal(recording.arrays, [samples[:rows]])
        assert "wrong length" in recording.notes[0]
    tagged = read_text(whole + b"LIST\x04\0\0\0INFO")
    assert (len(tagged.arrays[0]), tagged.notes) == (ROWS, ())
    with pytest.raises(InputError, match="no channels"):
        read_text(whole[:22] + bytes(2) + whole[24:])


def save_workbook(path, names):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Range", 16])
        for name in names:
            sheet = book.add_worksheet(name)
            sheet.write("B1", "Pump 3")
            sheet.write_row("B3", ["Time", "x", "y", "z"])
            for row, sample in enumerate(SAMPLES):
                sheet.write_row(3 + row, 1, [datetime(2024, 2, 1, 23) + timedelta(minutes=row), *sample])
            sheet.write_formula("C9", "=1/0", None, "#DIV/0!")
    return path


def test_a_workbook(tmp_path):
    recording = read(save_workbook(tmp_path / "a.xlsx", ["Log"]))
    expected = SAMPLES.copy()
    expected[5, 0] = np.nan
    assert_array_equal(recording.arrays, [expected])
    assert recording.layout.channels == ("x", "y", "z")
    assert_array_equal(
        recording.pieces[0].times, datetime(2024, 2, 1, 23, tzinfo=UTC).timestamp() + 60 * np.arange(ROWS)
    )
    assert "'Notes'" in recording.notes[0]
    assert "'#DIV/0!'" in recording.notes[-1]
    two = save_workbook(tmp_path / "b.xlsx", ["Monday", "Tuesday"])
    with pytest.raises(InputError, match=r"'Monday', 'Tuesday'.*--sheet"):
        read(two)
    assert_array_equal(read(two, ReadOptions(sheet="tuesday")).arrays, [expected])


@pytest.mark.parametrize(
    ("variables", "channels"),
    [
        ({"data": SAMPLES, "Fs": 50, "remark": "fine"}, ("0", "1", "2")),
        (
            {"t": TIMES, "DE_time": SAMPLES[:, :1], "y": SAMPLES[:, 1], "z": SAMPLES[:, 2]},
            ("DE_time", "y", "z"),
        ),
        (
            {"run": {"acc": SAMPLES, "sr": 50.0, "channels": np.array(["a", "bb", "c"], object)}},
            ("a", "bb", "c"),
        ),
    ],
)
def test_matlab(tmp_path, variables, channels):
    savemat(tmp_path / "a.mat", variables, do_compression=True)
    recording = read(tmp_path / "a.mat")
    assert (recording.layout.channels, recording.layout.rate) == (channels, 50)
    assert_array_equal(recording.arrays, [SAMPLES])


def test_matlab_7_3(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, array in {"data": SAMPLES.T, "fs": [[50.0]]}.items():  # MATLAB stores columns first.
            file.create_dataset(name, data=array).attrs["MATLAB_class"] = np.bytes_("double")
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    recording = read(tmp_path / "a.mat")
    assert_array_equal(recording.arrays, [SAMPLES])
    assert recording.layout.rate == 50


def test_tdms(tmp_path):
    waveform = {"wf_increment": 0.02, "wf_start_time": np.datetime64("2024-02-01T13:00:00")}
    with nptdms.TdmsWriter(tmp_path / "a.tdms") as writer:
        for part in np.split(SAMPLES, 3):
            fast = [nptdms.ChannelObject("Pump", n, c, waveform) for n, c in zip("xyz", part.T, strict=True)]
            writer.write_segment(
                [*fast, nptdms.ChannelObject("Pump", "oil", np.ones(2), {"wf_increment": 1.0})]
            )
    with pytest.raises(InputError, match=r"share no rate.*--columns"):
        read(tmp_path / "a.tdms")
    recording = read(tmp_path / "a.tdms", ReadOptions(columns=("x,y,z",)))
    assert_array_equal(recording.arrays, [SAMPLES])
    assert (recording.layout.rate, recording.pieces[0].start) == (
        50,
        datetime(2024, 2, 1, 13, tzinfo=UTC).timestamp(),
    )


def test_a_zip_archive_is_a_folder(tmp_path, monkeypatch):
    np.save(tmp_path / "a.npy", SAMPLES[100:])
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        packed.write(tmp_path / "a.npy", "runs/run10.npy")
        packed.writestr("runs/run2.csv", spelt(samples=SAMPLES[:100]))
        packed.writestr("__MACOSX/runs/._run2.csv", bytes(50))
        packed.writestr("runs/notes.xlsx", "")
    recording = read(tmp_path / "a.zip")
    assert [piece.file for piece in recording.pieces] == ["runs/run2.csv", "runs/run10.npy"]
    assert_array_equal(np.concatenate(recording.arrays), SAMPLES)
    assert "notes.xlsx" in recording.notes[0]

    np.savez_compressed(tmp_path / "a.npz", x=SAMPLES)
    savemat(tmp_path / "a.mat", {"x": SAMPLES}, do_compression=True)
    save_workbook(tmp_path / "a.xlsx", ["Log"])
    monkeypatch.setattr(archive, "MOST_UNPACKED_BYTES", 5000)
    for kind in ("zip", "npz", "mat", "xlsx"):
        with pytest.raises(InputError, match=rf"a\.{kind}: it unpacks to"):
            read(tmp_path / f"a.{kind}")


def test_matlab_7_3_that_unpacks_past_the_limit_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("a/data", (3, 10**9), "f8", compression="gzip")
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")
    with pytest.raises(InputError, match=r"unpacks to 24\.0 GB"):
        read(tmp_path / "a.mat")


def test_gzip_is_held_to_the_limit_whatever_size_it_states(tmp_path, monkeypatch):
    monkeypatch.setattr("streamdet.recordings.formats.archive.MOST_UNPACKED_BYTES", 4000)
    member = gzip.compress(b"1,2\n3,4\n" * 250)
    (tmp_path / "a.csv.gz").write_bytes(member * 2)
    assert len(read(tmp_path / "a.csv.gz").arrays[0]) == 1000
    (tmp_path / "a.csv.gz").write_bytes(member * 3)
    with pytest.raises(InputError, match="more than the limit"):
        read(tmp_path / "a.csv.gz")
