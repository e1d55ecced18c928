"""What is stored of a stream. These are file formats: fields are kept by position, so none may move.

A snapshot holds events by their keys, so a key that is added to an event needs a default.
"""

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.envelope import Envelope
from streamdet.streams.cadence import Cadence
from streamdet.streams.clock import StreamClock
from streamdet.streams.order import Order
from streamdet.streams.readings import ReadingsSnapshot
from streamdet.wire.codec import Run
from streamdet.wire.events import AlarmEvent, DecisionEvent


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
    clock: StreamClock | None = None
    """None if no message has had a time. Format 1 ends before this field."""
    names: tuple[str, ...] = ()
    readings: ReadingsSnapshot | None = None
    order: Order | None = None
    """None if no message has had a time. Format 2 ends before this field."""
    missing: list[tuple[int, int]] = []
    counted: int = 0
    """These two are the sequencer's."""
    calm_at: dict[str, int] = {}
    """That of its `OpenAlarms`."""
    timed: bool = False
    """`undecided` has a last column of Unix times. Format 3 ends before this field."""


# An `Order` holds objects of plain classes. Each is stored as its `snapshot()`, and is made anew from that.
_decode = msgspec.msgpack.Decoder(StreamSnapshot, dec_hook=lambda kind, saved: kind(saved)).decode
encode_snapshot = msgspec.msgpack.Encoder(enc_hook=lambda part: part.snapshot()).encode
# Format 5 has the same fields. Its findings may have an order and a part, and its detector a cycle.
SNAPSHOT = Envelope(readers=dict.fromkeys((1, 2, 3, 4, 5), _decode))


class Checkpoint(msgspec.Struct, omit_defaults=True, gc=False):
    """One stream at one moment, as the daemon stores it. Its fields are kept by name."""

    snapshot: bytes
    run: Run | None
    seq: int | None
    """The last message that it includes."""
    seen: float
    """Unix time of the stream's last message."""
    baseline_gathered: int
    """Samples of baseline so far, while the stream is learning."""
    baseline_complete: bool
    baseline_kept: bool = False
    """The stream has learned its model. Its baseline stays, in case that model is damaged."""
    baseline_misfits: int = 0
    baseline_captures: int = 0
    baseline_seconds: float = 0.0
    baseline_last_time: float = 0.0
    baseline_pauses: tuple[float, ...] = ()
    held: list[tuple[int, bytes]] = []
    """The messages of its `HeldSamples`."""
    samples: Cadence | None = None
    decisions: Cadence | None = None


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
