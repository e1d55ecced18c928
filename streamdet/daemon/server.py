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
from streamdet.daemon.alarms import Alarms
from streamdet.daemon.config.schema import OFF, Config
from streamdet.daemon.controls import Controls
from streamdet.daemon.learning.registry import ModelRegistry
from streamdet.daemon.loading import load_config
from streamdet.daemon.logs import log, log_always
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import TOTALS, gauge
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
from streamdet.daemon.web.server import listen
from streamdet.daemon.workers.backlog import BATCH_BYTES
from streamdet.daemon.workers.commands import FindStale, PublishStates, Reply, TapSamples, clocks
from streamdet.daemon.workers.pool import Pool
from streamdet.errors import StreamdetError
from streamdet.signals import units
from streamdet.streams.counters import RECEIVED, REJECTED
from streamdet.wire.codec import MessageError

_RELOADS = CounterMetric("reloads", "Reloads of the config and models.", "result", ("ok", "failed"))
_READY = gauge("ready", "1 while the daemon is serving.")
_LAG = gauge("lag_seconds", "Time since the daemon last had no message waiting.")
_CONFIG_OK = gauge("config_ok", "0 if the last reload was refused.")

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
        self.loop = loop = Loop()
        loop.on_signal(signal.SIGHUP, self._reload)
        self._read_config, self._cleanup = read_config, cleanup
        self.loaded = load_config(read_config())
        config = self.loaded.config
        logs.configure(config.log_format)
        self.ready = self._stopping = self._has_room = False
        self.started, self._takes_senders = time.time(), True
        self.reload_error: str | None = None
        self._behind_since = 0.0
        _READY.set_function(lambda: self.ready)
        _LAG.set_function(self.lag)
        _CONFIG_OK.set_function(lambda: self.reload_error is None)

        self._endpoints = Endpoints(config, self.loaded.access, loop, self._refuse)
        cleanup.callback(self._endpoints.close)
        self.folder = self._claim_folder(config)
        self._ingest = IngestReader(self._endpoints.ingest, self._refuse)
        self.plugins = RunningPlugins(
            wake=lambda: loop.post(self._read_sources),
            has_rule=lambda stream: self.loaded.config.rule_for(stream) is not None,
        )
        cleanup.callback(self.plugins.close, _PLUGINS_STOP_SECONDS)
        self._publisher = Publisher(
            self._endpoints.publish,
            loop,
            publish_states=lambda prefixes: self.pool.broadcast(PublishStates(*clocks(), prefixes)),
            tap_samples=lambda prefixes: self.pool.broadcast(TapSamples(*clocks(), prefixes)),
        )
        self._acks = Acknowledgements(loop, self._publisher)
        self.alarms = Alarms(self._publisher, self.plugins)

        self.pool: Pool = Pool(config.workers, loop, self._on_reply)
        cleanup.callback(self.pool.close)
        self.models = ModelRegistry(self.folder, self.pool, loop, self.loaded)
        cleanup.callback(self.models.learner.close)
        self._database = Database(self.folder)
        self.checkpointer = Checkpointer(self._database, loop, self._on_write)
        self.checkpointer.storage_ok = self.folder is not None or config.state == OFF
        self._checkpoints = CheckpointSchedule(loop, self.pool, self.checkpointer)
        self.trends = Trends(self.pool.knows, self.pool.open_alarms)
        self.histories = Histories()
        self._controls = Controls(self)
        self._url = None if config.metrics == OFF else listen(config.metrics, self, self._controls)
        self.plugins.pages_url = self._url and config.url_for_links(self._url)
        self.plugins.is_silenced = lambda stream: self.alarms.of(stream).silence is not None

    def lag(self) -> float:
        since = self._behind_since
        return since and time.monotonic() - since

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
        stored = self.checkpointer.load()
        for number in (signal.SIGTERM, signal.SIGINT):
            self.loop.on_signal(number, self._ask_to_stop)
        identity = stored.facts.get(_IDENTITY) or secrets.token_hex()
        self.checkpointer.write_now(Changes(facts={_IDENTITY: identity, _SERVING: "yes"}))
        # A copy of the state folder, as on a cloned device, must not pass for the same daemon.
        self.plugins.identity = f"{identity} {socket.gethostname()}" if self.folder else ""
        self.alarms.resume(stored)
        self.models.switch_to(self.loaded, stored.checkpoints)
        self._apply_config()
        self._controls.resume(stored)
        self.trends.resume(stored.trends)
        self._acks.acknowledge(stored.checkpoints, durable=True)
        self.pool.restore(stored.checkpoints, after_crash=stored.facts.get(_SERVING) == "yes")
        self._expect()
        # A worker answers this only when it has loaded its models and restored its streams.
        self.pool.broadcast(FindStale(*clocks()), lambda _: self._become_ready())
        self._supervise()

    def _become_ready(self) -> None:
        # What exists now lives as long as the daemon, and walking it would cost a pause of many windows.
        gc.collect()
        gc.freeze()
        self.ready = True
        ingest, publish, http = self._endpoints.ingest_at, self._endpoints.publish_at, self._url
        if self.folder:
            control_socket.listen(self.folder, partial(self._controls.execute, origin="command"))
            running = folder.RunningDaemon(os.getpid(), ingest, publish, http)
            self._cleanup.enter_context(folder.announced(self.folder, running))
        if not (self.loaded.access.secret or (is_private(ingest) and is_private(publish))):
            log_always(
                logging.WARNING, "insecure", "anyone who can reach the endpoints can send and subscribe"
            )
        state = str(self.folder or OFF)
        log_always(logging.INFO, "ready", "serving", ingest=ingest, publish=publish, http=http, state=state)
        systemd.notify("READY=1")
        self._checkpoints.soon()
        self._checkpoints.every(units.seconds(self.loaded.config.checkpoint_every))

    def _turn(self) -> None:
        max_bytes = BATCH_BYTES if self._stopping else self.loaded.config.limits.queue_bytes
        # While the socket is not read, ZeroMQ holds the senders back.
        self._has_room = self.ready and self.pool.wants_more(max_bytes)
        if self._has_room and self._takes_senders:
            self.loop.watch(self._endpoints.ingest, self._read_ingest)
        else:
            self.loop.forget(self._endpoints.ingest)
        self.loop.turn(wait=not self.pool.can_dispatch)
        self.pool.dispatch()
        if not self._ingest.has_more and self.pool.idle:
            self._behind_since = 0.0

    def _read_ingest(self) -> None:
        if messages := self._ingest.read(self.pool.batch_messages):
            self._endpoints.io_threads.note_batch(len(messages))
            self._enqueue(messages)
            self.pool.dispatch()  # Now, so that they do not wait for the timers that are due.

    def _read_sources(self) -> None:
        # Sources may fill only half of the queue, so that they cannot shut out the senders.
        if not (self._has_room and self.pool.queued_bytes < self.loaded.config.limits.queue_bytes // 2):
            self.loop.within(0 if self.pool.can_dispatch else 0.005, self._read_sources)
        elif messages := self.plugins.take(self.pool.batch_messages):
            self._enqueue(messages)
            self.loop.within(0 if self.plugins.has_input else _SOURCES_GATHER_SECONDS, self._read_sources)

    def _enqueue(self, messages: list[bytes]) -> None:
        arrived = time.monotonic()
        self._behind_since = self._behind_since or arrived
        RECEIVED.add(TOTALS, amount=len(messages))
        self.pool.add(messages, arrived)

    def _refuse(self, error: MessageError) -> None:
        RECEIVED.add(TOTALS)
        REJECTED.add(TOTALS, error.reason)
        log(logging.WARNING, f"rejected_{error.reason}", str(error))

    def _on_reply(self, reply: Reply) -> None:
        if reply.changes.alarms:
            self.alarms.mark(reply.changes)
        self._publisher.publish(self.alarms.without_unheard(reply.events))
        if reply.states:
            self._publisher.mirror(self.alarms.without_unheard(list(reply.states.values())))
        for block in reply.history:
            reply.changes.history += self.histories.add(block)
        for stream, alarms in reply.open_alarms.items():
            if alarms is None:
                self.models.note_evicted(stream)
                self.histories.take(stream)
        if reply.windows:
            self.trends.add(reply.windows, reply.velocities)
        for key, amount in reply.counts.items():
            TOTALS[key] = TOTALS.get(key, 0) + amount
        if reply.changes:
            self.checkpointer.add(reply.changes)
        for request in reply.requests:
            self._acks.request(request)
        for event, line in reply.log.items():
            log(logging.WARNING if line.warning else logging.INFO, event, line.text, stream=line.stream)
        if reply.wants_write:
            self.checkpointer.write()
        if reply.wants_checkpoint:
            self._checkpoints.soon()

    def _on_write(self, result: WriteResult) -> None:
        # An alarm that the disk would not take still has to be heard. It is journalled when the disk is back.
        self.alarms.announce(result.new_alarms, self.loaded.config.limits.journal_events)
        self._acks.acknowledge(result.checkpoints, result.durable)
        if result.durable:
            self.models.fit_complete_baselines(result.checkpoints)

    def _supervise(self) -> None:
        """Fed from the loop itself, the watchdog notices a loop that is stuck."""
        config = self.loaded.config
        timeouts = filter(None, map(config.stale_seconds, config.streams))
        self.loop.within(min([1.0, *(timeout / 2 for timeout in timeouts)]), self._supervise)
        systemd.notify("WATCHDOG=1")
        self.pool.supervise()
        self.checkpointer.add(Changes(delivered=self.plugins.newly_delivered()))
        if self.ready:
            self._controls.end_due_silences()
            self._controls.follow_lessons()
            self._store_what_is_due()

    def _store_what_is_due(self, stopping: bool = False) -> None:
        trends, history = self.trends.due(stopping), self.histories.due(stopping)
        self.checkpointer.add(Changes(trends=trends, history=history))

    def _apply_config(self) -> None:
        self.checkpointer.limits = self.trends.limits = self.loaded.config.limits
        self._ingest.removed_keys |= self._endpoints.admit(self.loaded.access)
        self._ingest.removed_keys -= self.loaded.access.allowed
        self.checkpointer.add(Changes(sinks=self.plugins.switch_to(self.loaded.plugins)))
        self._publisher.sinks = self.plugins.sinks

    def _expect(self) -> None:
        """Start the streams that the config names, and tell the mirrors of all."""
        self.pool.expect(self.loaded.config.named_streams)
        if any(sink.mirrors_states for sink in self.plugins.sinks):
            self.pool.broadcast(FindStale(*clocks()))
            self.pool.broadcast(PublishStates(*clocks(), ("",), to_mirrors=True))

    def _reload(self) -> None:
        if self._stopping:
            return
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            loaded = load_config(self._read_config())
            keys = self.loaded.config.changes_needing_restart(loaded.config)
            keys += self._endpoints.changes_needing_restart(loaded.config, loaded.access)
            if keys:
                raise StreamdetError(f"changing {' and '.join(keys)} needs a restart")
            if self._database.is_gone and loaded.config.learns:
                raise StreamdetError(
                    "the state folder is gone, and its streams would learn what they now see"
                )
            self.models.switch_to(loaded)
        except (StreamdetError, OSError) as error:
            self.reload_error = str(error)
            _RELOADS.add(TOTALS, "failed")
            log_always(logging.ERROR, "reload_failed", f"{error}; keeping the old config and models")
        else:
            self.loaded, self.reload_error = loaded, None
            logs.configure(loaded.config.log_format)
            self._apply_config()
            self._expect()
            self._checkpoints.every(units.seconds(loaded.config.checkpoint_every))
            _RELOADS.add(TOTALS, "ok")
            log_always(logging.INFO, "reloaded", "the config and models are in force")
        if self.ready:
            systemd.notify("READY=1")

    def _ask_to_stop(self) -> None:
        self._stopping = True

    def _stop(self) -> None:
        """Finish all that sources have acknowledged, and what senders have sent as far as time permits."""
        systemd.notify(f"STOPPING=1\nEXTEND_TIMEOUT_USEC={(FINISHING_SECONDS + 10) * 10**6}")
        plugins, pool, has_input = self.plugins, self.pool, self._endpoints.has_input
        plugins.stop_sources()
        is_whole = self._run_until(lambda: self.ready and pool.idle and not has_input(10), _READING_SECONDS)
        self._takes_senders = False
        if plugins.has_sources:
            has_finished = self._run_until(
                lambda: plugins.sources_have_finished and pool.idle, FINISHING_SECONDS
            )
            is_whole = has_finished and not has_input(0)
        if self.ready:
            self.ready = False
            self._run_until(lambda: pool.idle, _DECIDING_SECONDS)
            if left := pool.abandon():
                text = (
                    f"{left:,} messages were read but not processed: only a sender that resends recovers them"
                )
                log_always(logging.WARNING, "abandoned", text)
            self.checkpointer.add(Changes(delivered=plugins.newly_delivered()))
            pool.broadcast(FindStale(*clocks()), lambda _: self._store_what_is_due(stopping=True))
            self._checkpoints.take_last()
            seconds = _SOURCES_WRITING_SECONDS if plugins.has_sources else _WRITING_SECONDS
            if not self._run_until(lambda: not self._checkpoints.busy, seconds):
                log_always(logging.ERROR, "storage_failed", "stopping before the last checkpoint is written")
            elif is_whole and self.checkpointer.storage_ok:
                self.checkpointer.write_now(Changes(facts={_SERVING: "no"}))
            self._acks.flush()
        self.checkpointer.close()
        log_always(logging.INFO, "stopped", "no longer serving")

    def _run_until(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done():
            if time.monotonic() > deadline:
                return False
            self.loop.wake_within(0.01)
            self._turn()
        return True
