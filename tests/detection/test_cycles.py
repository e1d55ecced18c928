"""One decision for each cycle, through the library, on simulated machines."""

import functools
import re

import numpy as np
import pandas as pd
import pytest

import streamdet
from benchmarks import cycles as benchmark
from benchmarks.cyclic_machines import PRESS, RATE, STROKE_FAULTS, press, stroke
from benchmarks.simulated import process, variable_machine
from streamdet import FitError, InputError
from streamdet.engine.cycles import Cutter, profile_of
from streamdet.engine.spec import Trigger
from streamdet.features.cycle import HIGH, LOW, MEAN, SEGMENTS

rng = np.random.default_rng


def strokes(seed, count, **fault):
    random = rng(seed)
    return [stroke(random, number % 3, **fault) for number in range(count)]


@functools.cache
def fitted(has_trigger=False):
    baseline = strokes(0, 300)
    options = {"window": "cycle", "rate": RATE, "channels": PRESS}
    if has_trigger:
        return streamdet.fit(press(rng(0), baseline), trigger="ram > 2", **options)
    return streamdet.fit(baseline, **options)


def judged(model, cycles):
    detector = model.detector()
    if model.takes_whole_cycles:
        return [detector.push_cycle(each) for each in cycles]
    return detector.push(press(rng(1), cycles))


def share(decisions, word):
    return np.mean([each.decision == word for each in decisions])


@pytest.mark.parametrize("seed", range(8))
def test_a_profile_is_that_of_the_samples_spread_over_equal_segments(seed):
    random = rng(seed)
    cycle = random.normal(size=(random.integers(1, 90), 2))
    segments = np.repeat(cycle, SEGMENTS, axis=0).reshape(SEGMENTS, -1, 2)
    profile = profile_of(cycle)
    for row, expected in ((LOW, segments.min(1)), (MEAN, segments.mean(1)), (HIGH, segments.max(1))):
        np.testing.assert_allclose(profile[row::3, :2], expected, atol=1e-12)
    assert set(profile[:, 2]) == {len(cycle)}


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        ("..###...####...", [(2, 3), (8, 4)]),
        ("..##.##...", [(2, 5)]),  # a brief return
        ("..#...###...", [(6, 3)]),  # noise
        ("###...###...", [(6, 3)]),  # a start that was not seen
        ("..#?##...", [(2, 4)]),
        ("." + "#" * 25 + "...###...", [(1, 10), (11, 10), (29, 3)]),
        ("." + "?" * 12, [(2, 10)]),  # no reading is not idle time
    ],
)
def test_where_a_trigger_cuts(signal, expected):
    samples = np.array([[{".": 0, "#": 1, "?": np.nan}[each]] for each in signal], float)
    for sign in (1, -1):
        cutter = Cutter(Trigger(0, sign / 2, sign, rest=1, least=2), longest=10)
        assert [(start, len(cycle)) for cycle, start, _ in cutter.cycles(sign * samples)] == expected


@pytest.mark.parametrize("seed", range(8))
def test_no_cycle_ends_before_it_is_due(seed):
    random = rng(seed)
    cutter = Cutter(Trigger(0, 0.5, 1, *random.integers([0, 1], 5).tolist()), longest=12)
    for _ in range(200):
        samples = random.choice([0, 1, np.nan], (cutter.due, 1), p=[0.55, 0.35, 0.1])
        assert [end for _, _, end in cutter.cycles(samples)] in ([], [len(samples)])


@pytest.mark.parametrize("name", ["A press", "That press, with a trigger", "A moulding machine"])
def test_faults_are_caught_at_the_rate_of_false_alarms_that_was_asked_for(name):
    false, *caught = benchmark.flagged(0, *benchmark.MACHINES[name])
    assert false <= 0.02
    assert min(caught) >= 0.95


@pytest.mark.parametrize(
    "further",
    [
        lambda x, random: random.normal(size=(len(x), 16)),
        lambda x, random: x[:, 0] > 20,
        lambda x, random: np.full(len(x), 7.0),
    ],
    ids=["noise", "a switch", "a constant"],
)
def test_further_channels_neither_split_a_product_nor_raise_false_alarms(further):
    random = rng(2)
    baseline, later = ([np.column_stack([x, further(x, random)]) for x in strokes(s, 300)] for s in (0, 1))
    model = streamdet.fit(baseline, window="cycle")
    assert len(model.report["regimes"]) == 3
    assert len(model.report["left_out"]) <= 1
    assert share(judged(model, later), "H0") >= 0.98


