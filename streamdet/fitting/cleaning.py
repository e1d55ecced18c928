"""The first stage: leaving out placeholders and incidents, and describing the windows of each regime."""

from collections.abc import Callable

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.fitting import constants
from streamdet.fitting.classes import LeftOut, Recordings
from streamdet.fitting.describing import Columns, Windows, calibration_windows
from streamdet.fitting.inputs.learning import explain
from streamdet.fitting.options import Options
from streamdet.fitting.regimes import Group, Sorted, sort_windows

# What loggers and drivers write for "no reading": nines, and the ends of integer types.
_CODES = [
    *(sign * (10.0**digits - last) for sign in (1, -1) for digits in range(2, 11) for last in (1, 0.1, 0.01)),
    *(code for bits in (7, 15, 16, 23, 24, 31, 32) for code in (2.0**bits - 1, 1 - 2.0**bits, -(2.0**bits))),
]
_HUGE = 1e35  # and the ends of float types


Sort = Callable[[Windows, Integers, Columns], Sorted]
ColumnsFor = Callable[[list[Recordings]], Columns]


class Cleaned(msgspec.Struct, frozen=True):
    """One class, without what must not be learnt."""

    data: Recordings
    windows: Windows
    regimes: list[Group]


def _far_outside(line: Floats, suspects: np.ndarray) -> np.ndarray:
    """Those of `suspects` that lie far outside the range of the other values."""
    others = line[~suspects]
    low, high = np.fmin.reduce(others, initial=np.inf), np.fmax.reduce(others, initial=-np.inf)
    gap = constants.FAR * (high - low)
    return np.asarray(suspects & (low <= high) & ((line < low - gap) | (line > high + gap)))


def _placeholders(line: Floats) -> np.ndarray:
    """Known codes, and any highest or lowest value that comes only in rare, single samples."""
    found = abs(line) >= min(map(abs, _CODES))
    found[found] = np.isin(line[found], _CODES) | (abs(line[found]) >= _HUGE)
    if found.any():
        found = _far_outside(line, found)
        line = np.where(found, np.nan, line)
    ends = np.zeros(len(line), bool)
    for at_end in (line == np.fmin.reduce(line), line == np.fmax.reduce(line)):
        if 2 * (at_end[1:] & at_end[:-1]).sum() <= at_end.sum() <= constants.BRIEF * len(line):
            ends |= at_end
    # Beside a constant every value is far, so the pulses of an on/off channel would count.
    varies = np.fmin.reduce(line[~ends]) < np.fmax.reduce(line[~ends])
    return np.asarray(found | (varies & _far_outside(line, ends)))


def without_placeholders(data: Recordings) -> Recordings:
    marks = np.array([_placeholders(line) for line in data.samples.T]).T
    if not marks.any():
        return data
    found = []
    for start, stop in data.covered(np.flatnonzero(marks.any(axis=1)), 1).tolist():
        channels = np.flatnonzero(marks[start:stop].any(axis=0))
        value = float(data.samples[start][marks[start]][0])
        found.append(LeftOut(start, stop, "placeholder", tuple(channels.tolist()), value))
    return msgspec.structs.replace(data, samples=np.where(marks, np.nan, data.samples), left_out=tuple(found))


def _sorted(data: Recordings, columns: Columns, sort: Sort, options: Options) -> Cleaned:
    windows = calibration_windows(data, columns, options)
    regimes, incidents = sort(windows, data.edges, columns)
    stretches = [
        LeftOut(start, stop, "incident", columns.behind[column])
        for starts, column in incidents
        for start, stop in data.covered(starts, options.window).tolist()
    ]
    if stretches:
        data = data.without(stretches)
        windows = windows.at(np.concatenate([each.starts for each in regimes]))
    return Cleaned(data, windows, regimes)


def without_incidents(
    classes: list[Recordings], columns_for: ColumnsFor, sort: Sort, options: Options
) -> tuple[list[Cleaned], Columns]:
    """Whatever is cut out has swayed the scales, and may have hidden more, so there is then a second pass."""
    options.progress("Looking for incidents", 0.1)
    for _ in range(2):
        columns = columns_for(classes)
        cleaned = [_sorted(each, columns, sort, options) for each in classes]
        if all(each.data is data for each, data in zip(cleaned, classes, strict=True)):
            break
        classes = [each.data for each in cleaned]
    return cleaned, columns


def clean(
    classes: list[Recordings], columns_for: ColumnsFor, options: Options
) -> tuple[list[Cleaned], Columns]:
    classes = [each if each.response else without_placeholders(each) for each in classes]
    if options.inputs or options.calendar:
        classes = explain(classes, options)
    return without_incidents(classes, columns_for, sort_windows, options)
