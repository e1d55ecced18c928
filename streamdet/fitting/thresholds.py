"""From the statistics of held-out windows to thresholds and error estimates."""

import math
from typing import Any

import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting import constants
from streamdet.fitting.averages import quantiles
from streamdet.fitting.quantiles import t_quantile


def independent_windows(starts: Integers, window: int) -> float:
    """How many windows' worth of distinct samples overlapping windows cover."""
    return float(np.minimum(np.diff(starts), window).sum() / window + min(1, len(starts)))


def _quantile(share: Any, windows: float) -> Any:
    """Student's quantile, which widens a short recording's threshold."""
    windows = max(windows, constants.LEAST_WINDOWS - 1)
    return t_quantile(share, constants.OVERLAP_WORTH * min(windows - 9 / windows, constants.MOST_BELIEVED))


def tail_limit(values: Floats, alpha: Any, windows: float, skewness: Any) -> Floats:
    """For each column, what a new window passes with probability `alpha`, by a Cornish-Fisher tail.

    One odd stretch of a recording would inflate the fitted spread, so it is only required to pass itself.
    """
    z, middle = _quantile(alpha, windows), quantiles(values, 0.5)
    odd = middle + constants.ODD * np.median(abs(values - middle), axis=0)
    usual = np.minimum(values, np.maximum(odd, quantiles(values, 1 - 2 / windows)))
    # A longer recording is believed where it shows a heavier tail than `skewness`.
    centred = values - values.mean(axis=0)
    cubed = (centred * centred * centred).mean(axis=0) / (values.std(axis=0) ** 3 + 1e-300)
    skewness = skewness + np.maximum(0, np.minimum(2, cubed) - skewness) * max(
        0, 1 - constants.SHAPE_WINDOWS / windows
    )
    fitted = usual.mean(axis=0) + usual.std(axis=0) * (z + skewness * (np.maximum(z, 0) ** 2 - 1) / 6)
    return np.asarray(np.maximum(fitted, quantiles(values, 1 - np.maximum(alpha, 1 / windows))))


def distance_limits(distances: Floats, shares: Floats, windows: float, columns: Integers) -> Floats:
    """The limit of each view, from windows × views of distances and each view's share of alpha.

    A long recording has a few windows, such as those of a start, that are extreme in every view at once.
    Letting them all pass would blunt every view, so part of alpha is spent on them.
    """
    spent = int(constants.SPENT * shares.sum() * windows) / windows
    if spent:
        oddness = (distances / (np.quantile(distances, constants.USUAL_STEPS, axis=0) + 1e-300)).max(axis=1)
        distances = distances[oddness <= np.quantile(oddness, 1 - spent)]
    # A distance is skewed like a chi variable: the more so, the fewer its columns.
    skewness = constants.SKEWNESS * (1 + 1 / np.sqrt(columns))
    return tail_limit(distances, shares * (1 - spent / shares.sum()), windows, skewness)


def correction(ratios: Floats, alpha: float, windows: float) -> float:
    """The factor on all limits, given each held-out window's largest ratio of distance to limit.

    The fitted tails are raised where the recording itself shows them too low, and lowered only as far as
    it holds enough windows to vouch for that.
    """
    seen = float(np.quantile(ratios, max(0.0, 1 - max(0.8 * alpha, 2 / windows))))
    trust = max(0.0, 1 - 2 / (alpha * windows)) if seen < 1 else 1.0
    return max(0.5, 1 + trust * (seen - 1))


def shortness(alpha: float, windows: float) -> float:
    """How much the threshold's margin over a typical window would shrink with four times the recording."""
    return (
        float(1 - (_quantile(alpha, 4 * windows) / _quantile(alpha, windows)) ** 1.5) if alpha < 0.25 else 0.0
    )


def expected_errors(normal: Floats, fault: Floats, thresholds: Floats | float) -> tuple[Floats, Floats]:
    """The false-alarm and miss probabilities, with a normal distribution fitted to each class."""
    from scipy.special import ndtr

    least = 1e-3 * abs(fault.mean() - normal.mean()) + 1e-300
    alarms = ndtr((normal.mean() - thresholds) / max(least, normal.std()))
    return alarms, ndtr((thresholds - fault.mean()) / max(least, fault.std()))


def two_class_threshold(normal: Floats, fault: Floats, alpha: float, windows: float, prior: float) -> float:
    """The threshold with the least expected error among those that keep `alpha`."""
    # A difference of distances has a floor, on the baseline's far side, and so a long upper tail.
    lowest = math.nextafter(
        tail_limit(normal[:, None], alpha, windows, 1.5 * constants.SKEWNESS)[0], math.inf
    )
    candidates = np.linspace(lowest, max(lowest, fault.mean()), 201)
    alarms, misses = expected_errors(normal, fault, candidates)
    # Where the classes lie so far apart that no error is left to trade, take the middle of the room.
    error = np.maximum((1 - prior) * alarms + prior * misses, 1e-9)
    return float(np.median(candidates[error == error.min()]))
