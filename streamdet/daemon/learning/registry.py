"""The models in force: those of the config, and those that streams learn as they go."""

import logging
import math
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streamdet import units
from streamdet.counters import CounterMetric
from streamdet.daemon.config.schema import Config
from streamdet.daemon.learning.files import learned_models, learned_path
from streamdet.daemon.learning.learner import Learner
from streamdet.daemon.loading import LoadedConfig, read_model
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.storage.database import STORAGE_ERRORS
from streamdet.daemon.storage.records import Checkpoint
from streamdet.daemon.workers.commands import Configure, RestartBaseline, Route, clocks
from streamdet.daemon.workers.pool import Pool
from streamdet.errors import StreamdetError

_FITS = CounterMetric("fits", "Models fitted in place.", "result", ("ok", "failed"))


class LearnedModel(msgspec.Struct, frozen=True):
    path: str
    content: bytes


class ModelRegistry:
    def __init__(self, folder: Path | None, pool: Pool, loop: Loop) -> None:
        self._folder, self._pool = folder, pool
        self._learner = Learner(folder, loop, self._fit_ended) if folder else None
        self._learned: dict[str, LearnedModel] = {}

    def read_learned(self, config: Config, strict: bool) -> dict[str, LearnedModel]:
        """The learned models that `config` has a use for. Unless `strict`, a damaged one is learned anew."""
        learned = {}
        for stream, path in (learned_models(self._folder) if self._folder else {}).items():
            if (rule := config.rule_for(stream)) and rule.learn:
                try:
                    learned[stream] = LearnedModel(str(path), read_model(path))
                except StreamdetError as error:
                    if strict:
                        raise
                    STORAGE_ERRORS.add(TOTALS, "damaged")
                    log(logging.ERROR, "model_damaged", f"{error}; learning it again", stream=stream)
        return learned

    def apply(self, loaded: LoadedConfig, learned: dict[str, LearnedModel]) -> None:
        """Put the workers under this config and these models."""
        self._loaded, self._learned = loaded, learned
        config, workers = loaded.config, len(self._pool.workers)
        unlearned = max(0, config.limits.learned_models - len(learned))
        limits_of_each_worker = replace(
            config.limits,
            streams=math.ceil(config.limits.streams / workers),
            learned_models=len(learned) + math.ceil(unlearned / workers),
        )
        command = Configure(
            *clocks(),
            models=loaded.models | {model.path: model.content for model in learned.values()},
            routes=[
                Route(rule.match, rule.model, rule.baseline_samples, config.stale_seconds(rule))
                for rule in config.streams
            ],
            learned={stream: model.path for stream, model in learned.items()},
            limits=limits_of_each_worker,
            evict_after=units.seconds(config.evict_after),
        )
        self._pool.broadcast(command)

    def fit_complete_baselines(self, stored: dict[str, Checkpoint | None]) -> None:
        """Start a fit for each of these streams whose baseline is now whole on disk."""
        for stream, checkpoint in stored.items():
            if checkpoint and checkpoint.baseline_complete and stream not in self._learned:
                rule = self._loaded.config.rule_for(stream)
                if self._learner and rule and rule.learn:
                    self._learner.enqueue(stream, rule.fit)

    def _fit_ended(self, stream: str, failure: str | None) -> None:
        assert self._folder
        path = learned_path(self._folder, stream)
        if failure is None:
            try:
                self.apply(self._loaded, self._learned | {stream: LearnedModel(str(path), read_model(path))})
            except StreamdetError as error:
                failure = str(error)
        if failure is None:
            _FITS.add(TOTALS, "ok")
            log(logging.INFO, "learned", "deciding from now on", stream=stream, model=str(path))
        else:
            _FITS.add(TOTALS, "failed")
            log(logging.ERROR, "fit_failed", f"{failure}; taking a new baseline", stream=stream)
            self._pool.broadcast(RestartBaseline(*clocks(), stream))

    def close(self) -> None:
        if self._learner:
            self._learner.close()
