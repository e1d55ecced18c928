"""The values of a table's channels, batch after batch, with what is unreadable or marked bad as missing."""

import numpy as np
import pyarrow as pa

from streamdet.arrays import Floats
from streamdet.errors import InputError
from streamdet.names import find
from streamdet.recordings.columns import Column
from streamdet.recordings.numbers import NUMBER_LIKE, hexadecimal_cells
from streamdet.recordings.quality import Qualities
from streamdet.recordings.types import Cells, Mask, ReadOptions, Tally
from streamdet.recordings.values import NUMBER


class ChannelReader:
    """`places` are those of the channels, or that of a long table's values."""

    def __init__(self, columns: list[Column], places: list[int], options: ReadOptions, tally: Tally) -> None:
        self._columns, self._places, self._tally, self._row = columns, places, tally, 0
        self._qualities = Qualities(options, "give the good code with --good, or else --quality none")

    def read(self, cells: list[Cells], is_long: bool = False) -> tuple[Floats, Mask]:
        """Rows × channels, and which of them are marked bad."""
        samples = np.empty((len(cells[0]), len(self._places)))
        for channel, place in enumerate(self._places):
            column = self._columns[place]
            samples[:, channel], unreadable = column.numbers.read(cells[place])
            if is_long or column.numbers.is_hexadecimal:
                samples[is_hexadecimal := hexadecimal_cells(cells[place]), channel] = np.nan
                unreadable = is_hexadecimal if unreadable is None else unreadable | is_hexadecimal
            if unreadable is not None and unreadable.any():
                self._note_unreadable(place, cells[place].filter(pa.array(unreadable)), unreadable)
        self._row += len(samples)
        is_bad = np.zeros(samples.shape, np.bool_)
        for mark, marks in ((each.mark, cells[at]) for at, each in enumerate(self._columns) if each.mark):
            coded = marks.cast(pa.string()).fill_null("").dictionary_encode()
            texts = coded.dictionary.to_pylist()
            self._qualities.settle(texts)
            rows = np.array([self._qualities.is_bad(mark, text) for text in texts])[coded.indices.to_numpy()]
            is_bad |= np.outer(rows, np.isin(self._places, mark.speaks_of))
        if is_bad.any():
            self._tally.add("values of bad quality, read as missing", int(is_bad.sum()))
            samples[is_bad] = np.nan
        return samples, is_bad

    def _note_unreadable(self, place: int, cells: Cells, rows: Mask) -> None:
        """Words such as ERR mark an outage. But many misspelt numbers would leave a biased remainder."""
        title, texts = self._columns[place].title, cells[:200].to_pylist()
        example = f"{texts[0][:40]!r} in {title!r}, sample {self._row + int(rows.argmax()) + 1:,}"
        if find(texts[0], [other.name for other in self._columns]) not in (None, place):
            raise InputError(f"another header begins ({example}): put each table in a file of its own")
        misspelt = [text for text in texts if NUMBER_LIKE.fullmatch(text) or NUMBER.fullmatch(text)]
        if len(cells) * len(misspelt) / len(texts) > max(5, len(rows) / 10):
            raise InputError(
                f"many numbers are unreadable ({misspelt[0][:40]!r} in {title!r}): "
                "write them like -1234.5, or check --decimal"
            )
        self._tally.add("cells that are not numbers, read as missing", len(cells), example)
