"""Running a sink on a thread behind a queue, so that it cannot hold up the serving loop."""

import itertools
import logging
import threading
from collections import deque
from fnmatch import fnmatchcase
from typing import Self

from streamdet.daemon.config.schema import SinkConfig
from streamdet.daemon.logs import log, log_always
from streamdet.daemon.plugins import EventRefusedError, EventRejectedError, Sink, StateMirror
from streamdet.daemon.transport.outbox import AlarmOutbox
from streamdet.daemon.transport.plugin_thread import FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, PluginThread
from streamdet.wire.events import AlarmEvent, Event, StateEvent, decode_event

_REJECTIONS_BEFORE_DOUBT = 3  # After these a later alarm is tried, to see whether the receiver takes any.
_HANDOVER_SECONDS = 2.0
_STATE = f"{StateEvent.topic}.".encode()
_turns = itertools.count()
"""Puts a sink's alarms and its other events, which wait apart, in one order."""


def _stream_of(message: bytes) -> str:
    return message.partition(b" ")[0].decode().partition(".")[2]


class SinkRunner(PluginThread):
    role = "sink"
    settings: SinkConfig

    def __init__(self, settings: SinkConfig, sink: Sink) -> None:
        super().__init__(settings)
        self._sink, self._match = sink, settings.match
        self._mirror = sink if isinstance(sink, StateMirror) and sink.mirrors_states else None
        self.mirrors_states = self._mirror is not None
        self._topics = tuple(f"{topic}.".encode() for topic in settings.topics if topic != AlarmEvent.topic)
        self.takes_alarms = AlarmEvent.topic in settings.topics
        self.outbox = AlarmOutbox()
        self._others: deque[tuple[int, bytes]] = deque()
        self._states: dict[str, bytes] = {}
        """For a mirror, each stream's latest state that it has yet to get."""
        self._rejections = 0
        self._news = threading.Condition()

    @property
    def queued(self) -> int:
        return len(self.outbox) + len(self._others) + len(self._states)

    def offer(self, message: bytes) -> None:
        """Queue a decision or state that the sink wants. A full queue drops its oldest."""
        if self._mirror and message.startswith(_STATE):
            return self.offer_state(message)
        if not message.startswith(self._topics):
            return
        if self._match != "*" and not fnmatchcase(_stream_of(message), self._match):
            return
        with self._news:
            if len(self._others) >= self.settings.queue:
                self._others.popleft()
                self._dropped(1)
            self._others.append((next(_turns), message))
            self._news.notify()

    def offer_state(self, message: bytes) -> None:
        if self._mirror and fnmatchcase(stream := _stream_of(message), self._match):
            with self._news:
                self._states[stream] = message
                self._news.notify()

    def offer_alarms(self, alarms: list[AlarmEvent], most: int) -> None:
        """Alarms that it does not match are queued too, so that its place in the journal moves on."""
        with self._news:
            if dropped := sum(self.outbox.add(next(_turns), alarm, most) for alarm in alarms):
                self._dropped(dropped)
            self._news.notify()

    def _dropped(self, count: int) -> None:
        self.counts["dropped"] += count
        log(logging.WARNING, "sink_behind", "its queue is full: dropping events", plugin=self.settings.label)

    def _run(self, predecessors: list[Self]) -> None:
        while predecessors:  # Their last states must not reach the receiver after this sink's first.
            predecessors.pop().thread.join(_HANDOVER_SECONDS)
        pause = FIRST_PAUSE_SECONDS
        while self.queued or not self.stopping.is_set():
            # Each pass takes the states that are due, so that a busy stream's cannot hold up the events.
            if self._mirror_states() and self._send_next():
                pause = FIRST_PAUSE_SECONDS
            elif self.stopping.wait(pause):
                break
            else:
                pause = min(LONGEST_PAUSE_SECONDS, 2 * pause)
        try:
            self._sink.close()
        except BaseException as error:
            self._failed(error)

    def _mirror_states(self) -> bool:
        with self._news:
            due = list(self._states.items())
        for stream, message in due:
            assert self._mirror
            state = decode_event(message)
            assert isinstance(state, StateEvent)
            try:
                self._mirror.mirror(state, self.settings.topics)
            except BaseException as error:
                self._failed(error)
                # Alarms wait behind the states, so one that is never taken would hold them up for good.
                if not isinstance(error, EventRejectedError):
                    return False
                self.counts["dropped"] += 1
            else:
                self.counts["delivered"] += StateEvent.topic in self.settings.topics
            with self._news:
                if self._states[stream] is message:
                    del self._states[stream]
        return True

    def _send_next(self) -> bool:
        """False if an alarm has failed, and stays in the outbox. With nothing to send, it waits a moment."""
        with self._news:
            outbox, message = self.outbox, None
            first_alarm = outbox.first()
            if self._others and not (first_alarm and first_alarm[0] < self._others[0][0]):
                _, message = self._others.popleft()
            elif not (first_alarm or self._states):
                self._news.wait(0.1)
        if message:
            self._send(decode_event(message))
        return bool(message) or not first_alarm or self._send_alarm(first_alarm[1], outbox)

    def _send(self, event: Event) -> BaseException | None:
        try:
            if fnmatchcase(event.stream, self._match):
                self._sink.send(event)
                self.counts["delivered"] += 1
        except BaseException as error:
            self._failed(error)
            return error
        return None

    def _send_alarm(self, alarm: AlarmEvent, outbox: AlarmOutbox) -> bool:
        """A rejected alarm is given up only where its receiver takes a later one, and rejects it again."""
        error, later = self._send(alarm), None
        self._rejections = self._rejections + 1 if isinstance(error, EventRejectedError) else 0
        if self._rejections >= _REJECTIONS_BEFORE_DOUBT:
            # Each try takes another of the later ones, as the next may be just as unwelcome.
            wanted = [each for each in outbox.later() if fnmatchcase(each.stream, self._match)]
            later = wanted[(self._rejections - _REJECTIONS_BEFORE_DOUBT) % len(wanted)] if wanted else None
            if later is None or self._send(later):
                return False
            if not isinstance(error := self._send(alarm), EventRejectedError):
                later = None  # The receiver has only just been repaired, and gets that one again in its turn.
            else:
                self.counts["dropped"] += 1
                text = f"giving up an event of alarm {alarm.id}, as its receiver takes others: {error}"
                log_always(logging.ERROR, "alarm_given_up", text, plugin=self.settings.label)
        if error and not (later or isinstance(error, EventRefusedError)):
            return False
        self._rejections = 0
        outbox.done(alarm)
        if later:
            outbox.done(later)
        return True
