"""What the HTTP port says about the daemon. It runs on the port's threads, and asks the loop for streams."""

import contextlib
import time
from importlib.metadata import version

import msgspec
from msgspec.structs import replace
from prometheus_client.core import Metric

from streamdet.daemon.alarms import AlarmAnnouncer, AlarmGate
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.learning.registry import ModelRegistry
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import exposition
from streamdet.daemon.readiness import Readiness
from streamdet.daemon.storage.checkpointer import Checkpointer
from streamdet.daemon.storage.trends import Trends
from streamdet.daemon.transport.runners import RunningPlugins
from streamdet.daemon.web.listing import Listing
from streamdet.daemon.web.overviews import NotServingError, Overviews
from streamdet.daemon.web.stream_metrics import control_metrics, notification_metrics, stream_metrics
from streamdet.daemon.workers.pool import Pool
from streamdet.daemon.workers.status import Brief, StreamStatus, overview_of
from streamdet.report.outlook import Outlook
from streamdet.wire.events import STATES, urgency

_STATUS_STREAMS = 200
_STUCK_SECONDS = 60


class Reporter:
    def __init__(
        self,
        loop: Loop,
        readiness: Readiness,
        pool: Pool,
        checkpointer: Checkpointer,
        alarms: AlarmAnnouncer,
        gate: AlarmGate,
        plugins: RunningPlugins,
        models: ModelRegistry,
        trends: Trends,
    ) -> None:
        self.limits, self.trends = Limits(), trends
        self.readiness, self.alarms, self.gate, self._models = readiness, alarms, gate, models
        self._loop, self._pool, self._checkpointer, self._plugins = loop, pool, checkpointer, plugins
        # Each kind of viewer has its own, so that none waits for another.
        self._scraping, self._listing, self._naming = (Overviews(loop, pool, readiness) for _ in range(3))

    @property
    def storage_ok(self) -> bool:
        return self._checkpointer.storage_ok

    def survey(self) -> list[Brief]:
        return self._listing.survey()

    def describe(self, names: list[str], with_history: bool = False) -> list[StreamStatus]:
        return self._with_outlooks(self._listing.describe(names, with_history))

    def named(self, stream: str) -> StreamStatus | None:
        return next(iter(self._with_outlooks(self._naming.describe([stream]))), None)

    def outlook(self, of: Brief | StreamStatus) -> Outlook | None:
        """None for a stream that is not being judged. To save time, a healthy one's trend is not read."""
        may_rise = of.state == "H1" or (of.state == "H0" and of.alarms)
        return self.trends.outlook(of.stream) if may_rise else None

    def _with_outlooks(self, streams: list[StreamStatus]) -> list[StreamStatus]:
        return [replace(status, outlook=self.outlook(status)) for status in streams]

    def ready(self) -> bool:
        return self.readiness.ready and self.healthy()

    def healthy(self) -> bool:
        """A daemon that is starting may be restoring thousands of streams, with its loop at rest."""
        is_stuck = time.monotonic() - self._loop.last_turn > _STUCK_SECONDS or self._pool.stalled > 0
        return not (self.readiness.ready and is_stuck)

    def metrics(self) -> bytes:
        families = [self._pool.latency.metric(), *self._plugins.metrics()]
        with contextlib.suppress(NotServingError):
            families += self._stream_metrics()
        return exposition(families)

    def _stream_metrics(self) -> list[Metric]:
        briefs, limit = self._scraping.survey(), self.limits.metric_streams
        # With several workers, each lists its own share of the oldest, so that the set of series is steady.
        share = limit / len(self._pool.workers)
        oldest = sorted(brief.stream for brief in briefs if brief.place < share)[:limit]
        overview, controls = overview_of(briefs, self._scraping.describe(oldest)), self.gate.streams.copy()
        silenced = sum(len(self._pool.open_alarms(name)) for name, each in controls.items() if each.silence)
        words = notification_metrics(overview, self._plugins.pages_url)
        return [*stream_metrics(overview), *control_metrics(overview, controls, silenced), *words]

    def status(self, match: str) -> bytes:
        try:
            streams = self._streams(match)
        except NotServingError:
            streams = {"ready": False, "total": None, "states": None, "open_alarms": None, "streams": []}
        return msgspec.json.encode(
            {
                "version": version("streamdet"),
                "time": time.time(),
                "started": self.readiness.started,
                "lag": self.readiness.lag,
                "storage_ok": self.storage_ok,
                "config_ok": self.readiness.reload_error is None,
                **streams,
                "alarms": list(self.alarms.recent)[::-1],
                "standing_out": self._models.standing_out,
                "controls": {
                    name: replace(each, timer=None) for name, each in self.gate.streams.copy().items()
                },
            }
        )

    def _streams(self, match: str) -> dict[str, object]:
        briefs = self.survey()
        found = sorted(
            Listing(match).select(briefs),
            key=lambda brief: (urgency(brief.state, brief.alarms), brief.stream),
        )
        names = [brief.stream for brief in found[:_STATUS_STREAMS]]
        overview = overview_of(briefs, self.describe(names, with_history=True))
        return {
            "ready": True,
            "total": len(briefs),
            "states": dict.fromkeys(STATES, 0) | overview.states,
            "open_alarms": sum(overview.open_alarms.values()),
            "streams": overview.streams,
        }
