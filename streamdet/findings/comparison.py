"""A window beside its nearest normal ball: which views, columns and channels have moved."""

import math

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.findings.normal import Normal, NormalView
from streamdet.simd.functions import FAR

_SHARE = 0.5  # of the clearest channel's part, from which another is named too
_MOST = 8  # views and channels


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


def _measured(normal: NormalView, scaled: Floats, part: float) -> Moved:
    """`scaled` holds the mean and the deviation of every column, in bandwidths."""
    moves, view = scaled[:, normal.columns] - normal.moments, normal.view
    # A faulty sensor's column is NaN, which `fmax` makes zero.
    shifted, total, *squares = np.fmax(moves * moves, 0.0).ravel().dot(normal.adding).tolist()
    # Rounded, so that equal parts stay in the order of their channels.
    shares = {
        channel: math.sqrt(round(1e9 * square / (total or 1)) / 1e9)
        for channel, square in zip(normal.first_columns, squares, strict=True)
    }
    size = max(part, math.sqrt(shifted) * view.weight * (view.method == "np"), 1e-9)
    return Moved(normal, size, shares, _clearest(shares))


class Comparison:
    """`regime` and `ball` are the nearest normal ones, and `parts` the weighted statistics of all views.

    `moments` are the means of the window's columns, and then their variances.
    """

    def __init__(
        self, normal: Normal, regime: int, ball: int, parts: Floats, moments: Floats, window: Floats
    ) -> None:
        self.normal, self.regime, self.ball, self.window = normal, regime, ball, window
        spec, firsts = normal.spec, normal.first_views
        own = parts[firsts[regime] : firsts[regime + 1]]
        count = np.count_nonzero(own > spec.inside) if regime < len(spec.regimes) else 0
        if spec.contrast and not count:
            regime, ball, own = len(spec.regimes), 0, parts[firsts[-2] :]
        self._centres, self._scales = spec.scored[regime].centres[ball], spec.scored[regime].scales[ball]
        self._means, variances = moments.reshape(2, -1)
        scaled = np.array([self._means - self._centres, np.sqrt(variances)]) * self._scales
        scaled = np.minimum(np.maximum(scaled, -FAR), FAR)
        places = (-own).argsort(kind="stable")[: min(4 * _MOST, max(1, count))].tolist()
        moved = [_measured(normal.view(regime, place), scaled, own.item(place)) for place in places]
        self.moved = sorted(moved, key=lambda each: -each.size)[:_MOST]
        """The views beyond their limits, the furthest first.

        Where the ball holds the window, a two-class test or a CUSUM raised the alarm: then its clearest view.
        """

    def beside_normal(self, view: NormalView, column: int) -> tuple[float, float]:
        """The window's mean in one of the view's columns, and the usual one."""
        at = view.columns.start + column
        # The centre of a two-class view lies between its classes, so normal is where its reference lies.
        scale, usual = self._scales.item(at), view.moments.item(0, column)
        return self._means.item(at), self._centres.item(at) + (usual / scale if scale else 0.0)

    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([each.normal.frames.feature for each in self.moved]))

    def channels(self) -> tuple[str, ...]:
        parts: dict[int, float] = {}
        for each in self.moved:
            for channel, share in each.shares.items():
                parts[channel] = max(parts.get(channel, 0.0), each.size * share)
        return tuple([self.normal.spec.channels[channel] for channel in _clearest(parts)])
