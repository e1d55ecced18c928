"""One stream: messages in, decisions and alarms out. It does no I/O and reads no clock.

Whatever feeds it the same messages, the daemon or a Flink operator, gets the same events.
"""

import hashlib
import math
import zlib
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.alarms import Alarm
from streamdet.daemon.history import History
from streamdet.errors import StorageError
from streamdet.model import Model
from streamdet.wire.codec import Message, MessageError, Samples
from streamdet.wire.events import AlarmEvent, DecisionEvent

MAX_WINDOWS = 16_384
_VERSION = 1
_FORMER_RUNS = 4

Run = str | int | None
Events = list[DecisionEvent | AlarmEvent]


class Outcome(msgspec.Struct, gc=False):
    """What a message did to its stream."""

    fate: Literal["accepted", "duplicate", "set_aside", "probe", "refused"]
    events: Events = []
    gap: bool = False
    """No window spans the start of this message."""
    lost: int = 0
    """Messages that never came."""
    missing: int = 0
    """Samples with a missing value."""
    restart: bool = False
    resend_from: int | None = None
    error: MessageError | None = None


class _Snapshot(msgspec.Struct, array_like=True):
    fingerprint: str | None
    detector: bytes
    position: int
    offset: int
    run: Run
    expected: int | None
    former: list[tuple[Run, int]]
    broken: bool
    channels: int
    alarms: dict[str, AlarmEvent]
    last: DecisionEvent | None
    undecided: bytes
    dtype: str


