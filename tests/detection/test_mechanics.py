"""Orders, parts and velocities. The rotor is simulated."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import RACES, rotor
from streamdet.detection.findings.velocity import velocities
from streamdet.engine.spec import Acceleration
from streamdet.streams.stream import Stream
from streamdet.wire.codec import Message
from tests.common import DATA, alarms, noise, real_data

RATE = 5120
CHANNELS = ["housing (m/s²)", "rpm"]
SPEEDS = (700, 1100, 1850, 2300)


def running(seed, rpm, seconds=8, **faults):
    return rotor(np.random.default_rng(seed), np.full(int(seconds * RATE), float(rpm)), RATE, **faults)


def found(model, samples):
    return next(each for each in alarms(model.detector(), samples) if each.kind == "change").findings


@pytest.fixture(scope="module")
def stepped():
    """It has never run at 1,850 rpm."""
    rpm = np.repeat(np.tile([700.0, 1100, 1500, 2300], 4), 12 * RATE)
    baseline = rotor(np.random.default_rng(0), rpm, RATE)
    return streamdet.fit(baseline, rate=RATE, channels=CHANNELS, speed="rpm", parts=RACES)


@pytest.mark.parametrize("rpm", SPEEDS)
@pytest.mark.parametrize("part", RACES)
def test_impacts_name_their_part_at_any_speed(stepped, rpm, part):
    first, *others = found(stepped, running(1, rpm, defect=RACES[part]))
    assert (first.kind, first.part) == ("impacts", part)
    assert first.order == pytest.approx(RACES[part], rel=0.01)
    assert first.frequency == pytest.approx(RACES[part] * rpm / 60, rel=0.01)
    assert f"times the shaft's speed ({first.frequency:.3g} Hz), which fits the {part}" in first.text
    assert not any("imbalance" in each.text or each.part for each in others)


@pytest.mark.parametrize("rpm", SPEEDS)
@pytest.mark.parametrize(("fault", "order"), [("imbalance", 1), ("misalignment", 2)])
def test_the_shafts_own_tones_get_a_hint_and_the_velocity_is_right(stepped, rpm, fault, order):
    findings = found(stepped, running(2, rpm, **{fault: 4}))
    first, last = findings[0], findings[-1]
    assert (first.kind, first.part, round(first.order, 1)) == ("tone", None, order)
    assert f"which often means {fault}" in first.text
    true = rpm / 1000 * (np.hypot(4, 1 / 3) if fault == "imbalance" else np.hypot(1, 4 / 3))
    assert (last.kind, last.channel) == ("velocity", CHANNELS[0])
    assert last.value == pytest.approx(true, rel=0.05)
    assert last.normal == pytest.approx(2.3 * np.hypot(1, 1 / 3), rel=0.05)


@pytest.mark.parametrize(("speed", "name", "factor"), [(300, "", 1), ("shaft", "shaft (Hz)", 1 / 60)])
def test_a_slow_shaft_gets_a_window_of_enough_turns(speed, name, factor):
    def recorded(*arguments, **faults):
        return (running(*arguments, **faults) * [1, factor])[:, : 1 + bool(name)]

    channels = ["housing", name][: 1 + bool(name)]
    model = streamdet.fit(recorded(0, 300, 60), rate=RATE, channels=channels, speed=speed, parts=RACES)
    assert model.window >= 8 * RATE / 5
    assert found(model, recorded(1, 300, defect=5.415))[0].part == "inner race"


def test_an_order_that_fits_no_part_names_none_and_a_lesson_keeps_the_parts():
    model = streamdet.fit(running(0, 1500, 20)[:, :1], rate=RATE, speed=1500, parts=RACES)
    model = streamdet.refit(model, normal={"rough": running(1, 1500, imbalance=1.5)[:, :1]})
    model = streamdet.Model.from_bytes(model.to_bytes())
    first = found(model, running(2, 1500, defect=4.4)[:, :1])[0]
    assert (first.part, round(first.order, 1)) == (None, 4.4)
    assert found(model, running(2, 1500, defect=3.55)[:, :1])[0].part == "outer race"


@pytest.mark.parametrize("seed", range(8))
def test_the_velocity_is_that_of_the_tones_within_the_band(seed):
    random = np.random.default_rng(seed)
    rate = random.choice([400, 3200, 25_600])
    frequencies = np.array([3, random.uniform(14, 60), random.uniform(80, 180), 1500])[: 3 + (rate > 3000)]
    speeds, times = random.uniform(1, 5, len(frequencies)), np.arange(rate // 2)[:, None] / rate
    tones = np.sqrt(2) * speeds * 2 * np.pi * frequencies * np.sin(2 * np.pi * frequencies * times + seed)
    in_g = 1 + tones.sum(axis=1, keepdims=True) / 9806.65
    (value,) = velocities(in_g, [Acceleration(0, 9806.65, 0.0)], rate)
    assert value == pytest.approx(np.hypot(*speeds[1:3]), rel=0.02)


@pytest.mark.parametrize(
    ("name", "unit", "size"),
    [
        ("x (g)", None, 9806.65),
        ("X [M/S^2]", None, 1000),
        ("acc_x_mg", None, 9.80665),
        ("x", "in/s²", 25.4),
        ("x (bar)", "g", None),
        ("fill weight (g)", None, None),
        ("x", None, None),
    ],
)
def test_only_a_channel_of_acceleration_has_a_velocity(name, unit, size):
    model = streamdet.fit(noise(0, 4000, 1), window=200, rate=1000, channels=[name], acceleration=unit)
    assert [each.unit for each in model.contents.spec.accelerations] == [size] * bool(size)
    assert ("velocity" in {each.kind for each in found(model, 3 * noise(1, 1000, 1))}) == bool(size)
    assert (Stream("pump", model).meter is None) == (size is None)


def test_a_stream_measures_slow_tones_with_a_short_window_and_not_from_a_stuck_sensor():
    def both(seed):
        return np.column_stack([running(seed, 900, 3)[:, 0], running(seed + 9, 1800, 3)[:, 0]])

    stream = Stream("pump", streamdet.fit(both(0), window=128, rate=RATE, channels=["x (m/s2)", "y (m/s2)"]))

    def measured(samples):
        for part in np.split(samples, 60):
            stream.receive(Message("pump", part), 0.0)
        return stream.meter.latest

    true = np.hypot(1, 1 / 3)
    assert measured(both(1)) == pytest.approx({"x (m/s2)": 0.9 * true, "y (m/s2)": 1.8 * true}, rel=0.05)
    assert measured(both(2) * [0, 1]) == pytest.approx({"y (m/s2)": 1.8 * true}, rel=0.05)
    assert len(measured(both(3))) == 2


def test_a_healthy_stream_has_the_velocity_of_its_baseline_despite_a_strong_tone_below_the_band():
    def swaying(seconds):
        turn = 2 * np.pi * np.arange(100 * seconds) / 100
        return np.sin(8 * turn) + 0.2 * np.sin(25 * turn) + 0.01 * noise(seconds, 100 * seconds)[:, 0]

    model = streamdet.fit(swaying(60), window=200, rate=100, channels=["x (m/s2)"])
    stream = Stream("pump", model)
    stream.receive(Message("pump", swaying(2)[:, None]), 0.0)
    true = 1000 * 0.2 / (2 * np.pi * 25) / np.sqrt(2)
    assert stream.meter.latest == pytest.approx({"x (m/s2)": true}, rel=0.05)
    assert model.contents.spec.accelerations[0].velocity == pytest.approx(true, rel=0.05)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"parts": RACES}, "give speed"),
        ({"speed": 1500, "rate": None}, "give rate"),
        ({"speed": -3}, "above 0"),
        ({"speed": "tacho"}, "'tacho' is not among the channels"),
        ({"speed": "drive"}, "is in %, and must be in rpm"),
        ({"speed": 1500, "parts": {"cage": "slow"}}, "the order of 'cage'"),
        ({"speed": 1500, "parts": [3.5]}, "must name each"),
        ({"acceleration": "mm/s"}, "a unit such as g"),
        ({"acceleration": "g", "rate": 10}, "over 20 samples a second"),
    ],
)
def test_a_wrong_option_names_its_cause(options, cause):
    with pytest.raises(streamdet.InputError, match=cause):
        streamdet.fit(noise(0, 2000, 2), channels=["x", "drive (%)"], **{"rate": 1000} | options)


@real_data
@pytest.mark.parametrize("name", ["or_7", "or_21", "ir_7", "ir_21"])
def test_a_real_bearings_race_comes_first(name):
    normal, faulty = (np.load(DATA / "bearing" / f"1797_{each}.npz")["x"] for each in ("normal_12k", name))
    model = streamdet.fit(normal, rate=12_000, speed=1797, parts=RACES)
    assert found(model, faulty[:, :2])[0].part == ("outer race" if name.startswith("or") else "inner race")
