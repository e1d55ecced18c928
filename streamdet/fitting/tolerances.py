"""How far a healthy window may lie from its ball: the noise of held-out windows, and the radius on top."""

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.fitting import averages, constants, thresholds
from streamdet.fitting.balls import Balls, largest_balls, nearest
from streamdet.fitting.describing import Columns, Windows
from streamdet.fitting.options import Options


class Tolerances(msgspec.Struct, frozen=True):
    """A window is H0 while each view's residuals, over their tolerances, have a root mean square below 1."""

    balls: Balls
    centres: Floats  # balls × columns
    total: Floats  # likewise
    radius: Floats  # balls × columns: the part of `total` that is not noise
    limits: Floats  # by column: the multiple of the noise that goes into `total`
    residuals: Floats  # windows × columns, each from a ball that was made without it
    ball: Integers  # for each window, that ball


def _furthest(residuals: Floats, blocks: int) -> Floats:
    """By column, the largest mean residual of any of so many blocks of time."""
    parts = np.array_split(residuals, min(blocks, len(residuals)))
    return np.asarray(np.max([abs(each.mean(axis=0)) for each in parts], axis=0))


def _drift(balls: Balls, residuals: Floats, columns: Columns) -> Floats:
    """By column, how far the regime will move, from how far each half lies from the other half's balls."""
    # A steady drift shows in short blocks too, in proportion. One step to another setpoint does not.
    steady = _furthest(residuals, constants.FOLDS) * constants.FOLDS / 2
    furthest = np.minimum(_furthest(balls.held_out(2)[0], 2), steady)
    by_chance = 2 * averages.root_mean_square(residuals) / np.sqrt(balls.windows.effective / 2)
    wanders = (columns.levels & columns.summary) | columns.peaks
    factors = np.where(wanders, constants.LEVEL_DRIFT, constants.OTHER_DRIFT)
    factors[columns.explained] = 0.0  # `_explained_limit` allows for their drift.
    return np.asarray(factors * np.sqrt(np.maximum(0, furthest**2 - by_chance**2)))


def _least_change(windows: Windows, columns: Columns, ranges: Floats) -> Floats:
    """By column, the least change that matters. Rows of samples have none, and nor have a plugin's."""
    deviations = columns.deviations(averages.quantiles(windows.means, 0.5))
    level = constants.LEVEL_CHANGE * np.maximum(np.ptp(windows.means, axis=0), deviations)
    level = np.maximum(level, constants.PRECISION * ranges * columns.relative)
    level = np.where(columns.explained, columns.gain / 2, level)  # half of the scatter about what is expected
    kinds = columns.levels, columns.spectral | columns.relative, columns.energies, columns.correlations
    sizes = level, constants.PART_CHANGE, constants.ENERGY_CHANGE, constants.CORRELATION_CHANGE
    least = np.select(kinds, sizes)
    if columns.of_cycles:
        least = np.maximum(least, constants.PRECISION * columns.swings(windows.means) * ~columns.energies)
    # A short baseline has shown less of the machine, so this widens as the limits do.
    short, long = (
        thresholds.normal_limits(0.01, np.ones(len(columns.views)), count)[0]
        for count in (windows.effective, constants.MOST_WINDOWS)
    )
    return np.asarray(least * columns.summary * short / long)


def _dimensions(residuals: Floats, windows: float) -> float:
    """How many independent columns would vary as these do. They are in units of their noise."""
    if (size := residuals.shape[1]) == 1:
        return 1.0
    clipped = np.clip(residuals, -constants.FAR, constants.FAR)
    clipped /= np.linalg.norm(clipped, axis=0) + 1e-9
    # Satterthwaite's formula, less the correlations that so few windows show by chance.
    return float(size**2 / max(size, ((clipped.T @ clipped) ** 2).sum() - size * (size - 1) / windows))


def _explained_limit(residuals: Floats, windows: Windows, alpha: float) -> float:
    """For a level that the inputs nearly fix. It cannot wander off, so it needs neither margin nor drift.

    Such levels share all of alpha, as the margin keeps the other views far below their share. The
    autocorrelation of the windows lowers the effective sample size, as for AR(1), which widens the limit.
    """
    apart, centred = windows.overlapping(1), residuals - residuals.mean()
    correlation = max(0.0, float(centred[apart:] @ centred[:-apart] / (centred @ centred + 1e-300)))
    effective = max(1.0, windows.effective * (1 - correlation) / (1 + correlation))
    return float(thresholds.limits(abs(residuals)[:, None], np.ones(1), alpha, effective)[0])


