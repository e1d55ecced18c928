"""A window beside the normal ball of its operating point: which views, columns and channels have moved."""

import math

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import FAR
from streamdet.detection.findings.normal import Normal, NormalView

_SHARE = 0.5  # of the clearest channel's part, from which another is named too
_MOST = 8  # views and channels
_ECHO = 3.0  # A relation counts this many times less, as a change in any of its inputs upsets it too.


class Moved(msgspec.Struct, frozen=True):
    """One view that differs from normal."""

    normal: NormalView
    size: float  # in limits, and unlike the MMD without a ceiling
    shares: dict[int, float]  # each channel's part, from 0 to 1
    channels: list[int]  # those that stand out, the clearest first


def _clearest(parts: dict[int, float]) -> list[int]:
    least = _SHARE * max(parts.values(), default=0.0)
    clear = [channel for channel, part in parts.items() if part >= least]
    return sorted(clear, key=parts.__getitem__, reverse=True)[:_MOST]


def _measured(normal: NormalView, scaled: Floats, size: float) -> Moved:
    """`scaled` holds the mean and the deviation of every column, in bandwidths."""
    moves = scaled[:, normal.columns] - normal.moments
    # A faulty sensor's column is NaN, which `fmax` makes zero.
    total, *squares = np.fmax(moves * moves, 0.0).ravel().dot(normal.adding).tolist()
    # Rounded, so that equal parts stay in the order of their channels.
    shares = {
        channel: math.sqrt(round(1e9 * square / (total or 1)) / 1e9)
        for channel, square in zip(normal.first_columns, squares, strict=True)
    }
    return Moved(normal, max(size, 1e-9), shares, _clearest(shares))


class Comparison:
    """`regime` and `ball` are the operating point, and `parts` the weighted statistics of all views.

    `moments` are the means of the window's columns, their variances and their moves. Views go by the
    `urgency` of their columns, but those of a `harmed` channel come first.
    """

    def __init__(
        self,
        normal: Normal,
        regime: int,
        ball: int,
        parts: Floats,
        moments: Floats,
        urgency: Floats,
        harmed: int,
        window: Floats,
    ) -> None:
        self.normal, self.regime, self.ball, self.window = normal, regime, ball, window
        spec, firsts = normal.spec, normal.first_views
        self.means, variances, moves = moments.reshape(3, -1)
        self.stirred: Floats = np.zeros(len(moves))
        """1 for the columns of each view that is at least halfway to its limit."""
        own = order = parts[firsts[regime] : firsts[regime + 1]] / spec.inside
        if regime < len(spec.regimes):
            views = normal.views_of(regime)
            # Rows of samples can change with no move of their mean.
            own = np.maximum(views.lengths(moves), own * views.of_samples)
            self.stirred[views.columns] = (own > 0.5).repeat(views.sizes)
            urgent = views.lengths(urgency * (1 + FAR * (normal.channel == harmed)))
            order = np.where(views.of_samples, own, urgent / np.where(views.relative, _ECHO, 1))
            # A relation that has moved less than some channel itself tells nothing more.
            explained = views.relative & (urgent < urgent[~views.relative & (own > 1)].max(initial=0))
            own = np.where(explained, np.minimum(own, 1), own)
        count = np.count_nonzero(own > 1) if regime < len(spec.regimes) else 0
        if spec.contrast and not count:
            regime, ball = len(spec.regimes), 0
            own = order = parts[firsts[-2] :]
        self._centres, self._scales = spec.scored[regime].centres[ball], spec.scored[regime].scales[ball]
        scaled = np.array([self.means - self._centres, np.sqrt(variances)]) * self._scales
        scaled = np.minimum(np.maximum(scaled, -FAR), FAR)
        places = np.lexsort((-order, own <= 1))[: min(_MOST, max(1, count))].tolist()
        self.moved = [_measured(normal.view(regime, place), scaled, own.item(place)) for place in places]
        """The views beyond their limits, the most urgent first.

        Where the ball holds the window, a two-class test or a CUSUM raised the alarm: then its clearest view.
        """

    def beside_normal(self, view: NormalView, column: int) -> tuple[float, float]:
        """The window's mean in one of the view's columns, and the usual one."""
        at = view.columns.start + column
        # The centre of a two-class view lies between its classes, so normal is where its reference lies.
        scale, usual = self._scales.item(at), view.moments.item(0, column)
        return self.means.item(at), self._centres.item(at) + (usual / scale if scale else 0.0)

    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([each.normal.frames.feature for each in self.moved]))

    def channels(self, faint: int) -> tuple[str, ...]:
        """Those that stand out, and that of the most urgent view first."""
        parts: dict[int, float] = {}
        for each in self.moved:
            for channel, share in each.shares.items():
                parts[channel] = max(parts.get(channel, 0.0), each.size * share)
        first = next((each.channels[:1] for each in self.moved if not each.normal.pools), [])
        named = [faint] if faint >= 0 else [*first, *_clearest(parts)]
        return tuple([self.normal.spec.channels[channel] for channel in dict.fromkeys(named)])
