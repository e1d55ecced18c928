"""What a worker does with a message: it takes it to its stream, by the fast path where it can."""

import traceback
from collections.abc import Iterator
from time import perf_counter, thread_time

from streamdet.daemon.workers import baselines
from streamdet.daemon.workers.results import Results
from streamdet.daemon.workers.roster import Roster
from streamdet.streams.cadence import LEAST_PAUSE
from streamdet.streams.counters import MESSAGES, RECEIVED, REJECTED, SAMPLES, count_outcome
from streamdet.streams.fast_path import open_fast_path
from streamdet.streams.order import Hurry
from streamdet.streams.outcome import MessageOutcome
from streamdet.streams.state import StreamState
from streamdet.streams.tap import tapped_samples
from streamdet.wire.bundles import MARK, Bundle
from streamdet.wire.codec import Message, MessageError, WireFields, decode, read_fields, stream_of, to_message
from streamdet.wire.events import Ack

_HEAVY_SECONDS = 0.002


def process(roster: Roster, messages: list[bytes], results: Results) -> None:
    max_bytes, streams, at, reply = (
        roster.config.limits.message_bytes,
        roster.streams,
        results.at,
        results.reply,
    )
    fast_messages = fast_samples = 0
    began = cpu_read_at = perf_counter()
    cpu = thread_time()
    has_bundles = max(messages, default=b"") >= MARK
    for encoded in _unbundle(roster, messages, results) if has_bundles else messages:
        try:
            fields = read_fields(encoded, max_bytes)
            state = streams.get(fields.stream)
            if state is not None and (fast := state.fast_path) is not None and fast.take(fields, at):
                if fast.due > 0:
                    fast_messages += 1
                    fast_samples += fast.count
                    began = 0.0  # Reading the clock would cost a tenth of such a message.
                    continue
                began = began or perf_counter()
                samples, events = fast.judge(fields, at.now)
                fast_messages += 1
                fast_samples += fast.count or len(samples)
                results.pass_on(state, samples, False, events)
            else:
                began = began or perf_counter()
                if _receive(roster, fields, state, results):
                    began = 0.0  # Its time is that of all the messages which had waited for it.
        except Exception as error:  # A fault in one model or feature plugin must not take the others down.
            refusal = (
                error if isinstance(error, MessageError) else MessageError("internal", traceback.format_exc())
            )
            REJECTED.add(reply.counts, refusal.reason)
            _reject(roster, refusal, _as_far_as_readable(encoded, max_bytes), results)
        ended = perf_counter()
        if began and ended - began > _HEAVY_SECONDS:
            # The system may only have run something else. CPU time tells, but is too dear to read for every
            # message, so the quick ones since its last reading count as pure CPU time.
            cpu_at_start = cpu + (began - cpu_read_at)
            cpu, cpu_read_at = thread_time(), ended
            if cpu - cpu_at_start > _HEAVY_SECONDS:
                reply.slow[stream_of(encoded)] = cpu - cpu_at_start
        began = ended
    if fast_messages:
        MESSAGES.add(reply.counts, "accepted", fast_messages)
        SAMPLES.add(reply.counts, amount=fast_samples)


def _unbundle(roster: Roster, messages: list[bytes], results: Results) -> Iterator[bytes]:
    """Each message, but for those of a bundle that the fast path takes together after the one before."""
    counts = results.reply.counts
    for encoded in messages:
        if (bundle := Bundle.read(encoded)) is None:
            yield encoded
            continue
        RECEIVED.add(counts, amount=bundle.readings - 1)
        name, (times, rows), place = stream_of(encoded), bundle.numbers(), 0
        while place < bundle.readings:
            yield bundle.message(place)
            place += 1
            state = roster.streams.get(name)
            if state and (fast := state.fast_path) and not fast.tags:
                taken = fast.take_rows(rows[place:], None if times is None else times[place:], results.at)
                MESSAGES.add(counts, "accepted", taken)
                SAMPLES.add(counts, amount=taken)
                place += taken


def _as_far_as_readable(encoded: bytes, max_bytes: int) -> Message:
    try:
        return decode(encoded, max_bytes)
    except Exception:
        return Message(stream_of(encoded), None)


