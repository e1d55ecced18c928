"""The convex programs behind the robust two-class tests, on arrays of weighted points.

Every answer is certified by a feasible pair of distributions and a feasible test whose values agree.
`plain.py` states the same programs in cvxpy, and is the place to start reading.
"""

from streamdet.fitting.programs.mmd import LeastFavourable, least_favourable, miss_exponent
from streamdet.fitting.programs.points import MAX_POINTS, random_support
from streamdet.fitting.programs.quantising import Quantised, quantise
from streamdet.fitting.programs.transport import distance
from streamdet.fitting.programs.wasserstein import RobustDetector, robust_detector

__all__ = [
    "MAX_POINTS",
    "LeastFavourable",
    "Quantised",
    "RobustDetector",
    "distance",
    "least_favourable",
    "miss_exponent",
    "quantise",
    "random_support",
    "robust_detector",
]
