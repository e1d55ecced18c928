"""Taking samples in, and telling which channels' sensors are broken."""

import math
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import bits_of, each, indices
from streamdet.engine.layout import record_type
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
_ANCHORS = 5
_FIRST_INTERVAL = 64
_LONGEST_BUFFER = 2048  # samples, or else two windows: a longer stretch that comes again is a replay

# `run` counts equal samples, and `last_equal` is the position of the latest. The rest finds a resent buffer:
# `digest` stands for the latest 31 values that differed from their predecessors, and `changes` counts those.
# Anchor k is the digest as it was at the last multiple of 64·4ᵏ changes. While the digest keeps meeting
# anchors, which it first did at `met_from`, the signal repeats itself every `period` changes.
SENSOR = np.dtype(
    [
        *record_type("fault run last_equal digest changes period met_from met_last", "last").descr,
        ("anchors", np.int64, (_ANCHORS,)),
    ]
)


@inlined
def _digested(digest: int, value: float) -> int:
    bits = bits_of(value)
    mixed = (bits >> 32 & 0x7FFFFFFF) * 1_597_334_677 + (bits & 0xFFFFFFFF) * 1_073_741_789
    return (digest & 2**60 - 1) << 2 ^ mixed & 2**62 - 1


@jitable
def _meet_anchor(sensor: Record, window: int) -> None:
    changes = sensor["changes"]
    for k in range(_ANCHORS):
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
    while k < _ANCHORS and sensor["changes"] & (_FIRST_INTERVAL << 2 * k) - 1 == 0:
        sensor["anchors"][k] = sensor["digest"]
        k += 1


@inlined
def _anchors(sensor: Record) -> tuple[int, int, int, int, int]:
    anchors = sensor["anchors"]
    return int(anchors[0]), int(anchors[1]), int(anchors[2]), int(anchors[3]), int(anchors[4])


@inlined
def _is_among(digest: int, anchors: tuple[int, int, int, int, int]) -> bool:
    a, b, c, d, e = anchors
    return (digest == a) | (digest == b) | (digest == c) | (digest == d) | (digest == e)


@inlined
def _follow(
    sensor: Record, line: Floats, position: int, never_repeats: bool, window: int
) -> tuple[int, bool]:
    """Take in one channel's samples. Returns the place of the last change or −1, and if any is missing."""
    last, run, changed_at, missing = float(sensor["last"]), int(sensor["run"]), -1, False
    digest, changes, anchors = int(sensor["digest"]), int(sensor["changes"]), _anchors(sensor)
    for t in range(len(line)):
        value = float(line[t])
        if value != last and abs(value) < math.inf:
            last, run, changed_at = value, 1, t
            if never_repeats:
                digest, changes = _digested(digest, value), changes + 1
                if not changes % _FIRST_INTERVAL or _is_among(digest, anchors):
                    sensor["digest"], sensor["changes"] = digest, changes
                    _tend_anchors(sensor, window)
                    anchors = _anchors(sensor)
        elif value == last:
            run, sensor["last_equal"] = run + 1, position + t + 1
        else:
            missing = True
    sensor["last"], sensor["run"], sensor["digest"], sensor["changes"] = last, run, digest, changes
    return changed_at, missing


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


@jitable
def _date(rule: Record, state: Record, samples: Floats, unused: int, kept: Floats) -> None:
    """Write the calendar's two lines, from the samples' last column if they have times, or from the clock."""
    channels, passed = rule["channels"], state["position"] - state["clock_at"] + unused
    for t in indices(len(samples) - unused):
        if samples.shape[1] > channels:
            local = samples[unused + t, channels]
        else:
            local = state["clock"] + (passed + t) * rule["period"]
        kept[channels, t], kept[channels + 1, t] = calendar_of(local)


@jitable
def _note_missing(state: Record, samples: Floats, kept: Floats) -> None:
    """Count the samples that lack a value. In those that are `kept`, infinity becomes NaN."""
    for t in range(len(samples)):
        complete = True
        for c in range(samples.shape[1]):
            complete &= math.isfinite(samples[t, c])
            if t < kept.shape[1] and math.isinf(kept[c, t]):
                kept[c, t] = math.nan
        if not complete:
            state["missing"] += 1
            state["last_missing"] = state["since"] + t + 1


@jitable
def take(rule: Record, state: Record, reals: Floats, sensors: Any, samples: Floats, history: Floats) -> None:
    """Follow each channel through `samples`, which reach no further than the next decision.

    They are appended to `history`, whose first rows are the channels, unless they precede that window.
    """
    window, count, filled = rule["window"], len(samples), state["filled"]
    if filled + min(count, window) > history.shape[1]:
        keep = max(0, window - state["due"])
        for c in range(len(history)):
            _copy(history[c][filled - keep : filled], history[c])
        filled = keep
    unused = min(count, max(0, state["due"] - window))
    varying, never_repeats = reals[rule["varying_at"] :], reals[rule["repeats_at"] :]
    moved_at, any_missing = -1, False
    for c in range(rule["channels"]):
        _copy(samples[unused:, c], history[c][filled:])
        # The copy lies together in memory, while a column of many channels overflows the cache.
        line = samples[:, c] if unused else history[c][filled : filled + count]
        changed_at, missing = _follow(sensors[c], line, state["position"], never_repeats[c] > 0, window)
        moved_at, any_missing = max(moved_at, changed_at if varying[c] else -1), any_missing or missing
    if rule["lines"] > rule["channels"]:
        _date(rule, state, samples, unused, history[:, filled:])
    state["run"] = count - moved_at if moved_at >= 0 else state["run"] + count
    state["filled"] = filled + count - unused
    if any_missing:
        _note_missing(state, samples[:, : rule["channels"]], history[:, filled : state["filled"]])
    state["position"] += count
    state["since"] += count
    state["due"] -= count


