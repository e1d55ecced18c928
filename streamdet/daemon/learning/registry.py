"""The models in force: those of the config, those that streams learn as they go, and those with lessons."""

import logging
import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streamdet.common.counters import CounterMetric
from streamdet.daemon.config.schema import Config, StreamRule
from streamdet.daemon.learning import files
from streamdet.daemon.learning.child import Failure, FitJob
from streamdet.daemon.learning.learner import Learner
from streamdet.daemon.learning.taught import TaughtModels
from streamdet.daemon.loading import LoadedConfig, ModelFile, read_model
from streamdet.daemon.logs import PROBLEMS, log, log_always
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.sisters import Profile, standing_out
from streamdet.daemon.storage.database import STORAGE_ERRORS
from streamdet.daemon.storage.lessons import Lesson, taught_file
from streamdet.daemon.transport.sink_runner import SinkRunner
from streamdet.daemon.workers.commands import AdoptModel, Configure, RestartBaseline, clocks
from streamdet.daemon.workers.pool import Pool
from streamdet.errors import InputError, StreamdetError
from streamdet.signals import units
from streamdet.streams.records import Checkpoint
from streamdet.streams.route import Route
from streamdet.wire.codec import stream_of

_FITS = CounterMetric("fits", "Models fitted in place.", "result", ("ok", "failed"))
_DELETED = CounterMetric("deleted_models", "Learned models of evicted streams that made room for others.")

_FAILURES_UNTIL_STALE = 3
_LONGEST_PAUSE_SECONDS = 600


class InForce(msgspec.Struct, frozen=True):
    """A stream's model and its lessons."""

    untaught: ModelFile
    content: bytes
    lessons: list[Lesson]
    lapsed: int
    """How many lessons it had under earlier models."""


