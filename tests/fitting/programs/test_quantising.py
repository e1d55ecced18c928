import tracemalloc

import numpy as np
import pytest

from streamdet.errors import InputError
from streamdet.fitting.programs import distance, quantise


@pytest.mark.parametrize(("dimensions", "size", "offset"), [(1, 1, 0), (1, 20, 0), (3, 30, 1e9), (20, 50, 0)])
def test_the_cost_is_the_transport_distance(dimensions, size, offset):
    points = np.random.default_rng(size).standard_t(3, (500, dimensions)) + offset
    few = quantise(points, size)
    assert 0.8 * size <= len(few.centres) <= size
    assert few.weights.min() > 0
    assert few.weights.sum() == pytest.approx(1)
    assert few.cost == pytest.approx(distance(points, np.ones(500), few.centres, few.weights))


@pytest.mark.parametrize("rows", [7, 30_000])
def test_few_distinct_rows_are_kept_exactly(rows):
    few = quantise(np.arange(rows)[:, None] % 3 * 0.1, 5)
    assert sorted(few.centres.ravel()) == [0, 0.1, 0.2]
    assert few.cost == 0


def test_a_small_distant_cluster_gets_its_centre():
    points = np.random.default_rng(0).normal(size=(2000, 2))
    points[:10] += 1000
    assert quantise(points, 10).cost < 1


def test_the_seed_decides():
    points = np.random.default_rng(0).normal(size=(300, 2))
    first, again, other = (quantise(points, 10, seed).centres for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_million_rows_need_no_table_of_distances():
    points = np.random.default_rng(0).normal(size=(1_000_000, 3))
    tracemalloc.start()
    few = quantise(points, 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert few.cost < 0.5


def test_no_centres():
    with pytest.raises(InputError, match="at least one centre"):
        quantise(np.zeros((3, 1)), 0)
