"""What is stored of one stream's past: its alarms, their clips, and the summaries of its windows."""

import contextlib
from pathlib import Path

import msgspec
import numpy as np

from streamdet.daemon.journal import Clip, load_clip_at, read_latest
from streamdet.daemon.storage import history_table, schema
from streamdet.daemon.storage.database import read_only
from streamdet.errors import InputError
from streamdet.report.wording import is_teachable
from streamdet.streams.summaries import Block, Rows
from streamdet.wire.events import AlarmEvent

_MOST_EVENTS = 2000


class Episode(msgspec.Struct, frozen=True):
    """The events of one alarm, the oldest first."""

    events: list[AlarmEvent]

    @property
    def raisings(self) -> list[AlarmEvent]:
        return [each for each in self.events if each.state == "raised" and not each.after_silence]

    @property
    def shown(self) -> AlarmEvent:
        """The event whose signal the alarm's page shows."""
        return (self.raisings or self.events)[-1]

    @property
    def since(self) -> float:
        return self.events[0].since or self.events[0].time

    @property
    def until(self) -> float:
        return self.events[-1].time if self.events[-1].state == "cleared" else np.inf

    def holds(self, rows: Rows) -> np.ndarray:
        """Which summaries lie within the alarm, by both time and position, as either may start again."""
        end = self.events[-1].end if self.events[-1].state == "cleared" else np.inf
        in_time = (self.since <= rows["time"]) & (rows["time"] <= self.until)
        return np.asarray(in_time & (self.shown.raised_at <= rows["end"]) & (rows["end"] <= end))

    def clips(self, folder: Path) -> list[Clip]:
        """A clip for each time that the alarm was raised, as far as they are still kept."""
        found = []
        for event in self.raisings:
            with contextlib.suppress(InputError):
                found.append(load_clip_at(folder, event))
        return found


def episodes(folder: Path, stream: str) -> list[Episode]:
    """The stream's latest alarms that a model can learn from, the oldest first."""
    by_id: dict[str, list[AlarmEvent]] = {}
    for event in filter(is_teachable, read_latest(folder, AlarmEvent, stream, _MOST_EVENTS)):
        by_id.setdefault(event.id, []).append(event)
    return [Episode(events) for events in by_id.values()]


def summaries(folder: Path, stream: str) -> Block | None:
    with read_only(folder) as database:
        has_history = schema.format_of(database) >= schema.FIRST_WITH_HISTORY
        return history_table.read_history(database, stream) if has_history else None
