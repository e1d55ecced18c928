"""What a worker does with the samples of a stream that has no model of its own yet."""

from msgspec.structs import replace

from streamdet.daemon.workers.results import Results
from streamdet.streams.counters import MISSING_SAMPLES
from streamdet.streams.held import HeldSamples
from streamdet.streams.state import StreamState
from streamdet.wire.codec import LATEST_TIME, Message, Samples


def settle_channels(state: StreamState, message: Message, results: Results) -> None:
    """Where the rule names no channels, they are those of most samples, not of the first message."""
    baseline, samples = state.baseline, message.samples
    if samples is None or not baseline or baseline.complete or state.route.channels:
        return
    if (error := state.stream.intake.misfit(message)) and error.reason == "channels":
        count, channels = samples.shape
        baseline.misfits += count
        if baseline.misfits >= baseline.gathered:
            results.give_up(state.begin_baseline())
            text = f"most samples have {channels} other channels, so the baseline starts again with those"
            results.log("baseline_restarted", state.stream.name, text)


def keep_samples(state: StreamState, message: Message, samples: Samples, gap: bool, results: Results) -> None:
    """Add accepted samples to the baseline, and hold those that it does not need for the model to judge."""
    assert state.held
    intake, baseline, now, used = state.stream.intake, state.baseline, results.at.now, 0
    if baseline and not baseline.complete:
        if lacking := baseline.lacking_channels(samples):
            results.give_up(len(samples))
            state.activity.trouble = "missing"
            channel = (
                repr(intake.names[lacking[0]]) if intake.names else f"{lacking[0] + 1} of {samples.shape[1]}"
            )
            text = f"channel {channel} has no value, so the baseline cannot begin"
            results.log("baseline_waiting", state.stream.name, text)
            return
        first, last = (intake.time_of(message, at, now) for at in (0, len(samples) - 1))
        if any(since <= last and first <= until for since, until in state.route.excluded):
            results.give_up(used := len(samples))
            intake.sequencer.gap_pending = True
        else:
            used = baseline.add(state.stream.timed(samples), gap, first, intake.names)
            results.reply.wants_checkpoint |= baseline.complete
    state.activity.note_progress(results.at)
    if len(rest := samples[used:]):
        time = None if message.time is None else min(LATEST_TIME, intake.time_of(message, used, now))
        sent = now if message.sent is None else message.sent
        state.held.add(
            Message(message.stream, rest, message.seq, message.run, None, time, sent, gap), len(rest)
        )


def resume_learning(state: StreamState, held: HeldSamples, results: Results) -> None:
    """Go on from a checkpoint. The samples that it `held` are judged, if the stream has its model by now."""
    stream = state.stream
    if state.baseline and state.route.channels not in (0, stream.intake.channels):
        results.give_up(state.begin_baseline())
    if not held.samples:
        return
    if state.held and (state.baseline is None or state.baseline.complete):
        state.held = held
    elif stream.model and held.channels == stream.intake.channels:
        for samples, gap, events in stream.catch_up(held, results.at.now):
            results.pass_on(state, samples, gap, events)
        MISSING_SAMPLES.add(results.reply.counts, amount=stream.newly_missing())
        state.activity.progress = replace(state.activity.samples)  # Those samples may be old.
        results.to_store.add(stream.name)
    else:
        results.give_up(held.samples)
