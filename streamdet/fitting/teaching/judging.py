"""Judging windows by their summaries alone, where their samples are gone."""

import math
from collections.abc import Sequence

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.spec import Regime, Spec, first_columns
from streamdet.fitting import constants
from streamdet.fitting.balls import nearest_among
from streamdet.fitting.describing import Columns


def view_ratios(columns: Columns, residuals: Floats, spreads: Floats, tolerances: Floats) -> Floats:
    """Each view's statistic under the wide kernel, from the first two terms of the kernel's series."""
    scatter = np.sqrt(0.75) / constants.WIDE * columns.distances(spreads / tolerances) ** 2
    return np.asarray(np.hypot(columns.distances(residuals / tolerances), scatter))


def tolerances_of(regime: Regime, spec: Spec, columns: Columns) -> Floats:
    """Balls × columns: how far a view's columns may all move together.

    A model from release 0.2.0 may group its columns into other views than `columns` does.
    """
    firsts, reaches = first_columns(spec.frames), np.full(len(columns.channel), constants.WIDE)
    for view in regime.views:
        reach = spec.inside / view.weight + view.references[0].radius
        reaches[firsts[view.frames] :][view.start : view.stop] = reach / math.sqrt(view.stop - view.start)
    return np.asarray(reaches / regime.scales)


class Cover:
    """The balls of the regimes at these `places` of `spec`, as one table."""

    def __init__(self, spec: Spec, columns: Columns, places: Sequence[int]) -> None:
        chosen = [spec.regimes[place] for place in places]
        self.columns, self.metric = columns, chosen[0].metric
        self.centres = np.concatenate([each.centres for each in chosen])
        self.tolerances = np.concatenate([tolerances_of(each, spec, columns) for each in chosen])
        self.regimes = np.repeat(places, [len(each.centres) for each in chosen])  # each ball's place

    def nearest(self, means: Floats) -> Integers:
        return nearest_among(means * self.metric, self.centres * self.metric)

    def ratios(self, means: Floats, spreads: Floats, balls: Integers | None = None) -> Floats:
        """Windows × views, against these `balls` or else the nearest."""
        balls = self.nearest(means) if balls is None else balls
        return view_ratios(self.columns, means - self.centres[balls], spreads, self.tolerances[balls])


def lasting_regimes(spec: Spec) -> list[int]:
    """The places of the normal regimes in which a stream may stay."""
    classes = spec.classes
    return [r for r, each in enumerate(spec.regimes) if classes[each.owner].normal and not each.longest_stay]


class Judge:
    """Gives each window its statistic in the lasting normal regimes of its best class. Above 1 is H1."""

    def __init__(self, spec: Spec, columns: Columns, places: Sequence[int] = ()) -> None:
        """`places` are those of the regimes that count, if not all."""
        by_class: dict[int, list[int]] = {}
        for place in places or lasting_regimes(spec):
            by_class.setdefault(spec.regimes[place].owner, []).append(place)
        self._covers = [Cover(spec, columns, own) for own in by_class.values()]

    def __call__(self, means: Floats, spreads: Floats) -> Floats:
        return np.asarray(np.min([each.ratios(means, spreads).max(axis=1) for each in self._covers], axis=0))
