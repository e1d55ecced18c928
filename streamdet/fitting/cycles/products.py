"""Sorting cycles into products, and bad parts that must not be learnt."""

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.features.cycle import SEGMENTS
from streamdet.fitting import constants
from streamdet.fitting.describing import Columns, Windows
from streamdet.fitting.regimes import Group, Sorted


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


def _precision(means: Floats, swings: Floats, columns: Columns) -> Floats:
    """By column. A flank that comes one sample later moves its segment's mean by a step, as a switch does."""
    ranges = np.sqrt(np.maximum(0, np.exp(means[:, columns.energies]) - columns.floor[columns.energies]))
    lengths = means[:, -1:] / columns.gain[-1] + columns.offset[-1]
    steps = np.zeros(len(swings))
    steps[columns.curves] = np.quantile(ranges * SEGMENTS / lengths, 1 - constants.BRIEF, axis=0)
    # Columns are scaled so that a channel's deviation is 1.
    return np.maximum(constants.PRECISION * np.maximum(1, swings), steps / 2)


def sort_cycles(windows: Windows, edges: Integers, columns: Columns) -> Sorted:
    """Each incident is one cycle.

    Only shapes and lengths tell, as levels wander; and not the shape of a channel that is usually flat.
    """
    starts, swings = windows.starts, columns.swings(windows.means)
    tells = np.flatnonzero((columns.curves | columns.length) & (swings > 0))
    values, precision = windows.means[:, tells], _precision(windows.means, swings, columns)[tells]
    clusters = _clusters(values, 2 * precision, np.arange(len(starts)))
    products = [each for each in clusters if _is_product(each, len(starts), max(map(len, clusters)))]
    if sum(map(len, products)) < constants.LEAST_KEPT * len(starts):
        return [Group(starts)], []
    centres = np.array([values[each].mean(axis=0) for each in products])
    spreads, incidents = np.maximum([values[each].std(axis=0) for each in products], precision), []
    # Among hundreds of columns, some tail has a gap by chance. Such a cycle goes back to its product.
    for place in np.setdiff1d(np.arange(len(starts)), np.concatenate(products)):
        moves = abs(values[place] - centres) / spreads
        closest = moves.max(axis=1).argmin()
        if moves[closest].max() <= constants.FAR * constants.MARGIN:
            products[closest] = np.union1d(products[closest], place)
        else:
            incidents.append((starts[[place]], int(tells[moves[closest].argmax()])))
    return [Group(starts[each]) for each in sorted(products, key=len, reverse=True)], incidents
