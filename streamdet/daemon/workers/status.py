"""Streams as /status and /metrics show them."""

from collections import Counter

import msgspec

from streamdet.decisions import DecisionName
from streamdet.wire.events import AlarmEvent, State, urgency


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


class Overview(msgspec.Struct):
    """Counts over all streams, and the details of some."""

    states: dict[str, int] = {}
    open_alarms: dict[str, int] = {}
    streams: list[StreamStatus] = []


def merge(parts: list[Overview], urgent_first: bool, limit: int) -> Overview:
    """The workers' overviews as one, with up to `limit` streams."""
    streams = sorted((status for part in parts for status in part.streams), key=lambda status: status.stream)
    if urgent_first:
        streams.sort(key=lambda status: urgency(status.state, status.alarm is not None))
    states, open_alarms = Counter[str](), Counter[str]()
    for part in parts:
        states.update(part.states)
        open_alarms.update(part.open_alarms)
    return Overview(states, open_alarms, streams[:limit])
