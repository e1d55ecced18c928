"""Severity follows harm in the sensor's own units, and an open alarm hides nothing. All is simulated."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import autoregressive, creeping_machine, duty_cycle, variable_machine
from streamdet.checks import check_model
from tests.common import alarms, noise


def raised(model, samples):
    return [
        each for each in alarms(model.detector(), samples) if (each.state, each.kind) == ("raised", "change")
    ]


def severities(model, samples):
    return {each.severity for each in raised(model, samples)}


@pytest.mark.parametrize("vibration", [0.002, 0.05, 1.0])
def test_a_sensor_remounted_by_a_degree_is_a_notice_at_most(vibration):
    def sensor(seed, count):
        return vibration * creeping_machine(np.random.default_rng(seed), count) + [0, 0, 9.81]

    cos, sin = np.cos(np.radians(1)), np.sin(np.radians(1))
    turned = sensor(1, 5000) @ [[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]
    assert severities(streamdet.fit(sensor(0, 10_000)), turned) <= {"notice"}


@pytest.mark.parametrize("window", [1, 24, 100])
def test_a_small_step_of_a_constant_channel_is_a_notice_and_a_large_one_is_not(window):
    model = streamdet.fit(noise(0, 3000) * [1, 1, 0] + [0, 0, 21.5], window=window)
    later = noise(1, 1000) * [1, 1, 0] + [0, 0, 21.5]
    later[430:, 2] = 21.6
    (alarm,) = raised(model, later)
    assert (alarm.severity, alarm.channels) == ("notice", ("2",))
    assert alarm.health < 1.7
    later[430:, 2] = 150
    assert "danger" in severities(model, later)


@pytest.mark.parametrize("hop", [None, 1])
@pytest.mark.parametrize("window", [6, 24, 100])
@pytest.mark.parametrize("reading", [85, 0])
def test_one_wild_reading_of_a_slow_channel_is_a_notice_that_shows_it(reading, window, hop):
    temperature = 21 + 0.5 * autoregressive(np.random.default_rng(0), 6000, 0.99, 1)
    model = streamdet.fit(temperature[:5000], window=window, hop=hop)
    temperature[5333] = reading
    (alarm,) = raised(model, temperature[5000:])
    assert (alarm.severity, alarm.findings[0].kind, alarm.findings[0].value) == ("notice", "reading", reading)
    assert f"one reading is {reading}" in alarm.findings[0].text


@pytest.mark.parametrize("window", [1, 24, 100])
@pytest.mark.parametrize("end", [359.95, 360.1])
def test_a_heading_that_passes_north_is_a_notice_at_most(window, end):
    def heading(seed, level):
        return (level + 0.03 * noise(seed, len(level), 1)[:, 0]) % 360

    model = streamdet.fit(heading(0, np.full(4000, 359.8)), window=window)
    assert severities(model, heading(1, np.linspace(359.8, end, 2000))) <= {"notice"}


@pytest.mark.parametrize(("window", "idle_noise"), [(1, 0), (6, 0.01), ("auto", 0), ("auto", 0.01)])
def test_a_standby_pump_that_runs_as_it_did_in_the_baseline_is_a_notice_at_most(window, idle_noise):
    """A reading a minute, for two weeks."""
    samples = noise(0, 20_000) * [1, 1, idle_noise] + [50, 20, 0]
    samples[7000:7120, 2] = 40 + noise(1, 120, 1)[:, 0]
    assert severities(streamdet.fit(samples, window=window, rate=1 / 60), samples) <= {"notice"}


@pytest.mark.parametrize("rpm", [False, True])
@pytest.mark.parametrize("holding", [5, 60])
def test_a_fourfold_imbalance_at_any_speed_is_a_danger_and_its_tone_is_sized_rightly(holding, rpm):
    random = np.random.default_rng(0)
    model = streamdet.fit(
        variable_machine(random, duty_cycle(random, 180_000, 100, holding), rpm=rpm), rate=100
    )
    for speed in (0.6, 0.65, 0.75, 0.9, 1.1):
        last = raised(model, variable_machine(random, np.full(4000, speed), 4, rpm))[-1]
        tone = next(each for each in last.findings if each.kind == "tone")
        assert last.severity == "danger"
        assert (tone.frequency, tone.value / tone.normal) == pytest.approx((12 * speed, 4), rel=0.3)


@pytest.mark.parametrize("hop", [100, 20])
def test_a_new_kind_of_change_is_raised_again_under_an_open_notice(hop):
    model = streamdet.fit(
        noise(0, 10_000) + np.array([0, 0, 50]), window=100, hop=hop, channels="xyz", rate=100
    )
    samples = noise(1, 30_000) + np.array([0, 0, 51])
    samples[20_000:, 0] += 1.7 * np.sin(np.arange(10_000))
    first, second = raised(model, samples)
    assert (first.severity, first.channels, first.reason) == ("notice", ("z",), None)
    assert (second.severity, second.raised_at, second.reason) == ("notice", first.raised_at, "new_findings")
    assert 20_000 < second.end <= 20_600
    assert second.findings[0].channel == second.channels[0] == "x"
    assert [round(each.frequency) for each in second.findings if each.kind == "tone"] == [16]
    check_model(model, samples[19_000:21_000])


def test_findings_lead_with_what_changed_first():
    model = streamdet.fit(noise(0, 6000, 4), window=20)
    samples = noise(1, 400, 4)
    samples[100:, 3] += 1.6
    samples[120:, 0] += 1.9
    assert [each.channel for each in raised(model, samples)[0].findings] == ["3", "0"]
