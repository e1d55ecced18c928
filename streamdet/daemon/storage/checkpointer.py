"""Writing checkpoints and alarms on a thread, so that a slow disk never holds up decisions."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from itertools import accumulate

import msgspec

from streamdet.common.counters import CounterMetric
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import TOTALS, gauge
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.database import STORAGE_ERRORS, UNREADABLE, Database, Stored
from streamdet.streams.records import Checkpoint
from streamdet.wire.events import AlarmEvent

_WRITES = CounterMetric("checkpoints", "Transactions written to the state folder.")
_STORAGE_OK = gauge("storage_ok", "0 while the state folder cannot be written.")
_LAST_WRITE = gauge("last_checkpoint_timestamp_seconds", "When state was last written.")

_PAUSE_SECONDS = 0.05  # between writes, so that a storm of alarms does not wear the flash
_MAX_UNSTORED_ALARMS = 10_000
_MAX_UNSTORED_CLIP_BYTES = 16 << 20
_MAX_UNSTORED_HISTORY_BYTES = 4 << 20

AfterWrite = Callable[[bool], object]


class WriteResult(msgspec.Struct, frozen=True):
    checkpoints: dict[str, Checkpoint | None]
    new_alarms: list[AlarmEvent]
    """Those in no earlier result. After a failed write an alarm is stored later, but told only once."""
    durable: bool
    """They are on disk: the write succeeded, and state is not off."""


class Checkpointer:
    """Gathers changes and writes them, one transaction at a time. `on_write` hears of each, on the loop."""

    def __init__(self, database: Database, loop: Loop, on_write: Callable[[WriteResult], None]) -> None:
        self.limits = Limits()
        self.storage_ok = True
        self.busy = False
        """A write is under way or asked for."""
        self._database, self._loop, self._on_write = database, loop, on_write
        self._pending = Changes()
        self._new_alarms: list[AlarmEvent] = []
        self._waiting: list[AfterWrite] = []
        self._writing = self._write_again = False
        self._not_before = 0.0
        _STORAGE_OK.set_function(lambda: self.storage_ok)

    def load(self) -> Stored:
        try:
            return self._database.load()
        finally:
            self._report_damage()

    def write_now(self, changes: Changes) -> None:
        """Only while no other write is under way. If the disk fails, `changes` wait for the next write."""
        try:
            self._database.write(changes, self.limits)
        except (OSError, *UNREADABLE) as error:
            self._report_failure(error)
            self.add(changes)

    def add(self, changes: Changes) -> None:
        """Keep `changes` for the next write. An alarm or an action among them asks for one."""
        self._pending.update(changes)
        if changes.alarms or changes.actions:
            self._new_alarms += changes.alarms
            self.write()

    def after_write(self, then: AfterWrite) -> None:
        """Write what has gathered, and tell `then` whether it is on disk. `on_write` hears after that."""
        self._waiting.append(then)
        self.write()

    def write(self, at_once: bool = False) -> None:
        """Write what has gathered, as soon as the pause after the last write allows."""
        self.busy = True
        if at_once:
            self._not_before = 0
        if self._writing:
            self._write_again = True
        else:
            self._loop.within(self._not_before - time.monotonic(), self._begin)

    def close(self) -> None:
        """A write that is still under way keeps the database until the process ends."""
        if not self.busy:
            self._database.close()

    def _begin(self) -> None:
        changes, alarms, waiting = self._pending, self._new_alarms, self._waiting
        self._pending, self._new_alarms, self._waiting = Changes(), [], []
        # Even with nothing to write, a database that has gone or come back must show in `storage_ok`.
        is_doubtful = self._database.path is not None and (self._database.is_gone or not self.storage_ok)
        self._writing = self.busy = bool(changes or waiting) or is_doubtful
        if self._writing:
            threading.Thread(
                target=self._store, args=(changes, alarms, waiting), name="store", daemon=True
            ).start()

    def _store(self, changes: Changes, alarms: list[AlarmEvent], waiting: list[AfterWrite]) -> None:
        """The only method that runs off the loop."""
        failure = None
        try:
            self._database.write(changes, self.limits)
        except Exception as error:
            failure = error
        self._loop.post(lambda: self._finish(changes, alarms, waiting, failure))

    def _finish(
        self, changes: Changes, alarms: list[AlarmEvent], waiting: list[AfterWrite], failure: Exception | None
    ) -> None:
        self._report_damage()
        durable = failure is None and self._database.path is not None
        for then in waiting:
            then(durable)
        self._on_write(WriteResult(changes.checkpoints, alarms, durable))
        if durable and not self.storage_ok:
            self.storage_ok = True
            log(logging.INFO, "storage_recovered", "checkpoints are being written again")
        if failure is None:
            _LAST_WRITE.set_to_current_time()
            _WRITES.add(TOTALS)
        else:
            self._report_failure(failure)
            self._keep_for_retry(changes)
        self._not_before = time.monotonic() + (_PAUSE_SECONDS if failure is None else 2 * _PAUSE_SECONDS)
        self._writing = self.busy = False
        if self._write_again:
            self._write_again = False
            self.write()

    def _keep_for_retry(self, changes: Changes) -> None:
        """However long the disk fails, memory is bounded: the oldest alarms, clips and summaries go."""
        changes.update(self._pending)
        self._pending = changes
        dropped = max(0, len(changes.alarms) - _MAX_UNSTORED_ALARMS)
        del changes.alarms[:dropped]
        bytes_left = min(self.limits.clip_bytes, _MAX_UNSTORED_CLIP_BYTES)
        for alarm_id, clip in reversed(list(changes.clips.items())):
            bytes_left -= len(clip.data)
            if bytes_left < 0:
                del changes.clips[alarm_id]
                dropped += 1
        newest_sizes = accumulate(len(block.data) for block in reversed(changes.history))
        too_old = sum(size > _MAX_UNSTORED_HISTORY_BYTES for size in newest_sizes)
        del changes.history[:too_old]
        STORAGE_ERRORS.add(TOTALS, "dropped", dropped + too_old)

    def _report_failure(self, error: BaseException) -> None:
        self.storage_ok = False
        STORAGE_ERRORS.add(TOTALS, "write")
        cause = error if isinstance(error, OSError | sqlite3.Error) else repr(error)
        text = f"cannot write {self._database.path}: {cause}; detection goes on"
        log(logging.ERROR, "storage_failed", text)

    def _report_damage(self) -> None:
        while self._database.damage:
            STORAGE_ERRORS.add(TOTALS, "damaged")
            log(logging.ERROR, "checkpoint_damaged", self._database.damage.pop())
