"""Regimes that a machine only passes through: starts, stops, purges and knocks."""

import numpy as np
from msgspec.structs import replace

from streamdet.arrays import Integers
from streamdet.fitting import constants
from streamdet.fitting.calibration import Calibrated
from streamdet.fitting.describing import Windows, spread_evenly


def _longest_stay(own: Windows, others: Integers) -> int:
    """The most samples for which a regime went on, given where the other regimes' windows start."""
    stays = np.searchsorted(others, own.starts)
    return int(max(np.ptp(own.starts[stays == stay]) for stay in np.unique(stays))) + own.length


def marked_if_passing(own: Calibrated, commonest: Calibrated, others: Integers) -> Calibrated:
    """`own`, limited in time if it is brief and erratic. Its balls are wide, and would hold lasting faults.

    Each of its windows also becomes a centre. Otherwise the first and last moments of a start would lie
    nearer to the narrow balls on either side, and be judged by those.
    """
    regime, windows = own.regime, own.windows
    stay = _longest_stay(windows, others)
    erratic = len(regime.centres) > 1 or np.log(own.spread / commonest.spread).mean() > np.log(
        constants.ERRATIC
    )
    if not erratic or stay > constants.PASSING * windows.length:
        return own
    added = windows.means[spread_evenly(len(windows.means), constants.MOST_GROUPS)]
    regime = replace(
        regime,
        centres=np.vstack([regime.centres, added]),
        scales=np.vstack([regime.scales, np.broadcast_to(np.median(regime.scales, axis=0), added.shape)]),
        spectra=regime.spectra
        and replace(regime.spectra, of_ball=regime.spectra.of_ball + (0,) * len(added)),
        longest_stay=2 * stay,
    )
    return replace(own, regime=regime)
