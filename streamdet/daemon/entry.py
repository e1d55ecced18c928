"""A stream as the daemon keeps it: with its silence, counters, recent statistics, clip and baseline."""

import math
from array import array

from streamdet.daemon.clips import Baseline, Clipper, lead_length
from streamdet.daemon.config import Limits
from streamdet.daemon.orders import Route, Saved, StreamStatus
from streamdet.daemon.stream import Stream
from streamdet.model import Model
from streamdet.wire.events import AlarmEvent, DecisionEvent, State, StateEvent

HISTORY = 60
_COUNTERS = {"H0": 0, "H1": 1, "invalid": 2}
_GAPS = 3


class Entry:
    __slots__ = ("baseline", "clipper", "counts", "heard", "recent", "route", "seen", "stale", "stream")

    def __init__(self, name: str, route: Route, model: Model | None, limits: Limits) -> None:
        lead = lead_length(model, limits.clip_windows) if model else 0
        self.stream = Stream(name, model, max_windows=limits.windows_per_message, lead=lead)
        self.route = route
        self.clipper = Clipper(self.stream, route.model or "", limits.clip_windows)
        self.baseline = None if model else Baseline(name, route.baseline)
        self.seen = self.heard = 0.0
        """When its last message came, in Unix and in monotonic time."""
        self.stale = False
        self.counts = [0, 0, 0, 0]
        self.recent = array("f")

    def note_decision(self, event: DecisionEvent) -> None:
        self.counts[_COUNTERS[event.decision]] += 1
        self.recent.append(math.nan if event.statistic is None else event.statistic)
        if len(self.recent) > 2 * HISTORY:
            del self.recent[:-HISTORY]

    def note_gap(self) -> None:
        self.counts[_GAPS] += 1

    @property
    def state(self) -> State:
        if self.stale:
            return "stale"
        if self.baseline:
            return "learning"
        last = self.stream.last
        return last.decision if last else "waiting"  # type: ignore[return-value]

    @property
    def alarm(self) -> AlarmEvent | None:
        return next(reversed(self.stream.alarms.values()), None)

    def save(self) -> Saved:
        stream, baseline = self.stream, self.baseline
        return Saved(
            stream.snapshot(),
            stream.run,
            None if stream.expected is None else stream.expected - 1,
            self.seen,
            baseline.gathered if baseline else 0,
            baseline.ripe if baseline else False,
            (self.heard, self.stale, self.counts.copy()),
        )

    def resume(self, saved: Saved, now: float, clock: float) -> None:
        """Take over all of `saved` but the stream's own snapshot."""
        self.seen = saved.seen
        if self.baseline:
            self.baseline.gathered = saved.gathered
        if saved.live:
            self.heard, self.stale, self.counts = saved.live
        else:
            # Time spent switched off makes a stream stale, but does not count towards its eviction.
            self.heard = clock
            self.stale = now - saved.seen > self.route.stale_after

    def state_event(self, state: State | None = None) -> StateEvent:
        stream, last = self.stream, self.stream.last
        return StateEvent(
            stream.name,
            state or self.state,
            self.alarm,
            last.statistic if last else None,
            last.threshold if last else None,
            stream.position,
            self.seen,
            stream.model.fingerprint[:8] if stream.model else None,
        )

    def status(self, with_history: bool) -> StreamStatus:
        event, last, baseline = self.state_event(), self.stream.last, self.baseline
        recent = self.recent[-HISTORY:] if with_history else ()
        return StreamStatus(
            event.stream,
            event.state,
            event.alarm,
            event.statistic,
            event.threshold,
            last.reason if last else None,
            last.label if last else None,
            event.model,
            event.samples,
            self.seen,
            dict(zip(_COUNTERS, self.counts, strict=False)),
            self.counts[_GAPS],
            min(1.0, baseline.gathered / baseline.needed) if baseline else None,
            [float(f"{value:.5g}") if math.isfinite(value) else None for value in recent],
        )
