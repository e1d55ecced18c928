"""Spans of time that a long table goes through twice, as when the clocks go back in autumn.

Its tags are sorted by time, which would mix the two passes. So the second pass, and all that follows, is
moved on by the span's length while the tags are put on one clock.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.signals.timing import HOLE_STEPS

_HOUR = 3600.0
_LEAST_READINGS = 2  # in each pass
_MOST_STEPS_BACK = 100  # A tag with more is not in order of time, and its steps back mean nothing.


class Span(NamedTuple):
    start: float
    length: float


def repeated_spans(series: Iterable[tuple[Floats, Floats]]) -> list[Span]:
    """From each tag's times and values, in the order of the file. They do not overlap, and are in order."""
    merged: list[Span] = []
    for span in sorted(span for times, values in series for span in _spans_of(times, values)):
        if merged and span.start < sum(merged[-1]):
            merged[-1] = Span(merged[-1].start, max(merged[-1].length, span.length))
        else:
            merged.append(span)
    return merged


def _spans_of(times: Floats, values: Floats) -> list[Span]:
    back = np.flatnonzero(times[1:] <= times[:-1])
    if not len(back) or not ((steps := np.diff(times)) > 0).any():
        return []
    usual = float(np.median(steps[steps > 0]))
    is_tie = steps[back] == 0
    spans = _doubled_hours(times, back[is_tie & (np.abs(values[back + 1] - values[back]) > 0)], usual)
    starts = back[~is_tie] + 1
    if len(starts) <= _MOST_STEPS_BACK:
        edges = [0, *starts.tolist(), len(times)]
        for first, second, stop in zip(edges, edges[1:], edges[2:], strict=False):
            spans += _gone_over_again(times[first:stop], values[first:stop], second - first, usual)
    return [_on_the_hour(span) for span in spans]


def _doubled_hours(times: Floats, conflicts: Integers, usual: float) -> list[Span]:
    """A table that is sorted by local time has two values for each time of one hour, and seldom elsewhere."""
    hours, counts = np.unique(times[conflicts] // _HOUR, return_counts=True)
    doubled = hours[counts > _HOUR / usual / 2] if usual <= _HOUR else hours[:0]
    is_alone = ~(np.isin(doubled + 1, doubled) | np.isin(doubled - 1, doubled))
    return [Span(hour * _HOUR, _HOUR) for hour in doubled[is_alone].tolist()]


def _gone_over_again(times: Floats, values: Floats, second: int, usual: float) -> list[Span]:
    """Two runs of rising times, of which the other begins at `second`: do they cover one span alike?

    Rows that were only written late fill a hole, or are few. Exports that overlap repeat their values.
    """
    start, end = times[second], times[second - 1]
    once = slice(int(np.searchsorted(times[:second], start)), second)
    again = slice(second, second + int(np.searchsorted(times[second:], end, side="right")))
    counts = once.stop - once.start, again.stop - again.start
    places = len(np.unique(np.searchsorted(times[once], times[again])))
    is_alike = places >= max(_LEAST_READINGS, max(counts) / HOLE_STEPS**2)
    is_copy = counts[0] == counts[1] and np.array_equal(values[once], values[again], equal_nan=True)
    return [Span(float(start), float(end - start) + usual)] if is_alike and not is_copy else []


def _on_the_hour(span: Span) -> Span:
    """A tag's readings seldom reach both ends of a repeated hour."""
    hour = span.start // _HOUR * _HOUR
    return (
        Span(hour, _HOUR)
        if _HOUR / 2 < span.length < 1.25 * _HOUR and span.start - hour < _HOUR / 4
        else span
    )


def unfold(times: Floats, spans: list[Span]) -> None:
    """Move one tag's `times`, in the order of the file, so that each span's second pass follows its first."""
    for start, length in reversed(spans):
        inside = np.flatnonzero((times >= start) & (times < start + length))
        steps = np.diff(times[inside], prepend=-np.inf)
        is_second = np.logical_or.accumulate(steps < 0) if (steps < 0).any() else steps == 0
        times[times >= start + length] += length
        times[inside[is_second]] += length


def fold(times: Floats, spans: list[Span]) -> Floats:
    """Times that were unfolded, as the file has them."""
    for start, length in spans:
        times = np.where(times >= start + length, times - length, times)
    return times
