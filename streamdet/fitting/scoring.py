"""Scoring rows during fitting, by the same sums that will decide."""

from collections.abc import Iterator

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.detector import Detector, Program
from streamdet.errors import FitError
from streamdet.kernels.means import kernel_means, own_sums
from streamdet.methods.base import Reference
from streamdet.spec import Class, Frames, Spec, View, fixed_regime


def score_windows(placed: tuple[View, Floats, Floats], windows: Floats) -> Floats:
    """A two-class view's statistic for each window of rows; NaN where it has none."""
    _, size, columns = windows.shape
    as_they_are = Frames(
        feature="raw",
        channels=tuple(range(columns)),
        span=1,
        offset=np.zeros(columns),
        gain=np.ones(columns),
        predictor=np.zeros((columns, 0)),
        floor=np.zeros(columns),
    )
    view, centre, scale = placed
    alone = msgspec.structs.replace(view, frames=0, start=0, stop=columns)
    spec = Spec(
        channels=("",) * columns,
        window=size,
        hop=size,
        frames=(as_they_are,),
        classes=(Class(None, normal=True), Class(None, normal=False)),
        contrast=fixed_regime([as_they_are], 0, [(alone, centre, scale)]),
        threshold=1e300,
    )
    return np.array([each.statistic for each in Detector(Program(spec)).push(windows.reshape(-1, columns))])


def window_distances(kernel: str, windows: Floats, ball: Reference) -> Floats:
    """The MMD from `ball` of each of windows × rows × columns, whose missing rows are NaN."""
    present = ~np.isnan(windows[..., 0])
    weights = present / present.sum(axis=1, keepdims=True)
    rows = windows if present.all() else np.nan_to_num(windows)
    cross = kernel_means(kernel, rows.reshape(-1, rows.shape[2]), ball.points, ball.values).reshape(
        weights.shape
    )
    squared = own_sums(kernel, rows, weights) + ball.own_sum - 2 * (cross * weights).sum(axis=1)
    distances: Floats = np.sqrt(np.maximum(0, squared))
    return distances


def reference(kernel: str, points: Floats, weights: Floats | None = None, radius: float = 0.0) -> Reference:
    weights = np.full(len(points), 1 / len(points)) if weights is None else weights
    own_sum = float(weights @ kernel_means(kernel, points, points, weights))
    if np.isnan(own_sum):
        raise FitError(f"the kernel {kernel!r} fails on these recordings")
    return Reference(points=points, values=weights, own_sum=own_sum, radius=radius)


def distance(kernel: str, a: Reference, b: Reference) -> float:
    """The MMD between two weighted sets of points."""
    cross = a.values @ kernel_means(kernel, a.points, b.points, b.values)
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
