"""Gathering a worker's reply to one command: its streams' events, clips and checkpoints."""

from streamdet.daemon.workers.commands import Command, LogLine, Reply
from streamdet.streams.cadence import Moment
from streamdet.streams.counters import MISSING_SAMPLES, SAMPLES, UNJUDGED_SAMPLES, UNUSED_READINGS, WINDOWS
from streamdet.streams.outcome import Events
from streamdet.streams.records import Checkpoint
from streamdet.streams.state import StreamState
from streamdet.wire.codec import Samples
from streamdet.wire.events import DecisionEvent, encode_event

_WAIT_AFTER_IDLE_FAST_PATH = 8


class Results:
    def __init__(self, command: Command) -> None:
        self.at, self.reply = Moment(command.now, command.monotonic), Reply()
        self.to_store: set[str] = set()
        """The streams whose checkpoint goes with the reply. The table takes it when the command is done."""

    def log(self, event: str, stream: str, text: str, warning: bool = True) -> None:
        self.reply.log[event] = LogLine(stream, text, warning)

    def give_up(self, samples: int) -> None:
        UNJUDGED_SAMPLES.add(self.reply.counts, amount=samples)

    def publish_state(self, state: StreamState, evicted: bool = False) -> None:
        self.reply.events.append(encode_event(state.state_event(evicted)))

    def pass_on(self, state: StreamState, samples: Samples, gap: bool, events: Events) -> None:
        """Follow up on `samples`, which the stream has just judged."""
        if events:
            state.activity.note_progress(self.at)
        if self.emit(state, events) or state.clipper.open_clip:
            state.clipper.follow(samples, gap, events, self.reply.changes.clips)

    def emit(self, state: StreamState, events: Events) -> bool:
        """Pass `events` on; True if an alarm is among them. The table fills in `reply.states`."""
        reply, has_alarm = self.reply, False
        for event in events:
            if isinstance(event, DecisionEvent):
                reply.events.append(encode_event(event))
                WINDOWS.add(reply.counts, event.decision)
                state.note_decision(event)
                if event.decision != state.mirrored:
                    state.mirrored, reply.states[event.stream] = event.decision, b""
            else:
                has_alarm, reply.states[event.stream] = True, b""
                reply.changes.alarms.append(event)
                reply.open_alarms[event.stream] = list(state.stream.alarms.values())
                self.to_store.add(event.stream)  # So after a crash the journal and the stream agree.
        return has_alarm

    def hand_over_windows(self, state: StreamState) -> None:
        """Those that the stream's trends and history do not have yet."""
        stream, reply = state.stream, self.reply
        velocities = stream.meter.untrended if stream.meter else None
        for trends, pairs in ((reply.windows, state.untrended), (reply.velocities, velocities)):
            if pairs:
                trends[stream.name] = trends.get(stream.name, b"") + pairs.tobytes()
                del pairs[:]
        if stream.summaries:
            reply.history.append(stream.hand_over_summaries())

    def checkpoint(self, state: StreamState) -> Checkpoint:
        self.settle(state)
        name, changes = state.stream.name, self.reply.changes
        changes.checkpoints[name] = saved = state.checkpoint()
        self.reply.activities[name] = state.activity
        self.hand_over_windows(state)
        state.clipper.hand_over(changes.clips)
        if state.baseline:
            changes.baselines += state.baseline.hand_over()
        return saved

    def settle(self, state: StreamState) -> None:
        """End the stream's fast path. It is then as if each message had gone the whole way."""
        if (fast_path := state.fast_path) is None:
            return
        state.fast_path = None
        if fast_path.arrival is None:
            state.fast_path_wait = _WAIT_AFTER_IDLE_FAST_PATH
            return
        samples, counts, tags = fast_path.close(self.at.now), self.reply.counts, fast_path.tags
        self.pass_on(state, samples, False, [])
        MISSING_SAMPLES.add(counts, amount=state.stream.newly_missing())
        state.activity.note_message(fast_path.arrival)
        if tags:
            SAMPLES.add(counts, amount=len(samples))
            UNUSED_READINGS.add(counts, amount=tags.readings.newly_unused())
        if sampled := tags.moved if tags else fast_path.arrival:
            state.activity.samples.note(sampled)
