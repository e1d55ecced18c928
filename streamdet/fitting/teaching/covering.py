"""Balls for the taught windows that the model does not hold yet.

A lesson is too short to show how far healthy running strays. So each ball takes the tolerance of the nearest
ball of the baseline, and is wider only where the lesson is clearly noisier.
"""

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.spec import Regime, Spec
from streamdet.fitting import constants, thresholds
from streamdet.fitting.balls import nearest_among, rough_distances
from streamdet.fitting.one_class import weighted
from streamdet.fitting.options import Options
from streamdet.fitting.teaching.judging import Cover, tolerances_of, view_ratios
from streamdet.fitting.views import wide_regime
from streamdet.model.memory import Taught


class Covering:
    """The balls of one taught regime, growing for the last lesson of `taught`. `earlier` has those so far."""

    def __init__(
        self, spec: Spec, taught: Taught, earlier: Regime | None, baseline: Cover, options: Options
    ) -> None:
        columns = self._columns = baseline.columns
        self._spec, self._taught, self._baseline, self._lesson = spec, taught, baseline, taught.lessons[-1]
        limits = thresholds.normal_limits(options.alpha, np.sqrt(columns.sizes), constants.MOST_WINDOWS)
        self._limits = np.repeat(limits, columns.sizes) * constants.MARGIN
        self._centres = list(earlier.centres) if earlier else []
        self._tolerances = list(tolerances_of(earlier, spec, columns)) if earlier else []
        self._labels = list(earlier.labels) if earlier else []
        # A channel that was constant has a tiny unit, in which its new values would drown all other columns.
        ranges = np.ptp(np.vstack([taught.means, baseline.centres, *self._centres]), axis=0) * columns.levels
        self._unit = np.maximum(1 / baseline.metric, constants.PRECISION * ranges)
        self._parents = baseline.nearest(taught.means)
        self._from_parent = self._distances(baseline.centres[self._parents])
        # For each window: the nearest taught ball, the squared distance from it, and the ratio to its edge.
        self._nearest = np.zeros(len(taught.means), np.int64)
        self._from_nearest, self._ratios = np.full((2, len(taught.means)), np.inf)
        if earlier:
            points, centres = taught.means / self._unit, earlier.centres / self._unit
            balls = self._nearest = nearest_among(points, centres)
            self._from_nearest = self._distances(earlier.centres[balls])
            tolerances = np.array(self._tolerances)[balls]
            self._ratios = self._ratios_in(slice(None), earlier.centres[balls], tolerances)

    def _distances(self, centres: Floats) -> Floats:
        steps = (self._taught.means - centres) / self._unit
        return np.asarray(np.vecdot(steps, steps))

    def _ratios_in(self, windows: Integers | slice, centre: Floats, tolerance: Floats) -> Floats:
        residuals, spreads = self._taught.means[windows] - centre, self._taught.spreads[windows]
        return np.asarray(view_ratios(self._columns, residuals, spreads, tolerance).max(axis=1))

    def _count(self, members: Integers) -> float:
        """Their effective sample size."""
        return float(1 + np.minimum(1, np.diff(self._taught.starts[members]) / self._spec.window).sum())

    def _tolerance(self, seed: int, members: Integers) -> Floats:
        columns, baseline, parent = self._columns, self._baseline, self._parents[seed]
        mean, usual = self._taught.means[members].mean(axis=0), baseline.centres[parent]
        # A level is as much noisier as its channel is louder.
        louder = (columns.deviations(mean) + 1e-9) / (columns.deviations(usual) + 1e-9)
        noise = np.maximum(self._lesson.noise, np.where(columns.levels, louder, 1) / baseline.metric)
        spreads = np.sqrt((self._taught.spreads[members] ** 2).mean(axis=0))
        noise *= self._limits * np.sqrt(1 + 1 / self._count(members))  # The centre has its error too.
        change = columns.levels * np.maximum(constants.LEVEL_CHANGE * abs(mean - usual), self._unit)
        if not self._lesson.normal:  # A fault keeps its name while it is somewhat better or worse.
            change = np.maximum(change, abs(mean - usual) / constants.FAR)
        bounds = [baseline.tolerances[parent], noise, spreads / constants.SCATTER, change]
        return np.asarray(np.max(bounds, axis=0))

    def _members(self, seed: int) -> Integers:
        """The windows that are like `seed`, and more so than like any ball."""
        members, others = np.array([seed]), np.minimum(self._from_nearest, self._from_parent)
        for _ in range(2):
            centre, tolerance = self._taught.means[members].mean(axis=0), self._tolerance(seed, members)
            nearer = np.flatnonzero(self._distances(centre) < others)
            members = np.union1d(nearer[self._ratios_in(nearer, centre, tolerance) <= 1], seed)
        return members

    def _shrunk_centre(self, seed: int, members: Integers, tolerance: Floats) -> Floats:
        """James–Stein shrinkage: what noise would explain of the way from the nearest ball is taken back."""
        origin = self._baseline.centres[self._parents[seed]]
        if self._from_nearest[seed] < self._from_parent[seed]:
            origin = self._centres[self._nearest[seed]]
        way = self._taught.means[members].mean(axis=0) - origin
        squares = self._columns.distances(way / tolerance) ** 2
        # Where one view shows clearly that this is another way of running, the others are believed more.
        squares *= constants.MARGIN * self._count(members) * np.clip(squares.max(), 1, constants.FAR)
        taken_back = 1 / np.maximum(1 + constants.PRECISION, squares)  # Not all, or the two balls would tie.
        taken_back = np.repeat(taken_back, self._columns.sizes) * ~self._columns.inputs
        return np.asarray(origin + way * (1 - taken_back))

    def _add(self, seed: int, centre: Floats, tolerance: Floats) -> None:
        distances = self._distances(centre)
        nearer = np.flatnonzero(distances <= self._from_nearest)
        self._nearest[nearer], self._from_nearest[nearer] = len(self._centres), distances[nearer]
        self._ratios[nearer] = self._ratios_in(nearer, centre, tolerance)
        self._centres.append(centre)
        self._tolerances.append(tolerance)
        self._labels.append(self._taught.lessons[self._taught.lesson_of[seed]].name)

    def cover(self, of_baseline: Floats) -> None:
        """`of_baseline` is each window's statistic there, or infinite where the baseline does not count.

        A window beyond every edge gets a ball, and so do several that lie together just within one.
        """
        means, most = self._taught.means, len(self._centres) + constants.MOST_TAUGHT_BALLS // 2
        # A window gets a shrunk ball, and a ball of its own if it is still H1. One of an earlier lesson
        # gets only the second, and only if a new ball comes nearer to it and does not hold it.
        tries = np.where(self._taught.is_new, 0, 1 + (np.minimum(of_baseline, self._ratios) > 1))
        while len(self._centres) < most:
            ratios = np.minimum(of_baseline, self._ratios)
            if not len(left := np.flatnonzero((ratios > 1 / constants.MARGIN) & (tries <= (ratios > 1)))):
                return
            offsets = (means[left] - means[left].mean(axis=0)) / self._unit
            seed = int(left[np.vecdot(offsets, offsets).argmin()])
            if tries[seed]:  # It is its own centre, so it is surely held.
                self._add(seed, means[seed], self._tolerance(seed, np.array([seed])))
            else:
                members = self._members(seed)
                if ratios[seed] > 1 or self._count(members) >= constants.OCCASIONS:
                    tolerance = self._tolerance(seed, members)
                    self._add(seed, self._shrunk_centre(seed, members, tolerance), tolerance)
            tries[seed] += 1

    def _kept(self, centres: Floats, tolerances: Floats) -> Integers:
        """Where there are too many balls, those are dropped that lie deepest within a later one."""
        if (excess := len(centres) - constants.MOST_TAUGHT_BALLS) <= 0:
            return np.arange(len(centres))
        distances = rough_distances(centres / self._unit, centres / self._unit)
        distances[np.tril_indices(len(centres))] = np.inf
        older = len(centres) - constants.MOST_TAUGHT_BALLS // 2
        later = distances[:older].argmin(axis=1)
        ratios = self._columns.distances((centres[:older] - centres[later]) / tolerances[later]).max(axis=1)
        return np.delete(np.arange(len(centres)), ratios.argsort(kind="stable")[:excess])

    def regime(self, owner: int) -> Regime | None:
        if not self._centres:
            return None
        centres, tolerances = np.array(self._centres), np.array(self._tolerances)
        kept = self._kept(centres, tolerances)
        regime = wide_regime(self._columns, centres[kept], tolerances[kept], self._limits, self._unit)
        rounding = self._spec.regimes[self._baseline.regimes[0]].rounding
        labels = tuple(self._labels[ball] for ball in kept)
        return weighted(replace(regime, owner=owner, rounding=rounding, labels=labels), self._spec.inside)