class Stream:
    """Puts a stream's messages in order, scores their samples, and words the results for the wire.

    Without a model it only keeps order and counts samples, as while it is learning its baseline.
    Its `history` holds the last message and the undecided samples before it; after a window that was not H0,
    up to `lead` samples before it.
    """

    def __init__(
        self, name: str, model: Model | None, *, max_windows: int = MAX_WINDOWS, lead: int = 0
    ) -> None:
        self.name, self.model = name, model
        self.position = 0
        """Samples so far, under all models."""
        self.run: Run = None
        self.expected: int | None = None
        """The `seq` that should come next."""
        self.channels = len(model.channels) if model else 0
        self.alarms: dict[str, AlarmEvent] = {}
        """The open alarms by kind."""
        self.last: DecisionEvent | None = None
        self.history = History()
        self.detector = model.detector() if model else None
        self._tag = model.fingerprint[:8] if model else ""
        self._max_samples = max_windows * model.hop if model else math.inf
        self._lead, self._troubled_until = lead, 0
        self._offset = self._missing = 0
        self._former: dict[Run, int] = {}
        self._broken = False

    def receive(self, message: Message, now: float) -> Outcome:
        """Take one message. `now`, in Unix seconds, dates the events of a message that carries no time."""
        seq, samples = message.seq, message.samples
        error = None if samples is None else self._unfit(samples)
        # A sender that resends would offer such a message for ever, so there it uses up its `seq`.
        if error and message.first is None:
            return Outcome("refused", error=error)
        outcome = Outcome("accepted")
        if seq != self.expected or message.run != self.run or samples is None:
            outcome = self._place(message)
            if outcome.fate != "accepted":
                return outcome
        assert samples is not None
        if seq is not None:
            self.expected = seq + 1
        self._broken |= outcome.gap or message.gap or error is not None
        if error:
            return Outcome("refused", lost=outcome.lost, restart=outcome.restart, error=error)
        outcome.gap = self._broken and self.position > 0 and len(samples) > 0
        if len(samples):
            if self._broken:
                self._broken = False
                self.history.clear()
                if self.detector:
                    self.detector.gap()
            outcome.events = self._score(samples, message, now)
            if self.detector and (missing := self.detector.missing) != self._missing:
                outcome.missing, self._missing = missing - self._missing, missing
        return outcome

    def _unfit(self, samples: Samples) -> MessageError | None:
        count, channels = samples.shape
        if count and channels != (self.channels or channels):
            return MessageError(
                "channels", f"got {count} samples of {channels} channels, but the stream has {self.channels}"
            )
        if count > self._max_samples:
            return MessageError(
                "work", f"{count:,} samples make too many windows: send at most {self._max_samples:,} at once"
            )
        return None

    def _place(self, message: Message) -> Outcome:
        """Judge a message that is not simply the next of its run."""
        seq, run, first = message.seq, message.run, message.first
        # A late message of an earlier run must still be known for a duplicate.
        expected = self.expected if run == self.run else self._former.get(run)
        probe = message.samples is None
        lost, restart = 0, run != self.run and self.position > 0
        if seq is not None:
            if expected is not None and seq < expected and run is not None:
                if not probe:
                    return Outcome("duplicate")
                self._switch(run, expected)
                return Outcome("probe")
            if first is not None and (probe or seq > max(first, expected or 0)):
                return Outcome("probe" if probe else "set_aside", resend_from=max(first, expected or 0))
            if expected is not None:
                lost, restart = max(0, seq - expected), restart or seq < expected
        self._switch(run, expected)
        return Outcome("accepted", gap=restart or lost > 0, lost=lost, restart=restart)

    def _switch(self, run: Run, expected: int | None) -> None:
        if run == self.run:
            return
        self._former.pop(run, None)
        if self.run is not None and self.expected is not None:
            self._former[self.run] = self.expected
        if len(self._former) > _FORMER_RUNS:
            del self._former[next(iter(self._former))]
        self.run, self.expected, self._broken = run, expected, True

    def _score(self, samples: Samples, message: Message, now: float) -> Events:
        start = self.position
        if self.detector is None or self.model is None:
            self.position += len(samples)
            self.channels = samples.shape[1]
            return []
        decisions = self.detector.push(samples)
        self.position += len(samples)
        undecided = min(start - self._decided, max(self.model.window, self.model.hop))
        self.history.add(samples, max(undecided, self._lead) if start < self._troubled_until else undecided)
        events: Events = []
        for decision in decisions:
            end = decision.end + self._offset
            self.last = event = DecisionEvent(
                self.name,
                decision.decision,
                None if decision.decision == "invalid" else decision.statistic,
                decision.threshold,
                end,
                self.time_of(message, end - start - 1, now),
                self._tag,
                decision.reason,
                decision.label,
            )
            events.append(event)
            if decision.decision != "H0":
                self._troubled_until = end + self._lead
            for alarm in decision.alarms:
                events.append(self._alarm(alarm, event, message))
        return events

    @property
    def _decided(self) -> int:
        return self.last.end if self.last else self._offset

    def time_of(self, message: Message, index: int, now: float) -> float:
        """When the sample at `index` in `message` was taken, as nearly as is known."""
        if message.time is None:
            return now if message.sent is None else message.sent
        return message.time + index / self.model.rate if self.model and self.model.rate else message.time

    def _alarm(self, alarm: Alarm, decision: DecisionEvent, message: Message) -> AlarmEvent:
        raised = self.alarms.pop(alarm.kind, None)
        raised_at = alarm.raised_at + self._offset
        if alarm.state == "cleared" and raised:
            identity = raised.id
        else:
            # Equal when the same messages are replayed, and different for a stream that began again.
            resendable = message.run is not None and message.seq is not None
            origin = (message.run, message.seq) if resendable else decision.time
            facts = msgspec.json.encode((self.name, self._tag, alarm.kind, raised_at, origin))
            identity = hashlib.blake2b(facts, digest_size=8).hexdigest()
        event = AlarmEvent(
            self.name,
            alarm.state,
            identity,
            alarm.kind,
            alarm.onset + self._offset,
            raised_at,
            decision.end,
            decision.time,
            self._tag,
            decision.statistic,
            decision.threshold,
            alarm.channels,
            alarm.views,
            alarm.label,
            alarm.reason,
        )
        if alarm.state == "raised":
            self.alarms[alarm.kind] = event
        return event

    def clear_alarms(self, reason: str, now: float) -> Events:
        """End the open alarms, for a cause outside the signal."""
        alarms, self.alarms = self.alarms.values(), {}
        return [
            replace(alarm, state="cleared", end=self.position, time=now, statistic=None, reason=reason)
            for alarm in alarms
        ]

    def snapshot(self) -> bytes:
        """All that `restore` needs to go on as if never stopped."""
        undecided = self.history.latest(self.position - self._decided)
        body = msgspec.msgpack.encode(
            _Snapshot(
                self.model.fingerprint if self.model else None,
                self.detector.snapshot() if self.detector else b"",
                self.position,
                self._offset,
                self.run,
                self.expected,
                list(self._former.items()),
                self._broken,
                self.channels,
                self.alarms,
                self.last,
                undecided.tobytes(),
                undecided.dtype.str,
            )
        )
        return bytes([_VERSION]) + zlib.crc32(body).to_bytes(4) + body

    def restore(self, snapshot: bytes, now: float) -> Events:
        """Make a new stream go on from `snapshot`, or raise `StorageError`.

        Under the snapshot's own model this is exact and gives no events. Under another, the order and count
        of samples go on, those in no decision yet go to the new model, and open alarms are cleared.
        """
        saved = _read(snapshot)
        self.position, self._offset, self._broken = saved.position, saved.offset, saved.broken
        self.run, self.expected, self._former = saved.run, saved.expected, dict(saved.former)
        self.alarms = saved.alarms
        undecided = np.frombuffer(saved.undecided, saved.dtype).reshape(-1, saved.channels or 1)
        if saved.fingerprint == (self.model.fingerprint if self.model else None):
            self.detector = self.model.detector(saved.detector) if self.model else None
            self._missing = self.detector.missing if self.detector else 0
            self.channels, self.last = saved.channels, saved.last
            if len(undecided):
                self.history.add(undecided, 0)
            return []
        events = self.clear_alarms("model_changed", now)
        self._offset = self.position
        if saved.channels == self.channels and len(undecided):
            self._offset = self.position = self.position - len(undecided)
            events += self._score(undecided, Message(self.name, undecided), now)
            self._missing = self.detector.missing if self.detector else 0
        return events


def _read(snapshot: bytes) -> _Snapshot:
    body = snapshot[5:]
    if len(snapshot) < 5 or zlib.crc32(body).to_bytes(4) != snapshot[1:5]:
        raise StorageError("the stream's checkpoint is damaged: its checksum is wrong")
    if snapshot[0] != _VERSION:
        raise StorageError(f"the stream's checkpoint has format {snapshot[0]}: it needs a newer streamdet")
    try:
        return msgspec.msgpack.decode(body, type=_Snapshot)
    except msgspec.DecodeError as error:
        raise StorageError(f"the stream's checkpoint is damaged: {error}") from None
