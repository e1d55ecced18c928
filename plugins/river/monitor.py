"""What both estimators share: from river's single observations to a fitted model and its detector."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from datetime import datetime
from numbers import Real
from typing import Any

import numpy as np

import streamdet
from streamdet.common.arrays import Floats
from streamdet.detection.detector import Detector
from streamdet.errors import FitError, InputError
from streamdet.model import Model
from streamdet.signals.plant_clock import NEEDS_TIMES, with_times
from streamdet.signals.units import is_date, sample_count
from streamdet.signals.zones import zone_named

Observation = float | Sequence[float] | Mapping[Any, Any]


class Monitor:
    """Gathers a baseline and fits it, or starts from a model file. It survives pickling and copying."""

    def __init__(self, warm_up: int, path: str | None, settings: dict[str, Any]) -> None:
        self._warm_up = sample_count("warm_up", warm_up, None)
        self._settings = settings
        self._baseline: list[dict[Hashable, float]] = []
        self._times: list[float] = []
        self._keys: list[Hashable] = []
        self._constant: Floats | None = None
        self.model: Model | None = None
        self.detector: Detector | None = None
        if path is not None:
            self.model = streamdet.load(path)
            if self.model.takes_whole_cycles:
                raise InputError(f"{path} takes whole cycles, and not single samples: fit it with a trigger")
            self.detector = self.model.detector()
            self._keys = list(self.model.channels) if self.model.named else []
        elif self._warm_up < 5 * sample_count("window", settings["window"], settings.get("rate")):
            raise InputError(f"warm_up {warm_up} is too short: give at least five windows, and better twenty")

    def row(self, x: Observation) -> Floats:
        """`x` in the order of the baseline's features, and then its time if there is a calendar."""
        if not (calendar := self.model and self.model.calendar):
            return self._features(x)
        time, x = _time_apart(x, calendar)
        return np.append(self._features(x), time)

    def _features(self, x: Observation) -> Floats:
        """An absent feature is a missing value."""
        values = _numbers(x)
        keys = self._keys
        if self.model is not None and (not keys or not isinstance(x, Mapping)):
            if isinstance(x, Mapping) and len(x) > 1:
                raise InputError("this model's channels have no names: give each observation as a list")
            return np.array(list(values.values()))
        return np.array([values.get(key, np.nan) for key in keys])

    def leaves_constant(self, x: Observation) -> bool:
        """Whether `x` departs from a baseline that never varied, for which there is no model."""
        return self._constant is not None and bool((np.abs(self._features(x) - self._constant) > 0).any())

    def learn(self, x: Observation) -> Floats | None:
        """Add `x` to the baseline. Returns the baseline when that has given a model."""
        if self._constant is not None and not self.leaves_constant(x):
            return None
        self._constant = None
        if calendar := self._settings.get("calendar"):
            time, x = _time_apart(x, calendar)
            self._times.append(time)
        self._baseline.append(_numbers(x))
        if len(self._baseline) < self._warm_up:
            return None
        rows, times, self._baseline, self._times = self._baseline, self._times, [], []
        try:
            return self._fit(rows, times, named=isinstance(x, Mapping))
        except FitError as error:
            # One poor stretch must not end a pipeline that is meant to run for ever.
            warnings.warn(f"streamdet is starting its warm-up again: {error}", RuntimeWarning, stacklevel=3)
            return None

    def _fit(self, rows: list[dict[Hashable, float]], times: list[float], named: bool) -> Floats | None:
        keys = sorted({key for row in rows for key in row}, key=repr)
        samples = np.array([[row.get(key, np.nan) for key in keys] for row in rows])
        usual = np.isfinite(samples).mean(axis=0) > 0.5
        self._keys, samples = [key for key, kept in zip(keys, usual, strict=True) if kept], samples[:, usual]
        if not self._keys:
            raise FitError("no numeric feature was present in most of the warm-up: check the observations")
        if (np.nanmin(samples, axis=0) == np.nanmax(samples, axis=0)).all():
            self._constant = np.nanmin(samples, axis=0)
            return None
        names = [str(key) for key in self._keys] if named else None
        samples = with_times(samples, np.array(times)) if times else samples
        self.model = streamdet.fit(samples, channels=names, **self._settings)
        self.detector = self.model.detector()
        return samples

    def forget(self) -> None:
        """Start on a new baseline."""
        self.model = self.detector = self._constant = None

    def __getstate__(self) -> dict[str, Any]:
        if self.model is None or self.detector is None:
            return vars(self)
        return vars(self) | {"model": self.model.to_bytes(), "detector": self.detector.snapshot()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_times": []} | state)
        if state["model"] is not None:
            self.model = Model.from_bytes(state["model"])
            self.detector = self.model.detector(state["detector"])


def _time_apart(x: Observation, zone: str) -> tuple[float, Observation]:
    """The Unix time of `x`, and the rest of it. A date with no zone is on the plant's clock."""
    for key, value in x.items() if isinstance(x, Mapping) else ():
        if isinstance(value, datetime):
            return value.replace(tzinfo=value.tzinfo or zone_named(zone)).timestamp(), x
        if key == "time" and isinstance(value, Real) and is_date(float(value)):
            return float(value), {name: each for name, each in x.items() if name != key}  # type: ignore[union-attr]
    raise InputError(f"{NEEDS_TIMES}: give each observation a datetime, or Unix seconds under the key 'time'")


def _numbers(x: Observation) -> dict[Hashable, float]:
    """The numeric features of `x`; a dictionary's text and dates are left out."""
    if isinstance(x, Mapping):
        return {key: float(value) for key, value in x.items() if isinstance(value, Real | np.bool_)}
    return dict(enumerate(np.asarray(x, dtype=np.float64).ravel().tolist()))
