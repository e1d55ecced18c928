"""What lessons show about the baseline's own regimes, by calibrating each again with its taught windows."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Integers
from streamdet.engine.spec import Regime, Spec
from streamdet.features.base import SPECTRAL
from streamdet.fitting import constants
from streamdet.fitting.balls import nearest_among
from streamdet.fitting.describing import Columns, Windows
from streamdet.fitting.one_class import weighted
from streamdet.fitting.options import Options
from streamdet.fitting.teaching.judging import Cover, lasting_regimes, tolerances_of
from streamdet.fitting.tolerances import find_tolerances
from streamdet.fitting.views import fit_views, is_wide
from streamdet.model.memory import Memory, Taught, spread_evenly


def _nearest(regime: Regime, among: Regime) -> Integers:
    """For each ball of `regime`, the nearest of the other's."""
    return nearest_among(regime.centres * among.metric, among.centres * among.metric)


class _Joining:
    """One regime of `spec`, its `memory`, and the `chosen` taught windows, which are nearest to it."""

    def __init__(
        self,
        spec: Spec,
        columns: Columns,
        memory: Memory,
        taught: Taught,
        chosen: np.ndarray,
        options: Options,
    ) -> None:
        assert memory.regime is not None
        self._spec, self._columns, self._options, self._ranges = spec, columns, options, memory.ranges
        self._regime, cover = spec.regimes[memory.regime], Cover(spec, columns, [memory.regime])
        starts, means, spreads = memory.unpacked()
        self.baseline = Windows(spec.window, starts, [], means, spreads)
        later = starts[-1] + spec.window + taught.starts[chosen]
        self._taught = Windows(spec.window, later, [], taught.means[chosen], taught.spreads[chosen])
        balls = cover.nearest(self._taught.means)
        self._is_new, self._lesson_of = taught.is_new[chosen], taught.lesson_of[chosen]
        self._centres, self._tolerances_at = cover.centres[balls], cover.tolerances[balls]
        self._ratios = cover.ratios(self._taught.means, self._taught.spreads, balls)

    def _fitted_with(self, taught: Windows, most: int) -> Regime:
        """On the baseline and `taught`, thinned evenly to so many windows."""
        own, columns = self.baseline, self._columns
        kept = spread_evenly(len(own.starts) + len(taught.starts), most)
        starts, means = np.r_[own.starts, taught.starts][kept], np.r_[own.means, taught.means][kept]
        windows = Windows(own.length, starts, [], means, np.r_[own.spreads, taught.spreads][kept])
        ranges = np.maximum(self._ranges, np.ptp(means, axis=0) * (columns.levels & ~columns.relative))
        found = find_tolerances(windows, columns, 1 / self._regime.metric, ranges, self._options)
        return weighted(fit_views(found, columns, True, self._options)[0], self._spec.inside)

    def _sharpened(self) -> Regime:
        """A fresh fit, each time that lessons double the windows, unless they shift loudness or pattern."""
        old, taught, is_held = self._regime, self._taught, self._ratios.max(axis=1) <= 1
        held, earlier = taught.at(taught.starts[is_held]), taught.at(taught.starts[is_held & ~self._is_new])
        doublings = [int(np.log2(1 + each.effective / self.baseline.effective)) for each in (earlier, held)]
        if doublings[0] == doublings[1]:
            return old
        shift = ((taught.means - self._centres) / self._tolerances_at)[is_held].mean(axis=0)
        if self._columns.distances(shift * ~self._columns.levels).max() > 1 / constants.FAR:
            return old
        new = self._fitted_with(held, constants.MOST_WINDOWS)
        spectra = old.spectra
        if spectra:
            spectra = replace(spectra, of_ball=tuple(np.take(spectra.of_ball, _nearest(new, old)).tolist()))
        return replace(old, views=new.views, centres=new.centres, scales=new.scales, spectra=spectra)

    def _recurring(self, is_beyond: np.ndarray) -> np.ndarray:
        """By column, whether so many lessons lay beyond its edge that this is a habit."""
        firsts = np.flatnonzero(np.diff(self._lesson_of, prepend=-1))
        return np.asarray(np.logical_or.reduceat(is_beyond, firsts).sum(axis=0) >= constants.OCCASIONS)

    def regime(self) -> Regime:
        """The regime, with the tolerance that a fresh fit would give what wanders, where that is wider.

        Levels wander, so a lesson at another level shows how far they do. The variation of a process value
        may too, once lessons keep coming for it. A level that is far off is another setpoint instead, and any
        shift in vibration is another way of running. To take those for wander would hide faults of their
        size, so they are left to `covering`.
        """
        regime, columns, taught = self._sharpened(), self._columns, self._taught
        ratios = np.repeat(self._ratios, columns.sizes, axis=1)
        vibrating = np.isin(columns.channel, self._spec.vibrating) & (self._spec.window >= SPECTRAL)
        is_near = ratios <= constants.FAR
        is_habit = self._recurring(is_near & (ratios > 1))
        may_wander = columns.levels | (columns.energies & ~vibrating & is_habit)
        # In another way of running, the level of a vibration has another noise, which is no wander.
        is_other = (ratios[:, vibrating & ~columns.levels] > 1).any(axis=1, keepdims=True)
        wanders = may_wander & is_near & ~(vibrating & is_other)
        if not (wanders & (ratios > 1))[self._is_new].any():
            return regime
        means, spreads = np.where(wanders, taught.means, self._centres), wanders * taught.spreads
        # No more windows than the fit had, so that a lesson takes less time than that did.
        most = max(len(self.baseline.starts), constants.LESSON_WINDOWS) + int(self._is_new.sum())
        fresh = self._fitted_with(Windows(taught.length, taught.starts, [], means, spreads), most)
        fresh_tolerances, own = (tolerances_of(each, self._spec, columns) for each in (fresh, regime))
        growth = fresh_tolerances[_nearest(regime, fresh)] / own
        return replace(regime, scales=regime.scales / np.maximum(1, growth * may_wander))


def joined(
    spec: Spec, columns: Columns, memory: Sequence[Memory], taught: Taught, options: Options
) -> tuple[Spec, dict[int, Windows]]:
    """`spec` after the last lesson; and by their places, the windows of the regimes that this has changed."""
    is_long = np.array([each.is_long for each in taught.lessons])[taught.lesson_of]
    if spec.cusum or not (memory and is_long[-1] and is_wide(columns, True, options)):
        return spec, {}
    cover = Cover(spec, columns, [r for r in lasting_regimes(spec) if not spec.regimes[r].labels])
    nearest = np.where(is_long, cover.regimes[cover.nearest(taught.means)], -1)
    regimes, changed = list(spec.regimes), {}
    for own in memory:
        if own.regime is not None and own.regime in nearest[taught.is_new]:
            joining = _Joining(spec, columns, own, taught, nearest == own.regime, options)
            if (regime := joining.regime()) is not regimes[own.regime]:
                regimes[own.regime], changed[own.regime] = regime, joining.baseline
    return replace(spec, regimes=tuple(regimes)), changed
