"""The limits, on distances whose true distribution is known."""

import numpy as np
import pytest
from scipy import stats

from streamdet.fitting import thresholds
from streamdet.fitting.constants import MARGIN
from streamdet.fitting.quantiles import f_quantile, t_quantile
from streamdet.fitting.regimes import count_incidents


def in_their_noise(values):
    """Windows × views × columns as distances, and the noise that they were divided by."""
    noise = np.sqrt((values**2).mean(axis=0))
    return np.sqrt(((values / noise) ** 2).mean(axis=2)), noise


@pytest.mark.parametrize("columns", [1, 6, 24])
@pytest.mark.parametrize(("windows", "least"), [(12, 0.05), (100, 0.1), (2000, 0.1)])
def test_the_limits_keep_their_share_without_wasting_it(columns, windows, least):
    """The sharpest test has half of the margin, which covers what a short recording leaves in doubt."""
    random, rates = np.random.default_rng(0), []
    later = random.normal(size=(10_000, 4, columns)) ** 2
    for _ in range(40):
        distances, noise = in_their_noise(random.normal(size=(windows, 4, columns)))
        limits = thresholds.limits(distances, np.full(4, columns), 0.01, windows)
        ratios = (np.sqrt((later / noise**2).mean(axis=2)) / limits).max(axis=1)
        rates.append([np.mean(ratios > 1), np.mean(ratios > np.sqrt(MARGIN))])
    bare, with_margin = np.mean(rates, axis=0)
    assert bare > least * 0.01
    assert with_margin < 0.01


def test_a_limit_rises_as_alpha_falls_and_as_the_recording_shortens():
    def limit(alpha, windows):
        return thresholds.limits(np.ones((50, 1)), np.full(1, 3), alpha, windows)[0]

    assert limit(0.1, 50) < limit(0.01, 50) < limit(0.001, 50) < limit(0.001, 10)


def test_a_few_windows_that_are_extreme_in_every_view_blunt_none():
    distances = stats.chi.rvs(4, size=(2000, 10), random_state=0) / 2
    clean = thresholds.limits(distances, np.full(10, 4), 0.01, 2000)
    distances[:6] = 100
    assert thresholds.limits(distances, np.full(10, 4), 0.01, 2000) == pytest.approx(clean, rel=0.1)


def test_only_the_view_with_a_heavy_tail_gets_a_higher_limit():
    distances = abs(np.random.default_rng(0).standard_t([1000, 1000, 2.5], size=(5000, 3)))
    limits = thresholds.limits(distances, np.ones(3), 0.01, 5000)
    assert np.mean((distances > limits).any(axis=1)) <= 0.01
    assert max(limits[:2]) < 3.3 < 6 < limits[2]


@pytest.mark.parametrize(
    ("peaks", "ends", "left_out"),
    [
        ([], 0, 0),
        ([50], 0, 1),
        ([50, 45], 0, 2),
        ([50, 45, 40], 0, 0),
        ([50, 45, 40], 2, 3),
        ([900, 800, 50], 0, 3),
        ([900, 50, 45, 40], 0, 1),
    ],
)
def test_an_incident_is_what_does_not_recur(peaks, ends, left_out):
    assert count_incidents(peaks, [place >= ends for place in range(len(peaks))]) == left_out


@pytest.mark.parametrize("freedom", [4, 5.25, 30, 1200, 2400])
def test_the_quantiles_are_those_of_scipy(freedom):
    tails = np.r_[np.geomspace(1e-12, 0.4, 12), 0.9]
    assert t_quantile(tails, freedom) == pytest.approx(stats.t.isf(tails, freedom), rel=1e-4)
    for columns in (1, 2, 9, 400, 1024):
        assert f_quantile(tails, columns, freedom) == pytest.approx(
            stats.f.isf(tails, columns, freedom), rel=1e-3
        )
