"""Each program as one would first write it in cvxpy: the tests' oracle and the benchmark's baseline."""

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import cdist


def optimum(problem):
    problem.solve(solver=cp.CLARABEL, max_step_fraction=0.9)  # Longer steps can stall on exponential cones.
    # With rel_entr, `value` is recomputed from the variables and can be infinite at a valid optimum.
    return float(problem.solution.opt_val)


def embedding(gram, x0, w0, x1, w1, support):
    """A square root of the kernel matrix: its rows for the support, and its mean for each class."""
    points = np.vstack([x0, x1] if support is None else [x0, x1, support])
    values, vectors = np.linalg.eigh(gram(points, points))
    root = vectors * np.sqrt(np.maximum(values, 0))
    known = len(x0) + len(x1)
    return root if support is None else root[known:], [w0 @ root[: len(x0)], w1 @ root[len(x0) : known]]


def balls(gram, x0, w0, x1, w1, radii, support):
    root, centres = embedding(gram, x0, w0, x1, w1, support)
    pair = [cp.Variable(len(root), nonneg=True) for _ in centres]
    inside = [cp.norm(root.T @ p - c) <= radius for p, c, radius in zip(pair, centres, radii, strict=True)]
    return pair, [*inside, *(cp.sum(p) == 1 for p in pair)]


def risk(gram, x0, w0, x1, w1, radii, support=None, prior=0.5):
    (p0, p1), constraints = balls(gram, x0, w0, x1, w1, radii, support)
    return optimum(cp.Problem(cp.Maximize(cp.sum(cp.minimum((1 - prior) * p0, prior * p1))), constraints))


def exponent(gram, x0, w0, x1, w1, radii, support=None):
    pair, constraints = balls(gram, x0, w0, x1, w1, radii, support)
    return optimum(cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(*pair))), constraints))


def finite_dual(gram, x0, w0, x1, w1, radii, support=None, prior=0.5, phi=None):
    """The least worst-case error of any randomised test, or the worst-case error of `phi`."""
    root, centres = embedding(gram, x0, w0, x1, w1, support)
    phi = cp.Variable(len(root), bounds=[0, 1]) if phi is None else phi
    total, constraints = 0, []
    for error, centre, radius, weight in zip((phi, 1 - phi), centres, radii, (1 - prior, prior), strict=True):
        level, witness = cp.Variable(), cp.Variable(root.shape[1])
        constraints.append(level + root @ witness >= error)
        total += weight * (level + centre @ witness + radius * cp.norm(witness))
    return optimum(cp.Problem(cp.Minimize(total), constraints))


def wasserstein(x0, w0, x1, w1, radii, loss):
    support = np.vstack([x0, x1])
    a, b, bound = (cp.Variable(len(support)) for _ in range(3))
    constraints = []
    for points, weights, radius, p in zip((x0, x1), (w0, w1), radii, (a, b), strict=True):
        plan = cp.Variable((len(points), len(support)), nonneg=True)
        cost = cp.sum(cp.multiply(plan, cdist(points, support)))
        constraints += [cp.sum(plan, axis=1) == weights, cp.sum(plan, axis=0) == p, cost <= radius]
    if loss == "exp":
        overlap = bound
        constraints.append(cp.SOC(a + b, cp.vstack([bound, a - b])))
    elif loss == "squared_hinge":
        overlap = a + b - bound
        constraints.append(cp.SOC(a + b + bound, cp.vstack([2 * (a - b), a + b - bound])))
    elif loss == "logistic":
        overlap = -(cp.rel_entr(a, a + b) + cp.rel_entr(b, a + b)) / np.log(2)
    else:
        overlap = 2 * cp.minimum(a, b)
    return optimum(cp.Problem(cp.Maximize(cp.sum(overlap)), constraints))
