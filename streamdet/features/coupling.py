"""Coupling: how channels move together, and which leads. It sees a changed orbit or a broken link."""

import math

from streamdet.arrays import Floats
from streamdet.features.base import QUIET, SPECTRAL, Feature, dot, quarter, remove_means
from streamdet.jit import jitable

_REACH = 3  # Each channel is paired with this many of the next, so the cost is linear in their number.


def _pairs(channels: int, span: int) -> list[tuple[int, ...]]:
    near = [(a, b) for a in range(channels) for b in range(a + 1, min(channels, a + 1 + _REACH))]
    return [pair for pair in near for _ in range(2)]


@jitable
def coupling(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    """For each pair, the correlation, and the part of it at a lag of one sample that tells who leads."""
    channels, span = frame.shape
    remove_means(frame)
    for c in range(channels):
        work[c] = 1 / math.sqrt(dot(frame[c], frame[c]) + QUIET * span)
    column = 0
    for a in range(channels):
        for b in range(a + 1, min(channels, a + 1 + _REACH)):
            x, y = frame[a], frame[b]
            out[column] = dot(x, y) * work[a] * work[b]
            out[column + 1] = (dot(x[1:], y[:-1]) - dot(x[:-1], y[1:])) * work[a] * work[b]
            column += 2


COUPLING = Feature(
    name="coupling",
    meaning="how it moves with its neighbours",
    describe=coupling,
    span=quarter,
    columns=_pairs,
    work=lambda channels, span: channels,
    automatic_from=SPECTRAL,
    group=64,
    resolution=0.01,
)
