"""Choosing how each feature cuts up and scales the signal. All classes and balls share the result."""

import math

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.engine.rows import rows_at
from streamdet.errors import FitError
from streamdet.features import Feature, feature_named
from streamdet.fitting import constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.options import Options
from streamdet.spec import Frames


class _Channel(msgspec.Struct, frozen=True):
    offset: float
    deviation: float
    predictor: Floats
    slow: bool = False  # it moves between frames far more than within them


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
    feature: Feature, varying: Integers, models: list[_Channel], watched: bool
) -> list[Integers]:
    """The channels of each of the feature's frames.

    A constant channel, and a slow one such as a speed beside vibration, has no spectrum or shape worth the
    name. It gets only the features that see it wake, in frames of its own, if any of those are `watched`.
    """
    every = np.arange(len(models))
    if not feature.summary or feature.learn:
        return _groups(feature, varying if feature.learn else every)
    fast = np.array([c for c in varying if not models[c].slow] or varying, np.int64)
    others = (
        (np.setdiff1d(varying, fast), np.setdiff1d(every, varying)) if feature.wakes or not watched else ()
    )
    return [group for channels in (fast, *others) for group in _groups(feature, channels)]


def _float_error(value: float) -> float:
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


def usual_mean(values: Floats) -> Floats:
    """The mean along the first axis, with the rare largest values cut down unless there are no others."""
    cut = np.minimum(values, np.quantile(values, constants.USUAL_STEPS, axis=0)).mean(axis=0)
    return np.asarray(np.where(cut > 0, cut, values.mean(axis=0)))


def _channel_models(data: Recordings, span: int, within_frames: bool) -> list[_Channel]:
    """Each channel's offset, its deviation and its predictor."""
    order, length = min(constants.PREDICTOR_ORDER, span // 3), max(4, span)
    starts = data.starts(length, length, max(8, constants.PROBED_VALUES // length))
    models = []
    for line, kept in zip(data.samples.T, data.kept().T, strict=True):
        present = kept[~np.isnan(kept)]
        offset = (
            float(np.median(present[:: 1 + len(present) // constants.PROBED_VALUES])) if len(present) else 0.0
        )
        if (present == offset).all():
            models.append(_Channel(offset, 100 * _float_error(offset), np.zeros(order)))
            continue
        frames = line[starts[:, None] + np.arange(length)] - offset
        frames = frames[~np.isnan(frames).any(axis=1)]
        frames -= frames.mean(axis=1, keepdims=True)
        deviation = float((present - offset).std())
        predictor = _predictor(frames / deviation, order) if order and len(frames) else np.zeros(order)
        within = (
            math.sqrt(usual_mean((frames**2).mean(axis=1))) if within_frames and frames.any() else deviation
        )
        models.append(_Channel(offset, within, predictor, within < constants.SLOW * deviation))
    return models


def _frames(
    feature: Feature, channels: Integers, models: list[_Channel], table: Floats, options: Options
) -> Frames:
    span = feature.span(options.window)
    offset, deviation, predictor = (
        np.array([getattr(models[c], name) for c in channels])
        for name in ("offset", "deviation", "predictor")
    )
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
        predictor=predictor,
        floor=np.zeros(len(table) or len(feature.columns(len(channels), span))),
        table=table,
    )


def _scaled_frames(
    data: Recordings, channels: Integers, span: int, models: list[_Channel], options: Options
) -> Floats:
    """Complete frames × channels × samples to learn from. Short ones lose less to missing values."""
    length = min(span, 8)
    most = min(constants.PROBED_VALUES // 8, constants.WINDOW_VALUES // (4 * len(channels))) // length
    frames = data.samples[data.starts(length, length, most, options.random)[:, None] + np.arange(length)]
    frames = frames[..., channels] - [models[c].offset for c in channels]
    blurred = 2 * np.nanmax(abs(frames), axis=(0, 1), initial=0) > constants.USUAL_STEP
    frames += blurred * constants.USUAL_STEP * options.random.uniform(-0.5, 0.5, frames.shape)
    if options.scale == "auto":
        frames /= [models[c].deviation for c in channels]
    complete: Floats = frames[~np.isnan(frames).any(axis=(1, 2))]
    return complete.transpose(0, 2, 1)


def _with_floors(frames: Frames, data: Recordings) -> Frames:
    starts = data.starts(frames.span, frames.span, max(32, constants.PROBED_VALUES // (8 * frames.span)))
    rows = rows_at(frames, data.samples, starts)
    rows = rows[~np.isnan(rows).any(axis=1)]
    if not rows.any():
        return msgspec.structs.replace(frames, floor=np.full(len(frames.floor), constants.ENERGY_FLOOR**2))
    quiet = np.maximum(np.quantile(rows, 0.25, axis=0), constants.ENERGY_FLOOR**2 * usual_mean(rows))
    return msgspec.structs.replace(frames, floor=np.maximum(constants.ENERGY_FLOOR * quiet, 1e-12))


def choose_frames(data: Recordings, options: Options) -> tuple[Frames, ...]:
    """One per feature and group of channels."""
    varying = data.varying()
    features = [feature_named(name) for name in options.features]
    watched = any(feature.wakes for feature in features)
    models: dict[tuple[int, bool], list[_Channel]] = {}
    learnt: dict[object, tuple[Integers, Floats]] = {}
    chosen = []
    for feature in features:
        key = span, _ = feature.span(options.window), feature.summary
        if key not in models:
            models[key] = _channel_models(data, *key)
        for channels in _channel_groups(feature, varying, models[key], watched):
            table = np.empty(0)
            if feature.learn:
                if (feature.learn, span) not in learnt:
                    examples = _scaled_frames(data, channels, span, models[key], options)
                    learnt[feature.learn, span] = (
                        feature.learn(examples) if len(examples) else (varying[:0], table)
                    )
                first, table = learnt[feature.learn, span]
                channels = np.r_[channels[first], np.delete(channels, first)]
            if len(table) if feature.learn else feature.columns(len(channels), span):
                frames = _frames(feature, channels, models[key], table, options)
                chosen.append(_with_floors(frames, data) if feature.energies else frames)
    if not chosen:
        raise FitError(f"the features {', '.join(options.features)} need more channels, or related ones")
    return tuple(chosen)
