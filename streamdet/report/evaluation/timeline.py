"""When each sample of a stream was taken, so that results can be given in the recording's own time."""

import bisect
import math
from array import array

import numpy as np

from streamdet.common.arrays import Integers
from streamdet.errors import InputError
from streamdet.recordings import Chunk
from streamdet.signals import units


class Timeline:
    """Keeps the times of the samples that results refer to, and interpolates between them.

    Without a time column it counts at `rate`. In a stream of `captures`, most of the time passes between the
    samples, so only dates can measure it.
    """

    def __init__(self, rate: float | None, captures: bool = False, zone: str | None = None) -> None:
        self.rate, self.captures, self.zone = rate, captures, zone
        self.total = 0  # samples
        self.gaps: list[int] = []  # the sample after each
        self._samples, self._times = array("d"), array("d")
        self._titles: list[tuple[int, str]] = []  # of the captures, each with its first sample

    def add(self, chunk: Chunk, exact: Integers) -> None:
        """Note the next chunk, with those of the stream's samples whose times must be `exact`."""
        position, last = self.total, len(chunk.samples) - 1
        self.total += len(chunk.samples)
        if chunk.gap:
            self.gaps.append(position)
        if self.captures and chunk.title:
            self._titles.append((position, chunk.title))
        if chunk.times is None:
            return
        rows = np.unique(np.clip(np.append(exact - position, [0, last]), 0, last))
        rows = rows[np.isfinite(chunk.times[rows])]
        if len(rows) and (units.is_date(chunk.times[rows[0]]) or not self.captures):
            self._samples.extend((rows + position).tolist())
            self._times.extend(chunk.times[rows].tolist())

    @property
    def stamped(self) -> bool:
        """Whether the file gives times."""
        return bool(self._times)

    @property
    def dated(self) -> bool:
        return self.stamped and units.is_date(self._times[0])

    def time(self, sample: int) -> float | None:
        """Unix time if the stream is dated, and else seconds."""
        if self._times:
            return float(np.interp(sample, self._samples, self._times))
        return sample / self.rate if self.rate and not self.captures else None

    def clock(self, sample: int) -> float:
        """The time of a sample if the stream is stamped, and else its number."""
        return (self.time(sample) or 0.0) if self.stamped else sample

    def on_clock(self, seconds: float) -> float:
        """A duration in the unit of `clock`."""
        if self.stamped:
            return seconds
        if self.captures or not self.rate:
            raise InputError("--lead needs the time of each sample: give --time or --rate, or dated captures")
        return seconds * self.rate

    def position(self, clock: float) -> int:
        """The first sample at or after a reading of `clock`, allowing for the rounding of Unix times."""
        return bisect.bisect_left(range(self.total), clock - 1e-6, key=self.clock)

    def elapsed(self, start: int, stop: int) -> float | None:
        """The seconds that the samples from `start` up to `stop` span, pauses included."""
        first, last = self.time(start), self.time(stop - 1)
        if first is None or last is None:
            return None
        if last < first:  # The clock was set back, or began again.
            return (stop - start) / self.rate if self.rate else None
        return round(last - first + (1 / self.rate if self.rate else 0), 6)

    def describe(self, sample: int) -> str:
        """A sample's place, as a person would look it up."""
        time = self.time(sample)
        if time is None and self._titles:
            return self._titles[bisect.bisect_right(self._titles, sample, key=lambda each: each[0]) - 1][1]
        if time is None or not math.isfinite(time):
            return f"sample {sample + 1:,}"
        return self.format(time)

    def format(self, time: float) -> str:
        return units.format_time(time, int((self.rate or 0) > 1 and not self.captures), self.zone)
