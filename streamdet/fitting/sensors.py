"""Learning what sound sensors do, so that a stuck, clipped, repeating or faint one can be told from them."""

import itertools
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.arrays import Floats, Integers
from streamdet.engine.sensors import MISSING_SHARE
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings, baseline_of
from streamdet.fitting.describing import probed_samples, samples_of
from streamdet.fitting.options import Options
from streamdet.fitting.rounding import rounded
from streamdet.spec import Faint, SensorLimits, Spec

PROCESS_RATE = 2.0  # Hz: no machine turns so slowly that this would sample its vibration
_DIGESTED = 31  # the changes of value that the detector's digest stands for

Runs = tuple[Floats, Integers]


def _runs(line: Floats) -> Runs:
    """The value and the length of each run of equal samples. A missing sample ends none."""
    if np.isnan(line).any():
        line = line[~np.isnan(line)]
    changes = np.ones(len(line) + 1, bool)
    np.not_equal(line[1:], line[:-1], out=changes[1:-1])
    if changes.all():
        return line, np.ones(len(line), np.int64)
    edges = changes.nonzero()[0]
    return line[edges[:-1]], edges[1:] - edges[:-1]


def _rests(runs: Runs) -> list[float]:
    """The lowest and the highest value, each if the channel stays there far longer than anywhere between."""
    values, lengths = runs
    if not len(values):
        return [np.nan, np.nan]
    low, high = values.min(), values.max()
    between = lengths[(low < values) & (values < high)].max(initial=0)
    return [end if lengths[values == end].max() > 2 * between else np.nan for end in (low, high)]


