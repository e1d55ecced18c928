"""How far a healthy signal may move beyond what its baseline covers. The automatic radius allows for that."""

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting.classes import Recordings
from streamdet.fitting.framing import Rows, independent_windows

HORIZON = 2.0  # A steady trend may go on for this many more lengths of the baseline.
_SIGNIFICANT = 10.0  # the squared t-statistic from which a slope counts as a trend
_UNREST = 2.4  # deviations of a window's mean that a machine which has not settled may add
_STRETCHES = 20  # A level that forgets itself within a twentieth of the baseline has shown its range.
_CHANCE = 0.35  # the correlation that so few stretches can show by chance
_TINY = 1e-300


class Drift(msgspec.Struct, frozen=True):
    """Per column of a view's rows."""

    rows: Rows  # with the trend taken out, and moved to the middle of the path that it is expected to take
    reach: Floats  # how far from there the signal may go
    tolerance: Floats  # a shift that is too small to be worth an alarm


class Levels(msgspec.Struct, frozen=True):
    """How the channels' levels behave. White noise has zero throughout."""

    # In the sensor's units. The level of a smooth, swinging signal is very steady, and yet a shift that is
    # small beside the swing is a tilt or a warm sensor, not a fault.
    slight: Floats
    # In deviations of a window's mean. A smooth channel whose level persists for long, such as
    # a thermometer, has shown only a little of its range.
    wander: Floats
    # From 0 to 1. Where any channel wanders, the machine has not settled, and all views get some room.
    unrest: float


def _persistence(means: Floats, starts: Integers, lag: int) -> Floats:
    """The correlation of each column between windows that start `lag` samples apart."""
    following = np.searchsorted(starts, starts + lag)
    paired = following < len(starts)
    steps = means[following[paired]] - means[paired]
    persistence: Floats = np.clip(1 - (steps**2).mean(axis=0) / (2 * means.var(axis=0) + _TINY), 0, 0.95)
    return persistence


def _trend(means: Floats, when: Floats, starts: Integers, window: int) -> Floats:
    """Each column's steady change over the baseline; zero where wander or noise would explain it."""
    when = when - when.mean()
    slope = when @ means / (when @ when)
    rest = means - np.outer(when, slope)
    windows, memory = independent_windows(starts, window), _persistence(rest, starts, window)
    memory = np.minimum(0.95, memory + (2 + 4 * memory) / windows)  # Taking a line out hides that much.
    evidence = slope**2 * when.var() * windows / (rest.var(axis=0) + 1e-24)
    evidence *= (1 - memory) / (1 + memory)
    # Slopes too weak to count one by one may still be clear together.
    columns = len(slope)
    together = evidence.mean() / (1 + 3 / np.sqrt(columns) + 4 / columns) if columns > 1 else 0.0
    trend: Floats = slope * (1 - 1 / np.maximum(1, np.maximum(evidence / _SIGNIFICANT, together)) ** 2)
    return trend


def _smoothness(data: Recordings) -> tuple[Floats, Floats]:
    """Each channel's deviation, and its correlation from one sample to the next."""
    pairs = data.starts(2, 1, 2**14)
    now, then = (np.ma.masked_invalid(data.samples[pairs + step]) for step in (0, 1))
    variance = now.var(axis=0).filled(0.0)
    steps = ((then - now) ** 2).mean(axis=0).filled(np.inf)
    return np.sqrt(variance), np.clip(1 - steps / (2 * variance + _TINY), 0, 0.98) * (variance > 0)


def measure_levels(data: Recordings, starts: Integers, window: int) -> Levels:
    deviation, smoothness = _smoothness(data)
    means = np.array([np.nanmean(data.samples[start : start + window], axis=0) for start in starts])
    persistence = _persistence(means, starts, max(window, int(starts[-1] - starts[0]) // _STRETCHES))
    beyond_chance = np.maximum(0, persistence - _CHANCE) / (1 - _CHANCE)
    wander = 4 * beyond_chance * smoothness / (1 - smoothness)
    return Levels(1.25 * deviation * smoothness, wander, float((persistence * smoothness).max()))


def no_drift(rows: Rows) -> Drift:
    columns = rows.points.shape[1]
    return Drift(rows, np.zeros(columns), np.full(columns, 3 * rows.feature.resolution))


def find_drift(rows: Rows, levels: Levels, length: int, window: int) -> Drift:
    """`length` is the number of samples in the recordings."""
    channels, of_levels = list(rows.frames.channels), rows.frames.feature in ("level", "raw")
    when = (rows.starts + window / 2) / length
    trend = _trend(rows.means, when, rows.starts, window)
    middle = (1 + HORIZON) / 2
    points = rows.points + np.outer(middle - (rows.places + rows.frames.span / 2) / length, trend)
    windows = rows.windows + np.outer(middle - when, trend)[:, None]
    tolerance = no_drift(rows).tolerance
    wander = _UNREST * levels.unrest * (rows.means - np.outer(when, trend)).std(axis=0) / np.sqrt(len(trend))
    if of_levels:
        wander = np.maximum(wander, levels.wander[channels] * rows.means.std(axis=0))
        tolerance = np.maximum(tolerance, levels.slight[channels] * rows.frames.gain * rows.feature.summary)
    reach = np.hypot(middle * trend, wander)
    return Drift(msgspec.structs.replace(rows, points=points, windows=windows), reach, tolerance)
