"""Learning what sound sensors do, so that a stuck, clipped, repeating or faint one can be told from them."""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamdet.common.arrays import Floats
from streamdet.common.series import runs_of
from streamdet.engine.sensors import MISSING_SHARE
from streamdet.engine.spec import Faint, SensorLimits, Spec
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings, baseline_of
from streamdet.fitting.describing import probed_samples, samples_of
from streamdet.fitting.options import Options
from streamdet.fitting.rounding import rounded

PROCESS_RATE = 2.0  # Hz: no machine turns so slowly that this would sample its vibration
_DIGESTED = 31  # the changes of value that the detector's digest stands for


def _present(line: Floats) -> Floats:
    """A missing sample ends no run."""
    return line[~np.isnan(line)] if np.isnan(line).any() else line


def _longest_run(line: Floats, counts: NDArray[np.bool_]) -> int:
    """Of equal samples, among those that `counts` marks."""
    repeats = runs_of(counts[1:] & (line[1:] == line[:-1]))
    return int(counts.any() + np.diff(repeats).max(initial=0))


def _rests(line: Floats) -> list[float]:
    """The lowest and the highest value, each if the channel stays there far longer than anywhere between."""
    if not len(line):
        return [np.nan, np.nan]
    low, high = line.min(), line.max()
    between = _longest_run(line, (low < line) & (line < high))
    return [end if _longest_run(line, line == end) > 2 * between else np.nan for end in (low, high)]


def _longest_runs(line: Floats, rests: Floats, steps: tuple[float, ...]) -> list[int]:
    """Of equal samples that are not at rest: as they are, and then under each rounding."""

    def longest(values: Floats) -> int:
        return _longest_run(values, (values != rests[0]) & (values != rests[1]))

    return [longest(line), *(longest(rounded(line, step)) for step in steps)]


def _clipped_from(windows: Floats, rests: Floats) -> Floats:
    """By channel, clearly more samples than any window had at its own extremes, rests aside."""
    ends = (reduce(windows, axis=1, keepdims=True) for reduce in (np.fmin.reduce, np.fmax.reduce))
    moving = (np.where((end == rests[0]) | (end == rests[1]), np.nan, end) for end in ends)
    most = np.logical_or(*(windows == end for end in moving)).sum(axis=1).max(axis=0, initial=0)
    least = max(MISSING_SHARE * windows.shape[1], constants.STUCK_FACTOR)
    return np.asarray(np.maximum(least, 2.0 * most + 2))


def _repeats(line: Floats) -> bool | None:
    """Whether a stretch of values comes twice; None if the channel is too poor in values to tell."""
    values = _present(line[: constants.PROBED_VALUES])
    values = np.append(values[:1], values[1:][values[1:] != values[:-1]])
    if len(values) < 2 * _DIGESTED:
        return None
    digests = np.convolve(values - values[0], np.sin(np.arange(1, _DIGESTED + 1) ** 2), "valid")
    if len(np.unique(digests)) < len(digests):
        return True
    return False if len(np.unique(values)) >= constants.DISTINCT else None


