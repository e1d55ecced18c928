"""The metrics that are read off the streams at each scrape. A stream's series leave with it."""

import math
from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamdet.common.decisions import ALARM_KINDS
from streamdet.common.escaping import printable
from streamdet.daemon.notifications import alarm_link
from streamdet.daemon.storage.records import StreamControls
from streamdet.daemon.workers.status import Overview
from streamdet.report import wording
from streamdet.wire.events import STATES, severity_level


def stream_metrics(overview: Overview) -> Iterator[Metric]:
    listed = overview.streams
    yield _gauge("streams", "Streams by state.", dict.fromkeys(STATES, 0) | overview.states, "state")
    open_alarms = dict.fromkeys(ALARM_KINDS, 0) | overview.open_alarms
    yield _gauge("open_alarms", "Alarms not yet cleared.", open_alarms, "kind")
    yield GaugeMetricFamily(
        "streamdet_unlisted_streams",
        "Streams past limits.metric_streams, which have no series of their own.",
        sum(overview.states.values()) - len(listed),
    )

    decisions = CounterMetricFamily(
        "streamdet_stream_decisions", "Windows decided, by stream.", labels=["stream", "decision"]
    )
    gaps = CounterMetricFamily("streamdet_stream_gaps", "Breaks in the stream.", labels=["stream"])
    for status in listed:
        if status.decisions:  # A stalled worker's counts are unknown, and 0 would read as a restart.
            gaps.add_metric([status.stream], status.gaps)
        for decision, count in status.decisions.items():
            decisions.add_metric([status.stream, decision], count)
    yield from (decisions, gaps)

    # A silent stream's last statistic would read as a healthy machine.
    statistics = {status.stream: status.statistic for status in listed if status.state != "stale"}
    yield _gauge("stream_statistic", "The last window's statistic.", statistics)
    healths = {status.stream: status.health for status in listed if status.state != "stale"}
    yield _gauge("stream_health", "The last window's health figure: 1 is the edge of normal.", healths)
    velocities = GaugeMetricFamily(
        "streamdet_stream_velocity_mm_per_second",
        "Velocity RMS, 10 to 1,000 Hz.",
        labels=["stream", "channel"],
    )
    for status in listed:
        for channel, velocity in status.velocities.items():
            velocities.add_metric([status.stream, channel], velocity)
    yield velocities
    severities = {status.stream: severity_level(status.alarms) for status in listed}
    yield _gauge(
        "stream_severity", "The worst open alarm: 0 none, 1 notice, 2 warning, 3 danger.", severities
    )
    thresholds = {status.stream: status.threshold for status in listed}
    yield _gauge("stream_threshold", "The statistic above which a window is H1.", thresholds)
    alarmed = {status.stream: status.alarm is not None for status in listed}
    yield _gauge("stream_alarm", "1 while an alarm is open.", alarmed)
    stale = {status.stream: status.state == "stale" for status in listed}
    yield _gauge("stream_stale", "1 while no window has been decided for too long.", stale)
    reasons = GaugeMetricFamily(
        "streamdet_stream_stale_reason",
        "1 for why a stream is stale.",
        labels=["stream", "reason", "explanation"],
    )
    for status in listed:
        if status.state == "stale":
            reasons.add_metric([status.stream, status.reason or "", status.explanation or ""], 1)
    yield reasons


def notification_metrics(overview: Overview, pages_url: str | None) -> Iterator[Metric]:
    """The words and links that the alert rules put into their annotations."""
    yield _gauge("pages_info", "Where people reach the live pages.", {pages_url or "": 1}, "url")
    alarms = GaugeMetricFamily(
        "streamdet_stream_open_alarm",
        "An open alarm's severity: 1 notice, 2 warning, 3 danger.",
        labels=["stream", "id", "kind", "severity", "finding", "url"],
    )
    for status in overview.streams:
        for alarm in status.alarms:
            finding, link = printable(wording.advice(alarm)), alarm_link(pages_url, alarm.id)
            labels = [alarm.stream, alarm.id, alarm.kind, alarm.severity, finding, link or ""]
            alarms.add_metric(labels, severity_level([alarm]))
    yield alarms


def control_metrics(
    overview: Overview, controls: Mapping[str, StreamControls], silenced_alarms: int
) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "streamdet_silenced_open_alarms", "Open alarms of silenced streams.", silenced_alarms
    )
    of = {status.stream: controls.get(status.stream, StreamControls()) for status in overview.streams}
    silenced = {name: each.silence is not None for name, each in of.items()}
    yield _gauge("stream_silenced", "1 while the stream's alarms are held back.", silenced)
    relearning = {name: each.relearn_after_silence for name, each in of.items()}
    yield _gauge("stream_relearn_pending", "1 if it takes a new baseline when its silence ends.", relearning)
    acknowledged = {
        status.stream: bool(status.alarms)
        and all(one.id in of[status.stream].acknowledged for one in status.alarms)
        for status in overview.streams
    }
    yield _gauge("stream_acknowledged", "1 while it has open alarms, and all are acknowledged.", acknowledged)


def _gauge(name: str, description: str, values: Mapping[str, float | None], label: str = "stream") -> Metric:
    """A series for each of `values` that is a finite number."""
    family = GaugeMetricFamily(f"streamdet_{name}", description, labels=[label])
    for key, value in values.items():
        if value is not None and math.isfinite(value):
            family.add_metric([key], value)
    return family
