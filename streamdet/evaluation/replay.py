"""Feeding a recording to a detector as the daemon would, and keeping what it decided."""

from collections.abc import Sequence
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.alarms import Alarm
from streamdet.arrays import Floats, Integers
from streamdet.decisions import DECISIONS
from streamdet.detector import Decision
from streamdet.recordings import Chunk

H0, H1, INVALID = range(3)


class Decides(Protocol):
    def push(self, samples: Floats) -> list[Decision]: ...

    def gap(self) -> None: ...


def replay(detector: Decides, chunk: Chunk) -> list[Decision]:
    """The decisions of the windows that end in `chunk`."""
    if chunk.gap:
        detector.gap()
    return detector.push(chunk.samples)


class Incident(msgspec.Struct, frozen=True):
    """An alarm from its raising to its clearing."""

    alarm: Alarm
    cleared: int | None


class Trace(msgspec.Struct, frozen=True):
    """One detector's decisions on one file, a value per window."""

    window: int
    ends: Integers
    statistics: Floats
    thresholds: Floats
    decisions: NDArray[np.int8]  # places in DECISIONS
    incidents: list[Incident]


class Tracer:
    """Replays chunks, and keeps the decisions as arrays: a day of them would not fit as objects."""

    def __init__(self, detector: Decides, window: int) -> None:
        self._detector = detector
        self._window = window
        self._rows = [np.empty((0, 4))]
        self._alarms: list[Alarm] = []

    def add(self, chunk: Chunk) -> list[Decision]:
        if made := replay(self._detector, chunk):
            rows = [(d.end, d.statistic, d.threshold, DECISIONS.index(d.decision)) for d in made]
            self._rows.append(np.array(rows))
            self._alarms += [alarm for decision in made for alarm in decision.alarms]
        return made

    def trace(self) -> Trace:
        ends, statistics, thresholds, decisions = np.concatenate(self._rows).T
        return Trace(
            self._window,
            ends.astype(np.int64),
            statistics,
            thresholds,
            decisions.astype(np.int8),
            _incidents(self._alarms),
        )


def _incidents(alarms: Sequence[Alarm]) -> list[Incident]:
    cleared = {(alarm.kind, alarm.raised_at): alarm.end for alarm in alarms if alarm.state == "cleared"}
    return [Incident(a, cleared.get((a.kind, a.raised_at))) for a in alarms if a.state == "raised"]
