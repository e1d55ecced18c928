"""What the HTTP port says about the daemon. It runs on the port's threads, and asks the loop for streams."""

import math
import threading
import time
from importlib.metadata import version
from typing import Literal

import msgspec

from streamdet.daemon.alarms import AlarmAnnouncer
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.health import Health
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import exposition
from streamdet.daemon.storage.checkpointer import Checkpointer
from streamdet.daemon.transport.runners import RunningPlugins
from streamdet.daemon.web.stream_metrics import stream_metrics
from streamdet.daemon.workers.commands import QueryStatus, Reply, clocks
from streamdet.daemon.workers.pool import Pool
from streamdet.daemon.workers.status import Overview, merge
from streamdet.wire.events import STATES

_STATUS_STREAMS = 200
_TIMEOUT_SECONDS = 2.0
_STUCK_SECONDS = 60
# However often it is asked, the loop spends no more than this share of its time on answering.
_MAX_SHARE_OF_LOOP = 0.1


class Reporter:
    def __init__(
        self,
        loop: Loop,
        health: Health,
        pool: Pool,
        checkpointer: Checkpointer,
        alarms: AlarmAnnouncer,
        plugins: RunningPlugins,
    ) -> None:
        self.limits = Limits()
        self._loop, self._health, self._pool = loop, health, pool
        self._checkpointer, self._alarms, self._plugins = checkpointer, alarms, plugins
        self._one_at_a_time = threading.Lock()
        self._answered = threading.Event()
        self._answered.set()
        self._last = {"oldest": Overview(), "urgent": Overview()}
        self._not_before = 0.0

    def ready(self) -> bool:
        return self._health.ready and self.healthy()

    def healthy(self) -> bool:
        """A daemon that is starting may be compiling, with its loop at rest."""
        return not self._health.ready or time.monotonic() - self._loop.last_turn < _STUCK_SECONDS

    def metrics(self) -> bytes:
        overview = self._overview("oldest", self.limits.metric_streams)
        return exposition([self._pool.latency.metric(), *self._plugins.metrics(), *stream_metrics(overview)])

    def status(self, match: str) -> bytes:
        overview = self._overview("urgent", _STATUS_STREAMS, match)
        return msgspec.json.encode(
            {
                "version": version("streamdet"),
                "time": time.time(),
                "started": self._health.started,
                "ready": self._health.ready,
                "lag": self._health.lag,
                "storage_ok": self._checkpointer.storage_ok,
                "total": sum(overview.states.values()),
                "states": dict.fromkeys(STATES, 0) | overview.states,
                "open_alarms": sum(overview.open_alarms.values()),
                "streams": overview.streams,
                "alarms": list(self._alarms.recent)[::-1],
            }
        )

    def _overview(self, which: Literal["oldest", "urgent"], limit: int, match: str = "") -> Overview:
        """The streams now or, if the loop is too busy to say, as they last were."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        if not (self._health.ready and self._one_at_a_time.acquire(timeout=_TIMEOUT_SECONDS)):
            return self._last[which]
        try:
            # An earlier query that timed out may still be with the workers.
            if self._answered.wait(deadline - time.monotonic()):
                time.sleep(min(_TIMEOUT_SECONDS / 2, max(0, self._not_before - time.monotonic())))
                self._answered.clear()
                self._loop.post(lambda: self._query(which, limit, match))
                self._answered.wait(deadline - time.monotonic())
            return self._last[which]
        finally:
            self._one_at_a_time.release()

    def _query(self, which: Literal["oldest", "urgent"], limit: int, match: str) -> None:
        """The only method that runs on the loop."""

        def answer(replies: list[Reply]) -> None:
            parts = [reply.overview for reply in replies if reply.overview]
            self._last[which] = merge(parts, which == "urgent", limit)
            self._answered.set()

        now, began = clocks()
        # With several workers, each lists its own share of the oldest, so that the set of series is steady.
        each = math.ceil(limit / len(self._pool.workers)) if which == "oldest" else limit
        self._pool.broadcast(QueryStatus(now, began, which, each, match), answer)
        self._not_before = began + (time.monotonic() - began) / _MAX_SHARE_OF_LOOP
