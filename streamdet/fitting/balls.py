"""Covering a regime's windows with balls, and measuring how far held-out windows lie from them."""

import functools
import math
from collections.abc import Sequence

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.fitting import averages, constants
from streamdet.fitting.describing import Windows
from streamdet.fitting.scoring import folds


def step_noise(windows: Windows) -> Floats:
    """The unit of distance for each column: its usual step from one window to the next, in any regime."""
    following = np.searchsorted(windows.starts, windows.starts + windows.length)
    steps = windows.means[following[following < len(following)]] - windows.means[following < len(following)]
    return np.maximum(averages.usual_size(steps, constants.USUAL_STEPS) / math.sqrt(2), constants.PRECISION)


def rough_distances(a: Floats, b: Floats) -> Floats:
    """Squared distances by a matrix product, which is precise enough to rank neighbours."""
    left, right = a - b[0], b - b[0]  # Far from the origin, the product would cancel badly.
    return np.asarray(left @ (-2 * right.T) + np.vecdot(left, left)[:, None] + np.vecdot(right, right))


def nearest_among(points: Floats, others: Floats, penalties: np.ndarray | float = 0.0) -> Integers:
    """For each of `points`, the place of the nearest of `others`. `penalties` add to squared distances."""
    offsets = others - others[0]
    scores = (points - others[0]) @ offsets.T
    scores -= (np.vecdot(offsets, offsets) + penalties) / 2
    return np.asarray(scores.argmax(axis=1))


def nearest(distances: Floats, count: int) -> Floats:
    """A matrix that is 1 at the `count` least values of each row, and otherwise 0."""
    count, chosen = min(count, distances.shape[1]), np.zeros(distances.shape)
    np.put_along_axis(chosen, np.argpartition(distances, count - 1)[:, :count], 1.0, axis=1)
    return chosen


def from_anchors(points: Floats, count: int) -> Floats:
    """Anchors × points of squared distances. The first is central, and each next the furthest yet."""
    points = points - points.mean(axis=0)
    norms, rows = np.vecdot(points, points), np.empty((count, len(points)))
    anchor, apart = norms.argmin(), np.full(len(points), np.inf)
    for row in rows:
        row[:] = norms + norms[anchor] - points @ (2 * points[anchor])
        anchor = np.minimum(apart, row, out=apart).argmax()
    return rows


def _middle(values: Floats) -> Floats:
    """Midway between each column's tails, so that a skewed one has as many false alarms on either side."""
    tails = np.quantile(values, [constants.BRIEF / 2, 1 - constants.BRIEF / 2], axis=0)
    return np.asarray(tails.mean(axis=0))


class Balls(msgspec.Struct, frozen=True, dict=True):
    """Each ball is the windows that are nearest to one anchor, and its centre is their mean."""

    windows: Windows
    unit: Floats  # of distance, by column
    members: Floats  # balls × windows: 1 where the window is in the ball
    shared: Sequence[int] = ()  # the columns in which all balls have one centre

    @functools.cached_property
    def centres(self) -> Floats:
        centres: Floats = self.members @ self.windows.means / self.members.sum(axis=1, keepdims=True)
        if self.shared:
            centres[:, self.shared] = _middle(self.windows.means[:, self.shared])
        return centres

    @property
    def deviations(self) -> Floats:
        """Balls × columns: of each ball's windows about its centre."""
        squares = self.members @ self.windows.means**2 / self.members.sum(axis=1, keepdims=True)
        return np.asarray(np.sqrt(np.maximum(0, squares - self.centres**2)))

    @functools.cached_property
    def distances(self) -> Floats:
        """Balls × windows, squared."""
        return rough_distances(self.centres / self.unit, self.windows.means / self.unit)

    def held_out(self, blocks: int) -> tuple[Floats, Integers]:
        """Each window's residual from the nearest ball, and that ball, with its block of time held out."""
        points, starts, length = self.windows.means / self.unit, self.windows.starts, self.windows.length
        sums, sizes = self.members @ points, self.members.sum(axis=1)
        residuals, chosen = np.empty_like(points), np.empty(len(points), np.int64)
        for block, first, stop in folds(starts, length, min(blocks, len(points))):
            barred = slice(*np.searchsorted(starts, [first - length + 1, stop]))
            left = sizes - self.members[:, barred].sum(axis=1)
            if not left.any():  # In the briefest regimes, all other windows overlap the block.
                barred, left = slice(0), sizes
            usable = np.flatnonzero(left)
            centres = (sums[usable] - self.members[usable, barred] @ points[barred]) / left[usable, None]
            if self.shared:
                centres[:, self.shared] = _middle(np.delete(points[:, self.shared], block, axis=0))
            # Balls may differ only in barred windows. The first then wins, and not the luckiest in rounding.
            best = nearest_among(points[block], centres, 1e-7 * usable)
            residuals[block], chosen[block] = points[block] - centres[best], usable[best]
        return residuals * self.unit, chosen


def largest_balls(windows: Windows, unit: Floats, change: Floats, is_shared: np.ndarray) -> Balls:
    """Balls overlap by half, and are split only while that clearly lessens some column's held-out error.

    An error that is far below the least `change` that matters is not worth lessening.
    """
    count, smallest = len(windows.starts), windows.overlapping(2)
    unshared = msgspec.structs.replace(windows, means=windows.means * ~is_shared)
    distances = from_anchors(unshared.means / unit, min(constants.MOST_BALLS, 2 * count // smallest))
    sizes = [size for doubling in range(count.bit_length()) if 2 * (size := smallest << doubling) < count]
    covers = [np.ones((1, count)), *(nearest(distances[: 2 * count // size], size) for size in sizes[::-1])]
    residuals = (Balls(unshared, unit, members).held_out(constants.FOLDS)[0] for members in covers)
    errors = np.hypot([averages.root_mean_square(each) for each in residuals], change / constants.FAR)
    worst = (errors / errors.min(axis=0)).max(axis=1)
    members = covers[int(np.argmax(worst <= max(constants.MARGIN, worst.min())))]
    return Balls(windows, unit, members, np.flatnonzero(is_shared).tolist())
