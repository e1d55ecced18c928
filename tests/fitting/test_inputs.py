"""Channels that drive the machine, on simulated plant."""

import functools
import re

import msgspec
import numpy as np
import pytest

import streamdet
from benchmarks.inputs import turbine
from benchmarks.simulated import CHILLER, autoregressive, duty_cycle, variable_machine
from streamdet.engine.response import Sheet
from streamdet.engine.step import ADVANCE
from streamdet.errors import FitError, InputError, StorageError
from streamdet.model import Model
from streamdet.report import wording
from tests.chillers import INPUTS, SUMMER, WINTER, fit, of_winter, of_year, running
from tests.common import DATA, alarms, noise, real_data, said, share, statistics


def power_times(samples, factor):
    return samples * [1, 1, factor]


def raised(model, samples):
    return [each for each in alarms(model.detector(), samples) if each.state == "raised"]


def test_a_small_loss_is_caught_through_a_year_of_weather():
    assert (of_year().inputs, of_year().calendar) == (CHILLER[:2], None)
    assert share(of_year(), running(1), "H0") >= 0.98
    assert share(of_year(), running(2, loss=0.05)) >= 0.85
    assert share(streamdet.fit(running(0), window=12), running(2, loss=0.05)) < 0.1


@real_data
def test_a_real_turbine_that_loses_a_fifth_of_its_power_is_caught():
    flagged, caught = turbine(DATA, inputs=["wind"])
    assert flagged <= 0.08
    assert caught >= 0.85


def test_the_finding_says_what_was_expected():
    samples = running(1)[4000:4120]
    (alarm,) = raised(of_year(), power_times(samples, 0.88))
    finding, window = alarm.findings[0], samples[alarm.end - 12 : alarm.end, 2]
    assert (alarm.channels, finding.channel, finding.kind) == (CHILLER[2:], CHILLER[2], "expected")
    assert finding.value == pytest.approx(0.88 * window.mean())
    assert finding.normal == pytest.approx(window.mean(), rel=0.02)
    assert re.fullmatch(
        r"power is 1\d% below what this load and outdoor give \(\S+ against \S+ kW\)", finding.text
    )


def test_health_grows_with_the_loss():
    samples = running(1)[4500:4560]
    healths = [of_year().detector().push(power_times(samples, k))[-1].health for k in (1, 1.1, 1.9, 3)]
    assert healths[0] <= 1 < healths[1] < 1.7 < healths[2] < 3 < healths[3]


def curve(random, inputs):
    """A machine whose output saturates, with noise."""
    return np.column_stack([inputs, 100 * np.tanh(inputs / 8) ** 3 + random.normal(size=len(inputs))])


def windy(seed, count=20_000):
    random = np.random.default_rng(seed)
    return curve(random, abs(8 + 4 * autoregressive(random, count, 0.95, 1)[:, 0]))


@functools.cache
def of_wind():
    return streamdet.fit(windy(0), window=36, inputs=[0])


@pytest.mark.parametrize(
    "inputs",
    [
        np.full(3600, 7.0),
        np.tile([3.0, 14.0], 1800),
        np.linspace(1, 16, 3600),
        8 + 6 * np.sin(np.arange(3600)),
    ],
    ids=["steady", "jumping", "ramp", "swinging"],
)
def test_however_an_input_moves_within_its_range_it_is_no_fault(inputs):
    random = np.random.default_rng(1)
    assert share(of_wind(), curve(random, inputs + 0.01 * random.normal(size=3600)), "H0") >= 0.97


@pytest.mark.parametrize("part", [0.05, 0.25])
def test_stops_and_curtailment_in_the_baseline_are_left_out(part):
    samples, random = running(0), np.random.default_rng(5)
    for start in random.integers(len(samples), size=int(part * len(samples) / 30)):
        samples[start : start + random.integers(5, 55), 2] *= random.choice([0, 0.6])
    model = fit(samples)
    assert share(model, running(1), "H0") >= 0.98
    assert share(model, running(2, loss=0.05)) >= 0.85
    departed = sum(
        each["end"] - each["start"] for each in model.report["left_out"] if each["reason"] == "departure"
    )
    assert departed == pytest.approx((samples != running(0)).any(axis=1).sum(), rel=0.3)
    assert said(model, power_times(running(1)[:48], 0)) == ["H1"] * 4


