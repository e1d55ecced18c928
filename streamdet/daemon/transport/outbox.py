"""The alarm events that one sink has yet to deliver. The journal holds the same, for after a restart."""

import hashlib
import itertools
import logging
import threading
from collections import deque
from collections.abc import Iterable

import msgspec

from streamdet.common.counters import CounterMetric
from streamdet.daemon.config.schema import SinkConfig
from streamdet.daemon.logs import log_always
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.storage.changes import SinkPlace
from streamdet.wire.events import AlarmEvent

_ORPHANED = CounterMetric("orphaned_alarms", "Alarm events that waited for a sink which was removed.")

_MOST_LATER = 1000


class AlarmOutbox:
    """The serving loop adds, and the sink's thread removes. `digest` stands for the sink's receiver."""

    def __init__(self, digest: str = "", earlier: "AlarmOutbox | None" = None) -> None:
        self.digest = digest
        self.last_done: AlarmEvent | None = None
        self._waiting: deque[tuple[int, AlarmEvent]] = deque()
        self._lock = threading.Lock()
        if earlier is not None:
            with earlier._lock:
                self.last_done, self._waiting = earlier.last_done, earlier._waiting.copy()

    @classmethod
    def of_stored(cls, digest: str, alarms: Iterable[AlarmEvent]) -> "AlarmOutbox":
        outbox = cls(digest)
        outbox._waiting.extend((-1, alarm) for alarm in alarms if not alarm.silenced)
        return outbox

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
        """The oldest event's turn among all that the sink was offered, and that event."""
        with self._lock:
            return self._waiting[0] if self._waiting else None

    def later(self) -> list[AlarmEvent]:
        """The next events behind that one."""
        with self._lock:
            return [alarm for _, alarm in itertools.islice(self._waiting, 1, _MOST_LATER)]

    def done(self, alarm: AlarmEvent) -> None:
        """Move past `alarm`, if it is the oldest."""
        with self._lock:
            if self._waiting and self._waiting[0][1] is alarm:
                _, self.last_done = self._waiting.popleft()


def pass_on_alarms(before: dict[str, AlarmOutbox], sinks: dict[str, SinkConfig]) -> dict[str, SinkPlace]:
    """For each of `sinks` by name, whose waiting alarms it takes over.

    It is the same sink as an earlier one if it has that one's receiver, or else its name. Where all has
    changed, each new sink gets the alarms of one that is gone: a repeat does less harm than a loss.
    """
    digests = {name: _digest(sink) for name, sink in sinks.items()}
    gone, heirs = dict(before), dict[str, str]()
    for same_receiver, same_name in ((True, True), (True, False), (False, True)):
        for name, (old, outbox) in itertools.product(sinks, before.items()):
            is_alike = (outbox.digest == digests[name] or not same_receiver) and (
                old == name or not same_name
            )
            if is_alike and name not in heirs and old in gone:
                heirs[name] = old
                del gone[old]
    fullest = max(gone, key=lambda old: len(gone[old]), default=None)
    for old, outbox in gone.items():
        if len(outbox) and len(heirs) == len(sinks):
            _ORPHANED.add(TOTALS, amount=len(outbox))
            text = f"{len(outbox):,} alarm events waited for it, and are now only in the journal"
            log_always(logging.WARNING, "sink_removed", text, plugin=old)
    return {name: SinkPlace(digests[name], heirs.get(name, fullest)) for name in sinks}


def _digest(sink: SinkConfig) -> str:
    """The options may hold a secret, so they are not stored themselves."""
    receiver = msgspec.json.encode((sink.plugin, sink.options, sink.match), order="sorted")
    return hashlib.sha256(receiver).hexdigest()
