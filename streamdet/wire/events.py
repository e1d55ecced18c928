"""Messages on their way out: a topic, one space and a JSON object."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, get_args

import msgspec
import numpy as np

from streamdet.common.decisions import NEW_FINDINGS, SEVERITIES, DecisionName, Severity
from streamdet.detection.alarms import Finding
from streamdet.wire.codec import Run, Samples

State = Literal[DecisionName, "waiting", "learning", "stale"]
"""Where a stream stands: its last decision, or why it has none."""
STATES: tuple[State, ...] = get_args(State)
StaleReason = Literal[
    "silent",
    "never_sent",
    "duplicates",
    "lost_messages",
    "restarts",
    "gaps",
    "late",
    "empty",
    "channels",
    "rate",
    "refused",
    "missing",
    "slow",
    "idle",
    "fit_failed",
    "model_damaged",
    "worker_stalled",
]


class DecisionEvent(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The verdict on one window. `stream` and `end` identify it."""

    topic: ClassVar[str] = "decision"
    stream: str
    decision: DecisionName
    statistic: float | None
    threshold: float
    end: int
    time: float
    model: str
    reason: str | None = None
    label: str | None = None
    health: float | None = None


class AlarmEvent(msgspec.Struct, frozen=True, gc=False):
    """An alarm is raised, raised again as it gets worse or changes, or cleared. Its events share one `id`."""

    topic: ClassVar[str] = "alarm"
    stream: str
    state: str
    id: str
    kind: str
    onset: int
    raised_at: int
    end: int
    time: float
    model: str
    statistic: float | None
    threshold: float | None
    channels: tuple[str, ...]
    views: tuple[str, ...]
    label: str | None
    reason: str | None
    severity: Severity = "notice"
    health: float | None = None
    findings: tuple[Finding, ...] = ()
    since: float | None = None
    """The `time` of the event that first raised it."""
    silenced: bool = False
    """A silence held this event back, so it is only in the journal."""
    after_silence: bool = False
    """This repeats an event that was held back, as the silence has ended."""

    @property
    def is_new(self) -> bool:
        return self.state == "raised" and self.end == self.raised_at

    @property
    def worsened(self) -> bool:
        """It is raised again, with a higher severity or with new findings."""
        return self.state == "raised" and self.end != self.raised_at

    @property
    def stage(self) -> str:
        """What tells this event from the others that raised its alarm."""
        return f"{self.severity} at {self.end}" if self.reason == NEW_FINDINGS else self.severity


class StateEvent(msgspec.Struct, frozen=True, gc=False):
    """Where a stream stands: its last decision or why it has none, and its open alarms."""

    topic: ClassVar[str] = "state"
    stream: str
    state: Literal[State, "evicted"]
    alarm: AlarmEvent | None
    statistic: float | None
    threshold: float | None
    samples: int
    time: float
    model: str | None
    reason: str | None = None
    """Why it is stale, or why its last window was invalid."""
    health: float | None = None
    alarms: tuple[AlarmEvent, ...] = ()
    """All that are open. `alarm` is the last of them."""


class Ack(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Everything of `run` up to `seq` is checkpointed; -1 if nothing is."""

    topic: ClassVar[str] = "ack"
    stream: str
    run: Run
    seq: int
    resend_from: int | None
    unsaved: int | None = None
    refused: int | None = None
    error: str | None = None


class SamplesEvent(msgspec.Struct, frozen=True, gc=False):
    """Raw samples as the stream accepted them, from its sample number `start` on.

    Samples are missing before these if `gap` is set, or if `start` is not the `end` of the event before.
    """

    topic: ClassVar[str] = "samples"
    stream: str
    start: int
    gap: bool
    time: float
    rate: float | None
    channels: tuple[str, ...] | None
    shape: tuple[int, int]
    dtype: str
    data: bytes

    @property
    def end(self) -> int:
        return self.start + self.shape[0]

    @property
    def samples(self) -> Samples:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


Event = DecisionEvent | AlarmEvent | StateEvent | Ack | SamplesEvent
TOPICS: tuple[str, ...] = tuple(kind.topic for kind in get_args(Event))

_encode = msgspec.json.Encoder().encode
_DECODERS: dict[bytes, msgspec.json.Decoder[Any]] = {
    kind.topic.encode(): msgspec.json.Decoder(kind) for kind in get_args(Event)
}


def encode_event(event: Event) -> bytes:
    """The message that publishes `event`.

    >>> encode_event(Ack("pump1", "a41c", 41, None))
    b'ack.pump1 {"stream":"pump1","run":"a41c","seq":41,"resend_from":null}'
    """
    return f"{event.topic}.{event.stream} ".encode() + _encode(event)


def encode_with_topic(event: Event) -> bytes:
    """`event` as one JSON object, with its topic first under the key `event`."""
    return _encode({"event": event.topic} | msgspec.to_builtins(event))


def decode_event(encoded: bytes) -> Event:
    """The event that `encoded` publishes."""
    topic, _, body = encoded.partition(b" ")
    event: Event = _DECODERS[topic.partition(b".")[0]].decode(body)
    return event


def severity_level(alarms: Iterable[AlarmEvent]) -> int:
    """The worst severity as a number: 1 for a notice, 2 for a warning, 3 for danger; 0 without alarms."""
    return max((1 + SEVERITIES.index(alarm.severity) for alarm in alarms), default=0)


def urgency(state: str, alarms: Iterable[AlarmEvent]) -> int:
    """A sort key that puts streams with the worst alarms first, and then those that are not being judged."""
    return -severity_level(alarms) or (1 if state in ("stale", "invalid") else 2)
