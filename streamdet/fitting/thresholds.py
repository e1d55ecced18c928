"""From the statistics of held-out windows to thresholds and error estimates."""

import math

import numpy as np
from scipy.special import ndtr, stdtrit

from streamdet.arrays import Floats

_ODD = 5  # median deviations above the median, from which a value is not part of the usual spread
_SHAPE_WINDOWS = 30  # Fewer say nothing about skewness.
_MOST_BELIEVED = 400  # windows, beyond which a longer recording says no more about the shape of the tail


def _quantile(share: float, windows: float) -> float:
    """Student's quantile, which widens a short recording's threshold. Overlapping windows count threefold."""
    return float(-stdtrit(3 * min(windows - 9 / windows, _MOST_BELIEVED), share))


def tail_limit(values: Floats, alpha: float, windows: float, skewness: float) -> float:
    """What a new window's statistic passes with probability `alpha`, by a Cornish-Fisher tail.

    One odd stretch of a recording would inflate the fitted spread, so it is only required to pass itself.
    """
    z, middle = _quantile(alpha, windows), np.median(values)
    odd = max(middle + _ODD * np.median(abs(values - middle)), np.quantile(values, max(0, 1 - 2 / windows)))
    usual = np.minimum(values, odd)
    # A longer recording is believed where it shows a heavier tail than `skewness`.
    cubed = ((values - values.mean()) ** 3).mean() / (values.std() ** 3 + 1e-300)
    skewness += max(0.0, min(2.0, cubed) - skewness) * max(0.0, 1 - _SHAPE_WINDOWS / windows)
    fitted = usual.mean() + usual.std() * (z + skewness * (max(z, 0) ** 2 - 1) / 6)
    return float(max(fitted, np.quantile(values, 1 - max(alpha, 1 / windows))))


def distance_limit(distances: Floats, alpha: float, windows: float, columns: int) -> float:
    """A distance is skewed like a chi variable: the more so, the fewer its columns."""
    return tail_limit(distances, alpha, windows, 0.7 + 0.2 / columns)


def correction(ratios: Floats, alpha: float, windows: float) -> float:
    """The factor on all limits, given each held-out window's largest ratio of distance to limit.

    The fitted tails are raised where the recording itself shows them too low, and lowered only as far as
    it holds enough windows to vouch for that.
    """
    seen = float(np.quantile(ratios, 1 - max(0.8 * alpha, 2 / windows)))
    trust = max(0.0, 1 - 2 / (alpha * windows)) if seen < 1 else 1.0
    return max(0.5, 1 + trust * (seen - 1))


def shortness(alpha: float, windows: float) -> float:
    """How much the threshold's margin over a typical window would shrink with four times the recording."""
    return 1 - (_quantile(alpha, 4 * windows) / _quantile(alpha, windows)) ** 1.5 if alpha < 0.25 else 0.0


def expected_errors(normal: Floats, fault: Floats, thresholds: Floats | float) -> tuple[Floats, Floats]:
    """The false-alarm and miss probabilities, with a normal distribution fitted to each class."""
    least = 1e-3 * abs(fault.mean() - normal.mean()) + 1e-300
    alarms = ndtr((normal.mean() - thresholds) / max(least, normal.std()))
    return alarms, ndtr((thresholds - fault.mean()) / max(least, fault.std()))


def two_class_threshold(normal: Floats, fault: Floats, alpha: float, windows: float, prior: float) -> float:
    """The threshold with the least expected error among those that keep `alpha`."""
    # A difference of distances has a floor, on the baseline's far side, and so a long upper tail.
    lowest = math.nextafter(tail_limit(normal, alpha, windows, 0.7), math.inf)
    candidates = np.linspace(lowest, max(lowest, fault.mean()), 201)
    alarms, misses = expected_errors(normal, fault, candidates)
    # Where the classes lie so far apart that no error is left to trade, take the middle of the room.
    error = np.maximum((1 - prior) * alarms + prior * misses, 1e-9)
    return float(np.median(candidates[error == error.min()]))
