"""Rhythm: the autocorrelation at a few lags, pooled over channels. It sees a change of speed or cadence."""

import numpy as np

from streamdet.arrays import Floats
from streamdet.features.base import QUIET, SPECTRAL, Feature, remove_means
from streamdet.jit import jitable


def _lags(span: int) -> Floats:
    lags: Floats = np.unique(np.linspace(1, 0.6 * span, 8).round())
    return lags


def lagged_sum(frame: Floats, lag: int) -> float:
    """The sum over all channels of each sample times the one `lag` before it."""
    return float((frame[:, lag:] * frame[:, : frame.shape[1] - lag]).sum())


@jitable
def rhythm(frame: Floats, lags: Floats, work: Floats, out: Floats) -> None:
    remove_means(frame)
    variance = lagged_sum(frame, 0) + QUIET * frame.size
    for i in range(len(lags)):
        out[i] = lagged_sum(frame, int(lags[i])) / variance


RHYTHM = Feature(
    name="rhythm",
    meaning="its rhythm or speed",
    describe=rhythm,
    span=lambda window: max(4, window // 2),
    columns=lambda channels, span: [tuple(range(channels))] * len(_lags(span)),
    table=_lags,
    automatic_from=SPECTRAL,
    resolution=0.01,
)
