"""`fit` with one class: the promise, awkward baselines, and what it refuses."""

import numpy as np
import pandas as pd
import pytest

import streamdet
from benchmarks.simulated import autoregressive, creeping_machine
from streamdet.kernels import gram, mmd
from tests.common import EXACT, alarms, noise, said, share, statistics


@pytest.mark.parametrize(("phi", "alpha"), [(0, 0.01), (0.9, 0.01), (0.98, 0.01), (0, 0.1), (0.9, 0.1)])
def test_alpha_is_kept_on_dependent_samples(phi, alpha):
    rates = []
    for seed in range(4):
        samples = autoregressive(np.random.default_rng(seed), 43_000, phi)
        models = (streamdet.fit(samples[:3000], None, 100, alpha=alpha, radius=each) for each in ("auto", 0))
        rates.append([1 - share(model, samples[3000:], "H0") for model in models])
    default, sharpest = np.mean(rates, axis=0)
    assert default <= sharpest
    assert alpha / 20 <= sharpest <= 1.2 * alpha


def test_alpha_is_kept_with_heavy_tails_and_a_long_baseline():
    samples = np.random.default_rng(0).standard_t(2.5, size=(500_000, 2))
    assert 0.002 < share(streamdet.fit(samples[:200_000]), samples[200_000:]) <= 0.012


def test_steady_drift_is_allowed_and_a_sudden_change_is_not():
    creep = {"speed": 0.05, "level": 0.2, "offset": 1.0}
    healthy = creeping_machine(np.random.default_rng(0), 18_000, **creep)
    failing = creeping_machine(np.random.default_rng(1), 18_000, **creep, imbalance=0.8)
    model = streamdet.fit(healthy[:6000], window=100)
    assert share(model, healthy[6000:]) <= 0.02
    assert share(model, failing[12_000:]) == 1
    assert share(streamdet.fit(healthy[:6000], window=100, radius=0), healthy[6000:]) > 0.2


def test_a_change_of_frequency_at_equal_level_is_caught():
    def tone(frequency, seed):
        return np.sin(frequency * np.arange(3000)) + 0.3 * noise(seed, 3000, 1)[:, 0]

    assert share(streamdet.fit(tone(0.7, 0)), tone(0.9, 1)) == 1


@pytest.mark.parametrize(("channels", "window"), [(1, 10), (2, 3), (8, 20), (64, 40), (1, 20_000)])
def test_any_size(channels, window):
    samples = noise(0, 70 * window, channels)
    model = streamdet.fit(samples[: 30 * window], window=window)
    assert share(model, samples[30 * window :], "H0") >= 0.92
    samples[:, -1] += 6
    assert share(model, samples[-5 * window :]) == 1


@pytest.mark.parametrize("features", ["auto", "raw"])
def test_a_dead_axis_is_allowed_and_its_waking_is_a_change(features):
    samples = noise(0, 6000)
    samples[:, 1] = 9.81
    model = streamdet.fit(samples[:3000], features=features)
    assert share(model, samples[3000:].astype(np.float32), "H0") >= 0.95
    samples[:, 1] += 0.01 * (-1) ** np.arange(6000)
    assert share(model, samples[3000:]) == 1


def test_a_mostly_idle_baseline():
    samples = noise(0, 40_000) * (np.arange(40_000) % 1000 < 150)[:, None]
    model = streamdet.fit(samples[:10_000])
    assert share(model, samples[10_000:], "H0") >= 0.98
    assert share(model, 20 * noise(1, 1000)) == 1
    assert said(model, np.zeros((5000, 3)))[-1] == "invalid"


@pytest.mark.parametrize(
    "recast",
    [lambda x: np.round(0.6 * x).astype(np.int8), lambda x: x + 1e9, lambda x: 1e-18 * x, lambda x: 1e30 * x],
)
def test_coarse_integers_offsets_and_scales(recast):
    model = streamdet.fit(recast(noise(0, 3000)))
    assert share(model, recast(noise(1, 10_000)), "H0") >= 0.97
    assert share(model, recast(2.5 * noise(2, 1000))) == 1


def test_separate_captures_of_one_window_each():
    def captures(seed, gain):
        return [gain * autoregressive(np.random.default_rng([seed, i]), 128, 0.8) for i in range(60)]

    model = streamdet.fit(captures(0, 1), window=128)
    assert np.mean([said(model, each) == ["H0"] for each in captures(1, 1)]) >= 0.95
    assert all(said(model, each) == ["H1"] for each in captures(2, 2))


