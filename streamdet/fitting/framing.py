"""Choosing the views of a signal, and sampling their rows from recordings."""

import math

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.engine.rows import rows_at, window_starts
from streamdet.errors import FitError
from streamdet.features import Feature, feature_named
from streamdet.fitting.classes import Recordings
from streamdet.fitting.options import Job
from streamdet.spec import Frames

_ROWS = 8  # frames that cover a window, for features that summarise
_MOST_ROWS = 127  # below the reference's size, however small the hop
_ENERGY_FLOOR = 0.01  # of a band's usual energy: below it, the log of noise would dominate
_ORDER = 8
_PROBED = 2**17  # samples of a channel that its scale and predictor are estimated from
_WINDOWS = 3000
_WINDOW_VALUES = 2**22
_SAMPLED = {True: 4096, False: 32768}  # rows, by whether the feature summarises


class Rows(msgspec.Struct, frozen=True):
    """One view of one class."""

    frames: Frames
    points: Floats  # complete rows, in time order
    places: Integers  # where their frames start
    sampled: bool  # whether `points` is a random sample of more
    windows: Floats  # windows × rows × columns; a row with too much missing is NaN
    starts: Integers

    @property
    def feature(self) -> Feature:
        return feature_named(self.frames.feature)

    @property
    def means(self) -> Floats:
        """Each window's mean row."""
        present = ~np.isnan(self.windows[..., :1])
        means: Floats = np.nansum(self.windows, axis=1) / np.maximum(1, present.sum(axis=1))
        return means

    def without(self, start: int, stop: int, window: int) -> "Rows":
        """What is left when no row or window may touch the samples from `start` to `stop`."""
        rows = (self.places + self.frames.span <= start) | (self.places >= stop)
        windows = (self.starts + window <= start) | (self.starts >= stop)
        kept = self.points[rows], self.places[rows], self.sampled, self.windows[windows], self.starts[windows]
        return Rows(self.frames, *kept)


def _grid(feature: Feature, span: int, window: int, hop: int) -> tuple[int, int]:
    """(period, count): frames repeat with the hop, so that every window is cut up alike."""
    if not feature.summary or span == window:
        return (1, 1)
    if hop >= window:
        return window - span, min(_ROWS - 1, window - span)
    stride = (window - span) / (_ROWS - 1)
    if hop >= stride:
        return hop, min(hop, round(hop / stride))
    return hop * math.ceil((window - span) / (hop * _MOST_ROWS)), 1


def _groups(feature: Feature, channels: Integers) -> list[Integers]:
    """Neighbouring channels share a view, in threes where they may be the axes of several sensors."""
    size = feature.group or len(channels)
    if size == 4 and len(channels) % 3 == 0:
        size = 3
    return np.array_split(channels, math.ceil(len(channels) / size)) if len(channels) else []


def _rounding(value: float) -> float:
    """How far a constant channel may seem to move when its samples arrive in another float type."""
    single = np.float32(min(abs(value), 1e38))
    apart = max(abs(abs(value) - float(single)), abs(float(str(single)) - float(single)))
    return apart + 1e-14 * abs(value) + 1e-20


def _predictor(frames: Floats, order: int) -> Floats:
    """Yule-Walker weights from mean-free frames; the ridge keeps them tame for a pure tone."""
    lags = np.arange(order + 1)
    covariance = np.array([np.vdot(frames[:, lag:], frames[:, : frames.shape[1] - lag]) for lag in lags])
    matrix = covariance[abs(lags[:-1, None] - lags[:-1])] + (1e-6 * covariance[0] + 1e-300) * np.eye(order)
    weights: Floats = np.asarray(np.linalg.solve(matrix, covariance[1:]), np.float64)
    return weights


