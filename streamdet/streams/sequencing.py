"""Finding duplicates, losses and restarts of the sender, from the `run`, `seq` and `first` of messages."""

from streamdet.streams.outcome import MessageOutcome
from streamdet.wire.codec import Message, Run

_MAX_FORMER_RUNS = 4


class Sequencer:
    """Where a stream stands in its sender's count of messages."""

    __slots__ = ("expected", "former_runs", "gap_pending", "run")

    def __init__(self) -> None:
        self.run: Run | None = None
        self.expected: int | None = None
        """The `seq` that should come next."""
        self.former_runs: dict[Run | None, int] = {}
        """The same for the latest earlier runs, whose late messages must still be known for duplicates."""
        self.gap_pending = False
        """The next samples follow a gap."""

    def place(self, message: Message, has_samples: bool) -> MessageOutcome:
        """Judge `message`, and move past it if it is accepted. `has_samples` is said of the stream so far."""
        if message.seq == self.expected and message.run == self.run and message.samples is not None:
            outcome = MessageOutcome("accepted")
        else:
            outcome = self._place_irregular(message, has_samples)
        if outcome.disposition == "accepted" and message.seq is not None:
            self.expected = message.seq + 1
        return outcome

    def _place_irregular(self, message: Message, has_samples: bool) -> MessageOutcome:
        seq, run, is_probe = message.seq, message.run, message.samples is None
        expected = self.expected if run == self.run else self.former_runs.get(run)
        lost, restart = 0, run != self.run and has_samples
        if seq is not None:
            # Without a run, a `seq` that goes back cannot be told from a sender that began again.
            if expected is not None and seq < expected and run is not None:
                if not is_probe:
                    return MessageOutcome("duplicate")
                self._switch_run(run, expected)
                return MessageOutcome("probe")
            if message.first is not None:
                oldest_needed = max(message.first, expected or 0)
                if is_probe or seq > oldest_needed:
                    return MessageOutcome("probe" if is_probe else "set_aside", resend_from=oldest_needed)
            if expected is not None:
                lost, restart = max(0, seq - expected), restart or seq < expected
        self._switch_run(run, expected)
        return MessageOutcome("accepted", gap=restart or lost > 0, lost=lost, restart=restart)

    def _switch_run(self, run: Run | None, expected: int | None) -> None:
        if run == self.run:
            return
        self.former_runs.pop(run, None)
        if self.run is not None and self.expected is not None:
            self.former_runs[self.run] = self.expected
        if len(self.former_runs) > _MAX_FORMER_RUNS:
            oldest = next(iter(self.former_runs))
            del self.former_runs[oldest]
        self.run, self.expected, self.gap_pending = run, expected, True
