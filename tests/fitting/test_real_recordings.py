"""The board, and the guards that need real recordings, against their targets."""

import numpy as np
import pytest

from benchmarks import board, guards
from tests.common import DATA, real_data

pytestmark = real_data


@pytest.fixture(scope="module")
def sets():
    return board.load(DATA)


def test_the_board_has_few_false_alarms_and_most_faults_caught(sets):
    figures = board.measure(board.given_window, sets)
    false_alarms, caught, area = figures.mean(axis=0)
    assert false_alarms <= 0.04
    assert np.median(figures[:, 0]) <= 0.015
    assert caught >= 0.87
    assert area >= 0.96


def test_the_automatic_window_has_few_false_alarms_and_ranks_faults_as_well(sets):
    false_alarms, _, area = board.measure(board.automatic_window, sets).mean(axis=0)
    assert false_alarms <= 0.04
    assert area >= 0.96


@pytest.mark.parametrize("name", ["pump", "water", "flow_loop", "air_handler"])
def test_no_channel_goes_unwatched_and_units_do_not_matter(sets, name):
    for case in sets[name][::8]:
        assert not any(guards.moved_channels(case))
        assert guards.in_other_units(case, np.random.default_rng(0)).all()


def test_four_faulty_captures_in_a_fans_baseline_hide_nothing(sets):
    case = sets["fan"][0]
    faulty = [samples for samples, labels in case.later if labels.all()]
    for places in ([90, 91, 92, 93], [20, 70, 120, 170]):
        baseline = list(case.baseline)
        for place, capture in zip(places, faulty, strict=False):
            baseline[place] = capture
        model = board.fitted(board.Case(baseline, [], case.window, None))
        assert np.mean(np.concatenate([guards.said(model, each) for each in faulty[4:]]) == "H1") >= 0.95
