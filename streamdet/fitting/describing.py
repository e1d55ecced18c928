"""A recording's windows as rows of features."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.engine.describer import Describer, window_starts
from streamdet.engine.sensors import MISSING_SHARE
from streamdet.errors import FitError
from streamdet.features import feature_named
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.options import Options
from streamdet.fitting.thresholds import independent_windows
from streamdet.spec import Frames, first_columns
from streamdet.units import format_samples


class ViewColumns(msgspec.Struct, frozen=True):
    """Where one view's columns lie: within its frames, and among the columns of all frames."""

    frames: int
    own: slice
    columns: slice


class Columns:
    """What is known of each column of a mean row, which is the columns of all frames side by side."""

    def __init__(self, frames: Sequence[Frames]) -> None:
        self.frames = tuple(frames)
        self.views: list[ViewColumns] = []
        several = len({each.feature for each in frames}) > 1
        for index, (each, first) in enumerate(zip(frames, first_columns(frames), strict=False)):
            if feature_named(each.feature).uneven and several:
                continue
            size = 1 if feature_named(each.feature).apart else len(each.floor)
            for start in range(0, len(each.floor), size):
                self.views.append(
                    ViewColumns(index, slice(start, start + size), slice(first + start, first + start + size))
                )
        self.sizes = np.array([view.own.stop - view.own.start for view in self.views])
        self.viewed = np.array(
            [c for view in self.views for c in range(view.columns.start, view.columns.stop)]
        )
        behind = [each.columns() for each in frames]
        self.behind = [channels for own in behind for channels in own]
        self.channel = np.array([channels[0] for channels in self.behind])
        gains = [dict(zip(each.channels, each.gain.tolist(), strict=True)) for each in frames]
        self.gain = np.array([gain[c[0]] for gain, own in zip(gains, behind, strict=True) for c in own])
        self.resolution, self.levels, self.summary = map(self._declared, ("resolution", "levels", "summary"))
        self.energies, self.uneven = self._declared("energies"), self._declared("uneven")
        self.own_level = self.levels & ~self._declared("learn").astype(bool)  # and not relative to others

    @functools.cached_property
    def grids(self) -> list[tuple[list[int], Describer]]:
        """The `Frames` that cut a window up alike, by their places, and what describes them together."""
        alike: dict[tuple[int, int, int], list[int]] = {}
        for index, each in enumerate(self.frames):
            alike.setdefault((each.span, each.period, each.count), []).append(index)
        return [(places, Describer([self.frames[index] for index in places])) for places in alike.values()]

    def _declared(self, name: str) -> Any:
        values = [getattr(feature_named(each.feature), name) for each in self.frames]
        return np.repeat(values, [len(each.floor) for each in self.frames])

    def by_view(self, values: Floats) -> Floats:
        """The sum over each view's columns, which are the last axis."""
        return np.add.reduceat(values[..., self.viewed], np.cumsum(self.sizes) - self.sizes, axis=-1)

    def by_column(self, values: Any, otherwise: float) -> Floats:
        """Each view's value for each of its columns, and `otherwise` for the columns of no view."""
        spread = np.full(len(self.channel), otherwise)
        spread[self.viewed] = np.repeat(values, self.sizes)
        return spread


class Windows(msgspec.Struct, frozen=True, dict=True):
    """Some windows of one class, in time order."""

    length: int
    starts: Integers
    rows: list[Floats]  # for each `Frames`, windows × rows × columns; a row with too much missing is NaN
    means: Floats  # windows × the columns of all frames

    def __getitem__(self, chosen: Any) -> "Windows":
        return Windows(
            self.length, self.starts[chosen], [each[chosen] for each in self.rows], self.means[chosen]
        )

    @functools.cached_property
    def worth(self) -> float:
        """How many separate windows their samples would make."""
        return independent_windows(self.starts, self.length)

    @functools.cached_property
    def clock(self) -> Integers:
        """Their starts, with the time taken out that none of them stands for."""
        steps = np.diff(self.starts)
        return np.asarray(np.r_[0, np.cumsum(np.minimum(steps, self.length))])

    def successions(self) -> tuple[Integers, Integers]:
        """Pairs of a window and the one that follows it without overlap, directly where any do."""
        following = np.searchsorted(self.starts, self.starts + self.length)
        earlier = np.flatnonzero(following < len(self.starts))
        direct = self.starts[following[earlier]] - self.starts[earlier] < 2 * self.length
        earlier = earlier[direct] if direct.any() else earlier
        return earlier, following[earlier]


