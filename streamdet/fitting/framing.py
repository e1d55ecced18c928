"""Choosing how each feature cuts up and scales the signal. All classes and balls share the result."""

import functools
import math

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.describer import Describer
from streamdet.engine.spec import Frames, first_columns
from streamdet.errors import FitError
from streamdet.features import Feature, feature_named
from streamdet.features.cycle import DURATION, OF_CHANNELS
from streamdet.features.level import LEVEL
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Columns, samples_of
from streamdet.fitting.options import Options


class _Channels(msgspec.Struct, frozen=True):
    """What is known of each channel, for frames of one span."""

    offset: Floats
    deviation: Floats
    predictor: Floats
    slow: np.ndarray  # it moves between frames far more than within them


def _grid(feature: Feature, span: int, window: int, hop: int) -> tuple[int, int]:
    """(period, count): frames repeat with the hop, so that every window is cut up alike."""
    if not feature.summary or span == window:
        return (1, 1)
    gaps = constants.FRAMES_PER_WINDOW - 1
    if hop >= window:
        return window - span, min(gaps, window - span)
    stride = (window - span) / gaps
    if hop >= stride:
        return hop, min(hop, round(hop / stride))
    return hop * math.ceil((window - span) / (hop * (constants.MOST_FRAMES - 1))), 1


def _groups(feature: Feature, channels: Integers) -> list[Integers]:
    """Neighbouring channels share a frame, in threes where they may be the axes of several sensors."""
    size = feature.group or len(channels)
    if feature.group == 4 and len(channels) % 3 == 0:
        size = 3
    return np.array_split(channels, math.ceil(len(channels) / size)) if len(channels) else []


def _channel_groups(
    feature: Feature, every: Integers, varying: Integers, models: _Channels, watched: bool
) -> list[Integers]:
    """The channels of each of the feature's frames, from `every` one that is judged.

    A constant channel, and a slow one such as a speed beside vibration, has no spectrum or shape worth the
    name. It gets only the features that see it wake, in frames of its own, if any of those are `watched`.
    """
    if not feature.summary or feature.learn:
        return _groups(feature, varying if feature.learn else every)
    fast = varying[~models.slow[varying]]
    others = (
        (np.setdiff1d(varying, fast), np.setdiff1d(every, varying)) if feature.wakes or not watched else ()
    )
    return [group for channels in (fast, *others) for group in _groups(feature, channels)]


def _float_error(value: float) -> float:
    """How far a constant channel may seem to move when its samples arrive in another float type."""
    single = np.float32(min(abs(value), 1e38))
    apart = max(abs(abs(value) - float(single)), abs(float(str(single)) - float(single)))
    return apart + 1e-14 * abs(value) + 1e-20


def _predictors(frames: Floats, order: int) -> Floats:
    """Yule-Walker weights from channels × mean-free frames; the ridge keeps them tame for a pure tone."""
    lags, length = np.arange(order + 1), frames.shape[2]
    covariance = np.array(
        [np.einsum("cft,cft->c", frames[..., lag:], frames[..., : length - lag]) for lag in lags]
    ).T
    ridge = (1e-6 * covariance[:, :1, None] + 1e-300) * np.eye(order)
    matrices = covariance[:, abs(lags[:-1, None] - lags[:-1])] + ridge
    return np.asarray(np.linalg.solve(matrices, covariance[:, 1:, None])[..., 0], np.float64)


def _levels(data: Recordings) -> Floats:
    """Each channel's median, its deviation, and the usual gap between two of its values."""
    found = []
    for line in data.kept().T:
        present = line[~np.isnan(line)]
        step = 1 + len(present) // constants.PROBED_VALUES
        ordered = np.sort(present[::step]) if len(present) else np.zeros(1)
        offset = float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
        gaps = np.diff(ordered)
        is_constant = (present == offset).all()
        deviation = _float_error(offset) / averages.LEAST_SIZE if is_constant else (present - offset).std()
        found.append((offset, deviation, np.median(gaps[gaps > 0]) if gaps.any() else 0.0))
    return np.array(found).T


