"""An operator's controls: acknowledge, silence, relearn and teach. Each is journalled, and can be undone."""

import logging
import time
from collections import deque
from concurrent.futures import Future
from itertools import takewhile
from typing import get_args

from msgspec.structs import replace

from streamdet.common.counters import CounterMetric
from streamdet.daemon import silences
from streamdet.daemon.control_socket import Request
from streamdet.daemon.interface import Daemon
from streamdet.daemon.journal import read_alarm
from streamdet.daemon.logs import log_always
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.database import RECENT_ALARMS, Stored
from streamdet.daemon.storage.records import Action, ActionName, Origin
from streamdet.daemon.workers.commands import HandOverWindows, PublishStates, RestartBaseline, clocks
from streamdet.errors import InputError, StreamdetError
from streamdet.signals import units
from streamdet.wire.events import AlarmEvent

_ACTIONS = CounterMetric("actions", "Uses of the controls, undoing included.", "action", get_args(ActionName))

_LONGEST_SILENCE = "365d"
_TIMEOUT_SECONDS = 30
_LAST_LESSON = "last_lesson"  # among the stored facts: the last action on a lesson that the journal has
_UNSAVED = " The daemon could not save this, so a restart may undo it."


def _key(action: Action) -> str:
    return f"{action.lesson} {action.undo}"


