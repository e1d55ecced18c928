"""From an operator's alarms or span to the windows of a lesson.

Clips give samples, and so spectra. The history gives summaries of the rest, as far as the model can use them.
"""

import math
from pathlib import Path

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.decisions import LATE, SEVERITIES
from streamdet.daemon.journal import read_alarm
from streamdet.daemon.lessons import past
from streamdet.daemon.lessons.examples import decisions_on
from streamdet.daemon.lessons.past import Episode
from streamdet.daemon.lessons.wishes import Wish
from streamdet.daemon.storage.lessons import Material
from streamdet.engine.alarm_rule import DANGER, WARNING
from streamdet.errors import InputError
from streamdet.fitting.constants import LESSON_WINDOWS
from streamdet.model import load
from streamdet.report.wording import is_teachable
from streamdet.signals import units
from streamdet.streams.records import Excerpt
from streamdet.streams.summaries import Block, row_type, thin_groups
from streamdet.wire.events import AlarmEvent

_MOST_VALUES = 1 << 20  # in the samples of one lesson
_LEAST_HEALTH = dict(zip(SEVERITIES, (0.0, WARNING, DANGER), strict=True))


class Selection:
    """The parts of one stream's clips and history that are chosen so far."""

    def __init__(self, folder: Path, path: Path, history: Block | None) -> None:
        self._folder, self.path, self.model = folder, path, (model := load(path))
        """The stream's model, before any lesson."""
        self.history = history if history and history.kind == model.summary_kind else None
        """The summaries of the stream's past windows, if they are of a kind that the model can use."""
        # A cycle may be of any length, and its last sample stands for it.
        self._window = model.shortest
        self._rows = self.history.rows() if self.history else np.empty(0, row_type(0))
        self._chosen, self._in_a_clip = np.zeros((2, len(self._rows)), bool)
        self._stretches: list[Floats] = []
        self._events: list[AlarmEvent] = []

    def _add_clips(self, episode: Episode, start: float, stop: float) -> None:
        """Add what the alarm's clips have between these two positions in the stream."""
        window, ends = self._window, self._rows["end"]
        self._events += [each for each in episode.raisings if start < each.end <= stop]
        for clip in filter(None, (each.as_taken_by(self.model) for each in episode.clips(self._folder))):
            first, last = int(max(start, clip.start)), int(min(stop, clip.start + len(clip.samples)))
            if self.model.cycles:  # Go back to where the cycle before ended.
                edges = [clip.start + each.end for each in decisions_on(clip.stretches(), self.model)]
                first = max((edge for edge in edges if edge <= first), default=clip.start)
            is_full = sum(each.size for each in self._stretches) >= _MOST_VALUES
            if is_full or last - first < window:
                continue
            stretches = clip.stretches(first - clip.start, last - clip.start)
            self._stretches += [each for each in stretches if len(each) >= window]
            self._in_a_clip |= episode.holds(self._rows) & (first + window <= ends) & (ends <= last)
            start = last  # The clip of a later stage may lie within the first.

    def add_alarm(self, episode: Episode, as_fault: bool) -> None:
        rows, shown, start = self._rows, episode.shown, -math.inf
        held = episode.holds(rows) & (shown.reason != LATE)
        # An unfamiliar window has no health.
        if (changed := held & ((rows["changed"] > 0) | (rows["health"] == 0))).any():
            held &= rows["end"] <= rows["end"][changed].max()  # The rest are the windows that cleared it.
        if as_fault and shown.worsened:
            # What went before, or was milder, may not have been the signal that the page shows.
            held &= (rows["end"] >= shown.end) & (rows["health"] >= _LEAST_HEALTH[shown.severity])
            start = shown.end - self._window
        self._add_clips(episode, start, math.inf)
        self._chosen |= held

    def add_span(self, episodes: list[Episode], since: float, until: float) -> None:
        self._chosen = (since <= self._rows["time"]) & (self._rows["time"] <= until)
        for episode in (each for each in episodes if each.since <= until and since <= each.until):
            # A clip has no times, so the history must tell where the span cuts it.
            ends = self._rows["end"][self._chosen & episode.holds(self._rows)]
            if since <= episode.since and episode.until <= until:
                self._add_clips(episode, episode.shown.raised_at - self._window, math.inf)
            elif len(ends):
                self._add_clips(episode, ends.min() - self._window, ends.max())

    def _why_empty(self, wish: Wish) -> str:
        if wish.alarms:
            return (
                "the signal of that alarm is no longer kept: see limits.clip_bytes and limits.history_bytes"
            )
        if not len(times := self._rows["time"]):
            return (
                f"no history of {wish.stream} is kept for its present model: accept its alarms by their ids"
            )
        kept = " to ".join(map(units.format_local_time, (times.min(), times.max())))
        return (
            f"no window of {wish.stream} is kept from that span: its history is a sample of those from {kept}"
        )

    @property
    def times(self) -> list[float]:
        return [*self._rows["time"][self._chosen].tolist(), *(each.time for each in self._events)]

    @property
    def health(self) -> float:
        """The worst that any chosen window showed."""
        of_alarms = (_LEAST_HEALTH[each.severity] for each in self._events)
        return max([float(self._rows["health"][self._chosen].max(initial=0)), *of_alarms])

    def material(self, wish: Wish) -> Material:
        rows = self._rows[self._chosen & ~self._in_a_clip]
        rows = rows[thin_groups(rows["changed"], LESSON_WINDOWS)]
        if not (self._stretches or len(rows)):
            raise InputError(self._why_empty(wish))
        timed = bool(self.model.calendar)
        stretches = [
            Excerpt(wish.stream, 0, each.shape[1], each.dtype.str, each.tobytes(), timed=timed)
            for each in self._stretches
        ]
        return Material(stretches, self.history.with_rows(rows) if self.history and len(rows) else None)


def chosen_alarms(folder: Path, wish: Wish) -> list[Episode]:
    found = {events[0].id: Episode(events) for events in (read_alarm(folder, each) for each in wish.alarms)}
    if alarm := next((each.shown for each in found.values() if not is_teachable(each.shown)), None):
        raise InputError(f"alarm {alarm.id} is about bad data ({alarm.reason}), which no model should learn")
    streams = sorted({wish.stream, *(each.shown.stream for each in found.values())} - {""})
    if len(streams) > 1:
        raise InputError(f"these are of different streams, {streams[0]} and {streams[1]}: take each in turn")
    return sorted(found.values(), key=lambda each: each.since)


def select(folder: Path, wish: Wish, alarms: list[Episode]) -> Selection:
    """From the `alarms` of `wish`, or else from its span."""
    history, episodes = past.summaries(folder, wish.stream), alarms or past.episodes(folder, wish.stream)
    of_clips = (clip.model for episode in reversed(episodes) for clip in episode.clips(folder))
    if (path := Path(history.model) if history else next(of_clips, None)) is None:
        raise InputError(
            f"no signal of a stream called {wish.stream!r} is kept in {folder}: `streamdet watch` lists them"
        )
    selection = Selection(folder, path, history)
    for episode in alarms:
        selection.add_alarm(episode, wish.meaning == "fault")
    if wish.since is not None:
        selection.add_span(episodes, wish.since, math.inf if wish.until is None else wish.until)
    return selection
