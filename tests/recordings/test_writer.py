import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.errors import InputError
from streamdet.recordings import Writer

NAMES = ["x", "time", "label", "=1+1", "'quoted", "-y", "a,b", 'say "hi"', "a;=b", "<script>", "é", "#", "7"]


@pytest.mark.parametrize("seed", range(40))
def test_what_is_written_reads_back_exactly(read_text, seed):
    random = np.random.default_rng(seed)
    names = random.choice(NAMES, random.integers(1, 5), replace=False).tolist()
    rate = [None, 12000.0][seed % 2]
    pieces = [random.normal(0, 10.0**seed, (n, len(names))) for n in random.integers(1, 30, 4)]
    for piece in pieces:
        piece[random.random(piece.shape) < 0.2] = random.choice([np.nan, np.inf])
    file = io.StringIO()
    writer = Writer(file, names, rate)
    for piece in pieces:
        writer.gap()
        for part in np.array_split(piece, 3):
            writer.write(part)
    recording = read_text(file.getvalue())
    assert (recording.layout.channels, recording.layout.rate) == (tuple(names), rate)
    for got, piece in zip(recording.arrays, pieces, strict=True):
        assert_array_equal(got, piece)


@pytest.mark.parametrize("value", [1e16, 1e35, -np.inf, 1e-7, 5e-324, 1.234e-5])
def test_a_channel_that_stays_at_an_extreme_value_reads_back(read_text, value):
    file, samples = io.StringIO(), np.column_stack([np.arange(30) % 7 / 8, np.full(30, value)])
    Writer(file, ["x", "y"]).write(samples)
    assert_array_equal(read_text(file.getvalue()).arrays[0], samples)


def test_made_up_names_stay_made_up_and_only_marked_gaps_count(read_text):
    file = io.StringIO()
    writer = Writer(file, ["0", "1"], rate=10)
    writer.write(np.ones((50, 2)), start=1.7e9)
    writer.write(np.ones((50, 2)), start=1.7e9 + 600)
    recording = read_text(file.getvalue())
    assert not recording.layout.named
    assert [piece.times[[0, 50]].tolist() for piece in recording.pieces] == [[1.7e9, 1.7e9 + 600]]


def test_no_header_cell_is_a_formula():
    file = io.StringIO()
    Writer(file, ["=1+1", "+a", "-b", "@c", "\t=d"])
    assert next(csv.reader([file.getvalue()]))[1:] == ["'=1+1", "'+a", "'-b", "'@c", "'\t=d"]


def test_a_wrong_shape_and_a_newer_format_are_refused(read_text):
    with pytest.raises(InputError, match=r"\(n, 2\)"):
        Writer(io.StringIO(), ["x", "y"]).write([1, 2])
    with pytest.raises(InputError, match="newer release"):
        read_text("streamdet_segment_v2,x\n0,1.5\n0,2.5\n")
