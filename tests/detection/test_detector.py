import numpy as np
import pandas as pd
import pytest

import streamdet
from benchmarks.simulated import creeping_machine
from tests.common import alarms, noise, said, share, statistics


@pytest.fixture(scope="module", params=[100, 20])
def model(request):
    return streamdet.fit(noise(0, 3000), window=100, hop=request.param, channels=["x", "y", "z"])


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros((3, 50)), r"\(n, 3\).*\(3, 50\).*transpose"),
        (np.zeros(7), r"\(n, 3\).*\(7,\)"),
        (np.zeros((2, 5, 3)), r"\(n, 3\)"),
        ([["a", "b", "c"]], "real numbers"),
        ([[1, 2, 3], [1, 2]], "equal length"),
        (np.zeros((4, 3), complex), "real numbers"),
        (pd.DataFrame({"x": [1], "y": [1]}), "no column 'z'"),
    ],
)
def test_bad_samples_are_refused_and_change_nothing(model, samples, message):
    detector = model.detector()
    detector.push(noise(1, 30))
    before = detector.snapshot()
    with pytest.raises(streamdet.InputError, match=message):
        detector.push(samples)
    assert detector.snapshot() == before


def test_samples_in_any_form_decide_alike(model):
    samples = np.round(3 * noise(1, 200))
    frame = pd.DataFrame({"note": "a", "Z": samples[:, 2], "x": samples[:, 0], "Y ": samples[:, 1]})
    for form in (samples.astype(np.int8), samples.tolist(), np.asfortranarray(samples), frame):
        assert statistics(model, form).tolist() == statistics(model, samples).tolist()
    detector = model.detector()
    assert detector.push([]) == []
    assert [d for sample in samples for d in detector.push(sample)] == model.detector().push(samples)


def test_one_missing_value_hides_no_fault_and_leaves_no_trace(model):
    clean = noise(1, 600) + 5
    holed = clean.copy()
    holed[150, 1] = np.nan
    detector = model.detector()
    assert {d.decision for d in detector.push(holed)} == {"H1"}
    assert detector.missing == 1
    assert statistics(model, holed)[-3:].tolist() == statistics(model, clean)[-3:].tolist()


@pytest.mark.parametrize("noise_level", [0.02, 0.3])
def test_scattered_missing_values_raise_few_false_alarms(noise_level):
    random = np.random.default_rng(0)
    samples = creeping_machine(random, 26_000, noise=noise_level)
    samples[random.random(samples.shape) < 0.003] = np.nan
    assert share(streamdet.fit(samples[:6000]), samples[6000:], "H0") >= 0.96


def test_many_missing_values_are_a_sensor_fault(model):
    samples = noise(1, 1200)
    samples[200:400, 1] = np.nan
    decisions = model.detector().push(samples)
    assert {(d.decision, d.reason) for d in decisions if 220 <= d.end <= 480} == {("invalid", "missing")}
    events = [(a.state, a.kind, a.channels) for d in decisions for a in d.alarms]
    assert events == [("raised", "sensor", ("y",)), ("cleared", "sensor", ("y",))]


def test_no_window_spans_a_gap(model):
    detector, after = model.detector(), noise(2, 150)
    detector.push(noise(1, 170))
    detector.gap()
    decisions = detector.push(after)
    assert decisions[0].end == 270
    assert [d.statistic for d in decisions] == statistics(model, after).tolist()


def test_one_episode_is_one_pair_of_alarms(model):
    samples = noise(1, 4000)
    samples[1000:2500, 2] *= 3
    samples[1600:1800, 2] /= 3
    detector = model.detector()
    (raised,) = alarms(detector, samples[:2000])
    assert detector.alarm == raised
    assert (raised.state, raised.kind, raised.channels) == ("raised", "change", ("z",))
    assert "energy" in raised.views
    assert 1000 <= raised.onset <= 1060 < raised.end <= 1200
    (cleared,) = alarms(model.detector(detector.snapshot()), samples[2000:])
    assert (cleared.state, cleared.raised_at, cleared.onset) == ("cleared", raised.end, raised.onset)


def test_one_odd_window_raises_nothing(model):
    samples = noise(1, 1000)
    samples[450] = 50
    assert "H1" in said(model, samples)
    assert alarms(model.detector(), samples) == []


def test_a_damaged_or_foreign_snapshot_is_refused(model):
    detector = model.detector()
    detector.push(noise(1, 130))
    snapshot = detector.snapshot()
    for damaged in (b"", snapshot[:-1], snapshot[:40] + b"x" + snapshot[41:]):
        with pytest.raises(streamdet.StorageError, match="damaged"):
            model.detector(damaged)
    with pytest.raises(streamdet.StorageError, match=model.fingerprint):
        streamdet.fit(noise(5, 600)).detector(snapshot)


def test_streams_of_one_model_do_not_disturb_each_other(model):
    first, second, found = model.detector(), model.detector(), []
    for mine, other in zip(np.split(noise(1, 600), 20), np.split(9 * noise(2, 600), 20), strict=True):
        found += first.push(mine)
        second.push(other)
    assert found == model.detector().push(noise(1, 600))
