"""What a detector decided on a recording, kept compactly."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import Floats, Integers
from streamdet.common.decisions import DECISIONS, SEVERITIES
from streamdet.detection.alarms import Alarm
from streamdet.detection.detector import Decision
from streamdet.recordings import Chunk
from streamdet.recordings.replay import Decides, replay, samples_for

H0, H1, INVALID = range(3)
MOST_SIGNALS = 10
"""How many alarms of a stream keep their signal: the worst, and among equals the first."""


class Incident(msgspec.Struct, frozen=True):
    """An alarm from its raising to its clearing."""

    alarm: Alarm
    cleared: int | None
    worsenings: tuple[Alarm, ...] = ()
    samples: Floats | None = None
    """The signal that led up to its worst event, if that was kept."""

    @property
    def worst(self) -> Alarm:
        return self.worsenings[-1] if self.worsenings else self.alarm

    @property
    def channels(self) -> list[str]:
        """Those that it ever named, beginning with those of its worst event."""
        alarms = self.worst, self.alarm, *self.worsenings
        named = ([*(finding.channel for finding in each.findings), *each.channels] for each in alarms)
        return list(dict.fromkeys(name for names in named for name in names))


class Trace(msgspec.Struct, frozen=True):
    """One detector's decisions on one file, a value per window."""

    window: int
    ends: Integers
    statistics: Floats
    thresholds: Floats
    decisions: NDArray[np.int8]  # places in DECISIONS
    incidents: list[Incident]
    healths: Floats
    cycles: Integers | None = None
    """Where each one starts and stops, if they are cycles. `window` is then their usual length."""

    @property
    def spans(self) -> tuple[Integers, Integers]:
        """Where the samples of each decision start and stop."""
        return (
            (self.ends - self.window, self.ends)
            if self.cycles is None
            else (self.cycles[:, 0], self.cycles[:, 1])
        )

    def start_of(self, end: int) -> int:
        return (
            end - self.window if self.cycles is None else int(self.cycles[np.searchsorted(self.ends, end), 0])
        )


class Tracer:
    """Replays chunks, and keeps the decisions as arrays: a day of them would not fit as objects."""

    def __init__(self, detector: Decides, window: int, longest: int) -> None:
        self._detector = detector
        self._window, self._longest = window, longest
        self._cycles: list[tuple[int, int]] = []
        self._rows = [np.empty((0, 5))]
        self._alarms: list[Alarm] = []
        self._position = 0
        self._latest: Floats | None = None
        self._signals: dict[tuple[str, int], tuple[int, Floats]] = {}

    def add(self, chunk: Chunk) -> list[Decision]:
        if made := replay(self._detector, chunk):
            rows = [(d.end, d.statistic, d.threshold, DECISIONS.index(d.decision), d.health) for d in made]
            self._rows.append(np.array(rows))
            self._cycles += [decision.cycle for decision in made if decision.cycle]
            self._alarms += [alarm for decision in made for alarm in decision.alarms]
        self._keep_signals(chunk, [alarm for d in made for alarm in d.alarms if alarm.state == "raised"])
        return made

    def _keep_signals(self, chunk: Chunk, alarms: list[Alarm]) -> None:
        before, length = self._latest, 2 * self._longest
        samples = samples_for(self._detector, chunk)
        samples = samples if chunk.gap or before is None else np.concatenate([before, samples])
        self._position += len(chunk.samples)
        self._latest = samples[-length:]
        for alarm in alarms:
            signal = samples[: len(samples) - (self._position - alarm.end)][-length:].copy()
            self._signals[alarm.kind, alarm.raised_at] = SEVERITIES.index(alarm.severity), signal
            self._signals = dict(sorted(self._signals.items(), key=lambda item: -item[1][0])[:MOST_SIGNALS])

    def trace(self) -> Trace:
        ends, statistics, thresholds, decisions, healths = np.concatenate(self._rows).T
        return Trace(
            self._window,
            ends.astype(np.int64),
            statistics,
            thresholds,
            decisions.astype(np.int8),
            _incidents(self._alarms, {key: signal for key, (_, signal) in self._signals.items()}),
            healths,
            np.array(self._cycles) if self._cycles else None,
        )


def _incidents(alarms: Sequence[Alarm], signals: Mapping[tuple[str, int], Floats]) -> list[Incident]:
    cleared: dict[tuple[str, int], int] = {
        (alarm.kind, alarm.raised_at): alarm.end for alarm in alarms if alarm.state == "cleared"
    }
    raised: dict[tuple[str, int], list[Alarm]] = {}
    for alarm in alarms:
        if alarm.state == "raised":
            raised.setdefault((alarm.kind, alarm.raised_at), []).append(alarm)
    return [
        Incident(first, cleared.get(key), tuple(worse), signals.get(key))
        for key, (first, *worse) in raised.items()
    ]
