"""What a feature is: a way to turn a frame of consecutive samples into one row of numbers."""

from collections.abc import Callable
from typing import Protocol

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.compiling.simd import Values

# Channels are scaled to a variance near 1 within a frame. A frame this much quieter has no shape to speak of.
QUIET = 1e-4
# The shortest window whose frames, of eight samples, have a spectrum or a shape.
SPECTRAL = 32


class FeaturePlugin(Protocol):
    """A feature of your own. Offer one in the entry-point group `streamdet.features`."""

    def span(self, window: int) -> int:
        """The samples in one frame, from 1 to `window`."""

    def row(self, frame: Floats) -> Floats:
        """The finite numbers that describe `frame` (channels × span, scaled, no missing values).

        Their count depends on the frame's shape alone. Keep no state: frames come in any order.
        """


class Feature(msgspec.Struct, frozen=True, kw_only=True):
    """All that fitting and the engine know of a feature. Defining one in this package registers it."""

    name: str
    meaning: str = "its pattern"  # what has changed when its view has, for an alarm's findings
    # describe(frame, means, table, work, out) writes the row of `frame`, which is channels × span and must
    # not be changed, to `out`. All but `table` hold values of `simd`, so one call may describe many frames.
    # A channel with a sensor fault is NaN throughout, and so are its columns.
    describe: Callable[[Values, Values, Floats, Values, Values], None]
    span: Callable[[int], int]  # the samples in a frame, given the window
    columns: Callable[[int, int], list[tuple[int, ...]]]  # the channels behind each, given channels and span
    table: Callable[[int], Floats] = lambda span: np.empty(0)  # constants for `describe`, given the span
    work: Callable[[int, int], int] = lambda channels, span: 0  # the size of `work`
    # In place of `table`: from frames × channels × span of the baseline, the channels that get a column
    # and a row of constants for each. The frame's channels are then put in that order, the others last.
    learn: Callable[[Floats], tuple[Integers, Floats]] | None = None
    automatic_from: int | None = None  # the shortest window at which `features="auto"` includes it
    summary: bool = True  # a row describes a stretch of signal, so a few rows cover a window
    energies: bool = False  # the columns are compared on a log scale
    levels: bool = False  # a column moves with the level of its channel
    variance_every: int = 0  # every so many columns, from the first, is the variance of a channel
    correlations: bool = False  # the columns are ratios with no unit, of about the size of a correlation
    wakes: bool = False  # it also watches channels that are constant in the baseline
    vector: bool = False  # the channels are the axes of one vector, so they keep their zero and share a unit
    group: int | None = 4  # the most channels in one frame
    apart: bool = False  # each column is a view of its own
    of_cycles: bool = False  # it reads a cycle's profile


def quarter(window: int) -> int:
    return max(4, window // 4)


def short_quarter(window: int) -> int:
    """For features that can describe even a single sample."""
    return min(window, quarter(window))


def per_channel(channels: int, count: int) -> list[tuple[int, ...]]:
    return [(channel,) for channel in range(channels) for _ in range(count)]
