"""`refit`: what a lesson ends, and what it must not hide. All signals are simulated."""

import functools
from pathlib import Path

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import process, variable_machine
from streamdet.client.simulation import pump
from streamdet.fitting import constants
from streamdet.fitting.describing import Columns, describe
from streamdet.fitting.teaching.judging import Judge
from streamdet.fitting.teaching.reporting import Sensitivity
from tests.common import alarms, noise, share, statistics
from tests.stored.models import MACHINES


def machine(seed, windows, speed=1.0, imbalance=1.0):
    return variable_machine(np.random.default_rng(seed), np.full(100 * windows, 0.8 * speed), imbalance)


def plant(seed, windows, setpoint=0.0):
    return process(np.random.default_rng(seed), np.full(100 * windows, setpoint))


@functools.cache
def machine_model():
    return streamdet.fit(machine(0, 200), window=100, rate=100)


def labels(model, samples):
    return {(each.decision, each.label) for each in model.detector().push(samples)}


@pytest.mark.parametrize("windows", [1, 3, 20, 300])
@pytest.mark.parametrize("speed", [0.7, 1.05, 1.1, 1.3])
def test_one_lesson_ends_the_false_alarms_and_hides_no_imbalance(speed, windows):
    taught = streamdet.refit(machine_model(), normal={"other speed": machine(1, windows, speed)})
    assert share(machine_model(), machine(2, 100, speed)) > 0.9
    assert alarms(taught.detector(), machine(2, 100, speed)) == []
    if windows > 1:  # One window shows too little scatter to promise a rate.
        assert share(taught, machine(2, 100, speed)) <= 0.025
    assert share(taught, machine(3, 100)) == 0
    assert min(share(taught, machine(4, 100, each, 1.5)) for each in (1.0, speed)) >= 0.95


@pytest.mark.parametrize(("ramp", "hold"), [(0, 3), (0, 6), (2, 1), (2, 3), (5, 2), (5, 20)])
def test_the_changes_of_speed_in_a_lesson_do_not_widen_it(ramp, hold):
    corners = np.cumsum([50, 100 * ramp + 1, 100 * hold, 100 * ramp + 1])
    speeds = np.interp(np.arange(100 * (2 * ramp + hold + 2)), corners, [1, 1.2, 1.2, 1])
    lesson = variable_machine(np.random.default_rng(1), 0.8 * speeds)
    taught = streamdet.refit(machine_model(), normal={"fast": lesson})
    assert share(taught, lesson, "H0") == 1
    assert min(share(taught, machine(2, 100, speed, 1.5)) for speed in (1, 1.2)) >= 0.95


