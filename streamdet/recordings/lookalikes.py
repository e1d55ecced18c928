"""Files that are laid out like the one before, as a folder's captures are. They need no inspection."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.clock import Clock, are_even
from streamdet.recordings.columns import Table
from streamdet.recordings.roles import Roles
from streamdet.recordings.sources import RecordingFile, small_text
from streamdet.recordings.types import Cells, Layout, RawBatch, SampleBlock
from streamdet.recordings.wide import read_wide
from streamdet.signals.timing import rates_differ


class Lookalikes:
    """Reads files with the columns' roles of a wide table of delimited text, which has that `layout`."""

    def __init__(self, table: Table, roles: Roles, layout: Layout) -> None:
        self._table, self._roles, self._layout = table, roles, layout
        clock = self._clock = Clock(table, roles.times) if roles.times else None
        self._numeric = roles.channels + (clock.places if clock and clock.is_numeric else [])
        self._decimal = table.columns[roles.channels[0]].numbers.mark or "."
        options = table.options
        self._is_bare = len(self._numeric) == len(table.columns) and not (options.gap or options.zone)

    def read(self, file: RecordingFile) -> tuple[Layout, Iterator[SampleBlock]] | None:
        """None if `file` differs, or has more than plain numbers in its channels."""
        table, template = self._table, self._table.raw.template
        text = small_text(file, table.options.encoding)
        if not (columns := text and template.read_alike(text, self._numeric, self._decimal)):
            return None
        found: tuple[Layout, Iterator[SampleBlock]]
        if self._is_bare and (block := self._faultless(columns)):
            found = self._layout, iter([block])
        else:
            raw = replace(table.raw, batches=iter([RawBatch(columns)]))
            try:
                found = read_wide(replace(table, raw=raw, first=columns), self._roles, file.title, False)
            except InputError:  # Its clock may be of another kind.
                return None
        template.note_titles(table.tally)
        return found

    def _faultless(self, columns: list[Cells]) -> SampleBlock | None:
        """The samples, if none is missing and they follow evenly at the known rate."""
        samples = np.empty((len(columns[0]), len(self._roles.channels)))
        for channel, place in enumerate(self._roles.channels):
            samples[:, channel] = columns[place].to_numpy(zero_copy_only=False)
        times, rate = None, self._layout.rate
        if self._clock:
            times = self._clock.read(columns)
            steps = times[1:] - times[:-1]
            if not (self._clock.in_seconds and rate and are_even(steps)) or rates_differ(1 / steps[0], rate):
                return None
        breaks = np.zeros(len(samples), np.bool_)
        return None if np.isnan(samples).any() else SampleBlock(samples, breaks, times, None)
