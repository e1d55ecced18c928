"""Ways in which a baseline could leave a model blind, on simulated machines."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import autoregressive, creeping_machine, duty_cycle, variable_machine
from streamdet.checks import check_model
from streamdet.report.summary import describe
from tests.common import alarms, noise, said, share


def with_thermometer(seed, count, kind):
    """Two axes of vibration, and a temperature that spans 3 degrees."""
    walk = np.cumsum(noise(seed, count, 1))
    ramp = np.linspace(0, 1, count)
    line = {"wanders": walk, "rises": ramp, "settles": -np.exp(-4 * ramp), "steps": 1.0 * (ramp > 0.5)}[kind]
    return np.column_stack([noise(seed + 1, count, 2), 60 + 3 * (line - line.min()) / np.ptp(line)])


@pytest.mark.parametrize("kind", ["wanders", "rises", "settles", "steps"])
@pytest.mark.parametrize("window", [1, 20, "auto"])
def test_a_thermometer_is_watched_however_it_drifted(kind, window):
    samples = with_thermometer(0, 600, kind)
    model = streamdet.fit(samples, window=window)
    for degrees in (30, -30, 150):
        assert "H0" not in said(model, samples + degrees * np.eye(3)[2])


def test_the_summary_names_the_least_watched_channels():
    samples = noise(0, 2000, 12)
    samples[:, 9] = np.linspace(0, 3, 2000) + 0.01 * samples[:, 9]
    model = streamdet.fit(samples, window=20, channels=[f"c{c}" for c in range(12)])
    name, rise = next(iter(model.report["sensitivity"][0]["level"].items()))
    assert name == "c9"
    assert share(model, samples + rise * (np.arange(12) == 9)) >= 0.8
    assert f"a rise in level of {rise:g} in c9" in dict(describe(model))["  catches"]


@pytest.mark.parametrize("places", [[90, 91, 92, 93], [20, 70, 120, 170]])
def test_a_few_faulty_captures_are_left_out_and_listed(places):
    def capture(seed, imbalance):
        return creeping_machine(np.random.default_rng(seed), 200, imbalance=imbalance)

    model = streamdet.fit([capture(seed, 1.0 * (seed in places)) for seed in range(200)])
    assert [each["recording"] for each in model.report["left_out"]] == places
    assert {said(model, capture(seed, 1.0))[0] for seed in range(200, 230)} == {"H1"}


@pytest.mark.parametrize("count", [1, 2])
def test_a_rare_stop_is_normal_for_as_long_as_it_lasts(count):
    random = np.random.default_rng(0)
    speed = np.full(60_000, 0.8)
    for start in (10_000, 40_000)[:count]:
        speed[start : start + 900] = 0
    model = streamdet.fit(variable_machine(random, speed), window=100)
    assert share(model, variable_machine(random, np.zeros(10_000)), "H0") >= 0.97


def test_gaps_do_not_renew_the_time_limit_of_a_passing_regime():
    model = streamdet.fit(
        noise(0, 40_000) * np.where(np.arange(40_000) % 5000 < 200, 5, 1)[:, None], window=100
    )
    detector, decisions = model.detector(), []
    for burst in np.split(5 * noise(1, 10_000), 100):
        detector.gap()
        decisions += [each.decision for each in detector.push(burst)]
    assert decisions[0] == "H0"
    assert set(decisions[10:]) == {"H1"}


@pytest.mark.parametrize("window", [1, 10])
def test_a_broken_link_is_caught_in_any_units(window):
    def plant(seed, broken):
        samples = autoregressive(np.random.default_rng(seed), 2000, 0.5, 4)
        if not broken:
            samples[:, 3] = 0.995 * samples[:, 0] + 0.1 * noise(seed + 1, 2000, 1)[:, 0]
        return samples

    later = np.concatenate([plant(2, False), plant(4, True)])
    expected = said(streamdet.fit(plant(0, False), window=window), later)
    for factors in (0.003, 1e-9, 1e9, [1e-4, 1, 1e5, 0.01]):
        assert said(streamdet.fit(plant(0, False) * factors, window=window), later * factors) == expected
    assert expected[len(expected) // 2 :].count("H1") >= 0.7 * len(expected) / 2


def inverter(seed, days, per_day, night_noise):
    """Its power in watts."""
    random = np.random.default_rng(seed)
    sun = np.maximum(0, -np.cos(2 * np.pi * np.arange(days * per_day) / per_day))
    clouds = np.repeat(random.uniform(0.15, 1, days), per_day) * random.uniform(0.8, 1, len(sun))
    return (5000 * sun * clouds + night_noise * abs(random.normal(size=len(sun))))[:, None]


@pytest.mark.parametrize(
    ("per_day", "window", "night_noise"),
    [
        *((per_day, "auto", noisy) for per_day in (24, 96, 288) for noisy in (0, 2)),
        *((288, 100, noisy) for noisy in (0, 2)),
        (96, 4, 0),
        (96, 1, 0),
    ],
)
def test_kilowatts_for_watts_raise_a_change_alarm_though_nights_are_zero(per_day, window, night_noise):
    model = streamdet.fit(inverter(0, 60, per_day, night_noise), window=window)
    assert share(model, inverter(1, 30, per_day, night_noise), "H0") >= 0.97
    later = inverter(2, 6, per_day, night_noise) / 1000
    first = next(each for each in alarms(model.detector(), later) if each.kind == "change")
    assert first.end <= 4 * per_day
    check_model(model, later)


def test_a_louder_machine_does_not_pass_for_a_faster_one():
    random = np.random.default_rng(3)
    model = streamdet.fit(variable_machine(random, duty_cycle(random, 120_000, 100, 5)))
    assert share(model, variable_machine(random, np.linspace(0.6, 1.1, 20_000), 1.5)) >= 0.9
