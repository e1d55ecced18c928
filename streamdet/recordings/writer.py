"""Writing a recording as CSV that reads back exactly, gaps included."""

import csv
from collections.abc import Sequence
from typing import Any, TextIO

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.types import SEGMENT_COLUMN


def as_text(cell: str) -> str:
    """`cell`, marked as text if a spreadsheet would run it as a formula.

    >>> as_text("=1+1"), as_text("x")
    ("'=1+1", 'x')
    """
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@", "'")) else cell


def _spelt(values: Floats) -> tuple[str, ...]:
    """Each one exactly. JSON is much quicker than `repr`, but has no NaN, and its 1e16 looks hexadecimal."""
    texts = msgspec.json.encode(values.tolist()).decode()[1:-1].split(",")
    for place in np.flatnonzero(~(abs(values) < 1e16)).tolist():
        texts[place] = repr(values.item(place))
    return tuple(texts)


class Writer:
    """Appends samples to an open text file, which the caller flushes and closes.

    The columns are the time in seconds (if there is a `rate`), the number of the unbroken stretch, and
    the channels.

    >>> import sys
    >>> writer = Writer(sys.stdout, ["x", "y"], rate=2)
    time,streamdet_segment_v1,x,y
    >>> writer.write([[1, 2], [3, float("nan")]]); writer.gap(); writer.write([[5, 6]], start=9.0)
    0.0,0,1.0,2.0
    0.5,0,3.0,nan
    9.0,1,5.0,6.0
    """

    def __init__(self, file: TextIO, channels: Sequence[str], rate: float | None = None) -> None:
        self._file = file
        self._width = len(channels)
        self._rate = rate
        self._segment = 0
        self._after_gap = False
        self._origin, self._since_origin = 0.0, 0
        self.samples = 0
        header = [SEGMENT_COLUMN, *map(as_text, channels)]
        if rate is not None:
            header.insert(0, "time")
        # Some spreadsheets split on semicolons and tabs too, which would lay bare a formula behind one.
        plain = not any(mark in name for name in header for mark in ";\t")
        quoting: Any = csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL
        csv.writer(file, lineterminator="\n", quoting=quoting).writerow(header)

    def gap(self) -> None:
        """No window may span this point."""
        self._after_gap = self.samples > 0

    def write(self, samples: ArrayLike, start: float | None = None) -> None:
        """Append samples × channels, the first of them taken at `start`, or else just after the last."""
        rows = np.asarray(samples, dtype=np.float64)
        if rows.ndim != 2 or rows.shape[1] != self._width:
            raise InputError(f"expected samples of shape (n, {self._width}), not {rows.shape}")
        if not len(rows):
            return
        if start is not None:
            self._origin, self._since_origin = start, 0
        if self._after_gap:
            self._segment += 1
            self._after_gap = False
        line, values = str(self._segment) + ",%s" * self._width + "\n", rows
        if self._rate is not None:
            times = self._origin + (self._since_origin + np.arange(len(rows))) / self._rate
            line, values = f"%s,{line}", np.column_stack([times, rows])
        self._file.write((line * len(rows)) % _spelt(values.ravel()))
        self.samples += len(rows)
        self._since_origin += len(rows)
