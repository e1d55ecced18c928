"""Gathering the samples that a stream learns its own model from."""

import math

import msgspec
import numpy as np

from streamdet.signals.units import format_seconds
from streamdet.streams.cadence import LEAST_TIMEOUT
from streamdet.streams.records import Checkpoint, Excerpt
from streamdet.wire.codec import Samples

_MAX_VALUES = 1 << 23
_SHORT_STEP_SHARE = 0.01  # of a timed baseline: an outage of less does it no harm
_LONGEST_USUAL_PAUSE = 3  # times the shortest of the last three
_STORED = ("gathered", "misfits", "captures", "seconds", "last_time", "pauses")


class BaselineLength(msgspec.Struct, frozen=True):
    """Where a baseline ends before it has all the samples that it may."""

    captures: int | None = None
    seconds: float | None = None
    whole_captures: bool = False
    """When the seconds are up, it goes on to the end of the capture."""


class Baseline:
    """Takes a stream's first `needed` samples, and holds only those that storage has not been handed yet.

    Samples that are `timed` have their Unix times as a last column.
    """

    def __init__(self, stream: str, needed: int, length: BaselineLength, timed: bool = False) -> None:
        self._stream, self.needed, self._length, self._timed = stream, needed, length, timed
        self.gathered = self.captures = 0
        self.seconds, self.last_time = 0.0, 0.0
        """The time that it spans so far, less outages, and the Unix time of its last message."""
        self.pauses: tuple[float, ...] = ()
        """The last three steps between messages that were too long to count unquestioned."""
        self.misfits = 0
        """The samples that have come with other channels since the last one that was taken."""
        self._pieces: list[tuple[Excerpt, bytearray]] = []
        """Each piece, and the data that it is to have."""

    @property
    def complete(self) -> bool:
        return self.gathered >= self.needed

    @property
    def share(self) -> float:
        """How much of it has been gathered, from 0 to 1."""
        by_captures = self.captures / (self._length.captures or math.inf)
        by_time = self.seconds / (self._length.seconds or math.inf)
        return min(1.0, max(self.gathered / self.needed, by_captures, by_time))

    @property
    def extent(self) -> str:
        if self._length.captures:
            return f"{self._length.captures:,} captures"
        return format_seconds(self._length.seconds) if self._length.seconds else f"{self.needed:,} samples"

    def _ends_before(self, gap: bool) -> bool:
        length = self._length
        if length.captures:
            return gap and self.captures >= length.captures
        return self.seconds >= (length.seconds or math.inf) and (gap or not length.whole_captures)

    def _less_outage(self, step: float) -> float:
        """What a step between messages adds. A pause counts as far as it is usual, like a sensor's sleep."""
        if step <= min(LEAST_TIMEOUT, _SHORT_STEP_SHARE * (self._length.seconds or 0)):
            return step
        earlier, self.pauses = self.pauses, (*self.pauses[-2:], step)
        if len(earlier) < 2:
            return 0.0
        # The first two pauses are counted with the third, when it is known what is usual.
        due = self.pauses if len(earlier) == 2 else (step,)
        usual = min(self.pauses)
        return sum(min(pause, _LONGEST_USUAL_PAUSE * usual) for pause in due)

    def lacking_channels(self, samples: Samples) -> list[int]:
        """The channels with no value in `samples`, which keep the baseline from beginning with them."""
        return [] if self.gathered else np.flatnonzero(~np.isfinite(samples).any(axis=0)).tolist()

    def add(self, samples: Samples, gap: bool, time: float, names: tuple[str, ...]) -> int:
        """Take as many of `samples` as are still needed, and return how many that is."""
        self.misfits = 0
        if self.gathered and self.last_time:
            self.seconds += self._less_outage(max(0, time - self.last_time))
        self.last_time = time
        if self.gathered and self._ends_before(gap):
            self.needed = self.gathered
        channels = samples.shape[1]
        self.needed = min(self.needed, _MAX_VALUES // channels)
        samples = samples[: max(0, self.needed - self.gathered)]
        if not len(samples):
            return 0
        self.captures += gap or not self.gathered
        if gap or not self._pieces:
            piece = Excerpt(
                self._stream, self.gathered, channels, "<f8", b"", gap, names=names, timed=self._timed
            )
            self._pieces.append((piece, bytearray()))
        self._pieces[-1][1].extend(samples.astype("<f8").tobytes())
        self.gathered += len(samples)
        return len(samples)

    def hand_over(self) -> list[Excerpt]:
        """What has come since the last call."""
        pieces, self._pieces = self._pieces, []
        return [msgspec.structs.replace(piece, data=bytes(data)) for piece, data in pieces]

    def save_to(self, saved: Checkpoint) -> None:
        saved.baseline_complete = self.complete
        for name in _STORED:
            setattr(saved, f"baseline_{name}", getattr(self, name))

    def resume(self, saved: Checkpoint) -> None:
        for name in _STORED:
            setattr(self, name, getattr(saved, f"baseline_{name}"))
        if saved.baseline_complete:
            self.needed = self.gathered
