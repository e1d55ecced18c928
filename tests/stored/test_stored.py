"""Files of every released format keep opening, and keep their meaning. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pytest

import streamdet

HERE = Path(__file__).parent


def signal():
    """Simulated by a formula, as NumPy does not promise a generator's stream across releases."""
    time = np.arange(400.0)[:, None]
    return np.sin(time**2 / 7 + time * [1, 2, 3]) * (1 + time / 200)


@pytest.mark.parametrize(
    "expected", json.loads((HERE / "expected.json").read_text()), ids=lambda each: each["name"]
)
def test_a_model_and_its_snapshot(expected):
    model = streamdet.load(HERE / f"{expected['name']}.sdm")
    detector = model.detector((HERE / f"{expected['name']}.snapshot").read_bytes())
    statistics = [decision.statistic for decision in detector.push(signal()[detector.position :])]
    assert model.fingerprint == expected["fingerprint"]
    assert statistics == pytest.approx(expected["statistics"], rel=1e-3, abs=1e-3)
