"""Energy: how much a channel moves, and how fast. It sees imbalance, looseness and a stop."""

from streamdet.arrays import Floats
from streamdet.features.base import Feature, dot, per_channel, quarter, remove_means
from streamdet.jit import jitable


@jitable
def energy(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    """The variance of each channel, and the mean square of its steps."""
    remove_means(frame)
    for c in range(len(frame)):
        line = frame[c]
        squares = dot(line, line)
        steps = 2 * (squares - dot(line[1:], line[:-1])) - line[0] ** 2 - line[-1] ** 2
        out[2 * c] = squares / len(line)
        out[2 * c + 1] = abs(steps) / (len(line) - 1)  # rounding may leave it just below zero


ENERGY = Feature(
    name="energy",
    meaning="how fast it moves",
    describe=energy,
    span=quarter,
    columns=lambda channels, span: per_channel(channels, 2),
    automatic_from=8,
    energies=True,
    variance_every=2,
    wakes=True,
    resolution=0.02,
)
