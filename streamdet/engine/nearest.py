"""Finding the ball that is nearest to a window, and measuring the window against it."""

import math
from typing import Any

import numpy as np

from streamdet.common.arrays import LARGEST, Floats, Singles
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import LANES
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
def _rounding_at(rule: Record, regime: Record, state: Record) -> int:
    at: int = regime["rounding_at"] + (state["rounding"] - 1) * rule["columns"]
    return at


@jitable
def _search(
    rule: Record,
    regime: Record,
    state: Record,
    metric_at: int,
    cap: float,
    reals: Floats,
    points: Singles,
    singles: Singles,
    doubles: Floats,
) -> tuple[int, float]:
    """The ball that is nearest to the window's mean row, and its squared distance."""
    if not regime["searched"]:
        return 0, 0.0
    columns, lanes = rule["columns"], -(-regime["balls"] // LANES) * LANES
    means, metric = doubles[rule["means_at"] :], reals[metric_at:]
    query, weights = singles[rule["query_at"] :][:columns], singles[rule["query_at"] + columns :][:columns]
    for c in range(columns):
        faulty = math.isnan(means[c])
        query[c] = 0.0 if faulty else min(LARGEST, max(-LARGEST, means[c]))
        weights[c] = 0.0 if faulty else metric[c]
    if state["rounding"]:
        allowances = reals[_rounding_at(rule, regime, state) :]
        for c in range(columns):
            weights[c] = _widened(np.float64(weights[c]), allowances[c])
    for c in range(columns if state["beyond"] else 0):
        weights[c] = _widened(np.float64(weights[c]), doubles[rule["doubts_at"] + c])
    distances = singles[rule["distances_at"] :][:lanes]
    weighted_distances(query, weights, points[regime["search_at"] :], cap, distances)
    nearest = 0
    for ball in range(regime["balls"]):
        if distances[ball] < distances[nearest]:
            nearest = ball
    return nearest, min(np.float64(distances[nearest]), 1e300)


@inlined
def find_nearest(
    rule: Record,
    regime: Record,
    mark: Record,
    state: Record,
    reals: Floats,
    points: Singles,
    singles: Singles,
    doubles: Floats,
) -> None:
    """Note in `mark` which of the regime's balls is nearest to the window's mean row, and how near."""
    found = _search(rule, regime, state, regime["metric_at"], math.inf, reals, points, singles, doubles)
    mark["nearest"], mark["distance"] = found


@inlined
def operating_point(
    rule: Record,
    regime: Record,
    state: Record,
    reals: Floats,
    points: Singles,
    singles: Singles,
    doubles: Floats,
) -> int:
    """The nearest ball, unless another agrees clearly better in speed: louder can pass for faster."""
    nearest: int = state["point"]
    ball, distance = _search(
        rule, regime, state, regime["point_metric_at"], _AGREES**2, reals, points, singles, doubles
    )
    return ball if _CLEARLY * distance < singles[rule["distances_at"] + nearest] else nearest


@inlined
def _sound_share(view: Record, frames: Record, means: Floats) -> float:
    """The share of the view's columns that can be judged. Rows of samples are compared only as a whole."""
    faulty = 0
    for c in range(view["dims"]):
        faulty += math.isnan(means[view["column"] + c])
    return 0.0 if faulty and not frames["summary"] else float(1 - faulty / view["dims"])


@inlined
def _upper_bound(rule: Record, view: Record, centres: Floats, scales: Floats, doubles: Floats) -> float:
    """Of the view's weighted statistic. The Gaussian kernel's feature map is linear to within √3/2 · |x|²."""
    if not view["centred"]:
        return math.inf
    means, squares, scatter = doubles[rule["means_at"] :], 0.0, 0.0
    for c in range(view["column"], view["column"] + view["dims"]):
        squares += ((means[c] - centres[c]) * scales[c]) ** 2
        scatter += means[rule["columns"] + c] * scales[c] ** 2
    bound: float = view["weight"] * (math.sqrt(squares) + math.sqrt(0.75) * (squares + scatter))
    return math.inf if math.isnan(bound) else bound


@jitable
def score_regime(
    rule: Record,
    regime: Record,
    mark: Record,
    state: Record,
    frames: Any,
    views: Any,
    reals: Floats,
    points: Singles,
    parts: Floats,
    singles: Singles,
    doubles: Floats,
) -> tuple[float, float]:
    """The largest and the sum of the views' weighted statistics, each of which goes into `parts`.

    A view that cannot be the largest keeps its upper bound there, and its slots catch up when it next can.
    The slots are kept while the ball stays the same. A window that moves to another is scored afresh.
    """
    ball, rounding = mark["nearest"], state["rounding"]
    if (
        mark["epoch"] != state["epoch"]
        or mark["ball"] != ball
        or mark["rounding"] != rounding
        or state["beyond"]
    ):
        # Doubts differ from one window to the next, so no later window can use the slots.
        mark["epoch"] = -1 if state["beyond"] else state["epoch"]
        mark["ball"] = ball
        mark["rounding"] = rounding
        for v in range(regime["first_view"], regime["stop_view"]):
            doubles[views[v]["scored_at"]] = 0
    centres = reals[regime["centres_at"] + ball * rule["columns"] :]
    scales = reals[regime["scales_at"] + ball * rule["columns"] :]
    largest, total, likeliest = 0.0, 0.0, regime["first_view"]
    for v in range(regime["first_view"], regime["stop_view"]):
        parts[v] = _upper_bound(rule, views[v], centres, scales, doubles)
        likeliest = v if parts[v] > parts[likeliest] else likeliest
    for turn in range(regime["first_view"], regime["stop_view"]):
        v = likeliest if turn == regime["first_view"] else turn - (turn <= likeliest)
        if parts[v] <= largest:
            continue
        view = views[v]
        own_frames, scale = frames[view["frames"]], scales[view["column"] :]
        parts[v] = 0.0
        sound = _sound_share(view, own_frames, doubles[rule["means_at"] :])
        if not sound:
            continue
        if rounding:
            allowances = reals[_rounding_at(rule, regime, state) + view["column"] :]
            for c in range(view["dims"]):
                doubles[rule["scale_at"] + c] = _widened(scale[c], allowances[c] * view["bandwidth"])
            scale = doubles[rule["scale_at"] :]
        if state["beyond"] and view["middle_at"] == view["end_at"]:  # A two-class view has no tolerance.
            doubts = doubles[rule["doubts_at"] + view["column"] :]
            for c in range(view["dims"]):
                doubles[rule["scale_at"] + c] = doubted(rule, view, scale[c], doubts[c])
            scale = doubles[rule["scale_at"] :]
        centre, scored = centres[view["column"] :], int(doubles[view["scored_at"]])
        doubles[view["scored_at"]] = state["since"]
        parts[v] = view["weight"] * score_view(
            rule, view, own_frames, state["since"], scored, centre, scale, points, singles, doubles
        )
        parts[v] /= math.sqrt(sound)  # The limit is for all columns, and fewer reach less far.
        largest, total = max(largest, parts[v]), total + parts[v]
    return largest, total
