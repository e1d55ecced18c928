"""Files that are laid out like the one before, as a folder's captures are. They need no inspection."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.clock import Clock, are_even
from streamdet.recordings.columns import Table
from streamdet.recordings.roles import Roles
from streamdet.recordings.sources import RecordingFile, whole_text
from streamdet.recordings.types import Cells, Layout, RawBatch, SampleBlock
from streamdet.recordings.wide import read_wide

_MOST_BYTES = 1 << 24  # of a file that is read at once
_PASSIVE_KINDS = {"channel", "time", "time part", "counter", "empty"}  # They say nothing about other columns.


def can_lead(table: Table, roles: Roles) -> bool:
    """Whether a table shows how to read others. A column that is empty here may have labels there."""
    is_complete = all(len(table.columns[place].values) == len(table.first[0]) for place in roles.channels)
    has_empty_column = any(table.columns[place].name for place in table.of_kind("empty"))
    return bool(table.raw.template) and is_complete and not has_empty_column and not table.options.where


class Lookalikes:
    """Reads files as it did a wide `table` of delimited text, whose `roles` gave it that `layout`."""

    def __init__(self, table: Table, roles: Roles, layout: Layout) -> None:
        self._table, self._roles, self._layout = table, roles, layout
        clock = self._clock = Clock(table, roles.times) if roles.times else None
        self._numeric = roles.channels + (clock.places if clock and clock.is_numeric else [])
        self._decimal = table.columns[roles.channels[0]].numbers.mark or "."
        self._has_only_samples = (
            all(each.kind in _PASSIVE_KINDS and not each.mark for each in table.columns)
            and (clock is None or (clock.is_numeric and clock.in_seconds))
            and roles.label is None
            and not (table.options.gap or table.options.zone)
        )

    def read(self, file: RecordingFile) -> tuple[Layout, Iterator[SampleBlock]] | None:
        """None if `file` differs, or has more than plain numbers in its channels."""
        table, template = self._table, self._table.raw.template
        text = 0 < file.size <= _MOST_BYTES and whole_text(file, table.options.encoding)
        if not (columns := text and template.read_alike(text, self._numeric, self._decimal)):
            return None
        found: tuple[Layout, Iterator[SampleBlock]]
        if self._has_only_samples and (block := self._faultless(columns)):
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
        times = self._clock.read(columns) if self._clock else None
        if times is not None:
            steps = times[1:] - times[:-1]
            known_steps = (times[-1] - times[0]) * (self._layout.rate or 0)
            if not (are_even(steps) and math.isclose(known_steps, len(steps), rel_tol=0.01)):
                return None
        breaks = np.zeros(len(samples), np.bool_)
        return None if np.isnan(samples).any() else SampleBlock(samples, breaks, times, None)