def _channel_models(
    data: Recordings, varying: Integers, offset: Floats, deviation: Floats, span: int, within_frames: bool
) -> _Channels:
    order, length = min(constants.PREDICTOR_ORDER, span // 3), max(4, span)
    starts = data.starts(length, length, max(8, constants.PROBED_VALUES // length))
    places = starts[:, None] + np.arange(length)
    predictor, within = np.zeros((len(offset), order)), deviation.copy()
    step = max(1, constants.PROBED_VALUES // max(1, places.size))
    for first in range(0, len(varying) if len(starts) else 0, step):
        channels = varying[first : first + step]
        frames = np.array([data.samples[:, c].take(places) - offset[c] for c in channels])
        frames -= frames.mean(axis=2, keepdims=True)  # A frame that lacks a sample is now NaN throughout.
        squares = np.einsum("cft,cft->fc", frames, frames) / length
        frames[np.isnan(squares).T] = 0.0
        predictor[channels] = _predictors(frames / deviation[channels, None, None], order)
        if within_frames:
            usual = averages.usual_mean(squares)
            within[channels] = np.where(usual > 0, np.sqrt(usual), deviation[channels])
    slow = within**2 < constants.PRECISION * deviation**2
    if data.response:  # The pattern of a process value's residuals tells of how its inputs moved.
        slow[list(data.response.driven)] = True
    return _Channels(offset, within, predictor, slow & bool(data.response or not slow[varying].all()))


def _frames(
    feature: Feature, channels: Integers, models: _Channels, table: Floats, options: Options
) -> Frames:
    span = feature.span(options.window)
    offset, deviation = models.offset[channels], models.deviation[channels]
    if feature.vector:
        offset, deviation = np.zeros(len(channels)), np.full(len(channels), deviation.max())
    period, count = _grid(feature, span, options.window, options.hop)
    return Frames(
        feature=feature.name,
        channels=tuple(channels.tolist()),
        span=span,
        period=period,
        count=count,
        offset=offset,
        gain=1 / deviation if options.scale == "auto" else np.ones(len(channels)),
        predictor=models.predictor[channels],
        floor=np.zeros(len(table) or len(feature.columns(len(channels), span))),
        table=table,
    )


def _scaled_frames(
    data: Recordings, channels: Integers, span: int, models: _Channels, options: Options
) -> Floats:
    """Complete frames × channels × samples to learn from. Short ones lose less to missing values."""
    length = min(span, 8)
    most = min(constants.PROBED_VALUES // 8, constants.WINDOW_VALUES // (4 * len(channels))) // length
    frames = samples_of(data, data.starts(length, length, most, np.random.default_rng(options.seed)), length)
    frames = frames[..., channels]
    frames -= models.offset[channels]
    if options.scale == "auto":
        frames /= models.deviation[channels]
    missing = np.isnan(frames).any(axis=(1, 2))
    return (frames[~missing] if missing.any() else frames).transpose(0, 2, 1)


def _with_floors(every: list[Frames], data: Recordings, gaps: Floats) -> list[Frames]:
    """For all the `Frames` of one feature. Below its floor, the log of an energy would magnify mere noise.

    The floor is a small part of a quiet frame's energy, plus that of a flicker between neighbouring values.
    """
    span, found = every[0].span, []
    starts = data.starts(span, span, max(32, constants.PROBED_VALUES // (8 * span)))
    rows = Describer(every).rows(data.samples, starts)
    rows = rows if len(rows) else np.zeros((1, rows.shape[1]))
    quiet = np.maximum(averages.quantiles(rows, 0.25), constants.PRECISION**2 * averages.usual_mean(rows))
    floors = constants.PRECISION * np.where(quiet > 1e-10, quiet, constants.PRECISION)
    for each, floor in zip(every, np.split(floors, first_columns(every)[1:-1]), strict=True):
        own = np.array([each.channels.index(channels[0]) for channels in each.columns()])
        flicker = (gaps[list(each.channels)] * each.gain)[own] ** 2 / np.bincount(own)[own]
        if data.response and each.variances().any():
            # Steady inputs leave less unexplained than lively ones, and that is no change in the machine.
            is_process = np.isin(each.channels, data.response.driven)
            flicker = np.maximum(flicker, (constants.FAR * is_process * each.gain**2)[own])
        found.append(msgspec.structs.replace(each, floor=floor + flicker))
    return found


def cycle_columns(data: Recordings, options: Options) -> Columns:
    """A `Frames` for each feature and channel, and last that of the length. The samples are profiles."""
    offsets, deviations, gaps = _levels(data)
    # A length is scaled to a hundredth of itself, so that one which never varied has a sensible unit too.
    deviations[-1] = np.hypot(deviations[-1], constants.PRECISION * offsets[-1])
    models, chosen = _Channels(offsets, deviations, np.empty((len(offsets), 0)), np.empty(0)), []
    *channels, length = np.arange(len(offsets))[:, None]
    for feature in OF_CHANNELS:
        own = [_frames(feature, each, models, np.empty(0), options) for each in channels]
        chosen += _with_floors(own, data, gaps) if feature.energies else own
    return Columns([*chosen, _frames(DURATION, length, models, np.empty(0), options)], options.window)


def columns_of(data: Recordings, options: Options, with_inputs: bool = False) -> Columns:
    """One `Frames` for each feature and group of channels.

    The levels of the inputs may follow, so that the nearest ball is one of like conditions.
    """
    features, varying = [feature_named(name) for name in options.features], data.varying()
    offsets, deviations, gaps = _levels(data)
    models_for = functools.cache(functools.partial(_channel_models, data, varying, offsets, deviations))
    every = np.array(data.response.outputs) if data.response else np.arange(len(offsets))
    inputs, varying = np.setdiff1d(varying, every), np.intersect1d(varying, every)
    learnt: dict[object, tuple[Integers, Floats]] = {}
    chosen = []
    for feature in features:
        span, own = feature.span(options.window), []
        models = models_for(span, feature.summary)
        for channels in _channel_groups(
            feature, every, varying, models, any(each.wakes for each in features)
        ):
            table = np.empty(0)
            if feature.learn:
                if (key := (feature.learn, span)) not in learnt:
                    examples = _scaled_frames(data, channels, span, models, options)
                    learnt[key] = feature.learn(examples) if len(examples) else (channels[:0], table)
                first, table = learnt[key]
                channels = np.r_[channels[first], np.delete(channels, first)]
            if len(table) if feature.learn else feature.columns(len(channels), span):
                own.append(_frames(feature, channels, models, table, options))
        chosen += _with_floors(own, data, gaps) if own and feature.energies else own
    if not chosen:
        raise FitError(f"the features {', '.join(options.features)} need more channels, or related ones")
    if with_inputs and len(inputs) and data.response and data.response.vibrating:
        chosen.append(
            _frames(LEVEL, inputs, models_for(LEVEL.span(options.window), True), np.empty(0), options)
        )
    return Columns(chosen, options.window, data.response)
