"""What the pages' buttons for lessons do. A lesson is fitted, so each step runs as a process of its own."""

import subprocess
import sys
from collections import deque
from pathlib import Path
from typing import Literal

import msgspec

from streamdet.daemon.lessons import child
from streamdet.daemon.lessons.child import Job, Outcome
from streamdet.daemon.lessons.wishes import Draft, Lines, Wish
from streamdet.errors import InputError

_TIMEOUT_SECONDS = 600
_MOST_DRAFTS = 4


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


class Accepting:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._drafts: deque[Draft] = deque(maxlen=_MOST_DRAFTS)

    def _run(self, wish: Wish | None = None, take: Draft | None = None, undo: str = "") -> Outcome:
        if self._folder is None:
            raise InputError('this daemon keeps nothing to learn from, as its state is "off"')
        job = msgspec.msgpack.encode(Job(str(self._folder), wish, take, undo))
        command = [sys.executable, "-P", "-m", child.__name__]
        try:
            done = subprocess.run(
                command, input=job, stdout=subprocess.PIPE, timeout=_TIMEOUT_SECONDS, check=True
            )
        except (subprocess.SubprocessError, OSError) as error:
            raise InputError(f"the lesson did not finish: {error}") from None
        if (outcome := msgspec.msgpack.decode(done.stdout, type=Outcome)).error:
            raise InputError(outcome.error)
        return outcome

    def _draft(self, asked: Teaching) -> Draft:
        if asked.draft:
            for draft in (each for each in self._drafts.copy() if each.lesson.id == asked.draft):
                return draft
            raise InputError("that preview is no longer kept: ask for the lesson again")
        wish = Wish(
            name=asked.name,
            meaning=asked.meaning,
            alarms=(asked.alarm,) if asked.alarm else (),
            stream=asked.stream,
            since=asked.since,
            until=asked.until,
            for_all=asked.scope == "all",
        )
        made = self._run(wish).draft
        assert made
        return made

    def preview(self, body: bytes) -> str:
        """As JSON."""
        self._drafts.append(draft := self._draft(msgspec.json.decode(body, type=Teaching)))
        answer = {"draft": draft.lesson.id, "text": _text(draft.lines), "warning": draft.warning}
        return msgspec.json.encode(answer).decode()

    def accept(self, body: bytes) -> str:
        asked = msgspec.json.decode(body, type=Teaching)
        if asked.undo:
            return _text(self._run(undo=asked.undo).lines)
        draft = self._draft(asked)
        if draft.warning and not asked.confirmed:
            raise InputError(f'{draft.warning} To go on, send it again with "confirmed": true.')
        return _text(([] if asked.draft else draft.lines) + self._run(take=draft).lines)
