"""The maximum mean discrepancy between two samples, from scratch and in float64."""

import numpy as np
from numpy.typing import ArrayLike

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.kernels.definitions import kernel_named


def gram(a: ArrayLike, b: ArrayLike, kernel: str = "gaussian", bandwidth: float = 1.0) -> Floats:
    """The kernel's value for each pair of rows of `a` and `b`."""
    left, right = (np.asarray(x, np.float64) / bandwidth for x in (a, b))
    return kernel_named(kernel)(left.reshape(len(left), -1), right.reshape(len(right), -1))


def mmd(a: ArrayLike, b: ArrayLike, kernel: str = "gaussian", bandwidth: float = 1.0) -> float:
    """√(mean k(A,A) + mean k(B,B) − 2 mean k(A,B)), diagonals included: a distance between the samples.

    >>> round(mmd([[0.0]], [[1.0]]), 4)
    0.8871
    """
    aa, bb, ab = (gram(x, y, kernel, bandwidth).mean() for x, y in ((a, a), (b, b), (a, b)))
    return float(np.sqrt(max(0.0, aa + bb - 2 * ab)))


def mmd2_unbiased(a: ArrayLike, b: ArrayLike, kernel: str = "gaussian", bandwidth: float = 1.0) -> float:
    """The squared MMD without the diagonals. It can be negative, so no test uses it."""
    within = [gram(x, x, kernel, bandwidth) for x in (a, b)]
    if min(map(len, within)) < 2:
        raise InputError("the unbiased MMD needs at least two points in each sample")
    off_diagonal = sum((k.sum() - k.trace()) / (k.size - len(k)) for k in within)
    return float(off_diagonal - 2 * gram(a, b, kernel, bandwidth).mean())
