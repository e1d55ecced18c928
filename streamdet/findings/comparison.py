"""A window beside its nearest normal ball: which views, columns and channels have moved."""

import math
from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.findings.normal import Normal, NormalView
from streamdet.simd.functions import FAR

_SHARE = 0.5  # of the clearest channel's part, from which another is named too
_MOST = 8  # views and channels


class Moved(msgspec.Struct, frozen=True):
    """One view that differs from normal. `means` and `centre` are by its columns."""

    normal: NormalView
    size: float  # in limits, and unlike the MMD without a ceiling
    means: list[float]  # of the window's rows
    centre: list[float]
    shares: dict[int, float]  # each channel's part, from 0 to 1
    channels: list[int]  # those that stand out, the clearest first


def _clearest(parts: dict[int, float]) -> list[int]:
    ranked = sorted(parts, key=parts.__getitem__, reverse=True)[:_MOST]
    return [channel for channel in ranked if parts[channel] >= _SHARE * parts[ranked[0]]]


class Comparison:
    """`regime` and `ball` are the nearest normal ones, and `parts` the weighted statistics of all views."""

    def __init__(
        self, normal: Normal, regime: int, ball: int, parts: Floats, window: Floats, sensors: Any
    ) -> None:
        self.normal, self.regime, self.ball, self.window = normal, regime, ball, window
        self.moved = self._moved(parts, sensors)
        """The views beyond their limits, the furthest first.

        Where the ball holds the window, a two-class test or a CUSUM raised the alarm: then its clearest view.
        """

    def _moved(self, all_parts: Floats, sensors: Any) -> list[Moved]:
        spec, firsts, index, ball = self.normal.spec, self.normal.first_views, self.regime, self.ball
        parts = all_parts[firsts[index] : firsts[index + 1]]
        count = np.count_nonzero(parts > spec.inside) if index < len(spec.regimes) else 0
        if spec.contrast and not count:
            index, ball, parts = len(spec.regimes), 0, all_parts[firsts[-2] :]
        regime, rows, moved = spec.scored[index], {}, []
        centres, scales = regime.centres[ball], regime.scales[ball]
        for place in (-parts).argsort(kind="stable")[: min(4 * _MOST, max(1, count))].tolist():
            normal = self.normal.view(index, place)
            view = normal.view
            if view.frames not in rows:
                every = self.normal.rows(view.frames, self.window, sensors)
                missing = np.isnan(every)
                rows[view.frames] = every[~missing.all(axis=1)] if np.count_nonzero(missing) else every
            if len(own := rows[view.frames][:, view.start : view.stop]):
                centre, scale = centres[normal.columns], scales[normal.columns]
                moved.append(_measured(normal, own, centre, scale, float(parts[place])))
        return sorted(moved, key=lambda each: -each.size)[:_MOST]

    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([each.normal.frames.feature for each in self.moved]))

    def channels(self) -> tuple[str, ...]:
        parts: dict[int, float] = {}
        for each in self.moved:
            for channel, share in each.shares.items():
                parts[channel] = max(parts.get(channel, 0.0), each.size * share)
        return tuple([self.normal.spec.channels[channel] for channel in _clearest(parts)])


def _measured(normal: NormalView, rows: Floats, centre: Floats, scale: Floats, part: float) -> Moved:
    count, view = len(rows), normal.view
    scaled = np.minimum(np.maximum((rows - centre) * scale, -FAR), FAR)
    means = np.add.reduce(scaled) / count
    scaled -= means
    variances = (np.add.reduce(scaled * scaled) / count).tolist()
    squares: dict[int, float] = {}
    shifted = total = 0.0
    columns = zip(normal.behind, means.tolist(), normal.means, variances, normal.deviations, strict=True)
    for channels, mean, usual, variance, deviation in columns:
        # How far the column has moved, in bandwidths and squared. A faulty sensor's column is NaN.
        shift = square = 0.0
        if not math.isnan(mean):
            shift = (mean - usual) ** 2
            square = shift + (math.sqrt(variance) - deviation) ** 2 / 4
        shifted, total = shifted + shift, total + square
        for channel in channels:  # A column that pools channels counts for less.
            squares[channel] = squares.get(channel, 0.0) + square / len(channels) ** 2
    shares = {channel: math.sqrt(square / max(total, 1e-300)) for channel, square in squares.items()}
    size = max(part, math.sqrt(shifted) * view.weight * (view.method == "np"), 1e-9)
    # The centre of a two-class view lies between its classes, so normal is where its reference lies.
    placed = zip(centre.tolist(), normal.means, scale.tolist(), strict=True)
    usuals = [middle + (usual / factor if factor else 0.0) for middle, usual, factor in placed]
    return Moved(normal, size, (np.add.reduce(rows) / count).tolist(), usuals, shares, _clearest(shares))
