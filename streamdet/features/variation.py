"""Variation: a channel's variance over the whole window, which sees a brief burst and a slow swing."""

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, added, each, zero
from streamdet.features.base import Feature, per_channel


@jitable
def variation(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """One pass is twice as quick as two. Sums about the first sample do not cancel badly."""
    for c in range(len(frame)):
        line, moves, squares = frame[c], zero(frame), zero(frame)
        for t in each(len(line)):
            move = line[t] - line[0]
            moves, squares = added(moves, move), added(squares, move * move)
        out[c] = (squares - moves * moves / len(line)) / len(line)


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