class ModelRegistry:
    """Once a baseline could give a model, only a person makes its stream take another."""

    def __init__(self, folder: Path | None, pool: Pool, loop: Loop, loaded: LoadedConfig) -> None:
        self._state, self._pool, self._loop, self._loaded = folder, pool, loop, loaded
        self.learner, self.taught = Learner(loop, self._fit_ended), TaughtModels(folder)
        self._learned: dict[str, ModelFile | None] = {}
        """By stream; None for one whose file is damaged."""
        self._unread: set[str] = set()
        """The streams that were evicted and have a model file, which is read only if they come back."""
        self._failures: dict[str, int] = {}
        """How often in a row each stream's fit has failed. Each of these has its next try arranged."""
        self.relearning: set[str] = set()
        """The streams whose stored baseline may still be the one from before `relearn`. None is fitted."""
        self.standing_out: dict[str, str] = {}
        """For each stream whose learned baseline stands out among those of its rule, how it does."""
        pool.before_batch = self._load_for_returning_streams

    @property
    def _folder(self) -> Path:
        assert self._state  # A config with a `learn` rule is refused without it.
        return self._state

    def switch_to(self, loaded: LoadedConfig, stored_streams: Iterable[str] = ()) -> None:
        """Put the workers under this config. If a model in force is damaged, raise and change nothing."""
        config, learned, unread = loaded.config, dict[str, ModelFile | None](), set()
        present = {*stored_streams, *self._learned, *config.named_streams}
        for stream in files.learned_models(self._folder, present | self._unread) if self._state else ():
            if (rule := config.rule_for(stream)) and rule.learn:
                if stream in present or self._pool.knows(stream):
                    learned[stream] = self._read(stream)
                else:
                    unread.add(stream)
        for stream in self._learned.keys() - learned.keys():
            self._failures.pop(stream, None)
        self._loaded, self._learned, self._unread = loaded, learned, unread
        self.taught.refresh()
        self._configure()
        for stream, model in learned.items():
            if model is None and stream not in self._failures:
                self._fit(stream)

    def _read(self, stream: str) -> ModelFile | None:
        try:
            return read_model(files.learned_path(self._folder, stream))
        except StreamdetError as error:
            if self._learned.get(stream):
                raise
            STORAGE_ERRORS.add(TOTALS, "damaged")
            log(logging.ERROR, "model_damaged", f"{error}; fitting its baseline again", stream=stream)
            return None

    def _load_for_returning_streams(self, messages: list[bytes]) -> None:
        """A worker that met such a stream before its model would take a new baseline."""
        if self._unread:
            for stream in self._unread.intersection(map(stream_of, messages)):
                self._adopt(stream, self._read(stream))

    def _adopt(self, stream: str, model: ModelFile | None) -> None:
        self._unread.discard(stream)
        self._learned[stream] = model
        if model and model.fingerprint not in self.taught.index.models:
            self._pool.broadcast(AdoptModel(*clocks(), stream, model.path, model.content))
            self._loop.within(1, self._compare_baselines)
        else:
            self._configure()
            self._fit(stream)  # if its model is damaged

    def follow_lessons(self) -> None:
        if self.taught.refresh():
            self._configure()

    def in_force(self, stream: str) -> InForce | None:
        """Any thread may ask."""
        rule, taught = self._loaded.config.rule_for(stream), self.taught
        model = rule and (self._loaded.models.get(rule.model) if rule.model else self._learned.get(stream))
        if not model:
            return None
        content = taught.contents.get(taught_file(taught.files, model.fingerprint, stream) or "")
        lessons = [each for each in taught.index.lessons if each.is_for(model.fingerprint, stream)]
        lapsed = sum(one.model != model.fingerprint for one in taught.index.lessons if one.stream == stream)
        return InForce(model, content or model.content, lessons, lapsed)

    def _compare_baselines(self) -> None:
        by_rule: dict[str, dict[str, Profile]] = {}
        for stream, model in self._learned.items():
            if model and model.profile and (rule := self._loaded.config.rule_for(stream)):
                by_rule.setdefault(rule.match, {})[stream] = model.profile
        found = {stream: how for sisters in by_rule.values() for stream, how in standing_out(sisters).items()}
        for stream in sorted(found.keys() - self.standing_out.keys()):
            text = f"{found[stream]}, and it has learned that as normal: check the machine"
            log_always(logging.WARNING, "baseline_stands_out", text, stream=stream)
        self.standing_out = found

    def _configure(self) -> None:
        config, workers = self._loaded.config, len(self._pool.workers)
        sound = {stream: model for stream, model in self._learned.items() if model}
        models = self._loaded.models | {model.path: model for model in sound.values()}
        self.taught.load({model.fingerprint for model in models.values()})
        limits_of_each_worker = replace(
            config.limits,
            streams=math.ceil(config.limits.streams / workers),
            learned_models=math.ceil(config.limits.learned_models / workers),
            history_bytes=config.limits.history_bytes if self._state else 0,
        )
        failing = (name for name, count in self._failures.items() if count >= _FAILURES_UNTIL_STALE)
        sinks = (each for each in self._loaded.plugins if isinstance(each, SinkRunner))
        command = Configure(
            *clocks(),
            models={path: model.content for path, model in models.items()} | self.taught.contents,
            routes=[_route(rule, config) for rule in config.streams],
            learned={stream: model.path for stream, model in sound.items()},
            limits=limits_of_each_worker,
            evict_after=units.seconds(config.evict_after),
            named=config.named_streams,
            damaged=frozenset(self._learned.keys() - sound.keys()),
            failing=frozenset(failing),
            has_mirrors=any(sink.mirrors_states for sink in sinks),
            taught=self.taught.files,
        )
        self._pool.broadcast(command)
        self._loop.within(1, self._compare_baselines)

    def note_evicted(self, stream: str) -> None:
        if stream in self._learned or stream in self._unread:
            files.mark_evicted(self._folder, stream)
            self._loop.within(1, self._delete_longest_evicted)

    def _delete_longest_evicted(self) -> None:
        """Evicted streams keep as many models as present ones may have."""
        evicted = [stream for stream in files.learned_models(self._folder) if not self._pool.knows(stream)]
        excess = evicted[: -self._loaded.config.limits.learned_models]
        for stream in excess:
            self._forget(stream)
            files.delete_learned(self._folder, stream)
            _DELETED.add(TOTALS)
            text = "evicted streams have all the models they may keep: this one will learn anew if it returns"
            log(logging.WARNING, "model_deleted", text, stream=stream)
        if excess:
            self._configure()

    def _forget(self, stream: str) -> None:
        self.learner.cancel(stream)
        self._failures.pop(stream, None)
        self._learned.pop(stream, None)
        self._unread.discard(stream)

    def require_learning(self, stream: str) -> None:
        if not ((rule := self._loaded.config.rule_for(stream)) and rule.learn):
            raise InputError(
                f"{stream} is not under a rule with `learn`: give it one, or make its model file anew with "
                "`streamdet record` and `streamdet fit`"
            )

    def relearn(self, stream: str) -> None:
        """Set the stream's model aside. No fit starts until the caller takes it out of `relearning`."""
        self.require_learning(stream)
        path = files.learned_path(self._folder, stream)
        is_sound = self._read(stream) if stream in self._unread else self._learned.get(stream)
        self.learner.cancel(stream)  # before it can write the file
        if is_sound and path.exists():
            path.replace(files.earlier_path(self._folder, stream))
        path.unlink(missing_ok=True)
        self._forget(stream)
        self.relearning.add(stream)
        self._configure()

    def undo_relearn(self, stream: str) -> None:
        self.require_learning(stream)
        path, earlier = files.learned_path(self._folder, stream), files.earlier_path(self._folder, stream)
        if not earlier.exists():
            raise InputError(
                f"{stream} has no earlier model: `streamdet relearn` keeps the one that it replaces"
            )
        model = replace(read_model(earlier), path=str(path))
        self.learner.cancel(stream)
        self._failures.pop(stream, None)
        earlier.replace(path)
        self._adopt(stream, model)

    def fit_complete_baselines(self, stored: dict[str, Checkpoint | None]) -> None:
        """Start a fit for each of these streams whose baseline is now whole on disk."""
        for stream, checkpoint in stored.items():
            if stream in self._learned or stream in self._unread:
                continue
            if checkpoint and checkpoint.baseline_complete:
                if stream not in self._failures:
                    self._fit(stream)
            elif self._failures.pop(stream, 0) >= _FAILURES_UNTIL_STALE:
                self._configure()  # The baseline that would not be fitted is gone.

    def _fit(self, stream: str) -> None:
        rule = self._loaded.config.rule_for(stream)
        if rule and rule.learn and not (self._learned.get(stream) or stream in self.relearning):
            self.learner.enqueue(FitJob(str(self._folder), stream, rule.learning_options))

    def _try_again(self, stream: str) -> None:
        if stream in self._failures:
            self._fit(stream)

    def _fit_ended(self, stream: str, failure: Failure | None) -> None:
        path = files.learned_path(self._folder, stream)
        if failure is None:
            try:
                self._adopt(stream, read_model(path))
            except StreamdetError as error:
                failure = Failure(str(error))
        _FITS.add(TOTALS, "failed" if failure else "ok")
        failures = self._failures.pop(stream, 0) + 1
        if failure is None:
            PROBLEMS.pop(("fit_failed", stream), None)
            log(logging.INFO, "learned", "deciding from now on", stream=stream, model=str(path))
            return
        if failure.is_final and stream not in self._learned:
            remedy = "taking a new baseline"
            self._pool.broadcast(RestartBaseline(*clocks(), stream))
        else:
            self._failures[stream] = failures
            pause = min(_LONGEST_PAUSE_SECONDS, 2 ** (failures - 1))
            remedy = f"trying again in {pause} s"
            self._loop.within(pause, partial(self._try_again, stream))
        if failures >= _FAILURES_UNTIL_STALE:
            self._configure()
        log(logging.ERROR, "fit_failed", f"{failure.cause}; {remedy}", stream=stream)


def _route(rule: StreamRule, config: Config) -> Route:
    fit = rule.learning_options
    return Route(
        match=rule.match,
        model_path=rule.model,
        baseline_samples=rule.baseline_samples,
        stale_after=config.stale_seconds(rule),
        rate=fit.rate,
        channels=len(fit.channels or ()),
        hop=fit.hop_samples,
        names=tuple(fit.channels or ()),
        baseline_length=rule.baseline_length,
        hold=units.seconds(rule.hold) if rule.hold else None,
        bursts=rule.sends_bursts,
        wait=units.seconds(rule.wait) if rule.wait else None,
        excluded=fit.excluded_spans,
        has_calendar=bool(fit.calendar),
        whole_cycles=rule.sends_whole_cycles,
    )
