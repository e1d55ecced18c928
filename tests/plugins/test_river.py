import copy
import pickle
import random

import numpy as np
import pytest

pytest.importorskip("river")

from river import anomaly, checks, compose, datasets, drift, naive_bayes
from river.checks import common
from streamdet_plugins.river import MMDAnomaly, MMDDrift

from streamdet.errors import InputError
from tests.chillers import INPUTS, TIMES, WEEK, WINTER, ZONE, frame, in_shifts, of_shifts, running
from tests.detection.test_cycles import fitted, press, rng, strokes
from tests.machine import CHANNELS, healthy, model, save_model, shaking


def features(samples):
    return [dict(zip(CHANNELS, row, strict=True)) for row in samples.tolist()]


def drifts(detector, stream):
    found = []
    for place, x in enumerate(stream, 1):
        detector.update(x)
        found += [place] * detector.drift_detected
    return found


@pytest.mark.parametrize("form", [features, np.ndarray.tolist, lambda samples: samples[:, 1].tolist()])
def test_each_change_is_one_drift(form):
    stream = form(np.concatenate([healthy(2000), shaking(2500), healthy(500, 1)]))
    first, second = drifts(MMDDrift(window=50, warm_up=1500), stream)
    assert 2000 < first <= 2200
    assert 4500 < second <= 4700


def test_from_a_file_it_gives_the_librarys_alarms_and_survives_pickling(tmp_path):
    samples = np.concatenate([healthy(500, 1), shaking(500), healthy(1000, 2), shaking(500, 1)])
    raised = [a.end for d in model().detector().push(samples) for a in d.alarms if a.state == "raised"]
    detector = MMDDrift(model=str(save_model(tmp_path / "m.sdm")))
    assert drifts(detector, features(samples[:550])) == []
    for twin in (pickle.loads(pickle.dumps(detector)), copy.deepcopy(detector)):
        assert [550 + place for place in drifts(twin, features(samples[550:]))] == raised
    assert len(raised) == 2


@pytest.mark.parametrize("clock", ["aware", "naive", "seconds"])
def test_with_a_calendar_work_on_a_weekend_is_a_drift(clock):
    table = frame(np.concatenate([in_shifts(1)[: 6 * WEEK], in_shifts(1, days=6)[6 * WEEK :]]))[: 7 * WEEK]
    times = {"aware": table.index, "naive": table.index.tz_localize(None), "seconds": TIMES}[clock]
    stream = [x | {"time": time} for x, time in zip(table.to_dict("records"), times, strict=False)]
    options = {"inputs": INPUTS, "calendar": ZONE}
    (place,) = drifts(MMDDrift(window=6, warm_up=6 * WEEK, options=options), stream)
    assert table.index[place - 1].day_name() == "Saturday"
    scorer, scores = MMDAnomaly(window=6, warm_up=6 * WEEK, options=options), []
    for x in stream:
        scores.append(scorer.score_one(x))
        scorer.learn_one(x)
    assert np.quantile(scores[6 * WEEK : 6 * WEEK + 5 * 24], 0.95) < 0.5 < scores[place - 1]


def test_a_calendar_refuses_observations_without_times(tmp_path):
    of_shifts().save(tmp_path / "chiller.sdm")
    for options in ({"model": str(tmp_path / "chiller.sdm")}, {"options": {"calendar": ZONE}}):
        with pytest.raises(InputError, match="give each observation a datetime"):
            MMDDrift(**options).update(frame(in_shifts(0)).to_dict("records")[0])


def test_a_new_season_is_no_drift():
    detector = MMDDrift(window=12, warm_up=WINTER.stop, options={"inputs": INPUTS})
    assert drifts(detector, frame(running(0))[: 30 * WEEK].to_dict("records")) == []
    assert detector.decision.reason == "unfamiliar"


def test_a_constant_stream_that_wakes_is_one_drift():
    assert drifts(MMDDrift(window=10, warm_up=100), [0] * 500 + [1] * 500) == [501]


