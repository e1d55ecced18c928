"""Scoring rows during fitting."""

from collections.abc import Iterator

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.compiling.elementary import FAR
from streamdet.engine.layout import view_layout
from streamdet.engine.spec import View
from streamdet.errors import FitError
from streamdet.kernels.means import Points, kernel_means, own_means, own_sums
from streamdet.kernels.sums import NORM_FACTOR
from streamdet.methods import METHODS
from streamdet.methods.base import Reference

_PAIRS_AT_ONCE = 2**16  # of a row and a reference point, so that their arrays stay in the cache


def _shares(windows: Floats) -> tuple[Floats, Floats]:
    """Windows × rows × columns with zeros for the missing rows, which were NaN, and each row's weight."""
    present = ~np.isnan(windows[..., 0])
    return windows if present.all() else np.nan_to_num(windows), present / present.sum(axis=1, keepdims=True)


def score_windows(placed: tuple[View, Floats, Floats], windows: Floats) -> Floats:
    """A two-class view's statistic for each window of rows, by the test's own code; NaN where it has none.

    That code runs uncompiled, so that the result is the same on a machine's first run as on any other.
    """
    view, centre, scale = placed
    method, (record, normal, fault) = METHODS[view.method], view_layout(view)
    scaled, weights = _shares(np.clip((windows - centre) * scale, -FAR, FAR))
    columns = np.concatenate(scaled).T
    rows = np.vstack([columns, (columns**2).sum(axis=0) * NORM_FACTOR]).astype(np.float32)
    scores = np.zeros((3, rows.shape[1]))
    step = max(32, _PAIRS_AT_ONCE // max(len(each.points) for each in view.references))
    with np.errstate(all="ignore"):
        for start in range(0, rows.shape[1], step):
            part = slice(start, start + step)
            method.score_rows(record, rows[:, part], normal, fault, *scores[:, part])
    counts, size = np.count_nonzero(weights, axis=1), weights.shape[1]
    first, second = np.where(weights > 0, scores[:2].reshape(2, *weights.shape), 0.0).sum(axis=2)
    within = np.zeros_like(first)  # the kernel's sum over the pairs of a window's own rows
    if method.gram:
        within = (own_sums(Points(view.kernel, columns.T), weights) * counts - 1) * counts / 2
    statistics = view.weight * np.array(
        [
            method.statistic(record, count, size, *sums)
            for count, *sums in zip(counts, within, first, second, strict=True)
        ]
    )
    return np.where(np.isfinite(statistics + within + first + second), statistics, np.nan)


def window_distances(kernel: str, windows: Floats, ball: Reference) -> Floats:
    """The MMD from `ball` of each of windows × rows × columns, whose missing rows are NaN."""
    rows, weights = _shares(windows)
    points = Points(kernel, rows.reshape(-1, rows.shape[2]))
    cross = kernel_means(points, Points(kernel, ball.points), ball.values).reshape(weights.shape)
    squared = own_sums(points, weights) + ball.own_sum - 2 * (cross * weights).sum(axis=1)
    distances: Floats = np.sqrt(np.maximum(0, squared))
    return distances


def means_within(kernel: str, points: Floats, weights: Floats) -> Floats:
    """Each point's weighted mean of the kernel over all the points."""
    means = own_means(Points(kernel, points), weights)
    if np.isnan(means).any():
        raise FitError(f"the kernel {kernel!r} fails on these recordings")
    return means


def reference(kernel: str, points: Floats, weights: Floats | None = None) -> Reference:
    weights = np.full(len(points), 1 / len(points)) if weights is None else weights
    own_sum = float(weights @ means_within(kernel, points, weights))
    return Reference(points=points, values=weights, own_sum=own_sum)


def distance(kernel: str, a: Reference, b: Reference) -> float:
    """The MMD between two weighted sets of points."""
    cross = a.values @ kernel_means(Points(kernel, a.points), Points(kernel, b.points), b.values)
    return float(np.sqrt(max(0.0, a.own_sum + b.own_sum - 2 * cross)))


def early_against_late(kernel: str, points: Floats) -> float:
    """The MMD of either half of a recording from the whole: a radius that needs no windows."""
    if len(points) < 2:
        return 0.0
    early, late = (reference(kernel, half) for half in np.array_split(points[:: 1 + len(points) // 4096], 2))
    return distance(kernel, early, late) / 2


def folds(starts: Integers, window: int, count: int) -> Iterator[tuple[Integers, int, int]]:
    """Contiguous blocks to hold out: their windows, and the first and after-last sample that those cover."""
    for held in np.array_split(np.arange(len(starts)), count):
        yield held, int(starts[held[0]]), int(starts[held[-1]]) + window
