"""The plain detector that a model should beat: a z-score of each window's mean and deviation."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.common.arrays import Floats
from streamdet.detection.alarms import Alarm
from streamdet.detection.detector import Decision
from streamdet.engine.alarm_rule import ALARM_FIELDS, CHANGE, SENSOR, alarm_settings, update_alarms
from streamdet.errors import FitError
from streamdet.model import Model

_VALUES_AT_ONCE = 1 << 20
_KINDS: dict[int, Literal["change", "sensor"]] = {SENSOR: "sensor", CHANGE: "change"}


class ZScore(msgspec.Struct, frozen=True):
    """The statistic is the largest |z| among the channels' means and deviations.

    The threshold is the Gaussian quantile that shares `alpha` equally among them.

    >>> noise = np.random.default_rng(0).normal(size=(5000, 2))
    >>> detector = fit_zscore([noise], window=100).detector()
    >>> [d.decision for d in detector.push(np.concatenate([noise[:100], noise[:100] + 1]))]
    ['H0', 'H1']
    """

    window: int
    hop: int
    centre: Floats
    spread: Floats
    threshold: float

    def statistics(self, samples: Floats) -> Floats:
        """One value for each window of the unbroken `samples`; NaN where a value is missing."""
        scores = np.abs(_summaries(samples, self.window, self.hop) - self.centre) / self.spread
        return np.asarray(scores.max(axis=1))

    @property
    def longest(self) -> int:
        return self.window

    def detector(self) -> "ZScoreDetector":
        return ZScoreDetector(self)


def fit_zscore(
    recordings: Sequence[Floats], window: int, hop: int | None = None, alpha: float = 0.01
) -> ZScore:
    """Learn the usual mean and deviation of a window from normal recordings, each samples × channels."""
    rows = np.concatenate([_summaries(samples, window, max(window // 4, 1)) for samples in recordings])
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < 2:
        raise FitError("the z-score baseline needs two complete windows of normal data")
    return _zscore(rows.mean(axis=0), rows.std(axis=0, ddof=1), window, hop or window, alpha)


def zscore_beside(model: Model) -> ZScore:
    """The baseline for the normal recordings, window, hop and `alpha` that `model` was fitted with."""
    if model.cycles:
        raise FitError("there is no z-score baseline for cycles")
    centre, spread = model.moments.reshape(2, -1)
    if not spread.any():
        raise FitError("there is no z-score baseline, as the model's normal windows do not differ")
    return _zscore(centre, spread, model.window, model.hop, model.alpha)


def _zscore(centre: Floats, spread: Floats, window: int, hop: int, alpha: float) -> ZScore:
    # A constant channel has no spread; any real movement of it should score high, and rounding should not.
    spread = np.maximum(spread, 1e-9 * np.tile(np.abs(centre).reshape(2, -1).sum(0), 2))
    threshold = -NormalDist().inv_cdf(alpha / (2 * len(centre)))
    return ZScore(window, hop, centre, np.maximum(spread, 1e-100), threshold)


def _summaries(samples: Floats, window: int, hop: int) -> Floats:
    if len(samples) < window:
        return np.empty((0, 2 * samples.shape[1]))
    by_channel = np.ascontiguousarray(samples.T, dtype=np.float64)
    windows = sliding_window_view(by_channel, window, axis=1)[:, ::hop]
    step = max(_VALUES_AT_ONCE // (window * len(windows)), 1)
    parts = (windows[:, start : start + step] for start in range(0, windows.shape[1], step))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.concatenate([np.concatenate([part.mean(axis=2), part.std(axis=2)]).T for part in parts])


class ZScoreDetector:
    """The baseline on one stream, with a model's `push` and `gap`, and its default alarm rule."""

    def __init__(self, baseline: ZScore) -> None:
        self._baseline = baseline
        self._held = np.empty((0, len(baseline.centre) // 2))
        self._position = 0
        self._next_end = baseline.window
        window, hop = baseline.window, baseline.hop
        self._rule = alarm_settings(window, hop, None) | {"window": window, "hop": hop}
        self._state = {name: 0 for name, _ in ALARM_FIELDS} | {"onset_shift": 0}
        self._open: dict[int, Alarm] = {}

    @property
    def needs_times(self) -> bool:
        return False

    def gap(self) -> None:
        self._held = self._held[:0]
        self._next_end = self._position + self._baseline.window

    def push(self, samples: Floats) -> list[Decision]:
        baseline = self._baseline
        self._position += len(samples)
        held = np.concatenate([self._held, samples])
        held = held[len(held) - max(self._position - self._next_end + baseline.window, 0) :]
        self._held = held[-baseline.window :].copy()
        decisions = []
        for statistic in baseline.statistics(held).tolist():
            decisions.append(self._decide(statistic, self._next_end))
            self._next_end += baseline.hop
        return decisions

    def _decide(self, statistic: float, end: int) -> Decision:
        threshold = self._baseline.threshold
        self._state["position"] = end
        ratio, invalid = statistic / threshold, math.isnan(statistic)
        flipped = update_alarms(self._rule, self._state, statistic, ratio, 1.0, 0.0, ratio > 1, invalid)
        alarms = tuple(self._flip(bit, end) for bit in _KINDS if flipped & bit)
        if invalid:
            return Decision("invalid", statistic, threshold, end, "missing", alarms=alarms)
        return Decision("H1" if statistic > threshold else "H0", statistic, threshold, end, alarms=alarms)

    def _flip(self, bit: int, end: int) -> Alarm:
        if bit in self._open:
            return msgspec.structs.replace(self._open.pop(bit), state="cleared", end=end)
        onset = self._state["onset"] if bit == CHANGE else end - self._baseline.window
        reason = "missing" if bit == SENSOR else None
        self._open[bit] = Alarm(
            state="raised", kind=_KINDS[bit], onset=onset, end=end, raised_at=end, reason=reason
        )
        return self._open[bit]