def _stuck_after(runs: Runs, rests: Floats, count: int, window: int) -> int:
    """Zero for a channel that only rests or holds its values, as a setpoint does: it may do so for ever."""
    values, lengths = runs
    moving = lengths if np.isnan(rests).all() else lengths[(values != rests[0]) & (values != rests[1])]
    longest = int(moving.max(initial=0))
    if not 0 < longest <= max(1, constants.BRIEF * count):
        return 0
    return max(constants.STUCK_FACTOR * longest, window // 2)


def _clipped_from(windows: Floats, rests: Floats) -> Floats:
    ends = (reduce(windows, axis=1, keepdims=True) for reduce in (np.fmin.reduce, np.fmax.reduce))
    moving = (np.where((end == rests[0]) | (end == rests[1]), np.nan, end) for end in ends)
    most = np.logical_or(*(windows == end for end in moving)).sum(axis=1).max(axis=0, initial=0)
    least = max(MISSING_SHARE * windows.shape[1], constants.STUCK_FACTOR)
    limits: Floats = np.maximum(least, 2.0 * most + 2)
    return limits


def _never_repeats(line: Floats) -> bool:
    """Whether the channel is rich enough in values, and no stretch of them comes twice."""
    values = _runs(line[: constants.PROBED_VALUES])[0]
    if len(values) < 2 * _DIGESTED or len(np.unique(values)) < constants.DISTINCT:
        return False
    digests = np.convolve(values - values[0], np.sin(np.arange(1, _DIGESTED + 1) ** 2), "valid")
    return len(np.unique(digests)) == len(digests)


def _sensor_limits(
    data: Recordings, steps: tuple[float, ...], window: int, known: SensorLimits | None = None
) -> SensorLimits:
    """The limits that `data` keeps to, and whatever the `known` ones were learnt from."""
    samples = data.kept()
    most = max(8, 8 * constants.PROBED_VALUES // (window * samples.shape[1]))
    windows = samples_of(data, data.starts(window, window, most), window)
    rests, stuck_after = np.empty((2, samples.shape[1])), np.empty((1 + len(steps), samples.shape[1]))
    for c, line in enumerate(samples.T):
        runs = _runs(line)
        rests[:, c] = _rests(runs)
        if known:
            rests[:, c] = np.where(np.isnan(known.rests[:, c]), rests[:, c], known.rests[:, c])
        each = itertools.chain([runs], (_runs(rounded(line, step)) for step in steps))
        stuck_after[:, c] = [_stuck_after(own, rests[:, c], len(line), window) for own in each]
    clipped_from = np.array(
        [_clipped_from(rounded(windows, step) if step else windows, rests) for step in (0, *steps)]
    )
    never_repeats = np.array([_never_repeats(line) for line in samples.T], float)
    if known:
        stuck_after = np.maximum(stuck_after, known.stuck_after) * (stuck_after * known.stuck_after > 0)
        clipped_from, never_repeats = np.maximum(clipped_from, known.clipped_from), known.never_repeats
    return SensorLimits(
        stuck_after=stuck_after, clipped_from=clipped_from, rests=rests, never_repeats=never_repeats
    )


def frozen_after(data: Recordings, steps: tuple[float, ...], window: int) -> int | None:
    """A whole window, and clearly longer than all channels ever stood still together, however rounded."""
    samples, varying = data.kept(), data.varying()
    if not len(varying):
        return None
    moved = np.zeros(len(samples) + 1, bool)
    moved[np.r_[0, np.cumsum(data.lengths)]] = True
    for channel in varying:
        if moved.all():
            break
        present = np.flatnonzero(~np.isnan(samples[:, channel]))
        line = rounded(samples[present, channel], steps[-1]) if steps else samples[present, channel]
        moved[present[1:][np.diff(line) != 0]] = True
    longest = int(np.diff(np.flatnonzero(moved)).max())
    return max(window, min(constants.STUCK_FACTOR * longest, 2 * longest + constants.STUCK_FACTOR + window))


def _faint_after(line: Floats, rest: float, reach: float, window: int) -> int:
    """Clearly more samples than were ever near `rest`, but not at it, between two of the usual size."""
    apart = abs(line - rest)
    longest = np.bincount(np.cumsum(apart > reach), (apart > 0) & (apart <= reach)).max()
    return int(max(constants.FAR * longest, constants.STUCK_FACTOR, window))


def _faint_limits(data: Recordings, window: int) -> tuple[Faint, ...]:
    """For each channel that often rests at, or next to, its lowest value."""
    found, (lows, highs) = [], data.extremes()
    for channel, line in enumerate(data.kept().T):
        reach = constants.PRECISION * (highs[channel] - lows[channel])
        values, counts = np.unique(line[line < lows[channel] + reach], return_counts=True)
        if counts.max(initial=0) > constants.BRIEF * len(line):
            rest = float(values[counts.argmax()])
            found.append(Faint(channel, rest, reach, _faint_after(line, rest, reach, window)))
    return tuple(found)


def _vibrating(data: Recordings, options: Options) -> tuple[int, ...]:
    """The channels that swing within a window, more than their level moves."""
    length = max(4, options.window)
    samples = probed_samples(data, data.starts(length, length, constants.MOST_WINDOWS), length)
    if not len(samples) or (options.rate or np.inf) <= PROCESS_RATE:
        return ()
    early, late = (averages.mean(half, 1) for half in np.array_split(samples, 2, axis=1))
    moves = np.maximum(
        averages.usual_mean((late - early) ** 2), constants.PRECISION * averages.variance(early, 0)
    )
    return tuple(np.flatnonzero(averages.usual_mean(averages.variance(samples, 1)) > moves).tolist())


def _extremes(tables: list[Floats]) -> tuple[float, ...]:
    """Each channel's lowest value in any of these, and then its highest. Incidents count too."""
    low, high = (reduce([reduce(each) for each in tables]) for reduce in (np.fmin.reduce, np.fmax.reduce))
    return (*low.tolist(), *high.tolist())


def sensor_checks(classes: list[Recordings], steps: tuple[float, ...], options: Options) -> dict[str, Any]:
    """The fields of a `Spec` that describe the baseline's channels."""
    baseline = baseline_of(classes)
    return {
        "steps": steps,
        "extremes": _extremes([each.samples for each in classes if each.normal]),
        "vibrating": _vibrating(baseline, options),
        "frozen_after": frozen_after(baseline, steps, options.window),
        "sensors": _sensor_limits(baseline, steps, options.window),
        "faint": _faint_limits(baseline, options.window),
    }


def widened_checks(spec: Spec, data: Recordings) -> Spec:
    """`spec`, with checks that `data` passes too."""
    still = frozen_after(data, spec.steps, spec.window) or 2 * len(data.samples)
    return replace(
        spec,
        extremes=spec.extremes and _extremes([np.reshape(spec.extremes, (2, -1)), data.samples]),
        frozen_after=spec.frozen_after and max(spec.frozen_after, still),
        sensors=spec.sensors and _sensor_limits(data, spec.steps, spec.window, spec.sensors),
        faint=tuple(
            each
            for each in spec.faint
            if _faint_after(data.samples[:, each.channel], each.rest, each.reach, 0) <= each.after
        ),
    )
