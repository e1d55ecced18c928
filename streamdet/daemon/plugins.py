"""Sources and sinks: their contracts, and the threads that keep them off the serving loop.

A plugin is an entry point in the group `streamdet.sources` or `streamdet.sinks`. It names a callable,
usually a class, that takes the config's `options` as keyword arguments and returns a `Source` or a `Sink`.
That call checks the options and raises if they are wrong. It must not connect to anything or start a
thread, as checking a config makes it too.
"""

import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, Protocol, runtime_checkable

from streamdet.daemon.config import Config, Plugin, SinkPlugin
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Action
from streamdet.errors import InputError
from streamdet.registry import load_plugin
from streamdet.wire.events import Event, decode_event

_QUEUE_BYTES = 16 << 20


@runtime_checkable
class Source(Protocol):
    def run(self, deliver: Callable[[bytes], None], stopping: threading.Event) -> None:
        """Pass wire messages (docs/protocol.md) to `deliver` until `stopping` is set.

        Called on a thread of its own. `deliver` may be called from any thread, and waits while the daemon
        is behind. If this raises, it is called again after a pause; if it returns, the source is finished.
        """


@runtime_checkable
class Sink(Protocol):
    def send(self, event: Event) -> None:
        """Pass on one event. Called in order, on a thread of the sink's own, so it may block and retry.

        If this raises, the event is counted as failed and the next one follows.
        """

    def close(self) -> None:
        """Called once, after the last `send` and on its thread. A stopping daemon waits only briefly."""


def _build(key: str, index: int, settings: Plugin, contract: type) -> Any:
    place = f"{key}[{index}]"
    try:
        plugin = load_plugin(key, settings.plugin)(**settings.options)
    except Exception as error:
        raise InputError(f"{place} ({settings.plugin}): {error}") from None
    if not isinstance(plugin, contract):
        raise InputError(f"{place}: {settings.plugin!r} lacks the methods of a {contract.__name__.lower()}")
    return plugin


class _Runner:
    """A plugin's thread and its counters."""

    role: str

    def __init__(self, settings: Plugin) -> None:
        self.settings = settings
        self.counts: Counter[str] = Counter()
        self.stopping = threading.Event()
        self.queue: queue.Queue[bytes] = queue.Queue(settings.queue)
        self.thread = threading.Thread(target=self._run, name=f"{self.role}-{settings.label}", daemon=True)

    def _run(self) -> None:
        raise NotImplementedError

    def _failed(self, error: BaseException) -> None:
        self.counts["failed"] += 1
        text = f"{type(error).__name__}: {error}"
        log(logging.WARNING, f"{self.role}_failed", text, plugin=self.settings.label)


class SourceRunner(_Runner):
    role = "source"

    def __init__(self, settings: Plugin, source: Source) -> None:
        super().__init__(settings)
        self._source = source
        self._room = threading.Condition()
        self._bytes = 0
        self.wake: Action = lambda: None

    def _run(self) -> None:
        pause = 0.5
        while not self.stopping.is_set():
            began = time.monotonic()
            try:
                self._source.run(self._deliver, self.stopping)
                return
            except BaseException as error:
                self._failed(error)
            pause = 0.5 if time.monotonic() - began > 60 else min(30, 2 * pause)
            self.stopping.wait(pause)

    def _deliver(self, frame: bytes) -> None:
        if not isinstance(frame, bytes | bytearray | memoryview):
            raise TypeError(f"deliver takes a wire message as bytes, not {type(frame).__name__}")
        frame = bytes(frame)
        with self._room:
            while self.queue.full() or self._bytes > _QUEUE_BYTES:
                if self.stopping.is_set():
                    self.counts["dropped"] += 1
                    return
                self._room.wait(0.1)
            self._bytes += len(frame)
            self.queue.put_nowait(frame)
            if self.queue.qsize() == 1:
                self.wake()

    def take(self, most: int) -> list[bytes]:
        with self._room:
            frames = [self.queue.get_nowait() for _ in range(min(most, self.queue.qsize()))]
            self._bytes -= sum(map(len, frames))
            self.counts["delivered"] += len(frames)
            self._room.notify_all()
        return frames


class SinkRunner(_Runner):
    role = "sink"

    def __init__(self, settings: SinkPlugin, sink: Sink) -> None:
        super().__init__(settings)
        self._sink, self._match = sink, settings.match
        self._topics = tuple(f"{topic}.".encode() for topic in settings.topics)

    def offer(self, frame: bytes) -> None:
        """Queue `frame` if the sink wants it. A full queue drops its oldest event: the newest matter most."""
        if not frame.startswith(self._topics):
            return
        if self._match != "*":
            stream = frame.partition(b" ")[0].partition(b".")[2].decode()
            if not fnmatchcase(stream, self._match):
                return
        if self.queue.full() and self._next(0):
            self.counts["dropped"] += 1
            log(
                logging.WARNING,
                "sink_behind",
                "its queue is full: dropping events",
                plugin=self.settings.label,
            )
        self.queue.put_nowait(frame)

    def _next(self, patience: float) -> bytes | None:
        try:
            return self.queue.get(timeout=patience)
        except queue.Empty:
            return None

    def _run(self) -> None:
        while not (self.stopping.is_set() and self.queue.empty()):
            if frame := self._next(0.1):
                try:
                    self._sink.send(decode_event(frame))
                    self.counts["delivered"] += 1
                except BaseException as error:
                    self._failed(error)
        try:
            self._sink.close()
        except BaseException as error:
            self._failed(error)


Runners = list[SourceRunner | SinkRunner]


def build_plugins(config: Config) -> Runners:
    """The plugins of `config`, checked but not started."""
    return [
        *(SourceRunner(one, _build("sources", i, one, Source)) for i, one in enumerate(config.sources)),
        *(SinkRunner(one, _build("sinks", i, one, Sink)) for i, one in enumerate(config.sinks)),
    ]


class Plugins:
    """The plugins that are running. `wake` is called, on any thread, when a source has something to take."""

    def __init__(self, wake: Action) -> None:
        self.running: Runners = []
        self.sinks: list[SinkRunner] = []
        self._sources: list[SourceRunner] = []
        self._wake = wake

    def switch_to(self, wanted: Runners) -> None:
        """Run `wanted`. A plugin whose settings have not changed goes on undisturbed."""
        kept = [old for old in self.running if any(old.settings == new.settings for new in wanted)]
        fresh = [new for new in wanted if not any(old.settings == new.settings for old in kept)]
        for runner in self.running:
            if runner not in kept:
                runner.stopping.set()
        self.running = kept + fresh
        self.sinks = [runner for runner in self.running if isinstance(runner, SinkRunner)]
        # A source that was stopped stays listed until all that it delivered has been taken.
        self._sources = [old for old in self._sources if old.thread.is_alive() or not old.queue.empty()]
        for runner in fresh:
            if isinstance(runner, SourceRunner):
                runner.wake = self._wake
                self._sources.append(runner)
            runner.thread.start()

    def take(self, most: int) -> list[bytes]:
        """Up to `most` messages from each source."""
        return [frame for source in self._sources for frame in source.take(most)]

    def stop_sources(self) -> None:
        for source in self._sources:
            source.stopping.set()

    def close(self, patience: float) -> None:
        deadline = time.monotonic() + patience
        for runner in self.running:
            runner.stopping.set()
        for runner in self.running:
            runner.thread.join(max(0, deadline - time.monotonic()))
            if left := runner.queue.qsize():
                text = f"stopping with {left:,} still in its queue"
                log(logging.WARNING, "plugin_unfinished", text, plugin=runner.settings.label)
