"""What one detector decided on one stream. It is kept as arrays: a day of objects would not fit."""

import math
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import Floats, Integers
from streamdet.common.decisions import DECISIONS, SEVERITIES
from streamdet.detection.alarms import Alarm
from streamdet.model import Model
from streamdet.recordings import Chunk
from streamdet.recordings.replay import replay, samples_for
from streamdet.report.evaluation.baseline import ZScore

H1, INVALID = DECISIONS.index("H1"), DECISIONS.index("invalid")
# The samples from `start` up to `stop` were judged. The decision on a cycle may `end` a little later.
# `decision` is a place in DECISIONS.
WINDOW = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("end", "i8"),
        ("decision", "i1"),
        ("statistic", "f8"),
        ("health", "f8"),
    ]
)
_MOST_SIGNALS = 10  # The worst alarms of a stream keep their signal, and among equals the first.


class Incident(msgspec.Struct, eq=False):
    """An alarm from its raising to its clearing."""

    number: int  # from 1
    raisings: list[Alarm]  # the first, and then each time that it got worse or had new findings
    cleared: int | None = None
    samples: Floats | None = None  # the signal that led up to its last raising, if that was kept
    # `judge` fills in these two.
    verdict: Literal["fault", "false", "sensor", "inputs", "unlabelled"] = "unlabelled"
    faults: list[int] = []  # the numbers, from 1, of the faults that it told of

    @property
    def first(self) -> Alarm:
        return self.raisings[0]

    @property
    def worst(self) -> Alarm:
        return self.raisings[-1]

    @property
    def severity(self) -> int:
        return SEVERITIES.index(self.worst.severity)

    def is_open_at(self, sample: int) -> bool:
        return self.first.end <= sample < (self.cleared or math.inf)


class Catch(msgspec.Struct, frozen=True):
    """The alarm that first told of a fault, and its delay. That of an early warning is negative, or 0."""

    incident: Incident
    samples: int
    seconds: float | None


class Trace:
    """Of the detector of `model`, or of the baseline that goes with it."""

    def __init__(self, model: Model, is_baseline: bool = False) -> None:
        self.model, baseline = model, ZScore(model) if is_baseline else None
        self.threshold = (baseline or model).threshold
        self.incidents: list[Incident] = []
        # `judge` fills in these two.
        self.truths: NDArray[np.object_] = np.empty(0, object)  # for each window, a Truth or "mixed"
        self.catches: list[Catch | None] = []  # for each fault; None for a miss
        self._detector = baseline or model.detector()
        self._windows = [np.empty(0, WINDOW)]
        self._open: dict[str, Incident] = {}
        self._with_signals: list[Incident] = []
        self._position = 0
        self._latest: Floats | None = None

    @property
    def windows(self) -> NDArray[np.void]:
        if len(self._windows) > 1:
            self._windows = [np.concatenate(self._windows)]
        return self._windows[0]

    def add(self, chunk: Chunk) -> Integers:
        """Replay `chunk`, and return the ends of the windows that it completes."""
        decisions, window, code = replay(self._detector, chunk), self.model.window, DECISIONS.index
        rows = [
            (*(d.cycle or (d.end - window, d.end)), d.end, code(d.decision), d.statistic, d.health)
            for d in decisions
        ]
        self._windows.append(np.array(rows, WINDOW))
        samples, length = samples_for(self._detector, chunk), 2 * self.model.longest
        if not chunk.gap and self._latest is not None:
            samples = np.concatenate([self._latest, samples])
        self._position += len(chunk.samples)
        self._latest = samples[-length:].copy()
        for alarm in (alarm for decision in decisions for alarm in decision.alarms):
            if alarm.state == "cleared":
                self._open.pop(alarm.kind).cleared = alarm.end
            else:
                self._raise(alarm, samples[: len(samples) - (self._position - alarm.end)][-length:])
        return self._windows[-1]["end"]

    def _raise(self, alarm: Alarm, signal: Floats) -> None:
        if alarm.kind not in self._open:
            self._open[alarm.kind] = Incident(len(self.incidents) + 1, [])
            self.incidents.append(self._open[alarm.kind])
        incident, kept = self._open[alarm.kind], self._with_signals
        if incident not in kept:
            kept.append(incident)
        incident.raisings.append(alarm)
        incident.samples = signal.copy()
        kept.sort(key=lambda each: -each.severity)
        if len(kept) > _MOST_SIGNALS:
            kept.pop().samples = None
