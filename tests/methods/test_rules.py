"""What each two-class test does with windows that the reference values do not cover."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import streamdet
from streamdet.fitting.programs import robust_detector
from streamdet.fitting.programs.losses import LOSSES
from tests.common import EXACT, noise, said, share, statistics

SYMBOLS = np.repeat([0.0, 1.0, 2.0, 3.0], [10, 5, 4, 1])


def finite(window=1, **options):
    return streamdet.fit(
        SYMBOLS, 3 - SYMBOLS, window, test="finite", bandwidth=0.5, radius=0.1, **EXACT, **options
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_wasserstein_scores_unseen_points_by_the_minimax_extension(loss):
    normal, fault, unseen = noise(0, 20, 2), noise(1, 15, 2) + 1.5, 3 * noise(2, 200, 2)
    model = streamdet.fit(normal, fault, 1, test="wasserstein", loss=loss, radius=(0.1, 0.2), **EXACT)
    found = robust_detector(normal, np.ones(20), fault, np.ones(15), (0.1, 0.2), loss)
    a = (found.a + found.lambda0 * cdist(unseen, found.x0)).min(axis=1)
    b = (found.b + found.lambda1 * cdist(unseen, found.x1)).min(axis=1)
    expected = (LOSSES[loss].inverse(a) - LOSSES[loss].inverse(b)) / 2
    assert statistics(model, unseen) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("test", ["direct", "smoothing", "wasserstein"])
@pytest.mark.parametrize("far", [1e6, 1e300])
def test_a_far_outlier_stays_finite(test, far):
    model = streamdet.fit(noise(0, 30), noise(1, 30) + 2, 2, test=test, bandwidth=1.0, radius=0.05, **EXACT)
    assert np.isfinite(statistics(model, [[far, -far, far], [0, 0, 0]])).all()


def test_finite_says_h1_with_the_probability_phi():
    model, mixed = finite(), 0
    for symbol in range(4):
        samples = np.full(4000, symbol)
        phi = statistics(model, samples[:1])[0]
        assert share(model, samples) == pytest.approx(phi, abs=0.03)
        mixed += 0.05 < phi < 0.95
    assert mixed


def test_finite_draws_from_the_seed():
    samples = np.tile([1, 2], 100)
    assert said(finite(seed=1), samples) == said(finite(seed=1), samples) != said(finite(seed=2), samples)


def test_finite_takes_the_mean_of_phi_over_a_window_without_drawing():
    phi = statistics(finite(), [0, 1, 2, 3])
    decisions = finite(window=4).detector().push([0, 1, 1, 2, 3, 3, 2, 1])
    assert [d.statistic for d in decisions] == pytest.approx(
        [phi[[0, 1, 1, 2]].mean(), phi[[3, 3, 2, 1]].mean()]
    )
    assert [d.decision for d in decisions] == ["H0", "H1"]


def test_an_unknown_symbol_is_invalid_while_it_is_in_the_window():
    decisions = finite(window=2, hop=1).detector().push([0, 0, 1.5, 0, 0])
    assert [d.reason for d in decisions] == [None, "unknown_symbol", "unknown_symbol", None]


def test_calibrated_finite_keeps_alpha():
    random = np.random.default_rng(0)
    normal, fault = (random.choice(4, 30_000, p=p) for p in ([0.4, 0.3, 0.2, 0.1], [0.1, 0.2, 0.3, 0.4]))
    model = streamdet.fit(normal[:3000], fault[:3000], 50, test="finite")
    assert share(model, normal[3000:], "H0") >= 0.985
    assert share(model, fault[3000:]) >= 0.95


def test_random_support_raises_the_risk():
    def risk(support):
        options = {"bandwidth": 1.0, "radius": 0.1, "support": support, **EXACT}
        return streamdet.fit(noise(0, 12, 2), noise(1, 12, 2) + 2, 5, test="smoothing", **options).report[
            "risk"
        ]

    assert risk(None) < risk(40)


def test_the_published_threshold_keeps_alpha_for_independent_samples():
    model = streamdet.fit(noise(0, 500), window=50, alpha=0.05, bandwidth=2.0, radius=0.1, **EXACT)
    assert share(model, noise(1, 20_000)) <= 0.05
    assert share(model, noise(2, 2000) + 3) == 1
