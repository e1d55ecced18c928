"""What an operator asks to be taught, and the lesson as it waits to be confirmed."""

from typing import Literal

import msgspec

from streamdet.daemon.storage.lessons import Lesson, Material
from streamdet.errors import InputError

Lines = list[tuple[str, str]]
"""What was or would be done, as labels and their texts."""
MAX_NAME = 64


class Wish(msgspec.Struct, frozen=True, tag=True):
    """Either `alarms`, by their ids or the starts of those, or a span of the past of `stream`."""

    name: str
    meaning: Literal["normal", "fault"]
    alarms: tuple[str, ...] = ()
    stream: str = ""
    since: float | None = None
    until: float | None = None
    for_all: bool = False

    def check(self) -> None:
        name = self.name
        if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME) or name == "unknown":
            raise InputError(
                f"{name!r} cannot be a name: give up to {MAX_NAME} printable characters, other than 'unknown'"
            )
        is_span = bool(self.stream) and self.since is not None
        if is_span == bool(self.alarms) or (self.alarms and (self.since, self.until) != (None, None)):
            raise InputError("give either the ids of alarms, or a span as --stream, --since and --until")
        if self.since is not None and self.until is not None and self.until < self.since:
            raise InputError("the span ends before it begins: --until must be later than --since")


class Draft(msgspec.Struct, frozen=True, tag=True):
    """It holds its windows, so that what was shown is what is learnt, however the stream goes on."""

    lesson: Lesson
    material: Material
    lines: Lines
    warning: str
    """Why it must be confirmed once more; empty if it need not be."""
