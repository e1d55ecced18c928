"""One stream: messages in, decisions and alarms out. It does no I/O and reads no clock.

Whatever feeds it the same messages, the daemon or a Flink operator, gets the same events.
"""

import hashlib
import math
from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.alarms import Alarm
from streamdet.model import Model
from streamdet.names import matchable
from streamdet.streams.channels import Names, column_order
from streamdet.streams.clock import StreamClock
from streamdet.streams.held import HeldSamples
from streamdet.streams.history import History
from streamdet.streams.outcome import Events, MessageOutcome
from streamdet.streams.readings import Readings, check_hold
from streamdet.streams.records import SNAPSHOT, StreamSnapshot
from streamdet.streams.sequencing import Sequencer
from streamdet.timing import rates_differ
from streamdet.wire.codec import Message, MessageError, Samples, decode
from streamdet.wire.events import AlarmEvent, DecisionEvent

MAX_WINDOWS = 16_384


class Stream:
    """Puts a stream's messages in order, scores their samples, and makes events of the results.

    Without a model it only keeps order and counts samples, as while it is learning its baseline. Then
    `rate`, `channels` and their `names` say what to expect, as far as that is known.
    With `hold`, in seconds, it makes samples of readings that each bring some of the channels. With `bursts`,
    a message begins a new capture unless it continues one, or its time can tell.
    Its `history` holds the last message and the undecided samples before it; after a window that was not H0,
    up to `lead` samples before it.
    """

    def __init__(
        self,
        name: str,
        model: Model | None,
        *,
        max_windows: int = MAX_WINDOWS,
        lead: int = 0,
        rate: float | None = None,
        channels: int = 0,
        names: Names = (),
        hold: float | None = None,
        bursts: bool = False,
    ) -> None:
        self.name, self.model = name, model
        self.position = 0
        """Samples so far, under all models."""
        self.sequencer = Sequencer()
        self.channels = len(model.channels) if model else channels
        self.rate = model.rate if model else rate
        self.names = matchable(model.channels, model.named) if model else names
        """Empty while the channels are known only by position."""
        self.hold, self._bursts = hold, bursts
        self._readings = Readings(hold, self.rate, self.names) if hold and self.rate and self.names else None
        self._clock: StreamClock | None = None
        self.alarms: dict[str, AlarmEvent] = {}
        """The open alarms by kind."""
        self.last_decision: DecisionEvent | None = None
        self.history = History()
        self.detector = model.detector() if model else None
        self.fingerprint = model.fingerprint[:8] if model else ""
        """The model's, as events give it."""
        self._max_samples = max_windows * model.hop if model else math.inf
        self._max_undecided = max(model.window, model.hop) if model else 0
        self._lead = lead
        self._keep_lead_until = 0
        self._offset = 0
        """The stream's samples before the first that this detector had."""
        self._missing = 0
        """The detector's count of samples with a missing value, as far as it has been reported."""

    def receive(self, message: Message, now: float) -> MessageOutcome:
        """Take one message. `now`, in Unix seconds, dates the events of a message that carries no time."""
        samples, sequencer = message.samples, self.sequencer
        is_named = message.channels is not None and samples is not None and len(samples) > 0
        if samples is None:
            error = None
        elif is_named:
            error = self._named_misfit(message, samples)
        else:
            count, channels = samples.shape
            error = self._misfit(count, channels, message.rate)
        # A sender that resends would offer a refused message for ever, so there it uses up its `seq`.
        if error and message.first is None:
            return MessageOutcome("refused", error=error)
        outcome = sequencer.place(message, self.position > 0)
        if samples is None or outcome.disposition != "accepted":
            return outcome
        if is_named and not error:
            message, samples = self._arrange(message, samples, now, outcome)
            outcome.arranged = message
        follows_gap = outcome.gap or message.gap
        if self._bursts and not message.continues:
            follows_gap |= message.time is None or not (self.rate or message.rate)
        if self._clock and (follows_gap or error):
            self._clock.interrupt()
            if outcome.restart:
                self._clock = None
        if len(samples) and not error and (self._clock or message.time is not None):
            clock = self._clock = self._clock or StreamClock(self.rate)
            if message.time is None:
                clock.since_stamp += len(samples)
            else:
                follows_gap |= clock.advance(message, message.time, len(samples))
                error = self._rate_error(clock.wrong_rate) if clock.wrong_rate else None
        if follows_gap or error:
            sequencer.gap_pending = True
        if error:
            return MessageOutcome("refused", lost=outcome.lost, restart=outcome.restart, error=error)
        outcome.gap = sequencer.gap_pending and self.position > 0 and len(samples) > 0
        if len(samples):
            if sequencer.gap_pending:
                sequencer.gap_pending = False
                self._start_after_gap()
            self._judge(samples, message, now, outcome)
        return outcome

    def _is_reading(self, message: Message, samples: Samples) -> bool:
        return self.hold is not None and len(samples) == 1 and not message.continues

    def _column_order(self, message: Message) -> tuple[int, ...] | None:
        return column_order(message, self.names) if self.model or self.names else None

    def _named_misfit(self, message: Message, samples: Samples) -> MessageError | None:
        try:
            if self.hold and self._is_reading(message, samples):
                check_hold(self.hold, self.rate, self.names)
                assert self._readings
                self._readings.check(message)
                return None
            order = self._column_order(message)
        except MessageError as error:
            return error
        return self._misfit(len(samples), len(order) if order else samples.shape[1], message.rate)

    def has_other_channels(self, message: Message) -> bool:
        """Whether `message` would be refused for its channels."""
        samples = message.samples
        if samples is None or not len(samples):
            return False
        if message.channels is None:
            return self.channels not in (0, samples.shape[1])
        error = self._named_misfit(message, samples)
        return error is not None and error.reason == "channels"

    def _arrange(
        self, message: Message, samples: Samples, now: float, outcome: MessageOutcome
    ) -> tuple[Message, Samples]:
        """A message that names its channels, as one that has the stream's channels in their order."""
        if self._readings and self._is_reading(message, samples):
            held, outcome.unused = self._readings.push(message, self.time_of(message, 0, now))
            samples = held.samples if held else np.empty((0, self.channels))
            time, gap = (float(held.times[0]), held.gap) if held else (None, False)
            return replace(
                message, samples=samples, time=time, gap=gap or message.gap, continues=True
            ), samples
        if order := self._column_order(message):
            samples = samples[:, order]
            return replace(message, samples=samples), samples
        names = message.channels or ()
        if not (self.model or self.names) and all(names) and len(set(names)) == len(names):
            self.names = names
        return message, samples

    def catch_up(self, held: HeldSamples, now: float) -> Iterator[tuple[Samples, MessageOutcome]]:
        """Judge the stream's latest samples, which it accepted before it had this model."""
        self._offset = self.position = self.position - held.samples
        for _, frame in held.frames:
            message = decode(frame, len(frame))
            assert message.samples is not None
            outcome = MessageOutcome("accepted", gap=message.gap)
            if message.gap:
                self._start_after_gap()
            self._judge(message.samples, message, now, outcome)
            yield message.samples, outcome

    def _judge(self, samples: Samples, message: Message, now: float, outcome: MessageOutcome) -> None:
        outcome.events = self._score(samples, message, now)
        if self.detector and (missing := self.detector.missing) != self._missing:
            outcome.missing, self._missing = missing - self._missing, missing

    def _start_after_gap(self) -> None:
        self.history.clear()
        if self.detector:
            self.detector.gap()

    def _rate_error(self, rate: float) -> MessageError:
        return MessageError(
            "rate",
            f"the samples come at {rate:.4g} Hz, not at the expected {self.rate:.4g} Hz: "
            "set the sensor's rate, or mark each pause between captures with `gap`",
        )

    def _misfit(self, count: int, channels: int, rate: float | None) -> MessageError | None:
        if count and self.channels and channels != self.channels:
            return MessageError(
                "channels", f"got {count} samples of {channels} channels, but the stream has {self.channels}"
            )
        if rate and self.rate and rates_differ(rate, self.rate):
            return self._rate_error(rate)
        if count > self._max_samples:
            return MessageError(
                "work", f"{count:,} samples make too many windows: send at most {self._max_samples:,} at once"
            )
        return None

    def _score(self, samples: Samples, message: Message, now: float) -> Events:
        start = self.position
        if self.detector is None:
            self.position += len(samples)
            self.channels = samples.shape[1]
            return []
        decisions = self.detector.push(samples)
        self.position += len(samples)
        keep = start - self._decided
        if keep > self._max_undecided:  # A gap has left samples that will never be decided.
            keep = self._max_undecided
        if start < self._keep_lead_until:
            keep = max(keep, self._lead)
        self.history.add(samples, keep)
        events: Events = []
        for decision in decisions:
            end = decision.end + self._offset
            self.last_decision = event = DecisionEvent(
                self.name,
                decision.decision,
                None if decision.decision == "invalid" else decision.statistic,
                decision.threshold,
                end,
                self.time_of(message, end - start - 1, now),
                self.fingerprint,
                decision.reason,
                decision.label,
                None if decision.decision == "invalid" else decision.health,
            )
            events.append(event)
            if decision.decision != "H0":
                self._keep_lead_until = end + self._lead
            for alarm in decision.alarms:
                events.append(self._alarm_event(alarm, event, message))
        return events

    @property
    def _decided(self) -> int:
        """The position up to which samples are in a decision."""
        return self.last_decision.end if self.last_decision else self._offset

    def time_of(self, message: Message, index: int, now: float) -> float:
        """When the sample at `index` in `message` was taken, as nearly as is known."""
        if message.time is None:
            return now if message.sent is None else message.sent
        return message.time + index / self.rate if self.rate else message.time

    def _alarm_event(self, alarm: Alarm, decision: DecisionEvent, message: Message) -> AlarmEvent:
        raised = self.alarms.pop(alarm.kind, None)
        raised_at = alarm.raised_at + self._offset
        since = decision.time
        if raised and (alarm.state == "cleared" or raised.raised_at == raised_at):
            identity, since = raised.id, raised.since or raised.time
        else:
            # Equal when the same messages are replayed, and different for a stream that began again.
            resendable = message.run is not None and message.seq is not None
            origin = (message.run, message.seq) if resendable else decision.time
            facts = msgspec.json.encode((self.name, self.fingerprint, alarm.kind, raised_at, origin))
            identity = hashlib.blake2b(facts, digest_size=8).hexdigest()
        event = AlarmEvent(
            self.name,
            alarm.state,
            identity,
            alarm.kind,
            alarm.onset + self._offset,
            raised_at,
            decision.end,
            decision.time,
            self.fingerprint,
            decision.statistic,
            decision.threshold,
            alarm.channels,
            alarm.views,
            alarm.label,
            alarm.reason,
            alarm.severity,
            decision.health,
            alarm.findings,
            since,
        )
        if alarm.state == "raised":
            self.alarms[alarm.kind] = event
        return event

    def clear_alarms(self, reason: str, now: float) -> Events:
        """End the open alarms, for a cause outside the signal."""
        alarms, self.alarms = self.alarms.values(), {}
        return [
            replace(
                alarm,
                state="cleared",
                end=self.position,
                time=now,
                statistic=None,
                health=None,
                reason=reason,
            )
            for alarm in alarms
        ]

    def snapshot(self) -> bytes:
        """All that `restore` needs to go on as if never stopped."""
        undecided = self.history.latest(self.position - self._decided)
        snapshot = StreamSnapshot(
            fingerprint=self.model.fingerprint if self.model else None,
            detector=self.detector.snapshot() if self.detector else b"",
            position=self.position,
            offset=self._offset,
            run=self.sequencer.run,
            expected=self.sequencer.expected,
            former_runs=list(self.sequencer.former_runs.items()),
            gap_pending=self.sequencer.gap_pending,
            channels=self.channels,
            alarms=self.alarms,
            last_decision=self.last_decision,
            undecided=undecided.tobytes(),
            dtype=undecided.dtype.str,
            clock=self._clock.snapshot() if self._clock else None,
            names=() if self.model else self.names,
            readings=self._readings.snapshot() if self._readings else None,
        )
        return SNAPSHOT.seal(msgspec.msgpack.encode(snapshot))

    def restore(self, snapshot: bytes, now: float) -> Events:
        """Make a new stream go on from `snapshot`, or raise `StorageError`.

        Under the snapshot's own model this is exact and gives no events. Under another, the order and count
        of samples go on, those in no decision yet go to the new model, and open alarms are cleared.
        """
        saved, sequencer = SNAPSHOT.open(snapshot, "the stream's checkpoint"), self.sequencer
        self.position, self._offset, self.alarms = saved.position, saved.offset, saved.alarms
        sequencer.run, sequencer.expected = saved.run, saved.expected
        sequencer.former_runs, sequencer.gap_pending = dict(saved.former_runs), saved.gap_pending
        if saved.clock:
            self._clock = StreamClock(self.rate)
            self._clock.restore(saved.clock)
        if saved.readings and self._readings:
            self._readings.restore(saved.readings)
        if not (self.model or self.names):
            self.names = saved.names
        undecided = np.frombuffer(saved.undecided, saved.dtype).reshape(-1, saved.channels or 1)
        if saved.fingerprint == (self.model.fingerprint if self.model else None):
            self.detector = self.model.detector(saved.detector) if self.model else None
            self._missing = self.detector.missing if self.detector else 0
            self.channels, self.last_decision = saved.channels, saved.last_decision
            if len(undecided):
                self.history.add(undecided, 0)
            return []
        events = self.clear_alarms("model_changed", now)
        if self._clock:
            self._clock.wrong_rate = None
        self._offset = self.position
        if saved.channels == self.channels and len(undecided):
            self._offset = self.position = self.position - len(undecided)
            events += self._score(undecided, Message(self.name, undecided), now)
            self._missing = self.detector.missing if self.detector else 0
        return events
