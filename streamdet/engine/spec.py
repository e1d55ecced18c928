"""What fitting hands to deciding: immutable arrays and settings. A model file stores exactly these.

The engine checks no bounds, so each struct refuses values that do not fit together.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from streamdet.features import feature_named
from streamdet.features.cycle import PROFILE
from streamdet.kernels import kernel_named
from streamdet.methods import METHODS
from streamdet.methods.base import Reference
from streamdet.signals.samples import MAX_CHANNELS

MAX_WINDOW_VALUES = 2**24  # samples × channels
_OVERDUE = 3  # times the length of the longest kind of cycle

Array = np.ndarray  # float64; msgspec decodes only a plain class
Loss = Literal["exp", "logistic", "squared_hinge", "hinge"]
Count = Annotated[int, msgspec.Meta(ge=1, le=2**40)]
Positive = Annotated[float, msgspec.Meta(gt=0)]


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent {what}")


def _shaped(array: Array, *shape: int) -> bool:
    return array.shape == shape and np.count_nonzero(np.isfinite(array)) == array.size


class Frames(msgspec.Struct, frozen=True, kw_only=True):
    """How one feature turns some channels into rows. Any number of views may read those.

    Frame k has `span` samples and starts at ⌊k·period/count⌋ − lead. Its row is the feature of
    (sample − offset)·gain; where `floor` is positive, each column becomes ln(value + floor).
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
    table: Array = msgspec.field(default_factory=lambda: np.empty(0))  # what the feature learnt, by column

    def __post_init__(self) -> None:
        width = len(self.channels)
        _require(width and self.count <= self.period and self.count <= MAX_WINDOW_VALUES, "frames")
        _require(_shaped(self.offset, width) and _shaped(self.gain, width), "channel scales")
        order = self.predictor.size // width
        _require(_shaped(self.predictor, width, order) and 2 * order <= self.span, "predictor")
        dims, feature = self.floor.size, feature_named(self.feature)
        most = len(feature.columns(width, self.span))
        _require(
            _shaped(self.floor, dims) and (0 < dims <= most if feature.learn else 0 < dims == most), "columns"
        )
        _require((self.floor > 0).all() or not self.floor.any(), "floors")
        if feature.learn:
            _require(_shaped(self.table, dims, self.table.size // dims), "learnt constants")

    def columns(self) -> list[tuple[int, ...]]:
        """The channels behind each column of a row."""
        columns = feature_named(self.feature).columns(len(self.channels), self.span)
        if feature_named(self.feature).learn:
            columns = columns[: self.floor.size]
        return [tuple(map(self.channels.__getitem__, column)) for column in columns]

    def variances(self) -> np.ndarray:
        """Which columns are the log of a channel's variance, or of its residual's."""
        every = feature_named(self.feature).variance_every
        return np.asarray((np.arange(self.floor.size) % max(1, every) == 0) & (every > 0))

    def lead(self, window: int) -> int:
        """Shifts the grid so that a frame ends with the first window's last sample."""
        return (self.span - window) % self.period


class View(msgspec.Struct, frozen=True, kw_only=True):
    """A test of some columns of one `Frames`. It gives a window one number, which `weight` multiplies."""

    frames: int  # its place in `Spec.frames`
    start: int
    stop: int
    method: str
    kernel: str
    loss: Loss = "exp"
    bandwidth: float = 1.0
    references: tuple[Reference, ...]
    weight: float = 1.0

    def __post_init__(self) -> None:
        _require(self.method in METHODS and 0 <= self.start < self.stop and 0 <= self.weight < np.inf, "view")
        kernel_named(self.kernel)
        _require(len(self.references) == (2 if METHODS[self.method].train else 1), "references")
        for reference in self.references:
            size = reference.values.size
            _require(size and _shaped(reference.points, size, self.stop - self.start), "reference points")
            _require(_shaped(reference.values, size), "reference weights")
            _require(math.isfinite(reference.own_sum + reference.radius + reference.slope), "radius")


def spectrum_length(window: int) -> int:
    """The samples in one piece of a window's spectrum."""
    return min(window, 2048) // 2 * 2


class NormalSpectra(msgspec.Struct, frozen=True):
    amplitudes: Array  # spectra × channels × frequencies, in the sensor's units
    of_ball: tuple[int, ...]  # the spectrum that stands for each ball
    levels: Array = msgspec.field(default_factory=lambda: np.empty(0))  # spectra × channels; 0 if not known


class Regime(msgspec.Struct, frozen=True, kw_only=True):
    """One way of running: a union of small balls, which share their views and limits.

    The arrays have a column for each column of each of the model's `Frames`, in order. A window is judged
    by the ball whose centre is nearest to its mean row, with differences multiplied by `metric`. Its rows
    then become (row − centre)·scale, and each view compares those with its reference.
    """

    owner: int  # its place in `Spec.classes`
    views: tuple[View, ...]
    centres: Array  # balls × columns
    scales: Array  # balls × columns; they include each view's bandwidth
    metric: Array  # zero throughout for a regime that judges every window
    rounding: Array  # for each of `Spec.steps`, how far that rounding moves each column
    longest_stay: Annotated[int, msgspec.Meta(ge=0, le=2**50)] = 0  # samples, for a passing regime
    spectra: NormalSpectra | None = None
    contrasted: bool = False  # `Spec.contrast` was trained against it
    labels: tuple[str, ...] = ()  # for balls that lessons have given, the name of each

    def __post_init__(self) -> None:
        columns = self.metric.size
        balls = self.centres.size // max(1, columns)
        _require(balls and _shaped(self.metric, columns), "metric")
        _require(_shaped(self.centres, balls, columns) and _shaped(self.scales, balls, columns), "balls")
        _require(len(self.labels) in (0, balls), "labels")


class Class(msgspec.Struct, frozen=True):
    """A normal mode or a known fault."""

    name: str | None
    normal: bool


class SensorLimits(msgspec.Struct, frozen=True, kw_only=True):
    """What tells a broken sensor, by channel. A limit of zero switches that check off."""

    # Each has a row for unrounded samples, and then one for each of `Spec.steps`.
    stuck_after: Array  # equal samples in a row
    clipped_from: Array  # samples of a window at its highest or lowest value
    rests: Array  # 2 × channels: values at which a channel may stay, or NaN
    never_repeats: Array  # 1 where a stretch of samples that comes again is a fault


class Faint(msgspec.Struct, frozen=True):
    """A channel that rests at a value. To linger within `reach` of it, for `after` samples, is a change."""

    channel: int
    rest: float
    reach: float
    after: Count


class Cusum(msgspec.Struct, frozen=True):
    """S ← max(0, S + gain·(statistic − allowance)); an alarm is raised when S passes `limit`."""

    allowance: float
    gain: float
    limit: float


class Tree(msgspec.Struct, frozen=True, kw_only=True):
    """Its nodes are numbered with the leaves first. A fork comes after its children, so the root is last."""

    forks: Array  # for each: the input's place, its cut, and the nodes for values up to that and above it
    boxes: Array  # leaves × inputs × 2: the lowest and the highest value
    # Leaves × outputs × the intercepts of the level and the scatter, the least scatter, and the two's slopes.
    planes: Array

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.boxes), len(self.forks)

    @property
    def depth(self) -> int:
        heights = [0] * len(self.boxes)
        for left, right in self.forks[:, 2:].astype(int).tolist():
            heights.append(1 + max(heights[left], heights[right]))
        return heights[-1]


class Response(msgspec.Struct, frozen=True, kw_only=True):
    """What is normal for the outputs, given the inputs. `engine/response.py` says how it is used."""

    inputs: tuple[int, ...]  # channels; those past the last are the minute of the day and the weekday
    outputs: tuple[int, ...]
    calendar: str | None = None  # the plant's zone
    period: float = 0.0  # with a calendar, the seconds from one sample to the next
    ranges: Array  # of the inputs in the baseline, as the units of distance
    trees: tuple[Tree, ...]  # the baseline's, and perhaps one for the ranges that lessons have taken in
    # These three are by output.
    knees: Array  # in scatters, beyond which a residual counts for less; 0 for none
    reaches: Array  # how far its level might move over another range of the inputs
    scatters: Array  # the root mean square over the baseline
    trend: Array  # outputs × inputs: the slopes of one plane through the whole baseline
    # An output that is in neither of these two is judged as if there were no inputs.
    vibrating: tuple[int, ...] = ()
    driven: tuple[int, ...] = ()  # process values, of whose variance the inputs explain most
    explained: tuple[int, ...] = ()  # the outputs of whose level they leave very little unexplained

    def __post_init__(self) -> None:
        inputs, outputs = len(self.inputs), len(self.outputs)
        _require(inputs and outputs and self.trees and 0 <= self.period < np.inf, "response")
        _require(_shaped(self.ranges, inputs) and (self.ranges > 0).all(), "ranges")
        _require(_shaped(self.trend, outputs, inputs), "trend")
        _require(all(_shaped(each, outputs) for each in (self.knees, self.reaches, self.scatters)), "outputs")
        for tree in self.trees:
            leaves, forks = tree.boxes.size // (2 * inputs), tree.forks
            _require(
                leaves and _shaped(tree.boxes, leaves, inputs, 2) and _shaped(forks, leaves - 1, 4), "tree"
            )
            _require(_shaped(tree.planes, leaves, outputs, 3 + 2 * inputs), "planes")
            _require((tree.planes[..., 2] > 0).all(), "scatter")
            stops = np.column_stack([np.full(leaves - 1, inputs), *[np.arange(leaves, 2 * leaves - 1)] * 2])
            _require(((forks[:, [0, 2, 3]] >= 0) & (forks[:, [0, 2, 3]] < stops)).all(), "forks")

    @property
    def lines(self) -> int:
        """The channels, and the calendar's two inputs."""
        return len(self.inputs) + len(self.outputs)

    @property
    def channels(self) -> int:
        return self.lines - 2 * bool(self.calendar)

    @property
    def following(self) -> tuple[int, ...]:
        """The outputs whose level depends on the inputs. Some of them may vibrate too."""
        return tuple(c for c, slopes in zip(self.outputs, self.trend, strict=True) if slopes.any())


class Shaft(msgspec.Struct, frozen=True):
    rpm: Positive  # its speed; or with a channel, what a reading is multiplied by
    channel: int | None
    parts: dict[str, Positive]  # each one's frequency, as a multiple of the speed


class Acceleration(msgspec.Struct, frozen=True):
    """A channel that has a velocity."""

    channel: int
    unit: Positive  # in mm/s²
    velocity: float  # in mm/s: what the baseline's windows seldom passed


class Trigger(msgspec.Struct, frozen=True):
    """A cycle lasts while the channel is beyond the level: above it for a `sign` of 1, and below for −1."""

    channel: int
    level: float
    sign: int
    rest: int = 0  # the samples for which it may come back within a cycle
    least: Count = 1  # the samples of the shortest cycle; less is noise


class Cycles(msgspec.Struct, frozen=True):
    length: Count  # the usual one's samples
    period: Count  # from its start to that of the next
    trigger: Trigger | None


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    """All that a detector needs."""

    channels: tuple[str, ...]
    window: Count
    hop: Count
    frames: tuple[Frames, ...]
    classes: tuple[Class, ...] = (Class(None, True),)
    regimes: tuple[Regime, ...] = ()
    contrast: Regime | None = None  # a two-class test: the sum of its views, around its only centre
    steps: tuple[float, ...] = ()  # the roundings that are no change, such as 0.01, the finest first
    threshold: float = 0.0
    inclusive: bool = False  # a statistic equal to the threshold is H1
    inside: float = 1.0  # the weighted distance up to which a window belongs to a class
    randomised: bool = False  # the statistic is the probability of H1
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0
    varying: tuple[int, ...] = ()  # the channels that vary in the baseline
    vibrating: tuple[int, ...] = ()  # those of them whose loudness is a measure of harm
    extremes: tuple[float, ...] = ()  # the channels' lowest values in the baseline, and then their highest
    frozen_after: Count | None = None  # this many equal samples on all of them are a frozen sensor
    sensors: SensorLimits | None = None
    faint: tuple[Faint, ...] = ()
    cusum: Cusum | None = None
    response: Response | None = None  # where there are inputs; `frames` then describe its residuals
    shaft: Shaft | None = None
    accelerations: tuple[Acceleration, ...] = ()
    cycles: Cycles | None = None  # A window is then a cycle's profile, and the last channel its length.

    def __post_init__(self) -> None:
        width, roundings = len(self.channels), len(self.steps)
        if response := self.response:
            _require(sorted(response.inputs + response.outputs) == list(range(response.lines)), "inputs")
            _require(response.channels == width > max(response.outputs) and self.extremes, "outputs")
        if cycles := self.cycles:
            _require(self.window == self.hop == PROFILE and width > 1, "cycles")
            _require(not cycles.trigger or 0 <= cycles.trigger.channel < width - 1, "trigger")
        _require(
            0 < width - bool(cycles) <= MAX_CHANNELS and self.window * width <= MAX_WINDOW_VALUES, "window"
        )
        _require(self.frames and self.classes and self.classes[0].normal, "classes")
        _require(len(self.classes) > 1 if self.contrast else self.regimes, "classes")
        listed = [*self.varying, *self.vibrating, (self.shaft and self.shaft.channel) or 0]
        listed += [each.channel for each in self.faint + self.accelerations]
        _require(all(0 <= c < width for c in listed), "channels")
        _require(np.isfinite([self.threshold, self.inside]).all(), "threshold")
        _require(len(self.extremes) in (0, 2 * width), "extremes")
        _require(all(0 < step < np.inf for step in self.steps), "rounding")
        for frames in self.frames:
            _require(all(0 <= c < width for c in frames.channels), "view channels")
            _require(frames.span == feature_named(frames.feature).span(self.window) <= self.window, "span")
        columns = first_columns(self.frames)[-1]
        for regime in self.scored:
            _require(0 <= regime.owner < len(self.classes) and regime.metric.size == columns, "regime")
            _require(_shaped(regime.rounding, roundings, columns), "rounding")
            if spectra := regime.spectra:
                count = spectra.amplitudes.size // max(1, width * (spectrum_length(self.window) // 2))
                _require(
                    _shaped(spectra.amplitudes, count, width, spectrum_length(self.window) // 2), "spectra"
                )
                _require(spectra.levels.shape in ((0,), (count, width)), "spectra")
                _require(len(spectra.of_ball) == len(regime.centres), "spectra")
                _require(all(0 <= index < count for index in spectra.of_ball), "spectra")
            for view in regime.views:
                _require(0 <= view.frames < len(self.frames), "view")
                _require(view.stop <= self.frames[view.frames].floor.size, "view")
        if limits := self.sensors:
            tables = limits.stuck_after, limits.clipped_from
            _require(all(_shaped(table, roundings + 1, width) for table in tables), "sensor limits")
            _require(
                limits.rests.shape == (2, width) and _shaped(limits.never_repeats, width), "sensor limits"
            )

    @property
    def scored(self) -> tuple[Regime, ...]:
        """The regimes, followed by the contrast if there is one."""
        return (*self.regimes, self.contrast) if self.contrast else self.regimes


def first_columns(frames: Sequence[Frames]) -> list[int]:
    """Where each one's columns start in a regime's arrays, and where the last end."""
    return [0, *itertools.accumulate(each.floor.size for each in frames)]


def longest_cycle(spec: Spec) -> int:
    """The samples at which a cycle is judged though it has not ended. Its length is the last column."""
    frames, normal = spec.frames[-1], (each for each in spec.regimes if spec.classes[each.owner].normal)
    length = max(each.centres[:, -1].max() for each in normal) / frames.gain[0] + frames.offset[0]
    return max(1, round(min(_OVERDUE * float(length), MAX_WINDOW_VALUES // len(spec.channels))))


def fixed_regime(
    frames: Sequence[Frames], owner: int, placed: Sequence[tuple[View, Array, Array]], roundings: int = 0
) -> Regime:
    """A regime of one ball that judges every window, from each view with its columns' centre and scale."""
    firsts = first_columns(frames)
    centres, scales = np.zeros((2, 1, firsts[-1]))
    for view, centre, scale in placed:
        columns = slice(firsts[view.frames] + view.start, firsts[view.frames] + view.stop)
        centres[0, columns], scales[0, columns] = centre, scale
    return Regime(
        owner=owner,
        views=tuple(view for view, _, _ in placed),
        centres=centres,
        scales=scales,
        metric=np.zeros(firsts[-1]),
        rounding=np.zeros((roundings, firsts[-1])),
    )
