"""Small measures of a series of values."""

import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import Floats, Integers


def runs_of(flags: NDArray[np.bool_]) -> Integers:
    """Runs × 2: where each run of true flags starts and stops.

    >>> runs_of(np.array([True, True, False, True])).tolist()
    [[0, 2], [3, 4]]
    """
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def median_and_deviation(values: Floats) -> tuple[Floats, Floats]:
    """Along the first axis. The median absolute deviation is scaled to that of a normal distribution."""
    middle = np.median(values, axis=0)
    return middle, 1.4826 * np.median(abs(values - middle), axis=0)
