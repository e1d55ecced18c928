import numpy as np
import pytest

from streamdet.recordings import check_baseline

NOISE = np.random.default_rng(0).normal(size=(4000, 1))


@pytest.mark.parametrize("samples", [NOISE, np.round(NOISE * 2), np.maximum(NOISE, 0)])
def test_a_good_baseline_has_no_findings(samples):
    assert check_baseline([samples], ["x"]) == []


@pytest.mark.parametrize(
    ("pieces", "finding"),
    [
        ([NOISE[:500]], "short: 500 samples (10 s) give 5 separate windows"),
        ([], "short"),
        ([NOISE, NOISE[:30]], "2 stretches"),
        ([np.minimum(NOISE, 2)], "clipped"),
        ([NOISE * 0 + 9.8], "never changes from 9.8"),
        ([np.where(NOISE > 2, np.nan, NOISE)], "is missing in"),
        ([1.0 * (NOISE > 0)], "--label"),
    ],
)
def test_each_flaw_is_named(pieces, finding):
    [sentence] = check_baseline(pieces, ["x"], window=100, rate=50)
    assert finding in sentence