def samples_of(data: Recordings, starts: Integers, window: int) -> Floats:
    """Windows × samples × channels. In memory, each channel's samples stay together."""
    return data.samples.T.take(starts[:, None] + np.arange(window), axis=1).transpose(1, 2, 0)


def spread_evenly(count: int, most: int) -> Integers:
    """Up to `most` of `count` places."""
    most = min(count, most)
    return (2 * np.arange(most) + 1) * count // (2 * most)


def _candidate_starts(data: Recordings, window: int, most: int) -> Integers:
    """Overlapping windows of a short recording, or of a long one, pairs of neighbours to show its noise."""
    step = max(1, window // 4, -(-int(data.lengths.sum()) // most))
    if step > window and len(pairs := data.starts(2 * window, 2 * window, most // 2)) >= most // 4:
        return np.sort(np.r_[pairs, pairs + window])
    return data.starts(window, min(step, window), most)


def choose_windows(data: Recordings, columns: Columns, window: int) -> Integers:
    """Where the windows that stand for the recording start. All are nearly complete."""
    values = sum(
        len(window_starts(columns.frames[places[0]], window))
        * sum(len(columns.frames[i].floor) for i in places)
        for places, _ in columns.grids
    )
    most = min(
        constants.MOST_WINDOWS, max(constants.FEWEST_WINDOWS_SAMPLED, constants.WINDOW_VALUES // values)
    )
    starts = _candidate_starts(data, window, most)
    for holes in filter(len, (np.isnan(line).nonzero()[0] for line in data.samples.T)):
        starts = starts[
            np.searchsorted(holes, starts + window) - np.searchsorted(holes, starts) <= MISSING_SHARE * window
        ]
    return starts


def describe(samples: Floats, starts: Integers, columns: Columns, window: int) -> Windows:
    """The windows at `starts`, as a detector would describe them, less any that it could not judge."""
    rows, means, usable = {}, {}, np.ones(len(starts), bool)
    for places, describer in columns.grids:
        frame_starts = starts[:, None] + window_starts(columns.frames[places[0]], window)
        distinct, order = np.unique(frame_starts.ravel(), return_inverse=True)
        if 2 * len(distinct) > len(order):  # Describing a few frames twice is quicker than copying all rows.
            lines = describer.rows(samples, frame_starts.ravel()).T
        else:
            lines = describer.rows(samples, distinct).T.take(order, axis=1)
        table = lines.reshape(len(lines), *frame_starts.shape).transpose(1, 2, 0)
        mean = np.einsum("wrc->wc", table) / table.shape[1]
        if np.isnan(mean).any():
            usable &= (2 * np.isnan(table).sum(axis=1) <= table.shape[1]).all(axis=1)
            mean = averages.mean(table, 1)
        bounds = itertools.pairwise(first_columns([columns.frames[index] for index in places]))
        for index, (first, stop) in zip(places, bounds, strict=True):
            rows[index], means[index] = table[..., first:stop], mean[:, first:stop]
    in_order = sorted(rows)
    windows = Windows(
        window,
        starts,
        [rows[i] for i in in_order],
        np.ascontiguousarray(np.hstack([means[i] for i in in_order])),
    )
    return windows if usable.all() else windows[usable]


def calibration_windows(data: Recordings, columns: Columns, options: Options) -> Windows:
    """The described windows of a class. Refuses recordings that hold too few to calibrate on."""
    windows = describe(data.samples, choose_windows(data, columns, options.window), columns, options.window)
    if options.calibrated and windows.worth < constants.LEAST_WINDOWS:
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
