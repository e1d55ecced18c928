"""Baselines as they really come: several ways of running, incidents, placeholders, relations and rounding."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import autoregressive, creeping_machine, duty_cycle, process, variable_machine
from streamdet.checks import check_model
from streamdet.report.summary import describe
from tests.common import alarms, noise, said, share


def machine(seed, count, imbalance=0.0):
    return creeping_machine(np.random.default_rng(seed), count, imbalance=imbalance)


def test_a_second_way_of_running_hides_no_fault():
    model = streamdet.fit(np.concatenate([machine(0, 6000), 0.02 * noise(1, 4000)]), window=100, rate=100)
    running, resting = model.report["regimes"]
    assert (running["share"], resting["share"]) == pytest.approx((0.6, 0.4), abs=0.02)
    assert resting["example"]["start_time"] == pytest.approx(60, abs=1)
    assert resting["deviation"] == pytest.approx([0.02] * 3, rel=0.1)
    assert share(model, machine(2, 10_000), "H0") >= 0.97
    assert share(model, 0.02 * noise(3, 10_000), "H0") >= 0.97
    assert share(model, machine(4, 3000, 0.4)) == share(model, 0.3 * machine(5, 3000)) == 1
    assert share(model, 0.04 * noise(6, 3000)) == 1


@pytest.mark.parametrize("window", [1, 10])
def test_a_level_between_two_setpoints_is_a_change(window):
    random = np.random.default_rng(0)
    model = streamdet.fit(process(random, np.repeat([50.0, 80.0], 1000)), window=window)
    assert min(share(model, process(random, np.full(2000, value)), "H0") for value in (50, 80)) >= 0.97
    assert share(model, process(random, np.full(200, 65))) == 1


@pytest.mark.parametrize("rpm", [False, True])
def test_starts_stops_and_speed_raise_no_alarm_and_an_imbalance_does(rpm):
    random = np.random.default_rng(1)
    normal, later = (
        variable_machine(random, duty_cycle(random, n, 100, 5), rpm=rpm) for n in (180_000, 60_000)
    )
    model = streamdet.fit(normal)
    assert share(model, later, "H0") >= 0.98
    assert alarms(model.detector(), later) == []
    assert share(model, variable_machine(random, np.linspace(0.6, 1.1, 10_000), 1.5, rpm)) >= 0.95


def test_overlapping_windows_that_move_between_balls_decide_as_if_scored_afresh():
    random = np.random.default_rng(2)
    model = streamdet.fit(variable_machine(random, duty_cycle(random, 30_000, 100, 5)), hop=10)
    assert sum(regime["balls"] for regime in model.report["regimes"]) > 10
    check_model(model, variable_machine(random, np.linspace(0, 1.1, 1500)))


@pytest.mark.parametrize("value", [0, -9999, 32767, 999999, 3.4028235e38])
@pytest.mark.parametrize("places", [[0], [5, 700, 701, 2222, 4000, 5100]])
def test_placeholders_are_left_out_and_listed(value, places):
    samples = machine(0, 6000) + np.array([0, 0, 1013])
    samples[places, 2] = value
    model = streamdet.fit(samples, rate=100, channels=["x", "y", "pressure"])
    listed = model.report["left_out"]
    assert [row for each in listed for row in range(each["start"], each["end"])] == places
    assert {(each["reason"], *each["channels"], each["value"]) for each in listed} == {
        ("placeholder", "pressure", value)
    }
    assert share(model, machine(1, 3000, 0.4) + np.array([0, 0, 1013])) == 1


def test_a_speed_of_zero_is_no_placeholder():
    speed = np.repeat([1500.0, 0.0, 1500.0], 2000) * (1 + 0.001 * noise(0, 6000, 1)[:, 0])
    model = streamdet.fit(np.column_stack([speed, noise(1, 6000, 1)]))
    assert "placeholder" not in {each["reason"] for each in model.report["left_out"]}
    assert share(model, np.column_stack([np.zeros(3000), noise(2, 3000, 1)]), "H0") >= 0.95


def test_a_pump_that_often_stops_for_one_sample_has_no_placeholders():
    flow = (50 + noise(0, 3000, 1)) * (np.arange(3000) % 7 > 0)[:, None]
    assert streamdet.fit(flow, window=6).report["left_out"] == []


def test_handling_and_a_past_fault_are_left_out():
    samples = machine(0, 20_000)
    for part in (slice(0, 300), slice(-300, None)):
        samples[part] += 5 * autoregressive(np.random.default_rng(part.start % 7), 300, 0.9)
    samples[9000:9400] = machine(1, 400, 0.8)
    model = streamdet.fit(samples, window=100, rate=100)
    found = [(each["start_time"], each["end_time"]) for each in model.report["left_out"]]
    assert np.ravel(found) == pytest.approx([0, 3, 90, 94, 197, 200], abs=1)
    assert sum(label == "left out" for label, _ in describe(model)) == 3
    assert share(model, machine(2, 3000, 0.4)) == 1


def test_what_recurs_is_kept():
    def with_purges(seed, count):
        return noise(seed, count) * np.where(np.arange(count) % 5000 < 200, 4, 1)[:, None]

    model = streamdet.fit(with_purges(0, 40_000), window=100)
    assert model.report["left_out"] == []
    assert alarms(model.detector(), with_purges(1, 30_000)) == []
    assert share(model, 1.4 * noise(2, 3000)) >= 0.9
    # A purge that does not end is a change, and so is anything that looks like half of one.
    assert all(set(said(model, gain * noise(3, 3000))[-15:]) == {"H1"} for gain in (2, 4))
    check_model(model, 4 * noise(4, 1500))


def plant(seed, count, channels, broken=False):
    """The last channel follows the first, except when that link is broken. The second is on or off."""
    random = np.random.default_rng(seed)
    samples = autoregressive(random, count, 0.5, channels)
    samples[:, 1] = random.random(count) < 0.5
    if not broken:
        samples[:, -1] = 0.995 * samples[:, 0] + 0.1 * random.normal(size=count)
    return samples


@pytest.mark.parametrize(("channels", "window", "least"), [(30, 1, 0.6), (30, 10, 1), (200, 40, 1)])
def test_a_broken_relation_between_distant_channels_is_caught(channels, window, least):
    model = streamdet.fit(plant(0, 2000, channels), window=window)
    assert share(model, plant(1, 2000, channels), "H0") >= 0.96
    assert share(model, plant(2, 800, channels, broken=True)) >= least
    raised = alarms(model.detector(), plant(2, 800, channels, broken=True))[0]
    assert set(raised.channels) <= {"0", str(channels - 1)}


@pytest.mark.parametrize("window", [1, 10, 100])
@pytest.mark.parametrize("channels", [1, 3])
def test_coarser_rounding_is_no_change_and_hides_no_fault(window, channels):
    def smooth(seed, count):
        return 2.97 + 0.01 * autoregressive(np.random.default_rng(seed), count, 0.9, channels)

    model = streamdet.fit(smooth(0, 10_000), window=window)
    assert share(model, smooth(1, 10_000).round(2).astype(np.float32), "H0") >= 0.98
    assert said(model, (smooth(2, 2000) + 0.2).round(2)).count("H0") == 0


def test_the_reported_sensitivity_holds_on_new_windows():
    model = streamdet.fit(noise(0, 20_000) * [1, 5, 1], channels=["x", "y", "z"])
    (found,) = model.report["sensitivity"]
    fresh = noise(1, 20_000) * [1, 5, 1]
    gain, shift = found["amplitude"], np.array([0, found["level"]["y"], 0])
    assert share(model, gain * fresh) >= 0.8 > share(model, (1 + gain) / 2 * fresh)
    assert share(model, fresh + shift) >= 0.8 > share(model, fresh + shift / 2)


def test_a_known_fault_beside_a_mixed_baseline():
    model = streamdet.fit(np.concatenate([0.02 * noise(0, 6000), noise(1, 4000)]), 1.25 * noise(2, 4000))
    assert min(share(model, gain * noise(3, 10_000), "H0") for gain in (0.02, 1)) >= 0.97
    assert share(model, 1.25 * noise(4, 5000)) >= 0.85
    assert share(model, 0.2 * noise(5, 2000)) == 1


def test_the_summary_tells_a_steady_machine_from_a_varying_one():
    sweeping = variable_machine(np.random.default_rng(0), 0.9 + 0.2 * np.sin(np.arange(20_000) / 500))
    assert "; steady;" in dict(describe(streamdet.fit(machine(0, 20_000), window=100)))["regime 1"]
    assert "; varying" in dict(describe(streamdet.fit(sweeping, window=100)))["regime 1"]
