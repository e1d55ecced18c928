"""The part of a recording that is wanted: by time, by rows or by files."""

import math
import numbers
import re
from datetime import date, datetime, timedelta, tzinfo
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.types import Chunk, ReadOptions, Recording, SampleBlock
from streamdet.signals import units
from streamdet.signals.plant_clock import with_times


def numbered_range(option: str, text: str | None) -> slice:
    """`FIRST-LAST`, counted from 1 and with either end optional, as a slice.

    >>> numbered_range("--rows", "11-20"), numbered_range("--rows", "11-")
    (slice(10, 20, None), slice(10, None, None))
    """
    match = re.fullmatch(r"([1-9]\d{0,15})?-([1-9]\d{0,15})?", "-" if text is None else text.replace(" ", ""))
    if not match or int(match[1] or 1) > float(match[2] or math.inf):
        raise InputError(f"{option} takes FIRST-LAST, counted from 1, such as 1-500 or 501-, not {text!r}")
    return slice(int(match[1] or 1) - 1, int(match[2]) if match[2] else None)


class Moment(msgspec.Struct, frozen=True):
    """A number is on the recording's own clock, or counts its samples if it has none."""

    kind: Literal["date", "elapsed", "number"]
    value: float


def moment_of(option: str, given: Any, zone: tzinfo, is_end: bool = False) -> Moment:
    """A day with no time counts whole, so as an end it is the next midnight."""
    if isinstance(given, np.datetime64 | np.timedelta64):
        given = given.item() if given.dtype == "M8[D]" else given.astype(f"{given.dtype.kind}8[us]").item()
    if isinstance(given, str):
        try:
            is_day = re.fullmatch(r"\d{4}-\d\d-\d\d", given.strip())
            given = (date if is_day else datetime).fromisoformat(given.strip())
        except ValueError:
            try:
                given = timedelta(seconds=units.seconds(given))
            except (InputError, OverflowError):
                given = repr(given)
    if isinstance(given, date) and given == given:  # pandas' NaT is a date, but not equal to itself.
        if not isinstance(given, datetime):
            given = datetime(given.year, given.month, given.day) + timedelta(days=is_end)
        return Moment("date", given.replace(tzinfo=given.tzinfo or zone).timestamp())
    if isinstance(given, timedelta):
        return Moment("elapsed", given.total_seconds())
    if isinstance(given, numbers.Real) and not np.isnan(float(given)):
        return Moment("number", float(given))
    raise InputError(
        f"{option} takes a date such as '2024-02-01 13:00', or a time from the start such as 2h, not {given}"
    )


def filled_times(times: Floats) -> Floats:
    """A sample whose time is unknown goes with its neighbours."""
    known = np.flatnonzero(np.isfinite(times))
    return np.interp(np.arange(len(times)), known, times[known]) if len(known) else times


def require_dates(times: Floats | None) -> None:
    if times is None or not units.is_date(np.fmin.reduce(times, initial=np.inf)):
        raise InputError(
            "a calendar needs the date of each sample, and this recording has none: "
            "give its time column with --time, and its --time-format if the dates are not understood"
        )


def timed(chunk: Chunk) -> Floats:
    """Its samples with their Unix times as a last column, as a model with a calendar takes them."""
    require_dates(chunk.times)
    assert chunk.times is not None
    return with_times(chunk.samples, filled_times(chunk.times))


def with_timed_samples(recording: Recording) -> Recording:
    try:
        pieces = tuple(replace(each, samples=timed(each)) for each in recording.pieces)
    except InputError as error:
        raise InputError(f"{recording.layout.source}: {error}") from None
    return replace(recording, pieces=pieces)


class SampleRange:
    """Keeps the samples that --rows, --since and --until ask for, block after block."""

    def __init__(self, options: ReadOptions, several_files: bool) -> None:
        rows = numbered_range("--rows", options.rows)
        self._first_row, self._stop_row = rows.start, rows.stop or math.inf
        zone = options.time_zone
        self._since = None if options.since is None else moment_of("--since", options.since, zone)
        self._until = None if options.until is None else moment_of("--until", options.until, zone)
        self._everything = options.rows is None and options.since is None and options.until is None
        self._several_files = several_files
        self._row, self._start, self._skipped_last = 0, math.nan, False

    @property
    def finished(self) -> bool:
        return bool(self._row >= self._stop_row)

    def select(self, block: SampleBlock, rate: float | None) -> SampleBlock:
        if self._everything:
            return block
        rows = self._row + np.arange(len(block.samples))
        self._row += len(rows)
        keep = (rows >= self._first_row) & (rows < self._stop_row)
        if self._since or self._until:
            if block.times is None and rate is None:
                raise InputError("--since and --until need a time column or --rate: or else give --rows")
            times = rows / (rate or 1) if block.times is None else filled_times(block.times)
            if self._since:
                keep &= times >= self._on_clock(self._since, times)
            if self._until:
                keep &= times < self._on_clock(self._until, times)
        after_skipped = np.append(self._skipped_last, ~keep[:-1])
        self._skipped_last = not keep[-1]
        return replace(block, breaks=block.breaks | after_skipped).rows(keep)

    def _on_clock(self, moment: Moment, times: Floats) -> float:
        if math.isnan(self._start):
            self._start = float(times[0])
        if not units.is_date(self._start):
            if self._several_files:
                raise InputError(
                    "the files have no dates, so --since and --until cannot place them: give --files"
                )
            if moment.kind == "date":
                raise InputError(
                    "its times are not dates: give --since and --until like 2h, or --time-format"
                )
        return moment.value + (0 if moment.kind == "date" else self._start)
