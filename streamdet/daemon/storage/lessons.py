"""The lessons in a state folder. These are file formats: no key may change, and a new one needs a default.

Each lesson's windows and each taught model are files that are written once. The index names those that count,
so replacing it takes or undoes a whole lesson, for all its streams at once.
"""

from pathlib import Path

import msgspec

from streamdet.common.envelope import Envelope
from streamdet.daemon.storage.records import Action
from streamdet.signals.units import format_local_time
from streamdet.streams.records import Excerpt
from streamdet.streams.summaries import Block

ALL_STREAMS = ""


class Lesson(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    stream: str
    """The one whose windows it has."""
    for_all: bool
    """It is for every stream that has the model, and not for `stream` alone."""
    model: str
    """The fingerprint of the model before any lesson."""
    path: str
    """That model's file."""
    name: str
    normal: bool
    since: float
    until: float
    alarms: int
    """How many were accepted; none for a span."""
    time: float = 0.0
    """When it was taken."""

    def is_for(self, model: str, stream: str) -> bool:
        return self.model == model and (self.for_all or self.stream == stream)

    @property
    def meaning(self) -> str:
        whom = "all streams on its model" if self.for_all else f"{self.stream} alone"
        return f"{'normal running' if self.normal else 'a fault'} called {self.name!r}, for {whom}"

    @property
    def span(self) -> str:
        return f"{format_local_time(self.since)} to {format_local_time(self.until)}"

    @property
    def story(self) -> str:
        return f"{self.span}, as {self.meaning}"


class Material(msgspec.Struct, frozen=True):
    """The windows of one lesson."""

    stretches: list[Excerpt]
    past: Block | None


class Index(msgspec.Struct, frozen=True):
    lessons: list[Lesson] = []
    """The oldest first."""
    models: dict[str, dict[str, str]] = {}
    """The file of each taught model: by the fingerprint before any lesson, and by stream or `ALL_STREAMS`."""
    actions: list[Action] = []
    """The latest, for a daemon to copy into its journal."""


def taught_file(models: dict[str, dict[str, str]], fingerprint: str, stream: str) -> str | None:
    """`models` is as in an `Index`."""
    by_stream = models.get(fingerprint, {})
    return by_stream.get(stream) or by_stream.get(ALL_STREAMS)


_REMEDY = "Put it back from a backup, or move the folder away to start without lessons"
INDEX = Envelope(readers={1: msgspec.msgpack.Decoder(Index).decode}, remedy=_REMEDY)
# In format 2, stretches may hold times, and the past samples.
MATERIAL = Envelope(
    readers=dict.fromkeys((1, 2), msgspec.msgpack.Decoder(Material).decode), remedy="Undo that lesson"
)


def index_path(folder: Path) -> Path:
    return folder / "lessons" / "index"


def read_index(folder: Path) -> Index:
    path = index_path(folder)
    return INDEX.open(path.read_bytes(), str(path)) if path.exists() else Index()
