"""Whether a stream has gone without a decision for too long, and why."""

from streamdet.daemon.storage.records import Checkpoint
from streamdet.daemon.workers.commands import Command
from streamdet.streams.cadence import LEAST_TIMEOUT, Cadence
from streamdet.streams.outcome import MessageOutcome
from streamdet.streams.stream import Stream
from streamdet.wire.codec import MessageError
from streamdet.wire.events import StaleReason


class Staleness:
    """One stream's timeouts: for its next samples, and for its next decision."""

    __slots__ = ("_gaps", "decisions", "heard", "samples", "trouble")

    def __init__(self, command: Command) -> None:
        self.heard = command.monotonic
        """When any message last came."""
        self.samples = Cadence(command.now, command.monotonic, command.monotonic)
        self.decisions = self.samples.copy()
        self.trouble: StaleReason | None = None
        """The last thing that went wrong since the last decision."""
        self._gaps = 0

    def note_refusal(self, error: MessageError, command: Command) -> None:
        self.heard = command.monotonic
        self.trouble = error.reason if error.reason in ("channels", "rate") else "refused"

    def note_message(self, outcome: MessageOutcome, has_samples: bool, command: Command) -> None:
        if not outcome.waited:
            self.heard = command.monotonic
        if has_samples or outcome.moves_clock:
            self.samples.note(command.now, command.monotonic)
            if outcome.gap:
                # One gap is the sleep before a capture. It takes a second one to break a window.
                self._gaps += 1
                if self._gaps > 1:
                    self.trouble = (
                        "lost_messages" if outcome.lost else "restarts" if outcome.restart else "gaps"
                    )
        elif outcome.late:
            self.trouble = "late"
        elif outcome.disposition == "duplicate":
            self.trouble = "duplicates"
        elif outcome.disposition == "set_aside":
            self.trouble = "lost_messages"
        elif outcome.disposition == "accepted" and not outcome.arranged:
            self.trouble = "empty"

    def note_progress(self, command: Command) -> None:
        """A window was decided or, while there is no model, samples were kept for one."""
        self.decisions.note(command.now, command.monotonic, self.trouble is None)
        self.trouble, self._gaps = None, 0

    def timeout(self, stream: Stream) -> float:
        """The seconds that may pass without a decision, where the config does not say."""
        model = stream.model
        samples = 1 if model is None else model.hop if stream.last_decision else max(model.hop, model.window)
        rate, delay = stream.intake.rate, stream.intake.longest_delay
        return max(
            self.decisions.timeout(samples / rate if rate else 0) + delay, self._samples_timeout(stream)
        )

    def _samples_timeout(self, stream: Stream) -> float:
        rate = stream.intake.rate
        return self.samples.timeout(1 / rate if rate else 0) + stream.intake.longest_delay

    def reason(self, stream: Stream, stale_after: float | None, monotonic: float) -> StaleReason | None:
        """Why the stream is stale, if it is."""
        if monotonic - min(self.samples.monotonic, self.decisions.monotonic) <= (
            stale_after or LEAST_TIMEOUT
        ):
            return None
        for_samples = stale_after or self._samples_timeout(stream)
        has_samples = monotonic - self.samples.monotonic <= for_samples
        if has_samples and monotonic - self.decisions.monotonic <= (stale_after or self.timeout(stream)):
            return None
        # The messages that came just after the last decision do not explain why there is no other.
        if monotonic - self.heard > for_samples / 2:
            return "silent"
        return self.trouble or ("idle" if stream.model and stream.model.cycles else "slow")

    def resume(self, checkpoint: Checkpoint, command: Command, restarted: bool) -> None:
        seen = Cadence(checkpoint.seen, 0, 0)
        self.samples, self.decisions = (
            cadence.after_restart(command.now, command.monotonic) if restarted else cadence.copy()
            for cadence in (checkpoint.samples or seen, checkpoint.decisions or seen)
        )
        if restarted:
            self.heard = self.samples.monotonic
