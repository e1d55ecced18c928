"""Running sources and sinks, each on a thread behind a queue, so that none can hold up the serving loop."""

import itertools
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Literal, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamdet.daemon.config.schema import Config, PluginConfig, SinkConfig
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Action
from streamdet.daemon.plugins import EventRefusedError, Sink, Source, create_plugin
from streamdet.daemon.transport.outbox import AlarmOutbox
from streamdet.daemon.workers.backlog import BATCH_BYTES
from streamdet.wire.events import AlarmEvent, Event, decode_event

_QUEUE_BYTES = 16 << 20
# What fails is tried again after a pause, which doubles: for a source, until it has run steadily for a while.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _STEADY_SECONDS = 0.5, 30, 60

_Delivery = Literal["delivered", "failed", "dropped"]
_turns = itertools.count()
"""Puts a sink's alarms and its other events, which wait apart, in one order."""


class _Runner:
    """A plugin's thread and its counters."""

    role: str

    def __init__(self, settings: PluginConfig) -> None:
        self.settings = settings
        self.counts: Counter[_Delivery] = Counter()
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name=f"{self.role}-{settings.label}", daemon=True)

    @property
    def queued(self) -> int:
        raise NotImplementedError

    def _run(self) -> None:
        raise NotImplementedError

    def _failed(self, error: BaseException) -> None:
        self.counts["failed"] += 1
        text = f"{type(error).__name__}: {error}"
        log(logging.WARNING, f"{self.role}_failed", text, plugin=self.settings.label)


class SourceRunner(_Runner):
    role = "source"

    def __init__(self, settings: PluginConfig, source: Source) -> None:
        super().__init__(settings)
        self._source = source
        self._frames: deque[bytes] = deque()
        self._bytes = 0
        self._lock = threading.Lock()
        self._has_space = threading.Condition(self._lock)
        self._is_awaited = True
        """The loop found nothing when it last looked, and will not look again unless it is woken."""
        self.wake: Action = lambda: None

    @property
    def queued(self) -> int:
        return len(self._frames)

    def _run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self.stopping.is_set():
            began = time.monotonic()
            try:
                self._source.run(self._deliver, self.stopping)
                return
            except BaseException as error:
                self._failed(error)
            was_steady = time.monotonic() - began > _STEADY_SECONDS
            pause = _FIRST_PAUSE_SECONDS if was_steady else min(_LONGEST_PAUSE_SECONDS, 2 * pause)
            self.stopping.wait(pause)

    def _deliver(self, frame: bytes) -> None:
        if type(frame) is not bytes:
            if not isinstance(frame, bytes | bytearray | memoryview):
                raise TypeError(f"deliver takes a wire message as bytes, not {type(frame).__name__}")
            frame = bytes(frame)
        with self._lock:
            while len(self._frames) >= self.settings.queue or self._bytes > _QUEUE_BYTES:
                if self.stopping.is_set():
                    self.counts["dropped"] += 1
                    return
                self._has_space.wait(0.1)
            self._bytes += len(frame)
            self._frames.append(frame)
            if self._is_awaited:
                self._is_awaited = False
                self.wake()

    def take(self, most: int) -> list[bytes]:
        """Up to a batch. After getting any, the caller must look again soon."""
        with self._lock:
            frames, size = [], 0
            for _ in range(min(most, len(self._frames))):
                frames.append(frame := self._frames.popleft())
                if (size := size + len(frame)) >= BATCH_BYTES:
                    break
            self._bytes -= size
            self._is_awaited = not frames
            self.counts["delivered"] += len(frames)
            self._has_space.notify_all()
        return frames