@pytest.mark.parametrize(
    ("window", "last_varies"), [(1, True), (1, False), (6, True), (20, False), (64, True)]
)
def test_what_is_taught_is_normal_and_what_was_normal_stays_so(window, last_varies):
    seed = window + last_varies
    random = np.random.default_rng(seed)
    gains = [1, 1, 1, last_varies]  # A constant channel wakes in the lessons.
    model = streamdet.fit(plant(seed, 10 + window // 3) * gains, window=window)
    healthy, lessons = plant(seed + 100, 10) * gains, []
    calm = np.equal([each.decision for each in model.detector().push(healthy)], "H0")
    for number in range(4):
        samples = plant(seed + 200 + number, 20)[: window * random.integers(1, 25)]
        lessons.append(samples * random.uniform(0.5, 3, 4) + random.normal(0, 20, 4))
        model = streamdet.refit(model, normal={f"lesson {number}": lessons[-1]})
    assert min(share(model, each, "H0") for each in lessons) == 1
    assert (statistics(model, healthy)[calm] <= model.threshold).all()


@pytest.mark.parametrize(
    ("baseline", "lesson", "setpoint"), [(12, 200, 0.0), (100, 100, 2.0), (100, 30, 20.0)]
)
def test_a_lesson_gives_nearly_the_model_of_a_fresh_fit(baseline, lesson, setpoint):
    before, later = plant(0, baseline), plant(1, lesson, setpoint)
    taught = streamdet.refit(streamdet.fit(before, window=100), normal={"later": later})
    fresh = streamdet.fit([before, later], window=100)
    for level in (0.0, setpoint):
        assert share(taught, plant(2, 100, level)) <= share(fresh, plant(2, 100, level)) + 0.02
    # With the least change that each catches, in the way of running that the lesson showed.
    ours, theirs = taught.report["lessons"][0]["sensitivity"], fresh.report["sensitivity"][0]
    assert ours["amplitude"] == pytest.approx(theirs["amplitude"], abs=0.15)
    assert all(rise < 2 * theirs["level"][channel] for channel, rise in ours["level"].items())


def test_long_lessons_sharpen_a_short_baseline():
    short = streamdet.fit(pump(800, 0), window=100)
    taught = streamdet.refit(short, normal={"more": pump(30_000, 1)})
    fault = pump(10_000, 2, imbalance=0.45)
    assert share(short, fault) < 0.5 < 0.9 < share(taught, fault)
    assert taught.report["sensitivity"][0]["amplitude"] < short.report["sensitivity"][0]["amplitude"]


def test_a_far_setpoint_leaves_the_old_one_as_sharp_as_it_was():
    model = streamdet.fit(plant(0, 100), window=100)
    taught = streamdet.refit(model, normal={"high": plant(1, 20, 30.0)})
    assert share(taught, plant(2, 50, 30.0)) <= 0.02
    assert share(taught, plant(3, 50, 2.0)) == share(model, plant(3, 50, 2.0)) == 1


@pytest.mark.parametrize("way", [{"speed": 1.15}, {"speed": 1.6, "rattle": 1}])
def test_another_way_of_running_leaves_the_levels_of_the_baseline_alone(way):
    model = streamdet.fit(pump(6000, 0), window=100, rate=100)
    taught = streamdet.refit(model, normal={"fast": pump(2000, 1, **way)})
    assert taught.report["sensitivity"] == model.report["sensitivity"]


def test_a_name_that_the_model_has_adds_to_it():
    model = machine_model()
    for seed, speed in enumerate((1.2, 1.4)):
        lessons = {"fast": machine(seed, 5, speed)}, {"unbalanced": machine(seed, 1, speed, 3)}
        model = streamdet.refit(model, *lessons)
    for speed in (1.2, 1.4):
        assert labels(model, machine(5, 10, speed)) == {("H0", "fast")}
        assert labels(model, machine(6, 10, speed, 3)) == {("H1", "unbalanced")}
    assert labels(model, machine(7, 10)) == {("H0", None)}
    assert labels(model, machine(8, 10, 0.5)) == {("H1", "unknown")}
    found = [(each["name"], each["lessons"], each["windows"]) for each in model.report["lessons"]]
    assert found == [("fast", 2, 10), ("unbalanced", 2, 2)]
    with pytest.raises(streamdet.InputError, match="already has a fault called 'unbalanced'"):
        streamdet.refit(model, normal={"unbalanced": machine(9, 5)})


def test_less_than_a_window_is_refused():
    with pytest.raises(streamdet.FitError, match=r"no whole window.*100 samples \(1 s\)"):
        streamdet.refit(machine_model(), normal={"brief": machine(1, 1)[:99]})


def test_findings_compare_with_the_taught_speed():
    taught = streamdet.refit(machine_model(), normal={"fast": machine(1, 20, 1.3)})
    first = alarms(taught.detector(), machine(2, 10, 1.3, 2.0))[0].findings[0]
    assert first.kind == "tone"
    assert first.value / first.normal == pytest.approx(2, rel=0.25)


def test_a_short_lesson_switches_no_sensor_check_off():
    model = streamdet.fit(noise(0, 5000).round(1), window=20)
    taught = streamdet.refit(model, normal={"warm": (noise(1, 20) + 3).round(1)[np.arange(20) // 2]})
    stuck = noise(2, 400).round(1)
    stuck[:, 1] = 0.3
    assert [each.kind for each in alarms(taught.detector(), stuck)] == ["sensor"]


def test_a_lesson_that_holds_healthy_windows_keeps_a_two_class_test():
    model = streamdet.fit(noise(0, 4000), 1.25 * noise(1, 4000), window=100)
    taught = streamdet.refit(model, normal={"loud": np.r_[noise(2, 2000), 6 * noise(3, 1000)]})
    assert share(taught, 6 * noise(4, 5000)) <= 0.02
    assert share(taught, 1.25 * noise(5, 10_000)) >= 0.85


def test_the_size_is_bounded_and_the_latest_lesson_counts(monkeypatch):
    monkeypatch.setattr(constants, "MOST_WINDOWS", 80)
    monkeypatch.setattr(constants, "MOST_TAUGHT_BALLS", 16)
    random, model, sizes = np.random.default_rng(0), streamdet.fit(noise(0, 20_000), window=8), []
    for number in range(100, 200):
        lesson = noise(number, 40) + random.normal(0, 300, 3)
        model = streamdet.refit(model, normal={f"lesson {number}": lesson})
        sizes.append(len(model.to_bytes()))
        assert share(model, lesson, "H0") == 1
    assert max(sizes) < 1.05 * sizes[60]
    assert len(model.contents.spec.regimes[-1].centres) == 16
    assert share(model, noise(1, 8000)) <= 0.01


@pytest.mark.parametrize("name", MACHINES)
def test_a_model_of_release_0_2_learns_from_one_window(name):
    model = streamdet.load(Path(__file__).parents[1] / "stored" / "0.2.0" / "models" / f"{name}.sdm")
    lesson = 12 * noise(1, model.window) + 40
    assert share(model, lesson) == 1
    assert labels(streamdet.refit(model, normal={"odd": lesson}), lesson) == {("H0", "odd")}


def test_summaries_are_judged_as_a_detector_judges_samples():
    model = streamdet.refit(machine_model(), normal={"fast": machine(1, 20, 1.2)})
    spec, samples = model.contents.spec, np.r_[machine(2, 20, 1.2, 1.3), machine(3, 20, 1.1)]
    columns = Columns(spec.frames, 100)
    windows = describe(samples, 100 * np.arange(40), columns, 100)
    assert Judge(spec, columns)(windows.means, windows.spreads) == pytest.approx(
        statistics(model, samples), 0.02
    )


@pytest.mark.parametrize("samples", [machine(0, 200), plant(0, 200)], ids=["machine", "plant"])
def test_what_summaries_say_is_caught_is_what_samples_say(samples):
    model = streamdet.fit(samples, window=100)
    columns = Columns(model.contents.spec.frames, 100)
    found = Sensitivity(model.contents.spec, columns)(describe(samples, 100 * np.arange(200), columns, 100))
    (measured,) = model.report["sensitivity"]
    assert found["amplitude"] == pytest.approx(measured["amplitude"], abs=0.1)
    assert found["level"] == pytest.approx(measured["level"], rel=0.3)
