import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.errors import InputError
from streamdet.recordings import ReadOptions, read
from tests.recordings.shapes import SAMPLES, spelt

DATED = spelt(times=1706792400.0 + 60 * np.arange(300))  # from 2024-02-01 13:00


@pytest.mark.parametrize(
    "options",
    [
        {"rows": "61-120"},
        {"since": "1h", "until": "2h"},
        {"since": "2024-02-01 14:00", "until": "2024-02-01T16:00+01:00"},
        {"rows": "61-", "until": "120min"},
        {"time": "none", "rate": 1, "since": "60s", "rows": "-120"},
    ],
)
def test_a_range_by_rows_or_time(read_text, options):
    assert_array_equal(read_text(DATED, **options).arrays, [SAMPLES[60:120]])


def test_ranges_run_through_a_folder(tmp_path):
    for place in range(10):
        (tmp_path / f"{place + 1}.csv").write_text(spelt(samples=SAMPLES[30 * place :][:30]))
    by_files = read(tmp_path, ReadOptions(files="9-"))
    assert [(piece.file, piece.gap) for piece in by_files.pieces] == [("9.csv", False), ("10.csv", True)]
    assert_array_equal(read(tmp_path, ReadOptions(rows="241-")).arrays, by_files.arrays)
    with pytest.raises(InputError, match=r"no dates.*--files"):
        read(tmp_path, ReadOptions(until="1s"))
    with pytest.raises(InputError, match="after the last of its 10 files"):
        read(tmp_path, ReadOptions(files="11-"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rows": "0-5"}, "FIRST-LAST"),
        ({"rows": "9-5"}, "FIRST-LAST"),
        ({"since": "01/02/2024"}, "takes a date such as"),
        ({"since": ""}, "--since takes a date such as"),
        ({"until": ""}, "--until takes a date such as"),
        ({"since": "2030-01-01"}, "no sample lies in the range"),
        ({"since": "1h", "time": "none"}, "need a time column or --rate"),
        ({"since": "2024-02-01", "time": "none", "rate": 1}, "not dates"),
    ],
)
def test_ranges_that_cannot_be_met(read_text, options, cause):
    with pytest.raises(InputError, match=cause):
        read_text(DATED, **options)
