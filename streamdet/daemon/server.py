"""The front: it owns the endpoints and the state folder, and keeps messages moving through the lanes."""

import contextlib
import gc
import logging
import os
import signal
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import zmq

from streamdet import units
from streamdet.daemon import folder, logs, orders, systemd, web
from streamdet.daemon.backlog import BATCH, BATCH_BYTES, OVERHEAD
from streamdet.daemon.catalog import Catalog, Learned
from streamdet.daemon.config import Config
from streamdet.daemon.endpoints import Endpoints, is_private
from streamdet.daemon.keeper import Keeper
from streamdet.daemon.logs import always, log
from streamdet.daemon.loop import Loop
from streamdet.daemon.monitor import Monitor
from streamdet.daemon.orders import Reply
from streamdet.daemon.plugins import Plugins
from streamdet.daemon.pool import Pool
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.setup import Settings, prepare
from streamdet.daemon.store import Store
from streamdet.errors import StreamdetError

_FIXED = ("ingest", "publish", "metrics", "state", "workers")
_NOBLOCK, _EVENTS, _MORE = int(zmq.DONTWAIT), int(zmq.EVENTS), int(zmq.RCVMORE)


def serve(settings: Settings) -> None:
    """Run the daemon on the main thread, until SIGTERM or Ctrl-C. SIGHUP calls `settings` again."""
    with contextlib.ExitStack() as cleanup:
        Server(settings, cleanup).run()


