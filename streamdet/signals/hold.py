"""Sample and hold: readings that come one channel at a time, put on one clock. It has no I/O or clock."""

import itertools
import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import Floats, Integers
from streamdet.signals.timing import longest_step

# A reading goes to its nearest tick. Just under a half, so that rounding never decides an exact tie.
HALF = 0.499


class Ticks(msgspec.Struct, frozen=True):
    """Consecutive ticks of the clock. NaN is a missing value."""

    times: Floats
    samples: Floats
    gap: bool  # every channel fell silent just before the first of them


class HoldSnapshot(msgspec.Struct, array_like=True):
    """The fields of a `SampleAndHold`. It is stored, so none may move."""

    read_at: list[float]
    values: list[float]
    read_this_tick: list[bool]
    latest: float
    origin: float
    tick: int
    gap: bool


class SampleAndHold:
    """Gives each channel's latest reading at every tick, or NaN once that is older than its `max_ages` entry.

    The clock starts at the first reading. A silence of all channels for longer than the shortest age is a
    gap, after which it starts again. How the readings are cut into pushes never changes the samples.

    >>> hold = SampleAndHold(rate=1.0, max_ages=np.array([1.5, 1.5]))
    >>> times, channels = np.array([0.0, 0.1, 1.0, 2.0]), np.array([0, 1, 0, 0])
    >>> [held] = hold.push(times, channels, np.array([10.0, 55.0, 11.0, 12.0]))
    >>> held.samples.tolist(), hold.flush()[0].samples.tolist()
    ([[10.0, 55.0], [11.0, 55.0]], [[12.0, nan]])
    """

    def __init__(self, rate: float, max_ages: Floats) -> None:
        self.period = _period(rate)
        self.expired = np.zeros(len(max_ages), dtype=np.int64)  # each channel's ticks with no recent reading
        self.replaced = 0  # readings that a later one at the same tick took the place of
        self._max_ages = max_ages
        self.longest_silence = max(float(max_ages.min()), 1.5 * self.period)
        self._read_at = np.full(len(max_ages), -np.inf)
        self._values = np.full(len(max_ages), np.nan)
        self._read_this_tick = np.zeros(len(max_ages), dtype=np.bool_)
        self.latest = -math.inf  # the time of the last reading, while the clock runs
        self._origin, self._tick = 0.0, 0
        self._gap = False

    def push(self, times: Floats, channels: Integers, values: Floats) -> list[Ticks]:
        """Take readings in order of their finite `times`, and return the ticks that they complete.

        A reading that is older than one before it goes to that one's tick.
        """
        read_at, times = times, np.maximum.accumulate(np.maximum(times, self.latest))
        if len(times) and times[-1] - self.latest <= self.longest_silence:
            return self._advance(times, read_at, channels, values)
        restarts = times - np.concatenate([[self.latest], times[:-1]]) > self.longest_silence
        completed = []
        for start, stop in itertools.pairwise(sorted({0, *restarts.nonzero()[0].tolist(), len(times)})):
            if restarts[start]:
                completed += self.flush()
                self._origin, self._tick = float(times[start]), 0
                self._read_at[self._read_at > self._origin] = -np.inf  # The clock has been set back.
            part = slice(start, stop)
            completed += self._advance(times[part], read_at[part], channels[part], values[part])
        return completed

    def flush(self) -> list[Ticks]:
        """Complete the tick of the last reading and stop the clock, as at the end of a file."""
        if self.latest == -math.inf:
            return []
        last = self._emit(self._read_at[None], self._values[None].copy())
        self.latest, self._gap = -math.inf, True
        self._read_this_tick[:] = False
        return [last]

    def has_later(self, channels: Integers, time: float) -> NDArray[np.bool_]:
        """For each of `channels`, whether the value that it holds was read after `time`."""
        return self._read_at[channels] > time

    def quiet_until(self, ticks: int) -> float:
        """A time before which no reading completes this many ticks; -inf while a gap is to be reported."""
        return -math.inf if self._gap else self._origin + (self._tick + ticks - 0.75) * self.period

    def snapshot(self) -> HoldSnapshot:
        held = self._read_at.tolist(), self._values.tolist(), self._read_this_tick.tolist()
        return HoldSnapshot(*held, self.latest, self._origin, self._tick, self._gap)

    def restore(self, saved: HoldSnapshot) -> None:
        self._read_at, self._values = np.array(saved.read_at), np.array(saved.values)
        self._read_this_tick = np.array(saved.read_this_tick)
        self.latest, self._origin, self._tick, self._gap = saved.latest, saved.origin, saved.tick, saved.gap

    def _advance(self, times: Floats, stamps: Floats, channels: Integers, values: Floats) -> list[Ticks]:
        width = len(self._values)
        ticks = np.floor((times - self._origin) / self.period + HALF).astype(np.int64) - self._tick
        # For each tick and channel, its latest reading among those already held and then the new ones.
        latest = np.empty((ticks[-1] + 1, width), np.int64)
        latest[:] = np.arange(width)
        np.maximum.at(latest.ravel(), ticks * width + channels, np.arange(width, width + len(times)))
        read = latest >= width
        read[0] |= self._read_this_tick
        self.replaced += len(times) + int(np.count_nonzero(self._read_this_tick) - np.count_nonzero(read))
        np.maximum.accumulate(latest, out=latest)
        read_at = np.concatenate([self._read_at, stamps])[latest]
        held = np.concatenate([self._values, values])[latest]
        self._read_at, self._values, self._read_this_tick = (
            read_at[-1].copy(),
            held[-1].copy(),
            read[-1].copy(),
        )
        self.latest = float(times[-1])
        # The last tick stays open, as more readings may come for it.
        return [self._emit(read_at[:-1], held[:-1])] if ticks[-1] else []

    def _emit(self, read_at: Floats, values: Floats) -> Ticks:
        times = self._origin + (self._tick + np.arange(len(values))) * self.period
        too_old = times[:, None] - read_at > self._max_ages
        if np.count_nonzero(too_old):
            self.expired += too_old.sum(axis=0)
            values = np.where(too_old, np.nan, values)
        held = Ticks(times, values, self._gap)
        self._tick, self._gap = self._tick + len(values), False
        return held


def default_max_age(steps: Floats, in_seconds: bool = True) -> float:
    """How long a reading may be held, from the steps between its channel's readings.

    As long as a pause would take to count as a gap; but a tag that reports on change often rests for longer.
    """
    forward = steps[steps > 0]
    if not len(forward):
        return 0.0
    return max(longest_step(forward, in_seconds), 3 * float(np.quantile(forward, 0.97, method="lower")))


def _period(rate: float) -> float:
    """Rates are often rounded, and a clock of 300.003 s would drift away from readings made every 300.

    >>> _period(0.0033333), _period(3.0)
    (300.0, 0.3333333333333333)
    """
    rounded = (round(1 / rate, digits) for digits in (0, 3))
    return next((period for period in rounded if abs(period * rate - 1) < 5e-5), 1 / rate)
