"""One request for a page, and what it can find out. It runs on a thread of the HTTP port."""

import functools
import time
from collections.abc import Mapping
from xml.etree.ElementTree import Element

import msgspec

from streamdet.daemon.controls import Controls
from streamdet.daemon.interface import Daemon
from streamdet.daemon.journal import read_latest
from streamdet.daemon.storage.records import Action
from streamdet.daemon.web.access import Viewer
from streamdet.daemon.web.pages.parts import Machine
from streamdet.daemon.web.queries import Queries
from streamdet.model import Model
from streamdet.wire.events import AlarmEvent

Page = tuple[str, list[Element]]
"""Its title and its parts."""
_MOST_EVENTS = 500

# An open page asks every second, and preparing a model takes much longer than drawing.
cached_model = functools.lru_cache(maxsize=2)(Model.from_bytes)


class Visit(msgspec.Struct):
    daemon: Daemon
    controls: Controls
    queries: Queries
    viewer: Viewer
    query: Mapping[str, str]
    about: str | None = None
    """The stream, on a page that is about one."""

    def machines(self, names: list[str]) -> list[Machine]:
        """Those of these streams that exist."""
        daemon, found = self.daemon, []
        for status in self.queries.describe(names):
            name = status.stream
            trends = daemon.trends.points(name), daemon.trends.velocities(name)
            stands_out = daemon.models.standing_out.get(name, "")
            found.append(Machine(status, daemon.alarms.of(name), *trends, time.time(), stands_out))
        return found

    def recent(self) -> list[AlarmEvent | Action]:
        return [*self.daemon.alarms.recent, *self.controls.recent]

    def journal(self, name: str) -> list[AlarmEvent | Action]:
        """A stream's alarms and actions."""
        if (folder := self.daemon.folder) and self.daemon.checkpointer.storage_ok:
            actions = read_latest(folder, Action, name, _MOST_EVENTS)
            return [*read_latest(folder, AlarmEvent, name, _MOST_EVENTS), *actions]
        return [entry for entry in self.recent() if entry.stream == name]
