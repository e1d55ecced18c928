"""An anomaly scorer for changes that show in a stretch of observations and not in any single one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from river import base

from streamdet.errors import InputError

from .monitor import Monitor


class MMDAnomaly(base.AnomalyDetector):
    """Scores the window that ends with an observation against a baseline.

    A score lies between 0 and 1, and is above 0.5 when the window is H1. It is 0 during the warm-up, and 1
    when the window is invalid. `score_one` changes nothing; `learn_one` moves the window on.

    Parameters
    ----------
    window
        Observations per score.
    alpha
        The probability that a normal window scores above 0.5.
    warm_up
        How many observations make the baseline. It stays fixed after that.
    model
        The path of a model file to start from, with no warm-up.
    options
        Further arguments of `streamdet.fit`.

    Examples
    --------
    >>> import random
    >>> noise = random.Random(0)
    >>> scorer = MMDAnomaly(window=50, warm_up=1000)
    >>> for spread in [1] * 1000 + [4] * 50:
    ...     scorer.learn_one({"x": noise.gauss(0, spread)})
    >>> scorer.score_one({"x": 0.0}) > 0.5
    True
    """

    def __init__(
        self,
        window: int = 100,
        alpha: float = 0.01,
        warm_up: int = 2000,
        model: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.window = window
        self.alpha = alpha
        self.warm_up = warm_up
        self.model = model
        self.options = options
        self._monitor = Monitor(warm_up, model, {"window": window, "alpha": alpha, **(options or {})})
        fitted = self._monitor.model
        if fitted and fitted.cycles:
            raise InputError("a cycle has no score until it ends: use MMDDrift for a model of cycles")
        self._recent = np.empty((0, len(fitted.channels) + bool(fitted.calendar) if fitted else 0))

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"window": 10, "warm_up": 200}

    def learn_one(self, x: dict[Any, Any]) -> None:
        monitor = self._monitor
        samples = monitor.learn(x) if monitor.model is None else np.vstack([self._recent, monitor.row(x)])
        if samples is not None and monitor.model is not None:
            self._recent = samples[max(len(samples) - monitor.model.window + 1, 0) :].copy()

    def score_one(self, x: dict[Any, Any]) -> float:
        monitor = self._monitor
        if monitor.detector is None:
            return float(monitor.leaves_constant(x))
        # A statistic depends on its window alone, so after a gap the detector scores any window afresh.
        monitor.detector.gap()
        decisions = monitor.detector.push(np.vstack([self._recent, monitor.row(x)]))
        if not decisions:
            return 0.0
        [decision] = decisions
        if decision.decision == "invalid":
            return 1.0
        margin = (decision.statistic - decision.threshold) / (abs(decision.threshold) or 1.0)
        return float(0.5 + np.arctan(margin) / np.pi)
