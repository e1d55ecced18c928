"""Cutting a batch of frames out of the samples: scaled, and with missing samples filled in."""

import math
from typing import Any

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import clipped, fill, total
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import as_table, as_values, each, gathered, has_nan, indices, inner, zero
from streamdet.engine.sensors import OVERDRIVEN
from streamdet.methods.base import Record

# The work space begins with two values: where each frame starts, and 1 if it is usable. Then come the frames.
STARTS, USABLE, FRAMES_AT = range(3)


@jitable
def _predict_missing(line: Floats, predictor: Floats) -> bool:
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
def _mend(frames: Record, reals: Floats, sensors: Any, work: Floats, lanes: int) -> None:
    """A faulty sensor's channel becomes NaN. A frame with too much of another missing is not usable."""
    frame = as_values(work[FRAMES_AT * lanes :], (frames["width"], frames["span"]), lanes)
    head = as_table(work, (FRAMES_AT, lanes))
    cells = as_table(work[FRAMES_AT * lanes :], (frames["width"], frames["span"], lanes))
    # The starts have been used, and their place takes each frame's sum.
    sums = as_values(head[STARTS], (1,), lanes)
    for c in range(frames["width"]):
        if 0 < sensors[int(reals[frames["channels_at"] + 3 * c])]["fault"] < OVERDRIVEN:
            fill(work[(FRAMES_AT + c * frames["span"]) * lanes :][: frames["span"] * lanes], math.nan)
            continue
        sums[0] = total(frame[c])
        predictor = reals[frames["predictor_at"] + c * frames["order"] :][: frames["order"]]
        for lane in range(lanes if has_nan(sums[0]) else 0):
            if math.isnan(head[STARTS, lane]) and not _predict_missing(cells[c, :, lane], predictor):
                head[USABLE, lane] = 0.0


@jitable
def cut(
    frames: Record, reals: Floats, sensors: Any, samples: Floats, damaged: bool, work: Floats, lanes: int
) -> None:
    """Cut the frames whose starts are in the work space. `damaged` says that any may need mending."""
    frame = as_values(work[FRAMES_AT * lanes :], (frames["width"], frames["span"]), lanes)
    starts = as_values(work, (FRAMES_AT,), lanes)[STARTS]
    channels = reals[frames["channels_at"] :]
    is_one = frames["span"] == len(samples)  # Every lane then has the same frame, and a load beats a gather.
    for c in range(len(frame)):
        line, channel, offset, gain = (
            frame[c],
            int(channels[3 * c]),
            channels[3 * c + 1],
            channels[3 * c + 2],
        )
        if is_one:
            for t in each(len(line)):
                line[t] = clipped(zero() + (inner(samples[:, channel], t) - offset) * gain)
        else:
            for t in indices(len(line)):
                line[t] = clipped((gathered(samples, starts, t, channel) - offset) * gain)
    fill(work[USABLE * lanes : FRAMES_AT * lanes], 1.0)
    if damaged:
        _mend(frames, reals, sensors, work, lanes)
