"""How fast health is rising, and between which times it is expected to reach danger.

Wear is taken for a random walk with drift. A recent stretch of the trend is cut into parts that hold equally
many windows, and the n changes from one part's mean to the next give the drift μ and the deviation σ. After τ
more parts, health has then changed by

    μ τ ± t σ √(τ + τ² / n)

where t is a quantile of Student's distribution. Under the root, τ is the walk's own scatter and τ² / n is
the error of μ. The range is where that band meets danger. A rise is told from chance by μ √n / σ, which is
near 0 for noise, and below 2 for a step of any size.
"""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import Floats
from streamdet.engine.alarm_rule import CLEARLY_WORSE, DANGER, HARMLESS
from streamdet.report.trend import Points

_ALARMING = DANGER * CLEARLY_WORSE  # the health at which an open alarm is raised again as danger
_PARTS = 8
# Student's quantiles for the six degrees of freedom that seven changes leave.
_T_RANGE = 1.44  # 90%, so that four cases in five lie between the two ends
_T_SHOWN = 3.71  # 99.5%
_FEWEST_POINTS = 4 * _PARTS
_STRETCHES = 32  # that are tried, from the fewest points to the whole trend
_REACH = 2.0  # the rise still to come may be this many times the rise that was seen
_PACE = 0.9  # the share of the drift that the last two changes must keep up
_LATEST_POINTS = 5  # whose median is the present health


class Outlook(msgspec.Struct, frozen=True, kw_only=True):
    """Times are on the trend's clock. Neither end of the range lies before the trend's last point."""

    rise: float  # in health per second, over the later half of the stretch
    since: float  # when that stretch began
    earliest: float
    latest: float


def outlook(points: Points) -> Outlook | None:
    """None if the trend does not bear a forecast out, or if health is at danger already.

    >>> from streamdet.report.trend import thin, window_points
    >>> days = np.arange(0, 20, 0.01)
    >>> found = outlook(thin(window_points(86400 * days, 1.5 + 0.05 * days)))
    >>> round(86400 * found.rise, 2), found.earliest < 30 * 86400 < found.latest
    (0.05, True)
    """
    means = points["mean"][points["judged"] > 0]
    if len(means) < _FEWEST_POINTS or means[-1] >= DANGER:
        return None
    present = float(np.sort(means[-_LATEST_POINTS:])[_LATEST_POINTS // 2])
    # Normal health in the midst of a rise is a machine at rest, which shows nothing of its wear.
    working = points[points["high"] > 1]
    if not HARMLESS < present < DANGER or len(working) < _FEWEST_POINTS:
        return None
    healths, windows = _working_healths(working), working["judged"].astype(np.float64)
    edges = _stretches(windows)
    levels = _part_means(healths, windows, edges)
    best = _steadiest(levels, present)
    if best is None or _has_come_back_before(healths, windows, edges[best, 0], levels[best].mean()):
        return None
    now = float(points["start"][-1])
    times = _part_means(working["start"] - now + working["seconds"] / 2, windows, edges[best]) + now
    return _forecast(times, levels[best], since=float(working["start"][edges[best, 0]]), now=now)


def _working_healths(points: Points) -> Floats:
    """Each point's health while the machine worked. A running median of three takes lone spikes out."""
    # The mean of a point that takes in a rest is too low, and more of them do so as they grow with age.
    healths = np.minimum(np.where(points["low"] > 1, points["mean"], points["high"]), _ALARMING)
    padded = np.concatenate([healths[:1], healths, healths[-1:]], dtype=np.float64)
    before, after = padded[:-2], padded[2:]
    return np.clip(padded[1:-1], np.minimum(before, after), np.maximum(before, after))


def _running_total(values: Floats) -> Floats:
    return np.append(0.0, np.cumsum(values))


def _stretches(windows: Floats) -> NDArray[np.intp]:
    """A row for each stretch up to the present: the first point of each of its parts, and the end."""
    counted = _running_total(windows)
    shortest, whole = counted[-1] - counted[-1 - _FEWEST_POINTS], counted[-1]
    lengths = np.rint(shortest * (whole / shortest) ** np.linspace(0, 1, _STRETCHES))
    before_edges: Floats = whole - np.outer(lengths, np.linspace(1, 0, _PARTS + 1))
    return np.searchsorted(counted, before_edges)


def _part_means(values: Floats, windows: Floats, edges: NDArray[np.intp]) -> Floats:
    """NaN for a part that has no point, because one point holds more than a part's share of the windows."""
    with np.errstate(invalid="ignore"):
        return np.diff(_running_total(values * windows)[edges]) / np.diff(_running_total(windows)[edges])


def _steadiest(levels: Floats, present: float) -> int | None:
    """Of the stretches that bear a forecast out, the one whose rise is least likely to be chance."""
    changes, first, last = np.diff(levels), levels[:, 0], levels[:, -1]
    drift = changes.mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = drift * math.sqrt(_PARTS - 1) / changes.std(axis=1, ddof=1)
    is_rising = (t >= _T_SHOWN) & (first >= HARMLESS)
    is_within_reach = (last < DANGER) & (DANGER - last <= _REACH * (last - first))
    goes_on = (changes[:, -2:].mean(axis=1) >= _PACE * drift) & (present >= levels.mean(axis=1))
    passes = is_rising & is_within_reach & goes_on
    return int(np.argmax(np.where(passes, t, 0))) if passes.any() else None


def _has_come_back_before(healths: Floats, windows: Floats, first: int, level: float) -> bool:
    """Whether health was at `level` or above, before point `first`, for longer than it has risen since.

    The upswing of a cycle looks just like wear, and only its earlier turns give it away. A rise that went on
    to danger was no such turn, so the count begins after it.
    """
    dangerous = np.flatnonzero(healths[:first] >= DANGER)
    earlier = slice(dangerous[-1] + 1 if len(dangerous) else 0, first)
    return bool(windows[earlier][healths[earlier] >= level].sum() > windows[first:].sum())


def _parts_until(levels: Floats, target: float, side: int) -> float:
    """The τ at which the band's upper edge (`side` 1) or lower edge (−1) meets `target`.

    Squaring `distance − μ τ = ± t σ √(τ + τ² / n)` gives a quadratic in 1 / τ, with a root for each edge.
    """
    changes, distance = np.diff(levels), target - levels[-1]
    drift, spread = changes.mean(), _T_RANGE**2 * changes.var(ddof=1)
    root = math.sqrt(spread * (spread + 4 * distance * (drift + distance / len(changes))))
    return float(2 * distance**2 / (2 * drift * distance + spread + side * root))


def _forecast(times: Floats, levels: Floats, since: float, now: float) -> Outlook | None:
    """From the parts' mean times and healths. Each end takes its own side of what the stretch leaves open."""
    # Wear may grow by a constant factor, or by a constant amount.
    fewest = _parts_until(np.log(levels), math.log(DANGER), side=1)
    most = _parts_until(levels, _ALARMING, side=-1)
    # A long stop may recur, or not. The mean length of a part includes it, and the median does not.
    lengths = np.sort(np.diff(times))
    shorter, longer = sorted([lengths[len(lengths) // 2], lengths.mean()])
    earliest, latest = float(times[-1] + fewest * shorter), float(times[-1] + most * longer)
    if latest <= now:
        return None
    middle = _PARTS // 2 - 1
    rise = float((levels[-1] - levels[middle]) / (times[-1] - times[middle]))
    return Outlook(rise=rise, since=since, earliest=max(earliest, now), latest=latest)
