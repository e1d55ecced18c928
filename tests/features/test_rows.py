"""Each feature's rows against an independent statement in NumPy and SciPy."""

import itertools

import numpy as np
import pytest
from scipy import stats

from streamdet.engine.describer import Describer
from streamdet.engine.spec import Frames
from streamdet.features import feature_named
from tests.common import noise


def row(name, samples):
    span, width = samples.shape
    frames = Frames(
        feature=name,
        channels=tuple(range(width)),
        span=span,
        offset=np.zeros(width),
        gain=np.ones(width),
        predictor=np.zeros((width, 0)),
        floor=np.zeros(len(feature_named(name).columns(width, span))),
    )
    return Describer([frames]).rows(samples, np.array([0]))[0]


@pytest.fixture(params=[5, 25, 64, 1000])
def frame(request):
    return 10 * noise(request.param, request.param) ** 2


def test_rows_of_samples():
    samples = noise(0, 4)
    assert row("raw", samples[:1]) == pytest.approx(samples[0])
    assert row("differences", samples[:2]) == pytest.approx(samples[1] - samples[0])
    assert row("magnitude", samples[:1]) == pytest.approx([np.linalg.norm(samples[0])])
    assert row("delays", samples) == pytest.approx(samples.T.ravel())


def test_level_and_energy(frame):
    assert row("level", frame) == pytest.approx(frame.mean(axis=0))
    expected = np.column_stack([frame.var(axis=0), (np.diff(frame, axis=0) ** 2).mean(axis=0)])
    assert row("energy", frame) == pytest.approx(expected.ravel())


def test_bands_add_up_the_spectrum(frame):
    span, size = len(frame), 2 ** int(np.ceil(np.log2(len(frame))))
    tapered = (frame - frame.mean(axis=0)).T * np.sin(np.pi * (np.arange(span) + 0.5) / span)
    power = abs(np.fft.rfft(tapered, size)[:, 1:]) ** 2 / (span * size)
    found = row("bands", frame).reshape(3, -1)
    assert found.sum(axis=1) == pytest.approx(power.sum(axis=1))
    assert found[:, 0] == pytest.approx(power[:, 0])


def test_a_higher_tone_falls_in_a_higher_band():
    peaks = [
        row("bands", np.sin(2 * np.pi * f * np.arange(256.0))[:, None]).argmax() for f in (0.02, 0.1, 0.4)
    ]
    assert peaks[0] < peaks[1] < peaks[2]


def test_intensity_ignores_how_the_sensor_is_turned(frame):
    turned = frame @ stats.special_ortho_group.rvs(3, random_state=0)
    assert row("intensity", turned) == pytest.approx(row("bands", np.linalg.norm(frame, axis=1)[:, None]))


def test_rhythm_starts_with_the_pooled_correlation_at_lag_one(frame):
    centred = frame - frame.mean(axis=0)
    assert row("rhythm", frame)[0] == pytest.approx(
        (centred[1:] * centred[:-1]).sum() / (centred**2).sum(), abs=1e-4
    )


def test_coupling(frame):
    expected = [np.corrcoef(frame.T)[pair] for pair in itertools.combinations(range(3), 2)]
    assert row("coupling", frame)[::2] == pytest.approx(expected, abs=1e-3)
    circle = np.column_stack([np.cos(np.arange(50.0)), np.sin(np.arange(50.0))])
    assert row("coupling", circle)[1] == pytest.approx(-row("coupling", circle[::-1])[1])
    assert abs(row("coupling", circle)[1]) > 1


def test_shape(frame):
    found = row("shape", frame).reshape(3, 3)
    assert found[:, 0] == pytest.approx(stats.skew(frame), abs=1e-3)
    assert found[:, 1] == pytest.approx(np.log1p(stats.kurtosis(frame, fisher=False)), abs=1e-3)