@pytest.mark.parametrize(("value", "reason"), [(20.0, "frozen"), (np.nan, "missing")])
def test_the_sensor_of_an_input_is_checked_and_is_never_taken_for_the_machine(value, reason):
    samples = running(1)[3000:3120]
    samples[:, 1] = value
    decisions = of_year().detector().push(samples)
    assert {(each.decision, each.reason) for each in decisions} == {("invalid", reason)}
    (alarm,) = raised(of_year(), samples)
    assert (alarm.kind, alarm.channels, alarm.severity) == ("sensor", CHILLER[1:2], "warning")


@pytest.mark.parametrize("wild", [1e9, -1e300, np.inf, np.nan])
@pytest.mark.parametrize("channel", range(3))
def test_one_wild_reading_is_never_h0_and_leaves_no_trace(channel, wild):
    clean, samples = running(1)[3000:3036], running(1)[3000:3036]
    samples[15, channel] = wild
    first, middle, last = of_year().detector().push(samples)
    assert [first.statistic, last.statistic] == statistics(of_year(), clean)[::2].tolist()
    assert (middle.decision == "H0") == (not np.isfinite(wild))  # One missing value in twelve is bearable.


def test_a_summer_is_unfamiliar_to_a_winter_with_one_notice():
    decisions = of_winter().detector().push(running(1)[SUMMER])
    assert {(each.decision, each.reason) for each in decisions} == {("H0", None), ("invalid", "unfamiliar")}
    assert np.mean([each.decision == "invalid" for each in decisions]) > 0.5
    (notice,) = raised(of_winter(), running(1)[SUMMER])
    assert (notice.kind, notice.severity, notice.reason) == ("sensor", "notice", "unfamiliar")
    finding, place = notice.findings[0], CHILLER.index(notice.channels[0])
    recorded = running(0)[WINTER, place]
    assert (finding.kind, finding.normal) == ("range", recorded.max())
    assert f"beyond its recorded range of {recorded.min():.3g} to {recorded.max():.3g}" in wording.cause(
        notice
    )


@pytest.mark.parametrize("factor", [0.01, 2, 10])
def test_a_gross_fault_is_h1_where_the_inputs_are_unfamiliar(factor):
    detector = of_winter().detector()
    decisions = detector.push(power_times(running(1)[SUMMER], factor))
    assert np.mean([each.decision == "H1" for each in decisions]) >= 0.95
    assert detector.alarm.kind == "change"


def test_the_tolerance_widens_step_by_step_beyond_the_range():
    random = np.random.default_rng(0)
    loads = random.uniform(10, 20, 6000)
    model = streamdet.fit(
        np.column_stack([loads, 5 * loads + 0.1 * random.normal(size=6000)]), window=20, inputs=[0]
    )

    def verdict(load, error):
        loads = load + 0.05 * random.normal(size=20)
        return said(model, np.column_stack([loads, 5 * loads + error + 0.1 * random.normal(size=20)]))[0]

    assert [verdict(15, error) for error in (0, 2)] == ["H0", "H1"]
    assert [verdict(20.5, error) for error in (0, 2, 20)] == ["H0", "H0", "H1"]
    assert [verdict(24, error) for error in (0, 20, 150)] == ["invalid", "invalid", "H1"]


def test_a_broken_sensor_takes_the_place_of_the_notice():
    samples = running(1)[SUMMER][600:900]
    samples[120:180, 2] = np.nan
    story = [(each.state, each.reason) for each in alarms(of_winter().detector(), samples)]
    expected = "raised unfamiliar, cleared replaced, raised missing, cleared missing, raised unfamiliar"
    assert ", ".join(map(" ".join, story)) == expected


