"""From the statistics of held-out windows to limits and error estimates."""

import math

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.fitting import averages, constants
from streamdet.fitting.quantiles import f_quantile, t_quantile


def normal_limits(alpha: float, dimensions: Floats, windows: float) -> Floats:
    """What normal noise passes in any view with chance `alpha`, if so many windows gave its deviation.

    A view's distance is the root mean square of its columns, of which `dimensions` are independent.
    """
    freedom = max(constants.LEAST_WINDOWS - 1, round(windows))
    distinct, place = np.unique_inverse(dimensions.round())
    squares = [f_quantile(alpha / len(dimensions), each, each * freedom) for each in distinct]
    # Each column has a deviation of its own, so the mean square is that of Student's t and not of this F.
    return np.asarray(np.sqrt(squares * (freedom - 2 / distinct) / (freedom - 2))[place])


def limits(distances: Floats, dimensions: Floats, alpha: float, windows: float) -> Floats:
    """The limit of each view, from windows × views of held-out distances in units of their noise.

    It is that of normal noise, or a multiple of the view's own quantile if that is higher. The multiple is
    the least at which only a share `alpha` of the windows pass any limit.
    """
    shown = max(alpha, min(0.01, 1 / windows))  # A rarer tail than the recording can show is extrapolated.
    normal, own = normal_limits(shown, dimensions, windows), averages.quantiles(distances, 1 - shown) + 1e-9
    multiple = max(1.0, np.quantile((distances * (distances > normal) / own).max(axis=1), 1 - shown))
    return np.asarray(np.maximum(1, multiple * own / normal) * normal_limits(alpha, dimensions, windows))


def expected_errors(normal: Floats, fault: Floats, thresholds: Floats | float) -> tuple[Floats, Floats]:
    """The false-alarm and miss probabilities, with a normal distribution fitted to each class."""
    from scipy.special import ndtr

    least = 1e-3 * abs(fault.mean() - normal.mean()) + 1e-300
    alarms = ndtr((normal.mean() - thresholds) / max(least, normal.std()))
    return alarms, ndtr((thresholds - fault.mean()) / max(least, fault.std()))


def two_class_threshold(normal: Floats, fault: Floats, alpha: float, windows: float, prior: float) -> float:
    """The threshold with the least expected error among those that keep `alpha`."""
    tail = constants.MARGIN * t_quantile(alpha, max(windows, constants.LEAST_WINDOWS) - 1)
    limit = max(normal.mean() + tail * normal.std(), np.quantile(normal, 1 - alpha))
    lowest = math.nextafter(limit, math.inf)
    candidates = np.linspace(lowest, max(lowest, fault.mean()), 201)
    alarms, misses = expected_errors(normal, fault, candidates)
    # Where the classes lie so far apart that no error is left to trade, take the middle of the gap.
    error = np.maximum((1 - prior) * alarms + prior * misses, 1e-9)
    return float(np.median(candidates[error == error.min()]))
