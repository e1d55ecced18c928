"""Replace many points by a few weighted ones, at a known transport cost."""

import warnings

import msgspec
import numpy as np
from scipy.cluster.vq import kmeans2, vq
from scipy.spatial.distance import cdist

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.fitting.programs.points import checked_points, merge

_SAMPLE_PER_CENTRE = 20
_ITERATIONS = 8
_DISTANCES_AT_ONCE = 2**20


class Quantised(msgspec.Struct, frozen=True):
    centres: Floats
    weights: Floats
    """The share of the points that each centre stands for. None is zero."""
    cost: float
    """The mean distance from a point to its centre, over all points.

    The Wasserstein distance between the points and the centres is at most this. Added to a radius, it makes
    the ball around the centres hold the ball around the points.
    """


def quantise(points: Floats, size: int, seed: int = 0) -> Quantised:
    """At most `size` weighted centres for equally weighted points, by k-means on a seeded sample.

    Points with no more than `size` distinct rows are kept exactly, at no cost, unless a row is so rare that
    the sample misses it.

    >>> few = quantise(np.array([[1.0], [5.0], [1.0], [1.0]]), 2)
    >>> few.centres.tolist(), few.weights.tolist(), few.cost
    ([[1.0], [5.0]], [0.75, 0.25], 0.0)
    """
    points = checked_points(points, "the array to quantise")
    if size < 1:
        raise InputError(f"at least one centre is needed, not {size}")
    random = np.random.default_rng(seed)
    count = min(len(points), max(_SAMPLE_PER_CENTRE * size, 10_000))
    sample = points[np.sort(random.choice(len(points), count, replace=False))]
    centres, (nearest,) = merge(sample)
    if len(centres) <= size and count == len(points):
        return Quantised(centres, np.bincount(nearest) / count, 0.0)
    # SciPy expands squared distances, where a large common offset would cancel the digits that matter.
    origin = np.median(sample, axis=0)
    if len(centres) > size:
        # An empty cluster, which SciPy warns of, is dropped below.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            seeds = _seeds(sample, size, random)
            centres = origin + kmeans2(sample - origin, seeds - origin, _ITERATIONS, minit="matrix")[0]
    counts, total = np.zeros(len(centres)), 0.0
    rows = max(1, _DISTANCES_AT_ONCE // max(centres.shape))
    for start in range(0, len(points), rows):
        block = points[start : start + rows]
        nearest = vq(block - origin, centres - origin, check_finite=False)[0]
        counts += np.bincount(nearest, minlength=len(centres))
        total += float(np.linalg.norm(block - centres[nearest], axis=1).sum())
    return Quantised(centres[counts > 0], counts[counts > 0] / len(points), total / len(points))


def _seeds(sample: Floats, size: int, random: np.random.Generator) -> Floats:
    """Seeds drawn as in k-means++, but by distance and not its square, since that is the transport cost.

    SciPy's own seeding measures to every earlier seed at each draw, so its time grows with `size` squared.
    """
    chosen = [int(random.integers(len(sample)))]
    to_nearest = np.full(len(sample), np.inf)
    for _ in range(size - 1):
        to_nearest = np.minimum(to_nearest, cdist(sample[chosen[-1:]], sample)[0])
        cumulative = np.cumsum(to_nearest)
        chosen.append(int(np.searchsorted(cumulative, random.random() * cumulative[-1])))
    return sample[chosen]
