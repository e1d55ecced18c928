"""One view's ring of slots: the incremental Gram sums.

A row meets the reference once, on arrival, and its slot keeps the scores. The slot also gathers the row's
kernel values with all later rows, so a row leaves the window by no longer being read. Nothing is ever
subtracted, and a window's sums are added in the rows' order: the result depends on its samples alone.
"""

import math

import numpy as np

from streamdet import methods
from streamdet.arrays import Floats, Singles
from streamdet.engine.layout import BATCH
from streamdet.engine.rows import first_new_frame, live_frames
from streamdet.jit import inlined
from streamdet.kernels.sums import FAR, LANES, credit_slots
from streamdet.methods.base import Record


@inlined
def _total(view: Record, doubles: Floats, oldest: int, count: int) -> float:
    """The view's statistic from its `count` live slots."""
    capacity, at = view["capacity"], view["sums_at"]
    rows, later, first, second = 0, 0.0, 0.0, 0.0
    unwrapped = min(count, capacity - oldest)
    for start, stretch in ((at + oldest, unwrapped), (at, count - unwrapped)):
        laters, firsts, seconds = (
            doubles[start:],
            doubles[start + capacity :],
            doubles[start + 2 * capacity :],
        )
        for i in range(stretch):
            if not math.isnan(firsts[i]):
                rows += 1
                later += laters[i]
                first += firsts[i]
                second += seconds[i]
    if rows == 0 or 2 * rows < count or math.isnan(later + second):  # A plugin's kernel failed.
        return math.nan
    statistic: float = methods.statistic(view["method"], view, rows, count, later, first, second)
    return statistic


@inlined
def score_view(
    rule: Record,
    view: Record,
    frames: Record,
    since: int,
    scored: int,
    centre: Floats,
    scale: Floats,
    points: Singles,
    singles: Singles,
    doubles: Floats,
) -> float:
    """Score the rows that were not complete after `scored` samples, and return the view's statistic."""
    dims, capacity, stride = view["dims"], view["capacity"], frames["dims"] + 1
    oldest, stop = live_frames(frames, since, rule["window"])
    index = first_new_frame(frames, oldest, scored)

    rows = doubles[frames["ring_at"] :]
    ring, batch = singles[view["slots_at"] : view["slots_at"] + capacity * dims], singles[rule["batch_at"] :]
    later = doubles[view["sums_at"] : view["sums_at"] + capacity]
    kept = doubles[view["sums_at"] + capacity :]
    first, second = doubles[rule["scores_at"] :], doubles[rule["scores_at"] + BATCH :]
    places = doubles[rule["scores_at"] + 2 * BATCH :]
    normal, fault = points[view["points_at"] : view["middle_at"]], points[view["middle_at"] : view["end_at"]]

    head, source = oldest % capacity, index % frames["capacity"]
    while index < stop:
        size = 0
        while index < stop and size < BATCH:
            unwrapped = head + index - oldest
            slot = unwrapped - capacity if unwrapped >= capacity else unwrapped
            row, usable = rows[source * stride + view["start"] :], rows[(source + 1) * stride - 1]
            index, source = index + 1, source + 1 if source + 1 < frames["capacity"] else 0
            kept[slot] = math.nan
            if not usable:
                continue
            point = batch[size * dims : (size + 1) * dims]
            column = ring[slot // LANES * LANES * dims + slot % LANES :]
            for c in range(dims):
                value = (row[c] - centre[c]) * scale[c]
                # A faulty sensor's column counts as usual, so that the others are still judged.
                if not abs(value) <= FAR:
                    value = 0.0 if math.isnan(value) else math.copysign(FAR, value)
                point[c] = value
                column[np.uintp(c * LANES)] = point[c]
            places[size], second[size] = unwrapped, 0.0
            size += 1
        if size:
            methods.score_rows(
                view["method"], view, batch[: size * dims], normal, fault, first[:size], second[:size]
            )
        for i in range(size):
            unwrapped = int(places[i])
            slot = unwrapped - capacity if unwrapped >= capacity else unwrapped
            kept[slot], kept[capacity + slot] = first[i], second[i]
            if view["gram"]:
                point = batch[i * dims : (i + 1) * dims]
                credit_slots(view["kernel"], point, ring, later, head // LANES, -(-unwrapped // LANES))
            later[slot] = 0.0  # Until now the slot held no earlier row, and gathered only rubbish.
    return _total(view, doubles, head, stop - oldest)
