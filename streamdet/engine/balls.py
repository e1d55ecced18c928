"""Finding the ball that is nearest to a window, and measuring the window against it."""

import math
from typing import Any

import numpy as np

from streamdet.arrays import Floats, Singles
from streamdet.engine.slots import score_view
from streamdet.jit import inlined, jitable
from streamdet.kernels.sums import weighted_distances
from streamdet.methods.base import Record
from streamdet.simd import LANES
from streamdet.simd.functions import FAR


@inlined
def _widened(scale: float, allowance: float) -> float:
    """The scale of a column whose spread, 1/scale, has `allowance` added in quadrature."""
    return scale / math.sqrt(1 + (scale * allowance) ** 2)


@inlined
def _rounding_at(rule: Record, regime: Record, state: Record) -> int:
    at: int = regime["rounding_at"] + (state["rounding"] - 1) * rule["columns"]
    return at


@jitable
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
    mark["nearest"], mark["distance"] = 0, 0.0
    if not regime["searched"]:
        return
    columns, lanes = rule["columns"], -(-regime["balls"] // LANES) * LANES
    means, metric = doubles[rule["means_at"] :], reals[regime["metric_at"] :]
    query, weights = singles[rule["query_at"] :][:columns], singles[rule["query_at"] + columns :][:columns]
    for c in range(columns):
        faulty = math.isnan(means[c])
        query[c], weights[c] = 0.0 if faulty else min(FAR, max(-FAR, means[c])), 0.0 if faulty else metric[c]
    if state["rounding"]:
        allowances = reals[_rounding_at(rule, regime, state) :]
        for c in range(columns):
            weights[c] = _widened(np.float64(weights[c]), allowances[c])
    distances = singles[rule["distances_at"] :][:lanes]
    weighted_distances(query, weights, points[regime["search_at"] :], distances)
    nearest = 0
    for ball in range(regime["balls"]):
        if distances[ball] < distances[nearest]:
            nearest = ball
    mark["nearest"], mark["distance"] = nearest, min(np.float64(distances[nearest]), 1e300)


@inlined
def _sound_share(view: Record, frames: Record, means: Floats) -> float:
    """The share of the view's columns that can be judged. Rows of samples are compared only as a whole."""
    faulty = 0
    for c in range(view["dims"]):
        faulty += math.isnan(means[view["column"] + c])
    return 0.0 if faulty and not frames["summary"] else float(1 - faulty / view["dims"])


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

    The slots are kept while the ball stays the same. A window that moves to another is scored afresh.
    """
    ball, rounding = mark["nearest"], state["rounding"]
    if mark["epoch"] != state["epoch"] or mark["ball"] != ball or mark["rounding"] != rounding:
        mark["epoch"], mark["ball"], mark["rounding"], mark["scored"] = state["epoch"], ball, rounding, 0
    centres = reals[regime["centres_at"] + ball * rule["columns"] :]
    scales = reals[regime["scales_at"] + ball * rule["columns"] :]
    largest = total = 0.0
    for v in range(regime["first_view"], regime["stop_view"]):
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
        centre = centres[view["column"] :]
        parts[v] = view["weight"] * score_view(
            rule, view, own_frames, state["since"], mark["scored"], centre, scale, points, singles, doubles
        )
        parts[v] /= math.sqrt(sound)  # The limit is for all columns, and fewer reach less far.
        largest, total = max(largest, parts[v]), total + parts[v]
    mark["scored"] = state["since"]
    return largest, total
