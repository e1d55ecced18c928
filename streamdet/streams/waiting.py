"""Messages that wait, in order of their time."""

import bisect
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from streamdet.streams.records import WaitingSnapshot
from streamdet.wire.codec import Message, decode, encode

_MOST_MESSAGES, _MOST_VALUES = 4096, 1 << 18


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

    __slots__ = ("_values", "entries", "samples")

    def __init__(self, saved: Iterable[WaitingSnapshot] = ()) -> None:
        self.entries: list[Waiting] = []
        self.samples = self._values = 0
        for time, arrived, frame in saved:
            self.add(Waiting(time, arrived, decode(frame, len(frame))))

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

    def snapshot(self) -> list[WaitingSnapshot]:
        return [(entry.time, entry.arrived, encode(entry.message)) for entry in self.entries]
