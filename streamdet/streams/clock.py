"""Finding gaps and a wrong sample rate, from the `time` of a stream's messages."""

import functools
import math
from array import array
from typing import NamedTuple

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.signals import timing
from streamdet.streams.records import ClockSnapshot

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
    before: float
    """is stamped before this time,"""
    messages: int
    """and is one of the next so many."""


class StreamClock:
    """Follows a stream's time stamps. `rate` is the one that its samples should have, if that is known."""

    __slots__ = (
        "_counts",
        "_periods",
        "_rate",
        "_span",
        "_stamp",
        "since_stamp",
        "wrong_rate",
    )

    def __init__(self, rate: float | None) -> None:
        self._rate = rate
        self._stamp: float | None = None
        self.since_stamp = 0
        """The samples from the last stamped one on."""
        self._periods, self._counts = array("d"), array("I")
        """Between each of the latest stamps and the next: the seconds a sample, and the samples."""
        self._span = (0, 0, 0.0)
        """The messages, samples and seconds from which the next rate will be measured."""
        self.wrong_rate: float | None = None
        """The rate that was last measured, if it clearly differs from the right one."""

    def interrupt(self) -> None:
        """Samples are missing here, so the next stamp says nothing about those before it."""
        self._stamp = None

    def advance(self, time: float, samples: int, stated_rate: float | None, continues: bool) -> bool:
        """Take a message of `samples` samples from `time` on. True if the time shows a gap before them."""
        stamp, count = self._stamp, self.since_stamp
        if time == stamp:  # A coarse clock gives several messages one stamp.
            self.since_stamp += samples
            return False
        self._stamp, self.since_stamp = time, samples
        if stated_rate or not self._rate:
            self.wrong_rate = None
        if stamp is None or continues:
            return False
        elapsed, rate = time - stamp, stated_rate or self._rate
        self._keep_periods([elapsed / count], count)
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
        if self._rate and not stated_rate:
            # The sleep between two captures, or a clock being set, says nothing about the rate.
            is_jump = is_gap and not 0 < elapsed <= timing.PAUSE_STEPS * expected
            self._measure_rate(self._rate, count, expected if is_jump else elapsed, limit)
        return is_gap

    def regular_steps(self, stated_rate: float | None, count: int) -> RegularSteps | None:
        """What is regular for further messages like the last, of `count` samples each, if anything is."""
        rate = stated_rate or self._rate
        if self._stamp is None or self.since_stamp != count or not (rate or self._periods):
            return None
        if not rate:
            # Steps no shorter than this keep the median no shorter, and a longer median allows longer steps.
            least = self._usual_period() / 4
            if least <= 0 or count > 1:
                return None
            return RegularSteps(least, _SAFE * longest_step_after(least, 1), math.inf, _MOST_REGULAR_STEPS)
        limit, middle = longest_step_after(1 / rate, count), (count - 1) / rate
        before, room = math.inf, _MOST_REGULAR_STEPS
        if self._rate and not stated_rate:
            _, samples, seconds = self._span
            span = _SAFE * _RATE_SPAN * limit
            before, room = self._stamp + span - seconds, min(room, int((span * rate - samples) / count))
        return RegularSteps(max(0, middle - _SAFE * limit), middle + _SAFE * limit, before, room)

    def advance_regularly(self, times: "array[float]", stated_rate: float | None, count: int) -> None:
        """Do as `advance` would for each of `times`, which are within the `regular_steps`."""
        assert self._stamp is not None
        stamps = np.array(array("d", [self._stamp]) + times)
        steps = stamps[1:] - stamps[:-1]
        self._keep_periods((steps[-_STEPS_KEPT:] / count).tolist(), count)
        self._stamp = times[-1]
        if self._rate and not stated_rate:
            messages, samples, seconds = self._span
            steps[0] += seconds
            self._span = messages + len(times), samples + count * len(times), float(steps.cumsum()[-1])

    def _keep_periods(self, periods: list[float], count: int) -> None:
        self._periods.fromlist(periods)
        self._counts.fromlist([count if count < _STEPS_KEPT else _STEPS_KEPT] * len(periods))
        del self._periods[:-_STEPS_KEPT], self._counts[:-_STEPS_KEPT]

    def period(self) -> float:
        """The seconds that a sample usually takes, by the stamps alone; 0 while they do not tell."""
        return max(0.0, self._usual_period()) if self._periods else 0.0

    def _usual_period(self) -> float:
        """The lower median."""
        return sorted(self._periods)[(len(self._periods) - 1) // 2]

    def _sample_steps(self, usual: float) -> Floats:
        """The latest steps from sample to sample, as a file would show them."""
        counts = np.array(self._counts, dtype=np.int64)
        between_messages = counts * (np.array(self._periods) - usual) + usual
        return np.append(between_messages, np.full(int((counts - 1).sum()), usual))

    def _measure_rate(self, right: float, count: int, elapsed: float, limit: float) -> None:
        messages, samples, seconds = self._span
        self._span = messages, samples, seconds = messages + 1, samples + count, seconds + elapsed
        if messages < _RATE_MESSAGES or max(seconds, samples / right) < _RATE_SPAN * limit:
            return
        self._span = (0, 0, 0.0)
        # Dropped samples move only the mean period, and samples that come in packets only the median.
        periods = (seconds / samples, self._usual_period())
        is_wrong = all(timing.rates_differ(period, 1 / right) for period in periods)
        self.wrong_rate = (samples / seconds if seconds > 0 else math.inf) if is_wrong else None

    def snapshot(self) -> ClockSnapshot:
        periods, counts = np.asarray(self._periods, "<f8").tobytes(), bytes(self._counts.tolist())
        return ClockSnapshot(self._stamp, self.since_stamp, periods, counts, self._span, self.wrong_rate)

    def restore(self, saved: ClockSnapshot) -> None:
        self._stamp, self.since_stamp = saved.stamp, saved.since_stamp
        self._periods = array("d", np.frombuffer(saved.periods, "<f8").tolist())
        self._counts = array("I", list(saved.counts))
        self._span, self.wrong_rate = saved.span, saved.wrong_rate
