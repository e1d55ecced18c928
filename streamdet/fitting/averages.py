"""Averages that skip missing values, quietly, and take little longer than plain ones when there are none."""

from typing import Any

import numpy as np

from streamdet.arrays import Floats
from streamdet.fitting import constants


def mean(values: Floats, axis: int) -> Floats:
    """NaN where there are no values."""
    with np.errstate(invalid="ignore"):
        means: Floats = values.sum(axis=axis) / values.shape[axis]
        if np.isnan(means).any():
            present = ~np.isnan(values)
            means = np.where(present, values, 0.0).sum(axis=axis) / present.sum(axis=axis)
    return means


def variance(values: Floats, axis: int) -> Floats:
    deviations = values - np.expand_dims(mean(values, axis), axis)
    return mean(np.square(deviations, out=deviations), axis)


def quantiles(values: Floats, shares: Any) -> Floats:
    """Of each column of a table, its own quantile."""
    ordered, columns = values.copy(order="F"), np.arange(values.shape[1])
    ordered.sort(axis=0)
    last = np.maximum(0, np.count_nonzero(ordered == ordered, axis=0) - 1)
    place = np.clip(shares, 0, 1) * last
    below = place.astype(int)
    low, high = ordered[below, columns], ordered[np.minimum(below + 1, last), columns]
    return np.asarray(low + (place - below) * (high - low))


def cut_down(values: Floats) -> Floats:
    """A table with the rare largest values of each column lowered to the level of the usual ones."""
    return np.minimum(values, quantiles(values, constants.USUAL_STEPS))
