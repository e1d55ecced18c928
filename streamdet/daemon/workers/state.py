"""A stream as a worker keeps it: with its timeouts, counters, recent statistics, clip and baseline."""

import math
from array import array

from streamdet.common.decisions import DECISIONS
from streamdet.daemon.storage.records import Checkpoint
from streamdet.daemon.workers.commands import Command, Configure, Reply, Route, Volatile
from streamdet.daemon.workers.explanations import EXPLANATIONS
from streamdet.daemon.workers.staleness import Staleness
from streamdet.daemon.workers.status import StreamStatus
from streamdet.detection.detector import SUMMARY_SAMPLES
from streamdet.model import Model
from streamdet.streams.baseline import Baseline
from streamdet.streams.clips import Clipper, lead_length
from streamdet.streams.fast_path import FastPath
from streamdet.streams.held import HeldSamples
from streamdet.streams.stream import Stream
from streamdet.streams.summaries import Block
from streamdet.wire.events import AlarmEvent, DecisionEvent, StaleReason, State, StateEvent

_RECENT_STATISTICS = 60


class StreamState:
    __slots__ = (
        "baseline",
        "clipper",
        "decisions",
        "fast_path",
        "fast_path_wait",
        "gaps",
        "held",
        "is_named",
        "mirrored",
        "model_fault",
        "recent",
        "route",
        "seen",
        "silent_since",
        "stale",
        "staleness",
        "stream",
        "untrended",
    )

    def __init__(
        self, name: str, route: Route, model: Model | None, config: Configure, command: Command
    ) -> None:
        limits = config.limits
        lead = lead_length(model, limits.clip_windows) if model else 0
        self.stream = Stream(
            name,
            model,
            max_windows=limits.windows_per_message,
            lead=lead,
            rate=route.rate,
            channels=route.channels,
            names=route.names,
            hold=route.hold,
            bursts=route.bursts,
            wait=route.wait,
            keeps_summaries=limits.history_bytes > 0,
            has_calendar=route.has_calendar,
            whole_cycles=route.whole_cycles,
        )
        self.route, self.is_named = route, name in config.named
        self.clipper = Clipper(self.stream, route.model_path or "", limits.clip_windows)
        self.fast_path: FastPath | None = None
        """While it has one, the rest of the state may be behind: `results.settle` brings it up to date."""
        self.fast_path_wait = 0
        """The messages to let pass before another is opened, as the last one took none."""
        self.baseline: Baseline | None = None
        self.held: HeldSamples | None = None
        """Only while the stream waits for a model of its own."""
        self.model_fault: StaleReason | None = None
        if model is None and route.baseline_samples:
            self.held = HeldSamples()
            if name not in config.damaged:
                self.baseline = self._new_baseline()
            if name in config.failing:
                self.model_fault = "fit_failed" if self.baseline else "model_damaged"
        self.seen = 0.0
        """The Unix time of its last message."""
        self.silent_since = command.monotonic
        """For eviction, to which the time that the daemon was switched off does not count."""
        self.staleness = Staleness(command)
        self.stale: StaleReason | None = None
        self.decisions = dict.fromkeys(DECISIONS, 0)
        self.gaps = 0
        self.mirrored = ""
        """The decision that mirrors were last told of."""
        self.recent = array("f")
        """The statistics of its last windows; NaN for an invalid one."""
        self.untrended = array("d")
        """The time and health of each window that its trend has not been handed yet."""

    def _new_baseline(self) -> Baseline:
        route = self.route
        return Baseline(self.stream.name, route.baseline_samples, route.baseline_length, route.has_calendar)

    def note_decision(self, event: DecisionEvent) -> None:
        self.decisions[event.decision] += 1
        self.recent.append(math.nan if event.statistic is None else event.statistic)
        self.untrended.append(event.time)
        self.untrended.append(math.nan if event.health is None else event.health)
        if meter := self.stream.meter:
            meter.untrended.extend((event.time, max(meter.latest.values(), default=math.nan)))
        if len(self.recent) > _RECENT_STATISTICS:
            del self.recent[0]

    def hand_over_windows(self, reply: Reply) -> None:
        stream = self.stream
        if self.untrended:
            reply.windows[stream.name] = reply.windows.get(stream.name, b"") + self.untrended.tobytes()
            del self.untrended[:]
        if stream.meter and (pairs := stream.meter.untrended):
            reply.velocities[stream.name] = reply.velocities.get(stream.name, b"") + pairs.tobytes()
            del pairs[:]
        if stream.summaries and stream.model:
            model, path, rows = stream.model, self.route.model_path or "", b"".join(stream.summaries)
            spec = model.contents.spec
            columns = spec.regimes[0].metric.size
            sampled = SUMMARY_SAMPLES * spec.response.lines if spec.response else 0
            reply.history.append(Block(stream.name, path, model.summary_kind, columns, rows, sampled))
            stream.summaries.clear()

    def restart_baseline(self) -> int:
        """Forget the baseline and what was held behind it, and return how many samples those were."""
        assert self.baseline
        assert self.held
        given_up = self.baseline.gathered + self.held.trim()
        self.baseline = self._new_baseline()
        self.stream.intake.channels, self.stream.intake.names = self.route.channels, self.route.names
        return given_up

    def stale_reason(self, monotonic: float) -> StaleReason | None:
        if self.is_named and not self.stream.position:
            if self.stream.intake.is_waiting:
                return self.stale
            return self.staleness.trouble or ("silent" if self.seen else "never_sent")
        return self.model_fault or self.staleness.reason(self.stream, self.route.stale_after, monotonic)

    @property
    def state(self) -> State:
        if self.stale:
            return "stale"
        if self.held:
            return "learning"
        last = self.stream.last_decision
        return last.decision if last else "waiting"

    @property
    def alarm(self) -> AlarmEvent | None:
        """The open alarm that was raised last."""
        return next(reversed(self.stream.alarms.values()), None)

    def checkpoint(self) -> Checkpoint:
        sequencer, baseline = self.stream.intake.sequencer, self.baseline
        return Checkpoint(
            snapshot=self.stream.snapshot(),
            run=sequencer.run,
            seq=None if sequencer.expected is None else sequencer.expected - 1,
            seen=self.seen,
            baseline_gathered=baseline.gathered if baseline else 0,
            baseline_complete=baseline.complete if baseline else False,
            baseline_kept=self.route.baseline_samples > 0 and baseline is None,
            baseline_misfits=baseline.misfits if baseline else 0,
            baseline_captures=baseline.captures if baseline else 0,
            baseline_seconds=baseline.seconds if baseline else 0.0,
            baseline_last_time=baseline.last_time if baseline else 0.0,
            baseline_pauses=baseline.pauses if baseline else (),
            held=list(self.held.frames) if self.held else [],
            samples=self.staleness.samples.copy(),
            decisions=self.staleness.decisions.copy(),
        )

    def volatile(self) -> Volatile:
        return Volatile(
            self.staleness.heard,
            self.silent_since,
            self.stale,
            self.staleness.trouble,
            self.decisions.copy(),
            self.gaps,
        )

    def resume(self, checkpoint: Checkpoint, volatile: Volatile | None, command: Command) -> None:
        """Take over all but the stream's own snapshot. After a restart there is no `volatile`."""
        self.seen = checkpoint.seen
        if self.baseline:
            self.baseline.gathered, self.baseline.misfits = (
                checkpoint.baseline_gathered,
                checkpoint.baseline_misfits,
            )
            self.baseline.captures = checkpoint.baseline_captures
            self.baseline.seconds = checkpoint.baseline_seconds
            self.baseline.last_time = checkpoint.baseline_last_time
            self.baseline.pauses = checkpoint.baseline_pauses
            if checkpoint.baseline_complete:
                self.baseline.needed = checkpoint.baseline_gathered
        self.staleness.resume(checkpoint, command, restarted=volatile is None)
        if volatile is None and self.stream.intake.order:
            self.stream.intake.order.wait_anew(command.now)
        if volatile:
            self.staleness.heard, self.staleness.trouble = volatile.heard, volatile.trouble
            self.silent_since, self.stale = volatile.silent_since, volatile.stale
            self.decisions, self.gaps = volatile.decisions, volatile.gaps

    def state_event(self, evicted: bool = False) -> StateEvent:
        stream, last = self.stream, self.stream.last_decision
        return StateEvent(
            stream=stream.name,
            state="evicted" if evicted else self.state,
            alarm=self.alarm,
            statistic=last.statistic if last else None,
            threshold=last.threshold if last else None,
            samples=stream.position,
            time=self.seen,
            model=stream.fingerprint or None,
            reason=self.stale or (last.reason if last else None),
            health=last.health if last else None,
            alarms=tuple(stream.alarms.values()),
        )

    def status(self, with_history: bool) -> StreamStatus:
        event, last, baseline = self.state_event(), self.stream.last_decision, self.baseline
        meter = None if self.stale else self.stream.meter  # The last figure would read as the present one.
        recent = self.recent if with_history else ()
        return StreamStatus(
            stream=event.stream,
            state=self.state,
            alarm=event.alarm,
            statistic=event.statistic,
            threshold=event.threshold,
            reason=event.reason,
            label=last.label if last else None,
            model=event.model,
            samples=event.samples,
            seen=self.seen,
            decisions=self.decisions.copy(),
            gaps=self.gaps,
            learned=baseline.share if baseline else 1.0 if self.held else None,
            history=[float(f"{value:.5g}") if math.isfinite(value) else None for value in recent],
            explanation=EXPLANATIONS[self.stale] if self.stale else None,
            stale_after=self.route.stale_after or self.staleness.timeout(self.stream),
            health=event.health,
            alarms=event.alarms,
            learns=self.route.baseline_samples > 0,
            velocities=meter.latest if meter else {},
        )
