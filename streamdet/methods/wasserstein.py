"""`wasserstein`: the minimax detector φ for two 1-Wasserstein balls, extended to unseen points.

With A and B a row's least costs to the two classes, any φ in [−ℓ⁻¹(B), ℓ⁻¹(A)] is minimax: take the middle.
"""

import math

from streamdet.common.arrays import Floats, Singles
from streamdet.compiling.jit import jitable
from streamdet.kernels.sums import least_costs
from streamdet.methods.base import Method, Problem, Record, Reference, Report, Trained, summed, with_offsets

LOSSES = ("exp", "logistic", "squared_hinge", "hinge")
_EXP, _LOGISTIC, _SQUARED_HINGE = range(3)


@jitable
def inverse_loss(loss: int, cost: float) -> float:
    cost = max(cost, 1e-37)
    if loss == _EXP:
        return math.log(cost)
    if loss == _LOGISTIC:
        return cost * math.log(2.0) + math.log(-math.expm1(-cost * math.log(2.0)))
    return min(1.0, (math.sqrt(cost) if loss == _SQUARED_HINGE else cost) - 1)


@jitable
def score_rows(
    view: Record, rows: Singles, normal: Singles, fault: Singles, first: Floats, second: Floats, work: Floats
) -> None:
    least_costs(view["slope0"], rows, normal, first)
    least_costs(view["slope1"], rows, fault, second)
    for i in range(len(first)):
        first[i] = (inverse_loss(view["loss"], first[i]) - inverse_loss(view["loss"], second[i])) / 2


def _train(problem: Problem) -> Trained:
    found, report = problem.robust_detector()
    sides = (found.x0, found.a, found.lambda0), (found.x1, found.b, found.lambda1)
    to_normal, to_fault = (
        Reference(points=points / problem.bandwidth, values=offsets, slope=slope * problem.bandwidth)
        for points, offsets, slope in sides
    )
    return (to_normal, to_fault), report


def _guarantees(view: Report) -> tuple[Report, float]:
    """With the `exp` loss, the error on n independent rows is at most (risk/2)ⁿ."""
    if view["loss"] != "exp" or not 0 < view["risk"] < 2:
        return {}, 0.0
    return {"error_bound": (view["risk"] / 2) ** view["rows"]}, -math.log(view["risk"] / 2)


WASSERSTEIN = Method(
    name="wasserstein",
    title="minimax detector for two Wasserstein balls",
    lay_out=with_offsets,
    score_rows=score_rows,
    statistic=summed,
    train=_train,
    guarantees=_guarantees,
    rival=True,
)
