"""The Prometheus metrics of docs/metrics.md. The loop counts in plain integers; they are read on a scrape."""

import bisect
import math
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import accumulate

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from streamdet.daemon.orders import Overview, StreamStatus

STATES = ("H0", "H1", "invalid", "waiting", "learning", "stale")
_KINDS = ("change", "sensor")
_REASONS: tuple[str, ...] = ("size", "multipart", "encoding", "fields", "name", "shape")
_REASONS += ("channels", "work", "no_model", "streams", "internal")

# Every series exists from the start, at 0: `increase` misses the first step of one that appears later.
_COUNTERS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "received": ("Messages read from senders and sources.", "", ()),
    "messages": (
        "Good messages, by what became of them.",
        "outcome",
        ("accepted", "duplicate", "set_aside", "probe"),
    ),
    "rejected": ("Messages refused, by cause.", "reason", _REASONS),
    "samples": ("Samples accepted.", "", ()),
    "missing_samples": ("Accepted samples that had a missing value.", "", ()),
    "decisions": ("Windows decided.", "decision", ("H0", "H1", "invalid")),
    "alarms": ("Alarms raised.", "kind", _KINDS),
    "gaps": ("Breaks in streams, which no window spans.", "", ()),
    "lost_messages": ("Messages that never came, by their sequence numbers.", "", ()),
    "sender_restarts": ("Times that a stream's sender began again.", "", ()),
    "evictions": ("Streams forgotten.", "", ()),
    "disconnects": ("Connections to the ingest endpoint that ended.", "", ()),
    "refused_clients": ("Connections refused for their key.", "", ()),
    "checkpoints": ("Transactions written to the state folder.", "", ()),
    "storage_errors": ("Faults of the state folder.", "kind", ("write", "damaged", "dropped")),
    "reloads": ("Reloads of the config and models.", "result", ("ok", "failed")),
    "fits": ("Models fitted in place.", "result", ("ok", "failed")),
    "worker_restarts": ("Workers that died and were replaced.", "", ()),
}
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0)


class Latency:
    def __init__(self) -> None:
        self.counts = [0] * (len(_BUCKETS) + 1)
        self.total = 0.0

    def observe(self, seconds: float, count: int) -> None:
        self.counts[bisect.bisect_left(_BUCKETS, seconds)] += count
        self.total += seconds * count


class PluginStatus(msgspec.Struct):
    role: str
    name: str
    queued: int
    counts: dict[str, int]


class Reading(msgspec.Struct, eq=False):
    """The daemon at one moment."""

    ready: bool
    workers: int
    lag: float
    queue_bytes: int
    storage_ok: bool
    stored_at: float
    config_ok: bool
    counts: Mapping[str, int]
    latency: Latency
    plugins: list[PluginStatus]
    overview: Overview

    def collect(self) -> Iterator[Metric]:
        yield from _counters(self.counts)
        overview = self.overview
        for name, text, value in (
            ("ready", "1 while the daemon is serving.", self.ready),
            ("workers", "Processes that decide.", self.workers),
            ("lag_seconds", "Time since the daemon last had no message waiting.", self.lag),
            ("queue_bytes", "Messages that were read and wait for a worker.", self.queue_bytes),
            ("storage_ok", "0 while the state folder cannot be written.", self.storage_ok),
            ("last_checkpoint_timestamp_seconds", "When state was last written.", self.stored_at),
            ("config_ok", "0 if the last reload was refused.", self.config_ok),
            (
                "unlisted_streams",
                "Streams past limits.metric_streams, which have no series of their own.",
                sum(overview.states.values()) - len(overview.streams),
            ),
        ):
            yield GaugeMetricFamily(f"streamdet_{name}", text, float(value))
        yield _gauge("build_info", "The release.", "version", {version("streamdet"): 1})
        yield _gauge("streams", "Streams by state.", "state", dict.fromkeys(STATES, 0) | overview.states)
        yield _gauge(
            "open_alarms", "Alarms not yet cleared.", "kind", dict.fromkeys(_KINDS, 0) | overview.alarms
        )
        bounds = [*map(str, _BUCKETS), "+Inf"]
        yield HistogramMetricFamily(
            "streamdet_latency_seconds",
            "From reading a message to publishing its decisions.",
            buckets=list(zip(bounds, accumulate(self.latency.counts), strict=True)),
            sum_value=self.latency.total,
        )
        yield from _plugins(self.plugins)
        yield from _streams(overview.streams)


def exposition(reading: Reading) -> bytes:
    registry = CollectorRegistry()
    registry.register(reading)
    ProcessCollector(namespace="streamdet", registry=registry)
    return generate_latest(registry)


def _counters(counts: Mapping[str, int]) -> Iterator[Metric]:
    for name, (text, label, values) in _COUNTERS.items():
        family = CounterMetricFamily(f"streamdet_{name}", text, labels=[label] if label else [])
        for value in values:
            family.add_metric([value], counts.get(f"{name}:{value}", 0))
        if not label:
            family.add_metric([], counts.get(name, 0))
        yield family


def _gauge(name: str, text: str, label: str, values: Mapping[str, float | None]) -> Metric:
    family = GaugeMetricFamily(f"streamdet_{name}", text, labels=[label])
    for key, value in values.items():
        if value is not None and math.isfinite(value):
            family.add_metric([key], value)
    return family


def _plugins(plugins: list[PluginStatus]) -> Iterator[Metric]:
    events = CounterMetricFamily(
        "streamdet_plugin_events", "What became of a plugin's messages.", labels=["role", "plugin", "outcome"]
    )
    queued = GaugeMetricFamily("streamdet_plugin_queued", "Messages in its queue.", labels=["role", "plugin"])
    for plugin in plugins:
        queued.add_metric([plugin.role, plugin.name], plugin.queued)
        for outcome in ("delivered", "failed", "dropped"):
            events.add_metric([plugin.role, plugin.name, outcome], plugin.counts.get(outcome, 0))
    yield from (events, queued)


def _streams(streams: list[StreamStatus]) -> Iterator[Metric]:
    decisions = CounterMetricFamily(
        "streamdet_stream_decisions", "Windows decided, by stream.", labels=["stream", "decision"]
    )
    gaps = CounterMetricFamily("streamdet_stream_gaps", "Breaks in the stream.", labels=["stream"])
    for status in streams:
        gaps.add_metric([status.stream], status.gaps)
        for decision, count in status.decisions.items():
            decisions.add_metric([status.stream, decision], count)
    yield from (decisions, gaps)
    # A silent stream's last statistic would read as a healthy machine.
    live = [status for status in streams if status.state != "stale"]
    for name, text, values in (
        ("statistic", "The last window's statistic.", {s.stream: s.statistic for s in live}),
        ("threshold", "The statistic above which a window is H1.", {s.stream: s.threshold for s in streams}),
        ("alarm", "1 while an alarm is open.", {s.stream: float(s.alarm is not None) for s in streams}),
        ("stale", "1 while the stream is silent.", {s.stream: float(s.state == "stale") for s in streams}),
    ):
        yield _gauge(f"stream_{name}", text, "stream", values)
