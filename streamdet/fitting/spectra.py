"""The normal spectra that an alarm's findings are measured against."""

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.detection.findings.spectrum import mean_powers
from streamdet.engine.spec import NormalSpectra, Regime, Spec, spectrum_length
from streamdet.features.base import SPECTRAL
from streamdet.fitting import averages, constants
from streamdet.fitting.balls import Balls, nearest, nearest_among
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Windows, samples_of
from streamdet.model.memory import spread_evenly


def _affordable(channels: int, window: int) -> int:
    values = channels * spectrum_length(window) // 2
    return max(1, min(constants.MOST_SPECTRA, constants.PROBED_VALUES // values))


def _amplitudes(data: Recordings, starts: Integers, window: int) -> Floats:
    """Channels × frequencies, averaged over the windows at `starts`. Short ones are transformed together."""
    channels, powers = data.samples.shape[1], []
    step = max(1, constants.PROBED_VALUES // (8 * window * channels))
    for first in range(0, len(starts), step):
        lines = samples_of(data, starts[first : first + step], window).swapaxes(1, 2).reshape(-1, window)
        powers.append(mean_powers(lines.T, window).reshape(len(lines) // channels, channels, -1))
    return np.asarray(np.sqrt(np.concatenate(powers).mean(axis=0)))


def _common_level(samples: Floats) -> Floats:
    """By channel; 0 where they have none, as when the speed changed between the windows."""
    level, deviation = averages.moments(samples, 0)
    return np.where(deviation < constants.BRIEF * abs(level), level, 0.0)


def normal_spectra(data: Recordings, balls: Balls) -> NormalSpectra | None:
    """A few spectra that stand for all the balls, each the average of the windows nearest to one."""
    if (length := balls.windows.length) < SPECTRAL:
        return None
    windows, centres = balls.windows, balls.centres / balls.unit
    affordable = _affordable(data.samples.shape[1], length)
    count = max(1, min(affordable, int(windows.effective) // constants.AVERAGED_SPECTRA))
    amplitudes, levels = [], []
    # The first balls lie far apart.
    for near in nearest(balls.distances[:count], windows.overlapping(constants.AVERAGED_SPECTRA)):
        starts = windows.starts[near > 0][:: windows.overlapping(1)]
        amplitudes.append(_amplitudes(data, starts, length))
        levels.append(_common_level(data.samples[starts + length // 2]))
    of_ball = nearest_among(centres, centres[:count])
    return NormalSpectra(np.array(amplitudes), tuple(of_ball.tolist()), np.array(levels))


def taught_spectra(
    regime: Regime, before: Spec, data: Recordings | None, windows: Windows
) -> NormalSpectra | None:
    """A new taught ball has the spectrum of the samples nearest to it, or else the nearest old ball's."""
    if not (old := [(each.centres, each.spectra) for each in before.regimes if each.spectra]):
        return None
    known = [spectra.amplitudes[place] for _, spectra in old for place in spectra.of_ball]
    points, earlier = regime.centres * regime.metric, np.concatenate([c for c, _ in old]) * regime.metric
    nearest = nearest_among(points, earlier)
    sampled = windows.at(windows.starts[windows.starts < (len(data.samples) if data else 0)])
    balls = nearest_among(sampled.means * regime.metric, np.r_[points, earlier])
    amplitudes, length = [], windows.length
    for ball in range(min(len(points), _affordable(len(before.channels), length))):
        starts = sampled.starts[balls == ball]
        if data and len(starts) and (points[ball] != earlier[nearest[ball]]).any():
            starts = starts[spread_evenly(len(starts), constants.AVERAGED_SPECTRA)]
            amplitudes.append(_amplitudes(data, starts, length))
        else:
            amplitudes.append(known[nearest[ball]])
    of_ball = nearest_among(points, points[: len(amplitudes)])
    return NormalSpectra(np.array(amplitudes), tuple(of_ball.tolist()))
