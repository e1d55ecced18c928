"""What a subscriber knows of each stream, from the events that it has heard."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from streamdet.client.address import Address, Say, await_daemon
from streamdet.wire import AlarmEvent, DecisionEvent, Event, StateEvent
from streamdet.wire.events import urgency

_TICK_SECONDS = 0.1


@dataclass
class Row:
    """One stream."""

    state: str = "waiting"
    health: float | None = None
    remark: str | None = None
    counts: Counter[str] = field(default_factory=Counter)
    history: deque[DecisionEvent] = field(default_factory=lambda: deque(maxlen=60))  # the latest decisions
    alarms: dict[str, AlarmEvent] = field(default_factory=dict)  # the open ones, by kind


class Board:
    def __init__(self) -> None:
        self.rows: defaultdict[str, Row] = defaultdict(Row)
        self.alarms: deque[AlarmEvent] = deque(maxlen=5)  # the latest events
        self.heard: float | None = None  # when the last event came, by the monotonic clock

    def add(self, event: Event) -> None:
        self.heard = time.monotonic()
        row = self.rows[event.stream]
        if isinstance(event, DecisionEvent):
            row.state, row.health = event.decision, event.health
            row.remark = event.reason or event.label
            row.counts[event.decision] += 1
            row.history.append(event)
        elif isinstance(event, AlarmEvent):
            self.alarms.append(event)
            row.alarms.pop(event.kind, None)
            if event.state == "raised":
                row.alarms[event.kind] = event
        elif isinstance(event, StateEvent):
            row.remark = event.reason or (row.remark if event.state == row.state else None)
            row.state, row.health = event.state, event.health
            row.alarms = {alarm.kind: alarm for alarm in (*event.alarms, event.alarm) if alarm}
            if event.state == "evicted":
                del self.rows[event.stream]

    def ranked(self) -> list[tuple[str, Row]]:
        """The streams with the worst alarms, then the stale and invalid, then the rest; each by name."""
        urgencies = {name: urgency(row.state, row.alarms.values()) for name, row in self.rows.items()}
        return sorted(self.rows.items(), key=lambda each: (urgencies[each[0]], each[0]))


def follow(
    address: Address,
    streams: list[str] | None,
    only_alarms: bool,
    count: int | None,
    seconds: float | None,
    say: Say,
) -> Iterator[Event | None]:
    """Events as they come, and None in each pause; for `seconds`, or until `count` decisions or alarms."""
    began, seconds = time.monotonic(), math.inf if seconds is None else seconds
    topics = ("alarm", "state") if only_alarms else ("decision", "alarm", "state")
    counted = AlarmEvent if only_alarms else DecisionEvent
    with address.subscribe(streams, *topics) as subscriber:
        await_daemon(subscriber.wait, address, seconds, say)
        say(f"watching {address.publish}")
        connections, seen = subscriber.connections, 0
        while seen != count and time.monotonic() - began < seconds:
            event = subscriber.receive(_TICK_SECONDS)
            if subscriber.connections > connections:
                connections = subscriber.connections
                say("reconnected: events may be missing or repeated; `streamdet events` has every alarm")
            seen += isinstance(event, counted)
            yield event
