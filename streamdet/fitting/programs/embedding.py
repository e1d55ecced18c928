"""Two MMD balls on a finite support, in coordinates where the MMD is a Euclidean distance."""

from collections.abc import Callable

import msgspec
import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from streamdet.common.arrays import Floats
from streamdet.errors import FitError
from streamdet.fitting.programs.points import (
    check_size,
    checked_classes,
    checked_points,
    checked_radii,
    gather,
    merge,
)

Gram = Callable[[Floats, Floats], Floats]

MIN_RADIUS = 1e-6
"""A squared MMD carries rounding errors near 1e-14, so a smaller ball cannot be told from this one."""
_ROUNDING = 1e-14


class Balls(msgspec.Struct, frozen=True):
    """Ball l holds the probability vectors p with ‖p @ features − centres[l]‖ ≤ radii[l].

    Arrays with a first axis of two have a row for each class.
    """

    support: Floats
    radii: Floats
    features: Floats
    """One row for each support point."""
    centres: Floats
    nearest: Floats
    """For each ball, the distribution on the support that is nearest its centre."""
    gram: Floats
    """The centred kernel matrix itself, support first: the certificate does not rely on `features`."""
    weights: Floats
    """The two classes as distributions over the points of `gram`."""


def make_balls(
    gram: Gram,
    classes: tuple[Floats, Floats, Floats, Floats],
    radii: tuple[float, float],
    support: Floats | None,
) -> Balls:
    """Raises FitError when a ball holds no distribution on the support."""
    x0, w0, x1, w1 = checked_classes(*classes)
    # No MMD exceeds 2, so a larger radius only spoils the scaling.
    usable_radii = np.clip(checked_radii(radii), MIN_RADIUS, 4.0)
    support = np.vstack([x0, x1]) if support is None else checked_points(support, "the support", x0.shape[1])
    points, (in_support, in_x0, in_x1) = merge(support, x0, x1)
    check_size(len(points))
    size = int(in_support.max()) + 1
    weights = np.array([gather(in_x0, w0, len(points)), gather(in_x1, w1, len(points))])

    # Centring changes no MMD, and removes the constant that swamps the matrix of a wide kernel.
    matrix = np.array(gram(points, points), dtype=np.float64)
    if not np.isfinite(matrix).all():
        raise FitError("the kernel gave NaN or infinite values: check the bandwidth")
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    factor = _pivoted_cholesky(matrix, max(_ROUNDING, 1e-8 * usable_radii.min() ** 2))
    features, centres = factor[:size], weights @ factor
    nearest = np.array(
        [
            _project(features, centre) if weight[size:].any() else weight[:size]
            for weight, centre in zip(weights, centres, strict=True)
        ]
    )
    balls = Balls(points[:size], usable_radii, features, centres, nearest, matrix, weights)
    for name, gap, radius in zip(("normal", "fault"), distances(balls, nearest), usable_radii, strict=True):
        if gap >= radius:
            raise FitError(
                f"no distribution on the support is within the radius {radius:.4g} of the {name} class "
                f"(the nearest is at {gap:.4g}): add the training points to the support, "
                "or use a radius above that distance"
            )
    return balls


def _pivoted_cholesky(matrix: Floats, tolerance: float) -> Floats:
    """A factor with a row for each point, and as few columns as the `tolerance` allows."""
    packed, pivots, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=True)
    factor = np.tril(packed[:, :rank]) if rank else np.zeros((len(matrix), 1))
    # Subnormal numbers, which a narrow kernel is full of, slow matrix products many times over.
    factor[np.abs(factor) < 1e-30] = 0
    return np.asarray(factor[np.argsort(pivots)])


def _project(features: Floats, centre: Floats) -> Floats:
    """The weights of the point nearest `centre` in the convex hull of `features`.

    Scaled to sum to one, the non-negative least-squares solution with a row of ones is exactly that point.
    """
    offsets = (features - centre).T
    system = np.vstack([offsets / (np.abs(offsets).max() or 1.0), np.ones(len(features))])
    target = np.append(np.zeros(len(centre)), 1.0)
    try:
        weights: Floats = nnls(system, target, maxiter=30 * len(features))[0]
    except RuntimeError as error:
        raise FitError(
            "could not tell whether the support can represent the classes: add the training points to it"
        ) from error
    return weights / float(weights.sum())


def distances(balls: Balls, pair: Floats) -> Floats:
    """The MMD from each distribution of `pair` to its class, by the kernel matrix, less rounding."""
    offsets = -balls.weights
    offsets[:, : pair.shape[1]] += pair
    squared: Floats = np.einsum("li,li->l", offsets @ balls.gram, offsets)
    return np.sqrt(np.maximum(squared - 4 * _ROUNDING, 0))


def make_feasible(balls: Balls, pair: Floats) -> Floats:
    """`pair` as probability vectors, each moved towards its ball's `nearest` until it is inside."""
    pair = pair / pair.sum(axis=1, keepdims=True)
    outer, inner = distances(balls, pair), distances(balls, balls.nearest)
    keep = ((balls.radii - inner) / (np.maximum(outer, balls.radii) - inner))[:, None]
    inside: Floats = keep * pair + (1 - keep) * balls.nearest
    return inside


def worst_case(balls: Balls, losses: Floats, witnesses: Floats) -> float:
    """An upper bound on the summed expectations of `losses` over the balls, whatever the `witnesses`.

    A witness v splits a loss into features @ v, whose mean moves at most θ‖v‖ within the ball, and a rest.
    What the factor leaves out of the kernel can only shrink the balls, so the bound holds for the true ones.
    """
    rest = (losses - witnesses @ balls.features.T).max(axis=1)
    spread = balls.radii @ np.linalg.norm(witnesses, axis=1)
    return float(rest.sum() + np.vdot(witnesses, balls.centres) + spread)