def _reject(roster: Roster, error: MessageError, message: Message, results: Results) -> None:
    if state := roster.streams.get(message.stream):
        results.settle(state)
        state.activity.note_message(results.at)
        state.activity.trouble = error.reason if error.reason in ("channels", "rate") else "refused"
        roster.changed.add(message.stream)
    results.log(f"rejected_{error.reason}", message.stream, str(error))
    if message.run is not None:
        text = "an error inside the daemon: see its log" if error.reason == "internal" else str(error)
        # Without a stream there will be no checkpoint, and the sender must not wait for one.
        unsaved = None if state else message.seq
        results.reply.requests.append(Ack(message.stream, message.run, -1, None, unsaved, message.seq, text))


def _receive(roster: Roster, fields: WireFields, known: StreamState | None, results: Results) -> bool:
    """Take a message the whole way. True if messages that had waited were taken too."""
    if known:
        results.settle(known)
    message = to_message(fields)
    state = known or roster.candidate(message.stream, results)
    if state.baseline:
        baselines.settle_channels(state, message, results)
    was_steady = state.stream.position > 0 and not state.activity.stale
    outcome = state.stream.receive(message, results.at.now)
    if not known:
        if outcome.error and message.first is None:
            raise outcome.error
        roster.admit(state, results)
    state.activity.note_message(results.at)
    _follow_up(roster, state, message, outcome, results)
    if state.stream.intake.is_waiting:
        # A sender that asks for an acknowledgement expects its decisions with it.
        return release(roster, state, results, "blocks" if outcome.disposition == "probe" else "")
    if was_steady and outcome.disposition == "accepted" and not outcome.gap:
        if state.fast_path_wait:
            state.fast_path_wait -= 1
        elif not roster.is_tapped(message.stream):
            # Within this time there is no pause, so only the last arrival matters to the stream's cadence.
            until = state.activity.samples.monotonic + LEAST_PAUSE
            state.fast_path = open_fast_path(
                state.stream, message, fields.dtype if fields.data else None, until
            )
    return False


def release(roster: Roster, state: StreamState, results: Results, hurry: Hurry = "") -> bool:
    """Take the stream's messages whose wait is over. True if there were any."""
    has_taken = False
    try:
        for message, outcome in state.stream.release(results.at.now, hurry):
            has_taken = True
            _follow_up(roster, state, message, outcome, results)
    except Exception:  # as in `process`
        roster.changed.add(state.stream.name)
        results.log("rejected_internal", state.stream.name, traceback.format_exc())
        state.activity.trouble = "refused"
    return has_taken


def _follow_up(
    roster: Roster, state: StreamState, message: Message, outcome: MessageOutcome, results: Results
) -> None:
    reply, name, samples = results.reply, state.stream.name, outcome.samples
    count_outcome(reply.counts, message, outcome)
    message = outcome.arranged or message
    roster.changed.add(name)
    if samples is not None and len(samples) == state.stream.position:
        state.activity.note_first_samples(results.at)
        if message.first is None:
            # Nobody will resend these. Only a stream that is stored can count what a crash loses as a gap.
            results.to_store.add(name)
            reply.wants_write = True
    state.activity.note_outcome(outcome, results.at)
    if outcome.lost:
        results.log("gap", name, f"{outcome.lost:,} messages before seq {message.seq} never came")
    if samples is not None:
        if roster.is_tapped(name):
            reply.events += tapped_samples(state.stream, message, samples, outcome.gap, results.at.now)
        if state.held:
            baselines.keep_samples(state, message, samples, outcome.gap, results)
            roster.trim_held(state, results)
        else:
            results.pass_on(state, samples, outcome.gap, outcome.events)
    elif outcome.late:
        text = (
            f"{outcome.late:,} samples or readings came too late, or wrongly dated, to be put in their place"
        )
        results.log("late", name, text)
        results.emit(state, outcome.events)
        if outcome.signal is not None:
            state.clipper.keep(state.stream.alarms["change"], outcome.signal, reply.changes.clips)
    elif outcome.error:
        if not outcome.waited:
            REJECTED.add(reply.counts, outcome.error.reason)
        _reject(roster, outcome.error, message, results)
    elif outcome.resend_from is not None and message.run is not None:
        reply.requests.append(Ack(name, message.run, -1, outcome.resend_from))
    elif outcome.disposition == "probe":
        reply.wants_checkpoint = True
    if state.activity.stale:
        roster.evictable.discard(name)
        if not state.stale_reason(results.at.monotonic):
            roster.set_stale(state, None, results)
