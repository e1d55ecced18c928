"""From samples to feature rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamdet import jit
from streamdet.arrays import Floats, Integers
from streamdet.engine.layout import FRAMES, frames_layout, work_size
from streamdet.engine.sensors import OVERDRIVEN, SENSOR
from streamdet.features import BUILT_IN, describe, feature_code
from streamdet.jit import inlined, jitable
from streamdet.kernels.sums import FAR
from streamdet.methods.base import Record
from streamdet.spec import Frames

_RAW = feature_code("raw")


@jitable
def frames_before(frames: Record, sample: int) -> int:
    """How many frames start before `sample`."""
    scaled: int = (sample + frames["lead"]) * frames["count"]
    return scaled if frames["period"] == 1 else (scaled + frames["period"] - 1) // frames["period"]


@jitable
def frame_start(frames: Record, index: int) -> int:
    start: int = index * frames["period"]
    return int((start if frames["count"] == 1 else start // frames["count"]) - frames["lead"])


@jitable
def _fill(line: Floats, predictor: Floats) -> bool:
    """Predict missing samples from their neighbours, since a held value would add energy to quiet bands.

    Returns False when over a quarter are missing.
    """
    span, order = len(line), len(predictor)
    present, level = 0, 0.0
    for t in range(span):
        if not math.isnan(line[t]):
            present += 1
            level += line[t]
    if 4 * present < 3 * span:
        return False
    level /= present
    for step in range(span):
        # The samples with enough of a past go first, forwards; then the first few, backwards.
        t, back = (order + step, 1) if step < span - order else (span - 1 - step, -1)
        if math.isnan(line[t]):
            guess = level
            for k in range(order):
                known = line[t - back * (k + 1)]
                guess += 0.0 if math.isnan(known) else predictor[k] * (known - level)
            line[t] = guess
    return True


@inlined
def _scaled(sample: float, offset: float, gain: float) -> float:
    value = (sample - offset) * gain
    return math.copysign(FAR, value) if abs(value) > FAR else value


@inlined
def compute_row(
    frames: Record,
    reals: Floats,
    sensors: Any,
    samples: Floats,
    damaged: bool,
    frame: Floats,
    work: Floats,
    row: Floats,
) -> bool:
    """Describe the frame at the start of `samples`. Returns False when too much of it is missing.

    `damaged` says that samples may be missing or sensors faulty. A faulty sensor's columns become NaN.
    """
    width, span = frame.shape
    channels, faulty = reals[frames["channels_at"] :], False
    if frames["feature"] == _RAW and not damaged:  # The row is the sample: no frame is needed.
        for c in range(width):
            row[c] = _scaled(samples[0, np.uintp(channels[3 * c])], channels[3 * c + 1], channels[3 * c + 2])
        return True
    for c in range(width):
        channel, offset, gain = np.uintp(channels[3 * c]), channels[3 * c + 1], channels[3 * c + 2]
        for t in range(span):
            frame[c, t] = _scaled(samples[t, channel], offset, gain)
        if damaged and 0 < sensors[channel]["fault"] < OVERDRIVEN:
            faulty = True
            for t in range(span):
                frame[c, t] = math.nan
        elif damaged:
            at = frames["predictor_at"] + c * frames["order"]
            if not _fill(frame[c], reals[at : at + frames["order"]]):
                return False
    table = reals[frames["table_at"] : frames["table_at"] + frames["table_size"]]
    describe(frames["feature"], frame, table, work, row)
    for column in range(len(row)):
        floor = reals[frames["floors_at"] + column]
        if floor > 0:
            row[column] = math.log(row[column] + floor)
    return faulty or not math.isnan(row[0])


@jitable
def live_frames(frames: Record, since: int, window: int) -> tuple[int, int]:
    """The first frame that lies within the latest window, and the one after the last."""
    return frames_before(frames, since - window), frames_before(frames, since - frames["span"] + 1)


@jitable
def first_new_frame(frames: Record, oldest: int, done: int) -> int:
    """The first live frame that was not complete after `done` samples, which is 0 when nothing is kept."""
    return max(oldest, frames_before(frames, done - frames["span"] + 1)) if done else oldest


@jitable
def update_rows(
    rule: Record,
    frames: Record,
    state: Record,
    reals: Floats,
    sensors: Any,
    window: Floats,
    damaged: bool,
    doubles: Floats,
) -> bool:
    """Bring the ring of rows and their mean up to date. Returns False when most of them are missing.

    A place in the ring holds a row, followed by 1 if it is usable.
    """
    dims, capacity, span = frames["dims"], frames["capacity"], frames["span"]
    begin = state["since"] - len(window)
    oldest, stop = live_frames(frames, state["since"], len(window))
    first_new = first_new_frame(frames, oldest, state["described"])
    frame = doubles[rule["frame_at"] : rule["frame_at"] + frames["width"] * span].reshape(
        frames["width"], span
    )
    work, ring = doubles[rule["work_at"] :], doubles[frames["ring_at"] :]
    means = doubles[rule["means_at"] + frames["column"] :][:dims]
    for c in range(dims):
        means[c] = 0.0
    place, usable = oldest % capacity, 0
    for index in range(oldest, stop):
        row = ring[place * (dims + 1) :]
        if index >= first_new:
            samples = window[frame_start(frames, index) - begin :]
            row[dims] = compute_row(frames, reals, sensors, samples, damaged, frame, work, row[:dims])
        if row[dims]:
            usable += 1
            for c in range(dims):
                means[c] += row[c]
        place = place + 1 if place + 1 < capacity else 0
    for c in range(dims):
        means[c] /= max(1, usable)
    return usable > 0 and 2 * usable >= stop - oldest


def _make_rows(source: str) -> Callable[..., Any]:
    def rows(
        frames: Any,
        reals: Floats,
        sensors: Any,
        samples: Floats,
        starts: Integers,
        frame: Floats,
        work: Floats,
        out: Floats,
    ) -> None:
        _ = source  # Naming it makes it part of numba's cache key.
        for i in range(len(starts)):
            if not compute_row(frames[0], reals, sensors, samples[starts[i] :], True, frame, work, out[i]):
                for column in range(out.shape[1]):
                    out[i, column] = math.nan

    return rows


_line, _table = np.zeros(1), np.zeros((1, 1))
ROWS = jit.Routine(
    _make_rows,
    np.zeros(1, FRAMES),
    _line,
    np.zeros(1, SENSOR),
    _table,
    np.zeros(1, np.int64),
    _table,
    _line,
    _table,
)


def rows_at(frames: Frames, samples: Floats, starts: Integers, sensors: Any = None) -> Floats:
    """The rows of the frames that start at `starts`; NaN where too much of a frame is missing.

    A missing sample must be NaN, not infinite. Without a detector's `sensors`, all are taken as sound.
    """
    width, span = len(frames.channels), frames.span
    if len(starts) and not 0 <= starts.min() <= starts.max() <= len(samples) - span:
        raise IndexError("a frame lies outside the samples")
    function = ROWS.get(compiled=frames.feature in BUILT_IN)
    out = np.empty((len(starts), len(frames.floor)))
    sensors = np.zeros(samples.shape[1], SENSOR) if sensors is None else sensors
    arrays = np.ascontiguousarray(samples, np.float64), np.ascontiguousarray(starts, np.int64)
    function(
        *frames_layout(frames, span),
        sensors,
        *arrays,
        np.empty((width, span)),
        np.empty(work_size(frames)),
        out,
    )
    return out


def window_starts(frames: Frames, window: int) -> Integers:
    """Where the frames of the first window start."""
    grid = {"lead": frames.lead(window), "period": frames.period, "count": frames.count, "span": frames.span}
    return np.array(
        [frame_start(grid, index) for index in range(*live_frames(grid, window, window))], np.int64
    )
