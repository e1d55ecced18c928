"""`np`: H1 when the window is far from the ball of all distributions within MMD θ of the baseline."""

import math

from streamdet.jit import jitable


@jitable
def ball_distance(rows: int, later: float, cross: float, own_sum: float, radius: float) -> float:
    """max(0, MMD − θ), from the sums over the window's slots against later rows and the reference."""
    squared = (rows + 2 * later) / (rows * rows) + own_sum - 2 * cross / rows
    return max(0.0, math.sqrt(max(0.0, squared)) - radius)


def published_threshold(rows: int, alpha: float) -> float:
    """γ = √(2/n)·(1 + √(−ln α)), which keeps `alpha` over the whole ball for independent rows.

    >>> round(published_threshold(100, 0.01), 4)
    0.4449
    """
    return math.sqrt(2 / rows) * (1 + math.sqrt(-math.log(alpha)))
