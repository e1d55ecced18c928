"""Rhythm: the autocorrelation at a few lags, pooled over channels. It sees a change of speed or cadence."""

import functools

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import centre, fill
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, added, each, zero
from streamdet.features.base import QUIET, SPECTRAL, Feature


@functools.cache
def _lags(span: int) -> Floats:
    lags: Floats = np.unique(np.linspace(1, 0.6 * span, 8).round())
    return lags


@functools.cache
def _table(span: int) -> Floats:
    """Lag 0 and the others, with the last repeated to make whole threes."""
    lags = np.r_[0, _lags(span)]
    return np.pad(lags, (0, -len(lags) % 3), "edge")


@functools.cache
def _work(span: int) -> int:
    """One channel, as many zeros as the lags of a three lie apart, and a sum for each lag."""
    lags = _table(span)
    return len(lags) + span + int(max(lags[2::3] - lags[::3]))


@jitable
def rhythm(frame: Values, means: Values, lags: Floats, work: Values, out: Values) -> None:
    """One sum would wait for each of its additions, so three lags go together. Zeros follow the frame."""
    span, sums, line = frame.shape[1], work[-len(lags) :], work[: -len(lags)]
    fill(sums, zero(work))
    fill(line[span:], zero(work))
    for c in range(len(frame)):
        centre(frame[c], means[c], line)
        for i in range(0, len(lags), 3):
            x, y, z = line[int(lags[i]) : span], line[int(lags[i + 1]) :], line[int(lags[i + 2]) :]
            first = second = third = zero(work)
            for t in each(len(x)):
                first = added(first, x[t] * line[t])
                second = added(second, y[t] * line[t])
                third = added(third, z[t] * line[t])
            sums[i], sums[i + 1], sums[i + 2] = sums[i] + first, sums[i + 1] + second, sums[i + 2] + third
        sums[0] = sums[0] + QUIET * span
    for i in each(len(out)):
        out[i] = sums[1:][i] / sums[0]


RHYTHM = Feature(
    name="rhythm",
    meaning="its rhythm or speed",
    describe=rhythm,
    span=lambda window: max(4, window // 2),
    columns=lambda channels, span: [tuple(range(channels))] * len(_lags(span)),
    table=_table,
    work=lambda channels, span: _work(span),
    automatic_from=SPECTRAL,
    correlations=True,
)
