"""What a worker does with the samples of a stream that has no model of its own yet."""

from streamdet.daemon.config.schema import Limits
from streamdet.daemon.workers.commands import Command, LogLine, Reply
from streamdet.daemon.workers.state import StreamState
from streamdet.streams.counters import UNJUDGED_SAMPLES
from streamdet.wire.codec import LATEST_TIME, Message, Samples


def settle_channels(state: StreamState, message: Message, samples: Samples, reply: Reply) -> None:
    """Where the rule names no channels, they are those of most samples, not of the first message."""
    baseline, (count, channels) = state.baseline, samples.shape
    if (
        not baseline
        or baseline.complete
        or state.route.channels
        or not state.stream.intake.has_other_channels(message)
    ):
        return
    baseline.misfits += count
    if baseline.misfits >= baseline.gathered:
        UNJUDGED_SAMPLES.add(reply.counts, amount=state.restart_baseline())
        text = f"most samples have {channels} other channels, so the baseline starts again with those"
        reply.log["baseline_restarted"] = LogLine(state.stream.name, text)


def keep_samples(
    state: StreamState, message: Message, samples: Samples, gap: bool, command: Command, reply: Reply
) -> None:
    """Add accepted samples to the baseline, and hold those that it does not need for the model to judge."""
    assert state.held
    name, baseline, used = state.stream.name, state.baseline, 0
    if baseline and not baseline.complete:
        if lacking := baseline.lacking_channels(samples):
            UNJUDGED_SAMPLES.add(reply.counts, amount=len(samples))
            state.staleness.trouble = "missing"
            names = state.stream.intake.names
            channel = repr(names[lacking[0]]) if names else f"{lacking[0] + 1} of {samples.shape[1]}"
            text = f"channel {channel} has no value, so the baseline cannot begin"
            reply.log["baseline_waiting"] = LogLine(name, text)
            return
        first, last = (state.stream.intake.time_of(message, at, command.now) for at in (0, len(samples) - 1))
        if any(since <= last and first <= until for since, until in state.route.excluded):
            UNJUDGED_SAMPLES.add(reply.counts, amount=len(samples))
            state.stream.intake.sequencer.gap_pending = True
            state.staleness.note_progress(command)
            return
        used = baseline.add(state.stream.timed(samples), gap, first, state.stream.intake.names)
        reply.wants_checkpoint |= baseline.complete
    state.staleness.note_progress(command)
    if used < len(samples):
        time = (
            None
            if message.time is None
            else min(LATEST_TIME, state.stream.intake.time_of(message, used, command.now))
        )
        sent = command.now if message.sent is None else message.sent
        rest = Message(name, samples[used:], message.seq, message.run, time=time, sent=sent, gap=gap)
        state.held.add(rest, len(samples) - used)


def trim_held(state: StreamState, limits: Limits, learners: int, reply: Reply) -> None:
    """Held samples are written with each checkpoint, so a stream whose fit keeps failing holds none."""
    assert state.held
    max_bytes = 0 if state.model_fault else limits.queue_bytes // learners
    if given_up := state.held.trim(limits.windows_per_message * state.route.hop, max_bytes):
        UNJUDGED_SAMPLES.add(reply.counts, amount=given_up)
        reply.log["unjudged"] = LogLine(state.stream.name, "giving up samples that wait for its model")
