"""Allowing for samples that arrive with fewer decimals than the baseline had.

The allowance applies only to a window whose samples are all rounded, so it costs other windows nothing.
"""

import math
from statistics import NormalDist

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.response import Sheet
from streamdet.engine.sensors import off_grid
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Columns, Windows, describe
from streamdet.fitting.options import Options
from streamdet.model.memory import spread_evenly


def rounded(samples: Floats, step: float) -> Floats:
    multiples: Floats = samples / step
    return np.multiply(np.rint(multiples, out=multiples), step, out=multiples)


def rounding_steps(data: Recordings) -> tuple[float, ...]:
    """The powers of ten, up to 1, that are coarser than the baseline's and of about its deviations' size."""
    samples, varying = data.kept(), data.varying()
    samples = samples[:: 1 + len(samples) * len(varying) // constants.PROBED_VALUES][:, varying]
    deviations = np.nan_to_num(averages.moments(samples, 0)[1])
    if not deviations.any():
        return ()
    least, most = constants.PRECISION * deviations[deviations > 0].min(), min(1.0, 2 * deviations.max())
    steps = [10.0**power for power in range(-12, 1) if least <= 10.0**power <= most]
    coarser = [step for step in steps if any(off_grid(line, step).any() for line in samples.T)]
    return tuple(coarser[-constants.ROUNDINGS :])


def rounding_effects(
    data: Recordings,
    windows: Windows,
    columns: Columns,
    steps: tuple[float, ...],
    limits: Floats,
    options: Options,
) -> Floats:
    """For each step, how far rounding to it moves each column of a mean row. `limits` will multiply this."""
    most = max(4 * constants.PROBES, constants.PROBED_VALUES // (8 * windows.length * data.samples.shape[1]))
    chosen = spread_evenly(len(windows.starts), min(most, math.ceil(windows.effective)))
    starts = np.arange(len(chosen)) * windows.length
    rows = (windows.starts[chosen, None] + np.arange(windows.length)).ravel()
    lines = data.lines(data.response.calendar if data.response else None, rows)

    def means_of(lines: Floats) -> Floats:
        samples = Sheet.of(data.response, lines).residuals() if data.response else lines.T
        return describe(samples, starts, columns, windows.length).means

    effects = np.zeros((len(steps), windows.means.shape[1]))
    # With inputs, `windows` hold held-out residuals, which differ from a detector's even unrounded.
    exact = means_of(lines) if data.response and steps else windows.means[chosen]
    for effect, step in zip(effects, steps, strict=True):
        effect[:] = np.sqrt(((means_of(rounded(lines, step)) - exact) ** 2).mean(axis=0))
    # What rounding does to a level is bounded, so it needs no more than the limit of one normal column.
    normal = NormalDist().inv_cdf(1 - options.alpha / 2)
    return effects * np.where(columns.levels, normal / limits, 1) * (options.scale == "auto")
