"""When alarms are raised, how bad they say a change is, and what they say changed."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import autoregressive
from streamdet.checks import check_model
from streamdet.detection.findings import spectra
from tests.common import alarms, noise

RATE = 200


def pump(seed, count, imbalance=1.0):
    """A tone of amplitude 1 at 24 Hz on each axis, which `imbalance` multiplies on the second."""
    tone = np.sin(2 * np.pi * 24 / RATE * np.arange(count)[:, None] + np.arange(3) * 2.1 + seed)
    tone[:, 1] *= imbalance
    return tone + 0.6 * noise(seed, count)


@pytest.fixture(scope="module", params=[100, 25])
def model(request):
    return streamdet.fit(pump(0, 20_000), window=100, hop=request.param, rate=RATE, channels=["x", "y", "z"])


def raised(model, samples):
    return [alarm for alarm in alarms(model.detector(), samples) if alarm.state == "raised"]


def test_health_goes_on_growing_and_knows_louder_from_quieter(model):
    def health(gain):
        return np.median([each.health for each in model.detector().push(gain * pump(1, 1000))])

    assert health(1) < 1 < health(2) < health(4) < health(20) / 4 < health(1000) / 100
    assert health(20) == pytest.approx(20, rel=0.25)
    assert [raised(model, gain * pump(1, 1000))[0].severity for gain in (1.4, 2.6, 4)] == [
        "notice",
        "warning",
        "danger",
    ]
    assert "danger" not in {alarm.severity for alarm in raised(model, pump(1, 1000) / 20)}


def test_an_alarm_that_gets_worse_is_raised_again_and_cleared_once(model):
    samples = pump(1, 8000) * np.repeat([1, 1.5, 2.6, 6, 1.5, 1, 1, 1], 1000)[:, None]
    events = alarms(model.detector(), samples)
    assert [(each.state, each.severity) for each in events] == [
        ("raised", "notice"),
        ("raised", "warning"),
        ("raised", "danger"),
        ("cleared", "danger"),
    ]
    assert len({(each.raised_at, each.onset) for each in events}) == 1
    check_model(model, samples)


def test_a_knock_in_every_second_window_raises_an_alarm(model):
    samples = pump(1, 2000)
    samples[50::200, 2] = 500
    (alarm, *_) = raised(model, samples)
    assert (alarm.end <= 300, alarm.severity, alarm.channels) == (True, "danger", ("z",))


def test_a_fault_in_every_third_window_adds_up(model):
    assert raised(model, pump(1, 3000, np.where(np.arange(3000) % 300 < 100, 3, 1)))[0].end <= 1500


def test_one_window_is_enough_only_for_a_gross_change(model):
    once = np.arange(2000) // 100 == 7
    assert raised(model, pump(1, 2000, np.where(once, 2, 1))) == []
    assert len({each.raised_at for each in raised(model, pump(1, 2000, np.where(once, 30, 1)))}) == 1


def test_a_brief_dip_far_outside_the_baseline_raises_an_alarm():
    temperature = 75 + 6 * autoregressive(np.random.default_rng(0), 3000, 0.98, 1)
    model = streamdet.fit(temperature[:2000], window=100)
    temperature[2530:2545] = 2 + noise(1, 15, 1)
    assert [alarm.end for alarm in raised(model, temperature[2000:])] == [600]


def test_a_signal_that_hovers_at_the_threshold_gives_one_alarm(model):
    fresh = pump(1, 60_000)
    shares = {
        gain: np.mean([d.decision == "H1" for d in model.detector().push(gain * fresh[:6000])])
        for gain in np.arange(1.05, 1.4, 0.01)
    }
    gain = min(shares, key=lambda gain: abs(shares[gain] - 0.5))
    assert [each.state for each in alarms(model.detector(), gain * fresh)] == ["raised"]


def test_a_tone_is_named_with_its_frequency_and_size(model):
    findings = raised(model, pump(1, 1000, 3.1))[0].findings
    tone = next(each for each in findings if each.kind == "tone")
    assert (findings[0].channel, tone.channel) == ("y", "y")
    assert (tone.frequency, tone.value, tone.normal) == pytest.approx((24, 3.1, 1), rel=0.15)
    assert tone.text.startswith("y: the tone at 2")


@pytest.mark.parametrize("channel", range(8))
def test_a_tone_is_named_on_whichever_of_many_channels_has_it(channel):
    def machine(seed, count):
        return noise(seed, count, 8) + 2 * np.sin(0.4 * np.arange(count))[:, None]

    samples = machine(1, 1000)
    samples[:, channel] += 5 * np.sin(2 * np.pi * 35 / RATE * np.arange(1000))
    findings = raised(streamdet.fit(machine(0, 5000), rate=RATE), samples)[0].findings
    tone = next(each for each in findings if each.kind == "tone")
    assert (int(tone.channel), tone.frequency) == (channel, pytest.approx(35, abs=1))


def test_a_level_is_named_in_the_sensors_units(model):
    first = raised(model, pump(1, 1000) - np.array([0, 0, 2.5]))[0].findings[0]
    assert (first.channel, first.kind, first.frequency) == ("z", "level", None)
    assert first.value - first.normal == pytest.approx(-2.5, abs=0.2)
    assert "below" in first.text


def test_impacts_are_named_with_their_rate():
    time = np.arange(20_000)
    ringing = np.convolve(
        np.diff(time * 107 // 12_000, prepend=0), np.exp(-time[:60] / 8) * np.sin(1.7 * time[:60])
    )
    model = streamdet.fit(noise(0, 100_000, 1), window=4096, rate=12_000)
    findings = raised(model, noise(1, 20_000, 1)[:, 0] + 8 * ringing[:20_000])[0].findings
    assert [each.frequency for each in findings if each.kind == "impacts"] == pytest.approx([107], rel=0.02)
    assert "impacts" not in {each.kind for each in raised(model, 2 * noise(2, 20_000, 1))[0].findings}


def test_a_channel_that_disagrees_with_the_others_is_named():
    def plant(seed, leak):
        speed = 50 + 8 * autoregressive(np.random.default_rng(seed), 3000, 0.7, 1)[:, 0]
        return np.column_stack([speed, 2 * speed * (1 - leak)]) + 0.3 * noise(seed + 1, 3000, 2)

    model = streamdet.fit(plant(0, 0), window=10, channels=["speed", "flow"])
    (flow,) = (each for each in raised(model, plant(2, 0.12))[0].findings[:2] if each.channel == "flow")
    leak = 1 - flow.value / flow.normal
    assert leak == pytest.approx(0.12, abs=0.01)
    assert flow.text == f"flow is {leak:.0%} below what the other channels imply"


def test_spectra_show_a_stretch_beside_normal(model):
    found = spectra(model, pump(1, 1000, 3))
    line = np.argmin(abs(found.frequencies - 24))
    assert found.observed[:, line] == pytest.approx([1, 3, 1], rel=0.15)
    assert found.normal[:, line] == pytest.approx([1, 1, 1], rel=0.15)
    assert spectra(model, pump(1, 50)) is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [1.0, 1e300])
def test_a_constant_channel_that_moves_is_named_with_its_level(value):
    model = streamdet.fit(noise(0, 3000) * [1, 1, 0])
    first = raised(model, noise(1, 500) * [1, 1, 0] + [0, 0, value])[0].findings[0]
    assert (first.channel, first.value, first.normal) == ("2", pytest.approx(min(value, 1e60)), 0)
