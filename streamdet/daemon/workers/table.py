"""The streams of one worker. It executes commands, and touches no socket or file."""

from collections.abc import Iterable

from streamdet.daemon.storage.database import STORAGE_ERRORS
from streamdet.daemon.storage.records import Checkpoint
from streamdet.daemon.workers import commands, results
from streamdet.daemon.workers.commands import Command, LogLine, Reply, Route, Volatile
from streamdet.daemon.workers.messages import MessageHandler
from streamdet.daemon.workers.roster import Roster
from streamdet.daemon.workers.state import StreamState
from streamdet.errors import StorageError
from streamdet.model import Model
from streamdet.streams.counters import MISSING_SAMPLES, UNJUDGED_SAMPLES
from streamdet.streams.held import HeldSamples
from streamdet.wire.events import encode_event

# A gradual command takes at most this many steps, of at least so many streams: a fraction of a millisecond.
_MOST_STEPS, _LEAST_CHECKPOINTS_PER_STEP, _LEAST_SWEPT_PER_STEP = 500, 2, 32
# For a stored stream that no rule matches any more: it is restored only to be evicted.
_NO_ROUTE = Route(match="", model_path=None, baseline_samples=0, stale_after=None)


class StreamTable:
    def __init__(self) -> None:
        self._roster = Roster()
        self._messages = MessageHandler(self._roster)
        self._checkpointing: set[str] = set()
        """The streams that a gradual checkpoint has yet to reach."""
        self._sweeping: list[str] = []
        """The same for a gradual `FindStale`, with the next one last."""

    def execute(self, command: commands.AnyCommand) -> Reply:
        reply = Reply()
        match command:
            case commands.ProcessMessages():
                self._messages.process(command, reply)
            case commands.FindStale():
                self._sweep(command, reply)
            case commands.Expect():
                self._expect(command, reply)
            case commands.TakeCheckpoints():
                self._take_checkpoints(command, reply)
            case commands.Configure():
                self._configure(command, reply)
            case commands.AdoptModel():
                self._adopt(command, reply)
            case commands.Restore():
                for name, checkpoint in command.checkpoints.items():
                    self._restore(name, checkpoint, command.volatile.get(name), command, reply)
                    # A `seq` shows by itself what was lost.
                    if command.after_crash and checkpoint.seq is None:
                        self._mark_loss(name, command, reply)
            case commands.TapSamples():
                self._messages.tapped = command.prefixes
                for state in self._selected(command.prefixes):
                    results.settle(state, command, reply)
            case commands.PublishStates():
                for state in self._selected(command.prefixes):
                    results.settle(state, command, reply)
                    if command.to_mirrors:
                        reply.states[state.stream.name] = b""
                    else:
                        reply.frames.append(encode_event(state.state_event()))
            case commands.RestartBaseline():
                self._restart_baseline(command, reply)
            case commands.HandOverWindows():
                if asked := self._roster.streams.get(command.stream):
                    results.checkpoint(asked, command, reply)
            case commands.QueryStates():
                for name, state in self._roster.streams.items():
                    self._roster.look_at(state, command, reply)
                    reply.survey[name] = state.state
            case commands.QueryStatus():
                self._describe(command, reply)
        if reply.states:
            has_mirrors = self._roster.config.has_mirrors
            reply.states = self._states(reply.states, command, reply) if has_mirrors else {}
        return reply

    def _states(self, names: Iterable[str], command: Command, reply: Reply) -> dict[str, bytes]:
        states = [state for name in names if (state := self._roster.streams.get(name))]
        for state in states:
            results.settle(state, command, reply)
        return {state.stream.name: encode_event(state.state_event()) for state in states}

    def _restart_baseline(self, command: commands.RestartBaseline, reply: Reply) -> None:
        if not ((state := self._roster.streams.get(command.stream)) and state.baseline):
            return
        UNJUDGED_SAMPLES.add(reply.counts, amount=state.restart_baseline())
        self._roster.changed.add(command.stream)
        if command.after_repair:
            results.emit(state, state.stream.clear_alarms("model_changed", command.now), reply)
            reply.frames.append(encode_event(state.state_event()))
        results.note_alarms(state, command, reply)

    def _take_checkpoints(self, command: commands.TakeCheckpoints, reply: Reply) -> None:
        is_further_step = command.gradual and self._checkpointing
        if not is_further_step:
            self._checkpointing |= self._roster.changed
            self._roster.changed = set()
        count = len(self._checkpointing)
        if command.gradual:
            count = min(count, max(_LEAST_CHECKPOINTS_PER_STEP, len(self._roster.streams) // _MOST_STEPS))
        for _ in range(count):
            self._checkpoint(self._checkpointing.pop(), command, reply)
        reply.more = bool(self._checkpointing)

    def _checkpoint(self, name: str, command: Command, reply: Reply) -> None:
        if state := self._roster.streams.get(name):
            results.checkpoint(state, command, reply)
        else:
            reply.changes.checkpoints[name] = None

    def _expect(self, command: commands.Expect, reply: Reply) -> None:
        for name in command.streams:
            if name not in self._roster.streams and (route := self._roster.route(name)):
                state = self._roster.new_state(name, route, command)
                self._roster.insert(state, reply)
                self._roster.set_stale(state, "never_sent", reply)

    def _sweep(self, command: commands.FindStale, reply: Reply) -> None:
        roster = self._roster
        if not (command.gradual and self._sweeping):
            self._sweeping = list(reversed(roster.streams))
        count = len(self._sweeping)
        if command.gradual:
            count = min(count, max(_LEAST_SWEPT_PER_STEP, len(roster.streams) // _MOST_STEPS))
        silent_before = command.monotonic - roster.config.evict_after
        for _ in range(count):
            if state := roster.streams.get(self._sweeping.pop()):
                if state.stream.intake.is_waiting:
                    self._messages.release(state, command, reply)
                roster.look_at(state, command, reply)
                if state.stale and state.silent_since < silent_before and not state.is_named:
                    roster.evict(state, command, reply)
        reply.more = bool(self._sweeping)

    def _configure(self, config: commands.Configure, reply: Reply) -> None:
        before, self._roster.config = self._roster.config, config
        self._roster.models = {
            path: self._roster.models[path] if before.models.get(path) == content else _ready_model(content)
            for path, content in config.models.items()
        }
        affected = (config.named ^ before.named) | (config.damaged ^ before.damaged)
        affected |= config.failing ^ before.failing
        for name, state in list(self._roster.streams.items()):
            if (route := self._roster.route(name)) is None:
                self._roster.evict(state, config, reply)
                continue
            has_new_model = self._roster.model(name, route) is not state.stream.model
            if has_new_model or route != state.route or config.limits != before.limits or name in affected:
                self._move(state, has_new_model, config, reply)

    def _adopt(self, command: commands.AdoptModel, reply: Reply) -> None:
        config, name = self._roster.config, command.stream
        config.models[command.path], config.learned[name] = command.content, command.path
        if name in config.damaged or name in config.failing:
            config.damaged, config.failing = config.damaged - {name}, config.failing - {name}
        self._roster.models[command.path] = _ready_model(command.content)
        if state := self._roster.streams.get(name):
            self._move(state, True, command, reply)

    def _move(self, state: StreamState, has_new_model: bool, command: Command, reply: Reply) -> None:
        """Put the stream under its new settings, just as a restart would."""
        name = state.stream.name
        results.settle(state, command, reply)
        state.clipper.finish(reply.changes.clips)
        results.checkpoint(state, command, reply)
        self._restore(name, state.checkpoint(), state.volatile(), command, reply)
        self._roster.changed.add(name)
        if has_new_model and name in self._roster.streams:
            reply.frames.append(encode_event(self._roster.streams[name].state_event()))

    def _restore(
        self, name: str, checkpoint: Checkpoint, volatile: Volatile | None, command: Command, reply: Reply
    ) -> None:
        route = self._roster.route(name) or _NO_ROUTE
        state = self._roster.new_state(name, route, command)
        try:
            events = state.stream.restore(checkpoint.snapshot, command.now)
        except StorageError as error:
            STORAGE_ERRORS.add(reply.counts, "damaged")
            reply.log["checkpoint_damaged"] = LogLine(name, f"{error}; the stream starts afresh")
            self._roster.changed.add(name)
            return
        state.resume(checkpoint, volatile, command)
        self._roster.insert(state, reply)
        self._resume_learning(state, checkpoint, command, reply)
        if results.emit(state, events, reply):
            results.note_alarms(state, command, reply)
        if events:
            self._roster.changed.add(name)
        # A stream that has never sent was there only because the config named it.
        if route is _NO_ROUTE or not (state.seen or state.is_named or state.stream.position):
            self._roster.evict(state, command, reply)
        elif state.baseline and state.baseline.complete:
            # Storing a complete baseline is what starts its fit.
            self._roster.changed.add(name)
            reply.wants_checkpoint = True

    def _mark_loss(self, name: str, command: Command, reply: Reply) -> None:
        """A crash has lost what came after the checkpoint, and so after the messages that wait in it."""
        if state := self._roster.streams.get(name):
            self._messages.release(state, command, reply, "sound")
            state.stream.intake.sequencer.gap_pending = True
            self._roster.changed.add(name)

    def _resume_learning(
        self, state: StreamState, checkpoint: Checkpoint, command: Command, reply: Reply
    ) -> None:
        stream, held = state.stream, HeldSamples(checkpoint.held)
        if state.baseline and state.route.channels not in (0, stream.intake.channels):
            UNJUDGED_SAMPLES.add(reply.counts, amount=state.restart_baseline())
        if not held.samples:
            return
        if state.held and (state.baseline is None or state.baseline.complete):
            state.held = held
        elif stream.model and held.channels == stream.intake.channels:
            for samples, outcome in stream.catch_up(held, command.now):
                MISSING_SAMPLES.add(reply.counts, amount=outcome.missing)
                results.pass_on(state, samples, outcome.gap, outcome.events, command, reply)
            # Those samples may be old, and an alarm among them took a checkpoint halfway through.
            state.staleness.decisions = state.staleness.samples.copy()
            results.checkpoint(state, command, reply)
        else:
            UNJUDGED_SAMPLES.add(reply.counts, amount=held.samples)
        self._roster.changed.add(stream.name)

    def _selected(self, prefixes: tuple[str, ...]) -> list[StreamState]:
        whole_names = {prefix.removesuffix(" ") for prefix in prefixes if prefix.endswith(" ")}
        starts = tuple(prefix for prefix in prefixes if not prefix.endswith(" "))
        return [
            state
            for name, state in self._roster.streams.items()
            if name in whole_names or name.startswith(starts)
        ]

    def _describe(self, query: commands.QueryStatus, reply: Reply) -> None:
        for name in query.streams:
            if state := self._roster.streams.get(name):
                self._roster.look_at(state, query, reply)
                results.settle(state, query, reply)
                reply.statuses[name] = state.status(query.with_history)


def _ready_model(content: bytes) -> Model:
    """The model, laid out and with any machine code loaded, so that its first stream does not wait."""
    model = Model.from_bytes(content)
    model.detector()
    return model
