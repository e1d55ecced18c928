import itertools

import cvxpy as cp
import numpy as np
import pytest

from streamdet.errors import FitError, InputError
from streamdet.fitting import programs
from streamdet.fitting.programs import least_favourable, miss_exponent, plain, random_support
from tests.fitting.programs.cases import TOLERANCES, each_vector, equally_weighted, kernel, mmd, simulated

GRAM = kernel("gaussian", 1.0)
each_program = pytest.mark.parametrize("program", [least_favourable, miss_exponent])


@each_vector
def test_reference_values(case):
    given, expected = case["inputs"], case["expected"]
    gram = kernel(given["kernel"], given["sigma"])
    arguments = (gram, *equally_weighted(given["x0"], given["x1"]), given["theta"], given["support"])
    if not expected["lfd_feasible"]:
        for program in (least_favourable, miss_exponent):
            with pytest.raises(FitError, match="add the training points to the support"):
                program(*arguments)
        return
    pair = least_favourable(*arguments)
    assert pair.risk == pytest.approx(expected["lfd_risk"], abs=TOLERANCES["optimum"])
    assert miss_exponent(*arguments) == pytest.approx(expected["stein_exponent"], abs=TOLERANCES["optimum"])
    if expected["smoothing_statistic"] is not None:
        near = gram(np.array(given["window"]), pair.support)
        assert np.log(near @ pair.p1 / (near @ pair.p0)).sum() == pytest.approx(
            expected["smoothing_statistic"], abs=TOLERANCES["smoothing_statistic"]
        )


@pytest.mark.parametrize("seed", range(8))
def test_primal_equals_dual_and_phi_is_minimax(seed):
    classes = simulated(seed, dimensions=1 + seed % 3)
    gram = kernel(("gaussian", "laplacian")[seed % 2], 1.0)
    radii = mmd(gram, *classes) * np.array([0.3, 0.15])
    prior = (0.5, 0.3, 0.8)[seed % 3]
    support = random_support(classes[0], classes[2], 10, seed) if seed > 3 else None
    arguments = (gram, *classes, radii, support)
    pair = least_favourable(*arguments, prior)
    dual = plain.minimax_test(*arguments, prior)
    with_our_phi = cp.Problem(dual.objective, [*dual.constraints, dual.var_dict["phi"] == pair.phi])
    for problem in (plain.least_favourable(*arguments, prior), dual, with_our_phi):
        assert pair.risk == pytest.approx(plain.optimum(problem), abs=1e-6)
    assert pair.risk == pytest.approx(np.minimum((1 - prior) * pair.p0, prior * pair.p1).sum(), abs=1e-6)
    assert miss_exponent(*arguments) == pytest.approx(
        plain.optimum(plain.miss_exponent(*arguments)), abs=1e-5
    )


@pytest.mark.parametrize("bandwidth", [1e-3, 1.0, 300.0])
@pytest.mark.parametrize("shift", [1.0, 40.0])
def test_hard_conditioning(bandwidth, shift):
    classes = simulated(1, (40, 25), shift=shift)
    gram = kernel("gaussian", bandwidth)
    risks, exponents = [], []
    for fraction in (0, 1e-3, 0.5, 0.9999, 1.0):
        radius = max(1e-6, mmd(gram, *classes) * fraction / 2)
        pair = least_favourable(gram, *classes, (radius, radius))
        for p, centre in ((pair.p0, classes[:2]), (pair.p1, classes[2:])):
            assert p.min() > 0
            assert p.sum() == pytest.approx(1, abs=1e-12)
            assert mmd(gram, pair.support, p, *centre) ** 2 <= radius**2 + 1e-13
        risks.append(pair.risk)
        exponents.append(miss_exponent(gram, *classes, (radius, radius)))
    assert np.diff(risks).min() > -1e-6
    assert np.diff(exponents).max() < 1e-6
    assert (risks[-1], exponents[-1]) == pytest.approx((0.5, 0), abs=1e-6)


