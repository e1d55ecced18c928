"""The window that `fit` chooses by itself."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import autoregressive
from streamdet.report.summary import describe
from tests.common import noise


def test_it_suits_the_signal():
    time = np.arange(400_000)[:, None]
    vibration = np.sin(2 * np.pi * 50 / 25_000 * time) + 0.3 * noise(0, 400_000, 1)
    slow = autoregressive(np.random.default_rng(0), 5000, 0.95)
    models = [
        streamdet.fit(vibration, rate=25_000),
        streamdet.fit(slow, rate=1),
        streamdet.fit(slow),
        streamdet.fit([noise(seed, 512) for seed in range(30)]),
        streamdet.fit(slow[:200]),
    ]
    assert [model.window for model in models] == [4096, 36, 36, 512, 16]
    assert all(model.report["window_chosen"] in dict(describe(model))["window"] for model in models)


@pytest.mark.parametrize("has_rate", [True, False])
@pytest.mark.parametrize(("per_day", "window"), [(24, 6), (48, 12), (96, 24), (288, 36)])
def test_it_notices_a_daily_cycle(per_day, window, has_rate):
    demand = np.sin(2 * np.pi * np.arange(40 * per_day) / per_day)[:, None]
    model = streamdet.fit(demand + 0.5 * noise(0, len(demand)), rate=per_day / 86_400 if has_rate else None)
    assert model.window == window
    assert f"daily cycle of {per_day} samples" in model.report["window_chosen"]


def test_it_leaves_no_sample_unjudged_between_hops():
    slow = autoregressive(np.random.default_rng(0), 5000, 0.95)
    assert [streamdet.fit(slow, hop=hop).window for hop in (10, 50)] == [36, 50]
