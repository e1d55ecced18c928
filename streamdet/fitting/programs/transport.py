"""Optimal transport between the classes: their distance, and the hinge-loss program that reduces to it."""

import warnings

import msgspec
import numpy as np
from scipy.spatial.distance import cdist

from streamdet.arrays import Floats, Integers
from streamdet.errors import FitError
from streamdet.fitting.programs.points import check_size, checked_classes, gather, merge


class TransportProblem(msgspec.Struct, frozen=True):
    """The distinct points of each class, and the distances between the classes in multiples of `unit`."""

    support: Floats
    """The distinct points of both classes together."""
    places: list[Integers]
    """Where each class's points are in `support`."""
    masses: Floats
    """Each class as a distribution on `support`."""
    w0: Floats
    w1: Floats
    costs: Floats
    unit: float


class Candidate(msgspec.Struct, frozen=True):
    """A solver's answer, not yet checked."""

    pair: Floats
    """p0 and p1 on the support."""
    spent: Floats
    """The cost of the moves that made each of them."""
    a: Floats
    b: Floats
    """The dual variables of the masses of class 0 and class 1."""
    prices: Floats
    """λ0 and λ1."""


def transport_problem(x0: Floats, w0: Floats, x1: Floats, w1: Floats) -> TransportProblem:
    x0, w0, x1, w1 = checked_classes(x0, w0, x1, w1)
    support, (at0, at1) = merge(x0, x1)
    check_size(len(support))
    masses = np.array([gather(at0, w0, len(support)), gather(at1, w1, len(support))])
    places = [np.flatnonzero(each) for each in masses]
    w0, w1 = masses[0, places[0]], masses[1, places[1]]
    costs = cdist(support[places[0]], support[places[1]])
    unit = float(w0 @ costs @ w1) or 1.0
    return TransportProblem(support, places, masses, w0, w1, costs / unit, unit)


def distance(x0: Floats, w0: Floats, x1: Floats, w1: Floats) -> float:
    """The 1-Wasserstein distance between two sets of weighted points, with Euclidean cost.

    >>> round(distance(np.array([[0.0], [2.0]]), np.array([0.75, 0.25]), np.array([[3.0]]), np.ones(1)), 9)
    2.5
    """
    transport = transport_problem(x0, w0, x1, w1)
    return float(np.vdot(optimal_plan(transport, transport.costs)[0], transport.costs)) * transport.unit


def optimal_plan(transport: TransportProblem, costs: Floats) -> tuple[Floats, Floats, Floats]:
    """The optimal plan between the classes under `costs`, and its two potentials."""
    import ot

    with warnings.catch_warnings():
        # The failure that it warns of is raised below.
        warnings.simplefilter("ignore", UserWarning)
        plan, log = ot.emd(transport.w0, transport.w1, costs, numItermax=100_000_000, log=True)
    if log["warning"]:
        raise FitError(f"optimal transport failed ({log['warning']}): lower max_reference")
    return plan, log["u"], log["v"]


def solve_hinge(
    transport: TransportProblem, radii: Floats, full_plan: Floats, tolerance: float
) -> tuple[Candidate, Floats]:
    """The hinge program and its matching, for radii whose sum is below the cost of `full_plan`.

    Half its risk is the most mass that can be matched across the classes at a cost of θ0 + θ1. At a price λ,
    transport under min(λ·cost, 1) gives the best partial matching. Two matchings that bracket the budget
    suggest the next price, and their mixture spends the budget exactly.
    """
    costs, budget = transport.costs, float(radii.sum())
    # Two matchings, whose costs are under and over the budget.
    under, over = np.zeros_like(costs), full_plan
    for _ in range(100):
        under_cost, over_cost = np.vdot(under, costs), np.vdot(over, costs)
        price = max(0.0, (over.sum() - under.sum()) / (over_cost - under_cost))
        plan, u, v = optimal_plan(transport, np.minimum(price * costs, 1))
        plan[price * costs >= 1] = 0
        cost = np.vdot(plan, costs)
        if (plan.sum() - price * cost) - (under.sum() - price * under_cost) <= tolerance:
            break
        under, over = (plan, over) if cost <= budget else (under, plan)
    share = (budget - np.vdot(under, costs)) / np.vdot(over - under, costs)
    matching = under + share * (over - under)
    a, b = 2 * (u.max() - u), 2 * (1 - u.max() - v)
    return Candidate(*matched_pair(transport, matching, radii), a, b, np.full(2, 2 * price)), matching


def matched_pair(transport: TransportProblem, matching: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """The pair in which matched mass meets, and its costs. Each class moves in proportion to its radius."""
    shares = radii / radii.sum() if radii.any() else np.full(2, 0.5)
    forward = np.zeros(len(transport.support))
    forward[transport.places[0]] -= matching.sum(axis=1)
    forward[transport.places[1]] += matching.sum(axis=0)
    return transport.masses + np.outer(shares * [1, -1], forward), shares * np.vdot(matching, transport.costs)