def _edges(values: Floats, alpha: float, allowance: Floats) -> tuple[Floats, Floats]:
    """By column, the values that a new one passes with chance `alpha` on each side, with `allowance` on top.

    Each tail is taken to fall exponentially, at the rate that its outermost values show. With k of those
    among n, a new value lies m of their mean excesses beyond the next with chance (k+1)/(n+1)·(1 + m/k)⁻ᵏ.
    """
    count, ordered = len(values), np.sort(values, axis=0)
    k = max(1, min(constants.ENOUGH_WINDOWS, count // 4))
    reach = k * max(1.0, (k + 1) / (count + 1) / alpha) ** (1 / k) - k
    low, high = ordered[k], ordered[-k - 1]
    below, above = low - ordered[:k].mean(axis=0), ordered[-k:].mean(axis=0) - high
    return (
        np.minimum(low - np.hypot(reach * below, allowance), ordered[0]),
        np.maximum(high + np.hypot(reach * above, allowance), ordered[-1]),
    )


def _within_edges(
    balls: Balls, total: Floats, own: np.ndarray, allowance: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """The centres and tolerances, so that in the `own` columns no ball reaches past the regime's edges.

    A cycle often ends when a value is reached, which makes a sharp edge. Noise would reach far past it.
    """
    centres, total = balls.centres.copy(), total.copy()
    lowest, highest = _edges(balls.windows.means[:, own], alpha / (2 * own.sum()), allowance[own])
    # Some room stays on either side, or the usual value of a ball at the edge would read as nearly a change.
    middle, most, least = centres[:, own], total[:, own], total[:, own] / (2 * constants.FAR)
    low = middle - np.clip(middle - lowest, least, most)
    high = middle + np.clip(highest - middle, least, most)
    centres[:, own], total[:, own] = (low + high) / 2, (high - low) / 2
    return centres, total


def find_tolerances(
    windows: Windows, columns: Columns, unit: Floats, ranges: Floats, options: Options
) -> Tolerances:
    """For one regime. By column, `unit` measures distance, and `ranges` is its channel's scaled range."""
    change = _least_change(windows, columns, ranges) * (options.radius is None)
    # Rows of samples are compared as distributions, so their mean matters only beside their deviation.
    matters = np.where(columns.summary, change, windows.spreads.mean(axis=0))
    matters = np.where(columns.inputs, constants.WIDE * ranges, matters)
    balls = largest_balls(windows, unit, matters, columns.explained)
    residuals, ball = balls.held_out(constants.FOLDS)
    around = nearest(balls.distances, windows.overlapping(constants.NEIGHBOURS))
    around /= around[0].sum()
    noise = np.maximum(averages.root_mean_square(residuals), np.sqrt(around @ residuals**2))
    scaled = residuals / noise[ball]
    dimensions = np.array([_dimensions(scaled[:, view.columns], windows.effective) for view in columns.views])
    limits = thresholds.limits(columns.distances(scaled), dimensions, options.alpha, windows.effective)
    # Half of the margin covers the error of these estimates, and the other half belongs to the radius.
    limits = np.repeat(limits, columns.sizes) * constants.MARGIN ** (1 if options.radius is None else 0.5)
    for c in np.flatnonzero(columns.explained):
        limits[c] = _explained_limit(scaled[:, c], windows, options.alpha / columns.explained.sum())
    centres, total, drift = balls.centres, noise * limits, np.zeros(len(limits))
    if options.radius is None:
        drift = _drift(balls, residuals, columns)
        # Where windows are sparse, as at the end of a range of speeds, a ball must be wide to hold them.
        width = np.where(columns.levels, 0, 2 * constants.MARGIN * balls.deviations)
        total = np.hypot(np.maximum(np.maximum(total, width), change), drift)
    total = np.maximum(total, columns.summary * np.sqrt(around @ windows.spreads**2) / constants.SCATTER)
    widest = np.maximum(constants.WIDEST * ranges, limits * averages.LEAST_SIZE)
    total = np.minimum(total, np.where(columns.levels & ~columns.relative, widest, np.inf))
    if columns.of_cycles:
        scalars = columns.levels | columns.peaks | columns.length
        centres, total = _within_edges(balls, total, scalars, np.hypot(change, drift), options.alpha)
        residuals = residuals + (balls.centres - centres)[ball]
    radius = np.sqrt(np.maximum(0, total**2 - (noise * limits) ** 2)) * ~columns.inputs
    total = np.where(columns.inputs, constants.WIDE**2 * ranges, total)
    return Tolerances(balls, centres, total, radius, limits, residuals, ball)
