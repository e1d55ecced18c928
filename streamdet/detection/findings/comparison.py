"""A window beside the normal ball of its operating point: which views and channels have moved."""

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.findings.normal import Column, Normal, NormalView
from streamdet.engine import findings as loops
from streamdet.engine.records import MOVES

_MOST = 8  # views and channels


class Moved(msgspec.Struct, frozen=True):
    """One view that differs from normal."""

    view: NormalView
    size: float  # in limits, and unlike the MMD without a ceiling
    channels: list[int]  # those that stand out, the clearest first


class Comparison:
    """`regime` and `ball` are the operating point, and `parts` the weighted statistics of all views.

    `moments` are the means of the window's columns, their variances and their moves. `told` has the moves
    that the stream's alarm has told of, if one `is_open`, and gains these. Views go by what is new in them,
    but those of a `harmed` channel come first. Machine code reads the arrays: they are contiguous float64.
    """

    def __init__(
        self,
        normal: Normal,
        regime: int,
        ball: int,
        parts: Floats,
        moments: Floats,
        told: Floats,
        is_open: bool,
        harmed: int,
        window: Floats,
    ) -> None:
        self.normal, self.regime, self.ball, self.window = normal, regime, ball, window
        spec, own, self.moments = normal.spec, normal.regime(regime), moments
        views = own.table if regime < len(spec.regimes) else own.table[:0]
        statistics, ranks = parts[own.first_view :], np.empty((2, len(own.views)))
        beyond = loops.rank_views.call(
            views, normal.own_channel, statistics, spec.inside, moments[MOVES], told, is_open, harmed, ranks
        )
        if spec.contrast and not beyond:
            own, ball = normal.regime(len(spec.regimes)), 0
            ranks = np.array([parts[own.first_view :][: len(own.views)]] * 2)
        self._centres, self._scales = centres, scales = own.centres[ball], own.scales[ball]
        named = np.empty((min(max(1, beyond), _MOST, len(own.views)) + 1, 2 + _MOST), np.int64)
        work = np.empty((2, len(spec.channels)))
        loops.blame_channels.call(own.table, own.terms, centres, scales, moments, ranks, work, named)
        *rows, overall = named.tolist()
        self._clearest: list[int] = overall[2 : 2 + overall[1]]
        self.moved = [
            Moved(own.views[place], max(ranks.item(0, place), 1e-9), channels[:count])
            for place, count, *channels in rows
        ]
        """The views beyond their limits, the most urgent first.

        Where the ball holds the window, a two-class test or a CUSUM raised the alarm: then its clearest view.
        """

    def beside_normal(self, column: Column) -> tuple[float, float]:
        """The window's mean in this column, and the usual one."""
        # The centre of a two-class view lies between its classes, so normal is where its reference lies.
        scale = self._scales.item(column.place)
        usual = self._centres.item(column.place) + (column.reference_mean / scale if scale else 0.0)
        return self.moments.item(0, column.place), usual

    def features(self) -> tuple[str, ...]:
        return tuple({each.view.feature.name: None for each in self.moved})

    def channels(self, faint: int) -> tuple[str, ...]:
        """Those that stand out, and that of the most urgent view first."""
        first = [each.channels[0] for each in self.moved if not each.view.pools][:1]
        named = [faint] if faint >= 0 else first + self._clearest
        return tuple({self.normal.spec.channels[channel]: None for channel in named})
