"""The linear programs that match mass across the classes: all of it, or as much as a budget pays for.

At the optimum only about m0 + m1 of the m0·m1 arcs carry mass. So HiGHS solves on a few, those that its
duals price as profitable are added, and its simplex method goes on from where it was.
"""

import highspy
import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import Floats
from streamdet.errors import FitError

Mask = NDArray[np.bool_]

_TOLERANCE = 1e-10  # the least that HiGHS takes
_DEVEX, _DUAL_SIMPLEX, _PRIMAL_SIMPLEX = 1, 1, 4
_OPTIONS: dict[str, str | int | float] = {
    "presolve": "off",
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": _DEVEX,
    "primal_feasibility_tolerance": _TOLERANCE,
    "dual_feasibility_tolerance": _TOLERANCE,
}
_SINKHORN_STAGES, _SINKHORN_STEPS = 7, 60


class Matching(msgspec.Struct, frozen=True):
    plan: Floats
    """The mass that goes from each point of class 0 to each point of class 1."""
    u: Floats
    v: Floats
    """The dual variables of the masses of class 0 and class 1."""
    price: float
    """That of the budget."""


def cheapest_plan(w0: Floats, w1: Floats, costs: Floats) -> Floats:
    """The optimal transport of all of `w0` to `w1`."""
    nearly_reduced = _sinkhorn(w0, w1, costs)
    arcs = lowest(nearly_reduced, 6, axis=0) | lowest(nearly_reduced, 6, axis=1)
    # With the arcs of any one plan among them, the first program is feasible.
    arcs |= monotone_plan(w0, w1) > 0
    return _solve(w0, w1, costs, arcs, None).plan


def largest_matching(w0: Floats, w1: Floats, costs: Floats, budget: float, likely: Mask) -> Matching:
    """The most mass that can be matched at a cost of `budget`.

    Its duals have u[i] + v[k] + price·costs[i, k] ≥ 1. The search starts from the `likely` arcs.
    """
    arcs = likely | lowest(costs, 2, axis=0) | lowest(costs, 2, axis=1)
    return _solve(w0, w1, costs, arcs, budget)


def monotone_plan(w0: Floats, w1: Floats) -> Floats:
    """The plan that pairs off the masses in the order given. It is optimal for sorted points on a line."""
    ends = np.r_[np.cumsum(w0)[:-1], np.cumsum(w1)[:-1]]
    order = np.argsort(ends, kind="stable")
    is_next_row = order < len(w0) - 1
    plan = np.zeros((len(w0), len(w1)))
    rows, columns = np.r_[0, np.cumsum(is_next_row)], np.r_[0, np.cumsum(~is_next_row)]
    plan[rows, columns] = np.diff(np.minimum(ends[order], 1), prepend=0, append=1)
    return plan


def lowest(values: Floats, count: int, axis: int) -> Mask:
    """A mask of the `count` lowest entries along `axis`."""
    count = min(count, values.shape[axis])
    order = np.argpartition(values, count - 1, axis=axis)
    mask = np.zeros(values.shape, dtype=bool)
    np.put_along_axis(mask, order.take(np.arange(count), axis), True, axis)
    return mask


def _sinkhorn(w0: Floats, w1: Floats, costs: Floats) -> Floats:
    """The costs less approximate duals, from Sinkhorn's iteration with a falling temperature.

    They only choose the first arcs, which spares most rounds. So single precision is enough.
    """
    reduced = (costs - costs.min(axis=1, keepdims=True)).astype(np.float32)
    reduced -= reduced.min(axis=0)
    temperature = float(reduced.mean()) or 1.0
    # The floor and the clipping keep every product within the range of single precision.
    masses0, masses1 = (np.maximum(each, 1e-7).astype(np.float32) for each in (w0, w1))
    for _ in range(_SINKHORN_STAGES):
        temperature /= 3
        kernel = np.exp(np.clip(reduced / -temperature, -30, 30))
        right = masses1
        for _ in range(_SINKHORN_STEPS):
            left = masses0 / (kernel @ right)
            right = masses1 / (left @ kernel)
        reduced -= temperature * np.log(left / masses0)[:, None]
        reduced -= temperature * np.log(right / masses1)
    return np.asarray(reduced, np.float64)


def _solve(w0: Floats, w1: Floats, costs: Floats, arcs: Mask, budget: float | None) -> Matching:
    """Without a budget, move all the mass at the least cost. With one, move the most."""
    is_whole, (size0, size1) = budget is None, costs.shape
    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    solver.silent()
    strategy = {"simplex_strategy": _DUAL_SIMPLEX if is_whole else _PRIMAL_SIMPLEX}
    for option, value in (_OPTIONS | strategy).items():
        solver.setOptionValue(option, value)
    # The tolerances are absolute, so a usual mass is made about 1.
    scale = max(costs.shape)
    upper = scale * np.r_[w0, w1, [] if budget is None else budget]
    lower = upper if is_whole else np.full(len(upper), -np.inf)
    no_entries = np.zeros(0, np.int32)
    solver.addRows(len(upper), lower, upper, 0, no_entries, no_entries, np.zeros(0))
    added, opened = [], np.zeros_like(arcs)
    while arcs.any():
        added.append(np.flatnonzero(arcs))
        opened |= arcs
        _add_arcs(solver, costs, arcs, is_whole)
        solver.run()
        if (status := solver.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            cause = solver.modelStatusToString(status)
            raise FitError(f"optimal transport failed ({cause}): lower max_reference")
        solution = solver.getSolution()
        duals = -np.array(solution.row_dual)
        u, v, price = duals[:size0], duals[size0 : size0 + size1], float(duals[size0 + size1 :].sum())
        reduced = (costs if is_whole else price * costs - 1) + u[:, None] + v
        reduced[opened] = 0
        arcs = reduced < -_TOLERANCE
        if arcs.any():
            arcs &= lowest(reduced, 2, axis=0) | lowest(reduced, 2, axis=1)
    plan = np.zeros_like(costs)
    plan.flat[np.concatenate(added)] = np.maximum(solution.col_value, 0) / scale
    return Matching(plan, u, v, price)


def _add_arcs(solver: highspy.Highs, costs: Floats, arcs: Mask, is_whole: bool) -> None:
    """A column for each arc. It enters the rows of its two points, and the budget's if there is one."""
    origins, destinations = np.nonzero(arcs)
    count, width, (size0, size1) = len(origins), 2 if is_whole else 3, costs.shape
    rows = np.column_stack([origins, size0 + destinations, np.full(count, size0 + size1)])[:, :width]
    entries = np.column_stack([np.ones((count, 2)), costs[arcs]])[:, :width]
    solver.addCols(
        count,
        costs[arcs] if is_whole else np.full(count, -1.0),
        np.zeros(count),
        np.full(count, np.inf),
        count * width,
        np.arange(0, count * width, width, dtype=np.int32),
        rows.ravel().astype(np.int32),
        entries.ravel(),
    )
