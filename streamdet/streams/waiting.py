"""Messages that wait, in order of their time."""

import bisect
import math
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from streamdet.signals.timing import rates_differ
from streamdet.wire.codec import Message, decode, encode

_MOST_MESSAGES, _MOST_VALUES = 4096, 1 << 18
SET_BACK_SECONDS = 10.0
"""For so long must older messages come at the pace of real time, and no others, to set a clock back."""


class Waiting(msgspec.Struct, gc=False):
    time: float
    """Where it stands in line: its own time, or that of the message which it continues."""
    arrived: float
    """In Unix seconds."""
    message: Message

    @property
    def shape(self) -> tuple[int, ...]:
        assert self.message.samples is not None
        return self.message.samples.shape


class Line:
    """Messages of one time stay in the order in which they came."""

    def __init__(self, saved: Iterable[tuple[float, float, bytes]] = ()) -> None:
        self.entries: list[Waiting] = []
        self.samples = self._values = 0
        for time, arrived, encoded in saved:
            self.add(Waiting(time, arrived, decode(encoded, len(encoded))))

    @property
    def is_overfull(self) -> bool:
        return len(self.entries) > _MOST_MESSAGES or self._values > _MOST_VALUES

    def add(self, entry: Waiting) -> None:
        bisect.insort(self.entries, entry, key=attrgetter("time"))
        self._count(entry, 1)

    def pop_first(self) -> Waiting:
        self._count(entry := self.entries.pop(0), -1)
        return entry

    def pop_all(self) -> list[Waiting]:
        entries, self.entries = self.entries, []
        self.samples = self._values = 0
        return entries

    def _count(self, entry: Waiting, sign: int) -> None:
        samples, channels = entry.shape
        self.samples += sign * samples
        self._values += sign * samples * channels

    def snapshot(self) -> list[tuple[float, float, bytes]]:
        return [(entry.time, entry.arrived, encode(entry.message)) for entry in self.entries]


class Older(msgspec.Struct, array_like=True):
    """Messages from before a stream's present: a gateway's backlog, or else its clock was set back.

    Their times cannot tell which, but their pace can: a backlog comes faster than it was measured, or between
    present data, and a clock that was set back goes on at the pace of ours. It is stored.
    """

    line: Line = msgspec.field(default_factory=Line)
    since: float = 0.0
    heard: float = 0.0
    """When the first and the last of those in `line` arrived."""
    last_time: float = -math.inf
    pace_from: tuple[float, float] | None = None
    """The time and the arrival of the message from which the pace is measured. Present data resets it."""

    def add(self, entry: Waiting) -> None:
        if not self.line.entries:
            self.since = entry.arrived
        self.heard, self.last_time = entry.arrived, entry.time
        self.line.add(entry)

    def keeps_pace(self, entry: Waiting) -> bool:
        """Whether the older messages up to this one show that the clock was set back."""
        if self.pace_from:
            time, arrived = self.pace_from
            if abs(elapsed := entry.arrived - arrived) < SET_BACK_SECONDS:
                return False
            if not rates_differ(entry.time - time, elapsed):
                return True
        self.pace_from = entry.time, entry.arrived
        return False
