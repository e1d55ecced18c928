"""A drift detector that keeps its false-alarm rate on correlated, multivariate streams."""

from typing import Any

from river import base

from streamdet.detection.detector import Decision

from .monitor import Monitor, Observation


class MMDDrift(base.DriftAndWarningDetector):
    """Drift detection by the maximum mean discrepancy between each window and a baseline.

    `drift_detected` is true at the update that raises an alarm, and `warning_detected` while the latest
    window is H1.

    Parameters
    ----------
    window
        Observations per decision.
    hop
        Observations from one decision to the next; by default the window.
    alpha
        The false-alarm probability per window.
    warm_up
        How many observations make the baseline.
    relearn
        Whether to gather a new baseline after each drift, as river's detectors do. By default it does so
        unless `model` is given.
    model
        The path of a model file to start from, with no warm-up.
    options
        Further arguments of `streamdet.fit`.

    Examples
    --------
    >>> import random
    >>> noise = random.Random(0)
    >>> detector = MMDDrift(window=50, warm_up=1000)
    >>> for place in range(2000):
    ...     detector.update(noise.gauss(2 * (place >= 1500), 1))
    ...     if detector.drift_detected:
    ...         print(1500 < place < 1700)
    True
    """

    def __init__(
        self,
        window: int = 100,
        hop: int | None = None,
        alpha: float = 0.01,
        warm_up: int = 2000,
        relearn: bool | None = None,
        model: str | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.window = window
        self.hop = hop
        self.alpha = alpha
        self.warm_up = warm_up
        self.relearn = relearn
        self.model = model
        self.options = options
        self.decision: Decision | None = None
        self._monitor = Monitor(
            warm_up, model, {"window": window, "hop": hop, "alpha": alpha, **(options or {})}
        )

    def update(self, x: Observation) -> None:
        """Take one observation: a number, a list of numbers, or a dictionary of features."""
        monitor = self._monitor
        self._drift_detected = False
        if monitor.detector is None:
            self._warning_detected = False
            self._drift_detected = monitor.leaves_constant(x)
            monitor.learn(x)
            return
        if decisions := monitor.detector.push(monitor.row(x)[None]):
            [self.decision] = decisions
            self._warning_detected = self.decision.decision == "H1"
            # A stream that stops varying has changed. One whose values are missing, or whose inputs are
            # unfamiliar, has told us nothing. An alarm that gets worse is no new drift.
            self._drift_detected = any(
                alarm.end == alarm.raised_at and alarm.reason not in ("missing", "unfamiliar")
                for alarm in self.decision.alarms
            )
        if self._drift_detected:
            self._warning_detected = False
            if self.model is None if self.relearn is None else self.relearn:
                monitor.forget()
