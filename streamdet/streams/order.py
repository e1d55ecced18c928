"""Putting a stream's messages in order of their time. docs/late-data.md gives the rules as users see them.

A message that follows on the one before goes straight through. One that leaves a hole waits, for a bounded
time, for those that belong in it. One from before the present never reaches the stream's own windows.
"""

import enum
import math
from array import array
from typing import Literal

import msgspec
from msgspec.structs import replace

from streamdet.signals import timing
from streamdet.streams.clock import longest_step_after
from streamdet.streams.readings import Readings, is_reading
from streamdet.streams.repeats import RecentMessages, sum_of
from streamdet.streams.waiting import SET_BACK_SECONDS, Line, Older, Waiting
from streamdet.wire.codec import Message

LONGEST_WAIT = 30.0
# After so many holes in a row that nothing filled, a stream is taken to jitter or drop, and not to reorder.
_MOST_UNFILLED = 16
_WARY_SECONDS = 86_400  # for which `is_wary` lasts, in the stream's own time
_SAFE = 0.99  # keeps a step clear of a limit, where rounding would decide

Hurry = Literal["", "blocks", "sound", "all"]
"""Which are to wait no longer: none, those of several samples, all but one dated far ahead, or all."""


class _Step(enum.Flag):
    """How a message stands to those that the stream has taken. With no flag, it follows on them."""

    NEXT = 0
    OLDER = enum.auto()
    HOLE = enum.auto()
    """Others may yet come before it."""
    JUMP = enum.auto()
    """It would move the stream's clock far."""
    FIRST = enum.auto()
    """It is one reading, with no present before it."""

    @classmethod
    def of(cls, may_fill: bool, is_far: bool) -> "_Step":
        return cls(cls.HOLE.value * may_fill + cls.JUMP.value * is_far)


class Present(msgspec.Struct, array_like=True, gc=False):
    """How far a stream has got by the times of its messages."""

    time: float = -math.inf
    """The latest that it has taken."""
    samples: int = 0
    """Those that it has taken from `time` on."""
    size: int = 0
    """The samples of the last message."""
    arrived: float = 0.0
    """When the message of `time` arrived."""
    heard: float = 0.0
    """When any message last arrived that was not an older one."""
    has_overtaken: bool = False
    """It has gone on since the last of the messages that wait ahead of it came."""


