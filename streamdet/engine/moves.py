"""How an H1 window differs from its operating point, and how much of that the open alarm has not yet told."""

import math
from typing import Any

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import FAR
from streamdet.compiling.jit import jitable
from streamdet.engine.nearest import doubted
from streamdet.methods.base import Record

GROWTH = 2.0  # the factor by which a column may outgrow what was told of it, and still be the same change


@jitable
def write_moves(
    rule: Record, state: Record, regime: Record, views: Any, reals: Floats, doubles: Floats, told: Floats
) -> float:
    """Write each column's move, so scaled that a view's moves have a length of 1 at its limit.

    Returns the greatest length of the part of a view's moves that is beyond `told`.
    """
    centres = reals[regime["centres_at"] + state["point"] * rule["columns"] :]
    scales = reals[regime["scales_at"] + state["point"] * rule["columns"] :]
    means, moved, greatest = doubles[rule["means_at"] :], doubles[rule["moved_at"] :], 0.0
    for c in range(rule["columns"]):
        moved[c] = 0.0
    for v in range(regime["first_view"], regime["stop_view"]):
        view, squares = views[v], 0.0
        for c in range(view["column"], view["column"] + view["dims"]):
            if not math.isnan(means[c]):  # as it is for a faulty sensor
                scale = scales[c]
                if state["beyond"]:
                    scale = doubted(rule, view, scale, doubles[rule["doubts_at"] + c])
                moved[c] = min(
                    max((means[c] - centres[c]) * scale * view["weight"] / rule["inside"], -FAR), FAR
                )
                squares += max(0.0, abs(moved[c]) - GROWTH * told[c]) ** 2
        greatest = max(greatest, squares)
    return math.sqrt(greatest)