def test_no_feature_spans_two_recordings():
    parts = [np.arange(10.0) + 1000 * i for i in range(3)]
    model = streamdet.fit(parts, window=5, **EXACT | {"features": "differences"}, bandwidth=1.0, radius=0)
    assert statistics(model, np.arange(5.0)) == pytest.approx([0], abs=1e-3)


def test_compression_pays_its_error_into_the_radius():
    normal = noise(0, 3000, 2)
    model = streamdet.fit(normal, window=50, bandwidth=1.0, radius=0.1, max_reference=40, **EXACT)
    kept = model.contents.spec.regimes[0].views[0].references[0]
    points = kept.points + normal.mean(axis=0)
    squared = kept.values @ gram(points, points) @ kept.values - 2 * kept.values @ gram(points, normal).mean(
        axis=1
    )
    assert len(points) <= 40
    assert model.report["radius"] - 0.1 == pytest.approx(
        np.sqrt(squared + gram(normal, normal).mean()), abs=1e-4
    )
    assert model.report["compression_error"] < mmd(normal[:40], normal) / 2


def test_a_data_frame_names_the_channels():
    frame = pd.DataFrame(noise(0, 600), columns=["x", "y", "z"])
    assert (
        streamdet.fit([frame, frame[["z", "x", "y"]]]).to_bytes() == streamdet.fit([frame, frame]).to_bytes()
    )
    assert streamdet.fit(frame).channels == ("x", "y", "z")


def test_durations_and_a_rate_that_the_baseline_cannot_vouch_for():
    model = streamdet.fit(noise(0, 6000), window="2s", rate=50, false_alarm_every="1d")
    assert (model.window, model.alpha) == (100, pytest.approx(2 / 86_400))
    assert any("cannot vouch" in note and "(3 d)" in note for note in model.report["notes"])
    assert share(model, noise(1, 200_000)) == 0


@pytest.mark.parametrize("phi", [0, 0.9])
def test_cusum_keeps_its_time_between_false_alarms_and_finds_a_faint_change(phi):
    samples = autoregressive(np.random.default_rng(0), 410_000, phi)
    model = streamdet.fit(samples[:10_000], window=50, cusum=True, false_alarm_every=100_000)
    detector = model.detector()
    assert sum(alarm.state == "raised" for alarm in alarms(detector, samples[10_000:])) <= 4
    (raised,) = alarms(detector, 1.5 * samples[:5000])
    assert abs(raised.onset - 400_000) <= 300


@pytest.mark.parametrize(
    ("normal", "options", "message"),
    [
        (noise(0, 300), {"window": 100, "rate": 50}, r"too short.*500 samples \(10 s\)"),
        (noise(0, 900).T, {}, "transposed"),
        (noise(0, 3000).T, {}, "transposed"),
        (np.ones((3000, 3)), {}, "no channel varies"),
        (np.empty((0, 3)), {}, "no samples"),
        (noise(0, 900) * [1, np.nan, 1], {}, "channel 1.*no values"),
        (noise(0, 4), {}, "too short"),
        (np.split(noise(0, 3000), 60), {"window": 100}, "too few whole windows"),
        (pd.DataFrame({"x": [1.0], "who": ["me"]}), {"channels": ["x", "who"]}, "'who'.*no values"),
        (noise(0, 900), {"window": 0}, "window"),
        (noise(0, 900), {"window": "2s"}, "rate"),
        (noise(0, 900), {"alpha": 5}, "alpha.*between 0 and 1"),
        (noise(0, 900), {"radius": -1}, "radius"),
        (noise(0, 900), {"bandwidth": "wide"}, "bandwidth"),
        (noise(0, 900), {"kernel": "rbf"}, "gaussian, laplacian"),
        (noise(0, 900), {"features": "fft"}, "bands"),
        (noise(0, 900), {"test": "direct"}, "fault recording"),
        (noise(0, 900), {"fault": noise(1, 900, 2)}, r"\(n, 3\)"),
        (noise(0, 900), {"cusum": True}, "false_alarm_every"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_cause(normal, options, message):
    with pytest.raises(streamdet.StreamdetError, match=message):
        streamdet.fit(normal, **options)
