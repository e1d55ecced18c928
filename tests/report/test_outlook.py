"""The outlook gives a range where health keeps rising, and nothing elsewhere. Health here is simulated."""

import math

import numpy as np
import pytest

from benchmarks import outlook as back_test
from streamdet.engine.alarm_rule import DANGER
from streamdet.report.outlook import Outlook, outlook
from streamdet.report.trend import MAX_POINTS, thin, window_points
from tests.common import DATA, real_data

START, STEP = 1.8e9, 600.0
WINDOWS = np.arange(2000)
RISE = 1.2 + 0.0006 * WINDOWS  # at danger from window 3000
NORMAL = np.full(len(WINDOWS), 0.5)
seeds = pytest.mark.parametrize("seed", range(3))


def noisy(healths, seed=0, deviation=0.05):
    return healths + np.random.default_rng(seed).normal(0, deviation, len(healths))


def outlook_of(healths, windows=None, step=STEP):
    windows = np.arange(len(healths)) if windows is None else windows
    return outlook(thin(window_points(START + step * windows, healths)))


def holds(found, window):
    return found.earliest <= START + STEP * window <= found.latest


def share_shown(healths, first):
    """Among fifty moments from window `first` on."""
    ends = np.linspace(first, len(healths), 50, dtype=int)
    return np.mean([outlook_of(healths[:end]) is not None for end in ends])


@seeds
def test_a_steady_rise_gives_its_rate_and_a_range_that_holds(seed):
    found = outlook_of(noisy(RISE, seed))
    assert holds(found, 3000)
    assert found.rise == pytest.approx(0.0006 / STEP, rel=0.1)
    assert START < found.since < START + STEP * WINDOWS[-1] < found.earliest
    assert found.latest - found.earliest < 1.5 * STEP * 1000


@seeds
def test_an_exponential_rise_is_held(seed):
    assert holds(outlook_of(noisy(DANGER * np.exp((WINDOWS - 2500) / 2000), seed)), 2500)


def test_more_scatter_gives_a_wider_range():
    calm, rough = (outlook_of(noisy(RISE, deviation=each)) for each in (0, 0.2))
    assert rough.latest - rough.earliest > calm.latest - calm.earliest


@pytest.mark.parametrize("step", [0.1, 1, 60, 6 * 3600])
def test_the_time_scale_does_not_matter(step):
    def in_windows(step):
        found = outlook_of(RISE, step=step)
        return found.rise * step, (found.earliest - START) / step, (found.latest - START) / step

    assert in_windows(step) == pytest.approx(in_windows(STEP), rel=0.05)


@seeds
@pytest.mark.parametrize("level", [0.5, 1.4, 2.0, 2.6])
def test_noise_gives_none(level, seed):
    assert share_shown(noisy(np.full(2000, level), seed, 0.1), first=1) == 0


@seeds
@pytest.mark.parametrize("before", [0.5, 1.6])
def test_a_step_gives_none(before, seed):
    assert share_shown(noisy(np.where(WINDOWS < 1000, before, 2.6), seed), first=1000) == 0


@pytest.mark.parametrize("since", [10, 100, 250, 500, 1000])
def test_a_step_during_a_long_stop_gives_none(since):
    is_after = len(WINDOWS) - since <= WINDOWS
    assert outlook_of(noisy(np.where(is_after, 2.6, 1.6)), WINDOWS + 20_000 * is_after) is None


@seeds
@pytest.mark.parametrize("lowest", [0.5, 1.6])
@pytest.mark.parametrize(
    "shape", [np.sin(np.pi * WINDOWS / 144) ** 2, WINDOWS % 144 / 144], ids=["wave", "saw"]
)
def test_a_daily_cycle_gives_none_after_its_first_turns(shape, lowest, seed):
    assert share_shown(noisy(lowest + (2.6 - lowest) * shape, seed), first=5 * 144) == 0


def test_a_change_of_pattern_alone_gives_none():
    assert share_shown(1.5 - 0.5 / (1 + WINDOWS / 200), first=1) == 0


def test_a_rise_that_has_ended_gives_none():
    assert share_shown(noisy(np.append(RISE, np.full(2000, RISE[-1]))), first=2400) == 0


