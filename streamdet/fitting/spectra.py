"""The normal spectra that an alarm's findings are measured against."""

import numpy as np

from streamdet.arrays import Floats
from streamdet.features.base import SPECTRAL
from streamdet.findings.spectrum import amplitudes
from streamdet.fitting import averages, constants, neighbours
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Windows, spread_evenly
from streamdet.spec import NormalSpectra, spectrum_length


def normal_spectra(
    data: Recordings, windows: Windows, means: Floats, centres: Floats
) -> NormalSpectra | None:
    """A few spectra that stand for all the balls, each the average of the windows nearest to one.

    `means` are the windows' mean rows, in the same units as the balls' `centres`.
    """
    if windows.length < SPECTRAL:
        return None
    values = data.samples.shape[1] * spectrum_length(windows.length) // 2
    count = min(len(centres), constants.MOST_SPECTRA, max(1, constants.PROBED_VALUES // values))
    # The ball nearest to a typical window comes first, and then each time the one furthest from those taken.
    taken = [int(neighbours.rough_distances(averages.quantiles(means, 0.5)[None], centres).argmin())]
    apart = ((centres - centres[taken[0]]) ** 2).sum(axis=1)
    while len(taken) < count:
        taken.append(int(apart.argmax()))
        apart = np.minimum(apart, ((centres - centres[taken[-1]]) ** 2).sum(axis=1))
    share = max(1, len(means) // count)
    found = []
    for members in neighbours.nearest(neighbours.rough_distances(centres[taken], means), share):
        starts = windows.starts[np.sort(members)[spread_evenly(share, constants.AVERAGED_SPECTRA)]]
        each = [amplitudes(data.samples[start : start + windows.length], windows.length) for start in starts]
        found.append(np.sqrt(np.mean(np.square(each), axis=0)))
    of_ball = neighbours.rough_distances(centres, centres[taken]).argmin(axis=1)
    return NormalSpectra(np.array(found), tuple(of_ball.tolist()))
