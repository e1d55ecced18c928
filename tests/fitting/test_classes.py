"""`fit` with faults, modes, and classes added later."""

import functools
import math

import numpy as np
import pytest

import streamdet
from streamdet.report.summary import describe
from tests.common import EXACT, alarms, noise, share


def labels(model, samples):
    found = [(each.decision, each.label) for each in model.detector().push(samples)]
    return max(found, key=found.count)


@functools.cache
def one_class():
    return streamdet.fit(noise(0, 4000))


@pytest.mark.parametrize("test", ["auto", "direct", "smoothing", "wasserstein"])
def test_a_known_fault_is_caught_where_one_class_misses_it(test):
    model = streamdet.fit(noise(0, 4000), 1.25 * noise(1, 4000), test=test)
    assert share(model, noise(2, 40_000)) <= 0.015
    fault = 1.25 * noise(3, 10_000)
    assert share(model, fault) >= max(0.85, share(one_class(), fault))
    heaviest = max(
        (view for view in model.report["views"] if view["test"] != "np"), key=lambda view: view["weight"]
    )
    assert heaviest["feature"] in ("energy", "variation", "bands")


def test_two_classes_keep_alpha_where_the_fault_is_faint():
    rates = [
        share(
            streamdet.fit(noise(seed, 3000), 1.15 * noise(seed + 50, 3000), test="direct"),
            noise(seed + 100, 100_000),
        )
        for seed in range(4)
    ]
    assert 0.001 < np.mean(rates) <= 0.012


def test_auto_says_why_it_chose():
    model = streamdet.fit(noise(0, 1500), 1.12 * noise(1, 1500))
    assert len(model.report["candidates"]) > 1
    assert model.test in dict(describe(model))["chosen by"]


def test_a_two_class_model_does_not_pass_another_kind_of_change():
    model = streamdet.fit(noise(0, 3000), 1.5 * noise(1, 3000))
    assert share(model, 0.2 * noise(2, 1000)) == share(model, noise(2, 1000) + 3) == 1


def test_recordings_that_are_alike_are_refused():
    with pytest.raises(streamdet.FitError, match=r"alike|no view tells"):
        streamdet.fit(noise(0, 1000), noise(0, 1000))


def test_modes_and_named_faults():
    normal = {"idle": 0.3 * noise(0, 2000), "loaded": 2 * noise(1, 2000)}
    model = streamdet.fit(normal, {"loose": noise(2, 2000) * [6, 2, 2], "tilted": 2 * noise(3, 2000) + 4})
    fresh = noise(4, 1000)
    assert labels(model, 0.3 * fresh) == ("H0", "idle")
    assert labels(model, 2 * fresh) == ("H0", "loaded")
    assert labels(model, fresh * [6, 2, 2]) == ("H1", "loose")
    assert labels(model, 2 * fresh + 4) == ("H1", "tilted")
    assert labels(model, 0.8 * fresh) == ("H1", "unknown")
    assert alarms(model.detector(), 2 * fresh + 4)[0].label == "tilted"


@pytest.mark.parametrize("fault", [None, 2 * noise(1, 2000)], ids=["one class", "two classes"])
def test_refit_adds_a_mode_and_a_fault(fault):
    model = streamdet.fit(noise(0, 2000), fault)
    grown = streamdet.refit(model, normal={"fast": 6 * noise(2, 800)}, fault={"tilted": noise(3, 800) + 5})
    fresh = noise(4, 1000)
    assert labels(model, 6 * fresh)[0] == "H1"
    assert labels(grown, 6 * fresh) == ("H0", "fast")
    assert labels(grown, fresh + 5) == ("H1", "tilted")
    assert labels(grown, fresh) == ("H0", None)
    assert grown.fingerprint != model.fingerprint


def test_the_proved_cusum_of_the_exp_detector():
    options = {"test": "wasserstein", "radius": 0.3, "cusum": True, "false_alarm_every": 5000, **EXACT}
    model = streamdet.fit(noise(0, 100, 1), noise(1, 100, 1) + 2, 1, **options)
    cusum = model.contents.spec.cusum
    assert (cusum.allowance, cusum.limit) == pytest.approx(
        (math.log(model.report["risk"] / 2), math.log(5000))
    )
    detector = model.detector()
    assert sum(alarm.state == "raised" for alarm in alarms(detector, noise(2, 20_000, 1))) <= 4
    (raised,) = alarms(detector, noise(3, 100, 1) + 2)
    assert abs(raised.onset - 20_000) <= 10
