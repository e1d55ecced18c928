"""Messages from before a stream's present. They are a gateway's backlog, or else its clock was set back.

Their times cannot tell which, but their pace can: a backlog comes faster than it was measured, or between
present data, and a clock that was set back goes on at the pace of ours.
"""

from streamdet.signals.timing import rates_differ
from streamdet.streams.records import OlderSnapshot
from streamdet.streams.waiting import Line, Waiting

SET_BACK_SECONDS = 10.0
"""For so long must older messages come at the pace of real time, and no others, to set a clock back."""


class Older:
    __slots__ = ("_first", "heard", "last_time", "line", "since")

    def __init__(self, saved: OlderSnapshot | None = None) -> None:
        saved = saved or OlderSnapshot()
        self.line = Line(saved.line)
        self.since, self.heard = saved.since, saved.heard
        """When the first and the last of those in `line` arrived."""
        self.last_time = saved.last_time
        self._first = saved.first
        """The time and the arrival of the message from which the pace is being measured."""

    def add(self, entry: Waiting) -> None:
        if not self.line.entries:
            self.since = entry.arrived
        self.heard, self.last_time = entry.arrived, entry.time
        self.line.add(entry)

    def note_present(self) -> None:
        """The stream's clock still runs where it was."""
        self._first = None

    def keeps_pace(self, entry: Waiting) -> bool:
        """Whether the older messages up to this one show that the clock was set back."""
        if self._first:
            time, arrived = self._first
            if abs(elapsed := entry.arrived - arrived) < SET_BACK_SECONDS:
                return False
            if not rates_differ(entry.time - time, elapsed):
                return True
        self._first = entry.time, entry.arrived
        return False

    def snapshot(self) -> OlderSnapshot:
        return OlderSnapshot(self.line.snapshot(), self.since, self.heard, self.last_time, self._first)
