"""The exp detector's error bounds, on simulated streams from the edge of each ball."""

import numpy as np
import pytest

from streamdet.fitting.programs import distance, robust_detector
from tests.fitting.programs.cases import phi, simulated

CLASSES = simulated(0, (40, 30), dimensions=2, shift=4)
RADII = distance(*CLASSES) * np.array([0.02, 0.06])


@pytest.fixture(scope="module")
def detector():
    return robust_detector(*CLASSES, RADII, "exp")


def truth(detector, side, kind):
    """Scores, and their probabilities, under a distribution as far from class `side` as its ball allows."""
    if kind == "least favourable":
        return phi(detector, detector.support), (detector.p0, detector.p1)[side]
    points, weights = CLASSES[2 * side : 2 * side + 2]
    towards = np.full(2, np.sqrt(0.5)) * (1 - 2 * side)
    if kind == "shifted":
        return phi(detector, points + RADII[side] * towards), weights
    share = RADII[side] / 3
    return phi(detector, np.vstack([points, points + 3 * towards])), np.outer(
        [1 - share, share], weights
    ).ravel()


def window_error(scores, chances, side, length, repeats=1):
    draws = np.random.default_rng(1).choice(scores, (40_000, length // repeats), p=chances)
    return np.mean((draws.sum(axis=1) > 0) != side)


def mean_time_to_alarm(scores, chances, limit, repeats=1):
    """Over 400 streams, cut off at 3,000 samples, which can only shorten the mean."""
    draws = np.random.default_rng(2).choice(scores, (3000 // repeats, 400), p=chances).repeat(repeats, axis=0)
    walk = np.cumsum(draws, axis=0)
    alarmed = walk - np.minimum(np.minimum.accumulate(walk), 0) > limit
    alarmed[-1] = True
    return (alarmed.argmax(axis=0) + 1).mean()


each_truth = pytest.mark.parametrize("kind", ["least favourable", "shifted", "contaminated"])


@each_truth
@pytest.mark.parametrize("side", [0, 1])
def test_window_error_is_at_most_half_the_risk_to_the_n(detector, side, kind):
    for length in (1, 3, 10):
        assert window_error(*truth(detector, side, kind), side, length) <= (detector.risk / 2) ** length


@each_truth
def test_cusum_waits_at_least_e_to_the_h(detector, kind):
    scores, chances = truth(detector, 0, kind)
    for limit in (1, 3, 5):
        assert mean_time_to_alarm(scores - np.log(detector.risk / 2), chances, limit) >= np.exp(limit)


def test_both_bounds_need_independent_samples(detector):
    scores, chances = truth(detector, 0, "least favourable")
    assert window_error(scores, chances, 0, 20, repeats=10) > (detector.risk / 2) ** 20
    assert mean_time_to_alarm(scores - np.log(detector.risk / 2), chances, 7, repeats=10) < np.exp(7)


def test_both_bounds_need_the_truth_inside_the_ball(detector):
    scores = phi(detector, CLASSES[0] + 1.2)
    assert window_error(scores, CLASSES[1], 0, 10) > (detector.risk / 2) ** 10
    assert mean_time_to_alarm(scores - np.log(detector.risk / 2), CLASSES[1], 5) < np.exp(5)
