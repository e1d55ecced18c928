"""Level: where a channel sits. It sees offsets, tilt, and process values that move."""

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import mean
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values
from streamdet.features.base import Feature, per_channel, short_quarter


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
