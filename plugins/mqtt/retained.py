"""What a broker is to retain, so that a subscriber who comes at any moment learns how things stand."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from streamdet.common.decisions import DECISIONS
from streamdet.wire import AlarmEvent, DecisionEvent, Event, StateEvent
from streamdet.wire.events import severity_level

# Levels and wildcards in a stream's name would reach other topics, or make the broker hang up.
_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/+#"})


class Publication(NamedTuple):
    topic: str
    """Below the prefix."""
    payload: bytes
    """An empty one that is retained deletes what the topic held."""
    retain: bool


def _topic_of(kind: str, stream: str) -> str:
    return f"{kind}/{stream.translate(_ESCAPES)}"


class RetainedTopics:
    """A stream's topics hold its state, its worst open alarm, and its last decision while that is recent."""

    def __init__(self) -> None:
        self._held: dict[tuple[str, str], Event] = {}
        """By kind and stream."""
        self._open: dict[str, dict[str, AlarmEvent]] = {}
        """Each stream's open alarms, by id."""
        self._judged: dict[str, bool] = {}

    def all(self) -> list[Publication]:
        return [publication_of(event, True) for event in self._held.values()]

    def follow(self, event: Event) -> list[Publication]:
        if isinstance(event, AlarmEvent):
            return self._follow_alarm(event)
        if isinstance(event, DecisionEvent) and not self._judged.get(event.stream, True):
            return [publication_of(event, False)]
        return [self._hold(event)]

    def _follow_alarm(self, event: AlarmEvent) -> list[Publication]:
        alarms = self._open.setdefault(event.stream, {})
        alarms.pop(event.id, None)
        if event.state == "raised":
            alarms[event.id] = event
        worst = self._worst(event.stream) or event
        return (
            [self._hold(event)] if worst is event else [publication_of(event, False), *self._correct(worst)]
        )

    def mirror(self, state: StateEvent, topics: Collection[str]) -> list[Publication]:
        """States go ahead of the events that wait, so only a stream's first tells of its open alarms."""
        stream, publications = state.stream, []
        if stream not in self._judged:
            self._open[stream] = {alarm.id: alarm for alarm in state.alarms} | self._open.get(stream, {})
            if (AlarmEvent.topic, stream) in self._held and (worst := self._worst(stream)):
                publications += self._correct(worst)
        was_judged, self._judged[stream] = self._judged.get(stream, True), state.state in DECISIONS
        if was_judged and not self._judged[stream] and DecisionEvent.topic in topics:
            publications.append(self._delete(DecisionEvent.topic, stream))
        if StateEvent.topic in topics:
            publications.append(self._hold(state))
        if state.state == "evicted":
            for known in (self._open, self._judged):
                del known[stream]
            for kind in topics:
                self._held.pop((kind, stream), None)
        return publications

    def farewell(self) -> list[Publication]:
        """What is true once the daemon no longer reports: no stream is being judged."""
        publications = []
        for (kind, stream), event in list(self._held.items()):
            if isinstance(event, StateEvent):
                publications.append(self._hold(replace(event, state="stale", reason="stopped")))
            elif isinstance(event, DecisionEvent):
                publications.append(self._delete(kind, stream))
        return publications

    def _worst(self, stream: str) -> AlarmEvent | None:
        """Among equals, an alarm about the machine goes before one about its sensor."""
        alarms = self._open[stream].values()
        return max(alarms, key=lambda alarm: (severity_level([alarm]), alarm.kind == "change"), default=None)

    def _correct(self, alarm: AlarmEvent) -> list[Publication]:
        return [] if self._held.get((alarm.topic, alarm.stream)) == alarm else [self._hold(alarm)]

    def _hold(self, event: Event) -> Publication:
        self._held[event.topic, event.stream] = event
        return publication_of(event, True)

    def _delete(self, kind: str, stream: str) -> Publication:
        self._held.pop((kind, stream), None)
        return Publication(_topic_of(kind, stream), b"", True)


def publication_of(event: Event, retain: bool) -> Publication:
    return Publication(_topic_of(event.topic, event.stream), msgspec.json.encode(event), retain)
