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
    where_positive,
    zero,
)
from streamdet.engine.frames import FRAMES_AT, STARTS, USABLE, cut
from streamdet.methods.base import Record

_FIRST_PLUGIN = len(features.BUILT_IN)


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


@jitable
def describe(
    frames: Record, reals: Floats, work: Floats, lanes: int, first: int, stop: int, out: Floats
) -> None:
    """Write the rows of the frames that were cut, and whether they are usable, at least for these lanes."""
    dims, size = frames["dims"], frames["width"] * frames["span"]
    if frames["feature"] >= _FIRST_PLUGIN:
        cells = as_table(work[FRAMES_AT * lanes :], (frames["width"], frames["span"], lanes))
        usable, rows = work[USABLE * lanes :][first:stop], as_table(out, (dims + 1, lanes))[:, first:stop]
        return features.describe_by_plugin(frames["feature"], cells[:, :, first:stop], usable, rows)
    row, floors = as_values(out, (dims + 1,), lanes), reals[frames["floors_at"] :]
    table = reals[frames["table_at"] : frames["table_at"] + frames["table_size"]]
    own_work = as_values(work[(FRAMES_AT + size) * lanes :], (frames["work"],), lanes)
    frame = as_values(work[FRAMES_AT * lanes :], (frames["width"], frames["span"]), lanes)
    features.describe(frames["feature"], frame, table, own_work, row[:dims])
    if floors[0] > 0:
        for c in each(dims):
            row[c] = log(row[c] + inner(floors, c))
    row[dims] = as_values(work, (FRAMES_AT,), lanes)[USABLE]


@inlined
def _live_octets(frames: Record, oldest: int, stop: int) -> tuple[int, int]:
    """The place in the ring of the octet with the `oldest` row, and how many reach from there to `stop`."""
    return oldest // OCTET % frames["octets"], (stop - 1) // OCTET - oldest // OCTET + 1


@inlined
def _average(frames: Record, ring: Values, place: int, octets: int, sums: Values, means: Floats) -> float:
    """Write the mean of the usable rows in so many octets from `place` on, and return their number."""
    dims = frames["dims"]
    for c in each(dims + 1):
        sums[c] = zero()
    for _ in range(octets):
        row, place = ring[place], place + 1 if place + 1 < len(ring) else 0
        for c in each(dims + 1):
            sums[c] = sums[c] + where_positive(row[dims], row[c])
    usable: float = across(sums[dims])
    for c in each(dims):
        means[c] = across(sums[c]) / max(1.0, usable)
    return usable


@jitable
def update_rows(
    rule: Record,
    every: Any,
    state: Record,
    reals: Floats,
    sensors: Any,
    window: Floats,
    damaged: bool,
    doubles: Floats,
    work: Floats,
) -> bool:
    """Bring the rings of rows and their means up to date. Returns False when most of some are missing."""
    begin, enough = state["since"] - len(window), True
    held = (-1, -1)  # which frames the work space holds
    for turn in range(rule["described"]):
        frames = every[every[turn]["in_turn"]]
        dims = frames["dims"]
        ring = as_values(doubles[frames["ring_at"] :], (frames["octets"], dims + 1), OCTET)
        cells = as_table(doubles[frames["ring_at"] :], (len(ring), (dims + 1) * OCTET))
        oldest, stop = live_frames(frames, state["since"], len(window))
        new = first_new_frame(frames, oldest, state["described"])
        for first in range(new - new % OCTET, stop if new < stop else 0, OCTET):
            if held != (frames["cut"], first):
                held = frames["cut"], first
                for lane in range(OCTET):  # A lane outside the window repeats a frame within it.
                    index = min(max(first + lane, oldest), stop - 1)
                    work[STARTS * OCTET + lane] = frame_start(frames, index) - begin
                cut(frames, reals, sensors, window, damaged, work, OCTET)
            out, end = cells[first // OCTET % len(ring)], min(OCTET, stop - first)
            describe(frames, reals, work, OCTET, max(0, new - first), end, out)
            fill(out[dims * OCTET + end :], 0.0)
        place, octets = _live_octets(frames, oldest, stop)
        fill(cells[place][dims * OCTET :][: oldest % OCTET], 0.0)
        sums = as_values(work[rule["sums_at"] :], (dims + 1,), OCTET)
        usable = _average(frames, ring, place, octets, sums, doubles[rule["means_at"] + frames["column"] :])
        enough &= usable > 0 and 2 * usable >= stop - oldest
    return enough


@jitable
def write_variances(rule: Record, every: Any, since: int, doubles: Floats, work: Floats) -> None:
    """Put each column's variance within the latest window after the means."""
    for turn in range(rule["described"]):
        frames = every[every[turn]["in_turn"]]
        dims, means = frames["dims"], doubles[rule["means_at"] + frames["column"] :]
        ring = as_values(doubles[frames["ring_at"] :], (frames["octets"], dims + 1), OCTET)
        sums, usable = as_values(work[rule["sums_at"] :], (dims,), OCTET), 0.0
        oldest, stop = live_frames(frames, since, rule["window"])
        place, octets = _live_octets(frames, oldest, stop)
        for c in each(dims):
            sums[c] = zero()
        for step in range(octets):
            row = ring[(place + step) % len(ring)]
            usable += across(row[dims])
            for c in each(dims):
                deviation = row[c] - inner(means, c)
                sums[c] = sums[c] + where_positive(row[dims], deviation * deviation)
        for c in each(dims):
            means[rule["columns"] :][c] = across(sums[c]) / usable
