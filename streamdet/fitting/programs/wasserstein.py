"""The minimax detector for two Wasserstein balls.

After R. Gao, L. Xie, Y. Xie and H. Xu, "Robust Hypothesis Testing Using Wasserstein Uncertainty Sets".
"""

from collections.abc import Iterable

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.errors import FitError
from streamdet.fitting.programs.column_generation import candidates
from streamdet.fitting.programs.losses import LOSSES, LossFunctions, loss_named
from streamdet.fitting.programs.points import checked_radii
from streamdet.fitting.programs.transport import (
    Candidate,
    TransportProblem,
    matched_pair,
    optimal_plan,
    solve_hinge,
    transport_problem,
)

_GAP_SOUGHT = 1e-6
_GAP_ACCEPTED = 1e-5
_LEAST_LEVEL = 1e-12


class RobustDetector(msgspec.Struct, frozen=True):
    """A minimax detector φ, and the least favourable pair that proves it so.

    With A(x) = min_i (a[i] + lambda0·‖x − x0[i]‖) and B(x) = min_k (b[k] + lambda1·‖x − x1[k]‖),
    φ(x) = (g(A(x)) − g(B(x))) / 2 at any point x, and is positive for class 1:

    | loss          | g(y)                                                        |
    |---------------|-------------------------------------------------------------|
    | exp           | ln y                                                        |
    | logistic      | ln(2^y − 1), computed as s + ln(−expm1(−s)) with s = y·ln 2 |
    | squared_hinge | min(√y − 1, 1)                                              |
    | hinge         | min(y − 1, 1)                                               |

    Every a and b is positive and both lambdas are at least 0. So A and B never reach the lower edge of the
    loss's range, φ is finite, and the minimum with 1 is the only clipping.
    """

    loss: str
    risk: float
    """E0 ℓ(φ) + E1 ℓ(−φ) is at most this for all distributions in the balls, on the whole space.

    With the exp loss each of the two terms is at most half of it.
    """
    gap: float
    """No detector has a risk below `risk − gap` against `p0` and `p1`."""
    support: Floats
    p0: Floats
    p1: Floats
    x0: Floats
    """The distinct points of class 0 that have weight, one for each entry of `a`."""
    x1: Floats
    a: Floats
    b: Floats
    lambda0: float
    lambda1: float


def robust_detector(
    x0: Floats, w0: Floats, x1: Floats, w1: Floats, radii: tuple[float, float], loss: str = "exp"
) -> RobustDetector:
    """The detector with the least worst-case risk over two 1-Wasserstein balls around weighted points.

    Overlapping balls give risk 2 and φ = 0. Raises FitError when the result cannot be certified, and for a
    zero radius with the exp or logistic loss, whose best φ is then infinite.

    >>> one = np.ones(1)
    >>> round(robust_detector(np.array([[0.0]]), one, np.array([[1.0]]), one, (0.1, 0.1)).risk, 4)
    1.2
    """
    is_bounded = loss_named(loss).bounded
    transport = transport_problem(x0, w0, x1, w1)
    budgets = checked_radii(radii) / transport.unit
    plan = optimal_plan(transport)
    found: Iterable[Candidate]
    if budgets.sum() >= np.vdot(plan, transport.costs) * (1 - 1e-12):
        a, b = np.ones_like(transport.w0), np.ones_like(transport.w1)
        found = [Candidate(*matched_pair(transport, plan, budgets), a, b, np.zeros(2))]
    elif not (budgets.all() or is_bounded):
        raise FitError(
            f"with a zero radius the best detector for the {loss} loss is infinite: "
            "give both classes a positive radius, or use the hinge or squared_hinge loss"
        )
    elif loss == "hinge":
        found = [solve_hinge(transport, budgets, plan)]
    else:
        found = candidates(transport, budgets, loss, plan)
    best = None
    for candidate in found:
        detector = _certify(transport, budgets, loss, candidate)
        if best is None or detector.gap < best.gap:
            best = detector
        if best.gap <= _GAP_SOUGHT:
            break
    if best is None or not best.gap <= _GAP_ACCEPTED:
        raise FitError(
            f"the Wasserstein program for the {loss} loss could not be solved accurately "
            f"(duality gap {best.gap if best else np.inf:.1e}): "
            "use larger radii, another loss or fewer reference points"
        )
    return best


def _certify(transport: TransportProblem, budgets: Floats, loss: str, found: Candidate) -> RobustDetector:
    """Make both halves of a solver's answer exactly feasible, so that their values bracket the optimum."""
    p0, p1 = _feasible_pair(transport, budgets, found)
    prices = np.maximum(found.prices, 0)
    a, b = _feasible_levels(LOSSES[loss], transport.costs, found.a, found.b, prices)
    risks = np.array([transport.w0 @ a, transport.w1 @ b]) + prices * budgets
    if risks.sum() > 2 - 1e-12:
        # No better than φ = 0, whose risk is 2 exactly.
        a, b, prices, risks = np.ones_like(a), np.ones_like(b), np.zeros(2), np.ones(2)
    if loss == "exp":
        # Shifting φ trades one class's risk for the other's. The error bounds need them equal.
        factors = np.sqrt(risks[::-1] / risks)
        a, b, prices, risks = a * factors[0], b * factors[1], prices * factors, risks * factors
    risk = float(risks.sum())
    gap = abs(risk - float(LOSSES[loss].overlap(p0, p1).sum()))
    lambda0, lambda1 = (prices / transport.unit).tolist()
    x0, x1 = (transport.support[places] for places in transport.places)
    return RobustDetector(loss, risk, gap, transport.support, p0, p1, x0, x1, a, b, lambda0, lambda1)


def _feasible_pair(transport: TransportProblem, budgets: Floats, found: Candidate) -> Floats:
    """The pair as probability vectors, drawn back towards the classes as far as the budgets demand."""
    pair = np.maximum(found.pair, 0)
    # Mending a slightly negative mass is a move too, and none is longer than twice the longest arc.
    spent = found.spent + 2 * transport.costs.max() * (pair - found.pair).sum(axis=1)
    keep = np.divide(budgets, spent, out=np.ones(2), where=spent > budgets + 1e-14)[:, None]
    inside: Floats = keep * pair / pair.sum(axis=1, keepdims=True) + (1 - keep) * transport.masses
    return inside


def _feasible_levels(
    loss: LossFunctions, costs: Floats, a: Floats, b: Floats, prices: Floats
) -> tuple[Floats, Floats]:
    """Raise a and b until some φ has ℓ(φ) ≤ A and ℓ(−φ) ≤ B at every training point.

    That is enough for the whole space: the pairs (A, B) that admit a φ form a convex set, and by the triangle
    inequality the pair at any point lies above a mixture of the pairs at two training points.
    """
    a, b = np.maximum(a, _LEAST_LEVEL), np.maximum(b, _LEAST_LEVEL)
    a = np.maximum(a, loss.opposite((b + prices[1] * costs).min(axis=1)))
    b = np.maximum(b, loss.opposite((a[:, None] + prices[0] * costs).min(axis=0)))
    return a, b
