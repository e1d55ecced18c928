"""The Wasserstein program for a smooth loss, by column generation.

Mass either stays or moves to a point of the other class, and at the optimum few of those m0·m1 arcs carry
any. So solve on some arcs, open those that the duals price as profitable, and repeat.
"""

from collections.abc import Iterator

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.fitting.programs.flows import SETUPS, Arcs, solve_flows
from streamdet.fitting.programs.matching import Mask, lowest
from streamdet.fitting.programs.transport import Candidate, TransportProblem

_MAX_ROUNDS = 20


def candidates(
    transport: TransportProblem, budgets: Floats, loss: str, full_plan: Floats
) -> Iterator[Candidate]:
    """One answer a round, until no arc is left to open. The caller judges them and stops."""
    if transport.support.shape[1] > 1:
        yield from _rounds(transport, budgets, loss, full_plan)
        return
    # On a line so many arcs tie that rounds would be many, but steps between neighbours make up them all.
    for setup in SETUPS:
        if solved := solve_flows(transport, budgets, loss, [_neighbour_steps(transport)] * 2, setup):
            yield solved[0]


def _rounds(
    transport: TransportProblem, budgets: Floats, loss: str, full_plan: Floats
) -> Iterator[Candidate]:
    matched = full_plan > 0
    # For each class, rows are its own points and columns the other's.
    costs, ends = [transport.costs, transport.costs.T], [transport.places, transport.places[::-1]]
    opened = [matched | lowest(costs[0], 4, axis=0), matched.T | lowest(costs[1], 4, axis=0)]
    closed = [np.zeros_like(each) for each in opened]
    for setup in SETUPS:
        for _ in range(_MAX_ROUNDS):
            arcs = list(map(_arcs, opened, costs, ends))
            if not (solved := solve_flows(transport, budgets, loss, arcs, setup)):
                break
            found, potentials = solved
            yield found
            grown = False
            for side, (origins, destinations) in enumerate(ends):
                reduced_cost = (
                    potentials[side, origins, None]
                    + found.prices[side] * costs[side]
                    - potentials[side, destinations]
                )
                promising = lowest(reduced_cost, 4, axis=0) | lowest(reduced_cost, 2, axis=1)
                grown |= bool((promising & ~opened[side] & (reduced_cost < 0)).any())
                # Closing clearly unprofitable arcs keeps the solver's factors sparse. Each is closed only
                # once, or the rounds could go in a circle.
                margin = max(-0.5 * reduced_cost.min(), 1e-5)
                useful = (reduced_cost < margin) | lowest(reduced_cost, 1, axis=0)
                closing = opened[side] & ~useful & ~closed[side]
                closed[side] |= closing
                opened[side] = (opened[side] & ~closing) | (promising & useful)
            if not grown:
                break


def _arcs(opened: Mask, costs: Floats, ends: list[Integers]) -> Arcs:
    rows, columns = np.nonzero(opened & (costs > 0))
    return Arcs(ends[0][rows], ends[1][columns], costs[rows, columns])


def _neighbour_steps(transport: TransportProblem) -> Arcs:
    line = transport.support[:, 0]
    order = np.argsort(line)
    steps = np.diff(line[order]) / transport.unit
    return Arcs(np.r_[order[:-1], order[1:]], np.r_[order[1:], order[:-1]], np.r_[steps, steps])
