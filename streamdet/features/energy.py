"""Energy: how much a channel moves, and how fast. It sees imbalance, looseness and a stop."""

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, added, each, zero
from streamdet.features.base import Feature, per_channel, quarter


@jitable
def energy(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """The variance of each channel, and the mean square of its steps."""
    for c in range(len(frame)):
        line, later, level = frame[c], frame[c][1:], means[c]
        deviations = steps = zero(frame)
        for t in each(len(later)):
            deviation, step = line[t] - level, later[t] - line[t]
            deviations, steps = added(deviations, deviation * deviation), added(steps, step * step)
        last = line[-1] - level
        out[2 * c], out[2 * c + 1] = (deviations + last * last) / len(line), steps / len(later)


ENERGY = Feature(
    name="energy",
    meaning="how fast it moves",
    describe=energy,
    span=quarter,
    columns=lambda channels, span: per_channel(channels, 2),
    automatic_from=4,
    energies=True,
    variance_every=2,
    wakes=True,
)
