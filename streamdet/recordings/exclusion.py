"""Leaving spans out of a baseline, such as failures and maintenance."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, tzinfo
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.series import runs_of
from streamdet.errors import InputError
from streamdet.recordings.ranges import Moment, filled_times, moment_of
from streamdet.recordings.types import Chunk
from streamdet.signals import units

MOST_SPANS = 100_000


def span_bounds(
    spans: Sequence[Sequence[Any]],
    first_time: float | None,
    rate: float | None,
    zone: tzinfo,
    title: str = "the spans to exclude",
) -> Floats:
    """Spans × 2, on the clock that begins at `first_time`, or else in samples."""
    is_dated = first_time is not None and units.is_date(first_time)

    def place(moment: Moment) -> float:
        if moment.kind == "date" and not is_dated:
            raise InputError(f"{title} are dates, but the recording has none: give times like 2h")
        if moment.kind == "number" and is_dated and 0 <= moment.value < units.FIRST_DATE:
            raise InputError(f"the recording has dates, so {moment.value:g} is no time in it: give dates")
        if moment.kind != "elapsed":
            return moment.value
        if first_time is None and rate is None:
            raise InputError(f"{title} are times, but the sample rate is unknown: give rate")
        return moment.value * (rate or 0) if first_time is None else first_time + moment.value

    bounds = [
        [place(moment_of("exclude", end, zone, bool(at))) for at, end in enumerate(each)] for each in spans
    ]
    for (since, until), given in zip(bounds, spans, strict=True):
        if until < since:
            raise InputError(f"among {title}, that from {given[0]} to {given[1]} ends before it begins")
    return np.reshape(bounds, (-1, 2))


class Exclusion:
    """Cuts the same spans out of one recording after another, and keeps count."""

    def __init__(self, spans: Iterable[Sequence[Any]]) -> None:
        self._spans = list(spans) if isinstance(spans, Iterable) and not isinstance(spans, str) else [spans]
        if not all(np.shape(each) == (2,) for each in self._spans) or len(self._spans) > MOST_SPANS:
            raise InputError(f"exclude must be a list of up to {MOST_SPANS:,} pairs, each (since, until)")
        self._is_used = np.zeros(len(self._spans), bool)
        self._rows = self._left_out = 0

    def _within(self, times: Floats, bounds: Floats) -> np.ndarray:
        order = np.argsort(times, kind="stable")
        first, stop = np.searchsorted(times[order], bounds).T
        self._is_used |= first < stop
        depth = np.bincount(first, minlength=len(times) + 1) - np.bincount(stop, minlength=len(times) + 1)
        within = np.empty(len(times), bool)
        within[order] = depth.cumsum()[:-1] > 0
        return within

    def cut(
        self, pieces: Sequence[Chunk], rate: float | None, zone: tzinfo = UTC, spared: Collection[str] = ()
    ) -> tuple[Chunk, ...]:
        """What is left of one recording. A date with no offset is in `zone`. `spared` labels stay."""
        timed = [each.times for each in pieces if each.times is not None]
        times = filled_times(np.concatenate(timed)) if pieces and len(timed) == len(pieces) else None
        if times is not None and not units.is_date(times[0]) and len({each.file for each in pieces}) > 1:
            raise InputError("the files have no dates, so no span can be placed among them: give --files")
        edges = np.cumsum([0, *(len(each.samples) for each in pieces)])
        bounds = span_bounds(self._spans, None if times is None else float(times[0]), rate, zone)
        within = self._within(self._rows + np.arange(float(edges[-1])) if times is None else times, bounds)
        self._rows += int(edges[-1])
        kept = []
        for piece, out in zip(pieces, np.split(within, edges[1:-1]), strict=False):
            if piece.labels is not None and spared:
                out &= ~np.isin(piece.labels, list(spared))
            self._left_out += int(out.sum())
            kept += [_part(piece, slice(start, stop)) for start, stop in runs_of(~out).tolist()]
        return tuple(kept)

    def check_some_left(self) -> None:
        if self._left_out and self._left_out == self._rows:
            raise InputError("the spans to exclude cover the whole baseline")

    def report(self) -> dict[str, int]:
        return {"spans": int(self._is_used.sum()), "samples": self._left_out}

    def notes(self) -> list[str]:
        """A wrong zone or year must not pass unnoticed."""
        if not len(unused := np.flatnonzero(~self._is_used)):
            return []
        since, until = self._spans[unused[0]]
        count = f"{len(unused):,} of the {len(self._spans):,} spans to exclude"
        return [f"{count} lay outside the baseline (first: {since} to {until})"]


def _part(piece: Chunk, rows: slice) -> Chunk:
    times = None if piece.times is None else piece.times[rows]
    labels = None if piece.labels is None else piece.labels[rows]
    return Chunk(piece.samples[rows], piece.gap or rows.start > 0, times, labels, piece.file, piece.cycle)
