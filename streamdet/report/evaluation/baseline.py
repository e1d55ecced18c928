"""The plain detector that a model should beat: a z-score of each window's mean and deviation."""

import math
from collections.abc import Iterator
from statistics import NormalDist

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamdet.common.arrays import Floats
from streamdet.common.decisions import AlarmKind, DecisionName
from streamdet.detection.alarms import Alarm
from streamdet.detection.detector import Decision
from streamdet.engine.alarm_rule import ALARM_FIELDS, CHANGE, SENSOR, alarm_settings, update_alarms
from streamdet.model import Model

BASELINE = "z-score baseline"
_VALUES_AT_ONCE = 1 << 16
_KINDS: dict[int, AlarmKind] = {SENSOR: "sensor", CHANGE: "change"}


def why_no_baseline(model: Model) -> str | None:
    if model.cycles:
        return f"there is no {BASELINE} for cycles"
    if not model.moments[1].any():
        return f"there is no {BASELINE}, as the model's normal windows do not differ"
    return None


class ZScore:
    """A detector with the normal recordings, window, hop and `alpha` of a model, and the default alarm rule.

    The statistic is the largest |z| among the channels' means and deviations, and NaN if a value is missing.
    The threshold is the Gaussian quantile that shares `alpha` equally among them.
    """

    needs_times = False

    def __init__(self, model: Model) -> None:
        self._window, self._hop = window, hop = model.window, model.hop
        self._centre, spread = model.moments[..., None]  # each as (mean, deviation) × channels × 1
        # A constant channel has no spread. Any real movement of it should score high, but rounding not.
        self._spread = np.maximum(spread, 1e-9 * abs(self._centre).sum(axis=0)).clip(min=1e-100)
        self.threshold = -NormalDist().inv_cdf(model.alpha / (2 * self._centre.size))
        self._held = np.empty((0, len(model.channels)))
        self._position, self._next_end = 0, window
        self._rule = alarm_settings(window, hop, None) | {"window": window, "hop": hop}
        self._state = {name: 0 for name, _ in ALARM_FIELDS} | {"onset_shift": 0}
        self._open: dict[int, Alarm] = {}

    def gap(self) -> None:
        self._next_end = self._position + self._window

    def push(self, samples: Floats) -> list[Decision]:
        self._position += len(samples)
        held = np.concatenate([self._held, samples])
        self._held = held[-self._window :].copy()
        ends = range(self._next_end, self._position + 1, self._hop)
        if not ends:
            return []
        self._next_end = ends[-1] + self._hop
        first = ends[0] - self._window - self._position  # counted from the end of `held`
        with np.errstate(invalid="ignore", over="ignore"):
            return list(map(self._decide, self._statistics(held[first:]), ends))

    def _statistics(self, samples: Floats) -> Iterator[float]:
        windows = sliding_window_view(np.ascontiguousarray(samples.T), self._window, axis=1)[:, :: self._hop]
        step = max(_VALUES_AT_ONCE // windows[:, 0].size, 1)
        for start in range(0, windows.shape[1], step):
            part = windows[:, start : start + step]
            means = part.mean(axis=2, keepdims=True)
            scores = abs([means[..., 0], part.std(axis=2, mean=means)] - self._centre) / self._spread
            yield from scores.max(axis=(0, 1)).tolist()

    def _decide(self, statistic: float, end: int) -> Decision:
        ratio, is_invalid = statistic / self.threshold, math.isnan(statistic)
        if ratio <= 1 and not (self._open or self._state["evidence"]):  # Most are so, and the rule is slow.
            return Decision("H0", statistic, self.threshold, end)
        self._state["position"] = end
        flipped = update_alarms(self._rule, self._state, statistic, ratio, 1.0, 0.0, ratio > 1, is_invalid)
        alarms = tuple(self._flip(bit, end) for bit in _KINDS if flipped & bit)
        decision: DecisionName = "invalid" if is_invalid else "H1" if ratio > 1 else "H0"
        return Decision(decision, statistic, self.threshold, end, alarms=alarms)

    def _flip(self, bit: int, end: int) -> Alarm:
        """Clear the alarm of this kind if it is open, and else raise it."""
        if bit in self._open:
            return msgspec.structs.replace(self._open.pop(bit), state="cleared", end=end)
        onset, reason = (self._state["onset"], None) if bit == CHANGE else (end - self._window, "missing")
        alarm = Alarm(state="raised", kind=_KINDS[bit], onset=onset, end=end, raised_at=end, reason=reason)
        return self._open.setdefault(bit, alarm)
