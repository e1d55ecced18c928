"""`direct`: H1 when the window is nearer to the fault's ball than to the baseline's."""

import math

from streamdet.common.arrays import Floats, Singles
from streamdet.compiling.jit import jitable
from streamdet.kernels.sums import kernel_sums, weighted
from streamdet.methods.base import Method, Record, Report
from streamdet.methods.neyman_pearson import ball_distance


@jitable
def score_rows(
    view: Record, rows: Singles, normal: Singles, fault: Singles, first: Floats, second: Floats, work: Floats
) -> None:
    kernel_sums(view["form0"], rows, normal, first)
    kernel_sums(view["form1"], rows, fault, second)


@jitable
def statistic(view: Record, rows: int, frames: int, later: float, first: float, second: float) -> float:
    to_normal = ball_distance(rows, later, first, view["own_sum0"], view["radius0"])
    return to_normal - ball_distance(rows, later, second, view["own_sum1"], view["radius1"])


def published_bound(rows: int, separation: float, radius: float) -> float:
    """exp(−n(D² − 2θD)²/8) bounds each error, for independent rows, equal radii and a threshold of 0."""
    return math.exp(-rows * (separation * max(0.0, separation - 2 * radius)) ** 2 / 8)


def sharp_bound(rows: int, separation: float, radius: float) -> float:
    """exp(−n(D − 2θ)²/4), from Hoeffding's inequality, under the same conditions."""
    return math.exp(-rows * max(0.0, separation - 2 * radius) ** 2 / 4)


def _guarantees(view: Report) -> tuple[Report, float]:
    rows, separation, (radius, other) = view["rows"], view["separation"], view["radius"]
    if radius != other:
        return {}, 0.0
    bounds = {
        "error_bound": sharp_bound(rows, separation, radius),
        "published_error_bound": published_bound(rows, separation, radius),
    }
    return bounds, (separation - 2 * radius) ** 2 / 4


DIRECT = Method(
    name="direct",
    title="the nearer of two MMD balls",
    lay_out=weighted,
    score_rows=score_rows,
    statistic=statistic,
    train=lambda problem: problem.balls(),
    guarantees=_guarantees,
    gram=True,
    inclusive=True,
)
