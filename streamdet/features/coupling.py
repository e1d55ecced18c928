"""Coupling: how channels move together, and which leads. It sees a changed orbit or a broken link."""

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import centre, dot
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, added, each, sqrt, zero
from streamdet.features.base import QUIET, SPECTRAL, Feature, quarter

_REACH = 3  # Each channel is paired with this many of the next, so the cost is linear in their number.


def _pairs(channels: int, span: int) -> list[tuple[int, ...]]:
    near = [(a, b) for a in range(channels) for b in range(a + 1, min(channels, a + 1 + _REACH))]
    return [pair for pair in near for _ in range(2)]


@jitable
def coupling(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """For each pair, the correlation, and the part of it at a lag of one sample that tells who leads."""
    channels, span = len(frame), frame.shape[1]
    units, centred = work[:channels], work[channels:]
    for c in range(channels):
        line = centred[c * span : (c + 1) * span]
        centre(frame[c], means[c], line)
        units[c] = 1 / sqrt(dot(line, line) + QUIET * span)
    column = 0
    for a in range(channels):
        for b in range(a + 1, min(channels, a + 1 + _REACH)):
            x, y = centred[a * span : (a + 1) * span], centred[b * span : (b + 1) * span]
            later_x, later_y = x[1:], y[1:]
            together = x_follows = y_follows = zero(frame)
            for t in each(span - 1):
                together = added(together, x[t] * y[t])
                x_follows = added(x_follows, later_x[t] * y[t])
                y_follows = added(y_follows, later_y[t] * x[t])
            out[column] = (together + x[-1] * y[-1]) * units[a] * units[b]
            out[column + 1] = (x_follows - y_follows) * units[a] * units[b]
            column += 2


COUPLING = Feature(
    name="coupling",
    meaning="how it moves with its neighbours",
    describe=coupling,
    span=quarter,
    columns=_pairs,
    work=lambda channels, span: channels * (span + 1),
    automatic_from=SPECTRAL,
    group=64,
    correlations=True,
)
