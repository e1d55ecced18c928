"""The models in force: those of the config, and those that streams learn as they go."""

import logging
import time
from collections import Counter
from pathlib import Path

from streamdet.daemon.folder import learned_models, learned_path
from streamdet.daemon.learning import Learner
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop
from streamdet.daemon.orders import Relearn
from streamdet.daemon.pool import Pool
from streamdet.daemon.setup import Setup, configuration, read_model
from streamdet.errors import StreamdetError

Learned = dict[str, tuple[Path, bytes]]


class Catalog:
    def __init__(self, folder: Path | None, pool: Pool, loop: Loop, counts: Counter[str]) -> None:
        self._folder, self._pool, self._counts = folder, pool, counts
        self._learner = Learner(folder, loop, self._fitted) if folder else None
        self._learned: Learned = {}

    def read_learned(self, setup: Setup, strict: bool) -> Learned:
        """The learned models that `setup` has a use for. Unless `strict`, a damaged one is learned anew."""
        learned = {}
        for stream, path in (learned_models(self._folder) if self._folder else {}).items():
            if (rule := setup.rule(stream)) and rule.learn:
                try:
                    learned[stream] = path, read_model(path)
                except StreamdetError as error:
                    if strict:
                        raise
                    self._counts["storage_errors:damaged"] += 1
                    log(logging.ERROR, "model_damaged", f"{error}; learning it again", stream=stream)
        return learned

    def apply(self, setup: Setup, learned: Learned) -> None:
        self._setup, self._learned = setup, learned
        self._pool.tell(configuration(setup, learned, len(self._pool.lanes)))

    def learn(self, stream: str) -> None:
        """Fit a model to the stored baseline of `stream`."""
        rule = self._setup.rule(stream)
        if self._learner and rule and rule.learn and stream not in self._learned:
            self._learner.fit(stream, rule.fit)

    def _fitted(self, stream: str, failure: str | None) -> None:
        assert self._folder
        path = learned_path(self._folder, stream)
        if failure is None:
            try:
                self.apply(self._setup, self._learned | {stream: (path, read_model(path))})
            except StreamdetError as error:
                failure = str(error)
        self._counts["fits:ok" if failure is None else "fits:failed"] += 1
        if failure is None:
            log(logging.INFO, "learned", "deciding from now on", stream=stream, model=str(path))
        else:
            log(logging.ERROR, "fit_failed", f"{failure}; taking a new baseline", stream=stream)
            self._pool.tell(Relearn(time.time(), time.monotonic(), stream))

    def close(self) -> None:
        if self._learner:
            self._learner.close()
