"""What a stream has lately done: whether it has gone without a decision for too long, and why."""

import msgspec

from streamdet.common.decisions import DECISIONS, DecisionName
from streamdet.streams.cadence import LEAST_TIMEOUT, Cadence, Moment
from streamdet.streams.outcome import MessageOutcome
from streamdet.streams.stream import Stream
from streamdet.wire.events import StaleReason

_TROUBLES: dict[str, StaleReason] = {"duplicate": "duplicates", "set_aside": "lost_messages"}


class Activity(msgspec.Struct, array_like=True, gc=False):
    """It outlasts the death of a worker. Only `seen` and the cadences outlast a restart of the daemon."""

    samples: Cadence
    progress: Cadence
    """That of its decisions or, while there is no model, of the samples that are kept for one."""
    heard: float
    """The monotonic time of its last message."""
    silent_since: float
    """The same for eviction, to which the time that the daemon was switched off does not count."""
    seen: float = 0.0
    """The Unix time of its last message."""
    stale: StaleReason | None = None
    trouble: StaleReason | None = None
    """The last thing that went wrong since the last decision."""
    gaps: int = 0
    gaps_since_progress: int = 0
    decisions: dict[DecisionName, int] = msgspec.field(default_factory=lambda: dict.fromkeys(DECISIONS, 0))

    @classmethod
    def starting(cls, at: Moment) -> "Activity":
        return cls(Cadence.starting(at), Cadence.starting(at), at.monotonic, at.monotonic)

    def note_message(self, at: Moment) -> None:
        self.seen, self.heard, self.silent_since = at.now, at.monotonic, at.monotonic

    def note_first_samples(self, at: Moment) -> None:
        """The wait for them says nothing of the stream's pace."""
        self.samples, self.progress = Cadence.starting(at), Cadence.starting(at)
        self.heard, self.trouble = at.monotonic, None

    def note_outcome(self, outcome: MessageOutcome, at: Moment) -> None:
        self.gaps += outcome.gap
        if outcome.samples is not None or outcome.moves_clock:
            self.samples.note(at)
            self.gaps_since_progress += outcome.gap
            # One gap is the sleep before a capture. It takes a second one to break a window.
            if outcome.gap and self.gaps_since_progress > 1:
                self.trouble = "lost_messages" if outcome.lost else "restarts" if outcome.restart else "gaps"
        elif outcome.late:
            self.trouble = "late"
        elif outcome.disposition == "accepted" and not outcome.arranged:
            self.trouble = "empty"
        else:
            self.trouble = _TROUBLES.get(outcome.disposition, self.trouble)

    def note_progress(self, at: Moment) -> None:
        self.progress.note(at, regular=self.trouble is None)
        self.trouble, self.gaps_since_progress = None, 0

    def timeouts(self, stream: Stream) -> tuple[float, float]:
        """The seconds that may pass without samples, and without a decision."""
        model, route, rate = stream.model, stream.intake.route, stream.intake.rate
        if route.stale_after:
            return route.stale_after, route.stale_after
        needed = 1 if model is None else model.hop if stream.last_decision else max(model.hop, model.window)
        delay = (route.hold or 0) + (route.wait or 0)  # Tags that report on change may all rest for so long.
        for_samples = self.samples.timeout(1 / rate if rate else 0) + delay
        return for_samples, max(for_samples, self.progress.timeout(needed / rate if rate else 0) + delay)

    def overdue(self, stream: Stream, monotonic: float) -> StaleReason | None:
        """Why samples or a decision are overdue, if they are."""
        no_samples, no_progress = monotonic - self.samples.monotonic, monotonic - self.progress.monotonic
        if max(no_samples, no_progress) <= (stream.intake.route.stale_after or LEAST_TIMEOUT):
            return None  # This is asked of every stream each second, so it spares most of them the rest.
        for_samples, for_decision = self.timeouts(stream)
        if no_samples <= for_samples and no_progress <= for_decision:
            return None
        # The messages that came just after the last decision do not explain why there is no other.
        if monotonic - self.heard > for_samples / 2:
            return "silent"
        return self.trouble or ("idle" if stream.model and stream.model.cycles else "slow")
