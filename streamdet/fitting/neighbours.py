"""Distances between windows, in units of the noise from one window to the next."""

import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting.averages import cut_down
from streamdet.fitting.describing import Columns, Windows

_PART = 256
_CUT_NORMAL = 1.1  # restores the deviation of normal noise whose largest tenth was cut down


def usual_size(values: Floats) -> Floats:
    """Each column's root mean square, which a few large values do not move."""
    size: Floats = _CUT_NORMAL * np.sqrt((cut_down(abs(values)) ** 2).mean(axis=0))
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


def rough_distances(a: Floats, b: Floats) -> Floats:
    """Their squares, by a matrix product, which is precise enough to rank neighbours."""
    some = b[:: 1 + len(b) // 8]
    centre = np.sort(some, axis=0)[len(some) // 2]  # Far from the origin, the product would cancel badly.
    left, right = a - centre, b - centre
    distances: Floats = left @ right.T
    distances *= -2
    distances += np.einsum("ij,ij->i", left, left)[:, None]
    distances += np.einsum("ij,ij->i", right, right)
    return np.maximum(distances, 0, out=distances)


def in_parts(count: int) -> list[slice]:
    """Of so many windows, a few at a time, so that their distances from all the others take little memory."""
    return [slice(start, start + _PART) for start in range(0, count, _PART)]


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


def residuals(points: Floats, clock: Integers, reach: float, count: int) -> Floats:
    """How each window differs from the mean of its `count` nearest among those over `reach` away in time."""
    first, stop = np.searchsorted(clock, clock - reach, side="right"), np.searchsorted(clock, clock + reach)
    others = len(points) - (stop - first)
    if count < others.min():
        usual = np.empty_like(points)
        for part in in_parts(len(points)):
            distances = rough_distances(points[part], points)
            distances[close_in_time(clock[part], clock, reach)] = np.inf
            usual[part] = mean_over(nearest(distances, count), points)
        return points - usual
    sums = np.cumsum(np.vstack([np.zeros_like(points[:1]), points]), axis=0)
    own = sums[stop] - sums[first]
    rest: Floats = np.where(
        others[:, None] > 0, (sums[-1] - own) / np.maximum(1, others)[:, None], points.mean(axis=0)
    )
    return points - rest
