"""Making alarms known, once the journal has them: to subscribers, sinks, the log and the live page."""

import logging
from collections import deque

from streamdet.daemon.config.schema import Limits
from streamdet.daemon.logs import log
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.storage.database import RECENT_ALARMS, Stored
from streamdet.daemon.transport.publisher import Publisher
from streamdet.daemon.transport.runners import RunningPlugins
from streamdet.streams.counters import ALARMS
from streamdet.wire.events import AlarmEvent, encode_event


class AlarmAnnouncer:
    def __init__(self, publisher: Publisher, plugins: RunningPlugins) -> None:
        self.limits = Limits()
        self.recent: deque[AlarmEvent] = deque(maxlen=RECENT_ALARMS)
        self._publisher, self._plugins = publisher, plugins

    def resume(self, stored: Stored) -> None:
        """Take up what the journal has from before this start."""
        self.recent.extend(stored.recent_alarms)
        for sink in self._plugins.alarm_sinks:
            sink.offer_alarms(stored.undelivered.get(sink.settings.label, []), self.limits.journal_events)

    def announce(self, alarms: list[AlarmEvent]) -> None:
        self._publisher.publish(map(encode_event, alarms))
        for sink in self._plugins.alarm_sinks:
            sink.offer_alarms(alarms, self.limits.journal_events)
        self.recent.extend(alarms)
        for alarm in alarms:
            if alarm.state == "raised":
                ALARMS.add(TOTALS, alarm.kind)
            log(
                logging.WARNING if alarm.state == "raised" else logging.INFO,
                f"alarm_{alarm.state}",
                alarm.kind,
                stream=alarm.stream,
                id=alarm.id,
                channels=",".join(alarm.channels),
                label=alarm.label,
                reason=alarm.reason,
            )
