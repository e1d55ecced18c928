"""Putting a stream's readings, which each bring some of its channels, on the clock of its model."""

import functools
import math
from array import array
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats, Integers
from streamdet.signals.hold import HALF, HoldSnapshot, SampleAndHold, Ticks
from streamdet.streams.channels import Names, columns_of, mismatch
from streamdet.streams.outcome import MessageOutcome
from streamdet.streams.repeats import RecentMessages, Sums
from streamdet.wire.codec import Message, MessageError

# The reading that ends a silence completes every sample of it at once.
_MAX_HELD_VALUES = 1 << 22
_USUAL_LAYOUT_BYTES = 1 << 13
_FAR_TICKS = 2  # A reading that leaves so many ticks empty would make the other tags' next ones late.


Used = tuple[bytes, int]
"""The stream's channels that a reading brings: as a code for each column, and as a bit for each channel.

A code is an int16: twice the channel or else -2, plus 1 in the reading's first column.
"""


class ReadingsSnapshot(msgspec.Struct, array_like=True):
    """The readings that are held, with the clock and the channels that they are held for. It is stored."""

    rate: float
    names: tuple[str, ...]
    hold: HoldSnapshot
    reported: tuple[bytes, bytes, bytes] | None = None
    """A bit for each channel that was read at the open tick, at the one before, and at both before it."""


def is_reading(message: Message) -> bool:
    """Whether a stream under `hold` takes `message` as a reading."""
    samples = message.samples
    return (
        message.channels is not None and not message.continues and samples is not None and len(samples) == 1
    )


def check_hold(seconds: float, rate: float | None, names: Names) -> None:
    """Refuse to hold readings for a model that cannot take them."""
    if not (rate and names):
        raise MessageError("channels", "`hold` needs a `rate` and named `channels`, in the model or in `fit`")
    if seconds * rate * len(names) > _MAX_HELD_VALUES:
        raise MessageError("work", f"`hold` spans more than {_MAX_HELD_VALUES:,} values: make it shorter")


@functools.lru_cache(maxsize=128)
def _used(wanted: Names, given: Names) -> Used:
    channels = {column: channel for channel, column in enumerate(columns_of(wanted, given))}
    used = [channels.get(column, -1) for column in range(len(given))]
    codes = array("h", [2 * channel + (column == 0) for column, channel in enumerate(used)])
    return codes.tobytes(), sum(1 << channel for channel in used if channel >= 0)


class _Layout(NamedTuple):
    """The channel and the reading that each value belongs to, among those of several readings."""

    channels: Integers
    """For each value, the stream's channel or else -1."""
    readings: Integers
    """For each value, its reading."""
    starts: Integers
    """For each reading, its first value."""
    are_all_used: bool

    def sums(self, values: Floats) -> Sums:
        """One for each reading."""
        return np.add.reduceat(values.view(np.uint64) + self.channels.view(np.uint64), self.starts)


def _layout(codes: bytes) -> _Layout:
    numbers = np.frombuffer(codes, np.int16).astype(np.int64)
    channels, begins = numbers >> 1, numbers & 1
    return _Layout(channels, begins.cumsum() - 1, begins.nonzero()[0], bool(channels.min() >= 0))


_usual_layout = functools.lru_cache(maxsize=32)(_layout)  # Most windows are made of readings like the last.


