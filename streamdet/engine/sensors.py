"""Taking samples in, and telling which channels' sensors are broken."""

import math
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import as_table, bits_of, each, how_many, indices, upto
from streamdet.engine.records import ANCHORS, Arrays
from streamdet.engine.response import calendar_of
from streamdet.methods.base import Record

# A channel's `fault` is a place in `decisions.REASONS`, counted from 1.
MISSING, FROZEN, UNKNOWN_SYMBOL, CLIPPED, REPEATING = range(1, 6)
# Clipped because the signal has outgrown the sensor. Clipping only hides part of that, so it is still judged.
OVERDRIVEN = 6
UNFAMILIAR = 7  # of a window, and never of a channel
MISSING_SHARE = 0.1  # of a channel's samples in a window, beyond which the channel is not judged
# A signal that is merely coarse also piles up on the values next to its extremes, by this share of the rest.
_COARSE = 0.25
_RECENT_WINDOWS = 4
_FIRST_INTERVAL = 64
_LONGEST_BUFFER = 2048  # samples, or else two windows: a longer stretch that comes again is a replay


@inlined
def _digested(digest: int, value: float) -> int:
    bits = bits_of(value)
    mixed = (bits >> 32 & 0x7FFFFFFF) * 1_597_334_677 + (bits & 0xFFFFFFFF) * 1_073_741_789
    return (digest << 2 ^ mixed) & 2**62 - 1


@jitable
def _meet_anchor(sensor: Record, window: int) -> None:
    changes = sensor["changes"]
    for k in range(ANCHORS):
        if sensor["anchors"][k] == sensor["digest"]:
            age = (changes - 1) % (_FIRST_INTERVAL << 2 * k) + 1
            if changes > sensor["met_last"] + 2 * sensor["period"]:
                if age > max(_LONGEST_BUFFER, 2 * window):
                    return
                sensor["met_from"], sensor["period"] = changes, age
            sensor["met_last"], sensor["period"] = changes, min(age, sensor["period"])
            return


@jitable
def _tend_anchors(sensor: Record, window: int) -> None:
    _meet_anchor(sensor, window)
    k = 0
    while k < ANCHORS and sensor["changes"] & (_FIRST_INTERVAL << 2 * k) - 1 == 0:
        sensor["anchors"][k] = sensor["digest"]
        k += 1


@inlined
def _sieve(sensor: Record) -> tuple[int, int]:
    """Two sets of 64 bits, which hold two parts of each anchor. Few other digests pass both."""
    first = second = 0
    for k in range(ANCHORS):
        anchor = int(sensor["anchors"][k])
        first, second = first | 1 << (anchor >> 32 & 63), second | 1 << (anchor >> 40 & 63)
    return first, second


@inlined
def _passes(digest: int, sieve: tuple[int, int]) -> bool:
    return bool(sieve[0] >> (digest >> 32 & 63) & sieve[1] >> (digest >> 40 & 63) & 1)


@jitable
def _digest(sensor: Record, values: Floats, window: int) -> None:
    """Take in values that each differ from the one before."""
    while len(values):
        digest, sieve, used = int(sensor["digest"]), _sieve(sensor), 0
        for t in upto(min(len(values), _FIRST_INTERVAL - sensor["changes"] % _FIRST_INTERVAL)):
            digest, used = _digested(digest, float(values[t])), t + 1
            if _passes(digest, sieve):
                break
        sensor["digest"], sensor["changes"], values = digest, sensor["changes"] + used, values[used:]
        _tend_anchors(sensor, window)


@inlined
def _always_changes(line: Floats, last: float) -> bool:
    """Whether each sample is a number that differs from the one before it."""
    later, changes = line[1:], 0
    for t in each(len(later)):
        changes += how_many((later[t] != line[t]) & (abs(later[t]) < math.inf))
    return changes == len(later) and line[0] != last and abs(line[0]) < math.inf


@inlined
def _follow(sensor: Record, line: Floats, position: int, changed: Floats) -> tuple[int, int, bool]:
    """Take in one channel's samples, in which infinity becomes NaN. Those that changed go to `changed`.

    Returns their number, the place of the last or −1, and whether any sample is missing.
    """
    last, run, count, changed_at, missing = float(sensor["last"]), int(sensor["run"]), 0, -1, False
    for t in upto(len(line)):
        value = float(line[t])
        if value == last:
            run, sensor["last_equal"] = run + 1, position + t + 1
        elif abs(value) < math.inf:
            last, run, changed_at = value, 1, t
            changed[count], count = value, count + 1
        else:
            line[t], missing = math.nan, True
    sensor["last"], sensor["run"] = last, run
    return count, changed_at, missing


