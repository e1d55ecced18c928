"""Covering one regime with small balls. A ball is a centre and a spread for each column of a mean row."""

import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.fitting import constants, neighbours
from streamdet.fitting.describing import Columns, Windows, spread_evenly
from streamdet.fitting.drift import Drift

_TRIED_WINDOWS = 300
_ITERATIONS = 6


def _strides(members: Floats, worth: float) -> Floats:
    """For groups × windows × columns around zero, the step from one ball of each group's row to the next.

    The row follows the direction in which the group varies most. It is zero where noise would explain that.
    """
    direction = members[np.arange(len(members)), (members**2).sum(axis=2).argmax(axis=1)]
    for _ in range(_ITERATIONS):
        direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-300
        along = members @ direction[..., None]
        direction = (along.transpose(0, 2, 1) @ members)[:, 0]
    variance = (along**2).mean(axis=(1, 2))
    others = ((members**2).sum(axis=2).mean(axis=1) - variance) / max(1, members.shape[2] - 1)
    by_chance = constants.ELONGATED * others * (1 + np.sqrt(members.shape[2] / worth)) ** 2
    length = (variance > by_chance) * constants.ROW_REACH * np.sqrt(variance) / constants.ROW_BALLS
    return np.asarray(direction * (length / (np.linalg.norm(direction, axis=1) + 1e-300))[:, None])


def _believed(spreads: Floats, worth: float) -> Floats:
    """A group's own spread counts as far as it differs from the usual one by more than chance."""
    own = np.log(spreads + 1e-12)
    usual = np.median(own, axis=0)
    usual = usual + np.median(own - usual, axis=1, keepdims=True)
    return np.asarray(np.exp(own - np.clip(own - usual, -(worth**-0.5), worth**-0.5)))


class Cover:
    """Makes balls from any part of a regime's windows, so that the others can be held out.

    Each group of neighbouring windows gives a ball, with their mean and spread. A group that is drawn out,
    as by a changing speed, gives a row of narrow balls, since one wide ball would also hold faults.
    """

    def __init__(self, windows: Windows, columns: Columns, noise: Floats, drift: Drift) -> None:
        self._windows, self._per_window = windows, len(windows.starts) / windows.worth
        self._least_spread = np.maximum(constants.LEAST_SPREAD * noise, neighbours.least_noise(columns))
        self._unit = np.hypot(noise, drift.allowance)
        self._points = (windows.means + drift.shifts) / self._unit
        self._distances = neighbours.rough_distances(self._points, self._points)
        reach = max(windows.length, (windows.clock[-1] + windows.length) / constants.FOLDS)
        self.size = self._best_size(reach)  # the windows in a ball

    def _best_size(self, reach: float) -> int:
        """The size at which a window's neighbours best predict the next window. Mere noise takes all."""
        clock, count = self._windows.clock, len(self._points)
        earlier, later = self._windows.successions()
        tried = spread_evenly(len(earlier), _TRIED_WINDOWS) if len(earlier) else earlier
        earlier, later = earlier[tried], later[tried]
        barred = neighbours.close_in_time(clock[earlier], clock, reach)
        barred |= neighbours.close_in_time(clock[later], clock, self._windows.length)
        free = int((~barred).sum(axis=1).min(initial=count))
        sizes = [int(constants.NEIGHBOURS * self._per_window * 2**doubling) for doubling in range(10)]
        sizes = [size for size in sizes if size < free / np.sqrt(2)]
        if not sizes or not len(earlier):
            return count
        order = np.argsort(np.where(barred, np.inf, self._distances[earlier]), axis=1)
        misses = (
            self._points[later] - neighbours.mean_over(order[:, :size], self._points)
            for size in (*sizes, free)
        )
        errors = np.array(
            [np.log(np.einsum("wc,wc->w", miss, miss) / miss.shape[1] + 1e-9).mean() for miss in misses]
        )
        as_good = errors <= errors.min() + constants.AS_GOOD / np.sqrt(self._windows.worth)
        return max(size for size, good in zip((*sizes, count), as_good, strict=True) if good)

    def _members(self, windows: Integers) -> Integers:
        """The windows of each ball, such that every window is in the inner half of some ball."""
        if self.size >= len(windows):
            return windows[None]
        inner = max(self.size // 2, 3 * len(windows) // constants.MOST_GROUPS)
        size = max(self.size, inner)
        covered, members = np.zeros(len(windows), bool), []
        while not covered.all():
            anchor = covered.argmin()
            distances = self._distances[windows[anchor], windows]
            covered[neighbours.nearest(distances, inner)] = covered[anchor] = True
            members.append(windows[neighbours.nearest(distances, size)])
        return np.array(members)

    def balls(self, windows: Integers) -> tuple[Floats, Floats]:
        """The centres and spreads of the balls that cover these windows."""
        members = self._points[self._members(windows)]
        centres = members.mean(axis=1)
        members -= centres[:, None]
        worth = members.shape[1] / self._per_window
        strides = _strides(members, worth) if len(members) > 1 else np.zeros_like(centres)
        along = np.einsum("bmc,bc->bm", members, strides) / ((strides**2).sum(axis=1, keepdims=True) + 1e-300)
        members -= (
            np.clip(np.rint(along), -constants.ROW_BALLS, constants.ROW_BALLS)[..., None] * strides[:, None]
        )
        spreads = _believed(np.sqrt((members**2).mean(axis=1)), worth)
        places = np.arange(-constants.ROW_BALLS, constants.ROW_BALLS + 1)
        group, place = np.nonzero(np.outer(strides.any(axis=1), places) | (places == 0))
        centres = centres[group] + places[place, None] * strides[group]
        return centres * self._unit, np.maximum(spreads[group] * self._unit, self._least_spread)

    def apart_from(self, held: Integers) -> Integers:
        """The windows that share no sample with those held out, or failing that all others."""
        starts = self._windows.starts
        apart = np.flatnonzero(
            ~neighbours.close_in_time(starts, starts[held], self._windows.length).any(axis=1)
        )
        return apart if len(apart) else np.setdiff1d(np.arange(len(starts)), held)

    def held_out(self) -> tuple[Floats, Floats]:
        """For each window, the centre and spread of the nearest ball that was made without its block."""
        centres, spreads = np.empty((2, *self._points.shape))
        for held in np.array_split(np.arange(len(centres)), min(constants.FOLDS, len(centres))):
            made = self.balls(self.apart_from(held))
            nearest = neighbours.rough_distances(self._points[held], made[0] / self._unit).argmin(axis=1)
            centres[held], spreads[held] = (each[nearest] for each in made)
        return centres, spreads