def test_zero_radii_on_an_alphabet_give_the_classical_answers():
    letters = np.arange(3.0)[:, None]
    w0, w1 = np.array([0.6, 0.3, 0.1]), np.array([0.1, 0.4, 0.5])
    arguments = (kernel("gaussian", 0.3), letters, w0, letters, w1, (0, 0))
    pair = least_favourable(*arguments)
    assert pair.risk == pytest.approx(0.25, abs=1e-5)
    assert pair.phi == pytest.approx([0, 1, 1], abs=1e-5)
    assert miss_exponent(*arguments) == pytest.approx(w0 @ np.log(w0 / w1), abs=1e-4)


def test_duplicates_act_as_weights():
    repeated = least_favourable(GRAM, *equally_weighted([[0], [0], [0], [1]], [[1], [3]]), (0.1, 0.1))
    weighted = least_favourable(GRAM, [[0], [1], [7]], [3, 1, 0], [[1], [3]], [1, 1], (0.1, 0.1))
    assert repeated.support.tolist() == weighted.support.tolist() == [[0], [1], [3]]
    assert repeated.risk == pytest.approx(weighted.risk)


@pytest.mark.parametrize(("other", "radius"), [(0.0, 0.0), (0.0, 0.1), (5.0, 1e9)])
def test_classes_that_cannot_be_told_apart_leave_a_guess(other, radius):
    pair = least_favourable(GRAM, *equally_weighted([[0]], [[other]]), (radius, radius), prior=0.2)
    assert pair.risk == pytest.approx(0.2, abs=1e-6)


def test_more_random_support_never_lowers_the_risk():
    x0, w0, x1, w1 = simulated(3)
    supports = [random_support(x0, x1, count, seed=5) for count in (0, 20, 80)]
    assert [len(each) for each in supports] == [23, 43, 103]
    assert np.array_equal(supports[2][:43], supports[1])
    risks = [least_favourable(GRAM, x0, w0, x1, w1, (0.1, 0.1), each).risk for each in supports]
    assert risks[0] < risks[1] < risks[2]


def test_the_distance_that_the_error_names_is_the_least_radius_that_works():
    classes, support = equally_weighted([[0]], [[3]]), [[-1], [1], [3]]
    least = mmd(GRAM, *equally_weighted([[0]], [[-1], [1]]))
    with pytest.raises(FitError, match=rf"normal class \(the nearest is at {least:.4g}\)"):
        least_favourable(GRAM, *classes, (0.999 * least, 0.1), support)
    assert least_favourable(GRAM, *classes, (1.001 * least, 0.1), support).gap < 1e-6


@each_program
def test_an_unfinished_solution_is_refused(program, monkeypatch):
    iterates = programs.mmd.iterates
    monkeypatch.setattr(programs.mmd, "iterates", lambda *given: itertools.islice(iterates(*given), 4))
    with pytest.raises(FitError, match="could not be computed accurately"):
        program(GRAM, *simulated(0), (0.1, 0.1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x0": [[np.nan]]}, "NaN"),
        ({"x0": np.empty((0, 1))}, "at least one point"),
        ({"x1": [[1, 2]]}, r"shape \(points, 1\)"),
        ({"support": [1, 2]}, "the support must"),
        ({"w1": [-1]}, "weights"),
        ({"w0": [1, 1]}, "weights"),
        ({"radii": (0.1, -1)}, "radii"),
        ({"prior": 1}, "prior"),
    ],
)
def test_bad_input(change, message):
    good = {"x0": [[0]], "w0": [1], "x1": [[1]], "w1": [1], "radii": (0.1, 0.1)}
    with pytest.raises(InputError, match=message):
        least_favourable(GRAM, **good | change)


@each_program
def test_too_many_points_are_refused_before_any_kernel_value(program):
    with pytest.raises(FitError, match="max_reference"):
        program(None, *simulated(0, (programs.MAX_POINTS, 1)), (0.1, 0.1))
