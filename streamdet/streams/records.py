"""What is stored of a stream. These are file formats: fields are kept by position, so none may move.

A snapshot holds events by their keys, so a key that is added to an event needs a default.
"""

import math
from typing import Literal

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.envelope import Envelope
from streamdet.signals.hold import HoldSnapshot
from streamdet.wire.codec import Run
from streamdet.wire.events import AlarmEvent, DecisionEvent


class ClockSnapshot(msgspec.Struct, array_like=True):
    """The fields of a `StreamClock`."""

    stamp: float | None
    since_stamp: int
    periods: bytes
    counts: bytes
    span: tuple[int, int, float]
    wrong_rate: float | None


class ReadingsSnapshot(msgspec.Struct, array_like=True):
    """The readings that are being held, with the clock and the channels that they are held for."""

    rate: float
    names: tuple[str, ...]
    hold: HoldSnapshot
    reported: tuple[bytes, bytes, bytes] | None = None
    """A bit for each channel that was read at the open tick, at the one before, and at both before it."""


WaitingSnapshot = tuple[float, float, bytes]
"""The time at which a message stands in line, when it arrived, and its wire frame."""


class Present(msgspec.Struct, array_like=True, gc=False):
    """How far a stream has got by the times of its messages."""

    time: float = -math.inf
    """The latest that it has taken."""
    samples: int = 0
    """Those that it has taken from `time` on."""
    size: int = 0
    """The samples of the last message."""
    arrived: float = 0.0
    """When the message of `time` arrived."""
    heard: float = 0.0
    """When any message last arrived that was not an older one."""
    has_overtaken: bool = False
    """It has gone on since the last of the messages that wait ahead of it came."""


class OlderSnapshot(msgspec.Struct, array_like=True):
    """The fields of an `Older`."""

    line: list[WaitingSnapshot] = []
    since: float = 0.0
    heard: float = 0.0
    last_time: float = -math.inf
    first: tuple[float, float] | None = None


class OrderSnapshot(msgspec.Struct, array_like=True):
    """The fields of an `Order`."""

    present: Present = msgspec.field(default_factory=Present)
    recent: bytes = b""
    ahead: list[WaitingSnapshot] = []
    older: OlderSnapshot | None = None
    last: tuple[Literal["taken", "ahead", "older", "repeat"], float] = ("taken", -math.inf)
    unfilled: int = 0
    wary_until: float = -math.inf
    shared_stamps: int = 0


class StreamSnapshot(msgspec.Struct, array_like=True, kw_only=True):
    """All that a `Stream` needs to go on. It is part of the daemon's checkpoint, and Flink's keyed state."""

    fingerprint: str | None
    detector: bytes
    position: int
    offset: int
    run: Run | None
    expected: int | None
    former_runs: list[tuple[Run | None, int]]
    gap_pending: bool
    channels: int
    alarms: dict[str, AlarmEvent]
    last_decision: DecisionEvent | None
    undecided: bytes
    """The samples that are in no decision yet, for a new model to take over."""
    dtype: str
    clock: ClockSnapshot | None = None
    """None if no message has had a time. Format 1 ends before this field."""
    names: tuple[str, ...] = ()
    readings: ReadingsSnapshot | None = None
    order: OrderSnapshot | None = None
    """None if no message has had a time. Format 2 ends before this field."""
    missing: list[tuple[int, int]] = []
    counted: int = 0
    """These two are the sequencer's."""
    calm_at: dict[str, int] = {}
    """That of its `OpenAlarms`."""
    timed: bool = False
    """`undecided` has a last column of Unix times. Format 3 ends before this field."""


# Format 5 has the same fields. Its findings may have an order and a part, and its detector a cycle.
SNAPSHOT = Envelope(readers=dict.fromkeys((1, 2, 3, 4, 5), msgspec.msgpack.Decoder(StreamSnapshot).decode))


class Excerpt(msgspec.Struct, array_like=True, gc=False):
    """Raw samples: an alarm's clip, or a piece of a baseline."""

    stream: str
    start: int
    """The samples before these: of the stream for a clip, and of the baseline for a piece of one."""
    channels: int
    dtype: str
    data: bytes
    gap: bool = False
    """Samples are missing before these."""
    model: str = ""
    """For a clip, the path of the model file that served the stream."""
    gaps: tuple[int, ...] = ()
    """For a clip, the places in it before which samples are missing."""
    names: tuple[str, ...] = ()
    """For a piece of a baseline, the names of the channels, if the stream has any."""
    timed: bool = False
    """The last of the `channels` holds Unix times, for a calendar."""

    def samples(self) -> Floats:
        return np.frombuffer(self.data, self.dtype).reshape(-1, self.channels).astype(np.float64)
