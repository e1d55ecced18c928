"""The time of each sample, the sample rate, and the pauses that split a recording."""

import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.column_names import unit_of
from streamdet.recordings.columns import Column, is_monotonic
from streamdet.recordings.numbers import filled, is_text
from streamdet.recordings.stamps import StampParser, guess_unit, have_offsets
from streamdet.recordings.types import SEGMENT_COLUMN, Cells, Mask, RawTable, ReadOptions, Tally
from streamdet.signals import units
from streamdet.signals.timing import longest_step
from streamdet.signals.zones import WallClock, zone_named

_STEPS_TO_LEARN = 2000
_NONZERO_OFFSET = re.compile(r"[-+](?=[0:]*[1-9])[\d:]+$")
_SERIAL_EPOCHS = 25569, 719529  # 1970 among the days of a spreadsheet, and of MATLAB


def sample_rate(steps: Floats) -> float | None:
    """The sensor's own rate where its steps are regular but for dropped samples, and else the mean rate."""
    steps = steps[np.abs(steps) <= longest_step(steps)]
    if (steps > 0).any():
        # Rows out of order step back a little, and make up for it. A clock that is set back never does.
        steps = steps[steps > -1.5 * np.quantile(steps[steps > 0], 0.97, method="lower")]
    if not len(steps) or steps.sum() <= 0:
        return None
    usual = float(np.median(steps))
    if usual == 0:  # Many samples share each stamp: count between the first tick and the last.
        ticks = np.flatnonzero(steps > 0)
        steps = steps[ticks[0] + 1 : ticks[-1] + 1] if len(ticks) > 1 else steps
    # Stamps in whole milliseconds make 800 Hz look like 1 kHz with drops.
    elif (np.abs(steps - usual) < 0.1 * usual).mean() >= 0.7 and abs(usual - 1e-3) > 1e-6:
        regular = steps[steps < 1.75 * usual]
        steps = regular if regular.sum() > 0.4 * steps.sum() else steps  # Else the short steps are bursts.
    return float(f"{1 / steps.mean():.5g}") if steps.mean() > 0 else None