class Order(msgspec.Struct, array_like=True, dict=True):
    """Its fields are stored, so none may move. What `configure` sets is not stored.

    A `period` is the seconds from one sample to the next, or 0 while that is not known.
    """

    present: Present = msgspec.field(default_factory=Present)
    recent: RecentMessages = msgspec.field(default_factory=RecentMessages)
    ahead: Line = msgspec.field(default_factory=Line)
    older: Older = msgspec.field(default_factory=Older)
    last: tuple[Literal["taken", "ahead", "older", "repeat"], float] = ("taken", -math.inf)
    """Where the last message went, and at what time it stands there."""
    unfilled: int = 0
    """The holes in a row that nothing filled."""
    wary_until: float = -math.inf
    shared_stamps: int = 0
    """Above 0 while several samples share each time stamp, so that equal ones need not be repeats."""

    def configure(self, wait: float | None, window: int, bursts: bool, readings: Readings | None) -> None:
        """`wait` is the rule's, in seconds. `readings` are the stream's, if it is under `hold`."""
        self._least_wait, self._longest_wait = (wait, wait) if wait else (timing.LATE_SECONDS, LONGEST_WAIT)
        self._window, self._bursts, self._readings = window, bursts, readings

    @property
    def is_waiting(self) -> bool:
        return bool(self.ahead.entries or self.older.line.entries)

    @property
    def is_settled(self) -> bool:
        """Nothing waits, and the last message was taken as it came."""
        return self.last[0] == "taken" and not self.is_waiting

    @property
    def is_wary(self) -> bool:
        """A slow tag that is late leaves no hole. After one has been, every sample waits for such tags."""
        return self.present.time < self.wary_until

    @property
    def waiting_samples(self) -> int:
        return self.ahead.samples + self.older.line.samples

    @property
    def _waits_for_holes(self) -> bool:
        return self.unfilled < _MOST_UNFILLED and not self._bursts

    def is_repeat(self, message: Message) -> bool:
        """Whether a message of this time and these values has come before."""
        assert message.samples is not None
        time, (place, last_time) = message.time, self.last
        if message.continues or time is None:
            return message.continues and place == "repeat"
        if self._readings and is_reading(message):
            # Within the open sample, a repeat only takes the place of its like.
            return time < self._readings.tick_start and self._readings.is_among(message, self.recent)
        if time > self.present.time and not (self.ahead.entries and time <= self.ahead.entries[-1].time):
            return False
        if time == last_time and self.shared_stamps and len(message.samples) == 1:
            return False
        return self.recent.has(time, _sum_of(message))

    def note_repeat(self) -> None:
        self.last = "repeat", self.last[1]

    def note_restart(self) -> None:
        """The sender has begun again, so its next message continues none."""
        self.last = "taken", self.last[1]

    def place(self, message: Message, now: float, period: float) -> bool:
        """True if the stream is to take `message` now. If not, it waits in `ahead` or `older`."""
        if message.time is None or message.continues:
            return self._place_follower(message, now)
        entry, is_held = Waiting(message.time, now, message), self._is_reading(message)
        if not is_held:
            self.recent.add(entry.time, _sum_of(message))
            # Whole seconds are a coarse clock for faster samples, even before two of them have shared one.
            is_coarse = 0 < period < 1 and entry.time % 1 == 0 and entry.time - self.last[1] == 1
            is_coarse |= entry.time == self.last[1]
            self.shared_stamps = 2 if is_coarse else max(0, self.shared_stamps - 1)
        line, step = self.ahead.entries, self._step(entry, period)
        # The readings of one sample may come in any order.
        latest = line[-1].time if line else -math.inf if is_held else self.present.time
        if step is _Step.OLDER or entry.time < latest:
            self._note_disorder(entry, step, period)
        if step is _Step.OLDER:
            self._place_older(entry)
            return False
        if not is_held or line or step or entry.time > self.present.time:
            self.older.pace_from = None
            self.present.heard = now
        if not (step or (line and line[0].time <= entry.time)):
            self.last = "taken", -math.inf if is_held else entry.time
            self.present.has_overtaken = bool(line)
            self._take(entry)
            return True
        self.last, self.present.has_overtaken = ("ahead", entry.time), False
        self.ahead.add(entry)
        return len(line) == 1 and self.next(now, period) is not None

    def _note_disorder(self, entry: Waiting, step: _Step, period: float) -> None:
        self.unfilled = 0
        was_nearly_in_time = step is _Step.OLDER and self.present.time - entry.time <= self._reach(period)
        if self._is_reading(entry.message) and (self.is_wary or was_nearly_in_time):
            self.wary_until = self.present.time + _WARY_SECONDS

    def _place_follower(self, message: Message, now: float) -> bool:
        """A message with no time to go by stays with the one before it."""
        place, time = self.last
        if place == "older" and message.continues:
            self.older.add(Waiting(time, now, message))
            return False
        self.present.heard = now
        if place == "ahead" and any(entry.time == time for entry in self.ahead.entries):
            self.ahead.add(Waiting(time, now, message))
            return False
        self.last = "taken", time
        self._take(Waiting(time, now, message))
        return True

    def _place_older(self, entry: Waiting) -> None:
        present, now = self.present, entry.arrived
        self.last = "older", entry.time
        self.older.add(entry)
        # A clock that was ahead of ours, and now agrees with it, has been put right.
        is_corrected = present.time - now > LONGEST_WAIT and abs(entry.time - now) < SET_BACK_SECONDS
        if self.older.keeps_pace(entry) or is_corrected:
            self.set_back()

    def set_back(self) -> None:
        """Make the older messages the stream's present, after a gap."""
        first, *others = self.older.line.pop_all()
        for entry in (replace(first, message=replace(first.message, gap=True)), *others):
            self.ahead.add(entry)
        self.older, self.present.time = Older(), -math.inf
        if self.last[0] == "older":
            self.last = "ahead", self.last[1]

    def _is_reading(self, message: Message) -> bool:
        return self._readings is not None and is_reading(message)

    def _reach(self, period: float) -> float:
        """The longest hole that may yet be filled, for messages that come `period` seconds apart."""
        return max(self._least_wait, timing.LATE_STEPS * period)

    def _step(self, entry: Waiting, period: float) -> _Step:
        message, present, count = entry.message, self.present, entry.shape[0]
        if message.time is None or message.continues:
            return _Step.NEXT
        if present.time == -math.inf:
            return _Step.FIRST if count == 1 else _Step.NEXT
        if self._readings and is_reading(message):
            return self._step_of_reading(entry.time, self._readings)
        if (elapsed := entry.time - present.time) < 0:
            # A small step back is jitter, as in a file, unless it is the end of a backlog.
            is_jitter = -elapsed <= (timing.longest_regular_step(period) or timing.LATE_SECONDS)
            goes_on = 0 <= entry.time - self.older.last_time <= timing.HOLE_STEPS * count * period
            return _Step.NEXT if is_jitter and not goes_on else _Step.OLDER
        hole = elapsed - present.samples * period
        if not period or hole <= (timing.HOLE_STEPS - 1) * min(count, present.size) * period:
            return _Step.NEXT
        may_fill = self._waits_for_holes and not message.gap and hole <= self._reach(count * period)
        if not may_fill and 1 < count >= self._window:
            return _Step.NEXT  # a capture, which needs no other to be judged
        return _Step.of(may_fill, is_far=hole + period > longest_step_after(period, present.samples))

    def _step_of_reading(self, time: float, readings: Readings) -> _Step:
        if time < readings.tick_start:
            return _Step.OLDER
        if time < readings.tick_end:
            return _Step.NEXT
        is_near = time - readings.tick_end <= self._reach(readings.hold.period)
        may_fill = is_near and self._expects_readings_before(time, readings)
        return _Step.of(may_fill, readings.is_far(time))

    def _expects_readings_before(self, time: float, readings: Readings) -> bool:
        return self.is_wary or (readings.lacks_readings_before(time) and self._waits_for_holes)

    def reading_is_next(self, time: float, readings: Readings) -> bool:
        """Whether a reading of a later tick than the open one is sure to be taken at once."""
        return not (self._expects_readings_before(time, readings) or readings.is_far(time))

    def longest_next_step(self, time: float, period: float) -> float | None:
        """After a message of `time` that was just taken, more like it are taken at once within this step."""
        present = self.present
        if time != present.time or present.samples != present.size:
            return None
        if not self._waits_for_holes:
            return _SAFE * ((present.size - 1) * period + longest_step_after(period, present.size))
        return _SAFE * timing.HOLE_STEPS * present.size * period

    def _take(self, entry: Waiting) -> None:
        present, time, count = self.present, entry.message.time, entry.shape[0]
        if time is not None and (time > present.time or entry.message.continues):
            present.time, present.arrived, present.samples = time, entry.arrived, 0
        if self._is_reading(entry.message):
            present.samples = 0
        present.samples, present.size = present.samples + count, count

    def take_regularly(self, times: "array[float]", count: int, arrived: float) -> None:
        """Do as `place` would for messages of `count` samples that each follow on the one before."""
        present = self.present
        present.time, present.samples, present.size = times[-1], count, count
        present.arrived = present.heard = arrived
        present.has_overtaken, self.last = False, ("taken", times[-1])
        self.shared_stamps = max(0, self.shared_stamps - len(times))
        self.older.pace_from = None

    def take_readings(self, latest: float, arrived: float) -> None:
        """The same for readings that were gathered, of which the `latest` has `arrived` then."""
        self.present.time, self.present.arrived, self.present.heard = latest, arrived, arrived
        self.older.pace_from = None

    def next(self, now: float, period: float, hurry: Hurry = "") -> Message | None:
        """The first waiting message, if its wait is over."""
        while line := self.ahead.entries:
            first = line[0]
            step, is_single = self._step(first, period), first.shape[0] == 1
            is_hurried = hurry in ("sound", "all") or (hurry == "blocks" and not is_single)
            is_due = is_hurried or self._is_due(now, period)
            if step is _Step.OLDER:
                self.older.add(self.ahead.pop_first())
            elif _Step.JUMP in step and is_single and not self._may_jump(now, period):
                if is_due and self.present.has_overtaken:
                    self.older.line.add(self.ahead.pop_first())
                elif hurry == "all":
                    break
                else:
                    return None
            elif not step or is_due or (_Step.HOLE not in step and self._fills_a_window(step, period)):
                self.unfilled += _Step.HOLE in step
                break
            else:
                return None
        else:
            return None
        self._take(entry := self.ahead.pop_first())
        return entry.message

    def _is_due(self, now: float, period: float) -> bool:
        """Whether the first in line has waited enough. A step of our own clock can only end a wait early."""
        line = self.ahead.entries
        # The last in line may be wrongly dated, and so says nothing of how far the stream has got.
        has_gone_on = len(line) > timing.LATE_STEPS and line[-2].time - line[0].time >= self._reach(period)
        is_quiet = abs(now - self.present.heard) >= self._least_wait
        # A message that is a window by itself is most likely a capture, after a sleep and not a hole.
        is_whole = 1 < line[0].shape[0] >= self._window
        is_old = abs(now - line[0].arrived) >= (self._least_wait if is_whole else self._longest_wait)
        return has_gone_on or is_quiet or is_old or self.ahead.is_overfull

    def _may_jump(self, now: float, period: float) -> bool:
        """Whether the first in line may move the clock far: as much time has passed, or others follow it."""
        present, (first, *others) = self.present, self.ahead.entries
        if first.time - present.time <= now - present.arrived + timing.LATE_SECONDS:
            return True
        later = next((entry.time - first.time for entry in others if entry.time > first.time), None)
        if later is None:
            return self.ahead.is_overfull and not present.has_overtaken
        return not present.has_overtaken or later <= timing.longest_regular_step(period)

    def _fills_a_window(self, step: _Step, period: float) -> bool:
        """Until a new stretch can give a decision, it costs nothing to wait for what belongs at its start."""
        line, enough = self.ahead.entries, min(self._window, timing.LATE_STEPS)
        if not self._is_reading(line[0].message):
            return self.ahead.samples >= self._window or len(line) > timing.LATE_STEPS
        return step is not _Step.FIRST or line[-1].time - line[0].time >= (enough - 1) * period

    def older_are_due(self, now: float) -> bool:
        """Whether to stop waiting for a sign that the older messages are those of a clock set back."""
        older = self.older
        if not older.line.entries:
            return False
        # Older samples are judged in stretches, so they gather. Older readings cannot be.
        has_present = self._readings is not None and self.last[0] != "older"
        is_quiet = abs(now - older.heard) >= timing.LATE_SECONDS
        return has_present or is_quiet or abs(now - older.since) >= LONGEST_WAIT or older.line.is_overfull

    def wait_anew(self, now: float) -> None:
        """The time for which the daemon was stopped gave no message a chance to come."""
        self.present.heard = self.older.heard = self.older.since = now
        for entry in self.ahead.entries:
            entry.arrived = now


def _sum_of(message: Message) -> int:
    assert message.samples is not None
    return sum_of(message.samples.tobytes())
