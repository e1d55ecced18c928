"""Replacing many rows by a few weighted ones, at a known cost in MMD."""

import numpy as np

from streamdet.arrays import Floats
from streamdet.fitting import constants
from streamdet.fitting.options import Options
from streamdet.fitting.scoring import distance, reference
from streamdet.kernels import kernel_named
from streamdet.kernels.means import Points, kernel_means
from streamdet.methods.base import Reference


def thinned(points: Floats, most: int, random: np.random.Generator) -> Floats:
    return points if len(points) <= most else points[np.sort(random.choice(len(points), most, replace=False))]


def compress(points: Floats, sampled: bool, size: int, options: Options) -> tuple[Reference, float]:
    """At most `size` weighted points by kernel herding, and their MMD from the recording.

    That MMD is measured against `points`. Where those are a random sample of the recording, twice their
    expected distance from it is added.
    """
    kernel = options.kernel
    kept = whole = reference(kernel, points)
    error = 2 * np.sqrt(max(0.0, 1 - whole.own_sum) / len(points)) if sampled else 0.0
    if len(points) > size:
        candidates = thinned(points, constants.CANDIDATES * size, options.random)
        wanted = kernel_means(Points(kernel, candidates), Points(kernel, points), whole.values)
        covered, counts = np.zeros(len(candidates)), np.zeros(len(candidates))
        for step in range(1, size + 1):
            best = int(np.argmax(wanted * step - covered))
            counts[best] += 1
            covered += kernel_named(kernel)(candidates[best, None], candidates)[0]
        kept = reference(kernel, candidates[counts > 0], counts[counts > 0] / size)
        error += distance(kernel, kept, whole)
    return kept, float(error)
