"""Making alarms known, once the journal has them: to subscribers, sinks, the log and the live page."""

import logging
from collections import deque

from streamdet.daemon.logs import log
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.storage.database import RECENT_ALARMS
from streamdet.daemon.transport.publisher import Publisher
from streamdet.streams.counters import ALARMS
from streamdet.wire.events import AlarmEvent, encode_event


class AlarmAnnouncer:
    def __init__(self, publisher: Publisher) -> None:
        self.recent: deque[AlarmEvent] = deque(maxlen=RECENT_ALARMS)
        self._publisher = publisher

    def announce(self, alarms: list[AlarmEvent]) -> None:
        self._publisher.publish(map(encode_event, alarms))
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