class SinkRunner(_Runner):
    role = "sink"

    def __init__(self, settings: SinkConfig, sink: Sink) -> None:
        super().__init__(settings)
        self._sink, self._match = sink, settings.match
        self._topics = tuple(f"{topic}.".encode() for topic in settings.topics if topic != AlarmEvent.topic)
        self.takes_alarms = AlarmEvent.topic in settings.topics
        self.outbox = AlarmOutbox()
        self._others: deque[tuple[int, bytes]] = deque()
        self._news = threading.Condition()

    @property
    def queued(self) -> int:
        return len(self.outbox) + len(self._others)

    def offer(self, frame: bytes) -> None:
        """Queue a decision or state that the sink wants. A full queue drops its oldest."""
        if not frame.startswith(self._topics):
            return
        if self._match != "*":
            topic, _, _ = frame.partition(b" ")
            _, _, stream = topic.decode().partition(".")
            if not fnmatchcase(stream, self._match):
                return
        with self._news:
            if len(self._others) >= self.settings.queue:
                self._others.popleft()
                self._dropped(1)
            self._others.append((next(_turns), frame))
            self._news.notify()

    def offer_alarms(self, alarms: list[AlarmEvent], most: int) -> None:
        """Those of unwanted streams are passed over in their turn, so that the sink's place moves on."""
        with self._news:
            if dropped := sum(self.outbox.add(next(_turns), alarm, most) for alarm in alarms):
                self._dropped(dropped)
            self._news.notify()

    def _dropped(self, count: int) -> None:
        self.counts["dropped"] += count
        log(logging.WARNING, "sink_behind", "its queue is full: dropping events", plugin=self.settings.label)

    def _next_event(self) -> Event | None:
        """An alarm stays in the outbox until it is done with. None if nothing comes in a short wait."""
        with self._news:
            first_alarm = self.outbox.first()
            if first_alarm and not (self._others and self._others[0][0] < first_alarm[0]):
                return first_alarm[1]
            if not self._others:
                self._news.wait(0.1)
                return None
            _, frame = self._others.popleft()
        return decode_event(frame)

    def _send(self, event: Event) -> bool:
        """False if it failed, and a later try may not."""
        try:
            if fnmatchcase(event.stream, self._match):
                self._sink.send(event)
                self.counts["delivered"] += 1
        except BaseException as error:
            self._failed(error)
            return isinstance(error, EventRefusedError)
        return True

    def _run(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while self.queued or not self.stopping.is_set():
            if (event := self._next_event()) is None:
                continue
            outbox, is_done = self.outbox, self._send(event)
            if not isinstance(event, AlarmEvent):
                continue
            if is_done:
                outbox.done(event)
                pause = _FIRST_PAUSE_SECONDS
            elif self.stopping.wait(pause):
                break
            else:
                pause = min(_LONGEST_PAUSE_SECONDS, 2 * pause)
        try:
            self._sink.close()
        except BaseException as error:
            self._failed(error)


Runners = list[SourceRunner | SinkRunner]


def create_runners(config: Config) -> Runners:
    """The plugins of `config`, checked but not started."""
    return [
        *(
            SourceRunner(one, create_plugin("sources", i, one, Source))
            for i, one in enumerate(config.sources)
        ),
        *(SinkRunner(one, create_plugin("sinks", i, one, Sink)) for i, one in enumerate(config.sinks)),
    ]


class RunningPlugins:
    """`wake` is called, on any thread, when a source has something to take."""

    def __init__(self, wake: Action) -> None:
        self.running: Runners = []
        self.sinks: list[SinkRunner] = []
        self._sources: list[SourceRunner] = []
        self._wake = wake
        self._reported: dict[str, AlarmEvent] = {}

    def switch_to(self, wanted: Runners) -> None:
        """Run `wanted`. A plugin whose settings have not changed goes on undisturbed.

        A sink whose settings have changed takes over the alarms that waited under its name.
        """
        kept = [old for old in self.running if any(old.settings == new.settings for new in wanted)]
        fresh = [new for new in wanted if not any(old.settings == new.settings for old in kept)]
        for runner in self.running:
            if runner not in kept:
                runner.stopping.set()
        replaced = {old.settings.label: old for old in self.alarm_sinks if old not in kept}
        for new in fresh:
            if isinstance(new, SinkRunner) and new.takes_alarms and (old := replaced.get(new.settings.label)):
                new.outbox, old.outbox = old.outbox, AlarmOutbox()
        self.running = kept + fresh
        self.sinks = [runner for runner in self.running if isinstance(runner, SinkRunner)]
        # A source that was stopped stays listed until all that it delivered has been taken.
        self._sources = [old for old in self._sources if old.thread.is_alive() or old.queued]
        for runner in fresh:
            if isinstance(runner, SourceRunner):
                runner.wake = self._wake
                self._sources.append(runner)
            runner.thread.start()

    @property
    def alarm_sinks(self) -> list[SinkRunner]:
        return [sink for sink in self.sinks if sink.takes_alarms]

    def newly_delivered(self) -> dict[str, AlarmEvent]:
        """For each sink that has moved on since the last call, the last alarm event that it is done with."""
        before = self._reported
        self._reported = {
            sink.settings.label: alarm for sink in self.alarm_sinks if (alarm := sink.outbox.last_done)
        }
        return {label: alarm for label, alarm in self._reported.items() if alarm is not before.get(label)}

    @property
    def has_input(self) -> bool:
        return any(source.queued for source in self._sources)

    def take(self, most: int) -> list[bytes]:
        """Up to `most` messages from each source."""
        return [frame for source in self._sources for frame in source.take(most)]

    def metrics(self) -> Iterator[Metric]:
        """A plugin's series leave with it at a reload."""
        labels = ["role", "plugin"]
        events = CounterMetricFamily(
            "streamdet_plugin_events", "What became of a plugin's messages.", labels=[*labels, "outcome"]
        )
        queued = GaugeMetricFamily("streamdet_plugin_queued", "Messages in its queue.", labels=labels)
        for runner in self.running:
            plugin = [runner.role, runner.settings.label]
            queued.add_metric(plugin, runner.queued)
            for outcome in get_args(_Delivery):
                events.add_metric([*plugin, outcome], runner.counts[outcome])
        yield from (events, queued)

    def stop_sources(self) -> None:
        for source in self._sources:
            source.stopping.set()

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        for runner in self.running:
            runner.stopping.set()
        for runner in self.running:
            runner.thread.join(max(0, deadline - time.monotonic()))
            if left := runner.queued:
                text = f"stopping with {left:,} still in its queue"
                log(logging.WARNING, "plugin_unfinished", text, plugin=runner.settings.label)
