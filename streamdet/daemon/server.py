"""The main process: it puts the daemon's parts together, and starts, reloads and stops them."""

import contextlib
import gc
import logging
import os
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from streamdet.common.counters import CounterMetric
from streamdet.daemon import control_socket, logs, systemd
from streamdet.daemon.alarms import AlarmAnnouncer, AlarmGate
from streamdet.daemon.config.markers import changes_needing_restart
from streamdet.daemon.config.schema import OFF, Config
from streamdet.daemon.controls import Controls
from streamdet.daemon.learning.registry import LearnedModels, ModelRegistry
from streamdet.daemon.loading import load_config
from streamdet.daemon.logs import log, log_always
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.readiness import Readiness
from streamdet.daemon.schedule import CheckpointSchedule
from streamdet.daemon.storage import folder
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.checkpointer import Checkpointer, WriteResult
from streamdet.daemon.storage.database import Database
from streamdet.daemon.storage.histories import Histories
from streamdet.daemon.storage.trends import Trends
from streamdet.daemon.transport.access import is_private
from streamdet.daemon.transport.acknowledgements import Acknowledgements
from streamdet.daemon.transport.endpoints import Endpoints
from streamdet.daemon.transport.ingest import IngestReader
from streamdet.daemon.transport.publisher import Publisher
from streamdet.daemon.transport.runners import RunningPlugins
from streamdet.daemon.transport.source_runner import FINISHING_SECONDS
from streamdet.daemon.web.reporter import Reporter
from streamdet.daemon.web.server import listen
from streamdet.daemon.web.site import Site
from streamdet.daemon.workers.backlog import BATCH_BYTES
from streamdet.daemon.workers.commands import FindStale, PublishStates, Reply, TapSamples, clocks
from streamdet.daemon.workers.pool import Pool
from streamdet.errors import StreamdetError
from streamdet.signals import units
from streamdet.streams.counters import RECEIVED, REJECTED
from streamdet.wire.codec import MessageError

_RELOADS = CounterMetric("reloads", "Reloads of the config and models.", "result", ("ok", "failed"))

# The seconds for each stage of a stop, which make two at most. What sources have acknowledged may take more.
_READING_SECONDS, _DECIDING_SECONDS, _WRITING_SECONDS = 0.5, 0.1, 0.7
_SOURCES_WRITING_SECONDS = 6
# Among the stored facts. A daemon that finds the first to be "yes" follows one that did not finish.
_SERVING, _IDENTITY = "serving", "identity"
_PLUGINS_STOP_SECONDS = 0.3
_SOURCES_GATHER_SECONDS = 0.001  # A busy source is looked at this often, rather than woken for each message.
# The longest that another thread, such as the one that stores, keeps the interpreter from the serving loop.
_SWITCH_SECONDS = 0.0002


