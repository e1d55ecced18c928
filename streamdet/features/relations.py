"""Relations: how far each channel lies from what the others, and the sample before, imply.

They see a sensor that disagrees with the rest of a plant, and a control loop or a link that has changed.
A channel gets them only where other channels help to predict it. Each leans on a few others, wherever
those stand among the channels, so the cost grows with the number of channels and not with its square.
"""

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.compiling.elementary import mean, variance
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, each
from streamdet.features.base import Feature, per_channel, short_quarter

_MOST_INPUTS = 24  # a budget
_SAMPLES_PER_INPUT = 20  # New samples' residuals then have at most a tenth more variance than the baseline's.
_PRECISION = 0.01  # Few sensors are more accurate, so no relation rests on a smaller part of a channel.
_RIDGE = _PRECISION**2


def _select(covariance: Floats, targets: int, count: int, steps: int) -> Integers:
    """Forward selection for all targets at once: the inputs of each, padded with −1.

    An input is taken while it explains 1% of what is left, and more than the best of so many would by chance.
    """
    every, inputs = np.arange(targets), len(covariance)
    cross, variance = covariance[:targets].copy(), np.tile(covariance.diagonal(), (targets, 1))
    chosen, factors = np.full((targets, steps), -1), np.zeros((targets, steps, inputs), np.float32)
    chance = max(_PRECISION, 3 * np.log(inputs) / count)
    for step in range(steps):
        gain = cross**2 / np.maximum(variance, _RIDGE / 2)
        gain[every, every] = 0
        best = gain.argmax(axis=1)
        live = np.flatnonzero(gain[every, best] > chance * cross[every, every])
        if not len(live):
            break
        pick = chosen[live, step] = best[live]
        earlier = factors[live, :step]
        left = covariance[pick] - (earlier[np.arange(len(live)), :, pick][:, None] @ earlier)[:, 0]
        deviation = np.sqrt(np.maximum(variance[live, pick], _RIDGE / 2))[:, None]
        factor = factors[live, step] = left / deviation
        cross[live] -= cross[live, pick][:, None] / deviation * factor
        variance[live] -= factor**2
        cross[live, pick] = 0
    return chosen


def _learn(frames: Floats) -> tuple[Integers, Floats]:
    """A row of the table is pairs of an input and its weight. Input `channels` + c is c's sample before."""
    _, channels, span = frames.shape
    lines = frames.transpose(1, 0, 2)
    pairs = np.concatenate([lines[..., 1:], lines[..., :-1]]) if span > 1 else lines.copy()
    samples = pairs.reshape(len(pairs), -1).T
    samples -= samples.mean(axis=0)
    products = samples.T @ samples / len(samples)
    deviation = np.sqrt(products.diagonal()) + 1e-12
    covariance = products / np.outer(deviation, deviation) + _RIDGE * np.eye(len(deviation))
    steps = min(_MOST_INPUTS, len(samples) // _SAMPLES_PER_INPUT)
    related, found = [], []
    chosen = _select(covariance, channels, len(samples), steps)
    of_others = (chosen >= 0) & (chosen % channels != np.arange(channels)[:, None])
    for channel in np.flatnonzero(of_others.any(axis=1)).tolist():
        inputs = np.unique(chosen[channel][chosen[channel] >= 0])
        weights = np.linalg.solve(covariance[np.ix_(inputs, inputs)], covariance[inputs, channel])
        related.append(channel)
        found.append((inputs, weights * deviation[channel] / deviation[inputs]))
    place = np.argsort([*related, *np.setdiff1d(np.arange(channels), related)])
    table = np.zeros((len(related), max((len(inputs) for inputs, _ in found), default=0), 2))
    for row, (inputs, weights) in zip(table, found, strict=True):
        row[: len(inputs), 0] = place[inputs % channels] + inputs // channels * channels
        row[: len(inputs), 1] = weights
    return np.array(related, np.int64), table.reshape(len(related), 2 * table.shape[1])


@jitable
def _subtract(frame: Values, channel: int, terms: Floats, residuals: Values) -> None:
    """The residuals of the frame's last samples: its first has none before it, unless it is alone."""
    channels, first = len(frame), frame.shape[1] - len(residuals)
    own = frame[channel][first:]
    for t in each(len(residuals)):
        residuals[t] = own[t]
    for at in range(0, len(terms) - 1, 2):
        source, weight = int(terms[at]), terms[at + 1]
        if weight != 0:
            line = frame[source % channels][first if source < channels else 0 :]
            for t in each(len(residuals)):
                residuals[t] = residuals[t] - line[t] * weight


@jitable
def relations(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """The mean of each related channel's residual."""
    size, residuals = len(table) // len(out), work[: max(1, frame.shape[1] - 1)]
    for c in range(len(out)):
        _subtract(frame, c, table[c * size : (c + 1) * size], residuals)
        out[c] = mean(residuals)


@jitable
def scatter(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """The variance of each related channel's residual."""
    size, residuals = len(table) // len(out), work[: max(1, frame.shape[1] - 1)]
    for c in range(len(out)):
        _subtract(frame, c, table[c * size : (c + 1) * size], residuals)
        out[c] = variance(residuals)


RELATIONS = Feature(
    name="relations",
    meaning="how it follows the other channels",
    describe=relations,
    span=short_quarter,
    columns=lambda channels, span: per_channel(channels, 1),
    work=lambda channels, span: span,
    learn=_learn,
    automatic_from=1,
    levels=True,
    group=None,
    apart=True,
)
SCATTER = Feature(
    name="scatter",
    meaning="how closely it follows the other channels",
    describe=scatter,
    span=RELATIONS.span,
    columns=RELATIONS.columns,
    work=RELATIONS.work,
    learn=_learn,
    automatic_from=4,
    energies=True,
    variance_every=1,
    group=None,
    apart=True,
)
