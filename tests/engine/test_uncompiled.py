"""Uncompiled code gives the numbers of machine code, so nothing depends on whether the compiler has run."""

import numpy as np
import pytest

import streamdet
from streamdet import features
from streamdet.compiling import jit
from streamdet.engine.describer import ROWS, Describer
from streamdet.engine.spec import Frames
from streamdet.engine.step import ADVANCE
from tests.common import EXACT, noise, statistics

pytestmark = pytest.mark.skipif(not jit.available(), reason="numba is absent or switched off")


@pytest.fixture
def both_ways(monkeypatch):
    def results(function):
        assert ROWS.prepare()
        assert ADVANCE.prepare()
        compiled = function()
        with monkeypatch.context() as patch:
            for routine in (ROWS, ADVANCE):
                patch.setattr(routine, "call", routine.uncompiled)
                patch.setattr(routine, "prepare", lambda: False)
            return compiled, function()

    return results


def related(seed, count):
    samples = noise(seed, count) @ np.array([[1, 0, 1], [0, 1, 1], [0, 0, 0.1]])
    samples[count // 2 :: 97, 1] = np.nan
    return samples


@pytest.mark.parametrize("name", [name for name in features.BUILT_IN if not features.FEATURES[name].learn])
@pytest.mark.parametrize(("window", "count"), [(16, 1), (100, 41), (1111, 9)])
def test_rows_agree_to_the_last_bit(both_ways, name, window, count):
    feature, random = features.FEATURES[name], np.random.default_rng(window)
    span = feature.span(window)
    samples = related(window, window + max(window, span)) * [1e-3, 1, 1e14]
    frames = Frames(
        feature=name,
        channels=(2, 0, 1),
        span=span,
        offset=random.normal(size=3),
        gain=random.uniform(1, 9, 3),
        predictor=random.normal(size=(3, min(2, span // 2))),
        floor=np.full(len(feature.columns(3, span)), 1e-9 * feature.energies),
    )
    starts = random.integers(window, size=count)
    compiled, uncompiled = both_ways(lambda: Describer([frames]).rows(samples, starts))
    assert np.isfinite(compiled).mean() > 0.8
    assert np.array_equal(compiled, uncompiled, equal_nan=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window": 10, "hop": 1},
        {"window": 160, "hop": 20, "features": ["bands", "rhythm", "coupling", "shape", "intensity"]},
        {"hop": 30, "kernel": "laplacian"},
        {"features": "raw", "hop": 45, "max_reference": 70},
        {"bandwidth": 0.3, "radius": 0} | EXACT,
        {"test": "direct", "features": ["energy", "level"]},
        {"test": "smoothing", "features": "raw", "max_reference": 20},
        {"test": "wasserstein", "features": "raw", "max_reference": 20},
    ],
    ids=str,
)
def test_models_and_statistics_agree(both_ways, options):
    normal = np.concatenate([related(0, 700), 5 * related(1, 700)])
    fault = 12 * related(2, 700) + 9 if "test" in options else None
    size = 400 if "test" in options and options["features"] == "raw" else None
    compiled, uncompiled = both_ways(lambda: streamdet.fit(normal[:size], fault, **{"window": 40} | options))
    assert compiled.to_bytes() == uncompiled.to_bytes()

    samples = np.concatenate([related(3, 110), 9 * related(4, 130)])
    compiled, uncompiled = both_ways(lambda model=compiled: statistics(model, samples))
    assert compiled == pytest.approx(uncompiled, rel=1e-4, nan_ok=True)  # exact, given fused multiply-adds
