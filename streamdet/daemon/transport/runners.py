"""The sources and sinks in force: starting them, handing over at a reload, and stopping them."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextvars import Context
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamdet.daemon.config.schema import Config
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Action
from streamdet.daemon.plugins import (
    HAS_RULE,
    IS_SILENCED,
    PAGES_URL,
    SOURCE_IDENTITY,
    Sink,
    Source,
    create_plugin,
)
from streamdet.daemon.storage.changes import SinkPlace
from streamdet.daemon.transport.outbox import AlarmOutbox, pass_on_alarms
from streamdet.daemon.transport.plugin_thread import Delivery
from streamdet.daemon.transport.sink_runner import SinkRunner
from streamdet.daemon.transport.source_runner import SourceRunner
from streamdet.wire.events import AlarmEvent

Runners = list[SourceRunner | SinkRunner]


def create_runners(config: Config) -> Runners:
    """The plugins of `config`, checked but not started."""
    sources = [
        SourceRunner(one, create_plugin("sources", i, one, Source)) for i, one in enumerate(config.sources)
    ]
    sinks = [SinkRunner(one, create_plugin("sinks", i, one, Sink)) for i, one in enumerate(config.sinks)]
    return [*sources, *sinks]


class RunningPlugins:
    """`wake` is called, on any thread, when a source has something to take."""

    def __init__(self, wake: Action, has_rule: Callable[[str], bool] = bool) -> None:
        self.running: Runners = []
        self.sinks: list[SinkRunner] = []
        self.outboxes: dict[str, AlarmOutbox] = {}
        """By the name of each sink that takes alarms. Before the first start, those that were stored."""
        self.identity = ""
        """What tells this daemon from all others, across restarts; empty if it keeps no state."""
        self.pages_url, self.is_silenced = PAGES_URL.get(), IS_SILENCED.get()
        self._sources: list[SourceRunner] = []
        self._wake, self._has_rule = wake, has_rule
        self._reported: dict[str, AlarmEvent] = {}

    def switch_to(self, wanted: Runners) -> dict[str, SinkPlace]:
        """Run `wanted`, and return the places of the sinks that take alarms.

        A plugin whose settings have not changed goes on undisturbed.
        """
        before = self.running
        self.running = [next((old for old in before if old.settings == new.settings), new) for new in wanted]
        ended = [old for old in before if old not in self.running]
        fresh = [new for new in self.running if new not in before]
        self.sinks = [runner for runner in self.running if isinstance(runner, SinkRunner)]
        places = pass_on_alarms(
            self.outboxes, {sink.settings.label: sink.settings for sink in self.alarm_sinks}
        )
        outboxes = {}
        for sink in self.alarm_sinks:
            place = places[sink.settings.label]
            if sink in fresh:
                sink.outbox = AlarmOutbox(place.digest, self.outboxes.get(place.heir_of or ""))
            outboxes[sink.settings.label] = sink.outbox
        self.outboxes, self._reported = outboxes, {}
        for old in ended:
            if isinstance(old, SourceRunner):
                old.stop()
            else:
                old.outbox = AlarmOutbox()
                old.stopping.set()
        # A source that was stopped stays listed until all that it delivered has been taken.
        self._sources = [old for old in self._sources if old.thread.is_alive() or old.queued]
        for new in fresh:
            self._start(new, ended)
        return places

    def _start(self, new: SourceRunner | SinkRunner, ended: Runners) -> None:
        context = Context()
        if isinstance(new, SinkRunner):
            context.run(PAGES_URL.set, self.pages_url)
            context.run(IS_SILENCED.set, self.is_silenced)
            new.start(context, [old for old in ended if isinstance(old, SinkRunner) and old.mirrors_states])
            return
        alike = [each for each in self._sources if each.settings.plugin == new.settings.plugin]
        new.wake, new.identity = self._wake, self._identity_of(new)
        context.run(SOURCE_IDENTITY.set, new.identity)
        context.run(HAS_RULE.set, self._has_rule)
        new.start(context, [old for old in alike if old.stopping.is_set()])
        self._sources.append(new)

    def _identity_of(self, source: SourceRunner) -> str:
        """A plugin's first source is known without its name, as adding a second forces it to take one."""
        plugin, label = source.settings.plugin, source.settings.label
        alike = [
            each for each in self.running if isinstance(each, SourceRunner) and each.settings.plugin == plugin
        ]
        unnamed, named = (
            hashlib.sha256(f"{self.identity} {plugin} {name}".encode()).hexdigest() for name in ("", label)
        )
        is_first = source is alike[0] and all(other.identity != unnamed for other in alike)
        return self.identity and (unnamed if is_first else named)

    @property
    def alarm_sinks(self) -> list[SinkRunner]:
        return [sink for sink in self.sinks if sink.takes_alarms]

    def newly_delivered(self) -> dict[str, AlarmEvent]:
        """For each sink that has moved on since the last call, the last alarm event that it is done with."""
        before = self._reported
        self._reported = {label: box.last_done for label, box in self.outboxes.items() if box.last_done}
        return {label: alarm for label, alarm in self._reported.items() if alarm is not before.get(label)}

    @property
    def has_sources(self) -> bool:
        return bool(self._sources)

    @property
    def has_input(self) -> bool:
        return any(source.queued for source in self._sources)

    def take(self, most: int) -> list[bytes]:
        """Up to `most` messages from each source."""
        return [message for source in self._sources for message in source.take(most)]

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
            for outcome in get_args(Delivery):
                events.add_metric([*plugin, outcome], runner.counts[outcome])
        yield from (events, queued)

    def stop_sources(self) -> None:
        for source in self._sources:
            source.stop()

    @property
    def sources_have_finished(self) -> bool:
        return all(source.has_finished for source in self._sources)

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        for runner in self.running:
            runner.stopping.set()
        for runner in self.running:
            runner.thread.join(max(0, deadline - time.monotonic()))
            if left := runner.queued:
                text = f"stopping with {left:,} still in its queue"
                log(logging.WARNING, "plugin_unfinished", text, plugin=runner.settings.label)
