"""Quantiles of the F and t distributions.

SciPy has them, but it is 140 MB, and without it a small device can learn a model in place.
"""

import functools
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats

# Values of ln F, close together where the density can be narrow, and far enough out for any tail.
_LOGS = 0.05 * np.sinh(np.linspace(8.5, -8.5, 8192))


@functools.lru_cache(32)
def _log_tails(numerator: float, denominator: float) -> Floats:
    """ln P(ln F > each of `_LOGS`), from the density by the trapezoidal rule."""
    odds = _LOGS + np.log(numerator / denominator)
    heights = numerator / 2 * odds - (numerator + denominator) / 2 * np.log1p(np.exp(odds))
    density = np.exp(np.maximum(heights - heights.max(), -700))
    tails = np.cumsum(np.r_[1e-310, (density[1:] + density[:-1]) * -np.diff(_LOGS)])
    return np.asarray(np.log(tails) - np.log(tails[-1]))


def f_quantile(tail: Any, numerator: float, denominator: float) -> Any:
    """What F, with these degrees of freedom, passes with probability `tail`."""
    return np.exp(np.interp(np.log(tail), _log_tails(float(numerator), float(denominator)), _LOGS))


def t_quantile(tail: Any, freedom: float) -> Any:
    """What Student's t passes with probability `tail`.

    >>> round(float(t_quantile(0.025, 10)), 3)
    2.228
    """
    return np.sign(0.5 - tail) * np.sqrt(f_quantile(2 * np.minimum(tail, 1 - tail), 1, freedom))
