"""What the HTTP port says about the daemon. It runs on the port's threads, and asks the loop for streams."""

import math
import threading
import time
from importlib.metadata import version
from typing import TYPE_CHECKING, Literal

import msgspec

from streamdet.daemon.metrics import STATES, PluginStatus, Reading, exposition
from streamdet.daemon.orders import Look, Overview

if TYPE_CHECKING:
    from streamdet.daemon.server import Server

STATUS_STREAMS = 200
_PATIENCE = 2.0
_STUCK_SECONDS = 60


class Monitor:
    def __init__(self, server: "Server") -> None:
        self._server = server
        self._one_at_a_time = threading.Lock()
        self._answered = threading.Event()
        self._answered.set()
        self._last = {"oldest": Overview(), "urgent": Overview()}
        self._not_before = 0.0

    def ready(self) -> bool:
        return self._server.ready and self.healthy()

    def healthy(self) -> bool:
        return not self._server.ready or time.monotonic() - self._server.loop.turned < _STUCK_SECONDS

    def metrics(self) -> bytes:
        server = self._server
        overview = self._look("oldest", server.setup.config.limits.metric_streams)
        plugins = [
            PluginStatus(runner.role, runner.settings.label, runner.queue.qsize(), dict(runner.counts))
            for runner in server.plugins.running
        ]
        return exposition(
            Reading(
                ready=server.ready,
                workers=len(server.pool.lanes),
                lag=server.lag,
                queue_bytes=server.pool.size,
                storage_ok=server.keeper.healthy,
                stored_at=server.keeper.stored_at,
                config_ok=server.config_ok,
                counts=dict(server.counts),
                latency=server.pool.latency,
                plugins=plugins,
                overview=overview,
            )
        )

    def status(self, match: str) -> bytes:
        server = self._server
        overview = self._look("urgent", STATUS_STREAMS, match)
        return msgspec.json.encode(
            {
                "version": version("streamdet"),
                "time": time.time(),
                "started": server.started,
                "ready": server.ready,
                "lag": server.lag,
                "storage_ok": server.keeper.healthy,
                "total": sum(overview.states.values()),
                "states": dict.fromkeys(STATES, 0) | overview.states,
                "open_alarms": sum(overview.alarms.values()),
                "streams": overview.streams,
                "alarms": list(server.keeper.recent)[::-1],
            }
        )

    def _look(self, which: Literal["oldest", "urgent"], limit: int, match: str = "") -> Overview:
        """The streams now or, if the loop is too busy to say, as they last were."""
        server, deadline = self._server, time.monotonic() + _PATIENCE

        def answer(overview: Overview) -> None:
            self._last[which] = overview
            self._answered.set()

        def ask() -> None:
            began = time.monotonic()
            # With several workers, each lists its own share, so that the set of series is steady.
            each = math.ceil(limit / len(server.pool.lanes)) if which == "oldest" else limit
            server.pool.look(Look(time.time(), began, which, each, match), limit, answer)
            # However often it is asked, the loop spends a tenth of its time on this at most.
            self._not_before = began + 10 * (time.monotonic() - began)

        if not (server.ready and self._one_at_a_time.acquire(timeout=_PATIENCE)):
            return self._last[which]
        try:
            if self._answered.wait(deadline - time.monotonic()):
                time.sleep(min(_PATIENCE / 2, max(0, self._not_before - time.monotonic())))
                self._answered.clear()
                server.loop.post(ask)
                self._answered.wait(deadline - time.monotonic())
            return self._last[which]
        finally:
            self._one_at_a_time.release()
