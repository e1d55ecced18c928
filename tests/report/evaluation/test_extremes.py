import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamdet.report.evaluation.extremes import BinnedExtremes


@pytest.mark.parametrize("seed", range(8))
def test_any_chunking_gives_each_bins_extremes(seed):
    random = np.random.default_rng(seed)
    samples = random.normal(size=(random.integers(100, 30_000), 2))
    extremes = BinnedExtremes(2)
    for chunk in np.split(samples, np.unique(random.integers(1, len(samples), seed * 3))):
        extremes.add(chunk)
    bins = np.split(samples, range(extremes.width, len(samples), extremes.width))
    assert len(bins) <= 1200
    assert_array_equal(extremes.low, [part.min(axis=0) for part in bins])
    assert_array_equal(extremes.high, [part.max(axis=0) for part in bins])
