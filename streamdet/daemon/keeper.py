"""Gets checkpoints and alarms to the disk off the serving loop, and only then tells the world of them."""

import logging
import sqlite3
import threading
import time
from collections import Counter, deque
from collections.abc import Callable

from msgspec.structs import replace

from streamdet.daemon.config import Limits
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop
from streamdet.daemon.orders import Changes, Saved
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.store import UNREADABLE, Store
from streamdet.wire.events import Ack, AlarmEvent, encode_event

_PAUSE = 0.05  # between writes, so that a storm of alarms does not wear the flash
_REPEAT_EVERY = 2.0
_REPEAT_FOR = 30.0
_REQUEST_EVERY = 0.25
_MAX_UNSTORED_ALARMS = 10_000
_ACKS_PER_SECOND = 5000


class Receipts:
    """The acks: what is safe of each stream's run."""

    def __init__(self, loop: Loop, publisher: Publisher) -> None:
        self._loop, self._publisher = loop, publisher
        self._acks: dict[str, Ack] = {}
        self._fresh: dict[str, float] = {}
        self._requested: dict[str, tuple[float, Ack]] = {}
        self._refusals: dict[str, Ack] = {}
        self._due: dict[str, None] = {}
        self._trickled: float | None = None

    def record(self, saved: dict[str, Saved | None], durable: bool) -> None:
        now = time.monotonic()
        for name, record in saved.items():
            if record is None or record.run is None or record.seq is None:
                self._acks.pop(name, None)
                continue
            if durable:
                ack = Ack(name, record.run, record.seq, None)
            else:
                ack = Ack(name, record.run, self._safe(name, record.run), None, record.seq)
            # A sender that missed a refusal must not take this ack for good news.
            if (refusal := self._refusals.get(name)) and refusal.run == record.run:
                ack = replace(ack, refused=refusal.refused, error=refusal.error)
            self._acks[name] = ack
            self._fresh[name], self._due[name] = now, None
        self._loop.within(0, self._trickle)
        self._loop.within(_REPEAT_EVERY, self._repeat)

    def request(self, request: Ack) -> None:
        """Publish a request to resend or a refusal, unless it has only just been made."""
        now = time.monotonic()
        when, before = self._requested.get(request.stream, (0.0, None))
        if request != before or now - when > _REQUEST_EVERY:
            if len(self._requested) > 10_000:
                self._requested, self._refusals = {}, {}
            if request.error and request.unsaved is None:
                self._refusals[request.stream] = request
            self._requested[request.stream] = now, request
            seq = self._safe(request.stream, request.run)
            self._publisher.publish([encode_event(replace(request, seq=seq))])

    def _safe(self, name: str, run: str | int) -> int:
        ack = self._acks.get(name)
        return ack.seq if ack and ack.run == run else -1

    def _repeat(self) -> None:
        oldest = time.monotonic() - _REPEAT_FOR
        self._fresh = {name: when for name, when in self._fresh.items() if when > oldest}
        self._due.update(dict.fromkeys(self._fresh))
        self._trickle()
        if self._fresh:
            self._loop.within(_REPEAT_EVERY, self._repeat)

    def _trickle(self) -> None:
        """A few at a time, so that decisions do not wait behind thousands of acks."""
        now = time.monotonic()
        self.send(16 + int(_ACKS_PER_SECOND * (now - (self._trickled or now))))
        self._trickled = now if self._due else None
        if self._due:
            self._loop.within(0.001, self._trickle)

    def send(self, most: int | None = None) -> None:
        names = [self._due.popitem()[0] for _ in range(min(len(self._due), most or len(self._due)))]
        self._publisher.publish(encode_event(self._acks[name]) for name in names if name in self._acks)


