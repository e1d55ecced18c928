"""`np`: H1 when the window is far from the ball of all distributions within MMD θ of the baseline."""

import math

from streamdet.common.arrays import Floats, Singles
from streamdet.compiling.jit import jitable
from streamdet.kernels.sums import kernel_sums, weighted
from streamdet.methods.base import Method, Record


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


@jitable
def score_rows(
    view: Record, rows: Singles, normal: Singles, fault: Singles, first: Floats, second: Floats, work: Floats
) -> None:
    kernel_sums(view["form0"], rows, normal, first)


@jitable
def statistic(view: Record, rows: int, frames: int, later: float, first: float, second: float) -> float:
    return ball_distance(rows, later, first, view["own_sum0"], view["radius0"])


NP = Method(
    name="np",
    title="distance from the baseline's nearest MMD ball",
    lay_out=weighted,
    score_rows=score_rows,
    statistic=statistic,
    gram=True,
)
