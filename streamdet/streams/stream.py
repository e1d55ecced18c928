"""One stream: messages in, decisions and alarms out. It does no I/O and reads no clock.

Whatever feeds it the same messages, the daemon or a Flink operator, gets the same events.
"""

import sys
from collections.abc import Iterator

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.alarms import Alarm
from streamdet.detection.detector import SUMMARY_SAMPLES, Detector
from streamdet.engine.alarm_rule import CALM_WINDOWS
from streamdet.model import Model
from streamdet.signals.plant_clock import with_times
from streamdet.streams.held import HeldSamples
from streamdet.streams.history import History
from streamdet.streams.intake import Intake, Stamped
from streamdet.streams.late import judge_late
from streamdet.streams.meter import VelocityMeter
from streamdet.streams.open_alarms import OpenAlarms
from streamdet.streams.order import Hurry
from streamdet.streams.outcome import Events, MessageOutcome
from streamdet.streams.records import SNAPSHOT, StreamSnapshot, encode_snapshot
from streamdet.streams.route import NO_ROUTE, Route
from streamdet.streams.summaries import Block, row_of
from streamdet.wire.codec import Message, Samples
from streamdet.wire.events import DecisionEvent

MAX_WINDOWS = 16_384


class Stream:
    """Scores the samples that its `intake` admits, and makes events of the results.

    Without a model it only keeps order and counts samples, as while it is learning its baseline.
    Its `history` holds the last message and the undecided samples before it, while a clip may need them;
    after a window that was not H0, also up to `lead` samples before those.
    """

    def __init__(
        self,
        name: str,
        model: Model | None,
        route: Route = NO_ROUTE,
        max_windows: int = MAX_WINDOWS,
        keeps_summaries: bool = False,
    ) -> None:
        self.name, self.model = name, model
        self.position = 0
        """Samples so far, under all models."""
        self.intake = Intake(model, route, max_windows)
        self.alarms = OpenAlarms({}, {})
        self.last_decision: DecisionEvent | None = None
        self.history = History()
        self.times: Floats | None = None
        """With a calendar, those of the samples last judged. `history` has them as a last column."""
        self.summaries: list[bytes] | None = [] if keeps_summaries and model and model.summary_kind else None
        """Those of its latest windows, as rows of a `Block`."""
        self.detector = self._new_detector()
        spec, rate = model.contents.spec if model else None, self.intake.rate
        self.meter = VelocityMeter(spec, rate) if spec and spec.accelerations and rate else None
        self.fingerprint = sys.intern(model.fingerprint[:8]) if model else ""
        """The model's, as events give it."""
        self._max_undecided = max(model.longest + bool(model.cycles), model.hop) if model else 0
        self.lead = self._keep_lead_until = 0
        self._offset = 0
        """The stream's samples before the first that this detector had."""
        self._decided = 0
        """The position up to which samples are in a decision."""
        self._missing = 0
        """The detector's count of samples with a missing value, as far as it has been reported."""

    def _new_detector(self, snapshot: bytes | None = None) -> Detector | None:
        detector = self.model.detector(snapshot) if self.model else None
        if detector and self.summaries is not None:
            detector.keep_summaries()
        return detector

    def _begin_judging_at(self, position: int, earlier_detector: bytes = b"") -> None:
        """For a detector that has had no samples. It takes over the alarms that an earlier model raised."""
        self._offset = self._decided = self.position = position
        if self.detector:
            for alarm in self.alarms.of_detector(position):
                self.detector.take_over(alarm, earlier_detector)

    def receive(self, message: Message, now: float) -> MessageOutcome:
        """Take one message, which has arrived at Unix time `now`. If the intake `is_waiting`, `release`."""
        return self._judge_taken(message, self.intake.admit(message, now, self.position > 0), now)

    def release(self, now: float, hurry: Hurry = "") -> Iterator[tuple[Message, MessageOutcome]]:
        """Take the messages whose wait is over. While any waits, call this every second or so."""
        intake, order = self.intake, self.intake.order
        while order:
            line = order.ahead.entries
            if line and (message := order.next(now, intake.period(line[0].message.rate), hurry)):
                error = intake.misfit(message)  # The stream may have got another model meanwhile.
                outcome = intake.take(message, now, self.position > 0, MessageOutcome("accepted"), error)
                outcome.waited = True
                yield message, self._judge_taken(message, outcome, now)
            elif not (order.older_are_due(now) or (hurry == "all" and order.older.line.entries)):
                return
            elif self.model or intake.readings or order.older.line.samples == 1:
                yield self._judge_late([entry.message for entry in order.older.line.pop_all()])
            else:
                order.set_back()  # There is no state to protect yet, and any healthy stretch can be learnt.

    def _judge_late(self, messages: list[Message]) -> tuple[Message, MessageOutcome]:
        nothing = Message(self.name, np.empty((0, 1)))
        count = sum(len(message.samples) for message in messages if message.samples is not None)
        outcome = MessageOutcome("accepted", arranged=nothing, waited=True, late=count)
        for alarm, time, statistic, health, signal in judge_late(self.model, self.intake, messages):
            assert self.model
            threshold, end = self.model.threshold, self.position
            window = DecisionEvent(
                self.name, "H1", statistic, threshold, end, time, self.fingerprint, health=health
            )
            if events := self.alarms.raise_for_late(alarm, window, CALM_WINDOWS * self._max_undecided):
                outcome.events += events
                outcome.signal = outcome.signal if signal is None else signal
        return nothing, outcome

    def _judge_taken(self, message: Message, outcome: MessageOutcome, now: float) -> MessageOutcome:
        if outcome.samples is not None:
            if self.intake.sequencer.gap_pending:
                self.intake.sequencer.gap_pending = False
                self._start_after_gap()
            outcome.events = self.judge(
                outcome.samples, outcome.arranged or message, now, times=outcome.times
            )
            outcome.missing = self.newly_missing()
        return outcome

    def catch_up(self, held: HeldSamples, now: float) -> Iterator[tuple[Samples, bool, Events]]:
        """Judge the latest samples, which came before the model. Yields them, their gaps and events."""
        self._begin_judging_at(self.position - held.samples)
        for message in held.decoded():
            assert message.samples is not None
            if message.gap:
                self._start_after_gap()
            times = self.intake.calendar_times(self.intake.time_of(message, 0, now), len(message.samples))
            yield message.samples, message.gap, self.judge(message.samples, message, now, times=times)

    def hand_over_summaries(self) -> Block:
        assert self.model
        spec, rows, self.summaries = self.model.contents.spec, b"".join(self.summaries or ()), []
        path, columns = self.intake.route.model_path or "", spec.regimes[0].metric.size
        sampled = SUMMARY_SAMPLES * spec.response.lines if spec.response else 0
        return Block(self.name, path, self.model.summary_kind, columns, rows, sampled)

    def newly_missing(self) -> int:
        """The samples with a missing value that were judged since the last call."""
        before, self._missing = self._missing, self.detector.missing if self.detector else 0
        return self._missing - before

    def _start_after_gap(self) -> None:
        self.history.clear()
        if self.meter:
            self.meter.restart()
        if self.detector:
            self.detector.gap()

    def judge(
        self, samples: Samples, message: Stamped, now: float, earlier: int = 0, times: Floats | None = None
    ) -> Events:
        """Score admitted `samples`, of which all but the first `earlier` ones are of `message`.

        That dates their events, unless the samples have `times` of their own.
        """
        start, detector = self.position, self.detector
        self.times = times if self.intake.needs_times else None
        if detector is None:
            self.position += len(samples)
            self.intake.channels = samples.shape[1]
            return []
        try:
            decisions = detector.push(samples, self.times)
        except Exception:  # A plugin has failed at the end of a window, and the samples up to there are in.
            self.position = self._offset + detector.position
            raise
        self.position += len(samples)
        if self.meter:
            self.meter.add(samples)
            if decisions:
                self.meter.measure(detector.faulty)
        keep = start - self._decided
        if keep > self._max_undecided:  # A gap has left samples that will never be decided.
            keep = self._max_undecided
        if self._decided < self._keep_lead_until:
            keep += self.lead
        events: Events = []
        for decision in decisions:
            end = self._decided = decision.end + self._offset
            index = end - start - 1
            self.last_decision = event = DecisionEvent(
                self.name,
                decision.decision,
                None if decision.decision == "invalid" else decision.statistic,
                decision.threshold,
                end,
                self.intake.time_of(message, index - earlier, now) if times is None else float(times[index]),
                self.fingerprint,
                decision.reason,
                decision.label,
                None if decision.decision == "invalid" else decision.health,
            )
            events.append(event)
            if detector.summaries and (summary := detector.summaries.pop(decision.end, None)):
                self.summaries.append(row_of(event, summary))  # type: ignore[union-attr]
            if decision.decision != "H0":
                self._keep_lead_until = end + self.lead
            if decision.alarms or self.alarms.calm_at:
                events += self._alarm_events(decision.alarms, event, message)
        if self._keep_lead_until < self._decided == self.position and len(events) == len(decisions):
            self.history.clear()  # All is decided and calm, so no clip will begin among these samples.
        else:
            self.history.add(self.timed(samples), keep)
        return events

    def timed(self, samples: Samples) -> Samples:
        """The samples that were last judged, or the first of them, as they are stored."""
        return samples if self.times is None else with_times(samples, self.times[: len(samples)])

    def _alarm_events(self, alarms: tuple[Alarm, ...], decision: DecisionEvent, message: Stamped) -> Events:
        order = self.intake.order
        has_more_late = order is not None and bool(order.older.line.entries)
        events = self.alarms.end_late(decision, alarms, CALM_WINDOWS * self._max_undecided, has_more_late)
        resendable = message.run is not None and message.seq is not None
        origin = (message.run, message.seq) if resendable else decision.time
        return events + [self.alarms.follow(alarm, decision, self._offset, origin) for alarm in alarms]

    def clear_alarms(self, reason: str, now: float) -> Events:
        """End the open alarms, for a cause outside the signal."""
        return [self.alarms.end(kind, self.position, now, reason) for kind in list(self.alarms)]

    def snapshot(self) -> bytes:
        """All that `restore` needs to go on as if never stopped."""
        undecided = self.history.latest(self.position - self._decided)
        intake, sequencer = self.intake, self.intake.sequencer
        snapshot = StreamSnapshot(
            fingerprint=self.model.fingerprint if self.model else None,
            detector=self.detector.snapshot() if self.detector else b"",
            position=self.position,
            offset=self._offset,
            run=sequencer.run,
            expected=sequencer.expected,
            former_runs=list(sequencer.former_runs.items()),
            gap_pending=sequencer.gap_pending,
            channels=intake.channels,
            alarms=self.alarms,
            last_decision=self.last_decision,
            undecided=undecided.tobytes(),
            dtype=undecided.dtype.str,
            clock=intake.clock,
            names=() if self.model else intake.names,
            readings=intake.readings.snapshot() if intake.readings else None,
            order=intake.order,
            missing=sequencer.missing,
            counted=sequencer.counted,
            calm_at=self.alarms.calm_at,
            timed=intake.needs_times,
        )
        return SNAPSHOT.seal(encode_snapshot(snapshot))

    def restore(self, snapshot: bytes, now: float) -> Events:
        """Make a new stream go on from `snapshot`, or raise `StorageError`.

        Under the snapshot's own model this is exact and gives no events. Under another, the order and count
        of samples go on, and those in no decision yet go to the new model. So do the open alarms, which stay
        open until that model has judged the signal calm.
        """
        saved, intake = SNAPSHOT.open(snapshot, "the stream's checkpoint"), self.intake
        self.position, self._offset = saved.position, saved.offset
        self.alarms = OpenAlarms(saved.alarms, saved.calm_at)
        intake.restore(saved)
        columns = (saved.channels or 1) + saved.timed
        undecided = np.frombuffer(saved.undecided, saved.dtype).reshape(-1, columns)
        if saved.fingerprint == (self.model.fingerprint if self.model else None):
            self.detector = self._new_detector(saved.detector)
            self.newly_missing()  # Those were counted before the snapshot.
            intake.channels, self.last_decision = saved.channels, saved.last_decision
            self._decided = saved.last_decision.end if saved.last_decision else saved.offset
            if len(undecided):
                self.history.add(undecided, 0)
            return []
        if intake.clock:
            intake.clock.wrong_rate = None
        undecided, times = (undecided[:, :-1], undecided[:, -1]) if saved.timed else (undecided, None)
        fits = saved.channels == intake.channels and saved.timed >= intake.needs_times
        taken_over = len(undecided) if fits and not intake.whole_cycles else 0
        self._begin_judging_at(self.position - taken_over, saved.detector)
        events = self.judge(undecided, Message(self.name, undecided), now, times=times) if taken_over else []
        self.newly_missing()
        return events
