"""Cutting cycles out of a stream, and making the profile by which the engine judges one."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import asdict

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import jitable
from streamdet.compiling.routine import routine
from streamdet.engine.records import COMPILER, record_type
from streamdet.engine.sensors import MISSING_SHARE
from streamdet.engine.spec import Trigger
from streamdet.features.cycle import HIGH, LOW, MEAN, PROFILE, SEGMENTS

_FAR_READING = 1e100  # No sensor reads so high, and sums of larger values could overflow.
# `length` counts the samples of the open cycle, `calm` the last ones that were back at rest, and `unknown`
# the last ones that lacked a value. `is_whole` is 1 if its start was seen. The others do not change.
_CUTTING = record_type("channel sign rest least longest length calm unknown is_whole", "level")
COUNTS = ("length", "calm", "unknown", "is_whole")


@jitable
def _write_segments(line: Floats, out: Floats) -> tuple[int, bool]:
    """A sample that two segments share counts for each in part. Returns the missing ones, and if too many."""
    length, missing, is_sparse = len(line), 0, False
    for k in range(SEGMENTS):
        begin, end = k * length, (k + 1) * length  # in parts of a sample, of which it has `SEGMENTS`
        low, high, total, weight = math.inf, -math.inf, 0.0, 0
        for t in range(begin // SEGMENTS, (end + SEGMENTS - 1) // SEGMENTS):
            value = float(line[t])
            if abs(value) < _FAR_READING:
                share = min(end, (t + 1) * SEGMENTS) - max(begin, t * SEGMENTS)
                low, high = min(low, value), max(high, value)
                total, weight = total + share * value, weight + share
            else:
                missing += t * SEGMENTS >= begin
        is_sparse |= 2 * weight < length
        out[3 * k + LOW], out[3 * k + HIGH] = low, high
        out[3 * k + MEAN] = min(max(total / max(1, weight), low), high)  # so that a stuck value stays exact
    return missing, is_sparse or missing > MISSING_SHARE * length


def _write_profile(cycle: Floats, out: Floats) -> int:
    """A channel that lacks too much is missing throughout. Returns how many values are missing."""
    width, lacking = cycle.shape[1], 0
    for c in range(width):
        missing, is_lost = _write_segments(cycle[:, c], out[:, c])
        lacking += missing
        for t in range(PROFILE * is_lost):
            out[t, c] = math.nan
    for t in range(PROFILE):
        out[t, width] = len(cycle)
    return lacking


def _scan(cuttings: Any, samples: Floats) -> tuple[int, int, int]:
    """Follow `samples` until a cycle ends.

    Returns how many were used, how many have come since the cycle began, and how many of those are to
    be judged. That is −1 while it goes on.
    """
    state = cuttings[0]
    for t in range(len(samples)):
        beyond = (samples[t, state["channel"]] - state["level"]) * state["sign"]
        if abs(beyond) < _FAR_READING:
            state["unknown"], is_active = 0, beyond > 0
        else:  # A missing value changes nothing, but a run of them must not pass for idle time.
            state["unknown"] += 1
            is_active = (state["length"] > 0 and not state["calm"]) or state["unknown"] >= state["least"]
        if not (is_active or state["length"]):
            state["is_whole"] = 1
            continue
        state["length"] += 1
        state["calm"] = 0 if is_active else state["calm"] + 1
        length, is_over = int(state["length"]), state["calm"] > state["rest"]
        if is_over or length >= state["longest"]:
            own = length - int(state["calm"])
            is_judged = not is_over or (state["is_whole"] > 0 and own >= state["least"])
            state["length"], state["calm"], state["is_whole"] = 0, 0, is_over
            return t + 1, length, own * is_judged
    return len(samples), int(state["length"]), -1


_table = np.zeros((2, 2))
WRITE_PROFILE = routine(COMPILER, _table, _table)(_write_profile)
SCAN = routine(COMPILER, np.zeros(1, _CUTTING), _table)(_scan)


def profile_of(cycle: Floats) -> Floats:
    out = np.empty((PROFILE, cycle.shape[1] + 1))
    WRITE_PROFILE.call(np.ascontiguousarray(cycle, np.float64), out)
    return out


class Cutter:
    """Cuts one stream by a trigger. How its samples come in pieces changes nothing.

    A cycle runs from the first sample beyond the level to the last. One that reaches `longest` samples is
    handed over as it is, again and again until it ends. One whose start was not seen is passed over.
    """

    __slots__ = ("pending", "state", "trigger")

    def __init__(self, trigger: Trigger, longest: int = 2**62) -> None:
        self.trigger, self.state = trigger, np.zeros(1, _CUTTING)
        for name, value in (asdict(trigger) | {"longest": longest}).items():
            self.state[name] = value
        self.pending = bytearray()
        """The samples of the open cycle."""

    @property
    def due(self) -> int:
        """No cycle can be handed over before so many more samples have come."""
        _, _, rest, least, longest, length, calm, *_ = self.state.item(0)
        return int(min(longest - length, rest + 1 + (-calm if length else least)))

    def gap(self) -> None:
        self.state[list(COUNTS)], self.pending = 0, bytearray()

    def cycles(self, samples: Floats) -> Iterator[tuple[Floats, int, int]]:
        """Each cycle, the place in `samples` of its start, and that after the sample which showed its end."""
        done = 0
        while done < len(samples):
            used, length, judged = SCAN.call(self.state, samples[done:] if done else samples)
            done += used
            if judged > 0 and length <= done:
                yield samples[done - length : done - length + judged], done - length, done
            elif length:
                self.pending += samples[max(0, done - length) : done].data
                if judged > 0:
                    yield np.frombuffer(self.pending).reshape(length, -1)[:judged], done - length, done
            if judged >= 0:
                self.pending = bytearray()
