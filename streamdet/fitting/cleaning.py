"""The first stage: leaving out placeholder values, and brief stretches that do not recur."""

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting import constants, neighbours
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Columns, Windows, calibration_windows
from streamdet.fitting.framing import Framer
from streamdet.fitting.options import Options
from streamdet.fitting.quantiles import f_quantile

# What loggers and drivers write for "no reading": nines, and the ends of integer types.
_CODES = [
    *(sign * (10.0**digits - last) for sign in (1, -1) for digits in range(2, 11) for last in (1, 0.1, 0.01)),
    *(code for bits in (7, 15, 16, 23, 24, 31, 32) for code in (2.0**bits - 1, 1 - 2.0**bits, -(2.0**bits))),
]
_LEAST_CODE = min(map(abs, _CODES))
_HUGE = 1e35  # and the ends of float types


class LeftOut(msgspec.Struct, frozen=True):
    start: int
    stop: int
    reason: str  # "placeholder" or "incident"
    channels: tuple[int, ...]
    value: float | None = None


def _placeholders(line: Floats) -> np.ndarray:
    """Codes far from all the channel's other values. Zero is one only in rare, single samples."""
    zero, coded = line == 0, abs(line) >= _LEAST_CODE
    if not (zero.any() or coded.any()):
        return np.zeros(len(line), bool)
    coded[coded] = np.isin(line[coded], _CODES) | (abs(line[coded]) >= _HUGE)
    readings = line[~(zero | coded | np.isnan(line))]
    if not len(readings) or not (zero.any() or coded.any()):
        return np.zeros(len(line), bool)
    low, high = readings.min(), readings.max()
    if high > low and 2 * (zero[1:] & zero[:-1]).sum() <= zero.sum() <= max(
        1, constants.RARE_ZEROS * len(line)
    ):
        coded |= zero
    gap = constants.PLACEHOLDER_GAP * (high - low)
    found: np.ndarray = coded & ((line < low - gap) | (line > high + gap))
    return found


def _without_placeholders(data: Recordings) -> tuple[Recordings, list[LeftOut]]:
    marks = np.array([_placeholders(line) for line in data.samples.T]).T
    if not marks.any():
        return data, []
    found = []
    for start, stop in data.covered(np.flatnonzero(marks.any(axis=1)), 1).tolist():
        channels = np.flatnonzero(marks[start:stop].any(axis=0))
        value = float(data.samples[start][marks[start]][0])
        found.append(LeftOut(start, stop, "placeholder", tuple(channels.tolist()), value))
    return msgspec.structs.replace(data, samples=np.where(marks, np.nan, data.samples)), found


def incident_limit(distances: Floats, clock: Integers, apart: float, least: float) -> float:
    """The distance above which a window belongs to an incident; infinite where there is none.

    An incident stands clearly above the level that is reached on several occasions, `apart` from each other.
    Several of different sizes are peeled off one by one.
    """
    rest, peaks = distances.copy(), []
    for _ in range(3 * constants.OCCASIONS):
        peaks.append(rest.max())
        rest[abs(clock - clock[rest.argmax()]) < apart] = 0
    limit = np.inf
    for peak, recurring in zip(peaks, peaks[constants.OCCASIONS - 1 :], strict=False):
        candidate = max(least, constants.INCIDENT_FACTOR * recurring)
        if peak <= candidate:
            break
        limit = candidate
    return float(limit)


def _is_passage(points: Floats, windows: Windows, start: int, stop: int) -> bool:
    """Whether the stretch leads from one way of running to another, as a start does, and stays between."""
    first, last = np.searchsorted(windows.starts, [start - windows.length, stop], side="right")
    if first == 0 or last == len(points):
        return False
    distances = neighbours.rough_distances(points[first - 1 : last + 1], points[[first - 1, last]])
    return bool(distances.min(axis=1).max() < distances[0, 1])


def _oddness(points: Floats, windows: Windows, columns: Columns) -> tuple[Floats, Floats]:
    """Each window's residuals, and each view's distance over its limit for an incident."""
    clock = windows.clock
    length = clock[-1] + windows.length
    count = max(1, int(min(2 * constants.NEIGHBOURS / windows.worth, 1 / 3) * len(points)))
    reach = max(windows.length, constants.BRIEF * length)
    left = neighbours.residuals(points, clock, reach, count)
    left /= np.maximum(1, neighbours.usual_size(left))
    distances = np.sqrt(columns.by_view(left**2) / columns.sizes)
    # Normal noise passes the first of these in one recording out of a hundred.
    tail, (sizes, kind) = 0.01 / (windows.worth * len(columns.sizes)), np.unique_inverse(columns.sizes)
    by_chance = np.sqrt([f_quantile(tail, size, windows.worth) for size in sizes])[kind]
    least = np.maximum(
        by_chance, constants.INCIDENT_FACTOR * np.quantile(distances, constants.USUAL_STEPS, axis=0)
    )
    limits = np.full(len(least), np.inf)
    for view in np.flatnonzero(distances.max(axis=0) > least):
        limits[view] = incident_limit(distances[:, view], clock, max(2 * windows.length, reach), least[view])
    return left, distances / limits


class Cleaned(msgspec.Struct, frozen=True):
    data: Recordings  # without what must not be learnt
    left_out: list[LeftOut] = []  # in time order
    # The look that was taken for incidents. If there were none, it spares the later stages much work.
    framer: Framer | None = None
    columns: Columns | None = None
    windows: Windows | None = None


def clean(data: Recordings, options: Options) -> Cleaned:
    data, found = _without_placeholders(data)
    if not len(data.varying()):
        return Cleaned(data, found)
    framer = Framer(data, options)
    columns = Columns(framer.frames())
    windows = calibration_windows(data, columns, options)
    whole = Cleaned(data, found, framer, columns, windows)
    points = windows.means / neighbours.noise(windows, columns)
    left, oddness = _oddness(points, windows, columns)
    odd = oddness.max(axis=1) > 1
    if not odd.any():
        return whole
    incidents = []
    for start, stop in data.covered(windows.starts[odd], options.window).tolist():
        worst = np.where((start <= windows.starts) & (windows.starts < stop), oddness.max(axis=1), 0).argmax()
        # A stretch that is not brief may be a short recording's usual tail, so it must be that much odder.
        least = (stop - start) / (constants.BRIEF * data.lengths.sum())
        if oddness[worst].max() > least and not _is_passage(points, windows, start, stop):
            view = columns.views[oddness[worst].argmax()].columns
            channels = columns.behind[view.start + abs(left[worst, view]).argmax()]
            incidents.append(LeftOut(start, stop, "incident", channels))
    if not incidents:
        return whole
    cleaned = data.without(np.array([(each.start, each.stop) for each in incidents]))
    if (cleaned.lengths // options.window).sum() < constants.LEAST_WINDOWS or not len(cleaned.varying()):
        return whole
    return Cleaned(cleaned, sorted(found + incidents, key=lambda each: each.start))
