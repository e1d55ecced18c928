"""What the pages' buttons for lessons do."""

from collections import deque
from pathlib import Path
from typing import Literal

import msgspec

from streamdet.daemon.lessons.child import run_step
from streamdet.daemon.lessons.wishes import Draft, Lines, Wish
from streamdet.errors import InputError

_drafts: deque[Draft] = deque(maxlen=4)


class Teaching(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A lesson from an alarm or a span; or the id of one that was previewed, or that is to be undone."""

    alarm: str = ""
    stream: str = ""
    since: float | None = None
    until: float | None = None
    meaning: Literal["normal", "fault"] = "normal"
    name: str = ""
    scope: Literal["stream", "all"] = "stream"
    draft: str = ""
    undo: str = ""
    confirmed: bool = False
    """Even a warning or a danger may be called normal."""


def _text(lines: Lines) -> str:
    return "\n".join(f"{label.capitalize()}: {text}." for label, text in lines)


def _draft(folder: Path | None, asked: Teaching) -> Draft:
    if not asked.draft:
        alarms, for_all = (asked.alarm,) if asked.alarm else (), asked.scope == "all"
        wish = Wish(asked.name, asked.meaning, alarms, asked.stream, asked.since, asked.until, for_all)
        return run_step(folder, wish, Draft)
    if found := [each for each in _drafts.copy() if each.lesson.id == asked.draft]:
        return found[0]
    raise InputError("that preview is no longer kept: ask for the lesson again")


def preview(folder: Path | None, body: bytes) -> str:
    """As JSON."""
    _drafts.append(draft := _draft(folder, msgspec.json.decode(body, type=Teaching)))
    answer = {"draft": draft.lesson.id, "text": _text(draft.lines), "warning": draft.warning}
    return msgspec.json.encode(answer).decode()


def accept(folder: Path | None, body: bytes) -> str:
    asked = msgspec.json.decode(body, type=Teaching)
    if asked.undo:
        return _text(run_step(folder, asked.undo, Lines))
    draft = _draft(folder, asked)
    if draft.warning and not asked.confirmed:
        raise InputError(f'{draft.warning} To go on, send it again with "confirmed": true.')
    return _text(([] if asked.draft else draft.lines) + run_step(folder, draft, Lines))
