"""What fitting hands to deciding: immutable arrays and settings. A model file stores exactly these.

The engine checks no bounds, so each struct refuses values that do not fit together.
"""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from streamdet.features import feature_named

MAX_CHANNELS = 1024
MAX_WINDOW_VALUES = 2**24  # samples × channels

Array = np.ndarray  # float64; msgspec decodes only a plain class
Method = Literal["np", "direct", "smoothing", "finite", "wasserstein"]
Loss = Literal["exp", "logistic", "squared_hinge", "hinge"]
Count = Annotated[int, msgspec.Meta(ge=1, le=2**40)]


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent {what}")


def _shaped(array: Array, *shape: int) -> bool:
    return array.shape == shape and bool(np.isfinite(array).all())


class Frames(msgspec.Struct, frozen=True, kw_only=True):
    """How one view turns samples into rows.

    Frame k has `span` samples and starts at ⌊k·period/count⌋ − lead. Its row is the feature of
    (sample − offset)·gain; a column with a positive `floor` becomes ln(value + floor).
    """

    feature: str
    channels: tuple[int, ...]
    span: Count
    period: Count = 1
    count: Count = 1
    offset: Array
    gain: Array
    predictor: Array  # autoregressive weights per channel, which stand in for a missing sample
    floor: Array

    def __post_init__(self) -> None:
        width = len(self.channels)
        _require(width and self.count <= self.period and self.count <= MAX_WINDOW_VALUES, "frames")
        _require(_shaped(self.offset, width) and _shaped(self.gain, width), "channel scales")
        order = self.predictor.size // width
        _require(_shaped(self.predictor, width, order) and 2 * order <= self.span, "predictor")

    def columns(self) -> list[tuple[int, ...]]:
        """The channels behind each column of a row."""
        columns = feature_named(self.feature).columns(len(self.channels), self.span)
        return [tuple(self.channels[c] for c in column) for column in columns]

    def lead(self, window: int) -> int:
        """Shifts the grid so that a frame ends with the first window's last sample."""
        return (self.span - window) % self.period


class Reference(msgspec.Struct, frozen=True, kw_only=True):
    """Points that rows are compared with, in units of the bandwidth."""

    points: Array
    values: Array  # per point: a weight, or for `wasserstein` and `finite` an offset
    own_sum: float = 0.0  # the weighted mean of the kernel over all pairs of points
    radius: float = 0.0
    slope: float = 0.0  # what a unit of distance adds to an offset


class Scorer(msgspec.Struct, frozen=True, kw_only=True):
    """How one view turns a window's rows into a number. Rows are first mapped to (row − centre)·scale."""

    method: Method
    kernel: str
    loss: Loss = "exp"
    centre: Array
    scale: Array
    references: tuple[Reference, ...]

    def __post_init__(self) -> None:
        dims = self.centre.size
        _require(dims and _shaped(self.centre, dims) and _shaped(self.scale, dims), "column scales")
        _require(len(self.references) == (1 if self.method == "np" else 2), "references")
        for reference in self.references:
            size = reference.values.size
            _require(size and _shaped(reference.points, size, dims), "reference points")
            _require(_shaped(reference.values, size), "reference weights")
            _require(np.isfinite([reference.own_sum, reference.radius, reference.slope]).all(), "radius")


class View(msgspec.Struct, frozen=True, kw_only=True):
    frames: Frames
    scorer: Scorer
    weight: float = 1.0
    ball: int = 0  # for `np`: the class whose ball this view helps to bound


class Ball(msgspec.Struct, frozen=True):
    """A class: a normal mode or a known fault."""

    name: str | None
    normal: bool


class Cusum(msgspec.Struct, frozen=True):
    """S ← max(0, S + gain·(statistic − allowance)); an alarm is raised when S passes `limit`."""

    allowance: float
    gain: float
    limit: float


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    """All that a detector needs."""

    channels: tuple[str, ...]
    window: Count
    hop: Count
    views: tuple[View, ...]
    balls: tuple[Ball, ...] = (Ball(None, True),)
    threshold: float = 0.0
    inclusive: bool = False  # a statistic equal to the threshold is H1
    inside: float = 1.0  # the weighted distance up to which a window belongs to a class
    randomised: bool = False  # the statistic is the probability of H1
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    varying: tuple[int, ...] = ()  # the channels that vary in the baseline
    frozen_after: Count | None = None  # this many equal samples on all of them are a frozen sensor
    cusum: Cusum | None = None

    def __post_init__(self) -> None:
        width = len(self.channels)
        _require(0 < width <= MAX_CHANNELS and self.window * width <= MAX_WINDOW_VALUES, "window")
        _require(self.views and self.balls and self.balls[0].normal, "classes")
        _require(all(0 <= c < width for c in self.varying), "varying channels")
        _require(np.isfinite([self.threshold, self.inside]).all(), "threshold")
        for view in self.views:
            frames = view.frames
            _require(view.scorer.method == "np" or len(self.balls) > 1, "classes")
            _require(all(0 <= c < width for c in frames.channels), "view channels")
            _require(frames.span == feature_named(frames.feature).span(self.window) <= self.window, "span")
            dims = view.scorer.centre.size
            _require(len(frames.columns()) == dims and _shaped(frames.floor, dims), "columns")
            _require(0 <= view.ball < len(self.balls) and 0 <= view.weight < np.inf, "view")
