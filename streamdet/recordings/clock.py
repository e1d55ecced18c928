"""The time of each sample, the sample rate, and the pauses that split a recording."""

import math

import numpy as np
import pyarrow.compute as pc

from streamdet import units
from streamdet.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.columns import Roles
from streamdet.recordings.numbers import filled, is_text
from streamdet.recordings.stamps import StampParser, guess_unit, unit_of
from streamdet.recordings.types import Cells, Mask, RawTable, ReadOptions, Tally

_STEPS_TO_LEARN = 2000


def longest_step(steps: Floats, in_seconds: bool = True) -> float:
    """The longest step between two samples that is jitter or a few dropped samples, and not a pause."""
    forward = steps[steps > 0]
    if not len(forward):
        return math.inf
    usual = float(np.quantile(forward, 0.5, method="lower"))
    if not in_seconds:
        return 25 * usual
    stall = min(0.5, 50 * usual)  # A phone's scheduler holds samples up for about as long at any rate.
    packet = min(3 * float(np.quantile(forward, 0.97, method="lower")), 3.0)  # Radios deliver in bursts.
    return max(12.5 * usual, stall, packet)


def sample_rate(steps: Floats) -> float | None:
    """The sensor's own rate where its steps are regular but for dropped samples, and else the mean rate."""
    steps = steps[np.abs(steps) <= longest_step(steps)]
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
    """Follows the time column of one file. Without one, it gives no times and finds no pauses."""

    def __init__(
        self, table: RawTable, roles: Roles, first: list[Cells], options: ReadOptions, tally: Tally
    ) -> None:
        self._roles = roles
        self._places = _time_columns(roles, first)
        self._stamps = StampParser(options.time_format)
        self._steps = np.empty(0)
        self._last = np.nan
        self._unit: float | None = 1.0
        self._given_limit = None if options.gap is None else units.seconds(options.gap)
        self._limit = math.inf
        self.title = " and ".join(roles.columns[place].title for place in self._places) or None
        self.rate = options.rate or table.rate
        if not self._places:
            return
        if len(roles.columns[self._places[0]].values):
            self._unit = self._numeric_unit(table, options)
        times = self._read(first)
        self._stamps = StampParser(options.time_format)
        known = times[np.isfinite(times)]
        if len(known) < len(filled(first[self._places[-1]], len(times))) / 2:
            example = filled(first[self._places[-1]], 100)[:1]
            raise InputError(
                f"{self.title!r} holds times in an unknown spelling {example}: "
                "give --time-format, such as '%d/%m/%y %H:%M', or --time none and --rate"
            )
        steps = np.diff(known)
        if (steps < 0).sum() > max((steps > 0).sum(), 2):
            raise InputError(
                f"{self.title!r} runs backwards: sort the rows oldest first, or give --time none"
            )
        if self._unit is None and self._given_limit is not None:
            raise InputError(f"--gap needs the unit of {self.title!r}: give --time-unit")
        if self._unit is not None:
            self.rate = self.rate or sample_rate(steps)
        elif self.rate is None:
            tally.add(f"{self.title!r} has no unit, so the rate is unknown: give --time-unit or --rate")

    def _numeric_unit(self, table: RawTable, options: ReadOptions) -> float | None:
        place = self._places[0]
        column = self._roles.columns[place]
        if options.time_unit is not None:
            if unit := unit_of(options.time_unit):
                return unit
            raise InputError(f"--time-unit must be ns, us, ms, s, min, h or d, not {options.time_unit!r}")
        if self._roles.written_here:
            return 1.0
        stated = f"({table.units[place].strip('()[]')})" if place < len(table.units) else ""
        named = unit_of(column.name) or unit_of(stated) or unit_of(table.time_unit or "")
        return named or guess_unit(column.values)

    def _read(self, columns: list[Cells]) -> Floats:
        column, cells = self._roles.columns[self._places[0]], columns[self._places[0]]
        if len(column.values):
            return column.numbers.read(cells)[0] * (self._unit or 1.0)
        if len(self._places) > 1:
            cells = pc.binary_join_element_wise(cells, columns[self._places[1]], " ")
        return self._stamps.read(cells)

    def advance(self, columns: list[Cells]) -> tuple[Floats | None, Mask]:
        """The times of the next rows in seconds, and which of them follow a pause."""
        pauses = np.zeros(len(columns[0]), dtype=np.bool_)
        if not self._places:
            return None, pauses
        times = self._read(columns)
        finite = np.isfinite(times)
        if finite.any() and not self._roles.written_here:
            known = slice(None) if finite.all() else finite
            steps = np.diff(times[known], prepend=self._last)
            self._last = times[known][-1]
            if len(self._steps) < _STEPS_TO_LEARN:
                self._steps = np.concatenate([self._steps, steps])[:_STEPS_TO_LEARN]
                self._limit = longest_step(self._steps, in_seconds=self._unit is not None)
            pauses[known] = np.abs(steps) > (self._given_limit or self._limit)
        return (None if self._unit is None else times), pauses


def _time_columns(roles: Roles, first: list[Cells]) -> list[int]:
    """The finest clock whose unit is known, or a date column and the time of day that goes with it."""
    spelt = [place for place in roles.times if is_text(first[place]) and not len(roles.columns[place].values)]
    examples = {place: "".join(filled(first[place], 20)[:1]) for place in spelt}
    dates = [place for place, text in examples.items() if ":" not in text]
    hours = [place for place, text in examples.items() if ":" in text[:3]]

    def merit(place: int) -> tuple[bool, bool, bool]:
        column, cells = roles.columns[place], first[place][:200]
        numeric = len(column.values) > 0
        has_unit = not numeric or bool(unit_of(column.name) or guess_unit(column.values))
        rising = bool((np.diff(column.values) < 0).sum() <= 0.05 * len(column.values))
        return rising and place not in dates, has_unit, len(cells.unique()) > 0.9 * len(cells)

    if not roles.times:
        return []
    best = max(roles.times, key=merit)
    return [dates[0], best] if dates and best in hours else [best]
