"""Level: where a channel sits. It sees offsets, tilt, and process values that move."""

from streamdet.arrays import Floats
from streamdet.features.base import Feature, mean, per_channel, quarter
from streamdet.jit import jitable

LEVEL = Feature(
    span=quarter, columns=lambda channels, span: per_channel(channels, 1), group=1, resolution=0.01
)


@jitable
def level(frame: Floats, out: Floats) -> None:
    for c in range(len(frame)):
        out[c] = mean(frame[c])
