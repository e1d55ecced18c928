"""Making alarms known once the journal has them, unless an operator has silenced their stream."""

import logging
from collections import deque

from msgspec.structs import replace

from streamdet.common.counters import CounterMetric
from streamdet.common.decisions import ALARM_KINDS
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.logs import log
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.database import RECENT_ALARMS, Stored
from streamdet.daemon.storage.records import StreamControls
from streamdet.daemon.transport.outbox import AlarmOutbox
from streamdet.daemon.transport.publisher import Publisher
from streamdet.daemon.transport.runners import RunningPlugins
from streamdet.streams.counters import count_alarm
from streamdet.wire.events import AlarmEvent, StateEvent, decode_event, encode_event

_SILENCED = CounterMetric("silenced_alarms", "Alarms raised during a silence.", "kind", ALARM_KINDS)

_NO_CONTROLS = StreamControls()
_STATE_TOPIC = f"{StateEvent.topic}.".encode()


class AlarmGate:
    """Which alarms are held back or acknowledged. The serving loop writes, and any thread may read.

    Whoever has heard of an alarm also hears of its end, and an alarm that outlasts a silence is sent on then.
    So a subscriber's list of open alarms is right whenever no silence is in force.
    """

    def __init__(self) -> None:
        self.streams: dict[str, StreamControls] = {}

    def of(self, stream: str) -> StreamControls:
        return self.streams.get(stream, _NO_CONTROLS)

    def change(self, stream: str, changes: Changes, **fields: object) -> None:
        """Set these fields of the stream's controls, and have `changes` store them."""
        controls = replace(self.of(stream), **fields)
        if controls == _NO_CONTROLS:
            self.streams.pop(stream, None)
        else:
            self.streams[stream] = controls
        changes.controls[stream] = self.streams.get(stream)

    def mark(self, changes: Changes) -> None:
        """Mark those alarms among `changes` that are not to be sent on."""
        changes.alarms = [
            self._marked(alarm, changes) if alarm.stream in self.streams else alarm
            for alarm in changes.alarms
        ]

    def _marked(self, alarm: AlarmEvent, changes: Changes) -> AlarmEvent:
        controls = self.of(alarm.stream)
        withheld = controls.withheld - {alarm.id}
        if alarm.state == "cleared":
            silenced, unheard = alarm.id in controls.unheard, controls.unheard - {alarm.id}
        elif silenced := controls.silence is not None:
            withheld |= {alarm.id}
            unheard = controls.unheard if alarm.worsened else controls.unheard | {alarm.id}
        else:
            unheard = controls.unheard - {alarm.id}
        # An alarm that has got worse needs attention again.
        acknowledged = {key: action for key, action in controls.acknowledged.items() if key != alarm.id}
        self.change(alarm.stream, changes, withheld=withheld, unheard=unheard, acknowledged=acknowledged)
        return replace(alarm, silenced=silenced)

    def release(self, stream: str, open_alarms: list[AlarmEvent], changes: Changes) -> None:
        """Have `changes` send on what a silence held back, as far as it is still open."""
        withheld = self.of(stream).withheld
        changes.alarms += [replace(one, after_silence=True) for one in open_alarms if one.id in withheld]
        self.change(stream, changes, withheld=frozenset(), unheard=frozenset())

    def without_unheard(self, frames: list[bytes]) -> list[bytes]:
        """`frames`, with no state event that tells of an alarm whose end would not be told."""
        if not self.streams:
            return frames
        return [self._censored(frame) if frame.startswith(_STATE_TOPIC) else frame for frame in frames]

    def _censored(self, frame: bytes) -> bytes:
        event = decode_event(frame)
        assert isinstance(event, StateEvent)
        heard = tuple(alarm for alarm in event.alarms if alarm.id not in self.of(event.stream).unheard)
        return encode_event(replace(event, alarm=heard[-1] if heard else None, alarms=heard))


class AlarmAnnouncer:
    """Tells subscribers, sinks, the log and the live page."""

    def __init__(self, publisher: Publisher, plugins: RunningPlugins) -> None:
        self.limits = Limits()
        self.recent: deque[AlarmEvent] = deque(maxlen=RECENT_ALARMS)
        self._publisher, self._plugins = publisher, plugins

    def resume(self, stored: Stored) -> None:
        """Take up what the journal has from before this start, before any sink is started."""
        self.recent.extend(stored.recent_alarms)
        self._plugins.outboxes = {
            sink: AlarmOutbox.of_stored(stored.sink_digests.get(sink, ""), owed)
            for sink, owed in stored.undelivered.items()
        }

    def announce(self, alarms: list[AlarmEvent]) -> None:
        sent_on = [alarm for alarm in alarms if not alarm.silenced]
        self._publisher.publish(map(encode_event, sent_on))
        for sink in self._plugins.alarm_sinks:
            sink.offer_alarms(sent_on, self.limits.journal_events)
        self.recent.extend(alarms)
        for alarm in alarms:
            if alarm.silenced and alarm.is_new:
                _SILENCED.add(TOTALS, alarm.kind)
            elif not (alarm.silenced or alarm.after_silence):
                count_alarm(TOTALS, alarm)
            log(
                logging.WARNING if alarm.state == "raised" and not alarm.silenced else logging.INFO,
                f"alarm_{alarm.state}",
                alarm.kind,
                stream=alarm.stream,
                id=alarm.id,
                severity=alarm.severity,
                channels=",".join(alarm.channels),
                finding=alarm.findings[0].text if alarm.findings else None,
                label=alarm.label,
                reason=alarm.reason,
                silenced="yes" if alarm.silenced else None,
            )