@pytest.mark.parametrize("options", [{}, {"features": "raw"}], ids=["default", "raw"])
def test_a_lesson_takes_the_new_range_in(options):
    model = streamdet.refit(of_winter(**options), normal={"summer": running(1)[SUMMER]})
    assert share(model, running(2)[SUMMER], "H0") >= 0.9
    assert share(model, power_times(running(3)[SUMMER], 1.1)) >= 0.85
    assert share(model, running(2)[WINTER], "H0") >= 0.95
    assert model.summary_kind == of_winter(**options).summary_kind


def test_one_window_takes_its_own_conditions_in_and_no_others():
    summer = running(1)[SUMMER]
    starts = 12 * np.argsort(summer[:, 1].reshape(-1, 12).mean(axis=1))
    warm, hot = (summer[start : start + 12] for start in starts[[-60, -1]])
    assert said(of_winter(), warm) == ["invalid"]
    model = streamdet.refit(of_winter(), normal={"warm": warm})
    assert said(model, warm) + said(model, np.add(hot, [150, 8, 60])) == ["H0", "invalid"]


def test_a_lesson_within_the_range_does_not_hide_a_larger_loss():
    model = streamdet.refit(of_year(), normal={"fouled": running(1, loss=0.1)[3000:5000]})
    assert share(model, running(2, loss=0.1)[3000:5000], "H0") >= 0.9
    assert share(model, running(2, loss=0.3)[3000:5000]) >= 0.9
    assert share(model, running(2), "H0") >= 0.98


def test_vibration_is_judged_against_its_speed():
    random = np.random.default_rng(0)
    baseline = variable_machine(random, duty_cycle(random, 200_000, 100), rpm=True)
    model = streamdet.fit(baseline, window=256, channels=["x", "y", "z", "rpm"], inputs=["rpm"], rate=100)
    speeds = duty_cycle(random, 60_000, 100)
    assert share(model, variable_machine(random, speeds, rpm=True), "H0") >= 0.98
    assert share(model, variable_machine(random, speeds[speeds > 0.5], 1.5, rpm=True)) >= 0.9
    # Either is normal by itself, as when a belt slips.
    slow, fast = (variable_machine(random, np.full(5120, speed), rpm=True) for speed in (0.75, 1.1))
    assert share(model, np.column_stack([slow[:, :3], fast[:, 3]])) == 1
    (alarm, *_) = raised(model, variable_machine(random, np.full(5120, 0.9), 3, rpm=True))
    variation = next(each for each in alarm.findings if (each.channel, each.kind) == ("x", "variation"))
    assert variation.normal == pytest.approx(
        variable_machine(random, np.full(999, 0.9))[:, 0].std(), rel=0.15
    )
    assert alarm.severity != "notice"


def test_a_channel_that_the_inputs_do_not_explain_is_judged_by_itself_and_fit_says_so():
    def with_others(seed):
        return np.column_stack([running(seed), 40 + noise(seed + 10, 364 * 24, 1), np.full(364 * 24, 0.1)])

    model = fit(with_others(0), channels=[*CHILLER, "oil", "spare"])
    assert "does not show that the inputs explain 'oil', 'spare'" in model.report["notes"][-1]
    assert share(model, with_others(1).astype(np.float32), "H0") >= 0.98
    (alarm, *_) = raised(model, np.add(with_others(1)[:240], [0, 0, 0, 5, 0]))
    assert (alarm.findings[0].channel, alarm.findings[0].normal) == ("oil", pytest.approx(40, abs=1))


def test_units_do_not_matter():
    units = np.array([1e-6, 1e5, 1e3])
    samples = np.concatenate([running(1), running(2, loss=0.04)])
    assert said(fit(running(0) * units), samples * units) == said(of_year(), samples)


