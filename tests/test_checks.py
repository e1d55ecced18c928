"""The conformance checks, over everything that is built in."""

import numpy as np
import pytest

import streamdet
from streamdet import checks, features
from streamdet.features.cycle import NAMES_OF_CYCLES
from streamdet.kernels.definitions import BUILT_IN
from tests.common import noise


@pytest.mark.parametrize("name", BUILT_IN)
def test_kernels(name):
    checks.check_kernel(name)


@pytest.mark.parametrize(
    "name", ["auto", *(name for name in features.BUILT_IN if name not in NAMES_OF_CYCLES)]
)
def test_features(name):
    checks.check_features(name)


@pytest.mark.parametrize("hop", [9, 50, 70])
@pytest.mark.parametrize("test", ["np", "direct", "smoothing", "finite", "wasserstein"])
def test_tests_with_alarms_and_cusum(test, hop):
    normal, fault = np.sign(noise(0, 1500)), np.sign(noise(1, 1500) + 1)
    options = {"cusum": hop == 9, "false_alarm_every": 10**4, "features": "raw", "max_reference": 32}
    model = streamdet.fit(normal[:1000], fault[:1000], 50, hop, test=test, **options)
    samples = np.concatenate([normal[1000:], fault[1000:], normal])
    samples[1500:1600] = np.nan
    assert {a.kind for d in model.detector().push(samples) for a in d.alarms} == {"change", "sensor"}
    checks.check_model(model, samples)
