"""Replace many points by a few weighted ones, at a known transport cost."""

import msgspec
import numpy as np
from scipy import sparse

from streamdet.arrays import Floats, Integers
from streamdet.errors import InputError
from streamdet.fitting.programs.points import checked_points, merge

_SAMPLE_PER_CENTRE = 20
_REFINEMENTS = 8
_BLOCK = 2**17
"""Distances held at a time: a megabyte, which stays in the cache."""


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
    if len(centres) > size:
        centres = _refine(sample, _spread(sample, size, random))
    elif count == len(points):
        return Quantised(centres, np.bincount(nearest) / count, 0.0)
    counts, total = np.zeros(len(centres)), 0.0
    rows = max(1, 8 * _BLOCK // points.shape[1])
    for start in range(0, len(points), rows):
        block = points[start : start + rows]
        nearest = _nearest(block, centres)
        counts += np.bincount(nearest, minlength=len(centres))
        total += float(np.linalg.norm(block - centres[nearest], axis=1).sum())
    return Quantised(centres[counts > 0], counts[counts > 0] / len(points), total / len(points))


def _spread(sample: Floats, size: int, random: np.random.Generator) -> Floats:
    """Seeds drawn as in k-means++, but by distance and not its square, since that is the cost."""
    columns = np.ascontiguousarray(sample.T)
    chosen = [int(random.integers(len(sample)))]
    gaps = np.full(len(sample), np.inf)
    for _ in range(size - 1):
        offsets = columns - columns[:, chosen[-1], None]
        gaps = np.minimum(gaps, np.sqrt(np.einsum("ij,ij->j", offsets, offsets)))
        running = np.cumsum(gaps)
        chosen.append(int(np.searchsorted(running, random.random() * running[-1])))
    return sample[chosen]


def _refine(sample: Floats, centres: Floats) -> Floats:
    for _ in range(_REFINEMENTS):
        members = sparse.csr_array(
            (np.ones(len(sample)), (_nearest(sample, centres), np.arange(len(sample))))
        )
        counts = members.sum(axis=1)
        centres = (members @ sample)[counts > 0] / counts[counts > 0, None]
    return centres


def _nearest(points: Floats, centres: Floats) -> Integers:
    # Centred, since a large common offset would cancel the digits that tell the centres apart.
    middle = np.median(centres, axis=0)
    centred = centres - middle
    scorer = np.vstack([-2 * centred.T, (centred**2).sum(axis=1)])
    padded = np.column_stack([points - middle, np.ones(len(points))])
    rows = max(1, _BLOCK // len(centres))
    return np.concatenate(
        [(padded[at : at + rows] @ scorer).argmin(axis=1) for at in range(0, len(points), rows)]
    )
