"""Sorting cycles into products, and bad parts that must not be learnt."""

import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting import constants
from streamdet.fitting.describing import Columns, Windows
from streamdet.fitting.regimes import Group


def _clusters(values: Floats, least_gaps: Floats, places: Integers) -> list[Integers]:
    """Cut wherever some column has a gap far wider than the spread of the values on its two sides."""
    count, own = len(places), values[places]
    if count < constants.LEAST_WINDOWS:
        return [places]
    ordered, cuts = np.sort(own, axis=0), np.arange(1, count)
    below, above = np.minimum([cuts // 4, (count - cuts) // 4], constants.ENOUGH_WINDOWS)
    gaps = np.diff(ordered, axis=0)
    beside = ordered[cuts + above] - ordered[cuts - 1 - below] - gaps
    apart = gaps / np.maximum(beside, least_gaps)
    cut, column = np.unravel_index(apart.argmax(), apart.shape)
    if apart[cut, column] <= constants.FAR / 2:
        return [places]
    is_low = own[:, column] <= ordered[cut, column]
    return [each for side in (is_low, ~is_low) for each in _clusters(values, least_gaps, places[side])]


def _is_product(places: Integers, total: int, commonest: int) -> bool:
    """Bad parts recur too, but they are rare, and do not come in batches."""
    batches = 1 + int(np.count_nonzero(np.diff(places) > 1))
    least = min(constants.BRIEF * total, commonest / constants.FAR, constants.ENOUGH_WINDOWS * batches)
    return bool(len(places) >= max(constants.LEAST_WINDOWS, least))


def sort_cycles(
    windows: Windows, edges: Integers, columns: Columns
) -> tuple[list[Group], list[tuple[Integers, int]]]:
    """As `sort_windows` does. Each incident is one cycle.

    Only shapes and lengths tell, as levels wander; and not the shape of a channel that is usually flat.
    """
    starts, swings = windows.starts, columns.swings(windows.means)
    tells = np.flatnonzero((columns.curves | columns.length) & (swings > 0))
    # Columns are scaled so that a channel's deviation is 1.
    least_gaps = constants.FAR * constants.PRECISION * np.maximum(1, swings[tells])
    clusters = _clusters(windows.means[:, tells], least_gaps, np.arange(len(starts)))
    products = [each for each in clusters if _is_product(each, len(starts), max(map(len, clusters)))]
    if sum(map(len, products)) < constants.LEAST_KEPT * len(starts):
        return [Group(starts)], []
    centres, incidents = np.array([windows.means[each][:, tells].mean(axis=0) for each in products]), []
    for place in np.setdiff1d(np.arange(len(starts)), np.concatenate(products)):
        moves = abs(windows.means[place, tells] - centres) / least_gaps
        incidents.append((starts[[place]], int(tells[moves[moves.sum(axis=1).argmin()].argmax()])))
    return [Group(starts[each]) for each in sorted(products, key=len, reverse=True)], incidents
