"""How far a healthy signal may move beyond what its baseline covers. The automatic radius allows for that."""

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting.classes import Recordings
from streamdet.fitting.framing import Rows, independent_windows

HORIZON = 2.0  # A steady trend may go on for this many more lengths of the baseline.
_SIGNIFICANT = 10.0  # the squared t-statistic from which a slope counts as a trend
_TINY = 1e-300


class Drift(msgspec.Struct, frozen=True):
    """Per column of a view's rows."""

    rows: Rows  # with the trend taken out, and moved to the middle of the path that it is expected to take
    reach: Floats  # how far from there the signal may go
    tolerance: Floats  # a shift that is too small to be worth an alarm


def _persistence(means: Floats, starts: Integers, window: int) -> Floats:
    """The correlation of each column between a window and the next that does not overlap it."""
    following = np.searchsorted(starts, starts + window)
    paired = following < len(starts)
    steps = means[following[paired]] - means[paired]
    persistence: Floats = np.clip(1 - (steps**2).mean(axis=0) / (2 * means.var(axis=0) + _TINY), 0, 0.95)
    return persistence


def _trend(means: Floats, when: Floats, starts: Integers, window: int) -> Floats:
    """Each column's steady change over the baseline; zero where wander or noise would explain it."""
    when = when - when.mean()
    slope = when @ means / (when @ when)
    rest = means - np.outer(when, slope)
    memory = _persistence(rest, starts, window)
    evidence = slope**2 * when.var() * independent_windows(starts, window) / (rest.var(axis=0) + 1e-24)
    evidence *= (1 - memory) / (1 + memory)
    # Slopes too weak to count one by one may still be clear together.
    columns = len(slope)
    together = evidence.mean() / (1 + 3 / np.sqrt(columns) + 4 / columns) if columns > 1 else 0.0
    trend: Floats = slope * (1 - 1 / np.maximum(1, np.maximum(evidence / _SIGNIFICANT, together)) ** 2)
    return trend


def _wander(rows: Rows, data: Recordings, window: int) -> tuple[Floats, Floats]:
    """The reach and tolerance of the channels' levels.

    A smooth channel whose level persists from window to window, such as a thermometer, has shown only a
    little of its range. Any dependence at all earns some slack; white noise gets none.
    """
    pairs = data.starts(2, 1, 2**16)
    lines = data.samples[:, rows.frames.channels]
    now, then = ((lines[pairs + step] - rows.frames.offset) * rows.frames.gain for step in (0, 1))
    both = ~np.isnan(now + then).any(axis=1)
    if both.sum() < 2:
        return np.zeros(lines.shape[1]), np.zeros(lines.shape[1])
    variance = now[both].var(axis=0) + _TINY
    smoothness = np.clip(1 - ((then - now)[both] ** 2).mean(axis=0) / (2 * variance), 0, 0.999)
    spread = rows.means.std(axis=0)
    dependence = np.maximum(0, 1 - 1.5 * variance / (window * spread**2 + _TINY))
    persistence = _persistence(rows.means, rows.starts, window)
    reach = spread * (3 * persistence * smoothness / (1 - smoothness) + 2 * dependence)
    return reach, np.sqrt(variance) * smoothness * (spread > 0)


def no_drift(rows: Rows) -> Drift:
    columns = rows.points.shape[1]
    return Drift(rows, np.zeros(columns), np.full(columns, 3 * rows.feature.resolution))


def find_drift(rows: Rows, data: Recordings, window: int) -> Drift:
    length = len(data.samples)
    when = (rows.starts + window / 2) / length
    trend = _trend(rows.means, when, rows.starts, window)
    middle = (1 + HORIZON) / 2
    points = rows.points + np.outer(middle - (rows.places + rows.frames.span / 2) / length, trend)
    windows = rows.windows + np.outer(middle - when, trend)[:, None]
    reach, tolerance = middle * abs(trend), no_drift(rows).tolerance
    if rows.frames.feature in ("level", "raw"):
        wander, small = _wander(rows, data, window)
        reach, tolerance = np.hypot(reach, wander), np.maximum(tolerance, small * rows.feature.summary)
    return Drift(msgspec.structs.replace(rows, points=points, windows=windows), reach, tolerance)
