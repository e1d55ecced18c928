"""A stream as the daemon keeps it: with its activity, fast path, recent statistics, clip and baseline."""

import math
from array import array

from msgspec.structs import replace

from streamdet.streams.activity import Activity
from streamdet.streams.baseline import Baseline
from streamdet.streams.cadence import Cadence, Moment
from streamdet.streams.clips import Clipper
from streamdet.streams.fast_path import FastPath
from streamdet.streams.held import HeldSamples
from streamdet.streams.records import Checkpoint
from streamdet.streams.stream import Stream
from streamdet.wire.events import DecisionEvent, StaleReason, State, StateEvent

_RECENT_STATISTICS = 60


class StreamState:
    """A stream that `is_named` by the config is never evicted, and is stale until it has sent."""

    def __init__(self, stream: Stream, clip_windows: int, is_named: bool, at: Moment) -> None:
        self.stream, self.route, self.is_named = stream, stream.intake.route, is_named
        self.clipper = Clipper(stream, clip_windows)
        self.activity = Activity.starting(at)
        self.fast_path: FastPath | None = None
        """While it has one, the rest of the state may be behind."""
        self.fast_path_wait = 0
        """The messages to let pass before another is opened, as the last one took none."""
        self.baseline: Baseline | None = None
        self.held = HeldSamples() if stream.model is None and self.route.baseline_samples else None
        """Only while the stream waits for a model of its own."""
        self.model_fault: StaleReason | None = None
        self.mirrored = ""
        """The decision that mirrors were last told of."""
        self.recent = array("f")
        """The statistics of its last windows; NaN for an invalid one."""
        self.untrended = array("d")
        """The time and health of each window that its trend has not been handed yet."""

    def note_decision(self, event: DecisionEvent) -> None:
        self.activity.decisions[event.decision] += 1
        self.recent.append(math.nan if event.statistic is None else event.statistic)
        if len(self.recent) > _RECENT_STATISTICS:
            del self.recent[0]
        self.untrended.fromlist([event.time, math.nan if event.health is None else event.health])
        if meter := self.stream.meter:
            meter.untrended.fromlist([event.time, max(meter.latest.values(), default=math.nan)])

    def begin_baseline(self) -> int:
        """Forget any baseline and what was held behind it, and return how many samples those were."""
        given_up = self.baseline.gathered + self.held.trim() if self.baseline and self.held else 0
        route, intake = self.route, self.stream.intake
        self.baseline = Baseline(
            self.stream.name, route.baseline_samples, route.baseline_length, route.has_calendar
        )
        intake.channels, intake.names = route.channels, route.names
        return given_up

    def stale_reason(self, monotonic: float) -> StaleReason | None:
        activity = self.activity
        if self.is_named and not self.stream.position:
            if self.stream.intake.is_waiting:
                return activity.stale
            return activity.trouble or ("silent" if activity.seen else "never_sent")
        return self.model_fault or activity.overdue(self.stream, monotonic)

    @property
    def state(self) -> State:
        if self.activity.stale:
            return "stale"
        if self.held:
            return "learning"
        last = self.stream.last_decision
        return last.decision if last else "waiting"

    def checkpoint(self) -> Checkpoint:
        sequencer, baseline = self.stream.intake.sequencer, self.baseline
        saved = Checkpoint(
            snapshot=self.stream.snapshot(),
            run=sequencer.run,
            seq=None if sequencer.expected is None else sequencer.expected - 1,
            seen=self.activity.seen,
            baseline_gathered=0,
            baseline_complete=False,
            baseline_kept=self.route.baseline_samples > 0 and baseline is None,
            held=list(self.held.messages) if self.held else [],
            samples=replace(self.activity.samples),
            decisions=replace(self.activity.progress),
        )
        if baseline:
            baseline.save_to(saved)
        return saved

    def resume(self, saved: Checkpoint, activity: Activity | None, at: Moment) -> None:
        """Take over all but the stream's own snapshot. After the daemon's restart there is no `activity`."""
        if self.baseline:
            self.baseline.resume(saved)
        if activity is None:
            seen = Cadence(saved.seen, 0, 0)  # Format 1 has no cadences.
            samples, progress = (
                (each or seen).after_restart(at) for each in (saved.samples, saved.decisions)
            )
            activity = Activity(samples, progress, samples.monotonic, at.monotonic, saved.seen)
            if self.stream.intake.order:
                self.stream.intake.order.wait_anew(at.now)
        self.activity = activity

    def state_event(self, evicted: bool = False) -> StateEvent:
        stream, last = self.stream, self.stream.last_decision
        alarms = tuple(stream.alarms.values())
        return StateEvent(
            stream=stream.name,
            state="evicted" if evicted else self.state,
            alarm=alarms[-1] if alarms else None,
            statistic=last.statistic if last else None,
            threshold=last.threshold if last else None,
            samples=stream.position,
            time=self.activity.seen,
            model=stream.fingerprint or None,
            reason=self.activity.stale or (last.reason if last else None),
            health=last.health if last else None,
            alarms=alarms,
        )
