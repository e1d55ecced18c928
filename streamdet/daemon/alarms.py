"""Making alarms known once the journal has them, unless an operator has silenced their stream."""

import logging
from collections import deque

from msgspec.structs import replace

from streamdet.common.counters import CounterMetric
from streamdet.common.decisions import ALARM_KINDS
from streamdet.daemon.logs import is_too_frequent, log_always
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


class Alarms:
    """Tells subscribers, sinks, the log and the pages. The serving loop writes, and any thread may read.

    Whoever has heard of an alarm also hears of its end, and an alarm that outlasts a silence is sent on then.
    So a subscriber's list of open alarms is right whenever no silence is in force.
    """

    def __init__(self, publisher: Publisher, plugins: RunningPlugins) -> None:
        self.controls: dict[str, StreamControls] = {}
        self.recent: deque[AlarmEvent] = deque(maxlen=RECENT_ALARMS)
        self._publisher, self._plugins = publisher, plugins

    def resume(self, stored: Stored) -> None:
        """Take up what is stored from before this start, before any sink is started."""
        self.controls = stored.controls
        self.recent.extend(stored.recent_alarms)
        self._plugins.outboxes = {
            sink: AlarmOutbox.of_stored(stored.sink_digests.get(sink, ""), owed)
            for sink, owed in stored.undelivered.items()
        }

    def of(self, stream: str) -> StreamControls:
        return self.controls.get(stream, _NO_CONTROLS)

    def change(self, stream: str, changes: Changes, **fields: object) -> None:
        """Set these fields of the stream's controls, and have `changes` store them."""
        controls = replace(self.of(stream), **fields)
        if controls == _NO_CONTROLS:
            self.controls.pop(stream, None)
        else:
            self.controls[stream] = controls
        changes.controls[stream] = self.controls.get(stream)

    def mark(self, changes: Changes) -> None:
        """Mark those alarms among `changes` that are not to be sent on."""
        for place, alarm in enumerate(changes.alarms):
            if alarm.stream in self.controls:
                changes.alarms[place] = self._marked(alarm, changes)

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

    def without_unheard(self, events: list[bytes]) -> list[bytes]:
        """These encoded events, with no state that tells of an alarm whose end would not be told."""
        if not self.controls:
            return events
        return [self._censored(event) if event.startswith(_STATE_TOPIC) else event for event in events]

    def _censored(self, encoded: bytes) -> bytes:
        event = decode_event(encoded)
        assert isinstance(event, StateEvent)
        heard = tuple(alarm for alarm in event.alarms if alarm.id not in self.of(event.stream).unheard)
        return encode_event(replace(event, alarm=heard[-1] if heard else None, alarms=heard))

    def announce(self, alarms: list[AlarmEvent], most_waiting: int) -> None:
        """No more than `most_waiting` events may wait for one sink."""
        sent_on = [alarm for alarm in alarms if not alarm.silenced]
        self._publisher.publish(map(encode_event, sent_on))
        for sink in self._plugins.alarm_sinks:
            sink.offer_alarms(sent_on, most_waiting)
        self.recent.extend(alarms)
        for alarm in alarms:
            if alarm.silenced and alarm.is_new:
                _SILENCED.add(TOTALS, alarm.kind)
            elif not (alarm.silenced or alarm.after_silence):
                count_alarm(TOTALS, alarm)
            if not is_too_frequent(event := f"alarm_{alarm.state}"):
                log_always(
                    logging.WARNING if alarm.state == "raised" and not alarm.silenced else logging.INFO,
                    event,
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