@jitable
def _is_repeating(sensor: Record) -> bool:
    """From the third time that a stretch comes, until it has failed to come again."""
    lately = sensor["changes"] <= sensor["met_last"] + 2 * sensor["period"]
    return bool(lately and 0 < sensor["period"] <= sensor["met_last"] - sensor["met_from"])


@inlined
def _copy(source: Floats, target: Floats) -> None:
    """To the start of `target`, which may be an earlier part of the same line."""
    for t in each(len(source)):
        target[t] = source[t]


@inlined
def _date(rule: Record, state: Record, samples: Floats, minutes: Floats, days: Floats) -> None:
    """Write the calendar's two lines, from the samples' last column if they have times, or from the clock."""
    clock, period, passed = state["clock"], rule["period"], state["position"] - state["clock_at"]
    if samples.shape[1] > rule["channels"]:
        _copy(samples[:, rule["channels"]], minutes)
    else:
        for t in indices(len(samples)):
            minutes[t] = clock + (passed + t) * period
    for t in each(len(samples)):
        minutes[t], days[t] = calendar_of(minutes[t])


@inlined
def _count_incomplete(state: Record, samples: Floats, channels: int) -> None:
    for t in upto(len(samples)):
        complete = True
        for c in upto(channels):
            complete &= abs(samples[t, c]) < math.inf
        if not complete:
            state["missing"] += 1
            state["last_missing"] = state["since"] + t + 1


@inlined
def take(rule: Record, state: Record, arrays: Arrays, samples: Floats) -> None:
    """Append `samples` to the history, and follow each channel through them.

    They are no more than the history holds, and reach no further than the next decision.
    """
    history, window, count, filled = arrays.history, rule["window"], len(samples), state["filled"]
    if filled + count > history.shape[1]:
        keep = max(0, window - state["due"])
        for c in range(len(history) if keep else 0):
            _copy(history[c][filled - keep : filled], history[c])
        filled = keep
    moved_at, any_missing = -1, False
    for c in range(rule["channels"]):
        channel, sensor, line = arrays.channels[c], arrays.sensors[c], history[c][filled : filled + count]
        _copy(samples[:, c], line)
        if _always_changes(line, sensor["last"]):
            changed, changed_at, sensor["last"], sensor["run"] = line, count - 1, line[-1], 1
        else:
            changes, changed_at, missing = _follow(sensor, line, state["position"], arrays.work)
            changed, any_missing = arrays.work[:changes], any_missing or missing
        if channel["never_repeats"]:
            _digest(sensor, changed, window)
        moved_at = max(moved_at, changed_at if channel["varying"] else -1)
    if rule["lines"] > rule["channels"]:
        _date(
            rule, state, samples, history[rule["channels"]][filled:], history[rule["channels"] + 1][filled:]
        )
    if any_missing:
        _count_incomplete(state, samples, rule["channels"])
    state["run"] = count - moved_at if moved_at >= 0 else state["run"] + count
    state["filled"] = filled + count
    state["position"] += count
    state["since"] += count
    state["due"] -= count


@inlined
def latest(rule: Record, state: Record) -> slice:
    """Where a line of the history has the latest window."""
    return slice(state["filled"] - rule["window"], state["filled"])


@inlined
def first_judged(rule: Record) -> int:
    """The history's line for the first channel; or where there are inputs, for its residual."""
    return int(rule["lines"] * (rule["inputs"] > 0))


@jitable
def off_grid(value: Any, step: float) -> Any:
    """Whether `value` is no multiple of `step`, by more than passing through a float32 would explain."""
    multiple = value / step
    return np.abs(multiple - np.rint(multiple)) > np.minimum(0.01, 2e-7 * np.abs(multiple))


@inlined
def _last_off_grid(history: Floats, channels: int, first: int, stop: int, step: float) -> int:
    """The place after the last sample that is off the grid, or else `first`."""
    for t in range(stop, first, -1):
        for c in range(channels):
            if off_grid(history[c, t - 1], step):
                return t
    return first


@inlined
def _rounding(rule: Record, state: Record, arrays: Arrays) -> int:
    """The number of the coarsest step to which all the window's samples are rounded, from 1; or else 0.

    For each step it keeps, as values of `since`, the last stretch that is known to lie on the grid.
    """
    stretches = as_table(arrays.doubles[rule["grids_at"] :], (rule["roundings"], 2))
    begin, shift = state["since"] - rule["window"], state["filled"] - state["since"]
    for k in range(0 if state["described"] else len(stretches)):
        stretches[k, 0] = stretches[k, 1] = begin
    for k in range(len(stretches) - 1, -1, -1):
        if stretches[k, 0] <= begin:
            first, step = max(begin, int(stretches[k, 1])) + shift, arrays.reals[rule["steps_at"] + k]
            found = _last_off_grid(arrays.history, rule["channels"], first, state["filled"], step)
            stretches[k, 1] = state["since"]
            if found == first:
                return k + 1
            stretches[k, 0] = found - shift
    return 0


