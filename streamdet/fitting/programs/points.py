"""Weighted points: the checks that every program makes on them, merging, and extra support."""

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.errors import FitError, InputError

MAX_POINTS = 5000
"""The programs hold dense matrices over all their points: about 2 GB at this size."""


def checked_points(points: Floats, name: str, columns: int | None = None) -> Floats:
    """`points` as a float64 matrix of finite numbers, with at least one row."""
    points = np.asarray(points, dtype=np.float64)
    if points.ndim != 2 or points.size == 0 or columns not in (None, points.shape[1]):
        raise InputError(
            f"{name} must have the shape (points, {columns or 'dimensions'}) with at least one point, "
            f"not {points.shape}"
        )
    if not np.isfinite(points).all():
        raise InputError(f"{name} holds NaN or infinite values: leave those rows out")
    return points


def checked_classes(x0: Floats, w0: Floats, x1: Floats, w1: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Both classes with weights that sum to one, and without their points of zero weight."""
    x0, w0 = _weighted(checked_points(x0, "the normal class"), w0, "normal")
    x1, w1 = _weighted(checked_points(x1, "the fault class", x0.shape[1]), w1, "fault")
    return x0, w0, x1, w1


def _weighted(points: Floats, weights: Floats, name: str) -> tuple[Floats, Floats]:
    weights = np.asarray(weights, dtype=np.float64)
    if weights.shape != (len(points),) or not ((weights >= 0).all() and 0 < weights.sum() < np.inf):
        raise InputError(
            f"the {name} class needs {len(points)} finite weights, none negative and not all zero"
        )
    return points[weights > 0], weights[weights > 0] / weights.sum()


def checked_radii(radii: tuple[float, float]) -> Floats:
    pair = np.asarray(radii, dtype=np.float64)
    if pair.shape != (2,) or not (np.isfinite(pair) & (pair >= 0)).all():
        raise InputError(f"the radii must be two finite numbers, zero or more, not {radii!r}")
    return pair


def check_size(count: int) -> None:
    if count > MAX_POINTS:
        raise FitError(
            f"a convex program takes at most {MAX_POINTS:,} distinct points, and this one has {count:,}: "
            "lower max_reference, or give less support"
        )


def merge(*sets: Floats) -> tuple[Floats, list[Integers]]:
    """The distinct rows in order of first appearance, and for each set where its rows went."""
    rows = np.vstack(sets)
    _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    places = np.argsort(np.argsort(first))[inverse.ravel()]
    return rows[np.sort(first)], np.split(places, np.cumsum([len(each) for each in sets[:-1]], dtype=int))


def gather(places: Integers, weights: Floats, size: int) -> Floats:
    """The weight that falls on each of `size` merged points."""
    return np.bincount(places, weights, size).astype(np.float64)


def random_support(x0: Floats, x1: Floats, count: int, seed: int = 0) -> Floats:
    """The distinct points of both classes, followed by `count` random ones.

    Each new point lies near the segment from a point of one class to a point of the other. Least favourable
    distributions put their shared mass there, and in many dimensions uniform draws would miss it.
    With one seed, a larger count extends a smaller one, so the risk never falls as the count grows.
    """
    x0 = checked_points(x0, "the normal class")
    x1 = checked_points(x1, "the fault class", x0.shape[1])
    if count < 0:
        raise InputError(f"the number of random support points must be zero or more, not {count}")
    known, _ = merge(x0, x1)
    check_size(len(known) + count)
    choices, noise = np.random.default_rng(seed).spawn(2)
    first, second, along = choices.random((count, 3)).T
    starts, ends = x0[(first * len(x0)).astype(int)], x1[(second * len(x1)).astype(int)]
    jitter = 0.1 * known.std(axis=0) * noise.standard_normal(starts.shape)
    return merge(known, starts + along[:, None] * (ends - starts) + jitter)[0]