class Readings:
    """Holds each channel's reading until its next, for at most `seconds`, just as in a long table.

    Readings are gathered one at a time, and become samples together.
    """

    def __init__(self, seconds: float, rate: float, names: Names) -> None:
        self._rate, self._names = rate, names
        self.hold = SampleAndHold(rate, np.full(len(names), seconds))
        self._period = self.hold.period
        self.latest = -math.inf
        """The time of the latest reading, gathered or held."""
        self.tick_start = self.tick_end = self.next_end = -math.inf
        """The times that go to the same tick as that one, and the end of those that go to the next."""
        self._edge = self._ticks = 0.0
        """Where the clock's first tick starts, and the ticks from there to `next_end`."""
        self.reported, self._reported_before = 0, (1 << len(names)) - 1
        """A bit for each channel that was read at that tick, and at the one before."""
        self.regular = self._reported_before
        """The same for those that were read at both ticks before it, and so are waited for."""
        self._has_begun = self._is_set_back = False
        self._times, self._channels, self._values = array("d"), bytearray(), array("d")
        """The time of each gathered reading, and the channel and the value of each of its columns."""
        self._unused = 0

    def check(self, given: Names) -> None:
        """A machine has more tags than its model. They are an error until one of the model's comes."""
        if not (self.bits(given) or self._has_begun):
            raise mismatch(self._names, given)

    def used(self, given: Names | None) -> Used:
        return _used(self._names, given or ())

    def bits(self, given: Names | None) -> int:
        """A bit for each of the stream's channels that is among these."""
        return self.used(given)[1]

    def names_in(self, bits: int) -> Names:
        return tuple(name for channel, name in enumerate(self._names) if bits >> channel & 1)

    def is_among(self, reading: Message, recent: RecentMessages) -> bool:
        assert reading.samples is not None
        codes, _ = self.used(reading.channels)
        sums = _layout(codes).sums(reading.samples[0].astype(np.float64))
        return recent.has(reading.time or 0.0, int(sums[0]))

    def lacks_readings_before(self, time: float) -> bool:
        """Whether a reading of a later tick passes one at which a regular channel has not been read."""
        return bool(self.regular & ~self.reported if time < self.next_end else self.regular)

    def is_far(self, time: float) -> bool:
        return time - self.tick_end > _FAR_TICKS * self.hold.period

    def take(
        self, reading: Message, time: float, recent: RecentMessages | None, outcome: MessageOutcome
    ) -> tuple[Message, Ticks | None]:
        """One reading, as a message of the samples that it completes."""
        assert reading.samples is not None
        # An older reading with a time gets here only once the clock is known to have been set back.
        oldest = self.latest - self.hold.longest_silence if reading.time is None else self.tick_start
        gap = reading.gap
        if time < oldest and self.bits(reading.channels):
            self.latest = self.tick_end = self.next_end = -math.inf
            self._is_set_back, gap = True, False  # The gap follows the sample that this completes.
        outcome.moves_clock = self.gather(self.used(reading.channels), reading.samples[0].tolist(), time)
        ticks, outcome.unused = self.complete(recent), self.newly_unused()
        if not ticks:
            return replace(reading, samples=reading.samples[:0], time=None, gap=gap, continues=True), None
        time, gap = float(ticks.times[0]), ticks.gap or gap
        return replace(reading, samples=ticks.samples, time=time, gap=gap, continues=True), ticks

    def gather(self, used: Used, values: list[float], time: float) -> bool:
        """Keep a reading. True if it is later than all before. A value of None raises `TypeError`."""
        channels, bits = used
        if not bits:
            self._unused += len(values)
            return False
        self._values.fromlist(values)
        self._times.append(time)
        self._channels += channels
        if time < self.tick_end:
            self.reported |= bits
            if time <= self.latest:
                return False
        else:
            if reported := self.reported:
                self.regular = reported & self._reported_before
                self._reported_before = reported
            self.reported = bits
            if time - self.latest > self.hold.longest_silence:
                self._open_tick(time, origin=time)
            elif time < self.next_end:
                self.tick_start = self.tick_end
                self.tick_end = self.next_end
                self._ticks += 1.0
                self.next_end = self._edge + self._ticks * self._period
            else:
                self._open_tick(time)
        self.latest = time
        return True

    def _open_tick(self, time: float, origin: float | None = None) -> None:
        """With an `origin`, the clock starts there."""
        self._edge = self._edge if origin is None else origin - HALF * self._period
        self._ticks = (time - self._edge) // self._period + 2
        self.tick_start, self.tick_end, self.next_end = (
            self._edge + (self._ticks - fewer) * self._period for fewer in (2, 1, 0)
        )

    def complete(self, recent: RecentMessages | None) -> Ticks | None:
        """The samples that the gathered readings complete. The readings are added to `recent`.

        A reading that ends a stretch, or is older than the last of its channel, must be the only one.
        """
        if not self._times:
            return None
        times, values = np.frombuffer(self._times), np.frombuffer(self._values)
        codes = bytes(self._channels)
        layout = _usual_layout(codes) if len(codes) <= _USUAL_LAYOUT_BYTES else _layout(codes)
        self._times, self._channels, self._values = array("d"), bytearray(), array("d")
        self._has_begun, hold, replaced = True, self.hold, self.hold.replaced
        if recent:
            recent.extend(times, layout.sums(values))
        may_be_outdated = len(times) == 1 and times[0] < hold.latest and not self._is_set_back
        times, channels, unused = times[layout.readings], layout.channels, 0
        if may_be_outdated or not layout.are_all_used:
            kept = (channels >= 0) & ~(may_be_outdated & hold.has_later(channels, times[0]))
            times, channels, values = times[kept], channels[kept], values[kept]
            unused = len(kept) - len(times)
        completed, self._is_set_back = hold.flush() if self._is_set_back else [], False
        completed += hold.push(times, channels, values) if len(times) else []
        self._unused += unused + hold.replaced - replaced
        return completed[0] if completed else None

    def newly_unused(self) -> int:
        """The values since the last call that are in no sample."""
        unused, self._unused = self._unused, 0
        return unused

    def snapshot(self) -> ReadingsSnapshot | None:
        if not self._has_begun:
            return None
        now, before, regular = (
            bits.to_bytes(len(self._names) // 8 + 1)
            for bits in (self.reported, self._reported_before, self.regular)
        )
        return ReadingsSnapshot(self._rate, self._names, self.hold.snapshot(), (now, before, regular))

    def restore(self, saved: ReadingsSnapshot) -> None:
        """Readings that were held for other channels, or on another clock, are of no use."""
        if (saved.rate, saved.names) == (self._rate, self._names):
            self.hold.restore(saved.hold)
            self.latest, self._has_begun = self.hold.latest, True
            self._open_tick(self.latest, saved.hold.origin)
            bits = map(int.from_bytes, saved.reported or (b"", b"", b""))
            self.reported, self._reported_before, self.regular = bits
