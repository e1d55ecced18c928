"""What a stream takes: messages in their order, with its channels and at its rate. It finds the gaps."""

import math

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from streamdet.common.arrays import Floats
from streamdet.model import Model
from streamdet.signals.hold import Ticks
from streamdet.signals.names import matchable
from streamdet.signals.plant_clock import NEEDS_TIMES, period_of
from streamdet.signals.timing import rates_differ
from streamdet.signals.units import is_date
from streamdet.streams.channels import column_order
from streamdet.streams.clock import StreamClock
from streamdet.streams.order import Order, Present
from streamdet.streams.outcome import MessageOutcome
from streamdet.streams.readings import Readings, check_hold, is_reading
from streamdet.streams.records import StreamSnapshot
from streamdet.streams.route import Route
from streamdet.streams.sequencing import Sequencer
from streamdet.wire.codec import Message, MessageError, Samples, WireFields

Stamped = Message | WireFields
"""A message, as far as its times and numbers are concerned."""
_PART_OF_A_CYCLE = (
    "each message must be one whole cycle: fit the model with a trigger, or else send with `whole=True`, "
    "or give `streamdet send` the --model"
)


class Intake:
    """It expects what the model says, or else the route. `channels` is 0 while it is not known."""

    def __init__(self, model: Model | None, route: Route, max_windows: int) -> None:
        self.route, self._has_model = route, model is not None
        self.rate = model.rate if model else route.rate
        self.channels = len(model.channels) if model else route.channels
        self.names = matchable(model.channels, model.named) if model else route.names
        self.needs_times = bool(model.calendar) if model else route.has_calendar
        """There is a calendar, and then the rate is known too."""
        self.whole_cycles = model.takes_whole_cycles if model else route.whole_cycles
        self._window = model.window if model else 1
        self._max_samples = max_windows * model.hop if model else math.inf
        self.sequencer = Sequencer()
        self.readings = (
            Readings(route.hold, self.rate, self.names) if route.hold and self.rate and self.names else None
        )
        self.clock: StreamClock | None = None
        self.order: Order | None = None
        """These two exist only once a message has had a time."""

    @property
    def is_waiting(self) -> bool:
        return self.order is not None and self.order.is_waiting

    def period(self, stated_rate: float | None) -> float:
        """The seconds from one sample to the next; 0 while that is not known."""
        rate = stated_rate or self.rate
        return 1 / rate if rate else self.clock.period() if self.clock else 0.0

    def is_reading(self, message: Message) -> bool:
        return self.route.hold is not None and is_reading(message)

    def admit(self, message: Message, now: float, has_samples: bool) -> MessageOutcome:
        """`has_samples` is said of the stream so far. A gap stays pending in the sequencer."""
        samples, sequencer, error = message.samples, self.sequencer, self.misfit(message)
        # A sender that resends would offer a refused message for ever, so there it uses up its `seq`.
        if error and message.first is None:
            return MessageOutcome("refused", error=error)
        if self.order and message.time is None and self.is_reading(message):
            message = replace(message, time=self.time_of(message, 0, now))  # to stand in line with the others
        order = None if error else self._order_for(message)
        if order and message.run != sequencer.run:
            order.note_restart()
        is_repeat = order is not None and order.is_repeat(message)
        # Without a run, the sequencer would take the repeat of a `seq` for a sender that began again.
        is_known = is_repeat and message.run is None and (message.seq or 0) < (sequencer.expected or math.inf)
        outcome = MessageOutcome("duplicate") if is_known else sequencer.place(message, has_samples)
        if samples is None or not (outcome.disposition == "accepted" or is_known):
            return outcome
        if order and is_repeat:
            order.note_repeat()
            outcome.disposition = "duplicate"
        elif order and not order.place(message, now, self.period(message.rate)):
            outcome.arranged = replace(message, samples=samples[:0])
        else:
            return self.take(message, now, has_samples, outcome, error)
        sequencer.gap_pending |= outcome.gap
        outcome.gap = False
        return outcome

    def _order_for(self, message: Message) -> Order | None:
        """None for a message that has no place in time: it has no samples, or none of the stream's tags."""
        if message.samples is None or not len(message.samples):
            return None
        if self.readings and is_reading(message) and not self.readings.bits(message.channels):
            return None
        if self.order is None and message.time is not None and self.route.wait != 0:
            self._keep_order(Order())
        return self.order

    def _keep_order(self, order: Order) -> None:
        order.configure(self.route.wait, self._window, self.route.bursts or self.whole_cycles, self.readings)
        self.order = order

    def take(
        self,
        message: Message,
        now: float,
        has_samples: bool,
        outcome: MessageOutcome,
        error: MessageError | None,
    ) -> MessageOutcome:
        """Go on with a message whose turn has come, or refuse it for the `error` that `misfit` has found."""
        samples, sequencer, ticks = message.samples, self.sequencer, None
        assert samples is not None
        if sequencer.missing and (lost := self._newly_lost(message)):
            outcome.lost, outcome.gap = outcome.lost + lost, True
        if message.channels is not None and len(samples) and not error:
            if self.readings and is_reading(message):
                time = self.time_of(message, 0, now)
                message, ticks = self.readings.take(
                    message, time, self.order.recent if self.order else None, outcome
                )
            else:
                message = self._in_order(message, samples)
            outcome.arranged, samples = message, message.samples
            assert samples is not None
        follows_gap = outcome.gap or message.gap
        if self.whole_cycles:
            if message.continues and has_samples and not follows_gap:
                error = error or MessageError("fields", _PART_OF_A_CYCLE)
            follows_gap = True
        elif self.route.bursts and not message.continues:
            follows_gap |= message.time is None or not (self.rate or message.rate)
        if self.clock and (follows_gap or error):
            self.clock.interrupt()
            if outcome.restart:
                self.clock = None
        if len(samples) and not error:
            follows_gap |= self.follow_clock(message, len(samples), ticks)
            if message.time is not None and self.clock and self.clock.wrong_rate:
                error = self._rate_error(self.clock.wrong_rate)
        if follows_gap or error:
            sequencer.gap_pending = True
        if error:
            return MessageOutcome("refused", lost=outcome.lost, restart=outcome.restart, error=error)
        if len(samples):
            outcome.samples = samples
            outcome.times = ticks.times if ticks else self.calendar_times(message.time, len(samples))
        outcome.gap = sequencer.gap_pending and has_samples and len(samples) > 0
        return outcome

    def _newly_lost(self, message: Message) -> int:
        """The readings of one sample may come in any order, so only the next sample shows one to be lost."""
        if not (self.readings and is_reading(message)):
            return self.sequencer.newly_lost(message)
        begins_sample = (message.time or math.inf) >= self.readings.tick_end
        is_used = self.readings.bits(message.channels)
        return self.sequencer.newly_lost(message, len(self.names) - 1) if begins_sample and is_used else 0

    def time_of(self, message: Stamped, index: int, now: float) -> float:
        """When the sample at `index` in `message` was taken, as nearly as is known."""
        if message.time is None:
            return now if message.sent is None else message.sent
        return message.time + index / self.rate if self.rate else message.time

    def calendar_times(self, stamps: ArrayLike | None, count: int) -> Floats | None:
        """The time of each sample in messages of `count` samples with these stamps, under a calendar."""
        if not (self.needs_times and self.rate) or stamps is None:
            return None
        return np.ravel(np.add.outer(stamps, period_of(self.rate) * np.arange(count)))

    def column_order(self, message: Message) -> tuple[int, ...] | None:
        """The columns of `message` that are the stream's channels, or None to take them as they are."""
        if message.channels is None or not (self._has_model or self.names):
            return None
        return column_order(message.channels, message.in_order, self.names)

    def follow_clock(self, message: Stamped, count: int, ticks: Ticks | None) -> bool:
        """Move the clock past `count` samples. True if their time shows a gap before them."""
        # Samples that were made of readings have no gaps of time, but later messages follow the last.
        time, count = (float(ticks.times[-1]), 1) if ticks else (message.time, count)
        if time is None:
            if self.clock:
                self.clock.since_stamp += count
            return False
        self.clock = self.clock or StreamClock()
        return self.clock.advance(time, count, self.rate, message.rate, message.continues or bool(ticks))

    def misfit(self, message: Message) -> MessageError | None:
        """Why the stream cannot take `message`, if it cannot."""
        if message.samples is None:
            return None
        count, channels = message.samples.shape
        if (
            self.needs_times
            and count
            and not (self.is_reading(message) if message.time is None else is_date(message.time))
        ):
            return MessageError("fields", f"{NEEDS_TIMES}: give each message a `time`, in seconds since 1970")
        if self.whole_cycles and count == 1:
            return MessageError("fields", _PART_OF_A_CYCLE)
        try:
            if self.route.hold and message.channels and is_reading(message):
                check_hold(self.route.hold, self.rate, self.names)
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

    def _in_order(self, message: Message, samples: Samples) -> Message:
        """A message that names its channels, as one that has the stream's channels in their order."""
        if order := self.column_order(message):
            return replace(message, samples=samples[:, order])
        names = message.channels or ()
        if not (self._has_model or self.names) and all(names) and len(set(names)) == len(names):
            self.names = names
        return message

    def restore(self, saved: StreamSnapshot) -> None:
        self.sequencer = Sequencer(
            saved.run,
            saved.expected,
            dict(saved.former_runs),
            saved.gap_pending,
            saved.missing,
            saved.counted,
        )
        self.clock = clock = saved.clock
        if saved.readings and self.readings:
            self.readings.restore(saved.readings)
        if saved.order:
            self._keep_order(saved.order)
        elif clock and clock.stamp is not None:  # In format 2, only the clock has the last time.
            self._keep_order(Order(Present(clock.stamp, samples=clock.since_stamp, size=clock.since_stamp)))
        if not (self._has_model or self.names):
            self.names = saved.names
