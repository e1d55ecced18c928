"""Putting what a stream has to show into a worker's reply: its events, clips and checkpoint."""

from streamdet.daemon.workers.commands import Command, LogLine, Reply
from streamdet.daemon.workers.state import StreamState
from streamdet.streams.counters import MISSING_SAMPLES, SAMPLES, UNUSED_READINGS, WINDOWS
from streamdet.streams.fast_path import Arrival
from streamdet.streams.outcome import Events, MessageOutcome
from streamdet.wire.codec import Samples
from streamdet.wire.events import DecisionEvent, encode_event

_WAIT_AFTER_IDLE_FAST_PATH = 8


def pass_on(
    state: StreamState, samples: Samples, gap: bool, events: Events, command: Command, reply: Reply
) -> None:
    """Follow up on `samples`, which the stream has just judged."""
    has_alarm = False
    if events:
        state.staleness.note_progress(command)
        if has_alarm := emit(state, events, reply):
            note_alarms(state, command, reply)
    if has_alarm or state.clipper.open_clip:
        state.clipper.follow(samples, gap, events, reply.changes.clips)


def pass_on_late(state: StreamState, outcome: MessageOutcome, command: Command, reply: Reply) -> None:
    """Follow up on samples that were too late for the stream's own windows."""
    text = f"{outcome.late:,} samples or readings came too late, or wrongly dated, to be put in their place"
    reply.log["late"] = LogLine(state.stream.name, text)
    if emit(state, outcome.events, reply):
        note_alarms(state, command, reply)
    if outcome.signal is not None:
        state.clipper.keep(state.stream.alarms["change"], outcome.signal, reply.changes.clips)


def emit(state: StreamState, events: Events, reply: Reply) -> bool:
    """Pass `events` on; True if an alarm is among them. The table fills in `reply.states`."""
    has_alarm = False
    for event in events:
        if isinstance(event, DecisionEvent):
            reply.frames.append(encode_event(event))
            WINDOWS.add(reply.counts, event.decision)
            state.note_decision(event)
            if event.decision != state.mirrored:
                state.mirrored, reply.states[event.stream] = event.decision, b""
        else:
            has_alarm, reply.states[event.stream] = True, b""
            reply.changes.alarms.append(event)
    return has_alarm


def note_alarms(state: StreamState, command: Command, reply: Reply) -> None:
    """A checkpoint goes with each alarm, so that after a crash the journal and the stream agree."""
    checkpoint(state, command, reply)
    reply.open_alarms[state.stream.name] = list(state.stream.alarms.values())


def checkpoint(state: StreamState, command: Command, reply: Reply) -> None:
    settle(state, command, reply)
    name = state.stream.name
    reply.changes.checkpoints[name], reply.volatile[name] = state.checkpoint(), state.volatile()
    state.hand_over_windows(reply)
    state.clipper.hand_over(reply.changes.clips)
    if state.baseline:
        reply.changes.baselines += state.baseline.hand_over()


def settle(state: StreamState, command: Command, reply: Reply) -> None:
    """End the stream's fast path. It is then as if each message had gone the whole way."""
    if (fast_path := state.fast_path) is None:
        return
    state.fast_path = None
    if (arrival := fast_path.arrival) is None:
        state.fast_path_wait = _WAIT_AFTER_IDLE_FAST_PATH
        return
    samples, stream = fast_path.close(command.now), state.stream
    pass_on(state, samples, False, [], command, reply)
    MISSING_SAMPLES.add(reply.counts, amount=stream.newly_missing())
    state.seen = arrival.unix
    state.silent_since = state.staleness.heard = arrival.monotonic
    sampled: Arrival | None = arrival
    if fast_path.tags and stream.intake.readings:
        sampled = fast_path.tags.moved
        SAMPLES.add(reply.counts, amount=len(samples))
        UNUSED_READINGS.add(reply.counts, amount=stream.intake.readings.newly_unused())
    if sampled:
        state.staleness.samples.note(sampled.unix, sampled.monotonic)
