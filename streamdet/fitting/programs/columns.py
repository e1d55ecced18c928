"""The Wasserstein program for a smooth loss, by column generation.

Mass either stays or moves to a point of the other class, and at the optimum few of those m0·m1 routes carry
any. So solve on some routes, open those that the duals price as profitable, and repeat.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from streamdet.arrays import Floats, Integers
from streamdet.fitting.programs.flows import ATTEMPTS, Routes, solve_flows
from streamdet.fitting.programs.transport import Candidate, Classes, solve_hinge

_MAX_ROUNDS = 20


def candidates(classes: Classes, budgets: Floats, loss: str, full_plan: Floats) -> Iterator[Candidate]:
    """One answer a round, until no route is left to open. The caller judges them and stops."""
    if classes.support.shape[1] > 1:
        yield from _rounds(classes, budgets, loss, full_plan)
        return
    # On a line so many routes tie that rounds would be many, but steps between neighbours make up them all.
    for attempt in ATTEMPTS:
        if solved := solve_flows(classes, budgets, loss, [_neighbour_steps(classes)] * 2, attempt):
            yield solved[0]


def _rounds(classes: Classes, budgets: Floats, loss: str, full_plan: Floats) -> Iterator[Candidate]:
    matched = (solve_hinge(classes, budgets, full_plan, 1e-2)[1] > 0) | (full_plan > 0)
    # For each class, rows are its own points and columns the other's.
    costs, ends = [classes.costs, classes.costs.T], [classes.places, classes.places[::-1]]
    opened = [matched | _lowest(costs[0], 4, axis=0), matched.T | _lowest(costs[1], 4, axis=0)]
    closed = [np.zeros_like(each) for each in opened]
    for attempt in ATTEMPTS:
        for _ in range(_MAX_ROUNDS):
            routes = list(map(_routes, opened, costs, ends))
            if not (solved := solve_flows(classes, budgets, loss, routes, attempt)):
                break
            found, worth = solved
            yield found
            grown = False
            for side, (origins, goals) in enumerate(ends):
                net_cost = worth[side, origins, None] + found.prices[side] * costs[side] - worth[side, goals]
                promising = _lowest(net_cost, 4, axis=0) | _lowest(net_cost, 2, axis=1)
                grown |= bool((promising & ~opened[side] & (net_cost < 0)).any())
                # Closing clearly unprofitable routes keeps the solver's factors sparse. Each is closed only
                # once, or the rounds could go in a circle.
                margin = max(-0.5 * net_cost.min(), 1e-5)
                useful = (net_cost < margin) | _lowest(net_cost, 1, axis=0)
                closing = opened[side] & ~useful & ~closed[side]
                closed[side] |= closing
                opened[side] = (opened[side] & ~closing) | (promising & useful)
            if not grown:
                break


def _routes(opened: NDArray[np.bool_], costs: Floats, ends: list[Integers]) -> Routes:
    rows, columns = np.nonzero(opened & (costs > 0))
    return Routes(ends[0][rows], ends[1][columns], costs[rows, columns])


def _neighbour_steps(classes: Classes) -> Routes:
    line = classes.support[:, 0]
    order = np.argsort(line)
    steps = np.diff(line[order]) / classes.unit
    return Routes(np.r_[order[:-1], order[1:]], np.r_[order[1:], order[:-1]], np.r_[steps, steps])


def _lowest(values: Floats, count: int, axis: int) -> NDArray[np.bool_]:
    """A mask of the `count` lowest entries along `axis`."""
    count = min(count, values.shape[axis])
    order = np.argpartition(values, count - 1, axis=axis)
    mask = np.zeros(values.shape, dtype=bool)
    np.put_along_axis(mask, order.take(np.arange(count), axis), True, axis)
    return mask
