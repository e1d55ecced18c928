"""The rows of the database. These are file formats: no key may change, and a new one needs a default.

The database has one format number for all of them, in `schema.FORMAT`.
"""

from typing import Any

import msgspec

from streamdet.envelope import Content, Envelope
from streamdet.errors import StorageError
from streamdet.streams.cadence import Cadence
from streamdet.streams.records import Excerpt
from streamdet.wire.codec import Run
from streamdet.wire.events import AlarmEvent


class Checkpoint(msgspec.Struct, omit_defaults=True, gc=False):
    """One stream at one moment."""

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
    held: list[tuple[int, bytes]] = []
    """The frames of its `HeldSamples`."""
    samples: Cadence | None = None
    decisions: Cadence | None = None


def _read_checkpoint(body: bytes) -> Checkpoint:
    fields = msgspec.msgpack.decode(body)
    if isinstance(fields, list):  # Format 1 has the first six by position, and at times a seventh of no use.
        fields = dict(zip(Checkpoint.__struct_fields__, fields[:6], strict=False))
    return msgspec.convert(fields, Checkpoint)


# SQLite has no checksums of its own. Each one covers the row's key, so no record passes for another's.
CHECKPOINT = Envelope(readers=dict.fromkeys((1, 2), _read_checkpoint), format_bytes=0)
EXCERPT = Envelope(readers={1: msgspec.msgpack.Decoder(Excerpt).decode}, format_bytes=0)


def seal(envelope: Envelope[Content], key: str, record: Content) -> bytes:
    return envelope.seal(msgspec.msgpack.encode(record), key.encode())


def unseal(envelope: Envelope[Content], key: object, sealed: object) -> Content | None:
    """The record of a row, or None if it is damaged. Damage can change even the types of a row's values."""
    if not isinstance(key, str) or not isinstance(sealed, bytes):
        return None
    try:
        return envelope.open(sealed, key, key.encode())
    except StorageError:
        return None


def parse_alarm(text: Any) -> AlarmEvent | None:
    """The event of a journal row, which is the JSON that was published; None if it is damaged."""
    try:
        return msgspec.json.decode(text, type=AlarmEvent)
    except (msgspec.DecodeError, TypeError, ValueError):
        return None
