"""Scoring rows during fitting, through the same `Detector` that will decide."""

from collections.abc import Iterator

import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.detector import Detector, Program
from streamdet.errors import FitError
from streamdet.kernels.means import kernel_means
from streamdet.spec import Ball, Frames, Reference, Scorer, Spec, View

_BALLS = Ball(None, normal=True), Ball(None, normal=False)


def score_windows(scorer: Scorer, windows: Floats) -> Floats:
    """The statistic of each window of rows; NaN where it has none."""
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
    view = View(frames=as_they_are, scorer=scorer)
    spec = Spec(
        channels=("",) * columns,
        window=size,
        hop=size,
        views=(view,),
        balls=_BALLS,
        threshold=1e300,
        inside=1e300,
    )
    return np.array([each.statistic for each in Detector(Program(spec)).push(windows.reshape(-1, columns))])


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


def folds(starts: Integers, window: int, count: int) -> Iterator[tuple[Integers, int, int]]:
    """Contiguous blocks to hold out: their windows, and the first and after-last sample that those cover."""
    for held in np.array_split(np.arange(len(starts)), count):
        yield held, int(starts[held[0]]), int(starts[held[-1]]) + window
