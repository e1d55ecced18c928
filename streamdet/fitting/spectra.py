"""The normal spectra that an alarm's findings are measured against."""

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.findings.spectrum import mean_powers
from streamdet.engine.spec import NormalSpectra, spectrum_length
from streamdet.features.base import SPECTRAL
from streamdet.fitting import averages, constants
from streamdet.fitting.balls import Balls, nearest, nearest_among
from streamdet.fitting.classes import Recordings


def affordable_spectra(channels: int, window: int) -> int:
    return max(
        1, min(constants.MOST_SPECTRA, constants.PROBED_VALUES // (channels * spectrum_length(window) // 2))
    )


def _common_level(samples: Floats) -> Floats:
    """By channel; 0 where they have none, as when the speed changed between the windows."""
    level, deviation = averages.mean(samples, 0), np.sqrt(averages.variance(samples, 0))
    return np.where(deviation < constants.BRIEF * abs(level), level, 0.0)


def normal_spectra(data: Recordings, balls: Balls) -> NormalSpectra | None:
    """A few spectra that stand for all the balls, each the average of the windows nearest to one."""
    if (length := balls.windows.length) < SPECTRAL:
        return None
    windows, centres = balls.windows, balls.centres / balls.unit
    affordable = affordable_spectra(data.samples.shape[1], length)
    count = max(1, min(affordable, int(windows.effective) // constants.AVERAGED_SPECTRA))
    powers, levels = [], []
    # The first balls lie far apart.
    for near in nearest(balls.distances[:count], windows.holding(constants.AVERAGED_SPECTRA)):
        starts = windows.starts[near > 0][:: windows.holding(1)]
        powers.append(np.mean([mean_powers(data.samples[at : at + length], length) for at in starts], axis=0))
        levels.append(_common_level(data.samples[starts + length // 2]))
    of_ball = nearest_among(centres, centres[:count])
    return NormalSpectra(np.sqrt(powers), tuple(of_ball.tolist()), np.array(levels))
