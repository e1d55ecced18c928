"""A short cut for messages that are just like the one before, as most are.

A sensor sends the same keys and shape each time, the next `seq`, and a `time` one step on. `Intake` has
admitted one such message, so it would admit these too. They are only compared with that one, and their
samples gathered until a decision is due. Any other message ends the fast path, and goes the whole way.
"""

import math
import struct
from array import array
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from streamdet.streams.clock import RegularSteps
from streamdet.streams.outcome import MessageOutcome
from streamdet.streams.stream import Stream
from streamdet.wire.codec import MessageError, Samples, WireFields, to_message

_MOST_READINGS = 4096  # for `hold`, where any number may fall on one sample
_TAG_BYTES, _BYTES_PER_NAME = 1 << 17, 200  # for the names that a stream's readings have come with


class Arrival(NamedTuple):
    unix: float
    monotonic: float


class FastPath:
    """Made by `open_fast_path`. Nothing else may use the stream until it is closed, with nothing gathered."""

    __slots__ = (
        "_before",
        "_bytes",
        "_channels",
        "_continues",
        "_dtype",
        "_gathered",
        "_in_order",
        "_last",
        "_longest",
        "_order",
        "_pack",
        "_rate",
        "_readings",
        "_room",
        "_run",
        "_seq",
        "_shape",
        "_shortest",
        "_stream",
        "_tag_bytes",
        "_tags",
        "_time",
        "_times",
        "_until",
        "_wire_dtype",
        "arrival",
        "count",
        "due",
        "samples_arrival",
    )

    def __init__(
        self, stream: Stream, like: WireFields, samples: Samples, steps: RegularSteps | None, until: float
    ) -> None:
        self._stream, self._last, self._until = stream, like, until
        self._run, self._rate, self._continues = like.run, like.rate, like.continues
        self._channels, self._in_order = like.channels, like.in_order
        self._seq = None if like.seq is None else like.seq + 1
        self._shape, self._dtype, self._bytes = samples.shape, samples.dtype, samples.nbytes
        self._wire_dtype = None if like.data is None else like.dtype
        self._time, self._times, self._gathered = like.time, array("d"), bytearray()
        self._shortest, self._longest, self._before, self._room = steps or (0.0, 0.0, 0.0, 0)
        self.count = len(samples)
        """The samples of each message; 0 for readings under `hold`, whose samples come when judged."""
        self._tags: dict[Any, tuple[tuple[int, int], ...]] | None = None
        """Under `hold`, what is used of each list of names that has come."""
        if stream.intake.is_reading(like, len(samples)):
            self._tags, self._tag_bytes, self.count = {}, 0, 0
        else:
            self._order = stream.intake.column_order(like)
            self._pack = struct.Struct(f"<{samples.shape[1]}d").pack
        self.arrival: Arrival | None = None
        self.samples_arrival: Arrival | None = None
        """Those of the last message that was taken and, under `hold`, of the last that moved the clock on."""
        self.due = 0
        """Call `judge` when a message has brought this to 0 or below."""
        self._plan()

    def take(self, fields: WireFields, arrival: Arrival) -> bool:
        """Take the message if it is as foreseen. If not, nothing has changed."""
        seq = fields.seq
        if (
            seq != self._seq
            or fields.run != self._run
            or fields.rate != self._rate
            or fields.continues is not self._continues
            or fields.gap
            or fields.probe
            or arrival[1] > self._until
            or (fields.first is not None and (seq is None or self._run is None or fields.first > seq))
        ):
            return False
        if self._tags is not None:
            if not self._take_reading(fields, arrival, self._tags):
                return False
        else:
            if fields.channels != self._channels or fields.in_order is not self._in_order:
                return False
            rows, data = fields.samples, fields.data
            if rows is None:
                if data is None or len(data) != self._bytes:
                    return False
                if fields.shape != self._shape or fields.dtype != self._wire_dtype or not fields.dtype:
                    return False
            elif data is not None or len(rows) != self.count or self._wire_dtype is not None:
                return False
            else:
                try:
                    data = self._pack(*rows[0]) if self.count == 1 else self._packed_rows(rows)
                except struct.error:  # another number of channels, or a null
                    return False
            time = fields.time
            if time is None or self._time is None:
                if time is not self._time:
                    return False
            elif (
                self._shortest < time - self._time < self._longest and time < self._before and self._room > 0
            ):
                self._time = time
                self._times.append(time)
                self._room -= 1
            else:
                return False
            self._gathered += data
            self.due -= self.count
        if seq is not None:
            self._seq = seq + 1
        self._last, self.arrival = fields, arrival
        return True

    def _packed_rows(self, rows: list[list[float | None]]) -> bytes:
        return b"".join(starmap(self._pack, rows))

    def _take_reading(
        self, fields: WireFields, arrival: Arrival, tags: dict[Any, tuple[tuple[int, int], ...]]
    ) -> bool:
        rows, names, readings = fields.samples, fields.channels, self._readings
        if not rows or len(rows) > 1 or not names or len(rows[0]) != len(names) or fields.data is not None:
            return False
        if (used := tags.get(names)) is None:
            self._tag_bytes += sum(map(len, names)) + _BYTES_PER_NAME * len(names)
            if self._tag_bytes > _TAG_BYTES:
                return False
            try:
                to_message(fields)
                used = tags[names] = readings.used(names)
            except MessageError:
                return False
        time = fields.time if fields.time is not None else self._stream.intake.time_of(fields, 0, arrival[0])
        values: Any = rows[0]
        if not self._shortest < time - readings.latest < self._longest or None in values:
            return False
        if readings.gather(used, values, time):
            self.samples_arrival = arrival
        self._room -= 1
        if time >= self._before or not self._room:
            self.due = 0
        return True

    def _plan(self) -> None:
        detector, readings = self._stream.detector, self._stream.intake.readings
        assert detector
        self.due = detector.due
        if self._tags is not None and readings:
            self._readings, silence = readings, readings.hold.longest_silence
            self._shortest, self._longest = -silence, silence
            self._before, self._room = readings.hold.quiet_until(self.due), _MOST_READINGS

    @property
    def has_gathered(self) -> bool:
        return bool(self._gathered) if self._tags is None else self._room < _MOST_READINGS

    def judge(self, now: float) -> tuple[Samples, MessageOutcome]:
        """Pass the gathered samples on to the stream. They are returned, in the order of its channels."""
        stream, outcome = self._stream, MessageOutcome("accepted")
        if self._tags is None:
            count = len(self._gathered) // self._bytes * self.count
            samples: Samples = np.ndarray((count, self._shape[1]), self._dtype, self._gathered)
            self._gathered = bytearray()
            if self._order:
                samples = samples[:, self._order]
            stream.judge(samples, self._last, now, outcome, count - self.count)
        else:
            ticks, outcome.unused = self._readings.complete()
            samples = ticks.samples if ticks else np.empty((0, stream.intake.channels))
            if ticks:
                stream.intake.note_ticks(ticks, self._rate)
                stream.judge(samples, self._last, now, outcome, times=ticks.times)
        self._plan()
        return samples, outcome

    def close(self) -> None:
        """Bring the stream's count of messages and its clock up to the last message that was taken."""
        intake = self._stream.intake
        if self._seq is not None:
            intake.sequencer.expected = self._seq
        if intake.clock and self._times:
            intake.clock.advance_regularly(self._times, self._rate, self.count)


def open_fast_path(stream: Stream, fields: WireFields, samples: Samples, until: float) -> FastPath | None:
    """A fast path for messages like `fields`, which `stream` has just accepted with no gap, or None.

    It takes those that arrive `until` a monotonic time.
    """
    intake, steps = stream.intake, None
    if not (stream.detector and stream.position and len(samples)) or intake.sequencer.gap_pending:
        return None
    if intake.clock and intake.clock.wrong_rate:
        return None
    if intake.is_reading(fields, len(samples)):
        if not intake.readings or intake.readings.hold.quiet_until(1) == -math.inf:
            return None
    elif intake.clock:
        if fields.time is None or fields.continues:
            return None
        if (steps := intake.clock.regular_steps(fields.rate, len(samples))) is None:
            return None
    return FastPath(stream, fields, samples, steps, until)
