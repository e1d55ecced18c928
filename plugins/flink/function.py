"""What runs in each subtask: it carries streams between Flink's keyed state and the `Stream` class."""

import json
import logging
import math
import time
import traceback
from collections import OrderedDict
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import msgspec
from pyflink.common import Types
from pyflink.datastream import KeyedProcessFunction
from pyflink.datastream.state import ValueStateDescriptor

from streamdet.engine.warm import compile_now
from streamdet.errors import StorageError
from streamdet.model import Model
from streamdet.streams import counters
from streamdet.streams.order import Hurry
from streamdet.streams.outcome import Events, MessageOutcome
from streamdet.streams.stream import Stream
from streamdet.wire.codec import Message, MessageError, check_name, decode, stream_of
from streamdet.wire.events import DecisionEvent, encode_event

from .counters import DAMAGED_SNAPSHOTS, RESTORES, FlinkCounters

BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
Element = str | bytes | bytearray | None

_LOG_EVERY = 60
_WAIT_STEP_MILLISECONDS = 1000
_END_OF_INPUT = 2**63 - 2  # Only the watermark that follows the last record passes this time.
_log = logging.getLogger("streamdet.flink")


class OperatorSettings(msgspec.Struct, frozen=True):
    models: dict[str, bytes]
    refusals: bool
    evict_after: float | None
    cached_streams: int
    message_bytes: int
    windows_per_message: int


class _Cached(msgspec.Struct):
    """A stream in memory. It is trusted only while Flink's state still equals its `snapshot`."""

    stream: Stream
    snapshot: bytes | None
    due: int | None = None
    """When its eviction timer fires, in Unix milliseconds."""
    wait_due: int | None = None
    """The same for the timer that ends the waits of its messages."""


def _as_bytes(element: Element) -> bytes:
    # A lone surrogate, or the null of a deleted record, is for `decode` to refuse.
    return element.encode(errors="surrogatepass") if isinstance(element, str) else bytes(element or b"")


def key_of(element: Element, max_bytes: int) -> str:
    """The stream of a message. Those without a usable name share the key "", which never has state."""
    encoded = _as_bytes(element)
    name = stream_of(encoded) if len(encoded) <= max_bytes else ""
    try:
        check_name(name)
    except MessageError:
        return ""
    return name


def _bytes_state(context: Any, name: str) -> Any:
    state = context.get_state(ValueStateDescriptor(name, BYTES))
    # In thread mode PyFlink's wrapper turns bytes into a tuple of numbers, which Java cannot store as
    # byte[]. The Java state behind it has the same methods, and takes bytes as they are.
    return state._state if ".embedded." in type(state).__module__ else state


