"""A window beside its nearest normal ball: which views, columns and channels have moved."""

import functools
from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.engine.rows import rows_at, window_starts
from streamdet.features import Feature, feature_named
from streamdet.findings.spectrum import Spectra, amplitudes, frequencies
from streamdet.kernels.sums import FAR
from streamdet.spec import Frames, Spec, View, first_columns

_SHARE = 0.5  # of the clearest channel's part, from which another is named too
_MOST = 8  # views and channels


class Moved(msgspec.Struct, frozen=True):
    """One view that differs from normal. The arrays are by its columns."""

    frames: Frames
    view: View
    size: float  # in limits, and unlike the MMD without a ceiling
    means: Floats  # of the window's rows
    centre: Floats
    distances: Floats  # how far each has moved, in bandwidths

    @property
    def feature(self) -> Feature:
        return feature_named(self.frames.feature)

    @property
    def behind(self) -> list[tuple[int, ...]]:
        return self.frames.columns()[self.view.start : self.view.stop]

    def shares(self) -> dict[int, float]:
        """Each channel's part, from 0 to 1. A column that pools channels counts for less."""
        squares: dict[int, float] = {}
        for channels, distance in zip(self.behind, self.distances.tolist(), strict=True):
            for channel in channels:
                squares[channel] = squares.get(channel, 0.0) + (distance / len(channels)) ** 2
        total = max(float(self.distances @ self.distances), 1e-300)
        return {channel: (square / total) ** 0.5 for channel, square in squares.items()}

    def channels(self) -> list[int]:
        return _clearest(self.shares())


def _clearest(parts: dict[int, float]) -> list[int]:
    least = _SHARE * max(parts.values(), default=0.0)
    return [channel for channel in sorted(parts, key=lambda c: -parts[c]) if parts[channel] >= least][:_MOST]


class Comparison:
    """`regime` and `ball` are the nearest normal ones, and `parts` the weighted statistics of all views."""

    def __init__(
        self, spec: Spec, regime: int, ball: int, parts: Floats, window: Floats, sensors: Any
    ) -> None:
        self.spec, self.window = spec, window
        self._regime, self._ball, self._parts, self._sensors = regime, ball, parts, sensors

    @functools.cached_property
    def moved(self) -> list[Moved]:
        """The views beyond their limits, the furthest first.

        Where the ball holds the window, a two-class test or a CUSUM raised the alarm: then its clearest view.
        """
        spec, index, ball = self.spec, self._regime, self._ball
        firsts = np.cumsum([0, *(len(each.views) for each in spec.scored)])
        parts = self._parts[firsts[index] : firsts[index + 1]]
        count = int((parts > spec.inside).sum()) if index < len(spec.regimes) else 0
        if spec.contrast and not count:
            index, parts = len(spec.regimes), self._parts[firsts[-2] :]
            ball = 0
        regime, columns, rows = spec.scored[index], first_columns(spec.frames), {}
        moved = []
        for place in np.argsort(-parts, kind="stable")[: min(4 * _MOST, max(1, count))]:
            view = regime.views[place]
            frames = spec.frames[view.frames]
            if view.frames not in rows:
                every = rows_at(frames, self.window, window_starts(frames, spec.window), self._sensors)
                rows[view.frames] = every[~np.isnan(every).all(axis=1)]
            own = slice(columns[view.frames] + view.start, columns[view.frames] + view.stop)
            if len(rows[view.frames]):
                centre, scale = regime.centres[ball, own], regime.scales[ball, own]
                moved.append(
                    _measured(
                        frames,
                        view,
                        rows[view.frames][:, view.start : view.stop],
                        centre,
                        scale,
                        parts[place],
                    )
                )
        return sorted(moved, key=lambda each: -each.size)[:_MOST]

    def features(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.frames.feature for each in self.moved))

    def channels(self) -> tuple[str, ...]:
        parts: dict[int, float] = {}
        for each in self.moved:
            for channel, share in each.shares().items():
                parts[channel] = max(parts.get(channel, 0.0), each.size * share)
        return tuple(self.spec.channels[channel] for channel in _clearest(parts))

    def spectra(self, rate: float | None) -> Spectra | None:
        regimes = self.spec.regimes
        if self._regime >= len(regimes) or not (normal := regimes[self._regime].spectra):
            return None
        cycles, observed = frequencies(self.spec.window), amplitudes(self.window, self.spec.window)
        return Spectra(cycles * (rate or 1), observed, normal.amplitudes[normal.of_ball[self._ball]])


def _measured(frames: Frames, view: View, rows: Floats, centre: Floats, scale: Floats, part: float) -> Moved:
    reference = view.references[0]
    usual = np.average(reference.points, axis=0, weights=reference.values if view.method == "np" else None)
    scaled = np.clip((rows - centre) * scale, -FAR, FAR)
    shifts = np.nan_to_num(scaled.mean(axis=0) - usual)
    distances = np.hypot(shifts, np.nan_to_num(scaled.std(axis=0) - reference.points.std(axis=0)) / 2)
    size = max(float(part), float(np.linalg.norm(shifts)) * view.weight * (view.method == "np"), 1e-9)
    # The centre of a two-class view lies between its classes, so normal is where its reference lies.
    normal = centre + np.divide(usual, scale, out=np.zeros(len(scale)), where=scale != 0)
    return Moved(frames, view, size, rows.mean(axis=0), normal, distances)
