"""The programs on recorded signals, whose ties, clusters and thin directions simulations lack."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from streamdet.fitting.programs import distance, least_favourable, miss_exponent, robust_detector
from tests.fitting.programs.cases import LOSSES, equally_weighted, kernel, mmd

pytestmark = pytest.mark.skipif(
    "STREAMDET_DATA" not in os.environ, reason="STREAMDET_DATA does not name the data folder"
)


@pytest.fixture(params=[("wrist", 3), ("wisdm685", 30), ("bearing", 1), ("bearing", 8)], ids=str)
def classes(request):
    folder, dimensions = request.param
    rows = []
    for path in sorted(Path(os.environ["STREAMDET_DATA"], folder).glob("*.npz"))[:2]:
        with np.load(path) as stored:
            rows.append(stored["x"].ravel()[600 : 600 + 60 * dimensions].reshape(60, dimensions))
    return equally_weighted(*rows)


@pytest.mark.parametrize(("name", "width"), [("gaussian", 0.02), ("gaussian", 50), ("laplacian", 1)])
def test_mmd_programs(classes, name, width):
    gram = kernel(name, width * np.median(pdist(np.vstack(classes[::2]))))
    for fraction in (0.001, 0.25, 0.499):
        radii = np.full(2, fraction * mmd(gram, *classes))
        pair = least_favourable(gram, *classes, radii)
        assert np.minimum(pair.p0, pair.p1).sum() / 2 == pytest.approx(pair.risk, abs=1e-6)
        # Pinsker's inequality ties the two programs together.
        assert miss_exponent(gram, *classes, radii) >= 2 * (1 - 2 * pair.risk) ** 2 - 1e-5


def test_wasserstein_programs(classes):
    for fraction in (1e-4, 0.2, 0.499):
        radii = np.full(2, fraction * distance(*classes))
        risks = [robust_detector(*classes, radii, loss).risk for loss in LOSSES]
        # Each loss's overlap function lies above the next one's.
        assert np.diff(risks).max() < 1e-5
