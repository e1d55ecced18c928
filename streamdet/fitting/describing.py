"""A recording's windows as rows of features."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.describer import Describer, window_starts
from streamdet.engine.sensors import MISSING_SHARE
from streamdet.engine.spec import Frames, Response, View, first_columns
from streamdet.errors import FitError
from streamdet.features import feature_named
from streamdet.features.cycle import CURVE, DURATION, PEAKS
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.options import Options
from streamdet.methods.base import Reference
from streamdet.model.memory import spread_evenly
from streamdet.signals.units import format_samples


class ViewColumns(msgspec.Struct, frozen=True):
    """Where one view's columns lie: within its frames, and among the columns of all frames."""

    frames: int
    own: slice
    columns: slice

    def view(self, method: str, kernel: str, bandwidth: Any, references: tuple[Reference, ...]) -> View:
        place = {"frames": self.frames, "start": self.own.start, "stop": self.own.stop}
        return View(**place, method=method, kernel=kernel, bandwidth=float(bandwidth), references=references)


def _channel_scales(frames: Frames) -> Floats:
    places = {channel: place for place, channel in enumerate(frames.channels)}
    return np.array([frames.gain, frames.offset])[:, [places[each[0]] for each in frames.columns()]]


class Columns:
    """What is known of each column of a summary, which has the columns of all frames side by side."""

    def __init__(self, frames: Sequence[Frames], window: int, response: Response | None = None) -> None:
        self.frames = tuple(frames)
        self.views: list[ViewColumns] = []
        for index, (each, first) in enumerate(zip(frames, first_columns(frames), strict=False)):
            size = 1 if feature_named(each.feature).apart else len(each.floor)
            for start in range(0, len(each.floor), size):
                own, among_all = slice(start, start + size), slice(first + start, first + start + size)
                self.views.append(ViewColumns(index, own, among_all))
        self.sizes = np.array([view.own.stop - view.own.start for view in self.views])
        counts = [len(window_starts(each, window)) for each in frames]
        self.rows = np.array([counts[view.frames] for view in self.views])  # of each view in a window
        self.behind = [channels for each in frames for channels in each.columns()]
        self.channel = np.array([channels[0] for channels in self.behind])
        # The gain and the offset of that channel.
        self.gain, self.offset = np.hstack([_channel_scales(each) for each in frames])
        self.floor = np.concatenate([each.floor for each in frames])
        self.levels, self.summary, self.energies = map(self._declared, ("levels", "summary", "energies"))
        self.correlations, self.relative = self._declared("correlations"), self._declared("learn")
        # Inputs help to find the nearest ball, and have so wide a tolerance that they never fail.
        self.inputs = np.isin(self.channel, response.inputs if response else ())
        # Levels that the inputs nearly fix. Their residuals have one centre in all balls and regimes.
        self.explained = np.isin(self.channel, response.explained if response else ())
        self.explained &= self.levels & self.summary & ~self.relative
        self.of_cycles = bool(self._declared("of_cycles").all())
        features = np.repeat([each.feature for each in frames], [len(each.floor) for each in frames])
        self.curves, self.peaks, self.length = (features == each.name for each in (CURVE, PEAKS, DURATION))
        self.spectral = self.energies & ~self._declared("variance_every")
        self.variances = np.concatenate([each.variances() for each in frames])
        # The variances that tell regimes apart. A mean over several frames is hardly moved by a knock.
        self.loudness = self.variances & ~self.relative & (np.repeat(self.rows, self.sizes) > 1)

    @functools.cached_property
    def grids(self) -> list[tuple[list[int], Describer]]:
        """The `Frames` that cut a window up alike, by their places, and what describes them together."""
        alike: dict[tuple[int, int, int], list[int]] = {}
        for index, each in enumerate(self.frames):
            alike.setdefault((each.span, each.period, each.count), []).append(index)
        return [(places, Describer([self.frames[index] for index in places])) for places in alike.values()]

    def _declared(self, name: str) -> Any:
        values = [bool(getattr(feature_named(each.feature), name)) for each in self.frames]
        return np.repeat(values, [len(each.floor) for each in self.frames])

    def swings(self, means: Floats) -> Floats:
        """By column of a cycle, how far its channel's curve usually reaches; for the length, the length."""
        sizes, found = averages.quantiles(abs(means), 0.5), np.zeros(self.channel.max() + 1)
        np.maximum.at(found, self.channel, sizes * self.curves)
        # A length is known only to a sample at either end, which may be more than the precision of the rest.
        found[-1] = (self.offset[-1] + 2 / constants.PRECISION) * self.gain[-1]
        return np.asarray(found[self.channel])

    def distances(self, values: Floats) -> Floats:
        """The root mean square over each view's columns, which are the last axis."""
        sums = np.add.reduceat(values**2, np.cumsum(self.sizes) - self.sizes, axis=-1)
        return np.asarray(np.sqrt(sums / self.sizes))

    def deviations(self, summary: Floats) -> Floats:
        """For each level or relation, its deviation within the window, as far as a column tells that."""
        quantity = 2 * self.channel + self.relative
        found = np.zeros((*summary.shape[:-1], 2 * self.channel.max() + 2))
        scaled = np.exp(summary[..., self.variances] / 2)
        found[..., quantity[self.variances]] = scaled / self.gain[self.variances]
        return np.asarray(found[..., quantity] * self.gain)


