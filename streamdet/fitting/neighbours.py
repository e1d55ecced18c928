"""Distances between windows, in units of the noise from one window to the next."""

import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting import constants
from streamdet.fitting.describing import Columns, Windows

_CUT_NORMAL = 1.1  # restores the deviation of normal noise whose largest tenth was cut down


def usual_size(values: Floats) -> Floats:
    """Each column's root mean square, which a few large values do not move."""
    cut = np.minimum(abs(values), np.quantile(abs(values), constants.USUAL_STEPS, axis=0))
    size: Floats = _CUT_NORMAL * np.sqrt((cut**2).mean(axis=0))
    return size


def least_noise(columns: Columns) -> Floats:
    return np.asarray(np.maximum(columns.resolution, 1e-3))


def noise(windows: Windows, columns: Columns) -> Floats:
    """Each column's deviation within a regime. Steps between neighbours show it, whatever the regimes."""
    earlier, later = windows.successions()
    if not len(earlier):
        return np.asarray(np.maximum(windows.means.std(axis=0), least_noise(columns)))
    return np.asarray(
        np.maximum(
            usual_size(windows.means[later] - windows.means[earlier]) / np.sqrt(2), least_noise(columns)
        )
    )


def squared_distances(a: Floats, b: Floats) -> Floats:
    """By a matrix product, which is precise enough to rank neighbours."""
    centre = np.median(b[:: 1 + len(b) // 64], axis=0)
    a, b = a - centre, b - centre
    distances: Floats = a @ (-2 * b.T)
    distances += (a * a).sum(axis=1)[:, None]
    distances += (b * b).sum(axis=1)
    return np.maximum(distances, 0, out=distances)


def close_in_time(a: Integers, b: Integers, reach: float) -> np.ndarray:
    return (a[:, None] - reach < b) & (b < a[:, None] + reach)


def nearest(distances: Floats, count: int) -> Integers:
    """For each row, the places of its `count` least values, in no order."""
    count = min(count, distances.shape[-1])
    return np.argpartition(distances, count - 1, axis=-1)[..., :count]


def mean_over(members: Integers, values: Floats) -> Floats:
    """For each row of `members`, the mean of those rows of `values`."""
    weights = np.zeros((len(members), len(values)))
    np.put_along_axis(weights, members, 1 / members.shape[1], axis=1)
    return weights @ values


def residuals(points: Floats, distances: Floats, clock: Integers, reach: float, count: int) -> Floats:
    """How each window differs from the mean of its `count` nearest among those over `reach` away in time."""
    near = close_in_time(clock, clock, reach)
    others = (~near).sum(axis=1)
    if count < others.min():
        return points - mean_over(nearest(np.where(near, np.inf, distances), count), points)
    sums = np.cumsum(np.vstack([np.zeros_like(points[:1]), points]), axis=0)
    own = (
        sums[np.searchsorted(clock, clock + reach)]
        - sums[np.searchsorted(clock, clock - reach, side="right")]
    )
    rest: Floats = np.where(
        others[:, None] > 0, (sums[-1] - own) / np.maximum(1, others)[:, None], points.mean(axis=0)
    )
    return points - rest
