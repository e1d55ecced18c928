"""Cutting frames out of the samples: scaled, and with missing samples filled in."""

import math
from typing import Any

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import clipped, fill, mean
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import (
    Value,
    Values,
    added,
    as_table,
    each,
    gathered,
    has_nan,
    indices,
    or_else,
    upto,
    where_positive,
    zero,
)
from streamdet.engine.sensors import OVERDRIVEN
from streamdet.methods.base import Record

# The work space begins with two values: where each frame starts, and 1 if it is usable. Then come each
# channel's mean, the frame, and what a feature asks for.
STARTS, USABLE, MEANS_AT = range(3)


@inlined
def parts_of(frames: Record, work: Values) -> tuple[Values, Values, Values]:
    """The means, the frame, and the feature's own work space."""
    frame = as_table(work[frames["frame_at"] :], (frames["width"], frames["span"]))
    return work[MEANS_AT:][: len(frame)], frame, work[frames["work_at"] : frames["work_end"]]


@jitable
def cut(frames: Record, reals: Floats, lines: Floats, work: Values) -> None:
    """Cut the frames whose starts are in the work space out of `lines`, which are channels × samples."""
    (means, frame, _), starts = parts_of(frames, work), work[STARTS]
    channels = as_table(reals[frames["channels_at"] :], (len(frame), 3))
    for c in range(len(frame)):
        line, source, offset, gain = frame[c], lines[int(channels[c, 0])], channels[c, 1], channels[c, 2]
        summed = zero(work)
        for t in indices(len(line)):
            value = clipped((gathered(source, starts, t) - offset) * gain)
            line[t], summed = value, added(summed, value)
        means[c] = summed
        if len(line) > 1:  # Where each sample is a frame, dividing would be much of the work.
            means[c] = summed / len(line)
    work[USABLE] = zero(work) + 1.0


@inlined
def _predict(line: Values, t: int, back: int, level: Value, predictor: Floats) -> None:
    guess = level
    for k in range(len(predictor)):
        guess = guess + or_else((line[t - back * (k + 1)] - level) * predictor[k], 0.0)
    line[t] = or_else(line[t], guess)


@inlined
def _predict_missing(line: Values, predictor: Floats) -> Value:
    """Predict missing samples from their neighbours, since a held value would add energy to quiet bands.

    Returns how many were present.
    """
    present = level = zero(line)
    for t in each(len(line)):
        present = added(present, or_else(line[t] * 0.0 + 1.0, 0.0))
        level = added(level, or_else(line[t], 0.0))
    level = level / present
    # The samples with enough of a past go first, forwards; then the first few, backwards.
    later = line[len(predictor) :]
    for t in upto(len(later)):
        if has_nan(later[t]):
            _predict(line, len(predictor) + t, 1, level, predictor)
    for t in range(len(predictor) - 1, -1, -1):
        if has_nan(line[t]):
            _predict(line, t, -1, level, predictor)
    return present


@jitable
def mend(frames: Record, reals: Floats, sensors: Any, work: Values) -> None:
    """A faulty sensor's channel becomes NaN. A frame that lacks over a quarter of another is not usable."""
    means, frame, _ = parts_of(frames, work)
    predictors = as_table(reals[frames["predictor_at"] :], (len(frame), frames["order"]))
    for c in range(len(frame)):
        if 0 < sensors[int(reals[frames["channels_at"] + 3 * c])]["fault"] < OVERDRIVEN:
            means[c] = zero(work) + math.nan
            fill(frame[c], means[c])
        elif has_nan(means[c]):
            present = _predict_missing(frame[c], predictors[c])
            means[c] = mean(frame[c])
            work[USABLE] = where_positive(4 * present - (3 * frames["span"] - 1), work[USABLE])
