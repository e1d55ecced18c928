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

Used = tuple[tuple[int, int], ...]
"""Each of a stream's channels that a reading brings, with its column there."""


def check_hold(seconds: float, rate: float | None, names: Names) -> None:
    """Refuse to hold readings for a model that cannot take them."""
    if not (rate and names):
        raise MessageError("channels", "`hold` needs a `rate` and named `channels`, in the model or in `fit`")
    if seconds * rate * len(names) > _MAX_HELD_VALUES:
        raise MessageError("work", f"`hold` spans more than {_MAX_HELD_VALUES:,} values: make it shorter")


@functools.lru_cache(maxsize=128)
def _used(wanted: Names, given: Names) -> Used:
    columns = enumerate(columns_of(wanted, given))
    return tuple((channel, column) for channel, column in columns if column is not None)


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
        self._gathered = array("d")
        """The time, channel and value of each."""
        self._unused = 0

    def check(self, given: Names) -> None:
        """A machine has more tags than its model. They are an error until one of the model's comes."""
        if not (_used(self._names, given) or self._has_begun):
            raise mismatch(self._names, given)

    def used(self, given: Names) -> Used:
        return _used(self._names, given)

    def gather(self, used: Used, values: list[float], time: float) -> bool:
        """Keep the `used` ones among a reading's `values`. True if they are later than all before."""
        self._unused += len(values) - len(used)
        for channel, column in used:
            self._gathered.fromlist([time, channel, values[column]])
        if used and time > self.latest:
            self.latest = time
            return True
        return False

    def complete(self) -> Ticks | None:
        """The samples that the gathered readings complete.

        A reading that ends a stretch, by a silence or a clock that is set, must be the only one.
        """
        if not self._gathered:
            return None
        (times, channels, values), self._gathered = np.array(self._gathered).reshape(-1, 3).T, array("d")
        hold, replaced, self._has_begun = self.hold, self.hold.replaced, True
        # Without this, one time in the future would stop the clock until that time had come.
        completed = hold.flush() if hold.is_long_past(times[0]) else []
        completed += hold.push(times, channels.astype(np.int64), values)
        self.latest = hold.latest
        self._unused += hold.replaced - replaced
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
