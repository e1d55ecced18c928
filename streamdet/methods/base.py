"""What a test is."""

from collections.abc import Callable
from typing import Any, Protocol

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Singles
from streamdet.compiling.jit import jitable
from streamdet.kernels.sums import blocked

Record = Any  # one element of a structured array
Report = dict[str, Any]


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    """Points that rows are compared with, in units of the bandwidth."""

    points: np.ndarray
    values: np.ndarray  # per point: a weight, or for `wasserstein` and `finite` an offset
    own_sum: float = 0.0  # the weighted mean of the kernel over all pairs of points
    radius: float = 0.0
    slope: float = 0.0  # what a unit of distance adds to an offset


Trained = tuple[tuple[Reference, Reference], Report]


class Problem(Protocol):
    """The rows of a baseline and a fault in one view, and the programs that fitting can solve on them."""

    @property
    def points(self) -> tuple[Floats, Floats]: ...

    @property
    def bandwidth(self) -> float: ...

    def balls(self, exact: bool = False) -> Trained:
        """The two MMD balls; `exact` merges equal points and compresses no further."""

    def least_favourable(self, exact: bool = False) -> tuple[Any, Report]:
        """The `programs.LeastFavourable` pair of those balls."""

    def robust_detector(self) -> tuple[Any, Report]:
        """The `programs.RobustDetector` of two Wasserstein balls, in the rows' own units."""


class Method(msgspec.Struct, frozen=True, kw_only=True):
    """All that fitting and the engine know of a test. Defining one in this package registers it."""

    name: str
    title: str  # in a few words, for `fit` and `inspect`
    # (kernel, points, values) to the kernel's code and the array that `score_rows` reads.
    lay_out: Callable[[int, Floats, Floats], tuple[int, Singles]]
    # score_rows(view, rows, normal, fault, first, second, work) gives each row up to two
    # scores. `work` also has a place for each row.
    score_rows: Callable[[Record, Singles, Singles, Singles, Floats, Floats, Floats], None]
    # statistic(view, rows, frames, later, first, second) takes the sums over the window's `rows` usable
    # slots, of `frames` in all.
    statistic: Callable[[Record, int, int, float, float, float], float]
    train: Callable[[Problem], Trained] | None = None  # None for the test that needs no fault
    guarantees: Callable[[Report], tuple[Report, float]] = lambda view: ({}, 0.0)
    """From a trained view's report, its proved error bounds, and the rate per row at which they fall."""
    gram: bool = False  # it needs `later`: the kernel values among the window's own rows
    threshold: float = 0.0  # of the published rule
    inclusive: bool = False  # a statistic equal to the threshold is H1
    symbols: bool = False  # samples come from a finite alphabet, and one sample is decided at random
    plugin_kernels: bool = True
    rival: bool = False  # `test="auto"` tries it where `direct` leaves errors


def with_offsets(kernel: int, points: Floats, offsets: Floats) -> tuple[int, Singles]:
    """The layout for `least_costs`."""
    return kernel, blocked(points, offsets, np.inf)


@jitable
def summed(view: Record, rows: int, frames: int, later: float, first: float, second: float) -> float:
    """The sum of the rows' scores, scaled up for any that are missing."""
    return first * (frames / rows)
