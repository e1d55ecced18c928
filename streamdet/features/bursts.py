"""Bursts: how unevenly a channel's energy is spread over the window.

It tells a window that is loud in part, as at a start, from one that is a little louder throughout, which the
other features average to the same.
"""

import math

from streamdet.arrays import Floats
from streamdet.features.base import QUIET, SPECTRAL, Feature, dot, mean, per_channel
from streamdet.jit import jitable

_PARTS = 4


@jitable
def bursts(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    """How far the arithmetic mean of the parts' variances exceeds the geometric, as the root of a log."""
    channels, span = frame.shape
    for c in range(channels):
        total, product = 0.0, 1.0
        for part in range(_PARTS):
            line = frame[c][part * span // _PARTS : (part + 1) * span // _PARTS]
            level = mean(line)
            for t in range(len(line)):
                line[t] -= level
            variance = dot(line, line) / len(line) + QUIET
            total, product = total + variance, product * variance
        out[c] = math.sqrt(abs(math.log(total / _PARTS) - math.log(product) / _PARTS))


BURSTS = Feature(
    name="bursts",
    meaning="the evenness of its vibration",
    describe=bursts,
    span=lambda window: max(2 * _PARTS, window),
    columns=lambda channels, span: per_channel(channels, 1),
    automatic_from=SPECTRAL,
    uneven=True,
    resolution=0.05,
)
