"""From frames to feature rows.

A stream keeps its rows in a ring of octets. Each holds a value for every column, and then one that is 1 for
the rows that are usable and within the window.
"""

from typing import Any

from streamdet import features
from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import fill, log
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import (
    OCTET,
    Values,
    across,
    as_table,
    as_values,
    each,
    inner,
    is_compiled,
    upto,
    where_positive,
    zero,
)
from streamdet.engine.blocks import pool_variation
from streamdet.engine.frames import STARTS, USABLE, cut, mend, parts_of
from streamdet.engine.records import MEANS, VARIANCES, Arrays
from streamdet.engine.sensors import first_judged
from streamdet.methods.base import Record


@inlined
def frames_before(frames: Record, sample: int) -> int:
    """How many frames start before `sample`."""
    scaled: int = (sample + frames["lead"]) * frames["count"]
    return scaled if frames["period"] == 1 else (scaled + frames["period"] - 1) // frames["period"]


@inlined
def frame_start(frames: Record, index: int) -> int:
    start: int = index * frames["period"]
    return int((start if frames["count"] == 1 else start // frames["count"]) - frames["lead"])


@inlined
def live_frames(frames: Record, since: int, window: int) -> tuple[int, int]:
    """The first frame that lies within the latest window, and the one after the last."""
    return frames_before(frames, since - window), frames_before(frames, since - frames["span"] + 1)


@inlined
def first_new_frame(frames: Record, oldest: int, done: int) -> int:
    """The first live frame that was not complete after `done` samples, which is 0 when nothing is kept."""
    return max(oldest, frames_before(frames, done - frames["span"] + 1)) if done else oldest


@inlined
def wrapped(place: int, length: int) -> int:
    """In a ring. Unless windows overlap, this spares the slow division."""
    return place if place < length else place % length


@inlined
def _octet_at(frames: Record, index: int) -> int:
    """Where `doubles` hold the octet with this frame's row."""
    return int(frames["ring_at"] + wrapped(index // OCTET, frames["octets"]) * (frames["dims"] + 1) * OCTET)


@jitable
def describe(frames: Record, reals: Floats, work: Values, row: Values) -> None:
    """Write a built-in feature's row for the frames that were cut, and whether they are usable."""
    dims, floors = frames["dims"], reals[frames["floors_at"] :]
    table = reals[frames["table_at"] :][: frames["table_size"]]
    means, frame, own_work = parts_of(frames, work)
    features.describe(frames["feature"], frame, means, table, own_work, row[:dims])
    if floors[0] > 0:
        for c in each(dims):
            row[c] = log(row[c] + inner(floors, c))
    row[dims] = work[USABLE]


@jitable
def describe_by_plugin(frames: Record, work: Floats, lanes: int, first: int, stop: int, row: Floats) -> None:
    """Likewise for a plugin, and only for the lanes from `first` to `stop`."""
    cells = as_table(work[frames["frame_at"] * lanes :], (frames["width"], frames["span"], lanes))
    usable, rows = work[USABLE * lanes :][first:stop], as_table(row, (frames["dims"] + 1, lanes))
    features.describe_by_plugin(frames["feature"], cells[:, :, first:stop], usable, rows[:, first:stop])


@inlined
def _sum(ring: Values, place: int, octets: int, column: Any, mean: Any, squared: bool) -> Any:
    """Of a column's usable values in so many octets from `place` on, or of their squared deviations."""
    sums, last = zero(ring), ring.shape[1] - 1
    for _ in upto(octets):
        value = ring[place, column] - mean if squared else ring[place, column]
        sums = sums + where_positive(ring[place, last], value * value if squared else value)
        place = place + 1 if place + 1 < len(ring) else 0
    return across(sums)


@inlined
def _write_moments(frames: Record, oldest: int, stop: int, doubles: Floats, moments: Floats) -> float:
    """Write the mean and the variance of the usable rows from `oldest` to `stop`, and return their number."""
    dims, last = frames["dims"], stop - 1
    cells = as_table(doubles[frames["ring_at"] :], (frames["octets"], dims + 1, OCTET))
    ring = as_values(doubles[frames["ring_at"] :], (len(cells), dims + 1), OCTET)
    place, octets = wrapped(oldest // OCTET, len(ring)), last // OCTET - oldest // OCTET + 1
    fill(cells[place, dims][: oldest % OCTET], 0.0)
    fill(cells[wrapped(last // OCTET, len(ring)), dims][last % OCTET + 1 :], 0.0)
    usable: float = _sum(ring, place, octets, dims, 0.0, False)
    means, variances = moments[MEANS][frames["column"] :], moments[VARIANCES][frames["column"] :]
    for c in each(dims):
        means[c] = _sum(ring, place, octets, c, 0.0, False) / usable
    for c in each(dims):
        variances[c] = _sum(ring, place, octets, c, inner(means, c), True) / usable
    return usable


@jitable
def update_rows(rule: Record, state: Record, arrays: Arrays, faulty: bool) -> bool:
    """Bring the rings of rows and their moments up to date. Returns False when most of some are missing.

    `faulty` says that some sensor is.
    """
    every, reals, work, doubles = arrays.frames, arrays.reals, arrays.work, arrays.doubles
    octets, shift, enough = (
        as_values(work, (len(work) // OCTET,), OCTET),
        state["filled"] - state["since"],
        True,
    )
    lines = arrays.history[first_judged(rule) :]
    damaged = faulty or state["last_missing"] > state["since"] - rule["window"]
    for leader in range(len(every)):
        frames = every[leader]
        if not frames["described"]:
            continue
        oldest, stop = live_frames(frames, state["since"], rule["window"])
        index = first_new_frame(frames, oldest, state["described"]) if frames["leads"] else stop
        singly = frames["singly"] and is_compiled()  # NumPy takes as long for one frame as for eight.
        if singly and frames["blocks"] and not faulty:
            column = doubles[_octet_at(frames, oldest) + oldest % OCTET :: OCTET]
            if pool_variation(rule, state, frames, reals, lines, doubles, column):
                index = stop
        while index < stop:
            lane = index % OCTET
            count = 1 if singly else min(OCTET - lane, stop - index)
            if singly:
                work[STARTS] = frame_start(frames, index) + shift
                cut(frames, reals, lines, work)
                if damaged:
                    mend(frames, reals, arrays.sensors, work)
            else:
                for other in range(OCTET):  # A lane outside the window repeats a frame within it.
                    within = min(max(index - lane + other, oldest), stop - 1)
                    work[STARTS * OCTET + other] = frame_start(frames, within) + shift
                cut(frames, reals, lines, octets)
                if damaged:
                    mend(frames, reals, arrays.sensors, octets)
            sharer = leader
            while sharer >= 0:
                own = every[sharer]
                size = own["dims"] + 1
                row = doubles[_octet_at(own, index) :][: size * OCTET]
                if singly:
                    describe(own, reals, work, row[lane::OCTET])
                elif own["feature"] < features.FIRST_PLUGIN:
                    describe(own, reals, octets, as_values(row, (size,), OCTET))
                else:
                    describe_by_plugin(own, work, OCTET, lane, lane + count, row)
                sharer = own["next"]
            index += count
        usable = _write_moments(frames, oldest, stop, doubles, arrays.moments) if oldest < stop else 0.0
        enough &= usable > 0 and 2 * usable >= stop - oldest
    state["described"] = state["since"]
    return enough
