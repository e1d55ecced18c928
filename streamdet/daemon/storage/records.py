"""The rows of the database. These are file formats: no key may change, and a new one needs a default.

The database has one format number for all of them, in `schema.FORMAT`.
"""

from typing import Any, Literal

import msgspec

from streamdet.common.envelope import Envelope
from streamdet.errors import StorageError
from streamdet.signals.units import format_seconds
from streamdet.streams.records import Checkpoint, Excerpt
from streamdet.streams.summaries import Block
from streamdet.wire.events import AlarmEvent

ActionName = Literal["acknowledge", "silence", "relearn", "lesson"]
Origin = Literal["command", "page", "timer"]


class Action(msgspec.Struct, frozen=True):
    """One use of a control. The end of a silence is its undoing, by the timer."""

    stream: str
    action: ActionName
    time: float
    by: Origin
    undo: bool = False
    alarm: str | None = None
    """The id of the alarm that was acknowledged."""
    until: float | None = None
    """The end of a silence."""
    after_silence: bool = False
    """It is about a relearn that waits for the end of a silence."""
    note: str = ""
    lesson: str | None = None
    """The id of the lesson that was taken or undone. `note` says what it was."""

    @property
    def summary(self) -> str:
        if self.action == "acknowledge":
            return "acknowledgement taken back" if self.undo else "acknowledged"
        if self.action == "silence":
            return f"silenced for {format_seconds(self.until - self.time)}" if self.until else "silence ended"
        if self.action == "lesson":
            return "lesson undone" if self.undo else "lesson taken"
        if self.after_silence:
            return "relearning cancelled" if self.undo else "to relearn after the silence"
        return "earlier model brought back" if self.undo else "relearning begun"


class SilenceTimer(msgspec.Struct, frozen=True):
    """The end of a silence by a clock that nobody sets."""

    boot: str
    """What tells this run of the operating system from others."""
    ends: float
    """In seconds since that began."""
    left: float
    """The seconds that were left when this was made."""


class StreamControls(msgspec.Struct, frozen=True, omit_defaults=True):
    """What operators' actions have left in force for one stream."""

    silence: Action | None = None
    relearn_after_silence: bool = False
    timer: SilenceTimer | None = None
    """That of the silence. Format 2 has none."""
    acknowledged: dict[str, Action] = {}
    """By the id of an open alarm."""
    withheld: frozenset[str] = frozenset()
    """The open alarms whose last event was not sent on."""
    unheard: frozenset[str] = frozenset()
    """Those of them that had no event sent on at all."""


def _read_checkpoint(body: bytes) -> Checkpoint:
    fields = msgspec.msgpack.decode(body)
    if isinstance(fields, list):  # Format 1 has the first six by position, and at times a seventh of no use.
        fields = dict(zip(Checkpoint.__struct_fields__, fields[:6], strict=False))
    return msgspec.convert(fields, Checkpoint)


# SQLite has no checksums of its own. Each one covers the row's key, so no record passes for another's.
CHECKPOINT = Envelope(readers=dict.fromkeys((1, 2, 3), _read_checkpoint), format_bytes=0)
EXCERPT = Envelope(readers={1: msgspec.msgpack.Decoder(Excerpt).decode}, format_bytes=0)
CONTROLS = Envelope(
    readers=dict.fromkeys((2, 3), msgspec.msgpack.Decoder(StreamControls).decode), format_bytes=0
)
BLOCK = Envelope(readers={4: msgspec.msgpack.Decoder(Block).decode}, format_bytes=0)
TREND = Envelope(readers={2: msgspec.msgpack.Decoder(bytes).decode}, format_bytes=0)


def seal[Content](envelope: Envelope[Content], key: str, record: Content) -> bytes:
    return envelope.seal(msgspec.msgpack.encode(record), key.encode())


def unseal[Content](envelope: Envelope[Content], key: object, sealed: object) -> Content | None:
    """The record of a row, or None if it is damaged. Damage can change even the types of a row's values."""
    if not isinstance(key, str) or not isinstance(sealed, bytes):
        return None
    try:
        return envelope.open(sealed, key, key.encode())
    except StorageError:
        return None


def parse_row[Content](text: Any, kind: type[Content]) -> Content | None:
    """The alarm event or action of a journal row, which is JSON; None if it is damaged."""
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, TypeError, ValueError):
        return None


def journal_state(alarm: AlarmEvent) -> str:
    """What tells this event from its alarm's others, so that a replay does not journal it twice."""
    if alarm.after_silence:
        return f"released as {alarm.stage}"
    return f"worsened to {alarm.stage}" if alarm.worsened else alarm.state
