"""The normal spectra of taught balls, so that findings compare a fault with the same way of running."""

import numpy as np

from streamdet.detection.findings.spectrum import mean_powers
from streamdet.engine.spec import NormalSpectra, Regime, Spec
from streamdet.fitting import constants
from streamdet.fitting.balls import nearest_among
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Windows
from streamdet.fitting.spectra import affordable_spectra
from streamdet.model.memory import spread_evenly


def taught_spectra(
    regime: Regime, before: Spec, data: Recordings | None, windows: Windows
) -> NormalSpectra | None:
    """A new ball has that of the samples which are nearest to it, or else that of the nearest old ball."""
    if not (old := [(each.centres, each.spectra) for each in before.regimes if each.spectra]):
        return None
    known = [spectra.amplitudes[place] for _, spectra in old for place in spectra.of_ball]
    points, earlier = regime.centres * regime.metric, np.concatenate([c for c, _ in old]) * regime.metric
    nearest = nearest_among(points, earlier)
    sampled = windows.at(windows.starts[windows.starts < (len(data.samples) if data else 0)])
    balls = nearest_among(sampled.means * regime.metric, np.r_[points, earlier])
    amplitudes, length = [], windows.length
    for ball in range(min(len(points), affordable_spectra(len(before.channels), length))):
        starts = sampled.starts[balls == ball]
        if data and len(starts) and (points[ball] != earlier[nearest[ball]]).any():
            starts = starts[spread_evenly(len(starts), constants.AVERAGED_SPECTRA)]
            powers = [mean_powers(data.samples[at : at + length], length) for at in starts]
            amplitudes.append(np.sqrt(np.mean(powers, axis=0)))
        else:
            amplitudes.append(known[nearest[ball]])
    of_ball = nearest_among(points, points[: len(amplitudes)])
    return NormalSpectra(np.array(amplitudes), tuple(of_ball.tolist()))
