"""The rows of the database. These are file formats: fields are kept by position, so none may move.

The database has one format number for all of them, in `database.FORMAT`.
"""

from typing import Any

import msgspec

from streamdet.envelope import Content, Envelope
from streamdet.errors import StorageError
from streamdet.streams.records import Excerpt
from streamdet.wire.events import AlarmEvent


class Checkpoint(msgspec.Struct, array_like=True, gc=False):
    """One stream at one moment. Rows of format 1 may have a seventh value, which means nothing on disk."""

    snapshot: bytes
    run: str | int | None
    seq: int | None
    """The last message that it includes."""
    seen: float
    """Unix time of the stream's last message."""
    baseline_gathered: int
    """Samples of baseline so far, while the stream is learning."""
    baseline_complete: bool


# SQLite has no checksums of its own. Each one covers the row's key, so no record passes for another's.
CHECKPOINT = Envelope(readers={1: msgspec.msgpack.Decoder(Checkpoint).decode}, format_bytes=0)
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
