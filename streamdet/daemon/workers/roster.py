"""Which streams a worker has: admitting them under the config's rules, marking them stale, evicting them."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage.lessons import taught_file
from streamdet.daemon.workers import results
from streamdet.daemon.workers.commands import Command, Configure, LogLine, Reply, Route
from streamdet.daemon.workers.explanations import EXPLANATIONS
from streamdet.daemon.workers.state import StreamState
from streamdet.model import Model
from streamdet.streams.counters import EVICTIONS, UNJUDGED_SAMPLES
from streamdet.wire.codec import MessageError
from streamdet.wire.events import StaleReason, encode_event


class Roster:
    def __init__(self) -> None:
        self.streams: dict[str, StreamState] = {}
        self.changed: set[str] = set()
        """The streams that differ from their last checkpoint."""
        self.evictable: set[str] = set()
        """Those that are silent, and may give their place to a new one."""
        self.learners: set[str] = set()
        """Those under a rule that learns, whether or not they have their model yet."""
        self.models: dict[str, Model] = {}
        self.config = Configure(0, 0, models={}, routes=[], learned={}, limits=Limits(), evict_after=0)

    def route(self, name: str) -> Route | None:
        route = next((route for route in self.config.routes if fnmatchcase(name, route.match)), None)
        if route and route.model_path is None and name in self.config.learned:
            return replace(route, model_path=self.config.learned[name])
        return route

    def model(self, name: str, route: Route) -> Model | None:
        if not route.model_path:
            return None
        fingerprint = self.models[route.model_path].fingerprint
        return self.models[taught_file(self.config.taught, fingerprint, name) or route.model_path]

    def new_state(self, name: str, route: Route, command: Command) -> StreamState:
        return StreamState(name, route, self.model(name, route), self.config, command)

    def candidate(self, name: str, command: Command) -> StreamState:
        """A stream for a new name. It is admitted only once its message has proved good."""
        limits, route = self.config.limits, self.route(name)
        if route is None:
            raise MessageError("no_model", "no [[streams]] rule of the daemon's config matches this name")
        if len(self.streams) >= limits.streams and not self.evictable:
            raise MessageError("streams", "the daemon has all the streams it may: raise limits.streams")
        state = self.new_state(name, route, command)
        if state.baseline and len(self.learners) >= limits.learned_models:
            raise MessageError("streams", "the daemon has learned all it may: raise limits.learned_models")
        return state

    def admit(self, state: StreamState, command: Command, reply: Reply) -> None:
        if len(self.streams) >= self.config.limits.streams:
            longest_silent = min(self.evictable, key=lambda name: (self.streams[name].silent_since, name))
            self.evict(self.streams[longest_silent], command, reply)
        self.insert(state, reply)
        if state.baseline:
            state.seen = command.now
            reply.frames.append(encode_event(state.state_event()))
            text = f"taking {state.baseline.extent} as baseline"
            reply.log["learning"] = LogLine(state.stream.name, text, warning=False)

    def insert(self, state: StreamState, reply: Reply) -> None:
        name = state.stream.name
        self.streams[name] = state
        self.evictable.discard(name)
        self.learners.discard(name)
        if state.route.baseline_samples:
            self.learners.add(name)
        reply.open_alarms[name] = list(state.stream.alarms.values())

    def evict(self, state: StreamState, command: Command, reply: Reply) -> None:
        name = state.stream.name
        results.settle(state, command, reply)
        del self.streams[name]
        self.evictable.discard(name)
        self.learners.discard(name)
        reply.open_alarms[name] = None
        if state.held:
            UNJUDGED_SAMPLES.add(reply.counts, amount=state.held.trim())
        if order := state.stream.intake.order:
            UNJUDGED_SAMPLES.add(reply.counts, amount=order.waiting_samples)
        self.changed.add(name)
        state.clipper.finish(reply.changes.clips)
        if results.emit(state, state.stream.clear_alarms("evicted", command.now), reply):
            reply.changes.checkpoints[name] = None
        reply.frames.append(encode_event(state.state_event(evicted=True)))
        EVICTIONS.add(reply.counts)

    def look_at(self, state: StreamState, command: Command, reply: Reply) -> None:
        """Find out whether the stream is stale, and hand over its windows for the trend and the history."""
        if state.untrended:
            state.hand_over_windows(reply)
        if (reason := state.stale_reason(command.monotonic)) and state.fast_path:
            results.settle(state, command, reply)
            reason = state.stale_reason(command.monotonic)
        if reason != state.stale:
            self.set_stale(state, reason, reply)
        if reason == "silent" and not state.is_named:
            self.evictable.add(state.stream.name)

    def set_stale(self, state: StreamState, reason: StaleReason | None, reply: Reply) -> None:
        name, state.stale = state.stream.name, reason
        self.evictable.discard(name)
        self.changed.add(name)
        reply.frames.append(encode_event(state.state_event()))
        if reason:
            reply.log["stale"] = LogLine(name, EXPLANATIONS[reason])
