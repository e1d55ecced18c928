"""The answer at /metrics, with the metrics that are read off the streams. A stream's series leave with it."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client.core import Metric

from streamdet.common.decisions import ALARM_KINDS
from streamdet.common.escaping import printable
from streamdet.daemon.interface import Daemon
from streamdet.daemon.metrics import exposition, family
from streamdet.daemon.notifications import alarm_link
from streamdet.daemon.web.queries import NotServingError, Queries
from streamdet.daemon.workers.status import StreamStatus
from streamdet.report import wording
from streamdet.wire.events import STATES, severity_level

_LEVELS = "1 notice, 2 warning, 3 danger"


def scrape(daemon: Daemon, queries: Queries) -> bytes:
    families = [daemon.pool.latency.metric(), *daemon.plugins.metrics()]
    with contextlib.suppress(NotServingError):
        families += list(_of_all_streams(daemon, queries))
    return exposition(families)


def _of_all_streams(daemon: Daemon, queries: Queries) -> Iterator[Metric]:
    briefs, limit = queries.survey(), daemon.loaded.config.limits.metric_streams
    # With several workers, each lists its own share of the oldest, so that the set of series is steady.
    share = limit / len(daemon.pool.workers)
    oldest = sorted(brief.stream for brief in briefs if brief.place < share)[:limit]
    listed = queries.describe(oldest, with_outlook=False)
    states = Counter(brief.state for brief in briefs)
    kinds = Counter(alarm.kind for brief in briefs for alarm in brief.alarms)
    silenced = sum(len(brief.alarms) for brief in briefs if daemon.alarms.of(brief.stream).silence)
    yield family("streams", "Streams by state.", "state", ((state, states[state]) for state in STATES))
    yield family("open_alarms", "Alarms not yet cleared.", "kind", ((one, kinds[one]) for one in ALARM_KINDS))
    yield family("silenced_open_alarms", "Open alarms of silenced streams.", "", [(silenced,)])
    unlisted = len(briefs) - len(listed)
    yield family("unlisted_streams", "Streams with no series of their own.", "", [(unlisted,)])
    yield family("pages_info", "Where people reach the pages.", "url", [(daemon.plugins.pages_url or "", 1)])
    yield from _of_each_stream(daemon, listed)


def _of_each_stream(daemon: Daemon, listed: list[StreamStatus]) -> Iterator[Metric]:
    def each(name: str, description: str, value: Callable[[StreamStatus], float | None]) -> Metric:
        return family(f"stream_{name}", description, "stream", ((one.stream, value(one)) for one in listed))

    def is_acknowledged(status: StreamStatus) -> bool:
        acknowledged = controls(status.stream).acknowledged
        return bool(status.alarms) and all(alarm.id in acknowledged for alarm in status.alarms)

    controls, fresh = daemon.alarms.of, [one for one in listed if one.state != "stale"]
    # A silent stream's last figures would read as a healthy machine.
    statistics, healths = [(s.stream, s.statistic) for s in fresh], [(s.stream, s.health) for s in fresh]
    yield family("stream_statistic", "The last window's statistic.", "stream", statistics)
    yield family("stream_health", "The last window's health: 1 is the edge of normal.", "stream", healths)
    yield each("threshold", "The statistic above which a window is H1.", lambda s: s.threshold)
    yield each("alarm", "1 while an alarm is open.", lambda s: bool(s.alarms))
    yield each("severity", f"The worst open alarm: 0 none, {_LEVELS}.", lambda s: severity_level(s.alarms))
    yield each("stale", "1 while no window has been decided for too long.", lambda s: s.state == "stale")
    yield each("acknowledged", "1 while it has open alarms, and all are acknowledged.", is_acknowledged)
    yield each("silenced", "1 while its alarms are held back.", lambda s: bool(controls(s.stream).silence))
    pending = ((s.stream, controls(s.stream).relearn_after_silence) for s in listed)
    yield family("stream_relearn_pending", "1 if it relearns when its silence ends.", "stream", pending)
    # A stalled worker's counts are unknown, and 0 would read as a restart.
    yield each("gaps_total", "Breaks in the stream.", lambda s: s.gaps if s.decisions else None)

    decisions = ((s.stream, *counted) for s in listed for counted in s.decisions.items())
    yield family("stream_decisions_total", "Windows decided, by stream.", "stream decision", decisions)
    rms = ((s.stream, *measured) for s in listed for measured in s.velocities.items())
    yield family("stream_velocity_mm_per_second", "Velocity RMS, 10 to 1,000 Hz.", "stream channel", rms)
    reasons = ((s.stream, s.reason or "", s.explanation or "", 1) for s in listed if s.state == "stale")
    yield family("stream_stale_reason", "1 for why a stream is stale.", "stream reason explanation", reasons)

    alarms = []  # with the words and links that the alert rules put into their annotations
    for alarm in (alarm for status in listed for alarm in status.alarms):
        words = printable(wording.advice(alarm)), alarm_link(daemon.plugins.pages_url, alarm.id) or ""
        alarms.append((alarm.stream, alarm.id, alarm.kind, alarm.severity, *words, severity_level([alarm])))
    labels = "stream id kind severity finding url"
    yield family("stream_open_alarm", f"An open alarm's severity: {_LEVELS}.", labels, alarms)
