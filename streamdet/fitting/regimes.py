"""Sorting a recording's windows into its ways of running."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from streamdet.arrays import Floats, Integers
from streamdet.fitting import constants, neighbours
from streamdet.fitting.describing import Columns, Windows


def _components(linked: np.ndarray, left: np.ndarray) -> Iterator[Integers]:
    """The connected groups among the windows that `left` marks."""
    while left.any():
        before, reached = left, np.arange(len(left)) == left.argmax()
        while reached.any():
            left = left & ~reached
            reached = linked[reached].any(axis=0) & left
        yield np.flatnonzero(before & ~left)


def _dense_groups(windows: Windows, columns: Columns, weights: Floats, per_window: float) -> list[Integers]:
    """Windows that have close neighbours at other times, in groups that hang together."""
    points = windows.means * weights / neighbours.noise(windows, columns)
    distances = neighbours.rough_distances(points, points)
    rank = min(int(constants.LINKED_NEIGHBOUR * per_window), len(points) // 3)
    to_neighbour = np.empty(len(points))
    for part in neighbours.in_parts(len(points)):
        overlapping = neighbours.close_in_time(windows.starts[part], windows.starts, windows.length)
        to_neighbour[part] = np.partition(np.where(overlapping, np.inf, distances[part]), rank, axis=1)[
            :, rank
        ]
    # Where most windows are exactly alike, as at rest, one unit of noise still links them.
    link = constants.LINK**2 * max(1.0, float(np.median(to_neighbour)))
    return list(_components(distances <= link, to_neighbour <= link))


def _holds_switch(windows: Windows, columns: Columns) -> np.ndarray:
    """Such windows would chain the regimes on either side into one."""
    values = windows.means[:, columns.uneven]
    excess = values - np.median(values, axis=0)
    usual = np.maximum(np.median(abs(excess), axis=0), columns.resolution[columns.uneven])
    return np.asarray((excess > constants.UNEVEN * usual).any(axis=1))


def _astride(windows: Windows, labels: Integers) -> np.ndarray:
    """The windows that hold a switch between two regimes, where such switches do not recur."""
    switches = np.flatnonzero((np.diff(labels) != 0) & (np.diff(windows.starts) < windows.length))
    if len(switches) >= constants.OCCASIONS:
        switches = switches[:0]
    middles = (windows.starts[switches] + windows.starts[switches + 1]) // 2
    return np.asarray(neighbours.close_in_time(windows.starts, middles, windows.length / 2).any(axis=1))


def find_regimes(windows: Windows, columns: Columns, weights: Floats) -> list[Integers]:
    """The windows of each regime, the commonest first. A column counts by its weight.

    The densest regimes are taken first, and the rest is sorted again in units of its own noise, so a loud
    regime is found beside a quiet one. Windows that are left over join the nearest, unless they are
    more like each other, as those of starts are: then they are a regime of their own, and blunt no other.
    """
    windows, count = replace(windows, rows=[]), len(windows.starts)  # Only the means are needed.
    per_window = count / windows.worth
    fewest = (constants.LEAST_WINDOWS - 1) * per_window + 1
    least = max(fewest, constants.BRIEF * count)
    labels, found = np.full(count, -1), 0
    switching = _holds_switch(windows, columns)
    # A switch near a window's end hardly shows in it, but does in the windows that overlap it.
    even = ~neighbours.close_in_time(windows.starts, windows.starts[switching], 0.75 * windows.length).any(
        axis=1
    )
    while len(rest := np.flatnonzero(even & (labels < 0))) >= least:
        groups = [
            each for each in _dense_groups(windows[rest], columns, weights, per_window) if len(each) >= least
        ]
        if not groups:
            break
        for group in groups:
            labels[rest[group]], found = found, found + 1
    if not found or (found == 1 and (labels < 0).sum() < fewest):
        return [np.arange(count)]
    points, rest = windows.means * weights / neighbours.noise(windows, columns), np.flatnonzero(labels < 0)
    distances = neighbours.rough_distances(points[rest], points)
    to_regimes = np.where(labels >= 0, distances, np.inf)
    same_time = neighbours.close_in_time(windows.starts[rest], windows.starts[rest], 2 * windows.length)
    to_each_other = np.where(same_time, np.inf, distances[:, rest]).min(axis=1, initial=np.inf)
    apart = to_regimes.min(axis=1) > constants.APART**2 * to_each_other
    labels[rest] = labels[to_regimes.argmin(axis=1)]
    if apart.sum() >= fewest:
        labels[rest[apart]], found = found, found + 1
    labels[_astride(windows, labels)] = -1
    return sorted((np.flatnonzero(labels == label) for label in range(found)), key=len, reverse=True)
