"""Putting a stream's readings, which each bring some of its channels, on the clock of its model."""

import functools
import math
from array import array

import numpy as np

from streamdet.hold import SampleAndHold, Ticks
from streamdet.streams.channels import Names, columns_of, mismatch
from streamdet.streams.records import ReadingsSnapshot
from streamdet.wire.codec import MessageError

# The reading that ends a silence completes every sample of it at once.
_MAX_HELD_VALUES = 1 << 22

Used = bytes
"""For each column of a reading, the stream's channel or else -1, as native int16. Empty if it has none."""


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
    return array("h", used).tobytes() if max(used) >= 0 else b""


class Readings:
    """Holds each channel's reading until its next, for at most `seconds`, just as in a long table.

    Readings are gathered one at a time, and become samples together.
    """

    def __init__(self, seconds: float, rate: float, names: Names) -> None:
        self._rate, self._names = rate, names
        self.hold = SampleAndHold(rate, np.full(len(names), seconds))
        self.latest = -math.inf
        """The time of the latest reading, gathered or held."""
        self._has_begun = False
        self._times, self._channels, self._values = array("d"), bytearray(), array("d")
        """Of each value that is gathered."""
        self._unused = 0

    def check(self, given: Names) -> None:
        """A machine has more tags than its model. They are an error until one of the model's comes."""
        if not (self.used(given) or self._has_begun):
            raise mismatch(self._names, given)

    def used(self, given: Names) -> Used:
        return _used(self._names, given)

    def gather(self, used: Used, values: list[float], time: float) -> bool:
        """Keep a reading. True if it is later than all before. A value of None raises `TypeError`."""
        if not used:
            self._unused += len(values)
            return False
        self._values.fromlist(values)
        self._times.fromlist([time] * len(values))
        self._channels += used
        if time > self.latest:
            self.latest = time
            return True
        return False

    def complete(self) -> Ticks | None:
        """The samples that the gathered readings complete.

        A reading that ends a stretch, by a silence or a clock that is set, must be the only one.
        """
        if not self._times:
            return None
        times, values = np.frombuffer(self._times), np.frombuffer(self._values)
        channels = np.frombuffer(self._channels, np.int16).astype(np.int64)
        self._times, self._channels, self._values = array("d"), bytearray(), array("d")
        if unused := int(np.count_nonzero(channels < 0)):
            kept = channels >= 0
            times, channels, values = times[kept], channels[kept], values[kept]
        hold, replaced, self._has_begun = self.hold, self.hold.replaced, True
        # Without this, one time in the future would stop the clock until that time had come.
        completed = hold.flush() if hold.is_long_past(times[0]) else []
        completed += hold.push(times, channels, values)
        self.latest = hold.latest
        self._unused += unused + hold.replaced - replaced
        return completed[0] if completed else None

    def newly_unused(self) -> int:
        """The values since the last call that are in no sample."""
        unused, self._unused = self._unused, 0
        return unused

    def snapshot(self) -> ReadingsSnapshot | None:
        return ReadingsSnapshot(self._rate, self._names, self.hold.snapshot()) if self._has_begun else None

    def restore(self, saved: ReadingsSnapshot) -> None:
        """Readings that were held for other channels, or on another clock, are of no use."""
        if (saved.rate, saved.names) == (self._rate, self._names):
            self.hold.restore(saved.hold)
            self.latest, self._has_begun = self.hold.latest, True
