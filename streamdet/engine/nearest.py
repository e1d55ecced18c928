"""Finding the ball that is nearest to a window, and measuring the window against it."""

import math

import numpy as np

from streamdet.common.arrays import LARGEST, Floats
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import LANES, plus, upto
from streamdet.engine.records import DOUBTS, MEANS, VARIANCES, Arrays
from streamdet.engine.slots import score_view
from streamdet.kernels.sums import weighted_distances
from streamdet.methods.base import Record

_AGREES = 10.0  # units of the metric, beyond which a column has changed
_CLEARLY = 1.5  # a ratio of squared distances that noise seldom gives


@inlined
def _widened(scale: float, allowance: float) -> float:
    """The scale of a column whose spread, 1/scale, has `allowance` added in quadrature."""
    return scale / math.sqrt(1 + (scale * allowance) ** 2)


@inlined
def doubted(rule: Record, view: Record, scale: float, doubt: float) -> float:
    """The scale of a column of the view, whose tolerance has `doubt` added in quadrature."""
    return _widened(scale, doubt * view["weight"] * math.sqrt(view["dims"]) / rule["inside"])


@inlined
def of_ball(rule: Record, regime: Record, ball: int, reals: Floats) -> tuple[Floats, Floats]:
    """Its centre and its scale, by column."""
    at = ball * rule["columns"]
    return reals[regime["centres_at"] + at :], reals[regime["scales_at"] + at :]


@inlined
def _allowances_at(rule: Record, state: Record, regime: Record) -> int:
    """Where `reals` say how far the window's rounding moves each column."""
    return int(regime["rounding_at"] + (state["rounding"] - 1) * rule["columns"])


