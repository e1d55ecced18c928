"""How far a healthy signal may move beyond what its baseline covers. The balls are widened by that."""

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Columns, Windows, samples_of, spread_evenly

_MEDIAN_STEP = 1.048  # turns the median step between two draws of normal noise into its deviation
_MOST_MEMORY = 0.95  # a correlation that no recording of twenty stretches can tell from 1
_TINY = 1e-300


class Signal(msgspec.Struct, frozen=True):
    """Each channel within a typical window, in the sensor's units."""

    level: Floats
    variance: Floats
    roughness: Floats  # half the mean square of its steps, which for white noise is its variance


class Drift(msgspec.Struct, frozen=True):
    shifts: Floats  # windows × columns: they move each window to the middle of the path that is expected
    allowance: Floats  # by column, to be added in quadrature to the balls' spread


class Variety(msgspec.Struct, frozen=True):
    """What a class shows only across its regimes."""

    turned: Floats  # by channel: how widely an accelerometer's axes were turned, or zero
    room: Floats  # by column: for a slow channel, such as a speed, that is on its way between two values


def typical_signal(data: Recordings, starts: Integers, window: int) -> Signal:
    """Even a window of one sample is taken with a few of its neighbours."""
    length = min(max(window, 4), len(data.samples))
    most = max(8, 4 * constants.PROBED_VALUES // (length * data.samples.shape[1]))
    starts = np.minimum(starts[spread_evenly(len(starts), most)], len(data.samples) - length)
    samples = samples_of(data, starts, length)
    each = (
        averages.mean(samples, 1),
        averages.variance(samples, 1),
        averages.mean(np.diff(samples, axis=1) ** 2, 1) / 2,
    )
    filled = (np.where(np.isnan(values), np.nan_to_num(averages.mean(values, 0)), values) for values in each)
    return Signal(*(averages.quantiles(values, 0.5) for values in filled))


def _turning(data: Recordings, windows: Windows) -> Floats:
    """For each axis of an accelerometer that was turned during the recording, how widely; else zero.

    Such a sensor shows gravity in several directions, and its next posture will be a new one again.
    """
    width = data.samples.shape[1]
    starts = windows.starts[spread_evenly(len(windows.starts), 256)]
    means = np.array([averages.mean(data.samples[start : start + windows.length], 0) for start in starts])
    spreads = np.zeros(width)
    if width >= 3:
        # Any three neighbouring channels may be the axes of one sensor.
        axes = np.lib.stride_tricks.sliding_window_view(means, 3, axis=1)
        lengths, spread = np.linalg.norm(axes, axis=2), np.sqrt(axes.var(axis=0).sum(axis=1))
        gravity = averages.quantiles(lengths, 0.5)
        turned = np.isclose(gravity[:, None], constants.GRAVITY, rtol=0.25).any(axis=1)
        for first in np.flatnonzero(turned & (spread > np.maximum(0.2 * gravity, 3 * lengths.std(axis=0)))):
            spreads[first : first + 3] = spread[first]
    return spreads


def find_variety(data: Recordings, windows: Windows, columns: Columns) -> Variety:
    deviations = windows.means.std(axis=0)
    slow = columns.channel[columns.own_level & columns.summary & (deviations * constants.SLOW > 1)]
    shares = np.isin(columns.channel, slow) * (columns.energies + constants.SLOW_LEVEL * columns.own_level)
    return Variety(_turning(data, windows), deviations * shares)


def _line(points: Floats, when: Floats, worth: float) -> tuple[Floats, Floats, Floats]:
    """Each column's slope, its t-statistic and the variance that it leaves, all in units of noise."""
    when = when - when.mean()
    slope = when @ points / (when @ when)
    left = (points - np.outer(when, slope)).var(axis=0) + _TINY
    memory = np.clip(1 - 1 / left, 0, _MOST_MEMORY)  # What the steps do not show must persist across them.
    return (
        slope,
        slope * np.sqrt(when.var() * worth / np.maximum(left, 1) * (1 - memory) / (1 + memory)),
        left,
    )


def steady_trend(points: Floats, when: Floats, worth: float, columns: Columns) -> Floats:
    """Each column's change over the regime, where both halves show the same trend. A step is no trend."""
    if worth < 2 * constants.LEAST_WINDOWS:
        return np.zeros(points.shape[1])
    early, late = (
        _line(points[half], when[half], worth / 2)[1] for half in np.array_split(np.arange(len(when)), 2)
    )
    if early @ late < constants.TREND_EVIDENCE * np.sqrt(len(early)):
        return np.zeros(points.shape[1])
    slope, statistic, left = _line(points, when, worth)
    steady = left < constants.STEADY
    # Slopes too weak to count one by one may still be clear together, in their view.
    evidence = statistic**2 * steady
    evidence = np.maximum(evidence, columns.by_column(columns.by_view(evidence) / columns.sizes, 0.0))
    trend: Floats = slope * steady * (1 - 1 / np.maximum(1, evidence))
    return trend


def _memory(windows: Windows, levels: Floats, stretches: int) -> tuple[Floats, Floats, Floats]:
    """Across one of so many stretches: each level's correlation, its excess over chance, and its usual step.

    That is a median, which ignores the jumps between setpoints.
    """
    clock = windows.clock
    later = np.searchsorted(clock, clock + max(windows.length, (clock[-1] + windows.length) // stretches))
    steps = abs(levels[later[later < len(clock)]] - levels[later < len(clock)])
    if not steps.size:
        steps = np.zeros_like(levels)
    memory = np.clip(1 - (steps**2).mean(axis=0) / (2 * levels.var(axis=0) + _TINY), 0, _MOST_MEMORY)
    return (
        memory,
        np.maximum(0, memory - constants.CHANCE) / (1 - constants.CHANCE),
        _MEDIAN_STEP * np.median(steps, axis=0),
    )


def _wander(windows: Windows, columns: Columns, signal: Signal, noise: Floats) -> Floats:
    """Room for levels. One that persists, such as a thermometer's, has shown only a little of its range."""
    if not columns.levels.any():
        return np.zeros(len(noise))
    levels = windows.means[:, columns.levels]
    memory, persistence, slow = _memory(windows, levels, constants.STRETCHES)
    # A level that swings to and fro, as with the days, has forgotten itself after twice as long.
    # Below, a power of this keeps a correlation that is barely beyond chance from blunting a level.
    lasting = _memory(windows, levels, constants.STRETCHES // 2)[1]

    own, channel, gain = (each[columns.levels] for each in (columns.own_level, columns.channel, columns.gain))
    variance, roughness = signal.variance[channel] * gain**2, signal.roughness[channel] * gain**2
    smoothness = np.where(own, np.clip(1 - roughness / (variance + slow**2 + _TINY), 0, 1), 1)
    wander = (
        constants.WANDER
        * (lasting**1.5 + constants.SWINGING * persistence)
        * smoothness
        * slow
        / (1 - memory)
    )
    swing = constants.SWING * own * np.sqrt(variance) * np.clip(1 - roughness / (variance + _TINY), 0, 1)
    # A machine in which any channel mainly wanders has not settled, and its other levels will move too.
    unsettled = (own * persistence * slow**2 / (slow**2 + np.maximum(variance, roughness) + _TINY)).max()
    room: Floats = constants.UNSETTLED * unsettled * noise * np.where(columns.levels, 1, 0.5)
    room[columns.levels] = np.sqrt(room[columns.levels] ** 2 + wander**2 + swing**2)
    return room


def find_drift(windows: Windows, columns: Columns, signal: Signal, noise: Floats, variety: Variety) -> Drift:
    """The drift of one regime."""
    turned = variety.turned
    when = (windows.clock + windows.length / 2) / (windows.clock[-1] + windows.length)
    trend = noise * steady_trend(windows.means / noise, when, windows.worth, columns)
    middle = (1 + constants.HORIZON) / 2
    # At rest, a sensor that gets turned may lie any way. At work, its tilt is part of the work.
    tilts = (
        constants.TURNED * turned * (np.sqrt(signal.variance[turned > 0].sum()) < constants.TURNED * turned)
    )
    room = tilts[columns.channel] * columns.gain * columns.levels + variety.room
    room = np.hypot(room, _wander(windows, columns, signal, noise))
    return Drift(np.outer(middle - when, trend), np.hypot(constants.CREEP * trend, room))