@pytest.mark.parametrize("hop", [12, 5, 1, 30])
def test_pushes_restarts_and_the_compiler_change_nothing(hop, monkeypatch):
    model, random = of_winter(hop=hop), np.random.default_rng(hop)
    samples = running(1)[2900:3500] * np.where(np.arange(600)[:, None] > 450, [1, 1, 3], 1)
    samples[random.integers(600, size=5), random.integers(3, size=5)] = np.nan
    whole, detector, pieces = model.detector().push(samples), model.detector(), []
    for piece in np.split(samples, np.sort(random.integers(600, size=40))):
        pieces += detector.push(piece)
        detector = model.detector(detector.snapshot()) if random.random() < 0.5 else detector
    assert {each.decision for each in whole} == {"H0", "H1", "invalid"}
    assert msgspec.json.encode(pieces) == msgspec.json.encode(whole)
    monkeypatch.setattr(ADVANCE, "call", ADVANCE.uncompiled)
    expected = [each.statistic for each in whole]
    assert statistics(model, samples) == pytest.approx(expected, rel=1e-4, abs=1e-4, nan_ok=True)


def test_named_modes_and_faults_work_on_the_residuals():
    faults = {"fouling": running(1, loss=0.15), "sensor low": power_times(running(2), 0.8)}
    modes = {"first": running(0)[:4000], "second": running(0)[4000:]}
    for model in (fit(modes, fault=faults), fit(running(0), fault={"fouling": faults["fouling"]})):
        assert share(model, running(3), "H0") >= 0.98
        labels = [each.label for each in model.detector().push(running(4, loss=0.15))]
        assert labels.count("fouling") >= 0.8 * len(labels)


def test_fit_suggests_inputs_where_they_would_help_and_only_there():
    (note,) = [each for each in fit(running(0), inputs=None).report["notes"] if "--inputs" in each]
    assert sorted(re.search(r"--inputs (\S+),", note)[1].split(",")) == INPUTS
    assert "--inputs b," in streamdet.fit(windy(0)[:, ::-1], channels="ab", window=12).report["notes"][-1]
    for model in (of_year(), streamdet.fit(noise(0, 9000), window=12, channels=["speed", "x", "y"])):
        assert not [each for each in model.report["notes"] if "--inputs" in each]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inputs": ["wind"]}, "'wind' is not among the channels 'load"),
        ({"inputs": ["load"], "channels": None}, "which have no names"),
        ({"inputs": [*INPUTS, "power"]}, "every channel is an input"),
        ({"threshold": "bound"}, 'need threshold="calibrated"'),
    ],
)
def test_wrong_inputs_are_refused_with_the_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        fit(running(0), **options)


def test_a_baseline_with_too_few_complete_samples_is_refused():
    samples = running(0)
    samples[::2, 0] = samples[1::2, 2] = np.nan
    with pytest.raises(FitError, match="only 0 samples with a value for every channel"):
        fit(samples)


@pytest.mark.parametrize("column", [0, 2, 3])
def test_a_tree_that_points_outside_itself_is_refused_on_loading(column):
    model = Model.from_bytes(of_year().to_bytes())
    tree = model.contents.spec.response.trees[0]
    msgspec.structs.force_setattr(tree, "forks", tree.forks + 1000 * (np.arange(4) == column))
    with pytest.raises(StorageError, match="forks"):
        Model.from_bytes(model.to_bytes())


def test_the_expectation_follows_a_curve():
    response = of_wind().contents.spec.response
    inputs = np.linspace(1, 16, 200)
    level, scatter, doubt = Sheet.of(response, np.array([inputs, inputs])).expected(1)
    assert level == pytest.approx(100 * np.tanh(inputs / 8) ** 3, abs=0.6)
    assert scatter == pytest.approx(1.2, abs=0.4)
    assert np.median(doubt) == 0


def test_progress_goes_forwards():
    shares = []
    fit(running(0)[:500], progress=lambda step, share: shares.append(share))
    assert shares == sorted(shares)
