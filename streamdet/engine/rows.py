"""From samples to feature rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamdet import jit
from streamdet.arrays import Floats, Integers
from streamdet.engine.layout import VIEW, Record, frames_layout
from streamdet.features import BUILT_IN, RAW, describe, work_size
from streamdet.jit import inlined, jitable
from streamdet.kernels.sums import FAR
from streamdet.spec import Frames


@jitable
def frames_before(view: Record, sample: int) -> int:
    """How many frames start before `sample`."""
    scaled: int = (sample + view["lead"]) * view["count"]
    return scaled if view["period"] == 1 else (scaled + view["period"] - 1) // view["period"]


@jitable
def frame_start(view: Record, index: int) -> int:
    start: int = index * view["period"]
    return (start if view["count"] == 1 else start // view["count"]) - view["lead"]  # type: ignore[no-any-return]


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


@jitable
def _scaled(sample: float, offset: float, gain: float) -> float:
    value = (sample - offset) * gain
    return math.copysign(FAR, value) if abs(value) > FAR else value


@inlined
def compute_row(
    view: Record, reals: Floats, samples: Floats, holes: bool, frame: Floats, work: Floats, row: Floats
) -> bool:
    """Describe the frame at the start of `samples`. Returns False when too much of it is missing."""
    width, span = frame.shape
    channels = reals[view["channels_at"] :]
    if view["feature"] == RAW:  # The row is the sample: no frame is needed.
        complete = True
        for c in range(width):
            row[c] = _scaled(samples[0, np.uintp(channels[3 * c])], channels[3 * c + 1], channels[3 * c + 2])
            complete &= not math.isnan(row[c])
        return complete
    for c in range(width):
        channel, offset, gain = np.uintp(channels[3 * c]), channels[3 * c + 1], channels[3 * c + 2]
        for t in range(span):
            frame[c, t] = _scaled(samples[t, channel], offset, gain)
        if holes:
            at = view["predictor_at"] + c * view["order"]
            if not _fill(frame[c], reals[at : at + view["order"]]):
                return False
    table = reals[view["table_at"] : view["table_at"] + view["table_size"]]
    describe(view["feature"], frame, table, work, row)
    for column in range(len(row)):
        floor = reals[view["columns_at"] + column]
        if floor > 0:
            row[column] = math.log(row[column] + floor)
    return not math.isnan(row[0])


def _make_rows(source: str) -> Callable[..., Any]:
    def rows(
        views: Any, reals: Floats, samples: Floats, starts: Integers, frame: Floats, work: Floats, out: Floats
    ) -> int:
        for i in range(len(starts)):
            if not compute_row(views[0], reals, samples[starts[i] :], True, frame, work, out[i]):
                for column in range(out.shape[1]):
                    out[i, column] = math.nan
        return len(source)

    return rows


_line, _table = np.zeros(1), np.zeros((1, 1))
ROWS = jit.Routine(_make_rows, np.zeros(1, VIEW), _line, _table, np.zeros(1, np.int64), _table, _line, _table)


def rows_at(frames: Frames, samples: Floats, starts: Integers) -> Floats:
    """The rows of the frames that start at `starts`; NaN where too much of a frame is missing.

    A missing sample must be NaN, not infinite.
    """
    width, span = len(frames.channels), frames.span
    if len(starts) and not 0 <= starts.min() <= starts.max() <= len(samples) - span:
        raise IndexError("a frame lies outside the samples")
    function = ROWS.get(compiled=frames.feature in BUILT_IN)
    out = np.empty((len(starts), len(frames.floor)))
    arrays = np.ascontiguousarray(samples, np.float64), np.ascontiguousarray(starts, np.int64)
    function(
        *frames_layout(frames, span), *arrays, np.empty((width, span)), np.empty(work_size(width, span)), out
    )
    return out


def window_starts(frames: Frames, window: int) -> Integers:
    """Where the frames of the first window start."""
    view = frames_layout(frames, window)[0][0]
    indices = np.arange(frames_before(view, 0), frames_before(view, window - frames.span + 1))
    starts: Integers = frame_start(view, indices)  # type: ignore[arg-type, assignment]
    return starts
