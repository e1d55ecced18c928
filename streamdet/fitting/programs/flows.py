"""The Wasserstein program for a smooth loss on given arcs, as a conic program for Clarabel."""

import math
from typing import Any

import clarabel
import msgspec
import numpy as np
from scipy import sparse

from streamdet.common.arrays import Floats, Integers
from streamdet.fitting.programs.losses import LOSSES
from streamdet.fitting.programs.transport import Candidate, TransportProblem

Linear = Any
"""A sparse matrix that takes the program's variables to some linear functions of them."""

# The solver's own view of its accuracy does not matter: every answer is certified afterwards.
_WITH_AN_ANSWER = ("Solved", "AlmostSolved", "MaxIterations", "InsufficientProgress")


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
    size = len(transport.support)
    units = np.where(budgets > 0, budgets, 1.0) ** setup.power
    scales = np.where((transport.masses > 0) | LOSSES[loss].bounded, 1.0, units[:, None])
    bound_count = 2 if loss == "logistic" else 1
    variables = _variables([size, size, len(arcs[0].costs), len(arcs[1].costs), *[size] * bound_count])
    pair, flows, bounds = variables[:2], variables[2:4], variables[4:]
    changes = [_incidence(each, size) for each in arcs]
    balances = [pair[k] - _scaled(units[k] / scales[k], changes[k] @ flows[k]) for k in (0, 1)]
    spending = [sparse.csr_array(arcs[k].costs[None] @ flows[k]) for k in (0, 1)]
    signed = sparse.vstack(flows + pair if loss == "squared_hinge" else flows)
    overlap, triples, cone = _overlap(loss, pair, bounds, scales)

    # Clarabel minimises q·x with b − Ax in the cones: here the equations, the inequalities, then the triples.
    matrix = sparse.vstack([*balances, *spending, -signed, -triples], format="csc")
    limits = np.zeros(matrix.shape[0])
    limits[: 2 * size + 2] = size * np.r_[transport.masses.ravel(), budgets / units]
    cones = [clarabel.ZeroConeT(2 * size), clarabel.NonnegativeConeT(2 + signed.shape[0])]
    cones += [cone] * (triples.shape[0] // 3)
    settings = clarabel.DefaultSettings()
    for name, value in {"verbose": False, **setup.settings}.items():
        setattr(settings, name, value)
    no_squares = sparse.csc_array((len(overlap), len(overlap)))
    solution = clarabel.DefaultSolver(no_squares, -overlap, matrix, limits, cones, settings).solve()
    if str(solution.status) not in _WITH_AN_ANSWER:
        return None

    values, duals = np.array(solution.x), np.array(solution.z)
    moved = [np.maximum(flow @ values, 0) * unit / size for flow, unit in zip(flows, units, strict=True)]
    potentials = duals[: 2 * size].reshape(2, size) / scales
    found = Candidate(
        pair=transport.masses + [change @ mass for change, mass in zip(changes, moved, strict=True)],
        spent=np.array([each.costs @ mass for each, mass in zip(arcs, moved, strict=True)]),
        a=potentials[0, transport.places[0]],
        b=potentials[1, transport.places[1]],
        prices=duals[2 * size : 2 * size + 2] / units,
    )
    return found, potentials


def _variables(lengths: list[int]) -> list[Linear]:
    """Vectors of these lengths, which together are all the variables."""
    identity, ends = sparse.eye_array(sum(lengths), format="csr"), np.cumsum(lengths)
    return [identity[end - length : end] for length, end in zip(lengths, ends, strict=True)]


def _scaled(factors: Floats, vector: Linear) -> Linear:
    return sparse.diags_array(factors) @ vector


def _interleaved(*vectors: Linear) -> Linear:
    """The first entry of each vector, then the second of each, and so on."""
    stacked = sparse.vstack(vectors, format="csr")
    return stacked[np.arange(stacked.shape[0]).reshape(len(vectors), -1).T.ravel()]


def _incidence(arcs: Arcs, size: int) -> Any:
    """The matrix that takes flows on the arcs to the change of mass at each point."""
    count = len(arcs.costs)
    entries = np.r_[arcs.origins, arcs.destinations], np.tile(np.arange(count), 2)
    return sparse.csr_array((np.repeat([-1.0, 1.0], count), entries), shape=(size, count))


def _overlap(
    loss: str, pair: list[Linear], bounds: list[Linear], scales: Floats
) -> tuple[Floats, Linear, Any]:
    """Σ h(p0, p1) up to a constant, where p is `pair` times `scales`, as a weight for each variable.

    It holds when each three successive entries of the second result lie in the third, a cone.
    """
    (first, second), bound = pair, bounds[0]
    if loss == "exp":
        triples = _interleaved(first + second, bound, first - second)
        return np.sqrt(scales.prod(axis=0)) @ bound, triples, clarabel.SecondOrderConeT(3)
    total = _scaled(scales[0], first) + _scaled(scales[1], second)
    if loss == "squared_hinge":
        # 4ab/(a + b) = (a + b) − (a − b)²/(a + b), and the total mass is fixed.
        triples = _interleaved(total + bound, 2 * (first - second), total - bound)
        return (total - bound).sum(axis=0), triples, clarabel.SecondOrderConeT(3)
    # (t, p, total) is in the exponential cone when t ≤ −p·ln(p / total).
    entropy = scales.ravel() @ sparse.vstack(bounds) - (scales * np.log(scales)).ravel() @ sparse.vstack(pair)
    triples = sparse.vstack([_interleaved(bounds[k], pair[k], total) for k in (0, 1)])
    return entropy / math.log(2), triples, clarabel.ExponentialConeT()