def test_missing_features_are_invalid_and_no_drift():
    detector = MMDDrift(window=50, warm_up=1000)
    assert drifts(detector, features(healthy(1000)) + [{"x": 0.1, "name": "a"}] * 500) == []
    assert detector.decision.decision == "invalid"


def test_a_useless_warm_up_is_announced_and_repeated():
    detector = MMDDrift(window=50, warm_up=1000)
    with pytest.warns(RuntimeWarning, match="no numeric feature"):
        drifts(detector, [{"x": None}] * 1000)
    assert len(drifts(detector, features(np.concatenate([healthy(1200), shaking(300)])))) == 1


def test_a_short_warm_up_is_refused_at_once():
    with pytest.raises(InputError, match="too short"):
        MMDDrift(warm_up=150)


def test_it_makes_a_classifier_retrain():
    noise = random.Random(0)
    detector = MMDDrift(window=50, warm_up=1000)
    classifier = drift.DriftRetrainingClassifier(naive_bayes.GaussianNB(), detector)
    for place in range(2200):
        x = noise.gauss(0, 1)
        classifier.learn_one({"x": x}, (x + noise.gauss(0, 0.5) > 0) == (place < 1600))
    assert classifier.predict_one({"x": 0.5}) is False
    assert classifier.predict_one({"x": -0.5}) is True


def test_scores_in_a_pipeline_agree_with_the_librarys_decisions(tmp_path):
    samples = np.concatenate([healthy(300, 1), shaking(300)])
    scorer = MMDAnomaly(model=str(save_model(tmp_path / "m.sdm")))
    pipeline = compose.Select(*CHANNELS) | anomaly.ThresholdFilter(scorer, 0.5, False)
    scores = []
    for x in features(samples):
        scores.append(pipeline.score_one({**x, "battery": 80}))
        assert pipeline.score_one(x) == scores[-1]
        pipeline.learn_one(x)
    decisions = model().detector().push(samples)
    assert [scores[d.end - 1] > 0.5 for d in decisions] == [d.decision == "H1" for d in decisions]
    assert {d.decision for d in decisions} == {"H0", "H1"}
    assert 0 <= min(scores) < max(scores) <= 1


@pytest.mark.filterwarnings("ignore:streamdet is starting its warm-up again")
def test_the_scorer_passes_rivers_checks(monkeypatch):
    pytest.importorskip("sklearn")

    class Simulated:
        """Stands in for the data set that river would download."""

        def take(self, count):
            samples = np.hstack([np.concatenate([healthy(count - 40, s), shaking(40, s)]) for s in (1, 2)])
            return [
                (dict(zip("abcdef", row, strict=True)), n >= count - 40)
                for n, row in enumerate(samples.tolist())
            ]

    monkeypatch.setattr(datasets, "CreditCard", Simulated)
    checks.check_estimator(MMDAnomaly(window=10, warm_up=200))


@pytest.mark.parametrize(
    "check",
    [
        common.check_repr,
        common.check_str,
        common.check_doc,
        common.check_clone_same_class,
        common.check_clone_is_idempotent,
        common.check_clone_changes_memory_addresses,
        common.check_clone_with_new_params_applies,
        common.check_init_has_default_params_for_tests,
        common.check_init_default_params_are_not_mutable,
        common.check_mutate_can_be_idempotent,
        common.check_pickling_supports_roundtrip,
        common.check_repr_roundtrips_clone,
        common.check_get_params_matches_signature,
    ],
)
def test_the_drift_detector_passes_rivers_checks(check):
    check(MMDDrift())


def test_a_bad_cycle_is_a_drift_and_what_cannot_take_cycles_says_so(tmp_path):
    cut, whole = str(tmp_path / "cut.sdm"), str(tmp_path / "whole.sdm")
    fitted(True).save(cut)
    fitted().save(whole)
    samples = press(rng(0), strokes(1, 3) + strokes(2, 1, second=0))
    assert drifts(MMDDrift(model=cut), samples.tolist()) == [fitted(True).detector().push(samples)[-1].end]
    for estimator, path, cause in ((MMDDrift, whole, "whole cycles"), (MMDAnomaly, cut, "use MMDDrift")):
        with pytest.raises(InputError, match=cause):
            estimator(model=path)
