"""Stretches of a baseline in which the machine did not follow its inputs: stops, curtailment and overtime.

They would widen the tolerance until it held any loss, so they are left out, and are H1 when they come again.
"""

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.spec import Response
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import LeftOut, Recordings


def _starts(data: Recordings, window: int) -> Integers:
    return data.starts(window, max(1, window // 4), len(data.samples))


def _means(line: Floats | np.ndarray, starts: Integers, window: int) -> Floats:
    sums = np.r_[0, np.cumsum(np.nan_to_num(line))]
    return np.asarray((sums[starts + window] - sums[starts]) / window)


def mean_residuals(data: Recordings, line: Floats, window: int) -> Floats:
    """Of each window, with far samples clipped. Where there is no whole window, a zero."""
    means = _means(np.clip(line, -constants.FAR, constants.FAR), _starts(data, window), window)
    return means if len(means) else np.zeros(1)


def _departing(data: Recordings, line: Floats, window: int, has_calendar: bool) -> Integers:
    """The starts of the windows that depart, from one output's residuals. Those are negative in a stop."""
    starts = _starts(data, window)
    usual = averages.usual_size(mean_residuals(data, line, window)[:, None], 0.5)
    # The far samples below and above, shrunk to a square root as a detector does beyond the knee.
    far = [np.sqrt(constants.FAR * abs(line)) * (side * line > constants.FAR) for side in (-1, 1)]
    # The windows in which those alone move the mean by more than its usual deviation.
    found, mirrored = (_means(each, starts, window) > usual for each in far)
    # The errors of a healthy machine go both ways, so it has no stops unless far more go down than up.
    found &= found.sum() > 2 * mirrored.sum()
    # A calendar knows nothing of holidays and extra shifts, which last longer than an early start does.
    for each in far if has_calendar else ():
        found |= _means(each > 0, starts, window) > 0.5
    return np.asarray(starts[found])


def find_departures(data: Recordings, response: Response, residuals: Floats, window: int) -> list[LeftOut]:
    """Each runs from its first far sample to its last. There are none if too little would be left."""
    found, is_far = {}, np.zeros(len(residuals), bool)
    for channel in response.driven:
        line = residuals[:, channel] * (-1 if np.nansum(data.samples[:, channel]) < 0 else 1)
        if len(starts := _departing(data, line, window, bool(response.calendar))):
            found[channel], is_far = starts, is_far | (abs(line) > constants.FAR)
    if not found:
        return []
    far, departures = np.flatnonzero(is_far), []
    for span in data.covered(np.unique(np.concatenate([*found.values()])), window):
        first, stop = np.searchsorted(far, span)
        channels = tuple(c for c, own in found.items() if np.ptp(np.searchsorted(own, span)))
        departures.append(LeftOut(int(far[first]), int(far[stop - 1]) + 1, "departure", channels))
    lengths = data.without(departures).lengths
    return departures if lengths[lengths >= window].sum() >= constants.LEAST_KEPT * data.lengths.sum() else []
