"""The times of pushed samples, on the clock of a plant whose model has a calendar."""

import math
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.signals import units, zones
from streamdet.signals.samples import as_real, as_rows

NEEDS_TIMES = "the model has a calendar, so the samples need dates"


def with_times(samples: Floats, times: Floats) -> Floats:
    """The samples, with their Unix times as a further, last column."""
    return np.column_stack([samples, times])


def period_of(rate: float) -> float:
    """A rate is rounded, and over a year that would move a logger's samples by minutes.

    >>> period_of(0.00027778), period_of(8.0)
    (3600.0, 0.125)
    """
    return float(round(1 / rate)) if abs(round(1 / rate) * rate - 1) < 1e-4 else 1 / rate


class PlantClock:
    def __init__(self, zone: str, period: float) -> None:
        self._zone, self._period = zones.zone_named(zone), period
        self._span = math.inf, math.inf, 0.0

    def local(self, times: Floats) -> Floats:
        """Seconds since 1970 on the plant's clock."""
        for time in (times.min(), times.max()) if len(times) else ():
            if not units.is_date(time):
                raise InputError(f"{NEEDS_TIMES}, in seconds since 1970, and {time:.12g} is none")
        return times + zones.offsets(self._zone, times)

    def place(self, samples: Floats, time: Any, channels: int) -> tuple[Floats, float]:
        """The samples, and the local time of the first.

        Where that does not give the others' times, it is NaN, and each one's is in a further, last column.
        """
        if time is None:
            if samples.ndim != 2 or samples.shape[1] != channels + 1:
                raise InputError(
                    f"{NEEDS_TIMES}: give `time`, the Unix time of the first, or a data frame to `detect`"
                )
            samples, time = samples[:, :-1], samples[:, -1]
        elif samples.ndim != 2 or samples.shape[1] != channels:
            samples = as_rows(samples, channels)
        if isinstance(time, (float, int)) and units.FIRST_DATE < time < units.LAST_DATE:
            since, until, offset = self._span
            if not since <= time < until:
                since, until, offset = self._span = zones.steady_span(self._zone, time)
            if time + (len(samples) - 1) * self._period < until:
                return samples, time + offset
        times = as_real(time, "`time`, in seconds since 1970,").ravel()
        if not np.ndim(time):
            times = times + self._period * np.arange(len(samples))
        if len(times) != len(samples):
            raise InputError(f"`time` must be one number, or one for each of the {len(samples):,} samples")
        return with_times(samples, self.local(times)), math.nan
