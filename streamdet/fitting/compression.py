"""Replacing many rows by a few weighted ones, at a known cost in MMD."""

import math
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.fitting import constants
from streamdet.fitting.options import Options
from streamdet.fitting.scoring import means_within
from streamdet.kernels.means import Points
from streamdet.methods.base import Reference

_WHOLE_GRAM = 512  # candidates, up to which their Gram matrix at once is quicker than row by row


def thinned(points: Any, most: int, random: np.random.Generator) -> Any:
    return points if len(points) <= most else points[np.sort(random.choice(len(points), most, replace=False))]


def _herd(candidates: Points, wanted: Floats, size: int) -> tuple[Floats, Floats]:
    """Take `size` times the candidate whose kernel mean over those taken lags furthest behind the `wanted`.

    Returns each one's share of the takings, and that mean.
    """
    gains = wanted - candidates.gram(slice(None), candidates) if len(wanted) <= _WHOLE_GRAM else None
    lag, taken = wanted.copy(), []
    for _ in range(size):
        taken.append(best := int(lag.argmax()))
        lag += (
            wanted - candidates.gram(slice(best, best + 1), candidates)[0] if gains is None else gains[best]
        )
    return np.bincount(taken, minlength=len(wanted)) / size, wanted - (lag - wanted) / size


def compress(points: Floats, sampled: bool, size: int, options: Options) -> tuple[Reference, float]:
    """At most `size` weighted points by kernel herding, and their MMD from the recording.

    That MMD is measured against `points`. Where those are a random sample of the recording, twice their
    expected distance from it is added.
    """
    even = np.full(len(points), 1 / len(points))
    means = means_within(options.kernel, points, even)
    whole = float(means @ even)
    error = 2 * math.sqrt(max(0.0, 1 - whole) / len(points)) if sampled else 0.0
    if len(points) <= size:
        return Reference(points=points, values=even, own_sum=whole), error
    chosen = thinned(np.arange(len(points)), constants.CANDIDATES * size, options.random)
    shares, reached = _herd(Points(options.kernel, points[chosen]), means[chosen], size)
    kept = Reference(
        points=points[chosen[shares > 0]], values=shares[shares > 0], own_sum=float(shares @ reached)
    )
    return kept, error + math.sqrt(max(0.0, kept.own_sum + whole - 2 * shares @ means[chosen]))
