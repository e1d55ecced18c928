"""A broken sensor raises a sensor alarm that names it, and the sound ones are still judged."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import autoregressive
from streamdet.checks import check_model
from tests.common import alarms, noise, said, share


@pytest.fixture(scope="module", params=[100, 20])
def model(request):
    return streamdet.fit(noise(0, 6000), window=100, hop=request.param, channels=["x", "y", "z"])


def stuck(line):
    line[:] = 0.1


def at_full_scale(line):
    line[:] = 16


def clipped(line):
    np.clip(line, -1.15, 1.15, out=line)


def clipped_on_one_side(line):
    np.minimum(line, 0.67, out=line)


def often_at_full_scale(line):
    line[np.arange(len(line)) % 8 < 2] = 16


def dead(line):
    line[:] = np.nan


def resent(length):
    def repeat(line):
        line[:] = np.resize(line[:length], len(line))

    return repeat


FAULTS = [
    (stuck, "frozen"),
    (at_full_scale, "frozen"),
    (clipped, "clipped"),
    (clipped_on_one_side, "clipped"),
    (often_at_full_scale, "clipped"),
    (dead, "missing"),
    (resent(10), "repeating"),
    (resent(128), "repeating"),
]


@pytest.mark.parametrize(("spoil", "reason"), FAULTS)
def test_one_broken_channel_is_named_and_never_reads_as_healthy(model, spoil, reason):
    samples = noise(1, 5000)
    spoil(samples[1000:3000, 1])
    decisions = model.detector().push(samples)
    assert "H0" not in {d.decision for d in decisions if 1700 <= d.end <= 3000}
    events = [(a.state, a.channels, a.reason) for d in decisions for a in d.alarms if a.kind == "sensor"]
    if spoil is at_full_scale and model.hop < model.window:
        reason = "clipped"  # That is how it first shows, in a part of the window.
    assert events == [("raised", ("y",), reason), ("cleared", ("y",), reason)]
    assert decisions[-1].decision == "H0"


@pytest.mark.parametrize("spoil", [spoil for spoil, _ in FAULTS])
def test_the_sound_channels_are_still_judged(model, spoil):
    samples = noise(1, 3000)
    spoil(samples[:, 1])
    samples[2000:, 2] *= 2
    decisions = model.detector().push(samples)
    assert np.mean([d.decision == "invalid" for d in decisions if 1000 <= d.end <= 2000]) >= 0.95
    assert {d.decision for d in decisions if d.end >= 2100} == {"H1"}
    changes = [a for d in decisions for a in d.alarms if a.kind == "change" and a.end > 2000]
    assert [a.channels for a in changes] == [("z",)]


@pytest.mark.parametrize("spoil", [stuck, clipped, resent(40)])
def test_chunking_and_restoring_change_nothing(model, spoil):
    samples = noise(1, 1500)
    spoil(samples[330:1000, 0])
    check_model(model, samples)


def test_a_driver_that_resends_a_whole_buffer(model):
    samples = np.concatenate([noise(1, 500), np.tile(noise(2, 100), (20, 1))])
    (raised,) = alarms(model.detector(), samples)
    assert (raised.kind, raised.reason, raised.channels) == ("sensor", "repeating", ("x", "y", "z"))
    assert raised.end <= 1100


def test_a_recording_that_is_played_twice_is_no_fault(model):
    assert "invalid" not in said(model, np.tile(noise(1, 1000), (2, 1)))


def test_a_sensor_that_freezes_whole(model):
    samples = noise(1, 400)
    samples[200:] = samples[200]
    assert {d.reason for d in model.detector().push(samples) if d.end >= 300} == {"frozen"}


def test_one_dead_channel_of_a_plant_blinds_no_other():
    samples = autoregressive(np.random.default_rng(0), 4000, 0.5, 52)
    samples[:, 7] = samples[:, 30] + 0.1 * samples[:, 7]
    model = streamdet.fit(samples[:2000], window=10)
    samples[2000:, 30] = np.nan
    assert share(model, samples[2000:], "invalid") >= 0.97
    samples[2000:, 7] += 6
    assert share(model, samples[2000:]) == 1


def test_a_stuck_thermometer_at_a_window_of_one():
    temperature = (60 + 5 * autoregressive(np.random.default_rng(0), 4000, 0.95, 1)).round(1)
    model = streamdet.fit(temperature[:3000], window=1)
    assert "invalid" not in said(model, temperature[3000:])
    assert said(model, np.full(100, 60.3))[-1] == "invalid"


def test_channels_that_rest_in_the_baseline_may_rest_for_longer():
    def plant(seed, on):
        flow = on * (30 + noise(seed, len(on), 1)[:, 0])
        return np.column_stack([on, flow, np.full(len(on), 55.0), noise(seed + 1, len(on), 1)])

    model = streamdet.fit(plant(0, np.arange(4000) // 100 % 2), window=10)
    for state in (0, 1):
        assert "invalid" not in said(model, plant(2, np.full(5000, state)))


def test_a_coarse_signal_that_grows_quiet_is_a_change_and_not_clipping():
    model = streamdet.fit(np.round(8 * noise(0, 6000)))
    assert set(said(model, np.round(0.9 * noise(1, 1000)))) == {"H1"}


def test_a_machine_that_outgrows_its_sensor_raises_both_alarms(model):
    samples = noise(1, 1000)
    samples[:, 1] = np.clip(8 * samples[:, 1], -8, 8)
    assert set(said(model, samples)) == {"H1"}
    raised = {(each.kind, each.channels[0]) for each in alarms(model.detector(), samples)}
    assert raised == {("sensor", "y"), ("change", "y")}
