"""Allowing for samples that arrive with fewer decimals than the baseline had.

The allowance applies only to a window whose samples are all rounded, so it costs other windows nothing.
"""

import math

import numpy as np

from streamdet.arrays import Floats
from streamdet.engine.sensors import off_grid
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Columns, Windows, describe, samples_of, spread_evenly


def rounded(samples: Floats, step: float) -> Floats:
    multiples: Floats = samples / step
    return np.multiply(np.rint(multiples, out=multiples), step, out=multiples)


def rounding_steps(data: Recordings) -> tuple[float, ...]:
    """The powers of ten, up to 1, that are coarser than the baseline and neither trifling nor ruinous."""
    samples = data.kept()[:, data.varying()]
    samples = samples[:: 1 + samples.size // constants.PROBED_VALUES]
    deviations = np.sqrt(np.nan_to_num(averages.variance(samples, 0)))
    if not deviations.any():
        return ()
    least, most = deviations[deviations > 0].min() / 200, min(1.0, 2 * deviations.max())
    steps = [10.0**power for power in range(-12, 1) if least <= 10.0**power <= most]
    return tuple(step for step in steps if any(off_grid(line, step).any() for line in samples.T))[
        -constants.ROUNDINGS :
    ]


def rounding_effects(
    data: Recordings, windows: Windows, columns: Columns, steps: tuple[float, ...]
) -> Floats:
    """For each step, how far rounding to it moves each column of a mean row."""
    chosen = spread_evenly(len(windows.starts), min(constants.ROUNDED_WINDOWS, math.ceil(windows.worth)))
    samples = samples_of(data, windows.starts[chosen], windows.length).reshape(-1, data.samples.shape[1])
    starts = np.arange(len(chosen)) * windows.length
    effects = np.zeros((len(steps), windows.means.shape[1]))
    for effect, step in zip(effects, steps, strict=True):
        moved = (
            describe(rounded(samples, step), starts, columns, windows.length).means - windows.means[chosen]
        )
        effect[:] = constants.ROUNDING_MARGIN * np.sqrt((moved**2).mean(axis=0))
    return effects
