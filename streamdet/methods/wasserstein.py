"""`wasserstein`: the minimax detector φ for two 1-Wasserstein balls, extended to unseen points.

With A and B a row's least costs to the two classes, any φ in [−ℓ⁻¹(B), ℓ⁻¹(A)] is minimax: take the middle.
"""

import math

from streamdet.jit import jitable

LOSSES = ("exp", "logistic", "squared_hinge", "hinge")
_EXP, _LOGISTIC, _SQUARED_HINGE = range(3)


@jitable
def _inverse(loss: int, cost: float) -> float:
    cost = max(cost, 1e-37)
    if loss == _EXP:
        return math.log(cost)
    if loss == _LOGISTIC:
        return cost * math.log(2.0) + math.log(-math.expm1(-cost * math.log(2.0)))
    return min(1.0, (math.sqrt(cost) if loss == _SQUARED_HINGE else cost) - 1)


@jitable
def row_score(loss: int, to_normal: float, to_fault: float) -> float:
    return (_inverse(loss, to_normal) - _inverse(loss, to_fault)) / 2
