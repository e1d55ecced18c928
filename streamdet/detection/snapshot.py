"""A detector's state as bytes.

A window's statistic depends on its samples alone, so rows and slots are rebuilt rather than saved.
"""

from typing import Annotated

import msgspec

from streamdet.common.envelope import Envelope, crc32
from streamdet.detection.alarms import Alarm

Counter = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
# These are also fields of the engine's state.
COUNTERS = (
    "position",
    "since",
    "due",
    "missing",
    "run",
    "evidence",
    "onset",
    "relapses",
    "worse_for",
    "stay",
    "novelty",
    "retold",
    "noted_at",
    "noted_harm",
    "earlier_harm",
)


class CycleSnapshot(msgspec.Struct, array_like=True):
    position: Counter  # in the stream, where the rest of a snapshot counts the samples of profiles
    missing: Counter
    counts: tuple[Counter, ...]  # those of a `Cutter`, if there is one
    pending: bytes  # the samples of the unfinished cycle


class Snapshot(msgspec.Struct, array_like=True):
    fingerprint: str
    position: Counter
    since: int
    due: Counter
    missing: Counter
    run: Counter
    evidence: float
    onset: int
    last: bytes  # each channel's last value
    pending: bytes  # the samples of the unfinished window
    open_alarms: list[tuple[Alarm, Counter]]  # each with the calm decisions that it still needs to clear
    # Format 2 adds what follows.
    sensors: bytes = b""
    relapses: Annotated[int, msgspec.Meta(ge=0, le=16)] = 0
    worse_for: Counter = 0
    stay: Counter = 0
    # Format 3 adds what follows.
    novelty: float = 0.0
    retold: Annotated[int, msgspec.Meta(ge=0, le=16)] = 0
    noted_at: Counter = 0
    noted_harm: float = 1.0
    earlier_harm: float = 1.0
    told: bytes = b""  # each column's move, while there is evidence or an alarm
    faint: bytes = b""  # the counts of faint samples
    # Format 4 adds this, and the order and the part of a finding.
    cycle: CycleSnapshot | None = None


_decode = msgspec.msgpack.Decoder(Snapshot).decode
_ENVELOPE = Envelope(
    readers=dict.fromkeys((1, 2, 3, 4), _decode),
    checksum=lambda data: crc32(data, "little"),
    checksum_last=True,
)


def seal(snapshot: Snapshot) -> bytes:
    return _ENVELOPE.seal(msgspec.msgpack.encode(snapshot))


def unseal(data: bytes) -> Snapshot:
    return _ENVELOPE.open(bytes(data), "the detector's snapshot")
