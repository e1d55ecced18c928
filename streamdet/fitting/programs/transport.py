"""Optimal transport between the classes: their distance, and the hinge-loss program that reduces to it."""

import msgspec
import numpy as np
from scipy.spatial.distance import cdist

from streamdet.common.arrays import Floats, Integers
from streamdet.fitting.programs.matching import cheapest_plan, largest_matching, monotone_plan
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
    return float(np.vdot(optimal_plan(transport), transport.costs)) * transport.unit


def optimal_plan(transport: TransportProblem) -> Floats:
    """The cheapest way to move class 0 onto class 1."""
    if transport.support.shape[1] > 1:
        return cheapest_plan(transport.w0, transport.w1, transport.costs)
    rows, columns = (np.argsort(transport.support[places, 0]) for places in transport.places)
    plan = np.empty_like(transport.costs)
    plan[np.ix_(rows, columns)] = monotone_plan(transport.w0[rows], transport.w1[columns])
    return plan


def solve_hinge(transport: TransportProblem, radii: Floats, full_plan: Floats) -> Candidate:
    """The hinge program, for radii whose sum is below the cost of `full_plan`.

    Half its risk is the most mass that can be matched across the classes at a cost of θ0 + θ1.
    """
    found = largest_matching(transport.w0, transport.w1, transport.costs, float(radii.sum()), full_plan > 0)
    pair, spent = matched_pair(transport, found.plan, radii)
    return Candidate(pair, spent, 2 * found.u, 2 * found.v, np.full(2, 2 * found.price))


def matched_pair(transport: TransportProblem, matching: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """The pair in which matched mass meets, and its costs. Each class moves in proportion to its radius."""
    shares = radii / radii.sum() if radii.any() else np.full(2, 0.5)
    forward = np.zeros(len(transport.support))
    forward[transport.places[0]] -= matching.sum(axis=1)
    forward[transport.places[1]] += matching.sum(axis=0)
    return transport.masses + np.outer(shares * [1, -1], forward), shares * np.vdot(matching, transport.costs)
