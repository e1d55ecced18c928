"""Features whose rows are the samples themselves, or nearly: one row for every sample."""

import math

from streamdet.arrays import Floats
from streamdet.features.base import Feature, per_channel
from streamdet.jit import jitable

_TAPS = 4


def _one_each(channels: int, span: int) -> list[tuple[int, ...]]:
    return per_channel(channels, 1)


@jitable
def side_by_side(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    channels, span = frame.shape
    for c in range(channels):
        for t in range(span):
            out[c * span + t] = frame[c, t]


@jitable
def differences(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    """The step from one sample to the next, which ignores a wandering offset."""
    for c in range(len(frame)):
        out[c] = frame[c, 1] - frame[c, 0]


@jitable
def magnitude(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    """The length of the sample as a vector, which ignores how the sensor is turned."""
    squares = 0.0
    for c in range(len(frame)):
        squares += frame[c, 0] ** 2
    out[0] = math.sqrt(squares)


RAW = Feature(
    name="raw",
    describe=side_by_side,
    span=lambda window: 1,
    columns=_one_each,
    summary=False,
    levels=True,
    group=None,
)
DELAYS = Feature(
    name="delays", describe=side_by_side, span=lambda window: _TAPS, columns=per_channel, summary=False
)
DIFFERENCES = Feature(
    name="differences",
    describe=differences,
    span=lambda window: 2,
    columns=_one_each,
    summary=False,
    group=None,
)
MAGNITUDE = Feature(
    name="magnitude",
    describe=magnitude,
    span=lambda window: 1,
    columns=lambda channels, span: [tuple(range(channels))],
    summary=False,
    vector=True,
    group=None,
)
