"""The streams of one worker. It executes commands, and touches no socket or file."""

import copy
import heapq
import traceback
from collections import Counter
from fnmatch import fnmatchcase
from itertools import islice
from time import perf_counter, thread_time

from msgspec.structs import replace

from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage.database import STORAGE_ERRORS
from streamdet.daemon.storage.records import Checkpoint
from streamdet.daemon.workers import baselines, commands
from streamdet.daemon.workers.commands import Command, LogLine, Reply, Route, Volatile
from streamdet.daemon.workers.explanations import EXPLANATIONS
from streamdet.daemon.workers.staleness import Staleness
from streamdet.daemon.workers.state import StreamState
from streamdet.daemon.workers.status import Overview, is_match
from streamdet.engine.warm import warm_up
from streamdet.errors import StorageError
from streamdet.model import Model
from streamdet.streams.counters import (
    EVICTIONS,
    MISSING_SAMPLES,
    REJECTED,
    UNJUDGED_SAMPLES,
    WINDOWS,
    count_outcome,
)
from streamdet.streams.held import HeldSamples
from streamdet.streams.outcome import Events, MessageOutcome
from streamdet.streams.tap import sample_frames
from streamdet.wire.codec import Message, MessageError, Samples, decode, stream_of
from streamdet.wire.events import Ack, DecisionEvent, StaleReason, encode_event, urgency

_HEAVY_SECONDS = 0.002
# A gradual checkpoint takes at most this many steps, of at least this many streams.
_CHECKPOINT_STEPS, _LEAST_STREAMS_PER_STEP = 250, 4
# For a stored stream that no rule matches any more: it is restored only to be evicted.
_NO_ROUTE = Route(match="", model_path=None, baseline_samples=0, stale_after=None)


