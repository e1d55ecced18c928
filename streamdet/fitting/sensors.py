"""Learning what sound sensors do, so that a stuck, clipped or repeating one can be told from them."""

import itertools

import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting import constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import samples_of
from streamdet.fitting.rounding import rounded
from streamdet.spec import SensorLimits

_DIGESTED = 31  # the changes of value that the detector's digest stands for
_MULTIPLIER = 0x9E3779B97F4A7C15  # odd, so it has an inverse modulo 2⁶⁴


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
    if not 0 < longest <= max(1, count / constants.STRETCHES):
        return 0
    return max(constants.STUCK_FACTOR * longest, constants.LEAST_RUN, window // 2)


def _clipped_from(windows: Floats, rests: Floats) -> Floats:
    ends = (reduce(windows, axis=1, keepdims=True) for reduce in (np.fmin.reduce, np.fmax.reduce))
    moving = (np.where((end == rests[0]) | (end == rests[1]), np.nan, end) for end in ends)
    most = np.logical_or(*(windows == end for end in moving)).sum(axis=1).max(axis=0, initial=0)
    least = max(constants.RAIL_SHARE * windows.shape[1], constants.LEAST_RUN)
    limits: Floats = np.maximum(least, 2.0 * most + 2)
    return limits


def _distinct(values: np.ndarray) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _never_repeats(line: Floats) -> bool:
    """Whether the channel is rich enough in values, and no stretch of them comes twice."""
    values = _runs(line[: constants.PROBED_VALUES])[0]
    if len(values) < 2 * _DIGESTED or (distinct := _distinct(values)) < constants.DISTINCT:
        return False
    if len(values) - distinct < _DIGESTED:  # Too few values come twice to make up such a stretch.
        return True
    powers, inverses = (
        np.cumprod(np.full(len(values), factor, np.uint64))
        for factor in (_MULTIPLIER, pow(_MULTIPLIER, -1, 2**64))
    )
    bits = values.view(np.uint64)
    sums = np.cumsum((bits ^ bits >> np.uint64(32)) * powers)
    digests = (sums[_DIGESTED:] - sums[:-_DIGESTED]) * inverses[:-_DIGESTED]
    return _distinct(digests) == len(digests)


def sensor_limits(
    data: Recordings, steps: tuple[float, ...], window: int, known: SensorLimits | None = None
) -> SensorLimits:
    """The limits that `data` keeps to, and whatever the `known` ones were learnt from."""
    samples = data.kept()
    windows = samples_of(
        data,
        data.starts(window, window, max(8, 8 * constants.PROBED_VALUES // (window * samples.shape[1]))),
        window,
    )
    rests, stuck_after = np.empty((2, samples.shape[1])), np.empty((1 + len(steps), samples.shape[1]))
    for c, line in enumerate(samples.T):
        runs = _runs(line)
        rests[:, c] = (
            np.where(np.isnan(known.rests[:, c]), _rests(runs), known.rests[:, c]) if known else _rests(runs)
        )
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


def frozen_after(data: Recordings, varying: tuple[int, ...], steps: tuple[float, ...], window: int) -> int:
    """A whole window, and clearly longer than all channels ever stood still together, however rounded."""
    samples = data.kept()
    moved = np.zeros(len(samples) + 1, bool)
    moved[np.r_[0, np.cumsum(data.lengths)]] = True
    for channel in varying:
        if moved.all():
            break
        present = np.flatnonzero(~np.isnan(samples[:, channel]))
        line = rounded(samples[present, channel], steps[-1]) if steps else samples[present, channel]
        moved[present[1:][np.diff(line) != 0]] = True
    longest = int(np.diff(np.flatnonzero(moved)).max())
    return max(
        window,
        min(constants.STUCK_FACTOR * longest, 2 * longest + constants.LEAST_RUN + window),
        constants.LEAST_RUN,
    )