class Windows(msgspec.Struct, frozen=True, dict=True):
    """Some windows of one class, in time order."""

    length: int
    starts: Integers
    rows: list[Floats]  # for each `Frames`, windows × rows × columns; a row with too much missing is NaN
    means: Floats  # windows × the columns of all frames
    spreads: Floats  # likewise, the deviation over the window's rows

    def at(self, starts: Integers) -> "Windows":
        """Those that begin at `starts`."""
        if (chosen := np.isin(self.starts, starts)).all():
            return self
        rows = [each[chosen] for each in self.rows]
        return Windows(self.length, self.starts[chosen], rows, self.means[chosen], self.spreads[chosen])

    @functools.cached_property
    def effective(self) -> float:
        """The effective sample size: how many separate windows their samples would make."""
        return float(self.clock[-1] / self.length + 1) if len(self.starts) else 0.0

    def overlapping(self, count: int) -> int:
        """How many of these overlapping windows stand for `count` separate ones."""
        return max(1, int(count * len(self.starts) / self.effective))

    @functools.cached_property
    def clock(self) -> Integers:
        """Their starts, were the stretches cut out that no window covers."""
        steps = np.diff(self.starts)
        return np.asarray(np.r_[0, np.cumsum(np.minimum(steps, self.length))])


def samples_of(data: Recordings, starts: Integers, window: int) -> Floats:
    """Windows × samples × channels. In memory, each channel's samples stay together."""
    return data.samples.T.take(starts[:, None] + np.arange(window), axis=1).transpose(1, 2, 0)


def probed_samples(data: Recordings, starts: Integers, window: int) -> Floats:
    """`samples_of` an even choice from `starts`, of a bounded size."""
    most = max(constants.AVERAGED_SPECTRA, 4 * constants.PROBED_VALUES // (window * data.samples.shape[1]))
    return samples_of(data, starts[spread_evenly(len(starts), most)], window)


def chosen_windows(data: Recordings, columns: Columns, options: Options, most: int) -> Windows:
    """Up to `most` nearly complete windows that stand for the recording. In a short one they overlap."""
    window = options.window
    affordable = constants.WINDOW_VALUES // int(columns.rows @ columns.sizes)
    most = min(most, max(constants.FEWEST_WINDOWS_SAMPLED, affordable))
    step = min(window, max(1, window // 4, -(-int(data.lengths.sum()) // most)))
    starts = data.starts(window, step, most, np.random.default_rng(options.seed))
    for holes in filter(len, (np.isnan(line).nonzero()[0] for line in data.samples.T)):
        missing = np.searchsorted(holes, starts + window) - np.searchsorted(holes, starts)
        starts = starts[missing <= MISSING_SHARE * window]
    return describe(data.samples, starts, columns, window)


def describe(samples: Floats, starts: Integers, columns: Columns, window: int) -> Windows:
    """The windows at `starts`, as a detector would describe them, less any that it could not judge."""
    rows, moments, usable = {}, {}, np.ones(len(starts), bool)
    for places, describer in columns.grids:
        frame_starts = starts[:, None] + window_starts(columns.frames[places[0]], window)
        distinct, order = np.unique(frame_starts.ravel(), return_inverse=True)
        if 2 * len(distinct) > len(order):  # Describing a few frames twice is quicker than copying all rows.
            lines = describer.rows(samples, frame_starts.ravel()).T
        else:
            lines = np.asarray(describer.rows(samples, distinct).T.take(order, axis=1))
        table = lines.reshape(len(lines), *frame_starts.shape).transpose(1, 2, 0)
        usable &= (2 * np.isnan(table).sum(axis=1) <= table.shape[1]).all(axis=1)
        both = averages.moments(table, 1)
        bounds = itertools.pairwise(first_columns([columns.frames[index] for index in places]))
        for index, (first, stop) in zip(places, bounds, strict=True):
            rows[index], moments[index] = table[..., first:stop], both[..., first:stop]
    # The model remembers summaries as float32, and must follow from what it remembers.
    summaries = np.concatenate([moments[index] for index in sorted(rows)], axis=2).astype(np.float32)
    means, spreads = np.ascontiguousarray(summaries, np.float64)
    return Windows(window, starts, [rows[index] for index in sorted(rows)], means, spreads).at(starts[usable])


def calibration_windows(data: Recordings, columns: Columns, options: Options) -> Windows:
    """The described windows of a class. Refuses recordings that hold too few to calibrate on."""
    windows = chosen_windows(data, columns, options, constants.MOST_WINDOWS)
    if options.calibrated and windows.effective < constants.LEAST_WINDOWS:
        count, width = data.samples.shape
        least = constants.LEAST_WINDOWS * options.window
        hint = "Record for longer, or choose a shorter window"
        if width > count:
            hint = f"Its shape is {data.samples.shape}, and must be samples × channels: is it transposed?"
        elif count >= least:
            hint = "Gaps or missing values leave too few whole windows"
        raise FitError(
            f"{data.title} is too short: it has {format_samples(count, options.rate)}, "
            f"and {constants.LEAST_WINDOWS} unbroken windows, {format_samples(least, options.rate)}, "
            f"are the least that can be calibrated. {hint}"
        )
    return windows
