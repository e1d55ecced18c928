"""The time of each row of a table, and the sample rate."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.column_names import unit_of
from streamdet.recordings.columns import Table, is_monotonic
from streamdet.recordings.numbers import filled, is_text
from streamdet.recordings.stamps import StampParser, guess_unit, have_offsets
from streamdet.recordings.types import SEGMENT_COLUMN, Cells
from streamdet.signals.timing import longest_step
from streamdet.signals.units import significant
from streamdet.signals.zones import DAY, WallClock, zone_named

_NONZERO_OFFSET = re.compile(r"[-+](?=[0:]*[1-9])[\d:]+$")
_SERIAL_EPOCHS = 25569, 719529  # 1970 among the days of a spreadsheet, and of MATLAB


def are_even(steps: Floats) -> bool:
    """Whether all go forwards, and differ by less than a tenth. Most clocks do, and need no closer look."""
    return bool(len(steps) and 0 < steps.max() < 1.1 * steps.min())


def sample_rate(steps: Floats) -> float | None:
    """The sensor's own rate where its steps are regular but for dropped samples, and else the mean rate."""
    steps = steps if are_even(steps) else _sampling_steps(steps)
    return significant(len(steps) / total, 5) if (total := steps.sum()) > 0 else None


def _sampling_steps(steps: Floats) -> Floats:
    """Without pauses and dropped samples."""
    steps = steps[np.abs(steps) <= longest_step(steps)]
    if (steps > 0).any():
        # Rows out of order step back a little, and make up for it. A clock that is set back never does.
        steps = steps[steps > -1.5 * np.quantile(steps[steps > 0], 0.97, method="lower")]
    if steps.sum() <= 0:
        return steps
    usual = float(np.median(steps))
    if usual == 0:  # Many samples share each stamp: count between the first tick and the last.
        ticks = np.flatnonzero(steps > 0)
        return steps[ticks[0] + 1 : ticks[-1] + 1] if len(ticks) > 1 else steps
    # Stamps in whole milliseconds make 800 Hz look like 1 kHz with drops.
    if (np.abs(steps - usual) < 0.1 * usual).mean() >= 0.7 and abs(usual - 1e-3) > 1e-6:
        regular = steps[steps < 1.75 * usual]
        return regular if regular.sum() > 0.4 * steps.sum() else steps  # Else the short steps are bursts.
    return steps