def _clipping_limits(data: Recordings, rests: Floats, steps: tuple[float, ...], window: int) -> Floats:
    most = max(8, 8 * constants.PROBED_VALUES // (window * data.samples.shape[1]))
    windows = samples_of(data, data.starts(window, window, most), window)
    each = (rounded(windows, step) if step else windows for step in (0, *steps))
    return np.array([_clipped_from(samples, rests) for samples in each])


def _sensor_limits(data: Recordings, steps: tuple[float, ...], window: int) -> SensorLimits:
    samples = data.kept()
    rests, longest = np.empty((2, samples.shape[1])), np.empty((1 + len(steps), samples.shape[1]))
    for c, line in enumerate(map(_present, samples.T)):
        rests[:, c] = _rests(line)
        longest[:, c] = _longest_runs(line, rests[:, c], steps)
    # A channel that only rests or holds its values, as a setpoint does, may do so for ever.
    is_checked = (longest > 0) & (longest <= max(1, constants.BRIEF * len(samples)))
    return SensorLimits(
        stuck_after=np.maximum(constants.STUCK_FACTOR * longest, window // 2) * is_checked,
        clipped_from=_clipping_limits(data, rests, steps, window),
        rests=rests,
        never_repeats=np.array([_repeats(line) is False for line in samples.T], float),
    )


def _widened_limits(known: SensorLimits, data: Recordings, spec: Spec, is_sound: bool) -> SensorLimits:
    """A short lesson must not switch a check off by chance, so it may rest only at one of the extremes."""
    rests, longest = known.rests.copy(), np.empty(known.stuck_after.shape)
    extremes, lines = np.reshape(spec.extremes, (2, -1)), data.kept().T
    for c, line in enumerate(map(_present, lines)):
        own = np.array(_rests(line))
        rests[:, c] = np.where(np.isnan(rests[:, c]) & (own == extremes[:, c]), own, rests[:, c])
        longest[:, c] = _longest_runs(line, rests[:, c], spec.steps)
    return replace(
        known,
        stuck_after=np.maximum(known.stuck_after, constants.STUCK_FACTOR * longest) * (known.stuck_after > 0),
        clipped_from=np.maximum(known.clipped_from, _clipping_limits(data, rests, spec.steps, spec.window)),
        rests=rests,
        never_repeats=known.never_repeats * [not (is_sound and _repeats(line)) for line in lines],
    )


def frozen_after(data: Recordings, steps: tuple[float, ...], window: int) -> int | None:
    """At least a window, and clearly longer than all channels ever stood still together, however rounded."""
    samples, varying = data.kept(), data.varying()
    if not len(varying):
        return None
    moved = np.zeros(len(samples) + 1, bool)
    moved[np.r_[0, np.cumsum(data.lengths)]] = True
    for channel in varying:
        if moved.all():
            break
        is_present, line = ~np.isnan(samples[:, channel]), _present(samples[:, channel])
        line = rounded(line, steps[-1]) if steps else line
        moved[:-1][is_present] |= np.append(False, line[1:] != line[:-1])
    longest = 1 + _longest_run(moved, ~moved)
    return max(window, min(constants.STUCK_FACTOR * longest, 2 * longest + constants.STUCK_FACTOR + window))


def _faint_after(line: Floats, rest: float, reach: float, window: int) -> int:
    """Clearly more samples than were ever within `reach` of `rest`, but not at it, without leaving."""
    apart = abs(line - rest)
    longest = np.bincount(np.cumsum(apart > reach), (apart > 0) & (apart <= reach)).max()
    return int(max(constants.FAR * longest, constants.STUCK_FACTOR, window))


def _faint_limits(data: Recordings, window: int) -> tuple[Faint, ...]:
    """For each channel that often rests at, or next to, its lowest value."""
    found, (lows, highs) = [], data.extremes
    for channel, line in enumerate(data.kept().T):
        reach = constants.PRECISION * (highs[channel] - lows[channel])
        values, counts = np.unique(line[line < lows[channel] + reach], return_counts=True)
        if counts.max(initial=0) > constants.BRIEF * len(line):
            rest = float(values[counts.argmax()])
            found.append(Faint(channel, rest, reach, _faint_after(line, rest, reach, window)))
    return tuple(found)


def vibrating_channels(data: Recordings, options: Options) -> tuple[int, ...]:
    """The channels that swing within a window, more than their level moves."""
    length = max(4, options.window)
    samples = probed_samples(data, data.starts(length, length, constants.MOST_WINDOWS), length)
    if not len(samples) or (options.rate or np.inf) <= PROCESS_RATE:
        return ()
    early, late = (averages.mean(half, 1) for half in np.array_split(samples, 2, axis=1))
    within, between = averages.usual_mean((late - early) ** 2), averages.variance(early, 0)
    moves = np.maximum(within, constants.PRECISION * between)
    return tuple(np.flatnonzero(averages.usual_mean(averages.variance(samples, 1)) > moves).tolist())


def _extremes(tables: list[Floats]) -> tuple[float, ...]:
    """Each channel's lowest value in any of these, and then its highest. Incidents count too."""
    low, high = (reduce([reduce(each) for each in tables]) for reduce in (np.fmin.reduce, np.fmax.reduce))
    return (*low.tolist(), *high.tolist())


def sensor_checks(classes: list[Recordings], steps: tuple[float, ...], options: Options) -> dict[str, Any]:
    """The fields of a `Spec` that describe the baseline's channels."""
    baseline, response = baseline_of([each.recorded for each in classes]), classes[0].response
    # An input may lie anywhere, and so may an output that follows it there.
    may_linger = (*response.inputs, *response.explained) if response else ()
    faint = _faint_limits(baseline, options.window)
    return {
        "steps": steps,
        "extremes": _extremes([each.recorded.samples for each in classes if each.normal]),
        "vibrating": response.vibrating if response else vibrating_channels(baseline, options),
        "frozen_after": frozen_after(baseline, steps, options.window),
        "sensors": _sensor_limits(baseline, steps, options.window),
        "faint": tuple(each for each in faint if each.channel not in may_linger),
    }


def widened_extremes(spec: Spec, values: Floats) -> Spec:
    """`spec`, with extremes that hold these values, which are anything × channels."""
    return replace(spec, extremes=spec.extremes and _extremes([np.reshape(spec.extremes, (2, -1)), values]))


def widened_checks(spec: Spec, data: Recordings, is_sound: bool) -> Spec:
    """`spec`, with checks that `data` passes too. Samples that come again pass only if it `is_sound`."""
    still = frozen_after(data, spec.steps, spec.window) or 2 * len(data.samples)
    spec = widened_extremes(spec, data.samples)
    return replace(
        spec,
        frozen_after=spec.frozen_after and max(spec.frozen_after, still),
        sensors=spec.sensors and _widened_limits(spec.sensors, data, spec, is_sound),
        faint=tuple(
            each
            for each in spec.faint
            if _faint_after(data.samples[:, each.channel], each.rest, each.reach, 0) <= each.after
        ),
    )