class StreamTable:
    def __init__(self) -> None:
        self._streams: dict[str, StreamState] = {}
        self._changed: set[str] = set()
        """The streams that differ from their last checkpoint."""
        self._checkpointing: set[str] = set()
        """Those that a gradual checkpoint has yet to reach."""
        self._evictable: set[str] = set()
        """Those that are silent, and may give their place to a new one."""
        self._learners: set[str] = set()
        """Those under a rule that learns, whether or not they have their model yet."""
        self._models: dict[str, Model] = {}
        self._config = commands.Configure(
            0, 0, models={}, routes=[], learned={}, limits=Limits(), evict_after=0
        )
        self._tapped: tuple[str, ...] = ()

    def execute(self, command: commands.AnyCommand) -> Reply:
        reply = Reply()
        match command:
            case commands.ProcessMessages():
                self._process(command, reply)
            case commands.FindStale():
                self._find_stale(command, reply)
                self._evict_silent(command, reply)
            case commands.Expect():
                self._expect(command, reply)
            case commands.TakeCheckpoints():
                self._take_checkpoints(command, reply)
            case commands.Configure():
                self._configure(command, reply)
            case commands.Restore():
                for name, checkpoint in command.checkpoints.items():
                    self._restore(name, checkpoint, command.volatile.get(name), command, reply)
            case commands.TapSamples():
                self._tapped = command.prefixes
            case commands.PublishStates():
                reply.frames = [
                    encode_event(state.state_event()) for state in self._selected(command.prefixes)
                ]
            case commands.RestartBaseline():
                if (state := self._streams.get(command.stream)) and state.baseline:
                    UNJUDGED_SAMPLES.add(reply.counts, amount=state.restart_baseline())
                    self._changed.add(command.stream)
                    self._checkpoint(command.stream, reply)
            case commands.QueryStatus():
                self._find_stale(command, reply)
                reply.overview = self._overview(command)
        return reply

    def _process(self, command: commands.ProcessMessages, reply: Reply) -> None:
        max_bytes = self._config.limits.message_bytes
        began = cpu_read_at = perf_counter()
        cpu = thread_time()
        for frame in command.frames:
            message = None
            try:
                message = decode(frame, max_bytes)
                self._receive(message, command, reply)
            except MessageError as error:
                self._reject(error, message or Message(stream_of(frame), None), command, reply)
            except Exception:
                # A fault in one model or feature plugin must not take the other streams down.
                self._reject(
                    MessageError("internal", traceback.format_exc()),
                    message or Message("", None),
                    command,
                    reply,
                )
            ended = perf_counter()
            if ended - began > _HEAVY_SECONDS:
                # The system may only have run something else. CPU time tells, but is too dear to read for
                # every message, so the quick ones since its last reading count as pure CPU time.
                cpu_at_start = cpu + (began - cpu_read_at)
                cpu, cpu_read_at = thread_time(), ended
                if cpu - cpu_at_start > _HEAVY_SECONDS:
                    reply.slow[message.stream if message else stream_of(frame)] = cpu - cpu_at_start
            began = ended

    def _reject(self, error: MessageError, message: Message, command: Command, reply: Reply) -> None:
        REJECTED.add(reply.counts, error.reason)
        if state := self._streams.get(message.stream):
            state.seen, state.silent_since = command.now, command.monotonic
            state.staleness.note_refusal(error, command)
            self._changed.add(message.stream)
        reply.log[f"rejected_{error.reason}"] = LogLine(message.stream, str(error))
        if message.run is not None:
            text = "an error inside the daemon: see its log" if error.reason == "internal" else str(error)
            # Without a stream there will be no checkpoint, and the sender must not wait for one.
            unsaved = None if message.stream in self._streams else message.seq
            reply.requests.append(
                Ack(message.stream, message.run, -1, None, unsaved=unsaved, refused=message.seq, error=text)
            )

    def _receive(self, message: Message, command: Command, reply: Reply) -> None:
        name, samples = message.stream, message.samples
        known = self._streams.get(name)
        state = known or self._candidate(name, command)
        if state.baseline and samples is not None:
            baselines.settle_channels(state, message, samples, reply)
        had_samples = state.stream.position > 0
        outcome = state.stream.receive(message, command.now)
        if outcome.arranged:
            message, samples = outcome.arranged, outcome.arranged.samples
        if outcome.error and message.first is None and not known:
            raise outcome.error
        if not known:
            self._admit(state, command, reply)
        self._changed.add(name)
        state.seen, state.silent_since = command.now, command.monotonic
        has_samples = outcome.disposition == "accepted" and samples is not None and len(samples) > 0
        if has_samples and not had_samples:
            state.staleness = Staleness(command)
        state.staleness.note_message(outcome, has_samples, command)
        count_outcome(reply.counts, message, outcome)
        if outcome.gap:
            state.gaps += 1
        if outcome.lost:
            reply.log["gap"] = LogLine(name, f"{outcome.lost:,} messages before seq {message.seq} never came")
        if has_samples and samples is not None:
            self._use_samples(state, message, samples, outcome, command, reply)
        elif outcome.error:
            self._reject(outcome.error, message, command, reply)
        elif outcome.resend_from is not None and message.run is not None:
            reply.requests.append(Ack(name, message.run, -1, outcome.resend_from))
        elif outcome.disposition == "probe":
            reply.wants_checkpoint = True
        if state.stale:
            self._evictable.discard(name)
            if not state.stale_reason(command.monotonic):
                self._set_stale(state, None, reply)

    def _use_samples(
        self,
        state: StreamState,
        message: Message,
        samples: Samples,
        outcome: MessageOutcome,
        command: Command,
        reply: Reply,
    ) -> None:
        if self._tapped and f"{message.stream} ".startswith(self._tapped):
            reply.frames += sample_frames(state.stream, message, samples, outcome.gap, command.now)
        if state.held:
            baselines.keep_samples(state, message, samples, outcome.gap, command, reply)
            baselines.trim_held(state, self._config.limits, len(self._learners), reply)
        else:
            self._pass_on(state, samples, outcome, command, reply)

    def _pass_on(
        self, state: StreamState, samples: Samples, outcome: MessageOutcome, command: Command, reply: Reply
    ) -> None:
        if outcome.events:
            state.staleness.note_progress(command)
        has_alarm = self._emit(state, outcome.events, reply)
        if has_alarm or state.clipper.open_clip:
            state.clipper.follow(samples, outcome, reply.changes.clips)

    def _emit(self, state: StreamState, events: Events, reply: Reply) -> bool:
        """Pass `events` on; True if an alarm is among them."""
        has_alarm = False
        for event in events:
            if isinstance(event, DecisionEvent):
                reply.frames.append(encode_event(event))
                WINDOWS.add(reply.counts, event.decision)
                state.note_decision(event)
            else:
                has_alarm = True
                reply.changes.alarms.append(event)
        if has_alarm:
            # Stored with the alarm, so that after a crash the journal and the stream agree on what is open.
            self._checkpoint(state.stream.name, reply)
            self._report_alarms(state.stream.name, reply)
        return has_alarm

    def _report_alarms(self, name: str, reply: Reply) -> None:
        state = self._streams.get(name)
        reply.open_alarms[name] = list(state.stream.alarms.values()) if state else None

    def _take_checkpoints(self, command: commands.TakeCheckpoints, reply: Reply) -> None:
        is_further_step = command.gradual and self._checkpointing
        if not is_further_step:
            self._checkpointing |= self._changed
            self._changed = set()
        count = len(self._checkpointing)
        if command.gradual:
            count = min(count, max(_LEAST_STREAMS_PER_STEP, len(self._streams) // _CHECKPOINT_STEPS))
        for _ in range(count):
            self._checkpoint(self._checkpointing.pop(), reply)
        reply.more = bool(self._checkpointing)

    def _checkpoint(self, name: str, reply: Reply) -> None:
        state = self._streams.get(name)
        reply.changes.checkpoints[name] = state.checkpoint() if state else None
        if state:
            reply.volatile[name] = state.volatile()
            state.hand_over_windows(reply.windows)
            state.clipper.hand_over(reply.changes.clips)
            if state.baseline:
                reply.changes.baselines += state.baseline.hand_over()

    def _route(self, name: str) -> Route | None:
        route = next((route for route in self._config.routes if fnmatchcase(name, route.match)), None)
        if route and route.model_path is None and name in self._config.learned:
            return replace(route, model_path=self._config.learned[name])
        return route

    def _model(self, route: Route) -> Model | None:
        return self._models[route.model_path] if route.model_path else None

    def _candidate(self, name: str, command: Command) -> StreamState:
        """A stream for a new name. It is admitted only once its message has proved good."""
        limits, route = self._config.limits, self._route(name)
        if route is None:
            raise MessageError("no_model", "no [[streams]] rule of the daemon's config matches this name")
        if len(self._streams) >= limits.streams and not self._evictable:
            raise MessageError("streams", "the daemon has all the streams it may: raise limits.streams")
        state = StreamState(name, route, self._model(route), self._config, command)
        if state.baseline and len(self._learners) >= limits.learned_models:
            raise MessageError("streams", "the daemon has learned all it may: raise limits.learned_models")
        return state

    def _admit(self, state: StreamState, command: Command, reply: Reply) -> None:
        if len(self._streams) >= self._config.limits.streams:
            longest_silent = min(self._evictable, key=lambda name: (self._streams[name].silent_since, name))
            self._evict(self._streams[longest_silent], command, reply)
        self._insert(state, reply)
        if state.baseline:
            state.seen = command.now
            reply.frames.append(encode_event(state.state_event()))
            text = f"taking {state.baseline.extent} as baseline"
            reply.log["learning"] = LogLine(state.stream.name, text, warning=False)

    def _expect(self, command: commands.Expect, reply: Reply) -> None:
        for name in command.streams:
            if name not in self._streams and (route := self._route(name)):
                state = StreamState(name, route, self._model(route), self._config, command)
                self._insert(state, reply)
                self._set_stale(state, "never_sent", reply)

    def _insert(self, state: StreamState, reply: Reply) -> None:
        name = state.stream.name
        self._streams[name] = state
        self._evictable.discard(name)
        self._learners.discard(name)
        if state.route.baseline_samples:
            self._learners.add(name)
        self._report_alarms(name, reply)

    def _evict(self, state: StreamState, command: Command, reply: Reply) -> None:
        name = state.stream.name
        del self._streams[name]
        self._evictable.discard(name)
        self._learners.discard(name)
        self._report_alarms(name, reply)
        if state.held:
            UNJUDGED_SAMPLES.add(reply.counts, amount=state.held.trim())
        self._changed.add(name)
        state.clipper.finish(reply.changes.clips)
        self._emit(state, state.stream.clear_alarms("evicted", command.now), reply)
        reply.frames.append(encode_event(state.state_event(evicted=True)))
        EVICTIONS.add(reply.counts)

    def _find_stale(self, command: Command, reply: Reply) -> None:
        for name, state in self._streams.items():
            if state.untrended:
                state.hand_over_windows(reply.windows)
            if (reason := state.stale_reason(command.monotonic)) != state.stale:
                self._set_stale(state, reason, reply)
            if reason == "silent" and not state.is_named:
                self._evictable.add(name)

    def _set_stale(self, state: StreamState, reason: StaleReason | None, reply: Reply) -> None:
        name, state.stale = state.stream.name, reason
        self._evictable.discard(name)
        self._changed.add(name)
        reply.frames.append(encode_event(state.state_event()))
        if reason:
            reply.log["stale"] = LogLine(name, EXPLANATIONS[reason])

    def _evict_silent(self, command: Command, reply: Reply) -> None:
        before = command.monotonic - self._config.evict_after
        overdue = [
            state
            for state in self._streams.values()
            if state.stale and state.silent_since < before and not state.is_named
        ]
        for state in overdue:
            self._evict(state, command, reply)

    def _configure(self, config: commands.Configure, reply: Reply) -> None:
        before, self._config = self._config, config
        self._models = {
            path: self._models[path] if before.models.get(path) == content else _compiled_model(content)
            for path, content in config.models.items()
        }
        affected = (config.named ^ before.named) | (config.damaged ^ before.damaged)
        affected |= config.failing ^ before.failing
        for name, state in list(self._streams.items()):
            if (route := self._route(name)) is None:
                self._evict(state, config, reply)
                continue
            has_new_model = self._model(route) is not state.stream.model
            if has_new_model or route != state.route or config.limits != before.limits or name in affected:
                # The stream moves to its new settings just as it would across a restart.
                state.clipper.finish(reply.changes.clips)
                self._checkpoint(name, reply)
                self._restore(name, state.checkpoint(), state.volatile(), config, reply)
                self._changed.add(name)
                if has_new_model and name in self._streams:
                    reply.frames.append(encode_event(self._streams[name].state_event()))

    def _restore(
        self, name: str, checkpoint: Checkpoint, volatile: Volatile | None, command: Command, reply: Reply
    ) -> None:
        route = self._route(name) or _NO_ROUTE
        state = StreamState(name, route, self._model(route), self._config, command)
        try:
            events = state.stream.restore(checkpoint.snapshot, command.now)
        except StorageError as error:
            STORAGE_ERRORS.add(reply.counts, "damaged")
            reply.log["checkpoint_damaged"] = LogLine(name, f"{error}; the stream starts afresh")
            self._changed.add(name)
            return
        state.resume(checkpoint, volatile, command)
        self._insert(state, reply)
        self._resume_learning(state, checkpoint, command, reply)
        self._emit(state, events, reply)
        if events:
            self._changed.add(name)
        # A stream that has never sent was there only because the config named it.
        if route is _NO_ROUTE or not (state.seen or state.is_named or state.stream.position):
            self._evict(state, command, reply)
        elif state.baseline and state.baseline.complete:
            # Storing a complete baseline is what starts its fit.
            self._changed.add(name)
            reply.wants_checkpoint = True

    def _resume_learning(
        self, state: StreamState, checkpoint: Checkpoint, command: Command, reply: Reply
    ) -> None:
        stream, held = state.stream, HeldSamples(checkpoint.held)
        if state.baseline and state.route.channels not in (0, stream.channels):
            UNJUDGED_SAMPLES.add(reply.counts, amount=state.restart_baseline())
        if not held.samples:
            return
        if state.held and (state.baseline is None or state.baseline.complete):
            state.held = held
        elif stream.model and held.channels == stream.channels:
            for samples, outcome in stream.catch_up(held, command.now):
                MISSING_SAMPLES.add(reply.counts, amount=outcome.missing)
                self._pass_on(state, samples, outcome, command, reply)
            # Those samples may be old, and an alarm among them took a checkpoint halfway through.
            state.staleness.decisions = copy.copy(state.staleness.samples)
            self._checkpoint(stream.name, reply)
        else:
            UNJUDGED_SAMPLES.add(reply.counts, amount=held.samples)
        self._changed.add(stream.name)

    def _selected(self, prefixes: tuple[str, ...]) -> list[StreamState]:
        whole_names = {prefix.removesuffix(" ") for prefix in prefixes if prefix.endswith(" ")}
        starts = tuple(prefix for prefix in prefixes if not prefix.endswith(" "))
        return [
            state for name, state in self._streams.items() if name in whole_names or name.startswith(starts)
        ]

    def _overview(self, query: commands.QueryStatus) -> Overview:
        states = self._streams.values()
        found = (state for state in states if is_match(state.stream.name, query.match, query.which))
        if query.which == "urgent":
            chosen = heapq.nsmallest(
                query.limit,
                found,
                key=lambda each: (urgency(each.state, each.stream.alarms.values()), each.stream.name),
            )
        else:
            chosen = list(islice(found, query.limit))
        return Overview(
            Counter(each.state for each in states),
            Counter(kind for each in states for kind in each.stream.alarms),
            [each.status(with_history=query.which == "urgent") for each in chosen],
        )


def _compiled_model(content: bytes) -> Model:
    """The model with its code compiled, so that its first stream does not wait for that."""
    model = Model.from_bytes(content)
    warm_up()
    model.detector()
    return model
