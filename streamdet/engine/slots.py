"""One view's ring of slots: the incremental Gram sums.

A row meets the reference once, on arrival, and its slot keeps the scores. The slot also gathers the row's
kernel values with all later rows, so a row leaves the window by no longer being read. Nothing is ever
subtracted, and a window's sums are added in the rows' order: the result depends on its samples alone.
"""

import math

import numpy as np

from streamdet.arrays import Floats, Singles
from streamdet.engine.layout import BATCH, Record
from streamdet.engine.rows import compute_row, frame_start, frames_before
from streamdet.jit import jitable
from streamdet.kernels.sums import FAR, LANES, credit_slots, kernel_sums, least_costs, log_kernel_sums
from streamdet.methods import DIRECT, FINITE, NP, SMOOTHING, direct, finite, smoothing, wasserstein
from streamdet.methods.neyman_pearson import ball_distance


@jitable
def _meet_references(view: Record, points: Singles, rows: Singles, first: Floats, second: Floats) -> None:
    """Score `rows`. The Gram sums fill `first` and `second`; any other test leaves its score in `first`."""
    method = view["method"]
    for side in range(1 if method == NP else 2):
        out = second if side else first
        start, stop = (view["middle_at"], view["end_at"]) if side else (view["points_at"], view["middle_at"])
        if method <= DIRECT:
            kernel_sums(view["form1"] if side else view["form0"], rows, points[start:stop], out)
        elif method == SMOOTHING:
            log_kernel_sums(view["kernel"], rows, points[start:stop], out)
        else:
            least_costs(view["slope1"] if side else view["slope0"], rows, points[start:stop], out)
    if method > DIRECT:
        for i in range(len(first)):
            if method == SMOOTHING:
                first[i] = smoothing.row_score(first[i], second[i])
            elif method == FINITE:
                first[i] = finite.row_score(first[i], second[i])
            else:
                first[i] = wasserstein.row_score(view["loss"], first[i], second[i])


@jitable
def _total(view: Record, sums: Floats, oldest: int, count: int) -> float:
    """The view's statistic from its `count` live slots: NaN when most of their rows are missing."""
    capacity, at = view["capacity"], view["sums_at"]
    rows, later, first, second = 0, 0.0, 0.0, 0.0
    unwrapped = min(count, capacity - oldest)
    for start, stretch in ((at + oldest, unwrapped), (at, count - unwrapped)):
        laters, firsts, seconds = sums[start:], sums[start + capacity :], sums[start + 2 * capacity :]
        for i in range(stretch):
            if not math.isnan(firsts[i]):
                rows += 1
                later += laters[i]
                first += firsts[i]
                second += seconds[i]
    if rows == 0 or 2 * rows < count or math.isnan(later + second):
        return math.nan
    if view["method"] > DIRECT:
        return first / rows if view["method"] == FINITE else first * (count / rows)
    to_normal = ball_distance(rows, later, first, view["own_sum0"], view["radius0"])
    if view["method"] == NP:
        return to_normal
    return direct.statistic(to_normal, ball_distance(rows, later, second, view["own_sum1"], view["radius1"]))


@jitable
def score_window(
    rule: Record,
    view: Record,
    state: Record,
    reals: Floats,
    points: Singles,
    window: Floats,
    slots: Singles,
    sums: Floats,
) -> float:
    """Bring the ring up to date with `window`, the latest samples, and return the view's statistic."""
    dims, capacity, span = view["dims"], view["capacity"], view["span"]
    begin = state["since"] - len(window)
    oldest, stop = frames_before(view, begin), frames_before(view, state["since"] - span + 1)
    index = max(oldest, frames_before(view, state["scored"] - span + 1)) if state["scored"] else oldest
    holes = state["last_missing"] > begin

    frame = sums[rule["frame_at"] : rule["frame_at"] + view["width"] * span].reshape(view["width"], span)
    work, row = sums[rule["work_at"] :], sums[rule["row_at"] : rule["row_at"] + dims]
    centre, scale = reals[view["scaling_at"] :], reals[view["scaling_at"] + dims :]
    ring, batch = slots[view["slots_at"] : view["slots_at"] + capacity * dims], slots[rule["batch_at"] :]
    later = sums[view["sums_at"] : view["sums_at"] + capacity]
    kept = sums[view["sums_at"] + capacity :]
    first, second = sums[rule["scores_at"] :], sums[rule["scores_at"] + BATCH :]
    places = sums[rule["scores_at"] + 2 * BATCH :]

    head = oldest % capacity
    while index < stop:
        size = 0
        while index < stop and size < BATCH:
            unwrapped = head + index - oldest
            slot = unwrapped - capacity if unwrapped >= capacity else unwrapped
            samples = window[frame_start(view, index) - begin :]
            index += 1
            kept[slot] = math.nan
            if not compute_row(view, reals, samples, holes, frame, work, row):
                continue
            point = batch[size * dims : (size + 1) * dims]
            column = ring[slot // LANES * LANES * dims + slot % LANES :]
            for c in range(dims):
                point[c] = min(FAR, max(-FAR, (row[c] - centre[c]) * scale[c]))
                column[np.uintp(c * LANES)] = point[c]
            places[size] = unwrapped
            size += 1
        if size:
            _meet_references(view, points, batch[: size * dims], first[:size], second[:size])
        for i in range(size):
            unwrapped = int(places[i])
            slot = unwrapped - capacity if unwrapped >= capacity else unwrapped
            kept[slot], kept[capacity + slot] = first[i], second[i]
            if view["method"] <= DIRECT:
                point = batch[i * dims : (i + 1) * dims]
                credit_slots(view["kernel"], point, ring, later, head // LANES, -(-unwrapped // LANES))
            later[slot] = 0.0  # Until now the slot held no earlier row, and gathered only rubbish.
    return _total(view, sums, head, stop - oldest)
