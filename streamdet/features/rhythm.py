"""Rhythm: the autocorrelation at a few lags, pooled over channels. It sees a change of speed or cadence."""

import functools

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import centre, dot
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, each, zero
from streamdet.features.base import QUIET, SPECTRAL, Feature


@functools.cache
def _lags(span: int) -> Floats:
    lags: Floats = np.unique(np.linspace(1, 0.6 * span, 8).round())
    return lags


@jitable
def rhythm(frame: Values, lags: Floats, work: Values, out: Values) -> None:
    line, squares = work[: frame.shape[1]], zero()
    for i in each(len(lags)):
        out[i] = zero()
    for c in range(len(frame)):
        centre(frame[c], line)
        squares = squares + dot(line, line) + QUIET * len(line)
        for i in range(len(lags)):
            out[i] = out[i] + dot(line[int(lags[i]) :], line)
    for i in each(len(lags)):
        out[i] = out[i] / squares


RHYTHM = Feature(
    name="rhythm",
    meaning="its rhythm or speed",
    describe=rhythm,
    span=lambda window: max(4, window // 2),
    columns=lambda channels, span: [tuple(range(channels))] * len(_lags(span)),
    table=_lags,
    work=lambda channels, span: span,
    automatic_from=SPECTRAL,
    correlations=True,
)
