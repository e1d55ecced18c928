"""Files of every released format keep opening, and keep their meaning. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pytest

import streamdet
from tests.stored.models import later_signal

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


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/models/*.sdm")), ids=lambda path: f"{path.parts[-3]} {path.stem}"
)
def test_a_model_decides_as_it_did_on_either_side_of_its_limits(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    for model in (streamdet.load(path), streamdet.Model.from_bytes(streamdet.load(path).to_bytes())):
        detector = model.detector(path.with_suffix(".snapshot").read_bytes())
        found = detector.push(later_signal(path.stem)[detector.position :])
        assert model.fingerprint == expected["fingerprint"]
        assert [[each.decision, each.statistic] for each in found] == [
            [decision, pytest.approx(statistic, rel=1e-3, abs=1e-3, nan_ok=True)]
            for decision, statistic in expected["decisions"]
        ]


def test_a_model_of_format_3_keeps_its_memory():
    (memory,) = streamdet.load(HERE / "3-memory.sdm").contents.memory
    starts, means, spreads = memory.unpacked()
    assert means.shape == spreads.shape == (len(starts), 12)
    assert np.isfinite([means, spreads]).all()
