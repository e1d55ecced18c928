"""Which streams a worker has: admitting them under the config's rules, marking them stale, evicting them."""

from fnmatch import fnmatchcase

from msgspec.structs import replace

from streamdet.daemon.storage.lessons import taught_file
from streamdet.daemon.workers.commands import Configure
from streamdet.daemon.workers.explanations import EXPLANATIONS
from streamdet.daemon.workers.results import Results
from streamdet.model import Model
from streamdet.streams.counters import EVICTIONS
from streamdet.streams.route import Route
from streamdet.streams.state import StreamState
from streamdet.streams.stream import Stream
from streamdet.wire.codec import MessageError
from streamdet.wire.events import StaleReason


class Roster:
    def __init__(self) -> None:
        self.streams: dict[str, StreamState] = {}
        self.changed: set[str] = set()
        """The streams that differ from their last checkpoint."""
        self.evictable: set[str] = set()
        """Those that are silent, and may give their place to a new one."""
        self._learners: set[str] = set()
        """Those under a rule that learns, whether or not they have their model yet."""
        self.tapped: tuple[str, ...] = ()
        """The prefixes of those whose samples are published."""
        self.models: dict[str, Model] = {}
        self.config = Configure(0, 0)

    def is_tapped(self, name: str) -> bool:
        return bool(self.tapped) and f"{name} ".startswith(self.tapped)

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

    def new_state(self, name: str, route: Route, results: Results) -> StreamState:
        config, limits = self.config, self.config.limits
        stream = Stream(
            name, self.model(name, route), route, limits.windows_per_message, limits.history_bytes > 0
        )
        state = StreamState(stream, limits.clip_windows, name in config.named, results.at)
        if state.held and name not in config.damaged:
            state.begin_baseline()
        if state.held and name in config.failing:
            state.model_fault = "fit_failed" if state.baseline else "model_damaged"
        return state

    def candidate(self, name: str, results: Results) -> StreamState:
        """A stream for a new name. It is admitted only once its message has proved good."""
        limits, route = self.config.limits, self.route(name)
        if route is None:
            raise MessageError("no_model", "no [[streams]] rule of the daemon's config matches this name")
        if len(self.streams) >= limits.streams and not self.evictable:
            raise MessageError("streams", "the daemon has all the streams it may: raise limits.streams")
        state = self.new_state(name, route, results)
        if state.baseline and len(self._learners) >= limits.learned_models:
            raise MessageError("streams", "the daemon has learned all it may: raise limits.learned_models")
        return state

    def admit(self, state: StreamState, results: Results) -> None:
        if len(self.streams) >= self.config.limits.streams:
            _, longest_silent = min(
                (self.streams[name].activity.silent_since, name) for name in self.evictable
            )
            self.evict(self.streams[longest_silent], results)
        self.insert(state, results)
        if state.baseline:
            state.activity.note_message(results.at)
            results.publish_state(state)
            results.log(
                "learning", state.stream.name, f"taking {state.baseline.extent} as baseline", warning=False
            )

    def insert(self, state: StreamState, results: Results) -> None:
        name = state.stream.name
        self.streams[name] = state
        self.evictable.discard(name)
        self._learners.discard(name)
        if state.route.baseline_samples:
            self._learners.add(name)
        results.reply.open_alarms[name] = list(state.stream.alarms.values())

    def evict(self, state: StreamState, results: Results) -> None:
        name, order = state.stream.name, state.stream.intake.order
        results.settle(state)
        del self.streams[name]
        self.evictable.discard(name)
        self._learners.discard(name)
        self.changed.add(name)
        results.give_up((state.held.samples if state.held else 0) + (order.waiting_samples if order else 0))
        state.clipper.finish(results.reply.changes.clips)
        results.emit(state, state.stream.clear_alarms("evicted", results.at.now))
        results.reply.open_alarms[name] = None
        results.publish_state(state, evicted=True)
        EVICTIONS.add(results.reply.counts)

    def trim_held(self, state: StreamState, results: Results) -> None:
        """Held samples are written with each checkpoint, so a stream whose fit keeps failing holds none."""
        limits = self.config.limits
        max_bytes = 0 if state.model_fault else limits.queue_bytes // len(self._learners)
        if state.held and (
            given_up := state.held.trim(limits.windows_per_message * state.route.hop, max_bytes)
        ):
            results.give_up(given_up)
            results.log("unjudged", state.stream.name, "giving up samples that wait for its model")

    def look_at(self, state: StreamState, results: Results) -> None:
        """Find out whether the stream is stale, and hand over its windows for the trend and the history."""
        if state.untrended:
            results.hand_over_windows(state)
        if (reason := state.stale_reason(results.at.monotonic)) and state.fast_path:
            results.settle(state)
            reason = state.stale_reason(results.at.monotonic)
        if reason != state.activity.stale:
            self.set_stale(state, reason, results)
        if reason == "silent" and not state.is_named:
            self.evictable.add(state.stream.name)

    def set_stale(self, state: StreamState, reason: StaleReason | None, results: Results) -> None:
        name, state.activity.stale = state.stream.name, reason
        self.evictable.discard(name)
        self.changed.add(name)
        results.publish_state(state)
        if reason:
            results.log("stale", name, EXPLANATIONS[reason])
