"""One view's ring of slots: the incremental Gram sums.

A row meets the reference once, on arrival, and its slot keeps the scores. The slot also gathers the row's
kernel values with all later rows, so a row leaves the window by no longer being read. Nothing is ever
subtracted, and a window's sums are added in the rows' order: the result depends on its samples alone.
"""

import math

from streamdet import methods
from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import EXP2_SCALE, clipped, fill
from streamdet.compiling.jit import inlined
from streamdet.compiling.simd import (
    LANES,
    OCTET,
    added,
    as_table,
    as_values,
    each,
    indices,
    inner,
    magnitude,
    store,
    upto,
    where_positive,
    zero,
)
from streamdet.engine.records import SLOT_LINES, Arrays
from streamdet.engine.rows import first_new_frame, live_frames, wrapped
from streamdet.kernels.sums import NORM_FACTOR, credit_slots
from streamdet.methods.base import Record

# The lines of a view's sums, each with a place for every slot.
_USABLE, _LATER, _FIRST, _SECOND = range(SLOT_LINES)


@inlined
def _total(view: Record, sums: Floats, oldest: int, count: int) -> float:
    """The view's statistic from its `count` live slots."""
    rows, later, first, second = 0, 0.0, 0.0, 0.0
    unwrapped = min(count, view["capacity"] - oldest)
    for start, stretch in ((oldest, unwrapped), (0, count - unwrapped)):
        usable, laters = sums[_USABLE][start:], sums[_LATER][start:]
        firsts, seconds = sums[_FIRST][start:], sums[_SECOND][start:]
        for i in upto(stretch):
            if usable[i]:
                rows += 1
                later += laters[i]
                first += firsts[i]
                second += seconds[i]
    if rows == 0 or 2 * rows < count or math.isnan(later + first + second):  # A plugin's kernel failed.
        return math.nan
    statistic: float = methods.statistic(view["method"], view, rows, count, later / EXP2_SCALE, first, second)
    return statistic


@inlined
def score_view(rule: Record, view: Record, since: int, centre: Floats, arrays: Arrays) -> float:
    """Score the rows that have come since the view was last scored, and return its statistic."""
    points, singles, doubles = arrays.points, arrays.singles, arrays.doubles
    frames, dims, capacity = arrays.frames[view["frames"]], view["dims"], view["capacity"]
    scale = doubles[rule["scale_at"] :]
    oldest, stop = live_frames(frames, since, rule["window"])
    index = first_new_frame(frames, oldest, int(doubles[view["scored_at"]]))
    doubles[view["scored_at"]] = since
    ring = as_values(doubles[frames["ring_at"] :], (frames["octets"], frames["dims"] + 1), OCTET)
    slots = singles[view["slots_at"] :]
    sums = as_table(doubles[view["sums_at"] :], (SLOT_LINES, capacity))
    usable_octets = as_values(sums[_USABLE], (capacity // OCTET,), OCTET)
    normal, fault = points[view["points_at"] : view["middle_at"]], points[view["middle_at"] : view["end_at"]]
    head, place = wrapped(oldest, capacity), wrapped(index // OCTET, len(ring))

    while index < stop:  # The new rows of one block of slots at a time.
        count, unwrapped = min(stop - index, LANES - index % LANES), head + index - oldest
        slot = unwrapped - capacity if unwrapped >= capacity else unwrapped
        block, lane = as_table(slots[slot // LANES * (dims + 1) * LANES :], (dims + 1, LANES)), slot % LANES
        for at in range(lane - lane % OCTET, lane + count, OCTET):
            columns, squares = ring[place][view["start"] :], zero(ring)
            for c in each(dims):
                value = clipped((columns[c] - inner(centre, c)) * inner(scale, c))
                # A faulty sensor's column is NaN. It counts as usual, so that the others are still judged.
                value = where_positive(magnitude(value), value)
                store(value, block, c, at)
                squares = added(squares, value * value)
            store(squares * NORM_FACTOR, block, dims, at)
            usable_octets[(slot - lane + at) // OCTET] = ring[place, frames["dims"]]
            place = place + 1 if place + 1 < len(ring) else 0

        rows, new = block[:, lane : lane + count], slice(slot, slot + count)
        usable, later = sums[_USABLE][new], sums[_LATER][new]
        first, second = sums[_FIRST][new], sums[_SECOND][new]
        fill(second, 0.0)
        methods.score_rows(view["method"], view, rows, normal, fault, first, second, later)
        fill(later, 0.0)
        if view["gram"]:
            reaches, before = singles[rule["reaches_at"] :][:count], unwrapped - head // LANES * LANES
            for i in indices(count):
                reaches[i] = usable[i] * (before + i)
            blocks = (before + count - 2) // LANES + 1
            credit_slots(view["kernel"], rows, reaches, slots, sums[_LATER], head // LANES, blocks)
        index += count
    return _total(view, sums, head, stop - oldest)