class DetectFunction(KeyedProcessFunction):  # type: ignore[misc]
    def __init__(self, settings: OperatorSettings) -> None:
        self._settings = settings

    def open(self, context: Any) -> None:
        # Thread mode logs at DEBUG, where numba describes every instruction that it compiles.
        logging.getLogger("numba").setLevel(logging.WARNING)
        compile_now()  # A job would rather wait once than begin slowly, on every task at the same time.
        self._models = {pattern: Model.from_bytes(data) for pattern, data in self._settings.models.items()}
        for model in self._models.values():
            model.detector()  # A model that cannot run here stops the job at its start.
        self._snapshot = _bytes_state(context, "snapshot")
        self._due = context.get_state(ValueStateDescriptor("eviction", Types.LONG()))
        self._counters = FlinkCounters(context.get_metrics_group())
        self._counts = self._counters.pending
        self._cache: OrderedDict[str, _Cached] = OrderedDict()
        self._logged: dict[str, float] = {}
        self._opened = time.time()

    def process_element(self, element: Element, context: Any) -> list[str]:
        lines = self._process(element, context)
        self._counters.flush()
        return lines

    def _process(self, element: Element, context: Any) -> list[str]:
        counters.RECEIVED.add(self._counts)
        try:
            message = decode(_as_bytes(element), self._settings.message_bytes)
        except MessageError as error:
            return self._refuse(key_of(element, self._settings.message_bytes), error)
        name = message.stream
        now = _arrival(message, context)
        cached, events = self._take(name, now)
        if cached is None:
            unmatched = MessageError("no_model", "no pattern of the job's models matches this name")
            return self._evict(name, context) + self._refuse(name, unmatched)
        # No call to Flink stands in this block: its failures must fail the task, so that it recovers.
        try:
            outcomes = [(message, cached.stream.receive(message, now))]
            outcomes += cached.stream.release(now) if cached.stream.intake.is_waiting else ()
            snapshot = cached.stream.snapshot()
        except Exception:
            # Replayed after each restart, this message would stop every other stream for good.
            return self._refuse(name, MessageError("internal", traceback.format_exc()))
        # As in the daemon, a name becomes a stream only once its message has proved good.
        if cached.snapshot is not None or outcomes[0][1].error is None or message.first is not None:
            self._keep(cached, snapshot, context)
        return self._publish(events) + self._pass_on(outcomes)

    def _pass_on(self, outcomes: list[tuple[Message, MessageOutcome]]) -> list[str]:
        lines = []
        for message, outcome in outcomes:
            counters.count_outcome(self._counts, message, outcome)
            lines += self._publish(outcome.events)
            if outcome.error and not outcome.waited:
                lines += self._refuse(message.stream, outcome.error)
        return lines

    def _end_waits(self, name: str, context: Any, hurry: Hurry) -> list[str]:
        cached, events = self._take(name, now := time.time())
        if cached is None or cached.snapshot is None:
            return []
        try:
            outcomes = list(cached.stream.release(now, hurry))
            snapshot = cached.stream.snapshot()
        except Exception:
            return self._refuse(name, MessageError("internal", traceback.format_exc()))
        self._keep(cached, snapshot, context, has_message=False)
        return self._publish(events) + self._pass_on(outcomes)

    def on_timer(self, timestamp: int, context: Any) -> list[str]:
        name = context.get_current_key()
        name = name if isinstance(name, str) else name[0]  # Thread mode leaves the key in its row.
        evict_after, lines = self._settings.evict_after, []
        if timestamp != self._due.value():
            lines = self._end_waits(name, context, "all" if timestamp == _END_OF_INPUT else "")
        elif evict_after and time.time() >= self._opened + evict_after:
            lines = self._evict(name, context)
        else:  # The time that the job was down is not the stream's silence.
            self._cache.pop(name, None)
            self._set_timer(math.ceil(1000 * (self._opened + evict_after)) if evict_after else None, context)
        self._counters.flush()
        return lines

    def _take(self, name: str, now: float) -> tuple[_Cached | None, Events]:
        """The stream as Flink has it, and the events that a change of model causes.

        It leaves the cache until it is kept again, so a fault halfway through a message changes nothing.
        """
        cached, saved = self._cache.pop(name, None), self._snapshot.value()
        if cached and cached.snapshot == saved:
            return cached, []
        model = next((model for match, model in self._models.items() if fnmatchcase(name, match)), None)
        if model is None:
            return None, []
        stream, events = self._restore(name, model, saved, now)
        return _Cached(stream, saved), events

    def _restore(
        self, name: str, model: Model | None, saved: bytes | None, now: float
    ) -> tuple[Stream, Events]:
        fresh = partial(Stream, name, model, max_windows=self._settings.windows_per_message)
        stream = fresh()
        if saved is None:
            return stream, []
        try:
            events = stream.restore(bytes(saved), now)
        except StorageError as error:
            DAMAGED_SNAPSHOTS.add(self._counts)
            self._warn("damaged", name, f"{error}; the stream starts afresh")
            return fresh(), []
        RESTORES.add(self._counts)
        return stream, events

    def _keep(self, cached: _Cached, snapshot: bytes, context: Any, has_message: bool = True) -> None:
        self._snapshot.update(snapshot)
        cached.snapshot = snapshot
        self._cache[cached.stream.name] = cached
        if len(self._cache) > self._settings.cached_streams:
            self._cache.popitem(last=False)
        if cached.stream.intake.is_waiting:
            self._set_wait_timers(cached, context)
        if has_message and (evict_after := self._settings.evict_after):
            # Rounded up to a tenth of the wait, so that a busy stream seldom moves its timer.
            step_milliseconds = math.ceil(1000 * evict_after / 10)
            due = step_milliseconds * math.ceil(1000 * (time.time() + evict_after) / step_milliseconds)
            if due != cached.due:
                self._set_timer(due, context)
                cached.due = due

    def _set_wait_timers(self, cached: _Cached, context: Any) -> None:
        """Look again within a second, and when a bounded input ends."""
        due = (int(1000 * time.time()) // _WAIT_STEP_MILLISECONDS + 1) * _WAIT_STEP_MILLISECONDS
        if due != cached.wait_due:
            # Flink keeps one timer for each time, so this must not share the time of an eviction's.
            cached.wait_due, timers = due, context.timer_service()
            timers.register_processing_time_timer(due + (due == self._due.value()))
            timers.register_event_time_timer(_END_OF_INPUT)

    def _set_timer(self, due: int | None, context: Any) -> None:
        timers = context.timer_service()
        if (former := self._due.value()) is not None:
            timers.delete_processing_time_timer(former)
        if due is None:
            self._due.clear()
        else:
            timers.register_processing_time_timer(due)
            self._due.update(due)

    def _evict(self, name: str, context: Any) -> list[str]:
        if (saved := self._snapshot.value()) is None:
            return []
        now = time.time()
        stream, _ = self._restore(name, None, saved, now)  # Without a model, this scores nothing.
        if stream.intake.order:
            counters.UNJUDGED_SAMPLES.add(self._counts, amount=stream.intake.order.waiting_samples)
        self._snapshot.clear()
        self._set_timer(None, context)
        self._cache.pop(name, None)
        counters.EVICTIONS.add(self._counts)
        return self._publish(stream.clear_alarms("evicted", now))

    def _publish(self, events: Events) -> list[str]:
        for event in events:
            if isinstance(event, DecisionEvent):
                counters.WINDOWS.add(self._counts, event.decision)
            else:
                counters.count_alarm(self._counts, event)
        return [encode_event(event).decode() for event in events]

    def _refuse(self, name: str, error: MessageError) -> list[str]:
        counters.REJECTED.add(self._counts, error.reason)
        if not self._settings.refusals:
            self._warn(error.reason, name, f"refused a message: {error}")
            return []
        body = json.dumps({"stream": name or None, "reason": error.reason, "error": str(error)})
        return [f"refused.{name} {body}"]

    def _warn(self, cause: str, name: str, text: str) -> None:
        if (clock := time.monotonic()) >= self._logged.get(cause, -math.inf) + _LOG_EVERY:
            self._logged[cause] = clock
            _log.warning("stream %a: %a", name, text)


def _arrival(message: Message, context: Any) -> float:
    """The date of a message that has none: the record's timestamp, which a replay repeats, or else now."""
    stamp = context.timestamp() if message.time is None and message.sent is None else None
    return float(stamp / 1000) if stamp and stamp > 0 else time.time()
