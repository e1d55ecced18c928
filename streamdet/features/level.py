"""Level: where a channel sits. It sees offsets, tilt, and process values that move."""

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, each
from streamdet.features.base import Feature, per_channel, short_quarter


@jitable
def level(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    for c in each(len(frame)):
        out[c] = means[c]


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
