import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from streamdet.errors import FitError, InputError
from streamdet.fitting.programs import (
    column_generation,
    distance,
    matching,
    plain,
    random_support,
    robust_detector,
)
from streamdet.fitting.programs.flows import SolverSetup
from tests.fitting.programs.cases import LOSSES, TOLERANCES, each_vector, equally_weighted, phi, simulated

each_loss = pytest.mark.parametrize("loss", LOSSES)


def worst_mean(values, places, points, weights, radius):
    """The largest mean of `values` over the distributions on `places` within the ball."""
    best = linprog(
        -np.tile(values, len(points)),
        A_ub=cdist(points, places).reshape(1, -1),
        b_ub=[radius],
        A_eq=sparse.kron(sparse.eye(len(points)), np.ones((1, len(places)))),
        b_eq=weights,
    )
    return -best.fun


def check(classes, radii, loss):
    """Solve, then confirm by other means that the pair is in the balls and that φ has the stated risk."""
    x0, w0, x1, w1 = classes
    detector = robust_detector(*classes, radii, loss)
    assert distance(x0, w0, detector.support, detector.p0) <= radii[0] + 1e-9
    assert distance(x1, w1, detector.support, detector.p1) <= radii[1] + 1e-9
    unseen = np.random.default_rng(0).normal(size=(60, x0.shape[1])) * np.repeat([2, 50], 30)[:, None]
    places = np.vstack([random_support(x0, x1, 120), unseen])
    scores = phi(detector, places)
    first = worst_mean(LOSSES[loss](scores), places, x0, w0, radii[0])
    second = worst_mean(LOSSES[loss](-scores), places, x1, w1, radii[1])
    assert detector.risk - 1e-5 <= first + second <= detector.risk + 1e-7
    if loss == "exp":
        assert max(first, second) <= detector.risk / 2 + 1e-7
    return detector


@each_vector
def test_reference_values(case):
    given, expected = case["inputs"], case["expected"]
    classes = equally_weighted(given["x0"], given["x1"])
    assert distance(*classes) == pytest.approx(
        expected["wasserstein_distance"], abs=TOLERANCES["closed_form"]
    )
    for loss, risk in expected["wasserstein_risk"].items():
        detector = check(classes, given["wasserstein_theta"], loss)
        assert detector.risk == pytest.approx(risk, abs=TOLERANCES["optimum"])


@each_loss
@pytest.mark.parametrize(("dimensions", "shift"), [(1, 1.5), (2, 1.5), (2, 10), (12, 1.5)])
def test_equals_the_full_program(loss, dimensions, shift):
    classes = simulated(dimensions, (20, 14), dimensions, shift)
    radii = distance(*classes) * np.array([0.1, 0.3])
    assert check(classes, radii, loss).risk == pytest.approx(
        plain.optimum(plain.robust_detector(*classes, radii, loss)), abs=1e-5
    )


@each_loss
@pytest.mark.parametrize("dimensions", [1, 2])
def test_duplicates_within_and_across_classes(loss, dimensions):
    x0, w0, x1, w1 = simulated(4, (25, 25), dimensions)
    classes = x0.round(), w0, x1.round(), w1
    detector = check(classes, (0.1, 0.2), loss)
    assert len(detector.support) == len(np.unique(np.vstack(classes[::2]), axis=0))
    assert detector.risk == pytest.approx(
        plain.optimum(plain.robust_detector(*classes, (0.1, 0.2), loss)), abs=1e-5
    )


@each_loss
@pytest.mark.parametrize("sizes", [(1, 1), (1, 12), (12, 1)])
def test_classes_of_one_point(loss, sizes):
    classes = simulated(2, sizes, shift=3)
    assert 0 < check(classes, (0.2, 0.1), loss).risk < 2


@each_loss
def test_risk_rises_from_tiny_radii_to_touching_balls(loss):
    classes = simulated(5, (20, 20))
    halves = distance(*classes) / 2 * np.array([1e-6, 1e-3, 0.5, 0.9999, 1, 3])
    detectors = [robust_detector(*classes, (half, half), loss) for half in halves]
    risks = [each.risk for each in detectors]
    assert risks[0] < 0.02
    assert np.diff(risks).min() > -1e-5
    assert max(risks) == risks[-2] == risks[-1] == 2
    assert not phi(detectors[-1], classes[0]).any()
    assert np.isfinite(phi(detectors[0], np.array([[1e12, -1e12], *classes[0]]))).all()


@pytest.mark.parametrize("radii", [(0, 0), (0, 0.3), (0.3, 0)])
@each_loss
def test_zero_radii(radii, loss):
    classes = simulated(6)
    if "hinge" in loss:
        assert check(classes, radii, loss).risk == pytest.approx(
            plain.optimum(plain.robust_detector(*classes, radii, loss)), abs=1e-5
        )
    else:
        with pytest.raises(FitError, match="positive radius, or use the hinge"):
            robust_detector(*classes, radii, loss)


@each_loss
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(loss, unit):
    x0, w0, x1, w1 = simulated(7)
    scaled = robust_detector(x0 * unit, w0, x1 * unit, w1, (0.2 * unit, 0.1 * unit), loss)
    assert scaled.risk == pytest.approx(robust_detector(x0, w0, x1, w1, (0.2, 0.1), loss).risk, abs=1e-5)


@each_loss
def test_equal_classes_overlap(loss):
    assert robust_detector(*equally_weighted([[1, 2]], [[1, 2]]), (0, 0), loss).risk == pytest.approx(2)


def test_an_unfinished_solution_is_refused(monkeypatch):
    monkeypatch.setattr(column_generation, "SETUPS", [SolverSetup(0.5, {"max_iter": 3})])
    with pytest.raises(FitError, match="could not be solved accurately"):
        robust_detector(*simulated(0), (0.1, 0.1))


def test_a_solver_that_gives_up_gets_a_remedy(monkeypatch):
    monkeypatch.setattr(column_generation, "SETUPS", [SolverSetup(0.5, {"time_limit": 0.0})])
    with pytest.raises(FitError, match=r"gap inf\): use larger radii, another loss"):
        robust_detector(*simulated(0), (0.1, 0.1))


def test_an_unfinished_transport_is_refused(monkeypatch):
    monkeypatch.setitem(matching._OPTIONS, "simplex_iteration_limit", 1)
    with pytest.raises(FitError, match="optimal transport failed"):
        distance(*simulated(0))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_the_distance_equals_the_full_linear_program(seed):
    """With ties, far outliers and weights over many orders of magnitude."""
    random = np.random.default_rng(seed)
    x0, w0, x1, w1 = simulated(seed, random.integers(1, 70, 2), 1 + seed % 3, random.choice([0, 1, 30]))
    if seed % 2:
        x0, x1 = x0.round(), x1.round()
    if seed % 4 > 1:
        x0[0] += 1000
        w0, w1 = (each**8 / (each**8).sum() for each in (w0, w1))
    sums = [
        sparse.kron(sparse.eye(len(w0)), np.ones(len(w1))),
        sparse.kron(np.ones(len(w0)), sparse.eye(len(w1))),
    ]
    precise = {"primal_feasibility_tolerance": 1e-10, "presolve": False}
    full = linprog(
        cdist(x0, x1).ravel(), A_eq=sparse.vstack(sums), b_eq=1000 * np.r_[w0, w1], options=precise
    )
    assert distance(x0, w0, x1, w1) == pytest.approx(full.fun / 1000, abs=1e-8)


def test_unknown_loss():
    with pytest.raises(InputError, match="exp, logistic, squared_hinge, hinge"):
        robust_detector(*simulated(0), (0.1, 0.1), "huber")
