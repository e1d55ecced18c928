import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.signals.hold import SampleAndHold

AGES = np.array([3.0, 5.0, 40.0])


def readings(seed):
    random = np.random.default_rng(seed)
    times = 1.7e9 + np.cumsum(random.exponential(0.9, 400))
    return times, random.choice(3, 400, p=[0.7, 0.25, 0.05]), random.normal(size=400)


def by_definition(times, channels, values):
    """Rows of time, gap and the three values, worked out one tick at a time."""
    rows = []
    for run in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times) > AGES.min()) + 1):
        origin = times[run[0]]
        for tick in origin + np.arange(int(times[run[-1]] - origin + 0.499) + 1):
            row = [tick, tick == origin and bool(rows)]
            for channel, age in enumerate(AGES):
                own = [i for i in range(run[-1] + 1) if channels[i] == channel and times[i] < tick + 0.501]
                row.append(values[own[-1]] if own and tick - times[own[-1]] <= age else np.nan)
            rows.append(row)
    return np.array(rows)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("pushes", [1, 30, 400])
def test_it_agrees_with_the_definition_however_the_readings_are_cut(seed, pushes):
    given = readings(seed)
    cuts = sorted({0, 400, *np.random.default_rng(seed).choice(400, pushes, replace=False).tolist()})
    hold = SampleAndHold(1.0, AGES)
    held = [each for a, b in itertools.pairwise(cuts) for each in hold.push(*(x[a:b] for x in given))]
    rows = np.concatenate(
        [
            np.column_stack([each.times, (np.arange(len(each.times)) == 0) & each.gap, each.samples])
            for each in [*held, *hold.flush()]
        ]
    )
    assert_array_equal(rows, by_definition(*given))
    assert_array_equal(hold.expired, np.isnan(rows[:, 2:]).sum(axis=0))
    assert hold.replaced >= np.isin(given[2], rows[:, 2:], invert=True).sum() > 0


def test_a_rounded_rate_does_not_drift():
    hold, values = SampleAndHold(0.0033333, np.array([900.0])), np.arange(200_000.0)
    [held] = hold.push(values * 300, np.zeros(len(values), dtype=np.int64), values)
    assert_array_equal(held.samples[:, 0], values[:-1])
    assert hold.replaced == 0
