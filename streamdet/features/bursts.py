"""Bursts: how unevenly a channel's energy is spread over the window.

It tells a window that is loud in part, as at a start, from one that is a little louder throughout, which the
other features average to the same.
"""

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import log, variance
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, magnitude, sqrt, zero
from streamdet.features.base import QUIET, Feature, per_channel

_PARTS = 4


@jitable
def bursts(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """How far the arithmetic mean of the parts' variances exceeds the geometric, as the root of a log."""
    span = frame.shape[1]
    for c in range(len(frame)):
        summed, product = zero(frame), zero(frame) + 1.0
        for part in range(_PARTS):
            own = variance(frame[c][part * span // _PARTS : (part + 1) * span // _PARTS]) + QUIET
            summed, product = summed + own, product * own
        out[c] = sqrt(magnitude(log(summed / _PARTS) - log(product) / _PARTS))


BURSTS = Feature(
    name="bursts",
    meaning="the evenness of its vibration",
    describe=bursts,
    span=lambda window: max(2 * _PARTS, window),
    columns=lambda channels, span: per_channel(channels, 1),
    correlations=True,
)
