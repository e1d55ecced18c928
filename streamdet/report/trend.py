"""A stream's health over time, in a bounded number of points that grow wider with age."""

import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import Floats

# This is a file format. `low`, `mean` and `high` are of the judged windows, and NaN if there were none.
POINT = np.dtype(
    [
        ("start", "<f8"),
        ("seconds", "<f4"),
        ("low", "<f4"),
        ("mean", "<f4"),
        ("high", "<f4"),
        ("judged", "<u4"),
        ("invalid", "<u4"),
    ]
)
Points = NDArray[np.void]
MAX_POINTS = 1280
_POINTS_PER_DOUBLING = 48  # of age
_WIDEST_SECONDS = 2**16


def window_points(times: Floats, healths: Floats) -> Points:
    """A point for each window. An invalid one has the health NaN."""
    points = np.zeros(len(times), POINT)
    points["start"], points["seconds"] = times, 1
    points["low"] = points["mean"] = points["high"] = np.minimum(healths, np.finfo(np.float32).max)
    points["invalid"] = np.isnan(healths)
    points["judged"] = 1 - points["invalid"]
    return points


def thin(points: Points) -> Points:
    """`points` in order of time, merged into spans of a power of two seconds, which grow with their age.

    A merged point keeps the extremes, so a short peak is still there after months.

    >>> day = thin(window_points(np.arange(86400.0), np.where(np.arange(86400) == 7, 9.0, 0.5)))
    >>> len(day) < 600, float(day["high"][0]), int(day["judged"].sum())
    (True, 9.0, 86400)
    """
    if not len(points):
        return points
    age = points["start"].max() - points["start"]
    by_age = np.exp2(np.floor(np.log2(np.clip(age / _POINTS_PER_DOUBLING, 1, _WIDEST_SECONDS))))
    seconds = np.maximum(points["seconds"], by_age)
    starts = np.floor(points["start"] / seconds) * seconds
    order = np.lexsort((-seconds, starts))
    points, starts, seconds = points[order], starts[order], seconds[order]
    # Two spans are either apart or one lies within the other, which then takes it in.
    ends = np.maximum.accumulate(starts + seconds)
    firsts = np.flatnonzero(np.append(True, starts[1:] >= ends[:-1]))
    merged = np.zeros(len(firsts), POINT)
    merged["start"], merged["seconds"] = starts[firsts], seconds[firsts]
    merged["low"] = np.fmin.reduceat(points["low"], firsts)
    merged["high"] = np.fmax.reduceat(points["high"], firsts)
    for count in ("judged", "invalid"):
        merged[count] = np.add.reduceat(points[count], firsts)
    totals = np.add.reduceat(np.nan_to_num(points["mean"].astype(np.float64)) * points["judged"], firsts)
    merged["mean"] = np.where(merged["judged"], totals / np.maximum(1, merged["judged"]), np.nan)
    return merged[-MAX_POINTS:]