class Server:
    def __init__(self, settings: Settings, cleanup: contextlib.ExitStack) -> None:
        self.loop = loop = Loop()
        loop.on_signal(signal.SIGHUP, self._reload)
        self._settings = settings
        self.setup = prepare(settings())
        self._first = config = self.setup.config
        logs.configure(config.log_format)
        self.started = time.time()
        self.counts: Counter[str] = Counter()
        self.ready, self.config_ok, self._stopping = False, True, False
        self._behind_since: float | None = None
        self._unread = self._checkpointing = self._checkpoint_again = False

        self._endpoints = Endpoints(config, self.setup.access, loop, self.counts)
        cleanup.callback(self._endpoints.close, 0.25)
        self._folder = self._claim_folder(config, cleanup)
        self.plugins = Plugins(wake=lambda: loop.post(self._read_sources))
        cleanup.callback(self.plugins.close, 0.3)
        self._publisher = Publisher(
            self._endpoints.publish,
            loop,
            self.plugins,
            announce=lambda prefixes: self.pool.tell(orders.Announce(*_now(), prefixes)),
            tap=lambda prefixes: self.pool.tell(orders.Tap(*_now(), prefixes)),
        )
        self.pool = Pool(config.workers, loop, self._handle)
        cleanup.callback(self.pool.close)
        self._catalog = Catalog(self._folder, self.pool, loop, self.counts)
        cleanup.callback(self._catalog.close)
        self._store = Store(self._folder)
        self.keeper = Keeper(self._store, loop, self._publisher, self.counts, self._catalog.learn)
        self.keeper.healthy = self._folder is not None or config.state == "off"
        self._web = web.listen(config.metrics, Monitor(self))

    def _claim_folder(self, config: Config, cleanup: contextlib.ExitStack) -> Path | None:
        if config.state == "off":
            return None
        try:
            path = folder.state_folder(config.state, self._endpoints.ingest_at)
            cleanup.enter_context(folder.claim(path))
        except (OSError, RuntimeError) as error:
            if config.state is not None or any(rule.learn for rule in config.streams):
                raise
            always(logging.ERROR, "storage_failed", f"serving without state ({error}): give --state a folder")
            return None
        return path

    @property
    def lag(self) -> float:
        since = self._behind_since
        return 0.0 if since is None else time.monotonic() - since

    def run(self) -> None:
        self._start()
        while not self._stopping:
            self._turn()
        self._stop()

    def _start(self) -> None:
        self._apply(self._catalog.read_learned(self.setup, strict=False))
        self.pool.restore(self.keeper.load())
        for number in (signal.SIGTERM, signal.SIGINT):
            self.loop.on_signal(number, self._ask_to_stop)
        self.pool.tell(orders.Sweep(*_now()), self._become_ready)
        self._tick()

    def _become_ready(self, _: object) -> None:
        # What exists now lives as long as the daemon, and walking it would cost a pause of many windows.
        gc.collect()
        gc.freeze()
        self.ready = True
        ingest, publish = self._endpoints.ingest_at, self._endpoints.publish_at
        http = self._web.url if self._web else None
        if self._folder:
            folder.announce(self._folder, folder.Running(os.getpid(), ingest, publish, http))
        if not (self.setup.access.secret or (is_private(ingest) and is_private(publish))):
            always(logging.WARNING, "insecure", "anyone who can reach the endpoints can send and subscribe")
        state = str(self._folder or "off")
        always(logging.INFO, "ready", "serving", ingest=ingest, publish=publish, http=http, state=state)
        systemd.notify("READY=1")
        self._checkpoint_regularly()

    def _turn(self) -> None:
        ingest = self._endpoints.ingest
        limit = BATCH_BYTES if self._stopping else self.setup.config.limits.queue_bytes
        if self.ready and self.pool.wants_more(limit):
            self.loop.watch(ingest, self._read)
        else:
            self.loop.forget(ingest)
        self.loop.turn(wait=not self.pool.has_work)
        self.pool.advance()
        if not self._unread and self.pool.idle:
            self._behind_since = None

    def _read(self) -> None:
        """Take what the socket has, up to a batch."""
        frames: list[bytes] = []
        ingest, size = self._endpoints.ingest, 0
        receive, option = ingest.recv, ingest.get
        try:
            while len(frames) < BATCH and size < BATCH_BYTES:
                frame = receive(_NOBLOCK)
                size += len(frame) + OVERHEAD
                if option(_MORE):
                    self._refuse_multipart()
                else:
                    frames.append(frame)
            self._unread = bool(option(_EVENTS))
        except zmq.Again:
            self._unread = False
        self._take(frames)

    def _refuse_multipart(self) -> None:
        while self._endpoints.ingest.get(_MORE):
            self._endpoints.ingest.recv(_NOBLOCK)
        self.counts.update(("received", "rejected:multipart"))
        log(logging.WARNING, "rejected_multipart", "a message must be one frame")

    def _read_sources(self) -> None:
        if not (self.ready and self.pool.size < self.setup.config.limits.queue_bytes // 2):
            self.loop.within(0.005, self._read_sources)
        elif frames := self.plugins.take(BATCH):
            self._take(frames)
            self.loop.within(0, self._read_sources)

    def _take(self, frames: list[bytes]) -> None:
        clock = time.monotonic()
        self._behind_since = self._behind_since or clock
        self.counts["received"] += len(frames)
        self.pool.add(frames, clock)

    def _handle(self, reply: Reply) -> None:
        self._publisher.publish(reply.frames)
        counts = self.counts
        for key, amount in reply.counts.items():
            counts[key] += amount
        if reply.changes:
            self.keeper.add(reply.changes)
        for request in reply.requests:
            self.keeper.receipts.request(request)
        for event, (stream, text) in reply.notes.items():
            log(logging.INFO if event == "learning" else logging.WARNING, event, text, stream=stream)
        if reply.checkpoint:
            self.loop.within(0.01, self._checkpoint)

    def _checkpoint_regularly(self) -> None:
        self.loop.within(units.seconds(self.setup.config.checkpoint_every), self._checkpoint_regularly)
        # A worker's checkpoint must be of one moment, as its replacement starts from it.
        (self._checkpoint if len(self.pool.lanes) > 1 else self._checkpoint_gradually)()

    def _checkpoint_gradually(self) -> None:
        """Nobody waits for this one, so decisions go on between its steps."""

        def step_done(replies: list[Reply]) -> None:
            if replies[0].more:
                self.loop.within(0.001, self._checkpoint_gradually)
            else:
                self._checkpointed(replies)

        self.pool.tell(orders.Checkpoint(*_now(), gradual=True), step_done)

    def _checkpoint(self) -> None:
        self._checkpoint_again = self._checkpointing
        if not self._checkpointing:
            self._checkpointing = True
            self.pool.tell(orders.Checkpoint(*_now()), self._checkpointed)

    def _checkpointed(self, _: object) -> None:
        self._checkpointing = False
        self.keeper.write(at_once=self._stopping)
        self.pool.tidy()
        if self._checkpoint_again:
            self._checkpoint()

    def _tick(self) -> None:
        """Fed from the loop itself, the watchdog notices a loop that is stuck."""
        config = self.setup.config
        shortest = min(units.seconds(rule.stale_after or config.stale_after) for rule in config.streams)
        self.loop.within(min(1.0, shortest / 2), self._tick)
        systemd.notify("WATCHDOG=1")
        self.pool.sweep()

    def _apply(self, learned: Learned) -> None:
        self.keeper.limits = self.setup.config.limits
        self._endpoints.access = self.setup.access
        self._catalog.apply(self.setup, learned)
        self.plugins.switch_to(self.setup.plugins)

    def _reload(self) -> None:
        if self._stopping:
            return
        systemd.notify(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            setup = prepare(self._settings())
            fixed = [key for key in _FIXED if getattr(setup.config, key) != getattr(self._first, key)]
            fixed += ["security.key"] * (setup.access.secret != self.setup.access.secret)
            fixed += ["limits.message_bytes"] * (
                setup.config.limits.message_bytes > self._first.limits.message_bytes
            )
            if fixed:
                raise StreamdetError(f"changing {' and '.join(fixed)} needs a restart")
            learned = self._catalog.read_learned(setup, strict=True)
        except (StreamdetError, OSError) as error:
            self.config_ok = False
            self.counts["reloads:failed"] += 1
            always(logging.ERROR, "reload_failed", f"{error}; keeping the old config and models")
        else:
            if self.setup.access.allowed - setup.access.allowed:
                always(
                    logging.WARNING, "key_removed", "restart the daemon to end that key's open connections"
                )
            self.setup, self.config_ok = setup, True
            logs.configure(setup.config.log_format)
            self._apply(learned)
            self.loop.within(units.seconds(setup.config.checkpoint_every), self._checkpoint_regularly)
            self.counts["reloads:ok"] += 1
            always(logging.INFO, "reloaded", "the config and models are in force")
        if self.ready:
            systemd.notify("READY=1")

    def _ask_to_stop(self) -> None:
        self._stopping = True

    def _stop(self) -> None:
        """Finish what has arrived, as far as the two seconds allowed for stopping permit."""
        began = time.monotonic()
        systemd.notify("STOPPING=1")
        self.plugins.stop_sources()
        if self.ready:
            ingest = self._endpoints.ingest
            self._until(began + 0.5, lambda: self.pool.idle and not ingest.poll(10))
            self.ready = False
            self._until(began + 0.6, lambda: self.pool.idle)
            if left := self.pool.abandon():
                text = (
                    f"{left:,} messages were read but not processed: only a sender that resends recovers them"
                )
                always(logging.WARNING, "abandoned", text)
            self._checkpoint()
            if not self._until(began + 1.3, lambda: not (self._checkpointing or self.keeper.busy)):
                always(logging.ERROR, "storage_failed", "stopping before the last checkpoint is written")
            self.keeper.receipts.send()
        if not self.keeper.busy:
            self._store.close()
        always(logging.INFO, "stopped", "no longer serving")

    def _until(self, deadline: float, done: Callable[[], bool]) -> bool:
        while not done():
            if time.monotonic() > deadline:
                return False
            self.loop.within(0.01, _nothing)
            self._turn()
        return True


def _now() -> tuple[float, float]:
    return time.time(), time.monotonic()


def _nothing() -> None:
    pass
