"""What a feature is: a way to turn a frame of consecutive samples into one row of numbers."""

from collections.abc import Callable
from typing import Protocol

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.jit import inlined

# Channels are scaled to a variance near 1 within a frame. A frame this much quieter has no shape to speak of.
QUIET = 1e-4


class FeaturePlugin(Protocol):
    """A feature of your own. Offer one in the entry-point group `streamdet.features`."""

    def span(self, window: int) -> int:
        """The samples in one frame, from 1 to `window`."""

    def row(self, frame: Floats) -> Floats:
        """The finite numbers that describe `frame` (channels × span, scaled, no missing values).

        Their count depends on the frame's shape alone. Keep no state: frames come in any order.
        """


class Feature(msgspec.Struct, frozen=True, kw_only=True):
    """How fitting treats a feature. Its rows come from the function of the same module."""

    span: Callable[[int], int]  # the samples in a frame, given the window
    columns: Callable[[int, int], list[tuple[int, ...]]]  # the channels behind each, given channels and span
    table: Callable[[int], Floats] = lambda span: np.empty(0)  # constants for the row function
    summary: bool = True  # a row describes a stretch of signal, so a few rows cover a window
    energies: bool = False  # the columns are compared on a log scale
    vector: bool = False  # the channels are the axes of one vector, so they keep their zero and share a unit
    group: int | None = 4  # the most channels in one view
    focus: float = 1.0  # scales the automatic bandwidth of a one-class test
    resolution: float = 0.0  # variation of a column, from window to window, that is too small to matter


def quarter(window: int) -> int:
    return max(4, window // 4)


def per_channel(channels: int, count: int) -> list[tuple[int, ...]]:
    return [(channel,) for channel in range(channels) for _ in range(count)]


def dot(a: Floats, b: Floats) -> float:
    return float(a @ b)


def mean(values: Floats) -> float:
    return float(values.mean())


@inlined
def remove_means(frame: Floats) -> None:
    for c in range(len(frame)):
        line = frame[c]
        level = mean(line)
        for t in range(len(line)):
            line[t] -= level
