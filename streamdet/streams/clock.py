"""Finding gaps and a wrong sample rate, from the `time` of a stream's messages."""

import functools
import math
import struct
from array import array
from typing import NamedTuple

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.signals import timing

_STEPS_KEPT = 64
_DRIFT = timing.RATE_TOLERANCE - 1
# A rate is measured over this many messages, and over this many times the longest step that is no gap.
_RATE_MESSAGES, _RATE_SPAN = 6, 16
_MOST_REGULAR_STEPS = 1024
_SAFE = 0.999  # keeps a step clear of a limit, where rounding would decide


@functools.lru_cache(maxsize=256)
def longest_step_after(usual: float, count: int) -> float:
    """Only a message's first sample has a time, so those behind it may have run a little slow or fast."""
    return max(timing.longest_regular_step(usual), _DRIFT * (count * usual))


class RegularSteps(NamedTuple):
    """Messages that can show neither a gap nor a wrong rate, and so may be given to the clock later."""

    shortest: float
    longest: float
    """Each comes this many seconds after the one before,"""
    before: float = math.inf
    """is stamped before this time,"""
    messages: int = _MOST_REGULAR_STEPS
    """and is one of the next so many."""


class StreamClock(msgspec.Struct, array_like=True, gc=False):
    """Follows a stream's time stamps. It is stored, so no field may move.

    `model_rate` is the rate that the samples should have, and `stated_rate` the one that a message gives.
    """

    stamp: float | None = None
    since_stamp: int = 0
    """The samples from the last stamped one on."""
    periods: bytearray = bytearray()
    counts: bytearray = bytearray()
    """Between each of the latest stamps and the next: the seconds a sample as float64, and the samples."""
    span: tuple[int, int, float] = (0, 0, 0.0)
    """The messages, samples and seconds from which the next rate will be measured."""
    wrong_rate: float | None = None
    """The rate that was last measured, if it clearly differs from the right one."""

    def interrupt(self) -> None:
        """Samples are missing here, so the next stamp says nothing about those before it."""
        self.stamp = None

    def advance(
        self, time: float, samples: int, model_rate: float | None, stated_rate: float | None, continues: bool
    ) -> bool:
        """Take a message of `samples` samples from `time` on. True if the time shows a gap before them."""
        stamp, count = self.stamp, self.since_stamp
        if time == stamp:  # A coarse clock gives several messages one stamp.
            self.since_stamp += samples
            return False
        self.stamp, self.since_stamp = time, samples
        if stated_rate or not model_rate:
            self.wrong_rate = None
        if stamp is None or continues:
            return False
        elapsed, rate = time - stamp, stated_rate or model_rate
        self._keep_periods(struct.pack("<d", elapsed / count), count)
        usual = 1 / rate if rate else self._usual_period()
        if usual <= 0:
            return True
        expected = count * usual
        limit = longest_step_after(usual, count)
        step = abs(elapsed - expected + usual)
        is_gap = step > limit and (
            step > timing.LONGEST_PACKET_SECONDS
            or step > timing.longest_packet_step(self._sample_steps(usual))
        )
        if model_rate and not stated_rate:
            # The sleep between two captures, or a clock being set, says nothing about the rate.
            is_jump = is_gap and not 0 < elapsed <= timing.PAUSE_STEPS * expected
            self._measure_rate(model_rate, count, expected if is_jump else elapsed, limit)
        return is_gap

    def regular_steps(
        self, count: int, model_rate: float | None, stated_rate: float | None
    ) -> RegularSteps | None:
        """What is regular for further messages like the last, of `count` samples each, if anything is."""
        rate = stated_rate or model_rate
        if self.stamp is None or self.since_stamp != count or not (rate or self.periods):
            return None
        if not rate:
            # Steps no shorter than this keep the median no shorter, and a longer median allows longer steps.
            least = self._usual_period() / 4
            if least <= 0 or count > 1:
                return None
            return RegularSteps(least, _SAFE * longest_step_after(least, 1))
        limit, middle = longest_step_after(1 / rate, count), (count - 1) / rate
        shortest, longest = max(0, middle - _SAFE * limit), middle + _SAFE * limit
        if stated_rate:
            return RegularSteps(shortest, longest)
        _, samples, seconds = self.span
        if count / rate >= limit and not (samples and timing.rates_differ(seconds, samples / rate)):
            # The rate of such long messages is measured every few. It is right while each step is.
            tolerance = _SAFE * timing.RATE_TOLERANCE
            return RegularSteps(
                max(shortest, count / rate / tolerance), min(longest, count / rate * tolerance)
            )
        # The message at which the rate is next measured must go the whole way.
        span = _SAFE * _RATE_SPAN * limit
        room = min(_MOST_REGULAR_STEPS, int((span * rate - samples) / count))
        return RegularSteps(shortest, longest, self.stamp + span - seconds, room) if room > 0 else None

    def advance_regularly(
        self, times: "array[float]", count: int, model_rate: float | None, stated_rate: float | None
    ) -> None:
        """Do as `advance` would for each of `times`, which are within the `regular_steps`."""
        assert self.stamp is not None
        stamps = np.array(array("d", [self.stamp]) + times)
        steps, self.stamp = stamps[1:] - stamps[:-1], times[-1]
        self._keep_periods(np.asarray(steps[-_STEPS_KEPT:] / count, "<f8").tobytes(), count)
        if stated_rate or not model_rate:
            return
        if count / model_rate >= (limit := longest_step_after(1 / model_rate, count)):
            for step in steps.tolist():
                self._measure_rate(model_rate, count, step, limit)
        else:
            messages, samples, seconds = self.span
            steps[0] += seconds
            self.span = messages + len(times), samples + count * len(times), float(steps.cumsum()[-1])

    def _keep_periods(self, periods: bytes, count: int) -> None:
        self.periods += periods
        self.counts += min(count, _STEPS_KEPT).to_bytes() * (len(periods) // 8)
        del self.periods[: -8 * _STEPS_KEPT], self.counts[:-_STEPS_KEPT]

    def period(self) -> float:
        """The seconds that a sample usually takes, by the stamps alone; 0 while they do not tell."""
        return max(0.0, self._usual_period()) if self.periods else 0.0

    def _usual_period(self) -> float:
        """The lower median."""
        return float(
            sorted(struct.unpack(f"<{len(self.counts)}d", self.periods))[(len(self.counts) - 1) // 2]
        )

    def _sample_steps(self, usual: float) -> Floats:
        """The latest steps from sample to sample, as a file would show them."""
        counts = np.array(self.counts, dtype=np.int64)
        between_messages = counts * (np.frombuffer(self.periods, "<f8") - usual) + usual
        return np.append(between_messages, np.full(int((counts - 1).sum()), usual))

    def _measure_rate(self, right: float, count: int, elapsed: float, limit: float) -> None:
        messages, samples, seconds = self.span
        self.span = messages, samples, seconds = messages + 1, samples + count, seconds + elapsed
        if messages < _RATE_MESSAGES or max(seconds, samples / right) < _RATE_SPAN * limit:
            return
        self.span = (0, 0, 0.0)
        # Dropped samples move only the mean period, and samples that come in packets only the median.
        is_wrong = timing.rates_differ(seconds / samples, 1 / right)
        is_wrong = is_wrong and timing.rates_differ(self._usual_period(), 1 / right)
        self.wrong_rate = (samples / seconds if seconds > 0 else math.inf) if is_wrong else None
