"""Level: where a channel sits. It sees offsets, tilt, and process values that move."""

from streamdet.arrays import Floats
from streamdet.features.base import Feature, per_channel, short_quarter
from streamdet.jit import jitable
from streamdet.simd import Values
from streamdet.simd.functions import mean


@jitable
def level(frame: Values, table: Floats, work: Values, out: Values) -> None:
    for c in range(len(frame)):
        out[c] = mean(frame[c])


LEVEL = Feature(
    name="level",
    meaning="its level",
    describe=level,
    span=short_quarter,
    columns=lambda channels, span: per_channel(channels, 1),
    automatic_from=1,
    levels=True,
    wakes=True,
    group=None,
    apart=True,
)