def _channel_model(data: Recordings, channel: int, span: int, job: Job) -> tuple[float, float, Floats]:
    """A channel's offset, its deviation (within frames, where they are long enough) and its predictor."""
    line = data.samples[:, channel]
    low, high = np.fmin.reduce(line), np.fmax.reduce(line)
    order = min(_ORDER, span // 3)
    if low == high:
        return float(low), 100 * _rounding(float(low)), np.zeros(order)
    offset = float(np.nanmean(line))
    deviation = float(np.nanstd(line - offset))
    starts = data.starts(span, span, max(8, _PROBED // span))
    frames = (line[starts[:, None] + np.arange(span)] - offset) / deviation
    frames = frames[~np.isnan(frames).any(axis=1)]
    if not len(frames) or span < 4:
        return offset, deviation, np.zeros(order)
    frames -= frames.mean(axis=1, keepdims=True)
    return offset, deviation * max(1e-3, float(frames.std())), _predictor(frames, order)


def _frames(name: str, channels: Integers, models: list[tuple[float, float, Floats]], job: Job) -> Frames:
    feature = feature_named(name)
    span = feature.span(job.window)
    offset, deviation, predictor = (np.array(values) for values in zip(*models, strict=True))
    if feature.vector:
        offset, deviation = 0 * offset, np.full(len(models), deviation.max())
    period, count = _grid(feature, span, job.window, job.hop)
    return Frames(
        feature=name,
        channels=tuple(channels.tolist()),
        span=span,
        period=period,
        count=count,
        offset=offset,
        gain=1 / deviation if job.settings.scale == "auto" else np.ones(len(models)),
        predictor=predictor,
        floor=np.zeros(len(feature.columns(len(channels), span))),
    )


def choose_frames(data: Recordings, job: Job) -> list[Frames]:
    """One view per feature and group of channels. Constant channels only get the views that see them wake."""
    every = np.arange(data.samples.shape[1])
    varying = data.varying()
    models: dict[tuple[int, int], tuple[float, float, Floats]] = {}
    views = []
    for name in job.settings.features:
        feature = feature_named(name)
        span = feature.span(job.window)
        groups = _groups(feature, varying if feature.summary else every)
        if feature.summary and (name in ("level", "energy") or "level" not in job.settings.features):
            groups += _groups(feature, np.setdiff1d(every, varying))
        for channels in groups:
            for channel in channels:
                if (channel, span) not in models:
                    models[channel, span] = _channel_model(data, channel, span, job)
            frames = _frames(name, channels, [models[channel, span] for channel in channels], job)
            if feature.energies and len(frames.floor):
                usual = np.nan_to_num(rows_at(frames, data.samples, data.starts(span, span, 1024)))
                floor = _ENERGY_FLOOR * usual.sum(axis=0) / max(1, len(usual))
                frames = msgspec.structs.replace(
                    frames, floor=np.maximum(floor, 1e-9 if floor.any() else 1e-4)
                )
            if len(frames.floor):
                views.append(frames)
    if not views:
        raise FitError(f"the features {', '.join(job.settings.features)} need more channels than there are")
    return views


def choose_windows(data: Recordings, views: list[Frames], job: Job) -> Integers:
    """Where the windows that all views are calibrated on start: overlapping, and nearly complete."""
    values = max(len(window_starts(frames, job.window)) * len(frames.floor) for frames in views)
    starts = data.starts(
        job.window, max(1, job.window // 4), min(_WINDOWS, max(40, _WINDOW_VALUES // values))
    )
    complete = np.ones(len(starts), bool)
    for line in data.samples.T:
        holes = np.flatnonzero(np.isnan(line))
        complete &= (
            np.searchsorted(holes, starts + job.window) - np.searchsorted(holes, starts) <= job.window / 10
        )
    return starts[complete]


def sample_rows(frames: Frames, data: Recordings, starts: Integers, job: Job) -> Rows:
    summary = feature_named(frames.feature).summary
    most = max(_SAMPLED[summary], job.settings.max_reference or 0)
    places = data.starts(frames.span, max(1, frames.span // 4) if summary else 1, most, job.random)
    points = rows_at(frames, data.samples, places)
    complete = ~np.isnan(points).any(axis=1)
    if not complete.any():
        raise FitError(f"{data.title} has no complete stretch of {frames.span} samples: record for longer")
    offsets = window_starts(frames, job.window)
    distinct, order = np.unique(starts[:, None] + offsets, return_inverse=True)
    windows = rows_at(frames, data.samples, distinct)[order.reshape(len(starts), len(offsets))]
    return Rows(frames, points[complete], places[complete], len(places) == most, windows, starts)


def independent_windows(starts: Integers, window: int) -> float:
    """How many windows' worth of distinct samples overlapping windows cover."""
    return float(np.minimum(np.diff(starts), window).sum() / window + min(1, len(starts)))
