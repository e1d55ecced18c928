"""Finding duplicates, losses and restarts of the sender, from the `run`, `seq` and `first` of messages."""

import msgspec

from streamdet.streams.outcome import MessageOutcome
from streamdet.wire.codec import Message, Run

_MAX_FORMER_RUNS = 4
_MAX_MISSING_RANGES = 128


class Sequencer(msgspec.Struct, gc=False):
    """Where a stream stands in its sender's count of messages."""

    run: Run | None = None
    expected: int | None = None
    """The `seq` that should come next."""
    former_runs: dict[Run | None, int] = {}
    """The same for the latest earlier runs, whose late messages must still be known for duplicates."""
    gap_pending: bool = False
    """The next samples follow a gap."""
    missing: list[tuple[int, int]] = []
    """The ranges of `seq` that messages with a time have passed over. Those messages may only be late."""
    counted: int = 0
    """The `seq` below which the missing ones have been counted as lost."""

    def place(self, message: Message, has_samples: bool) -> MessageOutcome:
        """Judge `message`, and move past it if it is accepted. `has_samples` is said of the stream so far."""
        if message.seq == self.expected and message.run == self.run and message.samples is not None:
            outcome = MessageOutcome("accepted")
        elif self.missing and self._fills_in(message):
            return MessageOutcome("accepted")
        else:
            outcome = self._place_irregular(message, has_samples)
        if outcome.disposition == "accepted" and message.seq is not None:
            self.expected = message.seq + 1
        return outcome

    @property
    def is_settled(self) -> bool:
        """No gap is pending, and no missing message is yet to be counted."""
        return not (self.gap_pending or (self.missing and self.missing[-1][1] > self.counted))

    def newly_lost(self, message: Message, spared: int = 0) -> int:
        """The stream goes on with `message`: how many before it have thus been waited for in vain.

        The last `spared` before it may still come.
        """
        if not self.missing or message.seq is None or message.run != self.run:
            return 0
        return self._count_lost(self.missing, message.seq - spared)

    def _count_lost(self, ranges: list[tuple[int, int]], below: int) -> int:
        counted, self.counted = self.counted, max(self.counted, min(below, ranges[-1][1]) if ranges else 0)
        return sum(max(0, min(stop, below) - max(start, counted)) for start, stop in ranges)

    def _fills_in(self, message: Message) -> bool:
        seq = message.seq
        if seq is not None and message.run == self.run and message.time is not None:
            for place, (start, stop) in enumerate(self.missing):
                if start <= seq < stop:
                    parts = (start, seq), (seq + 1, stop)
                    self.missing[place : place + 1] = [part for part in parts if part[0] < part[1]]
                    return True
        return False

    def _place_irregular(self, message: Message, has_samples: bool) -> MessageOutcome:
        seq, run, is_probe = message.seq, message.run, message.samples is None
        expected = self.expected if run == self.run else self.former_runs.get(run)
        may_overtake = message.time is not None and message.first is None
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
            if lost and expected and not restart and may_overtake:
                self.missing.append((expected, seq))
                forgotten = self.missing[:-_MAX_MISSING_RANGES]
                del self.missing[:-_MAX_MISSING_RANGES]
                lost = self._count_lost(forgotten, seq)
        if restart or run != self.run:
            lost += self._count_lost(self.missing, self.expected or 0)
            self.missing, self.counted = [], 0
        if seq and expected is None and run is not None and may_overtake:
            self.missing, self.counted = [(0, seq)], seq  # Those before the first to come may be late too.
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
