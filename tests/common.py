"""What the tests of the core share."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

EXACT = {"features": "raw", "scale": "none", "threshold": "bound"}
VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text())
DATA = Path(os.environ.get("STREAMDET_DATA", ""))

every_case = pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
real_data = pytest.mark.skipif(not DATA.name, reason="STREAMDET_DATA does not name the data folder")


def noise(seed, count, channels=3):
    return np.random.default_rng(seed).normal(size=(count, channels))


def said(model, samples):
    return [each.decision for each in model.detector().push(samples)]


def share(model, samples, decision="H1"):
    return np.mean([each == decision for each in said(model, samples)])


def statistics(model, samples):
    return np.array([each.statistic for each in model.detector().push(samples)])


def alarms(detector, samples):
    return [alarm for each in detector.push(samples) for alarm in each.alarms]