def test_bad_parts_in_the_baseline_are_left_out_and_not_learnt():
    baseline = strokes(0, 300)
    baseline[10::50] = strokes(1, 3, force=0.0) + strokes(2, 3, second=0.0)
    model = streamdet.fit(baseline, window="cycle")
    assert [each["recording"] for each in model.report["left_out"]] == list(range(10, 300, 50))
    assert share(judged(model, strokes(3, 30, second=0.0)), "H1") == 1


@pytest.mark.parametrize("seed", range(5))
def test_neither_the_pieces_nor_restarts_change_a_decision(seed):
    random, model = rng(seed), fitted(True)
    cycles = strokes(seed, 8) + strokes(9, 1, force=1.4) + strokes(9, 1, slower=9) + strokes(seed, 8)
    stream = press(random, cycles)
    detector, found = model.detector(), []
    for piece in np.split(stream, np.sort(random.integers(len(stream), size=60))):
        found += detector.push(piece)
        detector = model.detector(detector.snapshot())
    whole = model.detector().push(stream)
    assert [(d.decision, d.end, d.cycle, d.alarms) for d in found] == [
        (d.decision, d.end, d.cycle, d.alarms) for d in whole
    ]
    assert [d.statistic for d in found] == pytest.approx([d.statistic for d in whole], rel=1e-3)


@pytest.mark.parametrize("has_trigger", [False, True])
@pytest.mark.parametrize(
    ("fault", "kind", "text"),
    [
        ({"force": 1.38}, "curve", r"force \(kN\) is [34]\d% high from \d+ to \d+% of the cycle"),
        ({"second": 0.0}, "curve", r"force \(kN\) is [23]\d% low from 55 to 65% of the cycle"),
        ({"force": 0.0}, "curve", r"force \(kN\) is 100% low"),
        ({"slower": 1.15}, "duration", r"the cycle took [12]\.\d+ s against [12]"),
    ],
)
def test_one_bad_cycle_raises_an_alarm_that_says_where(has_trigger, fault, kind, text):
    decisions = judged(fitted(has_trigger), strokes(4, 3) + strokes(5, 1, **fault) + strokes(6, 5))
    raised, cleared = (alarm for each in decisions for alarm in each.alarms)
    start, stop = decisions[3].cycle
    assert (raised.onset, raised.end) == (start - has_trigger, decisions[3].end)
    assert (raised.findings[0].kind, cleared.end) == (kind, decisions[7].end)
    assert re.match(text, raised.findings[0].text)
    assert stop <= raised.end


def test_a_cycle_that_never_ends_is_h1_again_and_again():
    model, begun = fitted(True), press(rng(0), strokes(0, 1))
    stuck = begun[: begun[:, 1].argmax()]
    stuck = np.vstack([stuck, stuck[-1] + rng(1).normal(0, 0.1, (3 * model.longest, 2))])
    decisions = model.detector().push(stuck)
    assert [each.decision for each in decisions] == ["H1"] * 3
    assert decisions[0].alarms[0].findings[0].text.startswith("the cycle has not ended after 6.")


@pytest.mark.parametrize("has_trigger", [False, True])
@pytest.mark.parametrize(("value", "reason"), [(np.nan, "missing"), (np.inf, "missing"), (37.5, "frozen")])
def test_a_broken_sensor_is_never_h0(has_trigger, value, reason):
    broken = strokes(1, 12)
    for each in broken:
        each[:, 0] = value
    decisions = judged(fitted(has_trigger), broken)
    alarms = [alarm for each in decisions for alarm in each.alarms if alarm.kind == "sensor"]
    assert (len(decisions), share(decisions, "H0")) == (12, 0)
    assert [(alarm.reason, alarm.channels) for alarm in alarms] == [(reason, PRESS[:1])]


def test_a_trigger_with_no_readings_is_not_idle_time():
    samples = press(rng(0), strokes(0, 12)) * [1, np.nan]
    assert {each.decision for each in fitted(True).detector().push(samples)} == {"invalid"}


def test_a_few_missing_values_do_no_harm():
    cycles = [np.where(rng(0).random(x.shape) < 0.01, np.nan, x) for x in strokes(1, 200)]
    assert share(judged(fitted(), cycles), "H0") >= 0.98


