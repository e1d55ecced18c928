import numpy as np
import pytest

from streamdet.errors import FitError
from streamdet.report.evaluation.baseline import fit_zscore, zscore_beside
from tests.machine import healthy, model, shaking


def test_it_keeps_about_its_rate_on_independent_noise_and_sees_a_change():
    baseline = fit_zscore([healthy(50_000)], window=100, alpha=0.05)
    assert 0.03 < np.mean(baseline.statistics(healthy(200_000, 1)) > baseline.threshold) < 0.07
    assert (baseline.statistics(shaking(1000)) > baseline.threshold).all()


@pytest.mark.parametrize("hop", [1, 7, 20, 45])
def test_any_chunking_gives_the_same_windows_and_none_spans_a_gap(hop):
    baseline = fit_zscore([healthy(2000)], window=20, hop=hop)
    samples = healthy(600, 1)
    detector, decisions = baseline.detector(), []
    for piece in (samples[:253], samples[253:]):
        for chunk in np.split(piece, np.sort(np.random.default_rng(hop).integers(0, 253, 30))):
            decisions += detector.push(chunk)
        detector.gap()
    assert [d.end for d in decisions] == [*range(20, 254, hop), *range(273, 601, hop)]
    expected = [baseline.statistics(samples[d.end - 20 : d.end])[0] for d in decisions]
    assert [d.statistic for d in decisions] == pytest.approx(expected)


def test_a_model_carries_what_the_baseline_needs():
    carried, fitted = zscore_beside(model()), fit_zscore([healthy(6000)], window=100)
    assert carried.centre == pytest.approx(fitted.centre, abs=0.02)
    assert carried.spread == pytest.approx(fitted.spread, rel=0.2)


def test_missing_values_and_a_dead_axis():
    alive = [1, 1, 0]
    detector = fit_zscore([healthy(5000) * alive], window=100).detector()
    samples = healthy(300) * alive
    samples[150, 0], samples[250, 2] = np.nan, 0.1
    assert [d.decision for d in detector.push(samples)] == ["H0", "invalid", "H1"]
    with pytest.raises(FitError, match="two complete windows"):
        fit_zscore([healthy(50)], window=100)
