"""From an operator's alarms or span to the windows of a lesson.

Clips give samples, and so spectra. The history gives summaries of the rest, as far as the model can use them.
"""

import math
import secrets
from pathlib import Path

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.decisions import LATE, SEVERITIES
from streamdet.daemon.journal import Clip, read_alarm
from streamdet.daemon.lessons import past
from streamdet.daemon.lessons.examples import decisions_on
from streamdet.daemon.lessons.past import Episode
from streamdet.daemon.lessons.wishes import Wish
from streamdet.daemon.storage.lessons import Lesson, Material
from streamdet.engine.alarm_rule import DANGER, WARNING
from streamdet.errors import InputError
from streamdet.fitting.constants import LESSON_WINDOWS
from streamdet.model import Model, load
from streamdet.report.wording import is_teachable
from streamdet.signals import units
from streamdet.streams.records import Excerpt
from streamdet.streams.summaries import Block, row_type, thin_groups
from streamdet.wire.events import AlarmEvent

_MOST_VALUES = 1 << 20  # in the samples of one lesson
_LEAST_HEALTH = dict(zip(SEVERITIES, (0.0, WARNING, DANGER), strict=True))


class Gathered(msgspec.Struct, frozen=True):
    lesson: Lesson
    material: Material
    base: Model
    """The stream's model, before any lesson."""
    health: float
    """The worst that any of its windows showed."""
    history: Block | None
    """All that is stored of the stream's past windows."""


class _Selection:
    """The parts of one stream's clips and history that are chosen so far."""

    def __init__(self, model: Model, history: Block | None) -> None:
        self._model = model
        # A cycle may be of any length, and its last sample stands for it.
        self._window = 1 if model.cycles else model.window
        self._history = history if history and history.kind == model.summary_kind else None
        self._rows = self._history.rows() if self._history else np.empty(0, row_type(0))
        self._chosen, self._sampled = np.zeros((2, len(self._rows)), bool)
        self._stretches: list[Floats] = []
        self._events: list[AlarmEvent] = []

    def _add_clips(self, episode: Episode, clips: list[Clip], start: float, stop: float) -> None:
        """As far as they lie between these positions."""
        window, ends = self._window, self._rows["end"]
        self._events += [each for each in episode.raisings if start < each.end <= stop]
        for clip in filter(None, (each.as_taken_by(self._model) for each in clips)):
            first, last = int(max(start, clip.start)), int(min(stop, clip.start + len(clip.samples)))
            if self._model.cycles:  # Go back to where the cycle before ended.
                edges = [clip.start + each.end for each in decisions_on(clip.stretches(), self._model)]
                first = max((edge for edge in edges if edge <= first), default=clip.start)
            is_full = sum(each.size for each in self._stretches) >= _MOST_VALUES
            if is_full or last - first < window:
                continue
            stretches = clip.stretches(first - clip.start, last - clip.start)
            self._stretches += [each for each in stretches if len(each) >= window]
            self._sampled |= episode.holds(self._rows) & (first + window <= ends) & (ends <= last)
            start = last  # The clip of a later stage may lie within the first.

    def add_alarm(self, episode: Episode, clips: list[Clip], as_fault: bool) -> None:
        rows, shown, start = self._rows, episode.shown, -math.inf
        held = episode.holds(rows) & (shown.reason != LATE)
        # An unfamiliar window has no health.
        if (changed := held & ((rows["changed"] > 0) | (rows["health"] == 0))).any():
            held &= rows["end"] <= rows["end"][changed].max()  # The rest are the windows that cleared it.
        if as_fault and shown.worsened:
            # What went before, or was milder, may not have been the signal that the page shows.
            held &= (rows["end"] >= shown.end) & (rows["health"] >= _LEAST_HEALTH[shown.severity])
            start = shown.end - self._window
        self._add_clips(episode, clips, start, math.inf)
        self._chosen |= held

    def add_span(self, folder: Path, episodes: list[Episode], since: float, until: float) -> None:
        self._chosen = (since <= self._rows["time"]) & (self._rows["time"] <= until)
        for episode in (each for each in episodes if each.since <= until and since <= each.until):
            # A clip has no times, so the history must tell where the span cuts it.
            ends = self._rows["end"][self._chosen & episode.holds(self._rows)]
            if since <= episode.since and episode.until <= until:
                self._add_clips(
                    episode, episode.clips(folder), episode.shown.raised_at - self._window, math.inf
                )
            elif len(ends):
                self._add_clips(episode, episode.clips(folder), ends.min() - self._window, ends.max())

    def why_empty(self, wish: Wish) -> str:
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
        of_alarms = (_LEAST_HEALTH[each.severity] for each in self._events)
        return max([float(self._rows["health"][self._chosen].max(initial=0)), *of_alarms])

    def material(self, stream: str) -> Material:
        rows = self._rows[self._chosen & ~self._sampled]
        rows = rows[thin_groups(rows["changed"], LESSON_WINDOWS)]
        stretches = [
            Excerpt(
                stream, 0, each.shape[1], each.dtype.str, each.tobytes(), timed=bool(self._model.calendar)
            )
            for each in self._stretches
        ]
        return Material(stretches, self._history.with_rows(rows) if self._history and len(rows) else None)


def chosen_alarms(folder: Path, wish: Wish) -> list[Episode]:
    found = {events[0].id: Episode(events) for events in (read_alarm(folder, each) for each in wish.alarms)}
    for alarm in (each.shown for each in found.values() if not is_teachable(each.shown)):
        raise InputError(f"alarm {alarm.id} is about bad data ({alarm.reason}), which no model should learn")
    if len(streams := sorted({wish.stream, *(each.shown.stream for each in found.values())} - {""})) > 1:
        raise InputError(f"these are of different streams, {streams[0]} and {streams[1]}: take each in turn")
    return sorted(found.values(), key=lambda each: each.since)


def _model_path(folder: Path, stream: str, history: Block | None, episodes: list[Episode]) -> Path:
    if history:
        return Path(history.model)
    for episode in reversed(episodes):
        for clip in episode.clips(folder):
            return clip.model
    raise InputError(
        f"no signal of a stream called {stream!r} is kept in {folder}: `streamdet watch` lists them"
    )


def gather(folder: Path, wish: Wish, stream: str, alarms: list[Episode]) -> Gathered:
    """From the `alarms` of `wish`, or else from its span."""
    history, episodes = past.summaries(folder, stream), alarms or past.episodes(folder, stream)
    base = load(path := _model_path(folder, stream, history, episodes))
    selection = _Selection(base, history)
    for episode in alarms:
        selection.add_alarm(episode, episode.clips(folder), wish.meaning == "fault")
    if wish.since is not None:
        selection.add_span(folder, episodes, wish.since, math.inf if wish.until is None else wish.until)
    material = selection.material(stream)
    if not (material.stretches or material.past):
        raise InputError(selection.why_empty(wish))
    lesson = Lesson(
        id=secrets.token_hex(4),
        stream=stream,
        for_all=wish.for_all,
        model=base.fingerprint,
        path=str(path),
        name=wish.name,
        normal=wish.meaning == "normal",
        since=min(times := selection.times or [each.since for each in alarms]),
        until=max(times),
        alarms=len(alarms),
    )
    return Gathered(lesson, material, base, selection.health, history)