@inlined
def _missing(line: Floats) -> int:
    count = 0
    for t in each(len(line)):
        count += how_many(line[t] != line[t])
    return count


@inlined
def _is_resting(channel: Record, value: Any) -> Any:
    return (value == channel["low_rest"]) | (value == channel["high_rest"])


@inlined
def _has_run(channel: Record, line: Floats, length: int) -> bool:
    """Of so many equal samples, not at rest. Each stretch is tried from its end, so that most is skipped."""
    start = 0
    while start + length <= len(line):
        t = start + length - 1
        while t > start and line[t] == line[t - 1] and not _is_resting(channel, line[t]):
            t -= 1
        if t == start:
            return True
        start = t
    return False


@inlined
def _range_within(line: Floats, below: float, above: float) -> tuple[float, float]:
    """The lowest and the highest of the samples between these two."""
    low, high = above, below
    for t in upto(len(line)):
        value = line[t]
        lower, higher = value if value > below else above, value if value < above else below
        low, high = lower if lower < low else low, higher if higher > high else high
    return low, high


@inlined
def _count_at(line: Floats, low: float, high: float) -> int:
    count = 0
    for t in each(len(line)):
        count += how_many((line[t] == low) | (line[t] == high))
    return count


@jitable
def _clipping(channel: Record, line: Floats, clipped_from: float) -> int:
    """The fault, if at least so many samples have the highest or the lowest value, and are not at rest."""
    low, high = _range_within(line, -math.inf, math.inf)
    rails = math.nan if _is_resting(channel, low) else low, math.nan if _is_resting(channel, high) else high
    if _count_at(line, *rails) < clipped_from:
        return 0
    inside = len(line) - _missing(line) - _count_at(line, low, high)
    inner_low, inner_high = _range_within(line, low, high)
    if _count_at(line, inner_low, inner_high) >= _COARSE * inside:
        return 0
    return OVERDRIVEN if inner_low < channel["low"] or inner_high > channel["high"] else CLIPPED


@inlined
def _fault(rule: Record, state: Record, arrays: Arrays, c: int) -> int:
    channel, sensor, line = arrays.channels[c], arrays.sensors[c], arrays.history[c][latest(rule, state)]
    if state["last_missing"] > state["since"] - len(line) and _missing(line) > MISSING_SHARE * len(line):
        return MISSING
    if state["run"] >= rule["frozen_after"] and channel["varying"]:
        return FROZEN
    # Only a channel that has lately had two equal samples in a row is worth a closer look.
    if sensor["last_equal"] and sensor["last_equal"] > state["position"] - _RECENT_WINDOWS * len(line):
        at = state["rounding"] * rule["channels"] + c
        stuck_after, clipped_from = arrays.reals[rule["stuck_at"] + at], arrays.reals[rule["clipped_at"] + at]
        run = 0 if _is_resting(channel, sensor["last"]) else sensor["run"]
        length = math.ceil(min(max(1.0, stuck_after), len(line) + 1.0))
        if stuck_after and (run >= stuck_after or _has_run(channel, line, length)):
            return FROZEN
        fault = _clipping(channel, line, clipped_from) if clipped_from > 0 else 0
        if fault:
            return fault
    return REPEATING if _is_repeating(sensor) else 0


@inlined
def check_sensors(rule: Record, state: Record, arrays: Arrays) -> tuple[int, bool]:
    """Mark each channel's fault. Returns the first in the order of `REASONS` or 0, and if any changed."""
    state["rounding"] = _rounding(rule, state, arrays)
    first, changed = 0, False
    for c in range(rule["channels"]):
        fault = _fault(rule, state, arrays, c)
        changed |= fault != arrays.sensors[c]["fault"]
        arrays.sensors[c]["fault"] = fault
        if fault and (not first or fault < first):
            first = fault
    return first, changed


@inlined
def faint_channel(rule: Record, state: Record, arrays: Arrays) -> int:
    """A channel that has lingered next to its resting value for too long, or −1.

    Its count goes up with each sample there, stands still at rest, and ends with a sample of the usual size.
    """
    found, counts = -1, arrays.notes[rule["counts_at"] :]
    for k in range(rule["faints"]):
        channel, rest, reach, after = arrays.reals[rule["faints_at"] + 4 * k :][:4]
        for t in range(state["filled"] - min(rule["window"], rule["hop"]), state["filled"]):
            apart = abs(arrays.history[int(channel), t] - rest)
            counts[k] = 0.0 if apart > reach else counts[k] + (apart > 0)
        found = int(channel) if counts[k] >= after else found
    return found
