"""The incremental sums equal the statistic computed from scratch."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamdet
from streamdet.kernels import mmd
from tests.common import EXACT, noise, statistics


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    window=st.integers(1, 150),
    hop=st.integers(1, 170),
    channels=st.integers(1, 12),
    count=st.integers(1, 140),
    kernel=st.sampled_from(["gaussian", "laplacian"]),
    bandwidth=st.sampled_from([2.0, 20.0, 60.0]),
    dtype=st.sampled_from(["f8", "f4", "f2", "i2", "i8", ">f4"]),
    cuts=st.lists(st.integers(0, 400), max_size=8),
)
def test_any_chunking_hop_and_type(window, hop, channels, count, kernel, bandwidth, dtype, cuts):
    reference, samples = (
        20 * noise(count, count, channels),
        (20 * noise(hop, 400, channels) + 10).astype(dtype),
    )
    model = streamdet.fit(reference, None, window, hop, kernel=kernel, bandwidth=bandwidth, radius=0, **EXACT)
    detector = model.detector()
    decisions = [d for piece in np.split(samples, sorted(cuts)) for d in detector.push(piece)]
    assert [d.end for d in decisions] == list(range(window, 401, hop))
    assert [d.statistic for d in decisions] == statistics(model, samples).tolist()
    for decision in decisions[:: 1 + len(decisions) // 6]:
        expected = mmd(samples[decision.end - window : decision.end], reference, kernel, bandwidth)
        assert decision.statistic == pytest.approx(expected, abs=1e-4)


def test_no_error_builds_up_over_ten_million_samples():
    reference, random = noise(0, 32), np.random.default_rng(1)
    model = streamdet.fit(reference, None, 50, 20, bandwidth=1.0, radius=0, **EXACT)
    detector = model.detector()
    for _ in range(100):
        samples = random.standard_normal((100_000, 3), np.float32)
        last = detector.push(samples)[-1]
    window = samples[last.end - 9_900_050 : last.end - 9_900_000]
    assert last.end == 9_999_990
    assert last.statistic == statistics(model, window)[0] == pytest.approx(mmd(window, reference), abs=1e-5)


@pytest.mark.parametrize("hop", [1, 7, 33, 100, 130])
def test_a_statistic_depends_on_its_window_alone(hop):
    model, samples = streamdet.fit(noise(0, 1000), None, 100, hop), noise(1, 700)
    samples[333, 0] = np.nan
    decisions = model.detector().push(samples)
    for decision in decisions[:: 1 + len(decisions) // 20]:
        assert decision.statistic == statistics(model, samples[decision.end - 100 : decision.end])[0]


@pytest.mark.parametrize(("window", "hop"), [(512, 128), (300, 77), (256, 5)])
def test_nothing_that_overlapping_windows_share_outlasts_them(window, hop):
    """Rounding, a stuck stretch and missing values come and go, and frames are long enough to go singly."""
    model, samples = streamdet.fit(noise(0, 20 * window), None, window, hop), noise(1, 9 * window)
    parts = np.split(samples, 9)
    parts[1][:], parts[2][:], parts[3][:] = parts[1].round(), parts[2].round(1), parts[3].round(1)
    parts[5][:6, 0], parts[6][::50, 1] = 0.5, np.nan
    decisions = model.detector().push(samples)
    for decision in decisions[:: 1 + len(decisions) // 40]:
        alone = statistics(model, samples[decision.end - window : decision.end])
        assert np.array_equal([decision.statistic], alone, equal_nan=True)


def test_a_large_offset_costs_no_precision():
    reference, window = noise(0, 200), noise(1, 50) + 0.3
    model = streamdet.fit(reference + 1e9, None, 50, bandwidth=1.0, radius=0, **EXACT)
    assert statistics(model, window + 1e9)[0] == pytest.approx(mmd(window, reference), abs=1e-5)


def test_a_missing_sample_is_skipped():
    reference, window = noise(0, 200), noise(1, 50)
    model = streamdet.fit(reference, None, 50, bandwidth=1.0, radius=0, **EXACT)
    window[17, 2] = np.inf
    assert statistics(model, window)[0] == pytest.approx(mmd(np.delete(window, 17, 0), reference), abs=1e-5)


WITHOUT_NUMBA = """
import sys, numpy as np, streamdet
samples = np.load(sys.argv[1])
for path in sys.argv[2:]:
    print(*(d.statistic for d in streamdet.load(path).detector().push(samples)))
model = streamdet.fit(np.sin(np.arange(300.0) ** 2), window=40)
assert model.detector().push(np.arange(40))[0].decision == "H1"
streamdet.fit(np.sin(np.arange(3000.0) ** 2), window="auto", cusum=True, false_alarm_every=10**6)
assert not {"numba", "scipy", "pyarrow"} & set(sys.modules)
"""


def test_plain_numpy_decides_alike_and_learning_needs_nothing_more(tmp_path):
    normal, fault, samples = noise(0, 600), 1.5 * noise(1, 600) + 1, 1.2 * noise(2, 130)
    samples[77, 1] = np.nan
    models = [streamdet.fit(normal, None, 60, 25, kernel=kernel) for kernel in ("gaussian", "laplacian")]
    models += [
        streamdet.fit(normal, fault, 60, test=test, features="raw", max_reference=30)
        for test in ("direct", "smoothing", "wasserstein")
    ]
    paths = [tmp_path / f"{index}.sdm" for index in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        model.save(path)
    np.save(tmp_path / "samples.npy", samples)
    command = [sys.executable, "-c", WITHOUT_NUMBA, tmp_path / "samples.npy", *paths]
    lines = subprocess.check_output(
        command, env=os.environ | {"STREAMDET_NUMBA": "0"}, text=True
    ).splitlines()
    for model, line in zip(models, lines, strict=True):
        assert list(map(float, line.split())) == pytest.approx(statistics(model, samples), rel=1e-3, abs=1e-4)


def test_a_missing_row_of_one_view_leaves_nothing_behind_for_another():
    options = {"window": 100, "test": "wasserstein", "features": ["raw", "energy"], "max_reference": 20}
    model = streamdet.fit(noise(0, 1500), 1.5 * noise(1, 1500) + 1, **options)
    clean, holed = noise(2, 100), noise(3, 100)
    holed[:9] = np.nan
    assert statistics(model, np.concatenate([clean, holed, clean]))[2] == statistics(model, clean)[0]