@pytest.mark.parametrize("has_trigger", [False, True])
def test_lessons_teach_a_product_and_name_a_fault(has_trigger):
    def recorded(seed, **fault):
        cycles = strokes(seed, 90, **fault)[::3]
        return press(rng(seed), cycles) if has_trigger else cycles

    new = {"force": 1.3, "slower": 1.4}
    model = streamdet.refit(
        fitted(has_trigger), normal={"lids": recorded(1, **new)}, fault={"no coining": recorded(2, second=0)}
    )
    model = streamdet.Model.from_bytes(model.to_bytes())
    assert share(judged(model, strokes(3, 150, **new)[::3]), "H0") >= 0.98
    named = judged(model, strokes(4, 60, second=0)[::3])
    assert np.mean([(d.decision, d.label) == ("H1", "no coining") for d in named]) >= 0.9
    assert share(judged(model, strokes(5, 300)), "H0") >= 0.98
    assert share(judged(model, strokes(6, 60, **STROKE_FAULTS["early contact"])), "H1") >= 0.95


def test_other_units_give_the_same_decisions():
    later = strokes(1, 60) + strokes(2, 30, force=1.06)
    other = streamdet.fit([x * [1e-6, 1e5] + [0, 3e7] for x in strokes(0, 300)], window="cycle")
    found = judged(other, [x * [1e-6, 1e5] + [0, 3e7] for x in later])
    assert [d.decision for d in found] == [d.decision for d in judged(fitted(), later)]


def test_a_frame_is_cut_by_its_column_of_numbers():
    parts = (pd.DataFrame(x, columns=PRESS).assign(shot=n) for n, x in enumerate(strokes(0, 300)))
    model = streamdet.fit(pd.concat(parts, ignore_index=True), window="cycle", rate=RATE)
    assert model.fingerprint == fitted().fingerprint
    later = strokes(1, 2) + strokes(2, 1, force=1.4)
    parts = (pd.DataFrame(x, columns=PRESS).assign(shot=n) for n, x in enumerate(later))
    assert streamdet.detect(model, pd.concat(parts))["decision"].tolist() == ["H0", "H0", "H1"]


def notes_on_cycles(*baseline, **options):
    return [note for note in streamdet.fit(*baseline, **options).report["notes"] if "--window cycle" in note]


def test_fit_notices_cycles_and_its_trigger_finds_them_all():
    stream = press(rng(0), strokes(0, 90))
    [note] = notes_on_cycles(stream, channels=PRESS)
    model = streamdet.fit(stream, channels=PRESS, trigger=note.split("'")[1])
    assert model.report["classes"][0]["cycles"] == 90
    assert notes_on_cycles(strokes(0, 90))


def test_fit_sees_no_cycles_in_other_machines():
    random, count = rng(0), 20_000
    tone = np.sin(np.arange(count) / 20)[:, None] + random.normal(0, 0.1, (count, 1))
    for samples in (tone, process(random, np.zeros(count)), variable_machine(random, np.ones(count))):
        assert not notes_on_cycles(samples)
    assert not notes_on_cycles(list(random.normal(size=(40, 256, 2))))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"window": "cycle"}, FitError, "1 whole cycle, and needs 5"),
        ({"features": "cycle_duration"}, InputError, "not for windows"),
        ({"trigger": "ram>80"}, FitError, "must pass 80"),
        ({"trigger": "rum>2"}, InputError, "rum"),
        ({"trigger": "ram"}, InputError, "a channel and a level"),
        ({"trigger": "ram>2", "window": 100}, InputError, 'must be "cycle"'),
        ({"trigger": "ram>2", "hop": 10}, InputError, "leave out hop"),
    ],
)
def test_what_fit_refuses(options, error, cause):
    with pytest.raises(error, match=cause):
        streamdet.fit(press(rng(0), strokes(0, 20)), channels=PRESS, **options)


def test_what_push_cycle_refuses():
    with pytest.raises(InputError, match='window="cycle"'):
        streamdet.fit(rng(0).normal(size=(999, 2)), window=20).detector().push_cycle(np.zeros((20, 2)))
    for samples, cause in ((np.zeros((0, 2)), "at least one sample"), (np.zeros((9, 3)), "n, 2")):
        with pytest.raises(InputError, match=cause):
            fitted().detector().push_cycle(samples)
