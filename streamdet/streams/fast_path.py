"""A short cut for messages that are just like the one before, as most are.

A sensor sends the same keys and shape each time, the next `seq`, and a `time` one step on. `Intake` has
admitted one such message, so it would admit these too. They are only compared with that one, and their
samples gathered until a decision is due. Any other message ends the fast path, and goes the whole way.
"""

import contextlib
import functools
import math
import struct
from array import array
from itertools import starmap

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.streams.cadence import Moment
from streamdet.streams.channels import Names
from streamdet.streams.clock import RegularSteps
from streamdet.streams.intake import Stamped
from streamdet.streams.outcome import Events
from streamdet.streams.readings import Readings, Used
from streamdet.streams.repeats import add_sums
from streamdet.streams.stream import Stream
from streamdet.wire.codec import Message, MessageError, Samples, WireFields, to_message

_MOST_READINGS = 4096  # for `hold`, where any number may fall on one sample
_TAG_BYTES, _BYTES_PER_NAME = 1 << 17, 200  # for the names that a stream's readings have come with
_row_format = functools.cache(lambda channels: struct.Struct(f"<{channels}d").pack)


class FastPath:
    """Made by `open_fast_path`. Nothing else may use the stream until it is closed."""

    def __init__(
        self, stream: Stream, like: Message, dtype: str | None, steps: RegularSteps | None, until: float
    ) -> None:
        samples, readings = like.samples, stream.intake.readings if stream.intake.is_reading(like) else None
        assert samples is not None
        assert stream.detector
        self._stream, self._until = stream, until
        self._run, self._rate, self._continues = like.run, like.rate, like.continues
        self._channels, self._in_order = like.channels, like.in_order
        self._seq = None if like.seq is None else like.seq + 1
        self._shape, self._dtype, self._bytes = samples.shape, samples.dtype, samples.nbytes
        self._wire_dtype = dtype
        self._time, self._times, self._gathered = like.time, array("d"), bytearray()
        self._sums = array("Q")
        self._shortest, self._longest, self._before, self._room = steps or (0.0, 0.0, 0.0, 0)
        self._columns = None if readings else stream.intake.column_order(like)
        self._pack = _row_format(samples.shape[1])
        self.tags = _Tags(stream, readings) if readings else None
        """Only for readings under `hold`."""
        self.count = 0 if readings else len(samples)
        """The samples that each message brings."""
        self.arrival: Moment | None = None
        """When the last message that it took arrived."""
        self.due = stream.detector.due
        """Call `judge` when a message has brought this to 0 or below."""

    def take(self, fields: WireFields, arrival: Moment) -> bool:
        """Take the message if it is as foreseen. If not, nothing has changed."""
        seq = fields.seq
        if (
            (self._seq is not None if seq is None else seq != self._seq)
            or (self._run is not None if fields.run is None else fields.run != self._run)
            or (self._rate is not None if fields.rate is None else fields.rate != self._rate)
            or fields.continues is not self._continues
            or fields.gap
            or fields.probe
            or arrival.monotonic > self._until
            or (fields.first is not None and (seq is None or self._run is None or fields.first > seq))
        ):
            return False
        if self.tags is not None:
            if not self.tags.take(fields, arrival):
                return False
            self.due = self.tags.room
        else:
            if fields.in_order is not self._in_order or (
                self._channels is not None if fields.channels is None else fields.channels != self._channels
            ):
                return False
            rows, data = fields.samples, fields.data
            if rows is None:
                if data is None or len(data) != self._bytes or fields.shape != self._shape:
                    return False
                if fields.dtype is None or fields.dtype != self._wire_dtype:
                    return False
            elif data is not None or len(rows) != self.count or self._wire_dtype is not None:
                return False
            else:
                pack = self._pack
                try:
                    data = pack(*rows[0]) if self.count == 1 else b"".join(starmap(pack, rows))
                except struct.error:  # another number of channels, or a null
                    return False
            time = fields.time
            if time is None or self._time is None:
                if time is not self._time:
                    return False
            elif self._shortest < time - self._time < self._longest and time < self._before:
                if len(self._times) >= self._room:
                    return False
                self._time = time
                self._times.append(time)
            else:
                return False
            self._gathered += data
            self.due -= self.count
        if seq is not None:
            self._seq = seq + 1
        self.arrival = arrival
        return True

    def take_rows(self, rows: Floats, times: Floats | None, arrival: Moment) -> int:
        """Take readings that differ from the last message only in their numbers, and return how many.

        It stops before one that `take` would refuse, or that would make a decision due.
        """
        count = min(len(rows), self.due - 1)
        is_alike = self._shape == (1, rows.shape[1]) and (times is None) == (self._time is None)
        if count < 1 or not is_alike or self._wire_dtype or self._seq is not None:
            return 0
        if times is not None and self._time is not None:
            times = times[: min(count, max(0, self._room - len(self._times)))]
            steps = times - np.concatenate(([self._time], times))[:-1]
            are_regular = (self._shortest < steps) & (steps < self._longest) & (times < self._before)
            if not (count := len(times) if are_regular.all() else int(are_regular.argmin())):
                return 0
            self._times.frombytes(times[:count].tobytes())
            self._time = self._times[-1]
        self._gathered += rows[:count].tobytes()
        self.due -= count
        self.arrival = arrival
        return count

    def judge(self, last: Stamped, now: float) -> tuple[Samples, Events]:
        """Judge what was gathered up to the `last` message. Returns the samples, in the stream's order."""
        stream = self._stream
        if self.tags is not None:
            return self.tags.judge(last, now)
        count = len(self._gathered) // self._bytes * self.count
        samples: Samples = np.ndarray((count, self._shape[1]), self._dtype, self._gathered)
        if self._times:
            add_sums(self._sums, self._gathered, self._bytes)
        self._gathered = bytearray()
        if self._columns:
            samples = samples[:, self._columns]
        times = None
        if count and stream.intake.needs_times:
            times = stream.intake.calendar_times(self._times[-(count // self.count) :], self.count)
        events = stream.judge(samples, last, now, count - self.count, times) if count else []
        if self.due <= 0 and stream.detector:
            self.due = stream.detector.due
        return samples, events

    def close(self, now: float) -> Samples:
        """Bring the stream up to date. Returns the samples that were left, which decide nothing."""
        intake = self._stream.intake
        if self._seq is not None:
            intake.sequencer.expected = self._seq
        samples, _ = self.judge(Message("", None, rate=self._rate), now)
        if self._times and intake.clock and intake.order and self.arrival:
            intake.clock.advance_regularly(self._times, self.count, intake.rate, self._rate)
            intake.order.take_regularly(self._times, self.count, self.arrival.now)
            intake.order.recent.extend(np.frombuffer(self._times), np.frombuffer(self._sums, np.uint64))
        elif self.tags and self.tags.moved and intake.order:
            intake.order.take_readings(self.tags.readings.latest, self.tags.moved.now)
        return samples


class _Tags:
    """The part of a fast path that takes readings under `hold`, whichever channels each of them brings."""

    def __init__(self, stream: Stream, readings: Readings) -> None:
        self._stream, self.readings, self._order = stream, readings, stream.intake.order
        self._silence = readings.hold.longest_silence
        self._used: dict[Names, Used] = {}
        self._name_bytes = 0
        self.moved: Moment | None = None
        """When the last reading arrived that was later than all before."""
        self._begin_window()

    def _begin_window(self) -> None:
        assert self._stream.detector
        self._before = self.readings.hold.quiet_until(self._stream.detector.due)
        self.room = _MOST_READINGS
        """How many more may be gathered; none once a decision may be due."""

    def take(self, fields: WireFields, arrival: Moment) -> bool:
        rows, names = fields.samples, fields.channels
        readings, order = self.readings, self._order
        if not rows or len(rows) > 1 or not names or len(rows[0]) != len(names) or fields.data is not None:
            return False
        if (used := self._used.get(names)) is None and (used := self._learn(fields, names)) is None:
            return False
        if ((time := fields.time) is None) is not (order is None):
            return False
        if time is None:
            time = self._stream.intake.time_of(fields, 0, arrival.now)
        if time >= readings.tick_end:
            if time - readings.latest >= self._silence:
                return False
            may_wait = time >= readings.next_end or readings.regular != readings.reported
            if may_wait and order and not order.reading_is_next(time, readings):
                return False
        elif time < readings.latest and (time < readings.tick_start or used[1] & readings.reported):
            return False
        try:
            if readings.gather(used, rows[0], time):  # type: ignore[arg-type]
                self.moved = arrival
        except TypeError:  # a null
            return False
        self.room = self.room - 1 if time < self._before else 0
        return True

    def _learn(self, fields: WireFields, names: Names) -> Used | None:
        self._name_bytes += sum(map(len, names)) + _BYTES_PER_NAME * len(names)
        if self._name_bytes <= _TAG_BYTES:
            with contextlib.suppress(MessageError):
                to_message(fields)
                self._used[names] = self.readings.used(names)
        return self._used.get(names)

    def judge(self, last: Stamped, now: float) -> tuple[Samples, Events]:
        stream, events = self._stream, []
        if ticks := self.readings.complete(self._order.recent if self._order else None):
            stream.intake.follow_clock(last, len(ticks.samples), ticks)
            events = stream.judge(ticks.samples, last, now, times=ticks.times)
        self._begin_window()
        return ticks.samples if ticks else np.empty((0, stream.intake.channels)), events


def open_fast_path(stream: Stream, like: Message, dtype: str | None, until: float) -> FastPath | None:
    """A fast path for messages `like` the one that `stream` has just accepted with no gap, or None.

    It takes those that arrive `until` a monotonic time. `dtype` is that of their `data`, if they have any.
    """
    intake, steps = stream.intake, None
    clock, order, readings = intake.clock, intake.order, intake.readings
    count = 0 if like.samples is None else len(like.samples)
    if not (stream.detector and count and intake.sequencer.is_settled):
        return None
    if (order and not order.is_settled) or (clock and clock.wrong_rate):
        return None
    if readings and intake.is_reading(like):
        if readings.hold.quiet_until(1) == -math.inf:  # Its next sample follows a gap.
            return None
        if order and (like.time is None or order.is_wary or order.present.time != readings.latest):
            return None
    elif clock or order or intake.needs_times:
        if like.time is None or like.continues or not (clock and order):
            return None
        steps = clock.regular_steps(count, intake.rate, like.rate)
        if steps is None or (longest := order.longest_next_step(like.time, intake.period(like.rate))) is None:
            return None
        steps = steps._replace(longest=min(steps.longest, longest))
    return FastPath(stream, like, dtype, steps, until)
