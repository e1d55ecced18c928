"""A stream's open alarms, as events: those of its detector, and those that late data has raised."""

import hashlib

import msgspec
from msgspec.structs import replace

from streamdet.common.decisions import LATE, SEVERITIES
from streamdet.detection.alarms import Alarm
from streamdet.streams.outcome import Events
from streamdet.wire.events import AlarmEvent, DecisionEvent


class OpenAlarms(dict[str, AlarmEvent]):
    """By kind, of which at most one is open. Even where a clock is set back, none ends before it began."""

    __slots__ = ("calm_at",)

    def __init__(self, events: dict[str, AlarmEvent], calm_at: dict[str, int]) -> None:
        super().__init__(events)
        self.calm_at = calm_at
        """For those that the detector knows nothing of, the stream's position from which they may clear."""

    def follow(self, alarm: Alarm, decision: DecisionEvent, offset: int, origin: object) -> AlarmEvent:
        """The event for `alarm`, whose positions lie `offset` before the stream's.

        `origin` is equal when the same messages are replayed, and different for a stream that began again.
        """
        raised, raised_at = self.pop(alarm.kind, None), alarm.raised_at + offset
        since = time = decision.time
        if raised and (alarm.state == "cleared" or raised.raised_at == raised_at):
            identity, since, time = raised.id, raised.since or raised.time, max(time, raised.time)
        else:
            facts = msgspec.json.encode((decision.stream, decision.model, alarm.kind, raised_at, origin))
            identity = hashlib.blake2b(facts, digest_size=8).hexdigest()
        event = AlarmEvent(
            decision.stream,
            alarm.state,
            identity,
            alarm.kind,
            alarm.onset + offset,
            raised_at,
            decision.end,
            time,
            decision.model,
            decision.statistic,
            decision.threshold,
            alarm.channels,
            alarm.views,
            alarm.label,
            alarm.reason,
            alarm.severity,
            decision.health,
            alarm.findings,
            since,
        )
        if alarm.state == "raised":
            self[alarm.kind] = event
        return event

    def of_detector(self, offset: int) -> list[Alarm]:
        """The opposite of `follow`, for those that are not about late data."""
        return [
            Alarm(
                state="raised",
                kind="sensor" if kind == "sensor" else "change",
                onset=event.onset - offset,
                end=event.end - offset,
                raised_at=event.raised_at - offset,
                channels=event.channels,
                views=event.views,
                label=event.label,
                reason=event.reason if kind == "sensor" else None,
                severity=event.severity,
                health=event.health or 1.0,
                findings=event.findings,
            )
            for kind, event in self.items()
            if kind not in self.calm_at
        ]

    def raise_for_late(self, alarm: Alarm, window: DecisionEvent, calm_samples: int) -> Events:
        """An open alarm about the present goes before this one. One about late data does, unless milder."""
        events, earlier = Events(), self.get(alarm.kind)
        if earlier and alarm.kind not in self.calm_at:
            return events
        alarm = replace(alarm, onset=max(alarm.onset, alarm.end - window.end))  # not before the stream began
        if earlier:
            is_worse = SEVERITIES.index(alarm.severity) > SEVERITIES.index(earlier.severity)
            has_new_tags = alarm.kind == "sensor" and not set(alarm.channels) <= set(earlier.channels)
            if is_worse or has_new_tags:
                alarm = replace(alarm, channels=tuple(dict.fromkeys(alarm.channels + earlier.channels)))
                events.append(self.end(alarm.kind, window.end, window.time, "replaced"))
        if alarm.kind not in self:
            origin = window.time, alarm.severity, alarm.channels
            events.append(self.follow(alarm, window, window.end - alarm.end, origin))
            # A state event gives the last as its `alarm`, and that should be one about the present.
            for kind in self.keys() - self.calm_at.keys():
                self[kind] = self.pop(kind)
        self.calm_at[alarm.kind] = window.end + calm_samples
        return events

    def end_late(
        self, decision: DecisionEvent, raised: tuple[Alarm, ...], calm_samples: int, has_more: bool
    ) -> Events:
        """End those of late data, once the present has long enough been calm or has `raised` their kind."""
        events = Events()
        for kind, calm_at in list(self.calm_at.items()):
            if any(alarm.kind == kind for alarm in raised):
                events.append(self.end(kind, decision.end, decision.time, "replaced"))
            elif kind == "change" and decision.decision != "H0":
                self.calm_at[kind] = decision.end + calm_samples
            elif decision.end >= calm_at and not has_more:
                events.append(self.end(kind, decision.end, decision.time, LATE))
        return events

    def end(self, kind: str, position: int, time: float, reason: str) -> AlarmEvent:
        """End an alarm that the detector does not."""
        self.calm_at.pop(kind, None)
        alarm = self.pop(kind)
        time = max(time, alarm.time)
        return replace(
            alarm, state="cleared", end=position, time=time, statistic=None, health=None, reason=reason
        )
