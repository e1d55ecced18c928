"""The features of a cycle. They read its profile, which has one length however long the cycle took.

A profile cuts the cycle into equal segments, and has three samples for each: the channel's lowest value
there, its mean and its highest. A last channel holds the cycle's length throughout. `engine/cycles.py`
makes it.
"""

from collections.abc import Callable
from typing import Any

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import Value, Values, added, each, magnitude, zero
from streamdet.features.base import Feature, per_channel

SEGMENTS = 20
PROFILE = 3 * SEGMENTS
LOW, MEAN, HIGH = range(3)


@inlined
def _level(line: Values) -> Value:
    means, total = line[MEAN::3], zero(line)
    for k in each(SEGMENTS):
        total = added(total, means[k])
    return total / SEGMENTS


@jitable
def cycle_level(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    for c in range(len(frame)):
        out[c] = _level(frame[c])


@jitable
def curve(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """Each segment's mean, less the cycle's. So a level may wander while the shape is watched closely."""
    for c in range(len(frame)):
        level = _level(frame[c])
        for k in range(SEGMENTS):
            out[c * SEGMENTS + k] = frame[c, 3 * k + MEAN] - level


@jitable
def peaks(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """The cycle's lowest and highest value."""
    for c in range(len(frame)):
        low, high = frame[c, LOW], frame[c, HIGH]
        for k in range(1, SEGMENTS):
            lower, higher = frame[c, 3 * k + LOW], frame[c, 3 * k + HIGH]
            low = (low + lower - magnitude(low - lower)) / 2
            high = (high + higher + magnitude(high - higher)) / 2
        out[2 * c], out[2 * c + 1] = low, high


@jitable
def ripple(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """The square of each segment's range. It sees vibration, chatter and a spike, which a mean hides."""
    for c in range(len(frame)):
        for k in range(SEGMENTS):
            swing = frame[c, 3 * k + HIGH] - frame[c, 3 * k + LOW]
            out[c * SEGMENTS + k] = swing * swing


def _feature(name: str, describe: Callable[..., None], size: int, **kind: Any) -> Feature:
    """It has `size` columns for each channel, and takes each channel alone."""
    return Feature(
        name=name,
        describe=describe,
        span=lambda window: PROFILE,
        columns=lambda channels, span: per_channel(channels, size),
        group=1,
        of_cycles=True,
        **kind,
    )


CYCLE_LEVEL = _feature("cycle_level", cycle_level, 1, levels=True)
CURVE = _feature("cycle_curve", curve, SEGMENTS)
PEAKS = _feature("cycle_peaks", peaks, 2, apart=True)
RIPPLE = _feature("cycle_ripple", ripple, SEGMENTS, energies=True)
DURATION = _feature("cycle_duration", cycle_level, 1)
OF_CHANNELS = (CYCLE_LEVEL, CURVE, PEAKS, RIPPLE)
NAMES_OF_CYCLES = tuple(each.name for each in (*OF_CHANNELS, DURATION))
