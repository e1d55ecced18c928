"""Feeding a recording to a detector, as the daemon would."""

from typing import Protocol

from streamdet.common.arrays import Floats
from streamdet.detection.detector import Decision, Detector
from streamdet.recordings.ranges import timed
from streamdet.recordings.types import Chunk


class Decides(Protocol):
    @property
    def needs_times(self) -> bool: ...

    def push(self, samples: Floats) -> list[Decision]: ...

    def gap(self) -> None: ...


def samples_for(detector: Decides, chunk: Chunk) -> Floats:
    return timed(chunk) if detector.needs_times else chunk.samples


def replay(detector: Decides, chunk: Chunk) -> list[Decision]:
    """The decisions of the windows that end in `chunk`."""
    if chunk.gap:
        detector.gap()
    return detector.push(samples_for(detector, chunk))


def replay_with_times(detector: Detector, chunk: Chunk) -> tuple[list[Decision], list[float | None]]:
    """The same, and the time of each window's last sample."""
    before = detector.position
    decisions = replay(detector, chunk)
    return decisions, chunk.times_at([decision.end - before - 1 for decision in decisions])
