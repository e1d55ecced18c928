"""An operator's controls: acknowledge, silence, relearn and teach. Each is journalled, and can be undone."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import get_args

from streamdet.common.counters import CounterMetric
from streamdet.daemon import silences
from streamdet.daemon.alarms import AlarmAnnouncer, AlarmGate
from streamdet.daemon.control_socket import Request
from streamdet.daemon.journal import read_alarm
from streamdet.daemon.learning.registry import ModelRegistry
from streamdet.daemon.logs import log_always
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.readiness import Readiness
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.checkpointer import Checkpointer
from streamdet.daemon.storage.database import RECENT_ALARMS, Stored
from streamdet.daemon.storage.histories import Histories
from streamdet.daemon.storage.records import Action, ActionName, Origin
from streamdet.daemon.workers.commands import HandOverWindows, PublishStates, RestartBaseline, clocks
from streamdet.daemon.workers.pool import Pool
from streamdet.errors import InputError, StreamdetError
from streamdet.signals import units
from streamdet.wire.events import AlarmEvent

_ACTIONS = CounterMetric("actions", "Uses of the controls, undoing included.", "action", get_args(ActionName))

_LONGEST_SILENCE = "365d"
_TIMEOUT_SECONDS = 30
_LAST_LESSON = "last_lesson"  # among the stored facts: the last action on a lesson that the journal has


def _key(action: Action) -> str:
    return f"{action.lesson} {action.undo}"


class Controls:
    def __init__(
        self,
        folder: Path | None,
        loop: Loop,
        readiness: Readiness,
        pool: Pool,
        models: ModelRegistry,
        checkpointer: Checkpointer,
        gate: AlarmGate,
        alarms: AlarmAnnouncer,
        histories: Histories,
    ) -> None:
        self.recent: deque[Action] = deque(maxlen=RECENT_ALARMS)
        self._folder, self._loop, self._readiness, self._pool = folder, loop, readiness, pool
        self._models, self._checkpointer, self._gate, self._alarms = models, checkpointer, gate, alarms
        self._histories, self._last_lesson = histories, ""

    def resume(self, stored: Stored) -> None:
        self.recent.extend(stored.recent_actions)
        self._last_lesson = stored.facts.get(_LAST_LESSON, "")

    def follow_lessons(self) -> None:
        """Put in force and journal what `streamdet accept` has done, now or while no daemon was running."""
        self._models.follow_lessons()
        actions = self._models.taught.index.actions
        known = (
            place for place in reversed(range(len(actions))) if _key(actions[place]) == self._last_lesson
        )
        for action in actions[next(known, -1) + 1 :]:
            self._last_lesson = _key(action)
            self._record(action, Changes(facts={_LAST_LESSON: self._last_lesson}))

    def _save_history(self, stream: str, answer: Future[str]) -> None:
        def store(_: object) -> None:
            self._checkpointer.add(Changes(history=self._histories.take(stream)))
            self._checkpointer.after_write(lambda _: answer.set_result(""))

        self._pool.broadcast(HandOverWindows(*clocks(), stream), store)

    def _load_lessons(self, stream: str, answer: Future[str]) -> None:
        """The answer is the fingerprint of the stream's model, before any lesson."""
        self.follow_lessons()
        found = self._models.in_force(stream)
        self._checkpointer.after_write(
            lambda _: answer.set_result(found.untaught.fingerprint if found else "")
        )

    def history_of(self, alarm_id: str) -> list[AlarmEvent]:
        """The events of the alarm whose id is, or alone begins with, `alarm_id`. Any thread may ask."""
        known = [*self._alarms.recent, *self._pool.all_open_alarms()]
        found = [alarm for alarm in known if alarm.id.startswith(alarm_id)]
        is_clear = len({alarm.id for alarm in found}) == 1
        if self._folder:
            try:
                return read_alarm(self._folder, alarm_id)
            except StreamdetError:
                # The journal may have dropped an alarm that is still open, or be unable to take it.
                if not (is_clear and found[0].id == alarm_id):
                    raise
        if not is_clear:
            raise InputError(f"{alarm_id!r} is not the id of one open or recent alarm")
        return list({(alarm.state, alarm.severity): alarm for alarm in found}.values())

    def execute(self, request: Request, origin: Origin) -> str:
        """Carry out `request`, and say what came of it once that is stored. Not for the loop's own thread."""
        if not request.target:
            raise InputError("give an alarm's id" if request.action == "acknowledge" else "give a stream")
        alarm = self.history_of(request.target)[-1] if request.action == "acknowledge" else None
        answer: Future[str] = Future()

        def carry_out() -> None:
            try:
                text = self._apply(request, origin, alarm)
            except (StreamdetError, OSError) as error:
                answer.set_exception(InputError(str(error)))
                return
            unsaved = " The daemon could not save this, so a restart may undo it."
            self._checkpointer.after_write(lambda saved: answer.set_result(text if saved else text + unsaved))

        if request.action == "save_history":
            self._loop.post(partial(self._save_history, request.target, answer))
        elif request.action == "load_lessons":
            self._loop.post(partial(self._load_lessons, request.target, answer))
        else:
            self._loop.post(carry_out)
        try:
            return answer.result(_TIMEOUT_SECONDS)
        except TimeoutError:
            raise StreamdetError("the daemon is busy, and will do this when it can") from None

    def end_due_silences(self) -> None:
        changes = Changes()
        for stream, controls in list(self._gate.streams.items()):
            if controls.silence:
                silence, timer = silences.bring_up_to_date(controls.silence, controls.timer)
                if timer.left <= 0:
                    self._end_silence(Action(stream, "silence", time.time(), "timer", undo=True))
                elif (silence, timer) != (controls.silence, controls.timer):
                    self._gate.change(stream, changes, silence=silence, timer=timer)
        self._checkpointer.add(changes)

    def _apply(self, request: Request, origin: Origin, alarm: AlarmEvent | None) -> str:
        if not self._readiness.ready:
            raise InputError("the daemon is starting or stopping: try again in a moment")
        assert request.action not in ("save_history", "load_lessons")
        stream, now = alarm.stream if alarm else request.target, time.time()
        if not (alarm or self._pool.knows(stream) or stream in self._gate.streams):
            raise InputError(f"the daemon has no stream called {stream!r}: `streamdet watch` lists them")
        controls, until = self._gate.of(stream), None
        if request.action == "silence" and not request.undo:
            if not 0 < (seconds := units.seconds(request.duration)) <= units.seconds(_LONGEST_SILENCE):
                raise InputError(f"a silence must last more than no time, and at most {_LONGEST_SILENCE}")
            until = now + seconds
        action = Action(
            stream,
            request.action,
            now,
            origin,
            undo=request.undo,
            alarm=alarm.id if alarm else None,
            until=until,
            after_silence=request.action == "relearn"
            and (controls.relearn_after_silence if request.undo else request.after_silence),
            note=request.note,
        )
        if alarm:
            return self._acknowledge(action, alarm)
        if action.action == "relearn":
            return self._relearn_later(action) if action.after_silence else self._relearn(action)
        if until:
            self._record(action, silence=action, timer=silences.start_timer(until - now))
            return f"{stream} is silenced for {units.format_seconds(until - now)}."
        if not controls.silence:
            raise InputError(f"{stream} is not silenced")
        return self._end_silence(action)

    def _record(self, action: Action, changes: Changes | None = None, **fields: object) -> None:
        """Journal `action` in one transaction with what it does to the stream's controls."""
        changes = changes or Changes()
        changes.actions.append(action)
        self._gate.change(action.stream, changes, **fields)
        self._checkpointer.add(changes)
        self.recent.append(action)
        _ACTIONS.add(TOTALS, action.action)
        log_always(logging.INFO, action.action, action.summary, stream=action.stream, by=action.by)

    def _acknowledge(self, action: Action, alarm: AlarmEvent) -> str:
        acknowledged = dict(self._gate.of(alarm.stream).acknowledged)
        is_open = any(alarm.id == one.id for one in self._pool.open_alarms(alarm.stream))
        if action.undo and not acknowledged.pop(alarm.id, None) and is_open:
            raise InputError(f"alarm {alarm.id} is not acknowledged")
        if is_open and not action.undo:
            acknowledged[alarm.id] = action
        self._record(action, acknowledged=acknowledged)
        now = "no longer acknowledged" if action.undo else "acknowledged"
        return f"Alarm {alarm.id} of {alarm.stream} is {now}." + ("" if is_open else " It has cleared.")

    def _end_silence(self, action: Action) -> str:
        stream, changes, text = action.stream, Changes(), f"{action.stream} is no longer silenced."
        if self._gate.of(stream).relearn_after_silence:
            try:
                # This clears the alarms that were held back, so they are never sent on.
                text += " " + self._relearn(Action(stream, "relearn", action.time, action.by))
            except (StreamdetError, OSError) as error:
                log_always(logging.ERROR, "relearn_failed", str(error), stream=stream)
                text += f" It cannot relearn: {error}."
            else:
                self._record(action, silence=None, timer=None)
                return text
        self._gate.release(stream, self._pool.open_alarms(stream), changes)
        self._record(action, changes, silence=None, timer=None, relearn_after_silence=False)
        self._pool.broadcast(PublishStates(*clocks(), (f"{stream} ",), to_mirrors=True))
        return text

    def _relearn_later(self, action: Action) -> str:
        stream = action.stream
        if not action.undo:
            self._models.require_learning(stream)
            if not self._gate.of(stream).silence:
                raise InputError(f"{stream} is not silenced: silence it first, or relearn now")
        self._record(action, relearn_after_silence=not action.undo)
        return f"{stream} will {'not ' if action.undo else ''}take a new baseline when its silence ends."

    def _relearn(self, action: Action) -> str:
        stream = action.stream
        if action.undo:
            self._models.undo_relearn(stream)
        else:
            self._models.relearn(stream)
        self._drop_baseline(stream, action.undo, lambda _: self._models.baseline_dropped(stream))
        self._record(action, relearn_after_silence=False)
        if action.undo:
            return f"{stream} has its earlier model again."
        return f"{stream} is taking a new baseline, and is not judged until that is complete."

    def _drop_baseline(self, stream: str, has_model: bool, then: Callable[[bool], object]) -> None:
        """`then` is called once the stored baseline is gone. It could not serve to repair the model."""

        def store(_: object) -> None:
            self._checkpointer.add(Changes(dropped_baselines=[stream] if has_model else []))
            self._checkpointer.after_write(then)

        self._pool.broadcast(RestartBaseline(*clocks(), stream, after_repair=not has_model), store)
