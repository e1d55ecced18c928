"""What the HTTP port says about the daemon. It runs on the port's threads, and asks the loop for streams."""

import time
from importlib.metadata import version

import msgspec
from msgspec.structs import replace

from streamdet.daemon.alarms import AlarmAnnouncer, AlarmGate
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.health import Health
from streamdet.daemon.learning.registry import ModelRegistry
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import exposition
from streamdet.daemon.storage.checkpointer import Checkpointer
from streamdet.daemon.transport.runners import RunningPlugins
from streamdet.daemon.web.overviews import Overviews
from streamdet.daemon.web.stream_metrics import control_metrics, stream_metrics
from streamdet.daemon.workers.pool import Pool
from streamdet.daemon.workers.status import Overview, StreamStatus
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
        gate: AlarmGate,
        plugins: RunningPlugins,
        models: ModelRegistry,
    ) -> None:
        self.limits = Limits()
        self.health, self.alarms, self.gate, self._models = health, alarms, gate, models
        self._loop, self._pool, self._checkpointer, self._plugins = loop, pool, checkpointer, plugins
        self._oldest, self._urgent = Overviews("oldest", loop, pool), Overviews("urgent", loop, pool)
        self._named = Overviews("named", loop, pool)

    @property
    def storage_ok(self) -> bool:
        return self._checkpointer.storage_ok

    def most_urgent(self, limit: int, match: str) -> Overview:
        return self._urgent.ask(limit, match) if self.health.ready else Overview()

    def named(self, stream: str) -> StreamStatus | None:
        return next(iter(self._named.ask(1, stream).streams), None) if self.health.ready else None

    def ready(self) -> bool:
        return self.health.ready and self.healthy()

    def healthy(self) -> bool:
        """A daemon that is starting may be restoring thousands of streams, with its loop at rest."""
        is_stuck = time.monotonic() - self._loop.last_turn > _STUCK_SECONDS or self._pool.stalled > 0
        return not (self.health.ready and is_stuck)

    def metrics(self) -> bytes:
        overview = self._oldest.ask(self.limits.metric_streams) if self.health.ready else Overview()
        controls = self.gate.streams.copy()
        silenced = sum(len(self._pool.open_alarms(name)) for name, each in controls.items() if each.silence)
        of_streams = *stream_metrics(overview), *control_metrics(overview, controls, silenced)
        return exposition([self._pool.latency.metric(), *self._plugins.metrics(), *of_streams])

    def status(self, match: str) -> bytes:
        overview = self.most_urgent(_STATUS_STREAMS, match)
        return msgspec.json.encode(
            {
                "version": version("streamdet"),
                "time": time.time(),
                "started": self.health.started,
                "ready": self.health.ready,
                "lag": self.health.lag,
                "storage_ok": self.storage_ok,
                "config_ok": self.health.reload_error is None,
                "total": sum(overview.states.values()),
                "states": dict.fromkeys(STATES, 0) | overview.states,
                "open_alarms": sum(overview.open_alarms.values()),
                "streams": overview.streams,
                "alarms": list(self.alarms.recent)[::-1],
                "standing_out": self._models.standing_out,
                "controls": {
                    name: replace(each, timer=None) for name, each in self.gate.streams.copy().items()
                },
            }
        )
