"""Streams as /status and /metrics show them."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Literal

import msgspec

from streamdet.daemon.workers.explanations import EXPLANATIONS
from streamdet.decisions import DecisionName
from streamdet.wire.events import AlarmEvent, State, urgency

Selection = Literal["oldest", "urgent", "named"]


def is_match(name: str, match: str, which: Selection) -> bool:
    return name == match if which == "named" else not match or match.casefold() in name.casefold()


class StreamStatus(msgspec.Struct, gc=False):
    """An entry of /status, whose keys docs/metrics.md describes."""

    stream: str
    state: State
    alarm: AlarmEvent | None
    statistic: float | None
    threshold: float | None
    reason: str | None
    label: str | None
    model: str | None
    samples: int
    seen: float
    decisions: dict[DecisionName, int]
    gaps: int
    learned: float | None
    history: list[float | None]
    explanation: str | None = None
    stale_after: float | None = None
    health: float | None = None
    alarms: tuple[AlarmEvent, ...] = ()
    learns: bool = False


class Overview(msgspec.Struct):
    """Counts over all streams, and the details of some."""

    states: dict[str, int] = {}
    open_alarms: dict[str, int] = {}
    streams: list[StreamStatus] = []


def stalled_overview(
    open_alarms: Mapping[str, list[AlarmEvent]], match: str, which: Selection, limit: int | None
) -> Overview:
    """The streams of a worker that does not answer. None is being judged, and only their alarms are known."""
    streams = [
        StreamStatus(
            stream=name,
            state="stale",
            alarm=alarms[-1] if alarms else None,
            statistic=None,
            threshold=None,
            reason="worker_stalled",
            label=None,
            model=None,
            samples=0,
            seen=0,
            decisions={},
            gaps=0,
            learned=None,
            history=[],
            explanation=EXPLANATIONS["worker_stalled"],
            alarms=tuple(alarms),
        )
        for name, alarms in islice(open_alarms.items(), limit)
        if is_match(name, match, which)
    ]
    kinds = Counter(alarm.kind for alarms in open_alarms.values() for alarm in alarms)
    return Overview({"stale": len(open_alarms)}, kinds, streams)


def merge(parts: list[Overview], urgent_first: bool, limit: int) -> Overview:
    """The workers' overviews as one, with up to `limit` streams."""
    streams = sorted((status for part in parts for status in part.streams), key=lambda status: status.stream)
    if urgent_first:
        streams.sort(key=lambda status: urgency(status.state, status.alarms))
    states, open_alarms = Counter[str](), Counter[str]()
    for part in parts:
        states.update(part.states)
        open_alarms.update(part.open_alarms)
    return Overview(states, open_alarms, streams[:limit])