def serve(read_config: Callable[[], Config]) -> None:
    """Run the daemon on the main thread, until SIGTERM or Ctrl-C. SIGHUP calls `read_config` again."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    with contextlib.ExitStack() as cleanup:
        Server(read_config, cleanup).run()


class Server:
    def __init__(self, read_config: Callable[[], Config], cleanup: contextlib.ExitStack) -> None:
        self._loop = loop = Loop()
        loop.on_signal(signal.SIGHUP, self._reload)
        self._read_config, self._cleanup = read_config, cleanup
        self._loaded = load_config(read_config())
        config = self._loaded.config
        logs.configure(config.log_format)
        self._readiness = Readiness()
        self._stopping = self._has_room = False
        self._takes_senders = True

        self._endpoints = Endpoints(config, self._loaded.access, loop, self._refuse)
        cleanup.callback(self._endpoints.close)
        self._folder = self._claim_folder(config)
        self._ingest = IngestReader(self._endpoints.ingest, self._refuse)
        self._plugins = RunningPlugins(
            wake=lambda: loop.post(self._read_sources),
            has_rule=lambda stream: self._loaded.config.rule_for(stream) is not None,
        )
        cleanup.callback(self._plugins.close, _PLUGINS_STOP_SECONDS)
        self._publisher = Publisher(
            self._endpoints.publish,
            loop,
            publish_states=lambda prefixes: self._pool.broadcast(PublishStates(*clocks(), prefixes)),
            tap_samples=lambda prefixes: self._pool.broadcast(TapSamples(*clocks(), prefixes)),
        )
        self._acks = Acknowledgements(loop, self._publisher)
        self._alarms = AlarmAnnouncer(self._publisher, self._plugins)
        self._gate = AlarmGate()

        self._pool: Pool = Pool(config.workers, loop, self._on_reply)
        cleanup.callback(self._pool.close)
        self._models = ModelRegistry(self._folder, self._pool, loop)
        cleanup.callback(self._models.close)
        self._database = Database(self._folder)
        self._checkpointer = Checkpointer(self._database, loop, self._on_write)
        self._checkpointer.storage_ok = self._folder is not None or config.state == OFF
        self._checkpoints = CheckpointSchedule(loop, self._pool, self._checkpointer)
        self._trends = Trends(self._pool.knows, self._pool.open_alarms)
        self._histories = Histories()
        self._controls = Controls(
            self._folder,
            loop,
            self._readiness,
            self._pool,
            self._models,
            self._checkpointer,
            self._gate,
            self._alarms,
            self._histories,
        )

        self._reporter = Reporter(
            loop,
            self._readiness,
            self._pool,
            self._checkpointer,
            self._alarms,
            self._gate,
            self._plugins,
            self._models,
            self._trends,
        )
        self._site = Site(self._folder, self._reporter, self._controls, self._models, self._loaded)
        self._http = listen(config.metrics, self._reporter, self._site)
        self._plugins.pages_url = config.url_for_links(self._http.url) if self._http else None
        self._plugins.is_silenced = lambda stream: self._gate.of(stream).silence is not None

    def _claim_folder(self, config: Config) -> Path | None:
        if config.state == OFF:
            return None
        try:
            path = folder.state_folder(config.state, self._endpoints.ingest_at)
            self._cleanup.enter_context(folder.claim(path))
        except (OSError, RuntimeError) as error:  # RuntimeError: this user has no home folder.
            if config.state is not None or config.learns:
                raise
            text = f"serving without state ({error}): give --state a folder"
            log_always(logging.ERROR, "storage_failed", text)
            return None
        return path

    def run(self) -> None:
        self._start()
        while not self._stopping:
            self._turn()
        self._stop()

    def _start(self) -> None:
        stored, config = self._checkpointer.load(), self._loaded.config
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.on_signal(number, self._ask_to_stop)
        identity = stored.facts.get(_IDENTITY) or secrets.token_hex()
        self._checkpointer.write_now(Changes(facts={_IDENTITY: identity, _SERVING: "yes"}))
        # A copy of the state folder, as on a cloned device, must not pass for the same daemon.
        self._plugins.identity = f"{identity} {socket.gethostname()}" if self._folder else ""
        self._alarms.resume(stored)
        self._apply(self._models.read_learned(config, stored.checkpoints))
        self._gate.streams = stored.controls
        self._controls.resume(stored)
        self._trends.resume(stored.trends)
        self._acks.acknowledge(stored.checkpoints, durable=True)
        self._pool.restore(stored.checkpoints, after_crash=stored.facts.get(_SERVING) == "yes")
        self._expect()
        # A worker answers this only when it has loaded its models and restored its streams.
        self._pool.broadcast(FindStale(*clocks()), lambda _: self._become_ready())
        self._supervise()

    def _become_ready(self) -> None:
        # What exists now lives as long as the daemon, and walking it would cost a pause of many windows.
        gc.collect()
        gc.freeze()
        self._readiness.ready = True
        ingest, publish = self._endpoints.ingest_at, self._endpoints.publish_at
        http = self._http.url if self._http else None
        if self._folder:
            self._listen_for_controls(self._folder)
            running = folder.RunningDaemon(os.getpid(), ingest, publish, http)
            self._cleanup.enter_context(folder.announced(self._folder, running))
        if not (self._loaded.access.secret or (is_private(ingest) and is_private(publish))):
            log_always(
                logging.WARNING, "insecure", "anyone who can reach the endpoints can send and subscribe"
            )
        state = str(self._folder or OFF)
        log_always(logging.INFO, "ready", "serving", ingest=ingest, publish=publish, http=http, state=state)
        systemd.notify("READY=1")
        self._checkpoints.soon()
        self._checkpoints.every(units.seconds(self._loaded.config.checkpoint_every))

    def _listen_for_controls(self, state: Path) -> None:
        try:
            control_socket.listen(state, partial(self._controls.execute, origin="command"))
        except OSError as error:
            text = f"the commands acknowledge, silence and relearn cannot reach this daemon: {error}"
            log_always(logging.ERROR, "controls_failed", text)

    def _turn(self) -> None:
        max_bytes = BATCH_BYTES if self._stopping else self._loaded.config.limits.queue_bytes
        # While the socket is not read, ZeroMQ holds the senders back.
        self._has_room = self._readiness.ready and self._pool.wants_more(max_bytes)
        if self._has_room and self._takes_senders:
            self._loop.watch(self._endpoints.ingest, self._read_ingest)
        else:
            self._loop.forget(self._endpoints.ingest)
        self._loop.turn(wait=not self._pool.can_dispatch)
        self._pool.dispatch()
        if not self._ingest.has_more and self._pool.idle:
            self._readiness.behind_since = None

    def _read_ingest(self) -> None:
        if frames := self._ingest.read(self._pool.batch_messages):
            self._endpoints.io_threads.note_batch(len(frames))
            self._enqueue(frames)
            self._pool.dispatch()  # Now, so that they do not wait for the timers that are due.

    def _read_sources(self) -> None:
        # Sources may fill only half of the queue, so that they cannot shut out the senders.
        if not (self._has_room and self._pool.queued_bytes < self._loaded.config.limits.queue_bytes // 2):
            self._loop.within(0 if self._pool.can_dispatch else 0.005, self._read_sources)
        elif frames := self._plugins.take(self._pool.batch_messages):
            self._enqueue(frames)
            self._loop.within(0 if self._plugins.has_input else _SOURCES_GATHER_SECONDS, self._read_sources)

    def _enqueue(self, frames: list[bytes]) -> None:
        arrived = time.monotonic()
        self._readiness.behind_since = self._readiness.behind_since or arrived
        RECEIVED.add(TOTALS, amount=len(frames))
        self._pool.add(frames, arrived)

    def _refuse(self, error: MessageError) -> None:
        RECEIVED.add(TOTALS)
        REJECTED.add(TOTALS, error.reason)
        log(logging.WARNING, f"rejected_{error.reason}", str(error))

    def _on_reply(self, reply: Reply) -> None:
        if reply.changes.alarms:
            self._gate.mark(reply.changes)
        self._publisher.publish(self._gate.without_unheard(reply.frames))
        if reply.states:
            self._publisher.mirror(self._gate.without_unheard(list(reply.states.values())))
        for block in reply.history:
            reply.changes.history += self._histories.add(block)
        for stream, alarms in reply.open_alarms.items():
            if alarms is None:
                self._models.note_evicted(stream)
                self._histories.take(stream)
        if reply.windows:
            self._trends.add(reply.windows, reply.velocities)
        for key, amount in reply.counts.items():
            TOTALS[key] = TOTALS.get(key, 0) + amount
        if reply.changes:
            self._checkpointer.add(reply.changes)
        for request in reply.requests:
            self._acks.request(request)
        for event, line in reply.log.items():
            log(logging.WARNING if line.warning else logging.INFO, event, line.text, stream=line.stream)
        if reply.wants_write:
            self._checkpointer.write()
        if reply.wants_checkpoint:
            self._checkpoints.soon()

    def _on_write(self, result: WriteResult) -> None:
        # An alarm that the disk would not take still has to be heard. It is journalled when the disk is back.
        self._alarms.announce(result.new_alarms)
        self._acks.acknowledge(result.checkpoints, result.durable)
        if result.durable:
            self._models.fit_complete_baselines(result.checkpoints)

    def _supervise(self) -> None:
        """Fed from the loop itself, the watchdog notices a loop that is stuck."""
        config = self._loaded.config
        timeouts = filter(None, map(config.stale_seconds, config.streams))
        self._loop.within(min([1.0, *(timeout / 2 for timeout in timeouts)]), self._supervise)
        systemd.notify("WATCHDOG=1")
        self._pool.supervise()
        self._note_deliveries()
        if self._readiness.ready:
            self._controls.end_due_silences()
            self._controls.follow_lessons()
            self._checkpointer.add(Changes(trends=self._trends.due(), history=self._histories.due()))

    def _note_deliveries(self) -> None:
        self._checkpointer.add(Changes(delivered=self._plugins.newly_delivered()))

    def _apply(self, learned: LearnedModels) -> None:
        self._checkpointer.limits = self._reporter.limits = self._alarms.limits = self._loaded.config.limits
        self._trends.limits, self._site.loaded = self._loaded.config.limits, self._loaded
        access = self._loaded.access
        self._ingest.removed_keys = (
            self._ingest.removed_keys | self._endpoints.admit(access)
        ) - access.allowed
        self._models.apply(self._loaded, learned)
        self._checkpointer.add(Changes(sinks=self._plugins.switch_to(self._loaded.plugins)))
        self._publisher.sinks = self._plugins.sinks

    def _expect(self) -> None:
        """Start the streams that the config names, and tell the mirrors of all."""
        self._pool.expect(self._loaded.config.named_streams)
        if any(sink.mirrors_states for sink in self._plugins.sinks):
            self._pool.broadcast(FindStale(*clocks()))
            self._pool.broadcast(PublishStates(*clocks(), ("",), to_mirrors=True))

    def _reload(self) -> None:
        if self._stopping:
            return
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            loaded = load_config(self._read_config())
            keys = changes_needing_restart(self._loaded.config, loaded.config)
            keys += self._endpoints.changes_needing_restart(loaded.config, loaded.access)
            if keys:
                raise StreamdetError(f"changing {' and '.join(keys)} needs a restart")
            if self._database.is_gone and loaded.config.learns:
                raise StreamdetError(
                    "the state folder is gone, and its streams would learn what they now see"
                )
            learned = self._models.read_learned(loaded.config)
        except (StreamdetError, OSError) as error:
            self._readiness.reload_error = str(error)
            _RELOADS.add(TOTALS, "failed")
            log_always(logging.ERROR, "reload_failed", f"{error}; keeping the old config and models")
        else:
            self._loaded, self._readiness.reload_error = loaded, None
            logs.configure(loaded.config.log_format)
            self._apply(learned)
            self._expect()
            self._checkpoints.every(units.seconds(loaded.config.checkpoint_every))
            _RELOADS.add(TOTALS, "ok")
            log_always(logging.INFO, "reloaded", "the config and models are in force")
        if self._readiness.ready:
            systemd.notify("READY=1")

    def _ask_to_stop(self) -> None:
        self._stopping = True

    def _stop(self) -> None:
        """Finish all that sources have acknowledged, and what senders have sent as far as time permits."""
        systemd.notify(f"STOPPING=1\nEXTEND_TIMEOUT_USEC={(FINISHING_SECONDS + 10) * 10**6}")
        plugins, pool, has_input = self._plugins, self._pool, self._endpoints.has_input
        plugins.stop_sources()
        is_whole = self._run_until(
            lambda: self._readiness.ready and pool.idle and not has_input(10), _READING_SECONDS
        )
        self._takes_senders = False
        if plugins.has_sources:
            has_finished = self._run_until(
                lambda: plugins.sources_have_finished and pool.idle, FINISHING_SECONDS
            )
            is_whole = has_finished and not has_input(0)
        if self._readiness.ready:
            self._readiness.ready = False
            self._run_until(lambda: pool.idle, _DECIDING_SECONDS)
            if left := pool.abandon():
                text = (
                    f"{left:,} messages were read but not processed: only a sender that resends recovers them"
                )
                log_always(logging.WARNING, "abandoned", text)
            self._note_deliveries()
            pool.broadcast(FindStale(*clocks()), lambda _: self._save_windows())
            self._checkpoints.take_last()
            seconds = _SOURCES_WRITING_SECONDS if plugins.has_sources else _WRITING_SECONDS
            if not self._run_until(lambda: not self._checkpoints.busy, seconds):
                log_always(logging.ERROR, "storage_failed", "stopping before the last checkpoint is written")
            elif is_whole and self._checkpointer.storage_ok:
                self._checkpointer.write_now(Changes(facts={_SERVING: "no"}))
            self._acks.flush()
        self._checkpointer.close()
        log_always(logging.INFO, "stopped", "no longer serving")

    def _save_windows(self) -> None:
        self._checkpointer.add(
            Changes(trends=self._trends.due(stopping=True), history=self._histories.due(stopping=True))
        )

    def _run_until(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                return False
            self._loop.wake_within(0.01)
            self._turn()
        return True
