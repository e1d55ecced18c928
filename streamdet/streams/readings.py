"""Putting a stream's readings, which each bring some of its channels, on the clock of its model."""

import numpy as np

from streamdet.hold import SampleAndHold, Ticks
from streamdet.streams.channels import Names, columns_of, mismatch
from streamdet.streams.records import ReadingsSnapshot
from streamdet.wire.codec import Message, MessageError

# The reading that ends a silence completes every sample of it at once.
_MAX_HELD_VALUES = 1 << 22


def check_hold(seconds: float, rate: float | None, names: Names) -> None:
    """Refuse to hold readings for a model that cannot take them."""
    if not (rate and names):
        raise MessageError("channels", "`hold` needs a `rate` and named `channels`, in the model or in `fit`")
    if seconds * rate * len(names) > _MAX_HELD_VALUES:
        raise MessageError("work", f"`hold` spans more than {_MAX_HELD_VALUES:,} values: make it shorter")


class Readings:
    """Holds each channel's reading until its next, for at most `seconds`, just as in a long table."""

    def __init__(self, seconds: float, rate: float, names: Names) -> None:
        self._rate, self._names = rate, names
        self._hold = SampleAndHold(rate, np.full(len(names), seconds))
        self._has_begun = False

    def check(self, reading: Message) -> None:
        """A machine has more tags than its model. They are an error until one of the model's comes."""
        assert reading.channels
        columns = columns_of(self._names, reading.channels)
        if not self._has_begun and all(column is None for column in columns):
            raise mismatch(self._names, reading.channels)

    def push(self, reading: Message, time: float) -> tuple[Ticks | None, int]:
        """The samples that `reading` completes, and how many values it leaves unused."""
        assert reading.channels
        assert reading.samples is not None
        found = [
            (channel, column)
            for channel, column in enumerate(columns_of(self._names, reading.channels))
            if column is not None
        ]
        unused = len(reading.channels) - len(found)
        if not found:
            return None, unused
        self._has_begun = True
        hold, (channels, columns) = self._hold, np.array(found).T
        replaced = hold.replaced
        # Without this, one time in the future would stop the clock until that time had come.
        completed = hold.flush() if hold.is_long_past(time) else []
        completed += hold.push(np.full(len(found), time), channels, reading.samples[0, columns])
        # Readings of one time either end a stretch or go on with it.
        return completed[0] if completed else None, unused + hold.replaced - replaced

    def snapshot(self) -> ReadingsSnapshot | None:
        return ReadingsSnapshot(self._rate, self._names, self._hold.snapshot()) if self._has_begun else None

    def restore(self, saved: ReadingsSnapshot) -> None:
        """Readings that were held for other channels, or on another clock, are of no use."""
        if (saved.rate, saved.names) == (self._rate, self._names):
            self._hold.restore(saved.hold)
            self._has_begun = True
