"""Features whose rows are the samples themselves, or nearly: one row for every sample."""

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, added, each, indices, sqrt, zero
from streamdet.features.base import Feature, per_channel

_TAPS = 4


def _one_each(channels: int, span: int) -> list[tuple[int, ...]]:
    return per_channel(channels, 1)


@jitable
def side_by_side(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    span = frame.shape[1]
    for t in range(span):
        for c in indices(len(frame)):
            out[c * span + t] = frame[c, t]


@jitable
def differences(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """The step from one sample to the next, which ignores a wandering offset."""
    for c in each(len(frame)):
        out[c] = frame[c, 1] - frame[c, 0]


@jitable
def magnitude(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """The length of the sample as a vector, which ignores how the sensor is turned."""
    squares = zero(frame)
    for c in each(len(frame)):
        squares = added(squares, frame[c, 0] * frame[c, 0])
    out[0] = sqrt(squares)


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