@jitable
def off_grid(value: Any, step: float) -> Any:
    """Whether `value` is no multiple of `step`, by more than passing through a float32 would explain."""
    multiple = value / step
    return np.abs(multiple - np.rint(multiple)) > np.minimum(0.01, 2e-7 * np.abs(multiple))


@jitable
def rounding_of(window: Floats, steps: Floats) -> int:
    """How many of `steps` all the window's samples are rounded to."""
    count = len(steps)
    for t in range(len(window)):
        for c in range(window.shape[1]):
            while count and off_grid(window[t, c], steps[count - 1]):
                count -= 1
        if not count:
            break
    return count


@jitable
def _missing(line: Floats) -> int:
    count = 0
    for t in range(len(line)):
        count += math.isnan(line[t])
    return count


@jitable
def _longest_run(line: Floats, low_rest: float, high_rest: float) -> int:
    longest = run = 1
    for t in range(1, len(line)):
        run = run + 1 if line[t] == line[t - 1] and line[t] != low_rest and line[t] != high_rest else 1
        longest = max(longest, run)
    return longest


@jitable
def _at_rails(line: Floats, low_rest: float, high_rest: float) -> tuple[int, float, float]:
    """The samples at the highest or lowest value, and the lowest and highest of the others."""
    low, high = math.inf, -math.inf
    for t in range(len(line)):
        low, high = (line[t] if line[t] < low else low), (line[t] if line[t] > high else high)
    count, inner_low, inner_high = 0, high, low
    for t in range(len(line)):
        value = line[t]
        if low < value < high:
            inner_low, inner_high = min(inner_low, value), max(inner_high, value)
        elif not math.isnan(value) and value != low_rest and value != high_rest:
            count += 1
    inside = at_inner_ends = 0
    for t in range(len(line)):
        inside += low < line[t] < high
        at_inner_ends += line[t] == inner_low or line[t] == inner_high
    return count if at_inner_ends < _COARSE * inside else 0, inner_low, inner_high


@inlined
def _fault(rule: Record, state: Record, reals: Floats, sensor: Record, window: Floats, c: int) -> int:
    width = rule["channels"]
    if state["last_missing"] > state["since"] - len(window) and _missing(window[:, c]) > MISSING_SHARE * len(
        window
    ):
        return MISSING
    if state["run"] >= rule["frozen_after"] and reals[rule["varying_at"] + c]:
        return FROZEN
    # Only a channel that has lately had two equal samples in a row is worth a closer look.
    if sensor["last_equal"] and sensor["last_equal"] > state["position"] - _RECENT_WINDOWS * len(window):
        line, at = window[:, c], state["rounding"] * width + c
        stuck_after, clipped_from = reals[rule["stuck_at"] + at], reals[rule["clipped_at"] + at]
        low_rest, high_rest = reals[rule["rests_at"] + c], reals[rule["rests_at"] + width + c]
        run = 0 if sensor["last"] == low_rest or sensor["last"] == high_rest else sensor["run"]
        if stuck_after and max(run, _longest_run(line, low_rest, high_rest)) >= stuck_after:
            return FROZEN
        count, low, high = _at_rails(line, low_rest, high_rest)
        if 0 < clipped_from <= count:
            extremes = reals[rule["extremes_at"] :]
            return OVERDRIVEN if low < extremes[c] or high > extremes[width + c] else CLIPPED
    return REPEATING if _is_repeating(sensor) else 0


@jitable
def check_sensors(
    rule: Record, state: Record, reals: Floats, sensors: Any, window: Floats
) -> tuple[int, bool]:
    """Mark each channel's fault. Returns the first in the order of `REASONS` or 0, and if any changed."""
    state["rounding"] = rounding_of(window, reals[rule["steps_at"] : rule["steps_at"] + rule["roundings"]])
    first, changed = 0, False
    for c in range(rule["channels"]):
        fault = _fault(rule, state, reals, sensors[c], window, c)
        changed |= fault != sensors[c]["fault"]
        sensors[c]["fault"] = fault
        if fault and (not first or fault < first):
            first = fault
    return first, changed


@jitable
def faint_channel(rule: Record, reals: Floats, window: Floats, counts: Floats) -> int:
    """A channel that has lingered next to its resting value for too long, or −1.

    Its count goes up with each sample there, stands still at rest, and ends with a sample of the usual size.
    """
    found = -1
    for k in range(rule["faints"]):
        channel, rest, reach, after = reals[rule["faints_at"] + 4 * k :][:4]
        for t in range(max(0, len(window) - rule["hop"]), len(window)):
            apart = abs(window[t, int(channel)] - rest)
            counts[k] = 0.0 if apart > reach else counts[k] + (apart > 0)
        found = int(channel) if counts[k] >= after else found
    return found
