"""The values of a table's channels, batch after batch, with what is unreadable or marked bad as missing."""

import numpy as np
import pyarrow as pa

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.columns import Table, example_record
from streamdet.recordings.numbers import NUMBER_LIKE, hexadecimal_cells
from streamdet.recordings.quality import Mark, Qualities, marks_among
from streamdet.recordings.types import Cells, Mask, RawBatch
from streamdet.recordings.values import BYTES, NUMBER
from streamdet.signals.names import find


class ChannelReader:
    """`places` are those of the channels, or that of a long table's values."""

    def __init__(self, table: Table, places: list[int]) -> None:
        self._columns, self._places, self._tally, self._row = table.columns, places, table.tally, 0
        self._qualities, self._given = Qualities(table.options.good), table.options.quality

    def read(self, batch: RawBatch, is_long: bool = False) -> tuple[Floats, Mask]:
        """Rows × channels, and which of them are marked bad."""
        cells = batch.columns
        samples = np.empty((len(cells[0]), len(self._places)))
        for channel, place in enumerate(self._places):
            column = self._columns[place]
            samples[:, channel], unreadable = column.numbers.read(cells[place])
            if is_long or column.numbers.is_hexadecimal:
                samples[is_hexadecimal := hexadecimal_cells(cells[place]), channel] = np.nan
                unreadable = unreadable | is_hexadecimal
            if unreadable.any():
                self._note_unreadable(place, cells[place].filter(pa.array(unreadable)), unreadable)
        self._row += len(samples)
        is_bad = np.zeros(samples.shape, np.bool_)
        for mark, marks in self._marks(batch):
            coded = marks.cast(pa.string()).fill_null("").dictionary_encode()
            are_bad = self._qualities.are_bad(mark, coded.dictionary.to_pylist())
            rows = np.array(are_bad)[coded.indices.to_numpy()]
            is_bad |= np.outer(rows, [self._columns[place].title in mark.speaks_of for place in self._places])
        if is_bad.any():
            self._tally.add("values of bad quality, read as missing", int(is_bad.sum()))
            samples[is_bad] = np.nan
        return samples, is_bad

    def _marks(self, batch: RawBatch) -> list[tuple[Mark, Cells]]:
        """A gateway may send a quality only when it is bad, so that the first records lack its key."""
        pairs = zip(self._columns, batch.columns, strict=False)
        found = [(column.mark, cells) for column, cells in pairs if column.mark]
        if late := dict(zip(batch.late, batch.columns[len(self._columns) :], strict=True)):
            record = example_record(self._columns) | {key: late[key].drop_null()[0].as_py() for key in late}
            marks = marks_among(record, self._given)
            found += [(mark, late[mark.name]) for mark in marks if mark.name in late]
        return found

    def _note_unreadable(self, place: int, cells: Cells, rows: Mask) -> None:
        """Words such as ERR mark an outage. But many misspelt numbers would leave a biased remainder."""
        title, texts = self._columns[place].title, cells[:200].to_pylist()
        example = f"{texts[0][:40]!r} in {title!r}, sample {self._row + int(rows.argmax()) + 1:,}"
        if find(texts[0], [other.name for other in self._columns]) not in (None, place):
            raise InputError(f"another header begins ({example}): put each table in a file of its own")
        misspelt = [text for text in texts if NUMBER_LIKE.fullmatch(text) or NUMBER.fullmatch(text)]
        if not self._columns[place].numbers.is_hexadecimal:  # A long table may have tags of any kind.
            misspelt = [text for text in misspelt if not BYTES.fullmatch(text)]
        if len(cells) * len(misspelt) / len(texts) > max(5, len(rows) / 10):
            raise InputError(
                f"many numbers are unreadable ({misspelt[0][:40]!r} in {title!r}): "
                "write them like -1234.5, or check --decimal"
            )
        self._tally.add("cells that are not numbers, read as missing", len(cells), example)