def test_a_small_rise_is_not_carried_far():
    assert outlook_of(np.linspace(1.6, 1.9, 2000)) is None


@pytest.mark.parametrize("repaired", [0.5, 1.3, 1.7])
def test_a_repair_ends_the_forecast(repaired):
    assert share_shown(noisy(np.append(RISE, np.full(500, repaired))), first=2005) == 0


@pytest.mark.parametrize("worst", [2.4, 4.0])
def test_wear_after_a_repair_is_forecast_anew(worst):
    found = outlook_of(noisy(np.concatenate([np.linspace(1.2, worst, 2000), NORMAL, RISE])))
    assert holds(found, 7000)
    assert found.since >= START + STEP * 4000


@pytest.mark.parametrize("health", [DANGER, 1e300, math.inf])
def test_danger_gives_none(health):
    assert outlook_of(np.append(RISE, health)) is None


@pytest.mark.parametrize("value", [math.nan, 0.0, 50.0, 1e300, math.inf])
def test_a_few_wild_or_invalid_windows_leave_the_forecast(value):
    healths = noisy(RISE)
    healths[70::300] = value
    assert holds(outlook_of(healths), 3000)


@pytest.mark.parametrize("at_rest", [0.5, math.nan])
def test_nights_at_rest_leave_the_forecast(at_rest):
    is_working = (WINDOWS[-1] - WINDOWS) % 144 < 60
    assert holds(outlook_of(np.where(is_working, noisy(RISE), at_rest)), 3000)


def test_wear_that_paused_in_a_long_stop_is_held():
    assert holds(outlook_of(noisy(RISE), WINDOWS + 1500 * (WINDOWS > 1200)), 4500)


def test_a_range_that_has_passed_unjudged_gives_none():
    assert outlook_of(np.append(RISE, np.full(3000, math.nan))) is None


@pytest.mark.parametrize("healths", [[], [2.0], [1.6, 2.0, 2.4], [math.nan] * 100], ids=len)
def test_too_little_gives_none(healths):
    assert outlook_of(np.array(healths)) is None


@pytest.mark.filterwarnings("error::RuntimeWarning:streamdet.report.outlook")
def test_any_trend_gives_none_or_times_in_order():
    random, shown = np.random.default_rng(0), 0
    for _ in range(300):
        count = random.integers(1, 3 * MAX_POINTS)
        times = START + np.cumsum(random.lognormal(random.uniform(-3, 8), random.uniform(0, 3), count))
        healths = 1.5 + np.cumsum(random.normal(1, random.uniform(0, 10), count)) / count
        healths[random.integers(count, size=3)] = math.nan, 1e300, -1
        points = thin(window_points(times, healths))
        points.flags.writeable = False
        if found := outlook(points):
            shown += 1
            assert found.since < points["start"][-1] <= found.earliest < found.latest < math.inf
            assert 0 < found.rise < math.inf
    assert shown > 30


@pytest.mark.parametrize(
    ("end", "is_danger", "verdict"),
    [
        (5, True, "earlier"),
        (15, True, "held"),
        (25, True, "later"),
        (5, False, "unknown"),
        (15, False, "unknown"),
        (25, False, "later"),
    ],
)
def test_the_back_test_counts_a_range_as_held_only_if_danger_came_within_it(end, is_danger, verdict):
    life = back_test.Life(np.array([0, end]), np.ones(2), end if is_danger else None)
    assert back_test.verdict(life, Outlook(rise=1, since=0, earliest=10, latest=20)) == verdict


def test_simulated_wear_is_forecast_from_a_detectors_own_health():
    lives = [back_test.simulated(back_test.linear, seed) for seed in range(2)]
    verdicts = [
        back_test.verdict(life, found) for life in lives for _, found in back_test.forecasts(life) if found
    ]
    assert verdicts.count("held") > 0.8 * len(verdicts) > 20


@real_data
def test_a_bearing_that_fails_without_warning_gets_no_range():
    life = back_test.bearing(DATA / "wearout" / "bearing_3_1.npz")
    assert life.danger is not None
    assert {found for _, found in back_test.forecasts(life)} == {None}
