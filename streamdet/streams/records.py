"""What is stored of a stream. These are file formats: fields are kept by position, so none may move.

A snapshot holds events by their keys, so a key that is added to an event needs a default.
"""

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.envelope import Envelope
from streamdet.hold import HoldSnapshot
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


SNAPSHOT = Envelope(readers=dict.fromkeys((1, 2), msgspec.msgpack.Decoder(StreamSnapshot).decode))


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

    def samples(self) -> Floats:
        return np.frombuffer(self.data, self.dtype).reshape(-1, self.channels).astype(np.float64)
