"""Running a source on a thread behind a queue. What it has delivered is never dropped."""

import math
import threading
import time
from collections import deque
from typing import Self

from streamdet.daemon.config.schema import PluginConfig
from streamdet.daemon.loop import Action
from streamdet.daemon.plugins import Source
from streamdet.daemon.transport.plugin_thread import FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, PluginThread
from streamdet.daemon.workers.backlog import BATCH_BYTES
from streamdet.wire.bundles import from_outside, messages_in

FINISHING_SECONDS = 60
"""A source that is told to stop has this long to hand over what it has acknowledged."""
_QUEUE_BYTES = 16 << 20
_STEADY_SECONDS = 60  # A source that has run for this long is tried again after the shortest pause.
_IDLE_SECONDS = 1.0  # One that is told to stop, and is idle for this long, is taken to have no more.


class SourceRunner(PluginThread):
    """It is itself the `deliver` that its source is given."""

    role = "source"

    def __init__(self, settings: PluginConfig, source: Source) -> None:
        super().__init__(settings)
        self._source = source
        self._messages: deque[tuple[bytes, int]] = deque()
        """Each with the number that it stands for, which is more than one for a bundle."""
        self._count = self._bytes = 0
        self._lock = threading.Lock()
        self._has_space = threading.Condition(self._lock)
        self._is_awaited = True
        """The loop found nothing when it last looked, and will not look again unless it is woken."""
        self._busy_at, self._closes_at = 0.0, math.inf
        self.wake: Action = lambda: None
        self.identity = ""

    @property
    def queued(self) -> int:
        return self._count

    def stop(self) -> None:
        if not self.stopping.is_set():
            self._busy_at = time.monotonic()
            self._closes_at = self._busy_at + FINISHING_SECONDS
            self.stopping.set()

    @property
    def has_finished(self) -> bool:
        """It was told to stop, and all that it had has been taken."""
        is_busy = self.thread.is_alive() and time.monotonic() - self._busy_at < _IDLE_SECONDS
        return self.stopping.is_set() and not (is_busy or self.queued)

    def _run(self, predecessors: list[Self]) -> None:
        # They must finish first, so that no message is taken twice or out of turn.
        while not all(earlier.has_finished for earlier in predecessors):
            time.sleep(0.01)
        predecessors.clear()
        pause = FIRST_PAUSE_SECONDS
        while not self.stopping.is_set():
            began = time.monotonic()
            try:
                self._source.run(self, self.stopping)
                return
            except BaseException as error:
                self._failed(error)
            was_steady = time.monotonic() - began > _STEADY_SECONDS
            pause = FIRST_PAUSE_SECONDS if was_steady else min(LONGEST_PAUSE_SECONDS, 2 * pause)
            self.stopping.wait(pause)

    def __call__(self, message: bytes) -> None:
        if not isinstance(message, bytes | bytearray | memoryview):
            raise TypeError(f"deliver takes a wire message as bytes, not {type(message).__name__}")
        self.extend([from_outside(bytes(message))])

    def extend(self, messages: list[bytes]) -> None:
        with self._lock:
            for place, message in enumerate(messages):
                while self._count >= self.settings.queue or self._bytes > _QUEUE_BYTES:
                    self._has_space.wait()
                if self._closes_at < math.inf and time.monotonic() > self._closes_at:
                    self.counts["dropped"] += sum(map(messages_in, messages[place:]))
                    raise ConnectionError(
                        f"it was told to stop {FINISHING_SECONDS} s ago, and still delivers"
                    )
                self._messages.append((message, count := messages_in(message)))
                self._count += count
                self._bytes += len(message)
                if self._is_awaited:
                    self._is_awaited = False
                    self.wake()

    def take(self, most: int) -> list[bytes]:
        """Up to a batch. After getting any, the caller must look again soon."""
        with self._lock:
            messages, count, size = list[bytes](), 0, 0
            while self._messages and len(messages) < most and size < BATCH_BYTES:
                message, own = self._messages.popleft()
                messages.append(message)
                count, size = count + own, size + len(message)
            self._count -= count
            self._bytes -= size
            self._busy_at = time.monotonic() if messages else self._busy_at
            self._is_awaited = not messages
            self.counts["delivered"] += count
            self._has_space.notify_all()
        return messages