class Controls:
    def __init__(self, daemon: Daemon) -> None:
        self.recent: deque[Action] = deque(maxlen=RECENT_ALARMS)
        self._daemon, self._pool, self._models = daemon, daemon.pool, daemon.models
        self._alarms, self._checkpointer, self._last_lesson = daemon.alarms, daemon.checkpointer, ""

    def resume(self, stored: Stored) -> None:
        self.recent.extend(stored.recent_actions)
        self._last_lesson = stored.facts.get(_LAST_LESSON, "")

    def follow_lessons(self) -> None:
        """Put in force and journal what `streamdet accept` has done, now or while no daemon was running."""
        self._models.follow_lessons()
        newest_first = reversed(self._models.taught.index.actions)
        new = list(takewhile(lambda action: _key(action) != self._last_lesson, newest_first))
        for action in reversed(new):
            self._last_lesson = _key(action)
            self._record(action, Changes(facts={_LAST_LESSON: self._last_lesson}))

    def end_due_silences(self) -> None:
        changes = Changes()
        for stream, controls in list(self._alarms.controls.items()):
            if controls.silence:
                silence, timer = silences.bring_up_to_date(controls.silence, controls.timer)
                if timer.left <= 0:
                    self._end_silence(Action(stream, "silence", time.time(), "timer", undo=True))
                elif (silence, timer) != (controls.silence, controls.timer):
                    self._alarms.change(stream, changes, silence=silence, timer=timer)
        self._checkpointer.add(changes)

    def history_of(self, alarm_id: str) -> list[AlarmEvent]:
        """The events of the alarm whose id is, or alone begins with, `alarm_id`. Any thread may ask."""
        known = [*self._alarms.recent, *self._pool.all_open_alarms()]
        found = [alarm for alarm in known if alarm.id.startswith(alarm_id)]
        ids = {alarm.id for alarm in found}
        if self._daemon.folder:
            try:
                return read_alarm(self._daemon.folder, alarm_id)
            except StreamdetError:
                # The journal may have dropped an alarm that is still open, or be unable to take it.
                if ids != {alarm_id}:
                    raise
        if len(ids) != 1:
            raise InputError(f"{alarm_id!r} is not the id of one open or recent alarm")
        return list({(alarm.state, alarm.severity): alarm for alarm in found}.values())

    def execute(self, request: Request, origin: Origin) -> str:
        """Carry out `request`, and say what came of it once that is stored. Not for the loop's own thread."""
        if not request.target:
            raise InputError("give an alarm's id" if request.action == "acknowledge" else "give a stream")
        alarm = self.history_of(request.target)[-1] if request.action == "acknowledge" else None
        answer: Future[str] = Future()

        def answer_once_stored(text: str) -> None:
            self._checkpointer.after_write(lambda saved: answer.set_result(text + _UNSAVED * (not saved)))

        def store_history(_: object) -> None:
            self._checkpointer.add(Changes(history=self._daemon.histories.take(request.target)))
            answer_once_stored("")

        def carry_out() -> None:
            try:
                if request.action == "save_history":
                    self._pool.broadcast(HandOverWindows(*clocks(), request.target), store_history)
                else:
                    answer_once_stored(self._apply(request, origin, alarm))
            except (StreamdetError, OSError) as error:
                answer.set_exception(InputError(str(error)))

        self._daemon.loop.post(carry_out)
        try:
            return answer.result(_TIMEOUT_SECONDS)
        except TimeoutError:
            raise StreamdetError("the daemon is busy, and will do this when it can") from None

    def _apply(self, request: Request, origin: Origin, alarm: AlarmEvent | None) -> str:
        stream = alarm.stream if alarm else request.target
        assert request.action != "save_history"
        if request.action == "load_lessons":  # The answer tells `accept` which model file is being served.
            self.follow_lessons()
            return found.untaught.fingerprint if (found := self._models.in_force(stream)) else ""
        if not self._daemon.ready:
            raise InputError("the daemon is starting or stopping: try again in a moment")
        action = Action(stream, request.action, time.time(), origin, request.undo, note=request.note)
        if alarm:
            return self._acknowledge(replace(action, alarm=alarm.id), alarm)
        if not (self._pool.knows(stream) or stream in self._alarms.controls):
            raise InputError(f"the daemon has no stream called {stream!r}: `streamdet watch` lists them")
        if action.action == "silence":
            return self._end_silence(action) if action.undo else self._silence(action, request.duration)
        is_later = self._alarms.of(stream).relearn_after_silence if action.undo else request.after_silence
        return self._relearn_later(replace(action, after_silence=True)) if is_later else self._relearn(action)

    def _record(self, action: Action, changes: Changes | None = None, **fields: object) -> None:
        """Journal `action` in one transaction with what it does to the stream's controls."""
        changes = changes or Changes()
        changes.actions.append(action)
        self._alarms.change(action.stream, changes, **fields)
        self._checkpointer.add(changes)
        self.recent.append(action)
        _ACTIONS.add(TOTALS, action.action)
        log_always(logging.INFO, action.action, action.summary, stream=action.stream, by=action.by)

    def _acknowledge(self, action: Action, alarm: AlarmEvent) -> str:
        acknowledged = dict(self._alarms.of(alarm.stream).acknowledged)
        is_open = any(alarm.id == one.id for one in self._pool.open_alarms(alarm.stream))
        if action.undo and not acknowledged.pop(alarm.id, None) and is_open:
            raise InputError(f"alarm {alarm.id} is not acknowledged")
        if is_open and not action.undo:
            acknowledged[alarm.id] = action
        self._record(action, acknowledged=acknowledged)
        now = "no longer acknowledged" if action.undo else "acknowledged"
        return f"Alarm {alarm.id} of {alarm.stream} is {now}." + ("" if is_open else " It has cleared.")

    def _silence(self, action: Action, duration: str) -> str:
        if not 0 < (seconds := units.seconds(duration)) <= units.seconds(_LONGEST_SILENCE):
            raise InputError(f"a silence must last more than no time, and at most {_LONGEST_SILENCE}")
        action = replace(action, until=action.time + seconds)
        self._record(action, silence=action, timer=silences.start_timer(seconds))
        return f"{action.stream} is silenced for {units.format_seconds(seconds)}."

    def _end_silence(self, action: Action) -> str:
        stream, changes, text = action.stream, Changes(), f"{action.stream} is no longer silenced."
        if not self._alarms.of(stream).silence:
            raise InputError(f"{stream} is not silenced")
        if self._alarms.of(stream).relearn_after_silence:
            try:
                # This clears the alarms that were held back, so they are never sent on.
                text += " " + self._relearn(Action(stream, "relearn", action.time, action.by))
            except (StreamdetError, OSError) as error:
                log_always(logging.ERROR, "relearn_failed", str(error), stream=stream)
                text += f" It cannot relearn: {error}."
            else:
                self._record(action, silence=None, timer=None)
                return text
        self._alarms.release(stream, self._pool.open_alarms(stream), changes)
        self._record(action, changes, silence=None, timer=None, relearn_after_silence=False)
        self._pool.broadcast(PublishStates(*clocks(), (f"{stream} ",), to_mirrors=True))
        return text

    def _relearn_later(self, action: Action) -> str:
        stream = action.stream
        if not action.undo:
            self._models.require_learning(stream)
            if not self._alarms.of(stream).silence:
                raise InputError(f"{stream} is not silenced: silence it first, or relearn now")
        self._record(action, relearn_after_silence=not action.undo)
        return f"{stream} will {'not ' if action.undo else ''}take a new baseline when its silence ends."

    def _relearn(self, action: Action) -> str:
        stream = action.stream

        def drop_baseline(_: object) -> None:
            # After an undoing, the stored baseline is not that of the model, and must not serve to repair it.
            self._checkpointer.add(Changes(dropped_baselines=[stream] if action.undo else []))
            self._checkpointer.after_write(lambda _: self._models.relearning.discard(stream))

        if action.undo:
            self._models.undo_relearn(stream)
        else:
            self._models.relearn(stream)
        self._pool.broadcast(RestartBaseline(*clocks(), stream, after_repair=not action.undo), drop_baseline)
        self._record(action, relearn_after_silence=False)
        if action.undo:
            return f"{stream} has its earlier model again."
        return f"{stream} is taking a new baseline, and is not judged until that is complete."
