"""Averages that skip missing values, quietly, and take little longer than plain ones when there are none."""

from statistics import NormalDist

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.fitting import constants

LEAST_SIZE = 1e-3  # of a scaled column, so that one which never moved can still be divided by


def mean(values: Floats, axis: int) -> Floats:
    """NaN where there are no values."""
    with np.errstate(invalid="ignore"):
        means: Floats = values.sum(axis=axis) / values.shape[axis]
        if np.isnan(means).any():
            present = ~np.isnan(values)
            means = np.where(present, values, 0.0).sum(axis=axis) / present.sum(axis=axis)
    return means


def variance(values: Floats, axis: int, means: Floats | None = None) -> Floats:
    deviations = values - np.expand_dims(mean(values, axis) if means is None else means, axis)
    return mean(np.square(deviations, out=deviations), axis)


def moments(values: Floats, axis: int) -> Floats:
    """The means, stacked on the standard deviations."""
    means = mean(values, axis)
    return np.stack([means, np.sqrt(variance(values, axis, means))])


def quantiles(values: Floats, share: float) -> Floats:
    """Of each column. `np.nanquantile` takes many times as long."""
    ordered, columns = values.copy(order="F"), np.arange(values.shape[1])
    ordered.sort(axis=0)
    last = np.maximum(0, np.count_nonzero(ordered == ordered, axis=0) - 1)
    place = share * last
    below = place.astype(int)
    low, high = ordered[below, columns], ordered[np.minimum(below + 1, last), columns]
    return np.asarray(low + (place - below) * (high - low))


def usual_mean(values: Floats) -> Floats:
    """Each column's mean, with its rare largest values clipped, unless all others are zero."""
    cut = mean(np.minimum(values, quantiles(values, 1 - 2 * constants.BRIEF)), 0)
    return np.where(cut > 0, cut, mean(values, 0))


def root_mean_square(values: Floats) -> Floats:
    return np.asarray(np.sqrt((values**2).mean(axis=0) + LEAST_SIZE**2))


def usual_size(values: Floats, share: float) -> Floats:
    """Each column's deviation about zero, from the quantile that holds this share of normal noise."""
    return quantiles(abs(values), share) / NormalDist().inv_cdf((1 + share) / 2)
