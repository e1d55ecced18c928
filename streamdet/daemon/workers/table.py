"""The streams of one worker. It executes commands, and touches no socket or file."""

from collections.abc import Iterable

from streamdet.daemon.storage.database import STORAGE_ERRORS
from streamdet.daemon.workers import baselines, commands, messages
from streamdet.daemon.workers.results import Results
from streamdet.daemon.workers.roster import Roster
from streamdet.daemon.workers.status import status_of
from streamdet.engine import findings
from streamdet.errors import StorageError
from streamdet.model import Model
from streamdet.streams.activity import Activity
from streamdet.streams.held import HeldSamples
from streamdet.streams.records import Checkpoint
from streamdet.streams.route import NO_ROUTE
from streamdet.streams.state import StreamState
from streamdet.wire.events import encode_event

# A gradual command takes at most this many steps, of at least so many streams: a fraction of a millisecond.
_MOST_STEPS, _LEAST_CHECKPOINTS_PER_STEP, _LEAST_SWEPT_PER_STEP = 500, 2, 32


class StreamTable:
    def __init__(self) -> None:
        self._roster = Roster()
        self._left: dict[type, list[str]] = {}
        """For each kind of gradual command, the streams that it has yet to reach."""

    def execute(self, command: commands.Command) -> commands.Reply:
        roster, results = self._roster, Results(command)
        reply = results.reply
        match command:
            case commands.ProcessMessages():
                messages.process(roster, command.messages, results)
            case commands.FindStale():
                for state in self._known(self._step(command, roster.streams, _LEAST_SWEPT_PER_STEP, reply)):
                    self._sweep(state, results)
            case commands.TakeCheckpoints():
                results.to_store.update(
                    self._step(command, roster.changed, _LEAST_CHECKPOINTS_PER_STEP, reply)
                )
            case commands.Expect():
                for name in command.streams:
                    if name not in roster.streams and (route := roster.route(name)):
                        roster.insert(state := roster.new_state(name, route, results), results)
                        roster.set_stale(state, "never_sent", results)
            case commands.Configure():
                self._configure(command, results)
            case commands.AdoptModel():
                self._adopt(command, results)
            case commands.Restore():
                for name, saved in command.checkpoints.items():
                    self._restore(name, saved, command.activities.get(name), results)
                    if command.after_crash and saved.seq is None:  # A `seq` shows by itself what was lost.
                        self._mark_loss(name, results)
            case commands.TapSamples():
                roster.tapped = command.prefixes
                for state in self._selected(command.prefixes):
                    results.settle(state)
            case commands.PublishStates(to_mirrors=True):
                reply.states = {state.stream.name: b"" for state in self._selected(command.prefixes)}
            case commands.PublishStates():
                for state in self._selected(command.prefixes):
                    results.settle(state)
                    results.publish_state(state)
            case commands.RestartBaseline():
                self._restart_baseline(command, results)
            case commands.HandOverWindows() if command.stream in roster.streams:
                results.to_store.add(command.stream)
            case commands.QueryStates():
                for name, state in roster.streams.items():
                    roster.look_at(state, results)
                    reply.survey[name] = state.state
            case commands.QueryStatus():
                for state in self._known(command.streams):
                    roster.look_at(state, results)
                    results.settle(state)
                    reply.statuses[state.stream.name] = status_of(state, command.with_history)
        if results.to_store or reply.states:
            self._finish(results)
        return reply

    def _finish(self, results: Results) -> None:
        """Add the checkpoints and the states that the command has made due."""
        roster, reply = self._roster, results.reply
        for name in results.to_store:
            roster.changed.discard(name)
            if state := roster.streams.get(name):
                results.checkpoint(state)
            else:
                reply.changes.checkpoints[name] = None
        mirrored, reply.states = self._known(reply.states) if roster.config.has_mirrors else [], {}
        for state in mirrored:
            results.settle(state)
            reply.states[state.stream.name] = encode_event(state.state_event())

    def _known(self, names: Iterable[str]) -> list[StreamState]:
        return list(filter(None, map(self._roster.streams.get, names)))

    def _selected(self, prefixes: tuple[str, ...]) -> list[StreamState]:
        whole_names = {prefix.removesuffix(" ") for prefix in prefixes if prefix.endswith(" ")}
        starts = tuple(prefix for prefix in prefixes if not prefix.endswith(" "))
        return self._known(
            name for name in self._roster.streams if name in whole_names or name.startswith(starts)
        )

    def _step(
        self, command: commands.Gradual, names: Iterable[str], least: int, reply: commands.Reply
    ) -> list[str]:
        """All of `names`; or for a gradual command, the next few of those that it began with."""
        left = self._left[type(command)] = (command.gradual and self._left.get(type(command))) or list(names)
        count = max(least, len(self._roster.streams) // _MOST_STEPS) if command.gradual else len(left)
        taken = left[:count]
        del left[:count]
        reply.more = bool(left)
        return taken

    def _sweep(self, state: StreamState, results: Results) -> None:
        roster, activity = self._roster, state.activity
        if state.stream.intake.is_waiting:
            messages.release(roster, state, results)
        roster.look_at(state, results)
        if (
            activity.stale
            and not state.is_named
            and results.at.monotonic - activity.silent_since > roster.config.evict_after
        ):
            roster.evict(state, results)

    def _restart_baseline(self, command: commands.RestartBaseline, results: Results) -> None:
        if (state := self._roster.streams.get(command.stream)) and state.baseline:
            results.give_up(state.begin_baseline())
            results.to_store.add(command.stream)
            if command.after_repair:
                results.emit(state, state.stream.clear_alarms("model_changed", command.now))
                results.publish_state(state)

    def _configure(self, config: commands.Configure, results: Results) -> None:
        roster = self._roster
        before, roster.config = roster.config, config
        roster.models = {
            path: roster.models[path] if before.models.get(path) == content else _ready_model(content)
            for path, content in config.models.items()
        }
        affected = (config.named ^ before.named) | (config.damaged ^ before.damaged)
        affected |= config.failing ^ before.failing
        for name, state in list(roster.streams.items()):
            if (route := roster.route(name)) is None:
                roster.evict(state, results)
                continue
            has_new_model = roster.model(name, route) is not state.stream.model
            if has_new_model or route != state.route or config.limits != before.limits or name in affected:
                self._move(state, has_new_model, results)

    def _adopt(self, command: commands.AdoptModel, results: Results) -> None:
        config, name = self._roster.config, command.stream
        config.models[command.path], config.learned[name] = command.content, command.path
        if name in config.damaged or name in config.failing:
            config.damaged, config.failing = config.damaged - {name}, config.failing - {name}
        self._roster.models[command.path] = _ready_model(command.content)
        if state := self._roster.streams.get(name):
            self._move(state, True, results)

    def _move(self, state: StreamState, has_new_model: bool, results: Results) -> None:
        """Put the stream under its new settings, just as a restart would."""
        name = state.stream.name
        self._restore(name, results.checkpoint(state), state.activity, results)
        self._roster.changed.add(name)
        if has_new_model and name in self._roster.streams:
            results.publish_state(self._roster.streams[name])

    def _restore(self, name: str, saved: Checkpoint, activity: Activity | None, results: Results) -> None:
        roster = self._roster
        route = roster.route(name)
        state = roster.new_state(name, route or NO_ROUTE, results)
        try:
            events = state.stream.restore(saved.snapshot, results.at.now)
        except StorageError as error:
            STORAGE_ERRORS.add(results.reply.counts, "damaged")
            results.log("checkpoint_damaged", name, f"{error}; the stream starts afresh")
            roster.changed.add(name)
            return
        state.resume(saved, activity, results.at)
        roster.insert(state, results)
        baselines.resume_learning(state, HeldSamples(saved.held), results)
        results.emit(state, events)
        if events or saved.held:
            roster.changed.add(name)
        # A stream that has never sent was there only because the config named it.
        if route is None or not (saved.seen or state.is_named or state.stream.position):
            roster.evict(state, results)
        elif state.baseline and state.baseline.complete:
            # Storing a complete baseline is what starts its fit.
            roster.changed.add(name)
            results.reply.wants_checkpoint = True

    def _mark_loss(self, name: str, results: Results) -> None:
        """A crash has lost what came after the checkpoint, and so after the messages that wait in it."""
        if state := self._roster.streams.get(name):
            messages.release(self._roster, state, results, "sound")
            state.stream.intake.sequencer.gap_pending = True
            self._roster.changed.add(name)


def _ready_model(content: bytes) -> Model:
    """The model, laid out and with any machine code loaded, so that no first window or alarm waits."""
    model = Model.from_bytes(content)
    model.detector()
    for routine in findings.ROUTINES:
        routine.prepare()
    return model
