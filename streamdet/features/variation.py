"""Variation: a channel's variance over the whole window, which sees a brief burst and a slow swing."""

from streamdet.arrays import Floats
from streamdet.features.base import Feature, per_channel
from streamdet.jit import jitable
from streamdet.simd import Values
from streamdet.simd.functions import variance


@jitable
def variation(frame: Values, table: Floats, work: Values, out: Values) -> None:
    for c in range(len(frame)):
        out[c] = variance(frame[c])


VARIATION = Feature(
    name="variation",
    meaning="how much it varies",
    describe=variation,
    span=lambda window: max(2, window),
    columns=lambda channels, span: per_channel(channels, 1),
    automatic_from=8,
    energies=True,
    variance_every=1,
)