class Clock:
    """Reads the times of one table, from the best of the `candidates` among its columns."""

    def __init__(self, table: Table, candidates: list[int]) -> None:
        self._table, options = table, table.options
        self.places = _time_columns(table, candidates)
        self.title = " and ".join(table.columns[place].title for place in self.places)
        column = table.columns[self.places[0]]
        self._numbers = column.numbers if len(column.values) and options.time_format is None else None
        self.is_numeric = self._numbers is not None
        self._stamps = StampParser(options.time_format)
        self._unit: float | None = 1.0
        self._epoch = 0  # of serial dates, in days
        cells = self._cells(table.first)
        if self._numbers:
            counts = self._numbers.read(cells)[0]
            self._find_unit(np.sort(counts[np.isfinite(counts)]))
            self._first_times = self._scaled(counts)
        else:
            self._first_times = self._stamps.read(cells)
        self.in_seconds = self._unit is not None  # It is not for a bare count whose unit is unknown.
        is_local = options.zone and (self._epoch if self._numbers else not have_offsets(cells))
        self._wall_clock = WallClock(zone_named(options.zone)) if is_local and options.zone else None

        known = self._first_times[np.isfinite(self._first_times)]
        if len(unread := self.unreadable(table.first, self._first_times)) > len(known):
            given = options.time_format
            spelling = f"that do not fit {given!r}" if given else "in an unknown spelling"
            raise InputError(
                f"{self.title!r} holds times {spelling} {unread[:1]}: "
                "give their --time-format, such as '%d/%m/%y %H:%M', or --time none and --rate"
            )
        if options.gap is not None and not self.in_seconds:
            raise InputError(f"--gap needs the unit of {self.title!r}: give --time-unit")
        steps = np.diff(known)
        back, forward = int(np.count_nonzero(steps < 0)), int(np.count_nonzero(steps > 0))
        self.newest_first = back > max(forward, 2)
        self.shuffled = min(back, forward) > max(len(steps) / 4, 8)
        self.is_orderly = max(back, forward) == len(steps)  # The first rows are neither late nor repeated.
        self.rate = table.stated_rate
        self.measure_rate(known)

    def _find_unit(self, counts: Floats) -> None:
        """Of a numeric clock, from its first values in order."""
        raw, given, place = self._table.raw, self._table.options.time_unit, self.places[0]
        if given is not None:
            self._unit = unit_of(given)
            if not self._unit:
                raise InputError(f"--time-unit must be ns, us, ms, s, min, h or d, not {given!r}")
        elif SEGMENT_COLUMN not in raw.names:
            in_units_row = place < len(raw.units) and unit_of(f"({raw.units[place].strip('()[]')})")
            stated = unit_of(self._table.columns[place].name) or in_units_row
            self._unit = stated or guess_unit(counts) or raw.time_unit
        if self._unit == DAY:
            self._epoch = max((epoch for epoch in _SERIAL_EPOCHS if np.median(counts) > epoch), default=0)

    def note_doubts(self) -> None:
        zone, note, dates = self._table.options.zone, self._table.tally.add, f"the dates in {self.title!r}"
        if self._wall_clock and zone != "UTC":
            note(f"{dates} have no offset, and are read as in {zone} (--zone)")
        cells = self._cells(self._table.first)
        has_offsets = not self._numbers and is_text(cells) and have_offsets(cells)
        if has_offsets and not zone and _NONZERO_OFFSET.search(filled(cells, 20)[0]):
            note(
                f"{dates} have an offset, but are shown in UTC, and dates that you give "
                "without one are read in UTC: give the plant's --zone, such as Europe/Berlin"
            )
        if self._stamps.order_unknown:
            note(
                f"{dates} can be read in several orders, so times count from the first "
                "midnight: give --time-format to have dates"
            )

    def _cells(self, columns: list[Cells]) -> Cells:
        """A date and a time of day that have a column each are joined."""
        parts = [columns[place] for place in self.places]
        return pc.binary_join_element_wise(*parts, " ") if len(parts) > 1 else parts[0]

    def _scaled(self, counts: Floats) -> Floats:
        times = (counts - self._epoch) * (self._unit or 1.0)
        return np.round(times, 3) if self._epoch else times

    def read(self, columns: list[Cells], afresh: bool = False) -> Floats:
        """The times of the next rows; or `afresh` those of any rows, as if they began the file."""
        if columns is self._table.first:
            return self._first_times
        if self._numbers:
            return self._scaled(self._numbers.read(self._cells(columns))[0])
        stamps = StampParser(self._table.options.time_format) if afresh else self._stamps
        return stamps.read(self._cells(columns))

    def in_utc(self, times: Floats, rate: float | None) -> Floats:
        """The next times, in their order, as Unix times if they were noted on the clocks of a zone."""
        return self._wall_clock.unix(times, 1 / rate if rate else 0.0) if self._wall_clock else times

    def unreadable(self, columns: list[Cells], times: Floats) -> list[str]:
        """The cells that hold something, but gave none of these `times`."""
        if (is_known := np.isfinite(times)).all():
            return []
        return filled(columns[self.places[-1]].filter(pa.array(~is_known)), len(times))

    def measure_rate(self, first_times: Floats) -> None:
        """From the first rows. Unless they are orderly, measure it again once they are in order."""
        if self.in_seconds and not (self._table.options.rate or self._table.raw.rate):
            steps = np.diff(first_times[np.isfinite(first_times)])
            self.rate = sample_rate(-steps if self.newest_first else steps)


def _time_columns(table: Table, candidates: list[int]) -> list[int]:
    """The finest clock whose unit is known, or a date column and the time of day that goes with it."""
    if len(candidates) < 2:
        return candidates
    columns, first = table.columns, table.first
    spelt = [place for place in candidates if is_text(first[place]) and not len(columns[place].values)]
    examples = {place: "".join(columns[place].texts[:1]) for place in spelt}
    dates = [place for place, text in examples.items() if ":" not in text]
    hours = [place for place, text in examples.items() if ":" in text[:3]]

    def merit(place: int) -> tuple[bool, ...]:
        column, cells = columns[place], first[place][:200]
        has_unit = not len(column.values) or bool(unit_of(column.name) or guess_unit(np.sort(column.values)))
        in_order = is_monotonic(column.values) and place not in dates
        distinct, is_dated = len(cells.unique()), place in spelt and place not in hours
        return in_order, has_unit, distinct > 0.9 * len(cells), distinct > 1, is_dated

    best = max(candidates, key=merit)
    return [dates[0], best] if dates and best in hours else [best]
