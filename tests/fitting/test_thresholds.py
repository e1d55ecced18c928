"""The limits, on distances whose true distribution is known."""

import numpy as np
import pytest
from scipy import stats

from streamdet.fitting import thresholds
from streamdet.fitting.cleaning import incident_limit
from streamdet.fitting.quantiles import f_quantile, t_quantile


@pytest.mark.parametrize("columns", [1, 6, 24])
@pytest.mark.parametrize(("windows", "least"), [(12, 0.05), (100, 0.1), (2000, 0.1)])
def test_a_limit_keeps_its_share_without_wasting_it(columns, windows, least):
    """Overlapping windows are taken to tell as much as three times as many separate ones."""
    distances = stats.chi.rvs(columns, size=(3 * windows, 2000), random_state=0)
    skewness = 0.45 * (1 + 1 / np.sqrt(columns))
    rate = stats.chi.sf(thresholds.tail_limit(distances, 0.002, windows, skewness), columns).mean()
    assert least * 0.002 < rate < 1.5 * 0.002


def test_a_limit_rises_as_alpha_falls_and_as_the_recording_shortens():
    distances = stats.chi.rvs(3, size=(200, 1), random_state=0)

    def limit(alpha, windows):
        return thresholds.tail_limit(distances, alpha, windows, 0.7)[0]

    assert limit(0.1, 50) < limit(0.01, 50) < limit(0.001, 50) < limit(0.001, 10)


def test_a_few_windows_that_are_extreme_in_every_view_blunt_none():
    distances = stats.chi.rvs(4, size=(2000, 10), random_state=0)
    arguments = np.full(10, 0.001), 2000, np.full(10, 4)
    clean = thresholds.distance_limits(distances, *arguments)
    distances[:6] = 100
    assert thresholds.distance_limits(distances, *arguments) == pytest.approx(clean, rel=0.05)


def test_limits_are_raised_where_the_recording_shows_them_too_low():
    ratios = np.random.default_rng(0).uniform(0, 2, 5000)
    assert np.mean(ratios > thresholds.correction(ratios, 0.01, 5000)) <= 0.01


def test_limits_are_lowered_only_on_enough_windows():
    ratios = np.random.default_rng(0).uniform(0, 0.7, 5000)
    assert thresholds.correction(ratios, 0.01, 100) == 1
    assert thresholds.correction(ratios, 0.01, 5000) == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize(
    ("peaks", "left_out"), [([], 0), ([50], 1), ([50, 45], 2), ([50, 45, 40], 0), ([900, 800, 50], 3)]
)
def test_an_incident_is_what_does_not_recur(peaks, left_out):
    distances = np.random.default_rng(0).uniform(1, 2, 1000)
    distances[100 : 100 + 200 * len(peaks) : 200] = peaks
    assert (distances > incident_limit(distances, np.arange(1000), 40, 5)).sum() == left_out


@pytest.mark.parametrize("freedom", [4, 5.25, 30, 1200, 2400])
def test_the_quantiles_are_those_of_scipy(freedom):
    tails = np.r_[np.geomspace(1e-12, 0.4, 12), 0.9]
    assert t_quantile(tails, freedom) == pytest.approx(stats.t.isf(tails, freedom), rel=1e-4)
    for columns in (1, 2, 9, 400, 1024):
        assert f_quantile(tails, columns, freedom) == pytest.approx(
            stats.f.isf(tails, columns, freedom), rel=1e-3
        )