class Clock:
    """Follows the time column of one file. Without one, it finds no pauses."""

    def __init__(
        self,
        table: RawTable,
        columns: list[Column],
        candidates: list[int],
        first: list[Cells],
        options: ReadOptions,
    ) -> None:
        self.places = _time_columns(columns, candidates, first)
        self.title = " and ".join(columns[place].title for place in self.places) or None
        self._given_rate = options.rate or table.rate
        self.rate = self._given_rate or table.stated_rate
        self.newest_first = self.shuffled = False
        self.is_orderly = True
        """The first rows are neither late nor repeated."""
        self.written_here = SEGMENT_COLUMN in table.names
        self._column = columns[self.places[0]] if self.places else None
        self._format = options.time_format
        self._stamps = StampParser(self._format)
        self._start, self._rows = table.start, 0
        self._steps = np.empty(0)
        self._last = np.nan
        self._unit: float | None = 1.0
        self._epoch = 0  # of serial dates, in days
        self._given_limit = None if options.gap is None else units.seconds(options.gap)
        self._limit = math.inf
        self._order_unknown = self._is_off_utc = False
        self._wall_clock: WallClock | None = None
        self.zone = options.zone
        if self._column is None:
            return
        if self._numeric:
            self._unit = self._numeric_unit(self._column, table, options)
            size = np.median(self._column.values) * (self._unit == 86400)
            self._epoch = max((epoch for epoch in _SERIAL_EPOCHS if size > epoch), default=0)
        trial = StampParser(self._format)
        times = self._read(first, trial)
        self._order_unknown = trial.order_unknown
        if options.zone and (self._epoch if self._numeric else not have_offsets(self._cells(first))):
            self._wall_clock = WallClock(zone_named(options.zone))
        if is_text(cells := self._cells(first)) and have_offsets(cells):
            self._is_off_utc = bool(_NONZERO_OFFSET.search(filled(cells, 20)[0]))
        known = times[np.isfinite(times)]
        unread = self.unreadable(first, times)
        if len(unread) > len(known):
            spelling = f"that do not fit {self._format!r}" if self._format else "in an unknown spelling"
            raise InputError(
                f"{self.title!r} holds times {spelling} {unread[:1]}: "
                "give their --time-format, such as '%d/%m/%y %H:%M', or --time none and --rate"
            )
        steps = np.diff(known)
        back, forward = int((steps < 0).sum()), int((steps > 0).sum())
        self.newest_first = back > max(forward, 2)
        self.shuffled = min(back, forward) > max(len(steps) / 4, 8)
        if self._unit is None and self._given_limit is not None:
            raise InputError(f"--gap needs the unit of {self.title!r}: give --time-unit")
        self.measure_rate(known)
        self.is_orderly = max(back, forward) == len(steps)

    @property
    def in_seconds(self) -> bool:
        """False for a bare count whose unit is unknown."""
        return self._unit is not None

    @property
    def _numeric(self) -> bool:
        return self._column is not None and len(self._column.values) > 0 and self._format is None

    def note_doubts(self, tally: Tally, rate_known: bool) -> None:
        if not (self.in_seconds or self.rate or rate_known):
            tally.add(f"{self.title!r} has no unit, so the rate is unknown: give --time-unit or --rate")
        if self._wall_clock and self.zone != "UTC":
            tally.add(f"the dates in {self.title!r} have no offset, and are read as in {self.zone} (--zone)")
        if self._is_off_utc and not self.zone:
            tally.add(
                f"the dates in {self.title!r} have an offset, but are shown in UTC, and dates that you give "
                "without one are read in UTC: give the plant's --zone, such as Europe/Berlin"
            )
        if self._order_unknown:
            tally.add(
                f"the dates in {self.title!r} can be read in several orders, so times count from the first "
                "midnight: give --time-format to have dates"
            )

    def _numeric_unit(self, column: Column, table: RawTable, options: ReadOptions) -> float | None:
        if options.time_unit is not None:
            if unit := unit_of(options.time_unit):
                return unit
            raise InputError(f"--time-unit must be ns, us, ms, s, min, h or d, not {options.time_unit!r}")
        if self.written_here:
            return 1.0
        place = self.places[0]
        stated = f"({table.units[place].strip('()[]')})" if place < len(table.units) else ""
        named = unit_of(column.name) or unit_of(stated)
        return named or guess_unit(np.sort(column.values)) or unit_of(table.time_unit or "")

    def _cells(self, columns: list[Cells]) -> Cells:
        """A date and a time of day that have a column each are joined."""
        cells = columns[self.places[0]]
        if len(self.places) > 1 and not self._numeric:
            return pc.binary_join_element_wise(cells, columns[self.places[1]], " ")
        return cells

    def _read(self, columns: list[Cells], stamps: StampParser) -> Floats:
        cells = self._cells(columns)
        if self._column is not None and self._numeric:
            times = (self._column.numbers.read(cells)[0] - self._epoch) * (self._unit or 1.0)
            return np.round(times, 3) if self._epoch else times
        return stamps.read(cells)

    def read(self, columns: list[Cells]) -> Floats:
        """The times of the next rows."""
        return self._read(columns, self._stamps)

    def in_utc(self, times: Floats, rate: float | None) -> Floats:
        """The next times, in their order, as Unix times if they were noted on the clocks of a zone."""
        return self._wall_clock.unix(times, 1 / rate if rate else 0.0) if self._wall_clock else times

    def read_afresh(self, columns: list[Cells]) -> Floats:
        """The times of any rows, as if they began the file."""
        return self._read(columns, StampParser(self._format))

    def unreadable(self, columns: list[Cells], times: Floats) -> list[str]:
        """The cells that hold something, but gave none of these `times`."""
        return filled(columns[self.places[-1]].filter(pa.array(~np.isfinite(times))), len(times))

    def advance(self, columns: list[Cells]) -> Floats | None:
        """The times of the next rows: in seconds if `in_seconds`, and None if nothing tells them."""
        if self.places:
            return self.in_utc(self.read(columns), self.rate)
        rows, self._rows = self._rows, self._rows + len(columns[0])
        if self._start is None or self.rate is None:
            return None
        return self._start + np.arange(rows, self._rows) / self.rate

    def measure_rate(self, first_times: Floats) -> None:
        """From the first rows. Unless they are orderly, measure it again once they are in order."""
        steps = np.diff(first_times[np.isfinite(first_times)])
        if self.in_seconds and not self._given_rate:
            self.rate = sample_rate(-steps if self.newest_first else steps)

    def pauses(self, times: Floats, tally: Tally) -> Mask:
        """Which of the next rows follow a pause."""
        pauses, finite = np.zeros(len(times), dtype=np.bool_), np.isfinite(times)
        if finite.any():
            known = slice(None) if finite.all() else finite
            steps = np.diff(times[known], prepend=self._last)
            self._last = times[known][-1]
            forwards = -steps if self.newest_first else steps
            if len(self._steps) < _STEPS_TO_LEARN:
                self._steps = np.concatenate([self._steps, forwards])[:_STEPS_TO_LEARN]
                self._limit = longest_step(self._steps, self.in_seconds)
            pauses[known] = np.abs(steps) > (self._given_limit or self._limit)
            if len(back := times[known][pauses[known] & (forwards < 0)]) and units.is_date(back[0]):
                note = (
                    "steps back in time, read as a clock that was set (sort the rows if they are a backlog)"
                )
                tally.add(note, len(back), f"to {units.format_time(back[0], zone=self.zone)}")
        return pauses


def _time_columns(columns: list[Column], candidates: list[int], first: list[Cells]) -> list[int]:
    """The finest clock whose unit is known, or a date column and the time of day that goes with it."""
    if len(candidates) < 2:
        return candidates
    spelt = [place for place in candidates if is_text(first[place]) and not len(columns[place].values)]
    examples = {place: "".join(filled(first[place], 20)[:1]) for place in spelt}
    dates = [place for place, text in examples.items() if ":" not in text]
    hours = [place for place, text in examples.items() if ":" in text[:3]]

    def merit(place: int) -> tuple[bool, ...]:
        column, cells = columns[place], first[place][:200]
        has_unit = not len(column.values) or bool(unit_of(column.name) or guess_unit(np.sort(column.values)))
        distinct = len(cells.unique())
        in_order = is_monotonic(column.values) and place not in dates
        return (
            in_order,
            has_unit,
            distinct > 0.9 * len(cells),
            distinct > 1,
            place in spelt and place not in hours,
        )

    best = max(candidates, key=merit)
    return [dates[0], best] if dates and best in hours else [best]
