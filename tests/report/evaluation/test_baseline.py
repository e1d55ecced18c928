import numpy as np
import pytest

import streamdet
from streamdet.report.evaluation.baseline import ZScore
from tests.machine import healthy, shaking


def test_it_keeps_about_its_rate_on_independent_noise_and_sees_a_change():
    baseline = ZScore(streamdet.fit(healthy(50_000), window=100, alpha=0.05))
    assert 0.03 < np.mean([d.decision == "H1" for d in baseline.push(healthy(200_000, 1))]) < 0.07
    assert {d.decision for d in baseline.push(shaking(1000))} == {"H1"}


@pytest.mark.parametrize("hop", [1, 7, 20, 45])
def test_any_chunking_gives_the_same_windows_and_none_spans_a_gap(hop):
    model, samples = streamdet.fit(healthy(2000), window=20, hop=hop), healthy(600, 1)
    detector, decisions = ZScore(model), []
    for piece in (samples[:253], samples[253:]):
        for chunk in np.split(piece, np.sort(np.random.default_rng(hop).integers(0, 253, 30))):
            decisions += detector.push(chunk)
        detector.gap()
    assert [d.end for d in decisions] == [*range(20, 254, hop), *range(273, 601, hop)]
    windows, (centre, spread) = (samples[d.end - 20 : d.end] for d in decisions), model.moments
    expected = [np.max(abs([each.mean(axis=0), each.std(axis=0)] - centre) / spread) for each in windows]
    assert [d.statistic for d in decisions] == pytest.approx(expected)


def test_missing_values_and_a_dead_axis():
    alive = [1, 1, 0]
    detector = ZScore(streamdet.fit(healthy(5000) * alive, window=100))
    samples = healthy(300) * alive
    samples[150, 0], samples[250, 2] = np.nan, 0.1
    assert [d.decision for d in detector.push(samples)] == ["H0", "invalid", "H1"]