@jitable
def _search(
    rule: Record, state: Record, arrays: Arrays, regime: Record, metric_at: int, cap: float
) -> tuple[int, float]:
    """The ball that is nearest to the window's mean row, and its squared distance."""
    columns, lanes, singles = rule["columns"], -(-regime["balls"] // LANES) * LANES, arrays.singles
    means, metric = arrays.moments[MEANS], arrays.reals[metric_at:]
    query, weights = singles[rule["query_at"] :][:columns], singles[rule["query_at"] + columns :][:columns]
    for c in upto(columns):
        faulty = math.isnan(means[c])
        query[c] = 0.0 if faulty else min(LARGEST, max(-LARGEST, means[c]))
        weights[c] = 0.0 if faulty else metric[c]
    if state["rounding"]:
        allowances = arrays.reals[_allowances_at(rule, state, regime) :]
        for c in upto(columns):
            weights[c] = _widened(np.float64(weights[c]), allowances[c])
    for c in range(columns if state["beyond"] else 0):
        weights[c] = _widened(np.float64(weights[c]), arrays.moments[DOUBTS, c])
    distances = singles[rule["distances_at"] :][:lanes]
    weighted_distances(query, weights, arrays.points[regime["search_at"] :], cap, distances)
    nearest = 0
    for ball in upto(regime["balls"]):
        if distances[ball] < distances[nearest]:
            nearest = ball
    return nearest, min(np.float64(distances[nearest]), 1e300)


@inlined
def nearest_ball(rule: Record, state: Record, arrays: Arrays, regime: Record) -> tuple[int, float]:
    if not regime["searched"]:
        return 0, 0.0
    return _search(rule, state, arrays, regime, regime["metric_at"], math.inf)


@inlined
def operating_point(rule: Record, state: Record, arrays: Arrays, regime: Record) -> int:
    """The nearest ball, unless another agrees clearly better in speed: louder can pass for faster."""
    if not regime["searched"]:
        return 0
    nearest: int = state["point"]
    ball, distance = _search(rule, state, arrays, regime, regime["point_metric_at"], _AGREES**2)
    return ball if _CLEARLY * distance < arrays.singles[rule["distances_at"] + nearest] else nearest


@inlined
def _sound_share(view: Record, frames: Record, means: Floats) -> float:
    """The share of the view's columns that can be judged. Rows of samples are compared only as a whole."""
    faulty, own = 0, means[view["column"] :]
    for c in upto(view["dims"]):
        faulty += math.isnan(own[c])
    return 0.0 if faulty and not frames["summary"] else float(1 - faulty / view["dims"])


@inlined
def _upper_bound(view: Record, centres: Floats, scales: Floats, moments: Floats) -> float:
    """Of the view's weighted statistic. The Gaussian kernel's feature map is linear to within √3/2 · |x|²."""
    if not view["centred"]:
        return math.inf
    first, squares, scatter = view["column"], 0.0, 0.0
    means, variances = moments[MEANS][first:], moments[VARIANCES][first:]
    centre, scale = centres[first:], scales[first:]
    for c in upto(view["dims"]):
        squares = plus(squares, ((means[c] - centre[c]) * scale[c]) ** 2)
        scatter = plus(scatter, variances[c] * scale[c] ** 2)
    bound: float = view["weight"] * (math.sqrt(squares) + math.sqrt(0.75) * (squares + scatter))
    return math.inf if math.isnan(bound) else bound


@inlined
def _write_scale(
    rule: Record, state: Record, arrays: Arrays, regime: Record, view: Record, scales: Floats
) -> None:
    """The ball's scale for the view's columns, widened for rounding and for doubts about the inputs."""
    for c in upto(view["dims"]):
        column = view["column"] + c
        scale = scales[column]
        if state["rounding"]:
            scale = _widened(
                scale, arrays.reals[_allowances_at(rule, state, regime) + column] * view["bandwidth"]
            )
        if state["beyond"] and view["middle_at"] == view["end_at"]:  # A two-class view has no tolerance.
            scale = doubted(rule, view, scale, arrays.moments[DOUBTS, column])
        arrays.doubles[rule["scale_at"] + c] = scale


@jitable
def score_regime(rule: Record, state: Record, arrays: Arrays, index: int) -> tuple[float, float]:
    """The largest and the sum of the views' weighted statistics, each of which goes into the notes.

    A view that cannot be the largest keeps its upper bound there, and its slots catch up when it next can.
    The slots are kept while the ball stays the same. A window that moves to another is scored afresh.
    """
    regime, mark, views, parts = arrays.regimes[index], arrays.marks[index], arrays.views, arrays.notes
    first, stop, ball = regime["first_view"], regime["stop_view"], mark["nearest"]
    is_kept = (
        mark["epoch"] == state["epoch"] and mark["ball"] == ball and mark["rounding"] == state["rounding"]
    )
    if state["beyond"] or not is_kept:
        # Doubts differ from one window to the next, so no later window can use the slots.
        mark["epoch"] = -1 if state["beyond"] else state["epoch"]
        mark["ball"], mark["rounding"] = ball, state["rounding"]
        for v in range(first, stop):
            arrays.doubles[views[v]["scored_at"]] = 0
    centres, scales = of_ball(rule, regime, ball, arrays.reals)
    largest, total, likeliest = 0.0, 0.0, first
    for v in range(first, stop):
        parts[v] = _upper_bound(views[v], centres, scales, arrays.moments)
        likeliest = v if parts[v] > parts[likeliest] else likeliest
    for turn in range(first, stop):
        v = likeliest if turn == first else turn - (turn <= likeliest)
        if parts[v] <= largest:
            continue
        view, parts[v] = views[v], 0.0
        sound = _sound_share(view, arrays.frames[view["frames"]], arrays.moments[MEANS])
        if not sound:
            continue
        _write_scale(rule, state, arrays, regime, view, scales)
        statistic = score_view(rule, view, state["since"], centres[view["column"] :], arrays)
        # The limit is for all columns, and fewer reach less far.
        parts[v] = view["weight"] * statistic / math.sqrt(sound)
        largest, total = max(largest, parts[v]), total + parts[v]
    return largest, total
