"""What a worker does with a message: it takes it to its stream, by the fast path where it can."""

import traceback
from time import perf_counter, thread_time

from streamdet.daemon.workers import baselines, results
from streamdet.daemon.workers.commands import Command, LogLine, ProcessMessages, Reply
from streamdet.daemon.workers.roster import Roster
from streamdet.daemon.workers.staleness import Staleness
from streamdet.daemon.workers.state import StreamState
from streamdet.streams.cadence import LEAST_PAUSE
from streamdet.streams.counters import MESSAGES, REJECTED, SAMPLES, count_outcome
from streamdet.streams.fast_path import Arrival, open_fast_path
from streamdet.streams.order import Hurry
from streamdet.streams.outcome import MessageOutcome
from streamdet.streams.tap import sample_frames
from streamdet.wire.codec import (
    Message,
    MessageError,
    Samples,
    WireFields,
    decode,
    read_fields,
    stream_of,
    to_message,
)
from streamdet.wire.events import Ack

_HEAVY_SECONDS = 0.002


class MessageHandler:
    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self.tapped: tuple[str, ...] = ()
        """The prefixes of the streams whose samples are published."""

    def process(self, command: ProcessMessages, reply: Reply) -> None:
        max_bytes, streams = self._roster.config.limits.message_bytes, self._roster.streams
        arrival = Arrival(command.now, command.monotonic)
        fast_messages = fast_samples = 0
        began = cpu_read_at = perf_counter()
        cpu = thread_time()
        for frame in command.frames:
            try:
                fields = read_fields(frame, max_bytes)
                state = streams.get(fields.stream)
                if state is not None and (fast := state.fast_path) is not None and fast.take(fields, arrival):
                    if fast.due > 0:
                        fast_messages += 1
                        fast_samples += fast.count
                        began = 0.0  # Reading the clock would cost a tenth of such a message.
                        continue
                    began = began or perf_counter()
                    samples, events = fast.judge(fields, command.now)
                    fast_messages += 1
                    fast_samples += fast.count or len(samples)
                    results.pass_on(state, samples, False, events, command, reply)
                else:
                    began = began or perf_counter()
                    if self._receive(fields, state, command, reply):
                        began = 0.0  # Its time is that of all the messages which had waited for it.
            except Exception as error:
                self._reject_frame(error, frame, command, reply)
            ended = perf_counter()
            if began and ended - began > _HEAVY_SECONDS:
                # The system may only have run something else. CPU time tells, but is too dear to read for
                # every message, so the quick ones since its last reading count as pure CPU time.
                cpu_at_start = cpu + (began - cpu_read_at)
                cpu, cpu_read_at = thread_time(), ended
                if cpu - cpu_at_start > _HEAVY_SECONDS:
                    reply.slow[stream_of(frame)] = cpu - cpu_at_start
            began = ended
        if fast_messages:
            MESSAGES.add(reply.counts, "accepted", fast_messages)
            SAMPLES.add(reply.counts, amount=fast_samples)

    def _reject_frame(self, error: Exception, frame: bytes, command: Command, reply: Reply) -> None:
        # A fault in one model or feature plugin must not take the other streams down.
        refusal = (
            error if isinstance(error, MessageError) else MessageError("internal", traceback.format_exc())
        )
        try:
            message = decode(frame, self._roster.config.limits.message_bytes)
        except Exception:
            message = Message(stream_of(frame), None)
        self._reject(refusal, message, command, reply)

    def _reject(
        self, error: MessageError, message: Message, command: Command, reply: Reply, counts: bool = True
    ) -> None:
        if counts:
            REJECTED.add(reply.counts, error.reason)
        if state := self._roster.streams.get(message.stream):
            results.settle(state, command, reply)
            state.seen, state.silent_since = command.now, command.monotonic
            state.staleness.note_refusal(error, command)
            self._roster.changed.add(message.stream)
        reply.log[f"rejected_{error.reason}"] = LogLine(message.stream, str(error))
        if message.run is not None:
            text = "an error inside the daemon: see its log" if error.reason == "internal" else str(error)
            # Without a stream there will be no checkpoint, and the sender must not wait for one.
            unsaved = None if message.stream in self._roster.streams else message.seq
            reply.requests.append(
                Ack(message.stream, message.run, -1, None, unsaved=unsaved, refused=message.seq, error=text)
            )

    def _receive(self, fields: WireFields, known: StreamState | None, command: Command, reply: Reply) -> bool:
        """True if messages that had waited were taken too."""
        if known:
            results.settle(known, command, reply)
        message = to_message(fields)
        state = known or self._roster.candidate(message.stream, command)
        if state.baseline and message.samples is not None:
            baselines.settle_channels(state, message, message.samples, reply)
        had_samples, was_stale = state.stream.position > 0, state.stale
        outcome = state.stream.receive(message, command.now)
        if outcome.error and message.first is None and not known:
            raise outcome.error
        if not known:
            self._roster.admit(state, command, reply)
        state.seen, state.silent_since = command.now, command.monotonic
        self._follow_up(state, message, outcome, command, reply)
        if state.stream.intake.is_waiting:
            # A sender that asks for an acknowledgement expects its decisions with it.
            return self.release(state, command, reply, "blocks" if outcome.disposition == "probe" else "")
        if had_samples and not was_stale and outcome.disposition == "accepted" and not outcome.gap:
            assert message.samples is not None
            self._open_fast_path(state, fields, message.samples)
        return False

    def release(self, state: StreamState, command: Command, reply: Reply, hurry: Hurry = "") -> bool:
        """Take the stream's messages whose wait is over. True if there were any."""
        has_taken = False
        try:
            for message, outcome in state.stream.release(command.now, hurry):
                has_taken = True
                self._follow_up(state, message, outcome, command, reply)
        except Exception:  # A fault in one model or feature plugin must not take the other streams down.
            self._roster.changed.add(state.stream.name)
            reply.log["rejected_internal"] = LogLine(state.stream.name, traceback.format_exc())
            state.staleness.trouble = "refused"
        return has_taken

    def _follow_up(
        self, state: StreamState, message: Message, outcome: MessageOutcome, command: Command, reply: Reply
    ) -> None:
        count_outcome(reply.counts, message, outcome)
        message = outcome.arranged or message
        name, samples = message.stream, message.samples
        self._roster.changed.add(name)
        has_samples = outcome.disposition == "accepted" and samples is not None and len(samples) > 0
        if are_first := has_samples and samples is not None and len(samples) == state.stream.position:
            state.staleness = Staleness(command)
        state.staleness.note_message(outcome, has_samples, command)
        state.gaps += outcome.gap
        if outcome.lost:
            reply.log["gap"] = LogLine(name, f"{outcome.lost:,} messages before seq {message.seq} never came")
        if has_samples and samples is not None:
            self._use_samples(state, message, samples, outcome, command, reply)
        elif outcome.late:
            results.pass_on_late(state, outcome, command, reply)
        elif outcome.error:
            self._reject(outcome.error, message, command, reply, counts=not outcome.waited)
        elif outcome.resend_from is not None and message.run is not None:
            reply.requests.append(Ack(name, message.run, -1, outcome.resend_from))
        elif outcome.disposition == "probe":
            reply.wants_checkpoint = True
        if are_first and message.first is None:
            # Nobody will resend these. Only a stream that is stored can count what a crash loses as a gap.
            results.checkpoint(state, command, reply)
            reply.wants_write = True
        if state.stale:
            self._roster.evictable.discard(name)
            if not state.stale_reason(command.monotonic):
                self._roster.set_stale(state, None, reply)

    def _open_fast_path(self, state: StreamState, fields: WireFields, samples: Samples) -> None:
        if state.fast_path_wait:
            state.fast_path_wait -= 1
        elif not self._is_tapped(fields.stream):
            # Within this time there is no pause, so only the last arrival matters to the stream's cadence.
            until = state.staleness.samples.monotonic + LEAST_PAUSE
            state.fast_path = open_fast_path(state.stream, fields, samples, until)

    def _is_tapped(self, name: str) -> bool:
        return bool(self.tapped) and f"{name} ".startswith(self.tapped)

    def _use_samples(
        self,
        state: StreamState,
        message: Message,
        samples: Samples,
        outcome: MessageOutcome,
        command: Command,
        reply: Reply,
    ) -> None:
        if self._is_tapped(message.stream):
            reply.frames += sample_frames(state.stream, message, samples, outcome.gap, command.now)
        if state.held:
            baselines.keep_samples(state, message, samples, outcome.gap, command, reply)
            baselines.trim_held(state, self._roster.config.limits, len(self._roster.learners), reply)
        else:
            results.pass_on(state, samples, outcome.gap, outcome.events, command, reply)
