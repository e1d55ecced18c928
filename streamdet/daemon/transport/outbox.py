"""The alarm events that one sink has yet to deliver. The journal holds the same, for after a restart."""

import threading
from collections import deque

from streamdet.wire.events import AlarmEvent


class AlarmOutbox:
    """The serving loop adds, and the sink's thread removes. It outlasts a change of the sink's settings."""

    def __init__(self) -> None:
        self.last_done: AlarmEvent | None = None
        self._waiting: deque[tuple[int, AlarmEvent]] = deque()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, turn: int, alarm: AlarmEvent, most: int) -> int:
        """Keep `alarm` among the latest `most`, as the journal does. Returns how many were given up."""
        with self._lock:
            self._waiting.append((turn, alarm))
            excess = max(0, len(self._waiting) - most)
            for _ in range(excess):
                self._waiting.popleft()
        return excess

    def first(self) -> tuple[int, AlarmEvent] | None:
        """The oldest event, after its turn among all that the sink was offered."""
        with self._lock:
            return self._waiting[0] if self._waiting else None

    def done(self, alarm: AlarmEvent) -> None:
        """A thread that a reload has replaced may report an event that its successor is already past."""
        with self._lock:
            if self._waiting and self._waiting[0][1] is alarm:
                _, self.last_done = self._waiting.popleft()