class Keeper:
    """Gathers changes and writes them, one transaction at a time. `ripe` hears of each stored baseline."""

    def __init__(
        self,
        store: Store,
        loop: Loop,
        publisher: Publisher,
        counts: Counter[str],
        ripe: Callable[[str], None],
    ) -> None:
        self.limits = Limits()
        self.receipts = Receipts(loop, publisher)
        self.recent: deque[AlarmEvent] = deque(maxlen=100)
        self.healthy = True
        self.stored_at = 0.0
        self.busy = False
        """A write is under way or asked for."""
        self._store, self._loop, self._publisher, self._counts, self._ripe = (
            store,
            loop,
            publisher,
            counts,
            ripe,
        )
        self._pending = Changes()
        self._unpublished: list[AlarmEvent] = []
        self._writing = self._again = False
        self._not_before = 0.0

    def load(self) -> dict[str, Saved]:
        saved: dict[str, Saved] = {}
        try:
            saved, alarms = self._store.load()
            self.recent.extend(alarms)
        except (OSError, *UNREADABLE) as error:
            self._fail(error)
        self._report_damage()
        self.receipts.record(dict(saved), durable=True)
        return saved

    def add(self, changes: Changes) -> None:
        self._pending.update(changes)
        if changes.alarms:
            self._unpublished += changes.alarms
            self.write()

    def write(self, at_once: bool = False) -> None:
        """Write what has gathered, as soon as the pause after the last write allows."""
        self.busy = True
        if at_once:
            self._not_before = 0
        if self._writing:
            self._again = True
        else:
            self._loop.within(self._not_before - time.monotonic(), self._begin)

    def _begin(self) -> None:
        changes, alarms = self._pending, self._unpublished
        self._pending, self._unpublished = Changes(), []
        self._writing = self.busy = bool(changes)
        if changes:
            threading.Thread(
                target=self._store_all, args=(changes, alarms), name="store", daemon=True
            ).start()

    def _store_all(self, changes: Changes, alarms: list[AlarmEvent]) -> None:
        failure = None
        try:
            self._store.write(changes, self.limits)
        except Exception as error:
            failure = error
        self._loop.post(lambda: self._finish(changes, alarms, failure))

    def _finish(self, changes: Changes, alarms: list[AlarmEvent], failure: Exception | None) -> None:
        self._report_damage()
        # An alarm that the disk would not take still has to be heard. It is journalled when the disk is back.
        self._publish(alarms)
        self.receipts.record(changes.saved, durable=failure is None and self._store.path is not None)
        if failure is None:
            if not self.healthy and self._store.path:
                self.healthy = True
                log(logging.INFO, "storage_recovered", "checkpoints are being written again")
            self.stored_at = time.time()
            self._counts["checkpoints"] += 1
            for name, saved in changes.saved.items():
                if saved and saved.ripe:
                    self._ripe(name)
        else:
            self._fail(failure)
            self._put_back(changes)
        self._not_before = time.monotonic() + (_PAUSE if failure is None else 2 * _PAUSE)
        again, self._again, self._writing, self.busy = self._again, False, False, False
        if again:
            self.write()

    def _publish(self, alarms: list[AlarmEvent]) -> None:
        self._publisher.publish(map(encode_event, alarms))
        self.recent.extend(alarms)
        for alarm in alarms:
            raised = alarm.state == "raised"
            self._counts[f"alarms:{alarm.kind}"] += raised
            log(
                logging.WARNING if raised else logging.INFO,
                f"alarm_{alarm.state}",
                alarm.kind,
                stream=alarm.stream,
                id=alarm.id,
                channels=",".join(alarm.channels),
                label=alarm.label,
                reason=alarm.reason,
            )

    def _put_back(self, changes: Changes) -> None:
        """Keep `changes` for the next write, within bounds."""
        changes.update(self._pending)
        self._pending = changes
        lost = max(0, len(changes.alarms) - _MAX_UNSTORED_ALARMS)
        del changes.alarms[:lost]
        room = min(self.limits.clip_bytes, 16 << 20)
        for alarm, clip in reversed(list(changes.clips.items())):
            if (room := room - len(clip.data)) < 0:
                del changes.clips[alarm]
                lost += 1
        self._counts["storage_errors:dropped"] += lost

    def _fail(self, error: BaseException) -> None:
        self.healthy = False
        self._counts["storage_errors:write"] += 1
        cause = error if isinstance(error, OSError | sqlite3.Error) else repr(error)
        log(logging.ERROR, "storage_failed", f"cannot write {self._store.path}: {cause}; detection goes on")

    def _report_damage(self) -> None:
        while self._store.damage:
            self._counts["storage_errors:damaged"] += 1
            log(logging.ERROR, "checkpoint_damaged", self._store.damage.pop())
