"""`direct`: H1 when the window is nearer to the fault's ball than to the baseline's."""

import math

from streamdet.jit import jitable


@jitable
def statistic(to_normal: float, to_fault: float) -> float:
    return to_normal - to_fault


def published_bound(rows: int, separation: float, radius: float) -> float:
    """exp(−n(D² − 2θD)²/8) bounds each error, for independent rows, equal radii and a threshold of 0."""
    return math.exp(-rows * (separation * max(0.0, separation - 2 * radius)) ** 2 / 8)


def sharp_bound(rows: int, separation: float, radius: float) -> float:
    """exp(−n(D − 2θ)²/4), from Hoeffding's inequality, under the same conditions."""
    return math.exp(-rows * max(0.0, separation - 2 * radius) ** 2 / 4)
