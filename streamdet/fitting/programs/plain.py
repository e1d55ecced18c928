"""Each program as it is stated on paper, in cvxpy: to check our solvers against, or to change.

A function takes the arguments of the solver of the same name, and returns an unsolved `cvxpy.Problem`, whose
variables are in its `var_dict`. Equal points are not merged. At 500 points a class, solving takes minutes.

>>> one = np.ones(1)
>>> round(optimum(robust_detector(np.array([[0.0]]), one, np.array([[1.0]]), one, (0.1, 0.1))), 4)
1.2
"""

import numpy as np
from scipy.spatial.distance import cdist

from streamdet.common.arrays import Floats
from streamdet.errors import FitError, InputError
from streamdet.fitting.programs.embedding import Gram
from streamdet.fitting.programs.losses import loss_named
from streamdet.fitting.programs.points import checked_classes

try:
    import cvxpy as cp
except ImportError:
    raise InputError("the plain programs need cvxpy: install streamdet with its cvxpy extra") from None

Radii = tuple[float, float]


def optimum(problem: cp.Problem) -> float:
    """Solve with Clarabel. Unlike the answers of our solvers, this one is not certified."""
    problem.solve(solver=cp.CLARABEL, max_step_fraction=0.9)  # Longer steps can stall on exponential cones.
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise FitError(f"the program is {problem.status}: check the radii, the support and any change to it")
    # With rel_entr, `value` is recomputed from the variables and can be infinite at a valid optimum.
    return float(problem.solution.opt_val)


def _embedded(gram: Gram, classes: tuple[Floats, ...], support: Floats | None) -> tuple[Floats, list[Floats]]:
    """Coordinates in which the MMD is a Euclidean distance: Z of the support, and each class's mean c."""
    x0, w0, x1, w1 = checked_classes(*classes)
    points = np.vstack([x0, x1] if support is None else [x0, x1, support])
    values, vectors = np.linalg.eigh(gram(points, points))
    root = vectors * np.sqrt(np.maximum(values, 0))
    of_x0, of_x1, of_support = np.split(root, [len(x0), len(x0) + len(x1)])
    return root if support is None else of_support, [w0 @ of_x0, w1 @ of_x1]


def _in_balls(
    z: Floats, centres: list[Floats], radii: Radii
) -> tuple[list[cp.Variable], list[cp.Constraint]]:
    """The distributions p0 and p1 on the support, with ‖Zᵀp − c‖ ≤ θ for each."""
    pair, constraints = [cp.Variable(len(z), name, nonneg=True) for name in ("p0", "p1")], []
    for p, centre, radius in zip(pair, centres, radii, strict=True):
        constraints += [cp.norm(z.T @ p - centre) <= radius, cp.sum(p) == 1]
    return pair, constraints


def least_favourable(
    gram: Gram,
    x0: Floats,
    w0: Floats,
    x1: Floats,
    w1: Floats,
    radii: Radii,
    support: Floats | None = None,
    prior: float = 0.5,
) -> cp.Problem:
    """The risk: max Σ min((1 − prior)·p0, prior·p1), over p0 and p1 in their MMD balls."""
    (p0, p1), constraints = _in_balls(*_embedded(gram, (x0, w0, x1, w1), support), radii)
    return cp.Problem(cp.Maximize(cp.sum(cp.minimum((1 - prior) * p0, prior * p1))), constraints)


def minimax_test(
    gram: Gram,
    x0: Floats,
    w0: Floats,
    x1: Floats,
    w1: Floats,
    radii: Radii,
    support: Floats | None = None,
    prior: float = 0.5,
) -> cp.Problem:
    """The dual of `least_favourable`, whose variable phi is the probability of H1 at each support point.

    min (1 − prior)·(a0 + c0·f0 + θ0‖f0‖) + prior·(a1 + c1·f1 + θ1‖f1‖),
    over 0 ≤ phi ≤ 1, a0 + Z·f0 ≥ phi and a1 + Z·f1 ≥ 1 − phi.
    """
    z, centres = _embedded(gram, (x0, w0, x1, w1), support)
    phi, worst_errors, constraints = cp.Variable(len(z), "phi", bounds=[0, 1]), [], []
    for error, centre, radius in zip((phi, 1 - phi), centres, radii, strict=True):
        a, f = cp.Variable(), cp.Variable(z.shape[1])
        constraints.append(a + z @ f >= error)
        worst_errors.append(a + centre @ f + radius * cp.norm(f))
    return cp.Problem(cp.Minimize((1 - prior) * worst_errors[0] + prior * worst_errors[1]), constraints)


def miss_exponent(
    gram: Gram, x0: Floats, w0: Floats, x1: Floats, w1: Floats, radii: Radii, support: Floats | None = None
) -> cp.Problem:
    """min Σ p0·ln(p0/p1), over p0 and p1 in their MMD balls."""
    (p0, p1), constraints = _in_balls(*_embedded(gram, (x0, w0, x1, w1), support), radii)
    return cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(p0, p1))), constraints)


def _moved(
    points: Floats, weights: Floats, places: Floats, masses: Floats | cp.Variable
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The cost Σ plan[i, j]·‖points[i] − places[j]‖ of a plan ≥ 0 that turns `weights` into `masses`."""
    plan = cp.Variable((len(points), len(places)), nonneg=True)
    cost = cp.sum(cp.multiply(plan, cdist(points, places)))
    return cost, [cp.sum(plan, axis=1) == weights, cp.sum(plan, axis=0) == masses]


def distance(x0: Floats, w0: Floats, x1: Floats, w1: Floats) -> cp.Problem:
    """min Σ plan[i, j]·‖x0[i] − x1[j]‖, over plans ≥ 0 whose rows sum to w0 and whose columns sum to w1."""
    cost, constraints = _moved(*checked_classes(x0, w0, x1, w1))
    return cp.Problem(cp.Minimize(cost), constraints)


def robust_detector(
    x0: Floats, w0: Floats, x1: Floats, w1: Floats, radii: Radii, loss: str = "exp"
) -> cp.Problem:
    """The risk: max Σ h(p0, p1), over p0 and p1 on both classes' points and in their Wasserstein balls.

    | loss          | h(a, b)                                |
    |---------------|----------------------------------------|
    | exp           | 2√(ab)                                 |
    | logistic      | −a·log₂(a/(a + b)) − b·log₂(b/(a + b)) |
    | squared_hinge | 4ab/(a + b)                            |
    | hinge         | 2·min(a, b)                            |
    """
    loss = loss_named(loss).name
    x0, w0, x1, w1 = checked_classes(x0, w0, x1, w1)
    support, constraints = np.vstack([x0, x1]), []
    a, b = pair = [cp.Variable(len(support), name) for name in ("p0", "p1")]
    for points, weights, p, radius in zip((x0, x1), (w0, w1), pair, radii, strict=True):
        cost, balance = _moved(points, weights, support, p)
        constraints += [*balance, cost <= radius]
    h = cp.Variable(len(support))
    if loss == "exp":  # h² + (a − b)² ≤ (a + b)²
        constraints.append(cp.SOC(a + b, cp.vstack([h, a - b])))
    elif loss == "squared_hinge":  # (a − b)² ≤ (a + b)·(a + b − h)
        constraints.append(cp.SOC(2 * (a + b) - h, cp.vstack([2 * (a - b), h])))
    elif loss == "logistic":
        h = -(cp.rel_entr(a, a + b) + cp.rel_entr(b, a + b)) / np.log(2)
    else:
        h = 2 * cp.minimum(a, b)
    return cp.Problem(cp.Maximize(cp.sum(h)), constraints)
