"""A stream as a worker keeps it: with its silence, counters, recent statistics, clip and baseline."""

import math
from array import array

from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage.records import Checkpoint
from streamdet.daemon.workers.commands import Command, Route, Volatile
from streamdet.daemon.workers.status import StreamStatus
from streamdet.decisions import DECISIONS
from streamdet.model import Model
from streamdet.streams.baseline import Baseline
from streamdet.streams.clips import Clipper, lead_length
from streamdet.streams.stream import Stream
from streamdet.wire.events import AlarmEvent, DecisionEvent, State, StateEvent

_RECENT_STATISTICS = 60


class StreamState:
    __slots__ = (
        "baseline",
        "clipper",
        "decisions",
        "gaps",
        "heard",
        "recent",
        "route",
        "seen",
        "stale",
        "stream",
    )

    def __init__(self, name: str, route: Route, model: Model | None, limits: Limits) -> None:
        lead = lead_length(model, limits.clip_windows) if model else 0
        self.stream = Stream(name, model, max_windows=limits.windows_per_message, lead=lead)
        self.route = route
        self.clipper = Clipper(self.stream, route.model_path or "", limits.clip_windows)
        is_learning = model is None and route.baseline_samples > 0
        self.baseline = Baseline(name, route.baseline_samples) if is_learning else None
        self.seen = self.heard = 0.0
        """When its last message came, in Unix and in monotonic time."""
        self.stale = False
        self.decisions = dict.fromkeys(DECISIONS, 0)
        self.gaps = 0
        self.recent = array("f")
        """The statistics of its last windows; NaN for an invalid one."""

    def note_decision(self, event: DecisionEvent) -> None:
        self.decisions[event.decision] += 1
        self.recent.append(math.nan if event.statistic is None else event.statistic)
        if len(self.recent) > 2 * _RECENT_STATISTICS:
            del self.recent[:-_RECENT_STATISTICS]

    @property
    def state(self) -> State:
        if self.stale:
            return "stale"
        if self.baseline:
            return "learning"
        last = self.stream.last_decision
        return last.decision if last else "waiting"

    @property
    def alarm(self) -> AlarmEvent | None:
        """The open alarm that was raised last."""
        return next(reversed(self.stream.alarms.values()), None)

    def checkpoint(self) -> Checkpoint:
        sequencer, baseline = self.stream.sequencer, self.baseline
        return Checkpoint(
            snapshot=self.stream.snapshot(),
            run=sequencer.run,
            seq=None if sequencer.expected is None else sequencer.expected - 1,
            seen=self.seen,
            baseline_gathered=baseline.gathered if baseline else 0,
            baseline_complete=baseline.complete if baseline else False,
        )

    def volatile(self) -> Volatile:
        return Volatile(self.heard, self.stale, self.decisions.copy(), self.gaps)

    def resume(self, checkpoint: Checkpoint, volatile: Volatile | None, command: Command) -> None:
        """Take over all but the stream's own snapshot. After a restart there is no `volatile`."""
        self.seen = checkpoint.seen
        if self.baseline:
            self.baseline.gathered = checkpoint.baseline_gathered
        if volatile:
            self.heard, self.stale = volatile.heard, volatile.stale
            self.decisions, self.gaps = volatile.decisions, volatile.gaps
        else:
            # Time spent switched off makes a stream stale, but does not count towards its eviction.
            self.heard = command.monotonic
            self.stale = command.now - checkpoint.seen > self.route.stale_after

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
        )

    def status(self, with_history: bool) -> StreamStatus:
        event, last, baseline = self.state_event(), self.stream.last_decision, self.baseline
        recent = self.recent[-_RECENT_STATISTICS:] if with_history else ()
        return StreamStatus(
            stream=event.stream,
            state=self.state,
            alarm=event.alarm,
            statistic=event.statistic,
            threshold=event.threshold,
            reason=last.reason if last else None,
            label=last.label if last else None,
            model=event.model,
            samples=event.samples,
            seen=self.seen,
            decisions=self.decisions.copy(),
            gaps=self.gaps,
            learned=min(1.0, baseline.gathered / baseline.needed) if baseline else None,
            history=[float(f"{value:.5g}") if math.isfinite(value) else None for value in recent],
        )
