"""The Wasserstein program for a smooth loss on given arcs, stated in cvxpy."""

import math
import warnings
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from streamdet.arrays import Floats, Integers
from streamdet.fitting.programs.losses import LOSSES
from streamdet.fitting.programs.transport import Candidate, TransportProblem


class SolverSetup(msgspec.Struct, frozen=True):
    """One way of putting the program to Clarabel."""

    power: float
    """A small budget moves little mass at a high price. Flows are counted in this power of the budget."""
    settings: dict[str, float]


_PRECISE = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
SETUPS = (
    SolverSetup(0.5, {"iterative_refinement_enable": False}),
    SolverSetup(0.5, {**_PRECISE, "max_step_fraction": 0.8}),
    SolverSetup(0.25, {**_PRECISE, "max_step_fraction": 0.9, "equilibrate_enable": False}),
)
"""The quickest first. The others serve tiny radii, and exponential cones on which long steps stall."""


class Arcs(msgspec.Struct, frozen=True):
    """The ways in which one class may move its mass between support points."""

    origins: Integers
    destinations: Integers
    costs: Floats


def solve_flows(
    transport: TransportProblem, budgets: Floats, loss: str, arcs: list[Arcs], setup: SolverSetup
) -> tuple[Candidate, Floats] | None:
    """The optimum, and each class's dual potential at each point. None when the solver gives up."""
    import cvxpy as cp

    size = len(transport.support)
    units = np.where(budgets > 0, budgets, 1.0) ** setup.power
    scales = np.where((transport.masses > 0) | LOSSES[loss].bounded, 1.0, units[:, None])
    pair = [cp.Variable(size), cp.Variable(size)]
    flows = [cp.Variable(len(each.costs), nonneg=True) for each in arcs]
    changes = [_incidence(each, size) for each in arcs]
    balances, limits = [], []
    for side in (0, 1):
        inflow = sparse.diags_array(units[side] / scales[side]) @ changes[side] @ flows[side]
        balances.append(pair[side] - inflow == size * transport.masses[side])
        limits.append(arcs[side].costs @ flows[side] <= size * budgets[side] / units[side])
    overlap, cones = _overlap(loss, pair, scales)
    problem = cp.Problem(cp.Maximize(overlap), balances + limits + cones)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # The solver's own view of its accuracy does not matter: every answer is certified afterwards.
            warnings.simplefilter("ignore", UserWarning)
            problem.solve(solver=cp.CLARABEL, accept_unknown=True, **setup.settings)
    except cp.SolverError:
        return None
    if flows[0].value is None:
        return None
    moved = [np.maximum(flow.value, 0) * unit / size for flow, unit in zip(flows, units, strict=True)]
    potentials = np.array([each.dual_value for each in balances]) / scales
    found = Candidate(
        pair=transport.masses + [change @ mass for change, mass in zip(changes, moved, strict=True)],
        spent=np.array([each.costs @ mass for each, mass in zip(arcs, moved, strict=True)]),
        a=potentials[0, transport.places[0]],
        b=potentials[1, transport.places[1]],
        prices=np.array([float(each.dual_value) for each in limits]) / units,
    )
    return found, potentials


def _incidence(arcs: Arcs, size: int) -> Any:
    """The matrix that takes flows on the arcs to the change of mass at each point."""
    count = len(arcs.costs)
    entries = np.r_[arcs.origins, arcs.destinations], np.tile(np.arange(count), 2)
    return sparse.csr_array((np.repeat([-1.0, 1.0], count), entries), shape=(size, count))


def _overlap(loss: str, pair: list[Any], scales: Floats) -> tuple[Any, list[Any]]:
    """Σ h(p0, p1) up to a constant, where p is `pair` times `scales`, and the cones that express it."""
    import cvxpy as cp

    first, second = pair
    bound = cp.Variable(first.size)
    if loss == "exp":
        return np.sqrt(scales.prod(axis=0)) @ bound, [
            cp.SOC(first + second, cp.vstack([bound, first - second]))
        ]
    total = cp.multiply(scales[0], first) + cp.multiply(scales[1], second)
    if loss == "squared_hinge":
        # 4ab/(a + b) = (a + b) − (a − b)²/(a + b), and the total mass is fixed.
        cone = cp.SOC(total + bound, cp.vstack([2 * (first - second), total - bound]))
        return cp.sum(total - bound), [cone, first >= 0, second >= 0]
    entropies = (
        scale @ cp.rel_entr(part, total) + (scale * np.log(scale)) @ part
        for part, scale in zip(pair, scales, strict=True)
    )
    return -sum(entropies) / math.log(2), []
