"""What a stream takes: messages in their order, with its channels and at its rate. It finds the gaps."""

import math

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from streamdet.common.arrays import Floats
from streamdet.signals.hold import Ticks
from streamdet.signals.plant_clock import NEEDS_TIMES, period_of
from streamdet.signals.timing import rates_differ
from streamdet.signals.units import is_date
from streamdet.streams.channels import Names, column_order
from streamdet.streams.clock import StreamClock
from streamdet.streams.order import Hurry, Order
from streamdet.streams.outcome import MessageOutcome
from streamdet.streams.readings import Readings, check_hold, is_reading
from streamdet.streams.records import OrderSnapshot, Present, StreamSnapshot
from streamdet.streams.sequencing import Sequencer
from streamdet.wire.codec import Message, MessageError, Samples, WireFields

Stamped = Message | WireFields
"""A message, as far as its times and numbers are concerned."""
Admitted = tuple[MessageOutcome, Floats | None]
"""What becomes of a message, and the times of its samples if they were made of readings or are needed."""
_PART_OF_A_CYCLE = (
    "each message must be one whole cycle: fit the model with a trigger, or else send with `whole=True`, "
    "or give `streamdet send` the --model"
)


class Intake:
    """`channels` and `names` are 0 and empty while they are not known, and a model makes them `fixed`.

    With `hold`, in seconds, it makes samples of readings that each bring some of the channels. With `bursts`,
    a message begins a new capture unless it continues one, or its time can tell. With `whole_cycles`, each
    is one cycle. `wait` is the rule's wait for late messages, of which 0 takes all as they come, and
    `window` a first decision's samples.
    """

    __slots__ = (
        "_bursts",
        "_fixed",
        "_max_samples",
        "_wait",
        "_whole_cycles",
        "_window",
        "channels",
        "clock",
        "hold",
        "names",
        "needs_times",
        "order",
        "rate",
        "readings",
        "sequencer",
    )

    def __init__(
        self,
        rate: float | None,
        channels: int,
        names: Names,
        *,
        fixed: bool,
        max_samples: float,
        hold: float | None,
        bursts: bool,
        wait: float | None,
        window: int,
        needs_times: bool,
        whole_cycles: bool,
    ) -> None:
        self.needs_times = needs_times
        """There is a calendar, and then the rate is known too."""
        self.rate, self.channels, self.names, self.hold = rate, channels, names, hold
        self._fixed, self._max_samples, self._bursts = fixed, max_samples, bursts or whole_cycles
        self._whole_cycles = whole_cycles
        self.sequencer = Sequencer()
        self.readings = Readings(hold, rate, names) if hold and rate and names else None
        self.clock: StreamClock | None = None
        self._wait, self._window = wait, window
        self.order: Order | None = None
        """Only once a message has had a time."""

    @property
    def is_waiting(self) -> bool:
        return self.order is not None and self.order.is_waiting

    @property
    def longest_delay(self) -> float:
        """How long the rule lets samples take: tags that report on change may all rest for their `hold`."""
        return (self.hold or 0) + (self._wait or 0)

    def period(self, stated_rate: float | None = None) -> float:
        """The seconds from one sample to the next; 0 while that is not known."""
        rate = stated_rate or self.rate
        return 1 / rate if rate else self.clock.period() if self.clock else 0.0

    def admit(self, message: Message, now: float, has_samples: bool) -> Admitted:
        """`has_samples` is said of the stream so far. A gap stays pending in the sequencer."""
        samples, sequencer = message.samples, self.sequencer
        error = None if samples is None else self.misfit(message, samples)
        # A sender that resends would offer a refused message for ever, so there it uses up its `seq`.
        if error and message.first is None:
            return MessageOutcome("refused", error=error), None
        if (
            self.order
            and message.time is None
            and samples is not None
            and self.is_reading(message, len(samples))
        ):
            message = replace(message, time=self.time_of(message, 0, now))  # to stand in line with the others
        order = None if error else self._order_for(message)
        if order and message.run != sequencer.run:
            order.start_afresh()
        is_repeat = order is not None and order.is_repeat(message)
        # Without a run, the sequencer would take the repeat of a `seq` for a sender that began again.
        is_known = is_repeat and message.run is None and (message.seq or 0) < (sequencer.expected or math.inf)
        outcome = MessageOutcome("duplicate") if is_known else sequencer.place(message, has_samples)
        if samples is None or not (outcome.disposition == "accepted" or is_known):
            return outcome, None
        if order and is_repeat:
            order.note_repeat()
            outcome.disposition = "duplicate"
        elif order and not order.place(message, now, self.period(message.rate)):
            outcome.arranged = replace(message, samples=samples[:0])
        else:
            return self._take(message, now, has_samples, outcome, error)
        sequencer.gap_pending |= outcome.gap
        outcome.gap = False
        return outcome, None

    def _order_for(self, message: Message) -> Order | None:
        """None for a message that has no place in time: it has no samples, or none of the stream's tags."""
        if message.samples is None or not len(message.samples):
            return None
        readings = self.readings if self.readings and self.readings.is_reading(message) else None
        if readings and (message.time is None or not readings.bits(message.channels)):
            return None
        if self.order is None and message.time is not None and self._wait != 0:
            self.order = self._new_order(OrderSnapshot())
        return self.order

    def _new_order(self, saved: OrderSnapshot) -> Order:
        return Order(self._wait, self._window, self._bursts, self.readings, saved)

    def release(self, now: float, has_samples: bool, hurry: Hurry) -> tuple[Message, Admitted] | None:
        """The next message whose wait is over, and what becomes of it."""
        assert self.order
        if not (line := self.order.ahead.entries):
            return None
        if (message := self.order.next(now, self.period(line[0].message.rate), hurry)) is None:
            return None
        assert message.samples is not None
        error = self.misfit(message, message.samples)  # The stream may have got another model meanwhile.
        outcome, times = self._take(message, now, has_samples, MessageOutcome("accepted"), error)
        outcome.waited = True
        return message, (outcome, times)

    def _take(
        self,
        message: Message,
        now: float,
        has_samples: bool,
        outcome: MessageOutcome,
        error: MessageError | None,
    ) -> Admitted:
        samples, sequencer, ticks = message.samples, self.sequencer, None
        assert samples is not None
        if sequencer.missing and (lost := self._newly_lost(message)):
            outcome.lost, outcome.gap = outcome.lost + lost, True
        if message.channels is not None and len(samples) and not error:
            if self.is_reading(message, len(samples)):
                message, ticks = self._held(message, samples, now, outcome)
            else:
                message = self._in_order(message, samples)
            outcome.arranged, samples = message, message.samples
            assert samples is not None
        follows_gap = outcome.gap or message.gap
        if self._whole_cycles:
            if message.continues and has_samples and not follows_gap:
                error = error or MessageError("fields", _PART_OF_A_CYCLE)
            follows_gap = True
        elif self._bursts and not message.continues:
            follows_gap |= message.time is None or not (self.rate or message.rate)
        if self.clock and (follows_gap or error):
            self.clock.interrupt()
            if outcome.restart:
                self.clock = None
        if len(samples) and not error:
            if ticks:
                self.note_ticks(ticks, message.rate)
            else:
                follows_gap |= self._shows_gap(message, len(samples))
            if message.time is not None and self.clock and self.clock.wrong_rate:
                error = self._rate_error(self.clock.wrong_rate)
        if follows_gap or error:
            sequencer.gap_pending = True
        if error:
            return MessageOutcome("refused", lost=outcome.lost, restart=outcome.restart, error=error), None
        outcome.gap = sequencer.gap_pending and has_samples and len(samples) > 0
        if self.needs_times and not ticks and message.time is not None:
            return outcome, self.times_of(message.time, len(samples))
        return outcome, ticks.times if ticks else None

    def _newly_lost(self, message: Message) -> int:
        """The readings of one sample may come in any order, so only the next sample shows one to be lost."""
        if not (self.readings and self.readings.is_reading(message)):
            return self.sequencer.newly_lost(message)
        begins_sample = (message.time or math.inf) >= self.readings.tick_end
        is_used = self.readings.bits(message.channels)
        return self.sequencer.newly_lost(message, len(self.names) - 1) if begins_sample and is_used else 0

    def time_of(self, message: Stamped, index: int, now: float) -> float:
        """When the sample at `index` in `message` was taken, as nearly as is known."""
        if message.time is None:
            return now if message.sent is None else message.sent
        return message.time + index / self.rate if self.rate else message.time

    def times_of(self, stamps: ArrayLike, count: int) -> Floats:
        """The time of each sample, in messages of `count` samples that have these stamps."""
        assert self.rate
        return np.ravel(np.add.outer(stamps, period_of(self.rate) * np.arange(count)))

    def is_reading(self, message: Stamped, count: int) -> bool:
        """Whether a message of `count` samples is one for `hold`."""
        return self.hold is not None and is_reading(message, count)

    def has_other_channels(self, message: Message) -> bool:
        """Whether `message` would be refused for its channels."""
        error = None if message.samples is None else self.misfit(message, message.samples)
        return error is not None and error.reason == "channels"

    def column_order(self, message: Stamped) -> tuple[int, ...] | None:
        """The columns of `message` that are the stream's channels, or None to take them as they are."""
        if message.channels is None or not (self._fixed or self.names):
            return None
        return column_order(message.channels, message.in_order, self.names)

    def note_ticks(self, ticks: Ticks, stated_rate: float | None) -> None:
        """Samples that were made of readings have no gaps of time, but later messages follow the last."""
        self.clock = self.clock or StreamClock(self.rate)
        self.clock.advance(float(ticks.times[-1]), 1, stated_rate, continues=True)

    def _shows_gap(self, message: Message, count: int) -> bool:
        if message.time is not None:
            self.clock = self.clock or StreamClock(self.rate)
            return self.clock.advance(message.time, count, message.rate, message.continues)
        if self.clock:
            self.clock.since_stamp += count
        return False

    def misfit(self, message: Message, samples: Samples) -> MessageError | None:
        """Why the stream cannot take `message`, if it cannot."""
        count, channels = samples.shape
        is_dated = self.is_reading(message, count) if message.time is None else is_date(message.time)
        if count and self.needs_times and not is_dated:
            return MessageError("fields", f"{NEEDS_TIMES}: give each message a `time`, in seconds since 1970")
        if self._whole_cycles and count == 1:
            return MessageError("fields", _PART_OF_A_CYCLE)
        try:
            if self.hold and message.channels and self.is_reading(message, count):
                check_hold(self.hold, self.rate, self.names)
                assert self.readings
                self.readings.check(message.channels)
                return None
            if count and (order := self.column_order(message)):
                channels = len(order)
        except MessageError as error:
            return error
        if count and self.channels and channels != self.channels:
            return MessageError(
                "channels", f"got {count} samples of {channels} channels, but the stream has {self.channels}"
            )
        if message.rate and self.rate and rates_differ(message.rate, self.rate):
            return self._rate_error(message.rate)
        if count > self._max_samples:
            return MessageError(
                "work", f"{count:,} samples make too many windows: send at most {self._max_samples:,} at once"
            )
        return None

    def _rate_error(self, rate: float) -> MessageError:
        return MessageError(
            "rate",
            f"the samples come at {rate:.4g} Hz, not at the expected {self.rate:.4g} Hz: "
            "set the sensor's rate, or mark each pause between captures with `gap`",
        )

    def _held(
        self, reading: Message, values: Samples, now: float, outcome: MessageOutcome
    ) -> tuple[Message, Ticks | None]:
        """A reading, as a message of the samples that it completes."""
        assert self.readings
        assert reading.channels
        used, time = self.readings.used(reading.channels), self.time_of(reading, 0, now)
        # An older reading with a time gets here only once the clock is known to have been set back.
        silence = self.readings.hold.longest_silence
        oldest = self.readings.latest - silence if reading.time is None else self.readings.tick_start
        if time < oldest and self.readings.bits(reading.channels):
            self.readings.set_back()
            reading = replace(reading, gap=False)  # The gap follows the sample that this completes.
        outcome.moves_clock = self.readings.gather(used, values[0].tolist(), time)
        ticks = self.readings.complete(self.order.recent if self.order else None)
        outcome.unused = self.readings.newly_unused()
        if not ticks:
            return replace(reading, samples=np.empty((0, self.channels)), time=None, continues=True), None
        time, gap = float(ticks.times[0]), ticks.gap or reading.gap
        return replace(reading, samples=ticks.samples, time=time, gap=gap, continues=True), ticks

    def _in_order(self, message: Message, samples: Samples) -> Message:
        """A message that names its channels, as one that has the stream's channels in their order."""
        if order := self.column_order(message):
            return replace(message, samples=samples[:, order])
        names = message.channels or ()
        if not (self._fixed or self.names) and all(names) and len(set(names)) == len(names):
            self.names = names
        return message

    def restore(self, saved: StreamSnapshot) -> None:
        sequencer = self.sequencer
        sequencer.run, sequencer.expected = saved.run, saved.expected
        sequencer.former_runs, sequencer.gap_pending = dict(saved.former_runs), saved.gap_pending
        if saved.clock:
            self.clock = StreamClock(self.rate)
            self.clock.restore(saved.clock)
        if saved.readings and self.readings:
            self.readings.restore(saved.readings)
        sequencer.missing, sequencer.counted = saved.missing, saved.counted
        if saved.order:
            self.order = self._new_order(saved.order)
        elif saved.clock and saved.clock.stamp is not None:  # In format 2, only the clock has the last time.
            count = saved.clock.since_stamp
            self.order = self._new_order(OrderSnapshot(Present(saved.clock.stamp, samples=count, size=count)))
        if not (self._fixed or self.names):
            self.names = saved.names
