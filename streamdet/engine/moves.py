"""How an H1 window differs from its operating point, and how much of that the open alarm has not yet told."""

import math

from streamdet.compiling.elementary import FAR, fill
from streamdet.compiling.jit import jitable
from streamdet.engine.nearest import doubted, of_ball
from streamdet.engine.records import DOUBTS, MEANS, MOVES, Arrays
from streamdet.methods.base import Record

GROWTH = 2.0  # the factor by which a column may outgrow what was told of it, and still be the same change


@jitable
def write_moves(rule: Record, state: Record, arrays: Arrays, regime: Record) -> float:
    """Write each column's move, so scaled that a view's moves have a length of 1 at its limit.

    Returns the greatest length of the part of a view's moves that the alarm has not told.
    """
    centres, scales = of_ball(rule, regime, state["point"], arrays.reals)
    means, moves, doubts = arrays.moments[MEANS], arrays.moments[MOVES], arrays.moments[DOUBTS]
    told, greatest = arrays.notes[rule["told_at"] :], 0.0
    fill(moves, 0.0)
    for v in range(regime["first_view"], regime["stop_view"]):
        view, squares = arrays.views[v], 0.0
        for c in range(view["column"], view["column"] + view["dims"]):
            if not math.isnan(means[c]):  # as it is for a faulty sensor
                scale = doubted(rule, view, scales[c], doubts[c]) if state["beyond"] else scales[c]
                move = (means[c] - centres[c]) * scale * view["weight"] / rule["inside"]
                moves[c] = min(max(move, -FAR), FAR)
                squares += max(0.0, abs(moves[c]) - GROWTH * told[c]) ** 2
        greatest = max(greatest, squares)
    return math.sqrt(greatest)
