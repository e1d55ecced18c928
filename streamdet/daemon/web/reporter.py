"""What the HTTP port says about the daemon. It runs on the port's threads, and asks the loop for streams."""

import time
from importlib.metadata import version

import msgspec

from streamdet.daemon.alarms import AlarmAnnouncer
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.health import Health
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import exposition
from streamdet.daemon.storage.checkpointer import Checkpointer
from streamdet.daemon.transport.runners import RunningPlugins
from streamdet.daemon.web.overviews import Overviews
from streamdet.daemon.web.stream_metrics import stream_metrics
from streamdet.daemon.workers.pool import Pool
from streamdet.daemon.workers.status import Overview
from streamdet.wire.events import STATES

_STATUS_STREAMS = 200
_STUCK_SECONDS = 60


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
        self._oldest, self._urgent = Overviews("oldest", loop, pool), Overviews("urgent", loop, pool)

    def ready(self) -> bool:
        return self._health.ready and self.healthy()

    def healthy(self) -> bool:
        """A daemon that is starting may be compiling, with its loop at rest."""
        is_stuck = time.monotonic() - self._loop.last_turn > _STUCK_SECONDS or self._pool.stalled > 0
        return not (self._health.ready and is_stuck)

    def metrics(self) -> bytes:
        overview = self._oldest.ask(self.limits.metric_streams) if self._health.ready else Overview()
        return exposition([self._pool.latency.metric(), *self._plugins.metrics(), *stream_metrics(overview)])

    def status(self, match: str) -> bytes:
        overview = self._urgent.ask(_STATUS_STREAMS, match) if self._health.ready else Overview()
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
