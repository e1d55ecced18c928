"""What findings need to know of a model. Each part is worked out at the first alarm that needs it."""

import functools
import itertools

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.detection.findings.orders import SLIP, reading_of
from streamdet.detection.findings.vibration import Lines, lines_of
from streamdet.engine.response import Tables, tables_of
from streamdet.engine.spec import Frames, NormalSpectra, Spec, View, first_columns
from streamdet.features import Feature, feature_named

_KEPT_LINES = 128
_FURTHEST = 2.0  # the ratio of speeds up to which that growth is believed


class NormalView(msgspec.Struct, frozen=True):
    """A view and its reference."""

    view: View
    frames: Frames
    feature: Feature
    columns: slice  # in a regime's arrays
    moments: Floats  # the means and the deviations, in bandwidths, as 2 × columns
    first_columns: dict[int, int]  # for each channel behind the view
    pools: bool  # some column is of several channels
    adding: Floats  # adds up the squares of how far `moments` have moved: see `_adding`


class RegimeViews(msgspec.Struct, frozen=True):
    columns: Integers  # those of all its views, in order
    sizes: Integers
    starts: Integers  # of each view among `columns`
    of_samples: np.ndarray
    relative: np.ndarray  # of a channel's relation to others, which a change in any of them upsets

    def lengths(self, values: Floats) -> Floats:
        """Of each view's part of `values`, which has an entry for each column."""
        return np.sqrt(np.add.reduceat(values[self.columns] ** 2, self.starts))


def _adding(behind: list[tuple[int, ...]], channels: list[int], has_spread: bool) -> Floats:
    """A matrix that gives the sum over all columns, and each channel's part of that.

    A change of deviation counts half as much as one of the mean, and a column that pools channels counts
    for less in each of them.
    """
    places = {channel: place for place, channel in enumerate(channels, 1)}
    matrix = np.zeros((2, len(behind), 1 + len(channels)))
    matrix[0, :, 0] = 1
    for column, pooled in enumerate(behind):
        matrix[0, column, [places[channel] for channel in pooled]] = 1 / len(pooled) ** 2
    matrix[1] = has_spread * matrix[0] / 4
    return matrix.reshape(2 * len(behind), -1)


def kept_spectra(spec: Spec, regime: int) -> NormalSpectra | None:
    return spec.regimes[regime].spectra if regime < len(spec.regimes) else None


def at_speed(spec: Spec, spectra: NormalSpectra, ball: int, window: Floats) -> Floats | None:
    """The normal amplitudes at the window's speed, where that is not the speed of the ball's own spectrum.

    Against another speed, every tone of the shaft would be new. So the nearest spectrum is stretched, and it
    grows with the square of the speed, as the force of an imbalance does.
    """
    if not (spec.shaft and spectra.levels.size and (speed := reading_of(spec.shaft, window))):
        return None
    channel = spec.shaft.channel
    known = [
        (abs(levels[channel]), amplitudes)
        for regime in spec.regimes
        if regime.spectra
        for levels, amplitudes in zip(regime.spectra.levels, regime.spectra.amplitudes, strict=False)
        if levels[channel]
    ]
    if not known or abs(abs(spectra.levels[spectra.of_ball[ball], channel]) - speed) <= SLIP * speed:
        return None
    recorded, amplitudes = min(known, key=lambda each: abs(each[0] - speed))
    ratio, lines = speed / recorded, np.arange(amplitudes.shape[1]) + 1
    stretched = [np.interp(lines / ratio, lines, each**2) for each in amplitudes]
    return np.asarray(np.sqrt(stretched) * np.clip(ratio, 1 / _FURTHEST, _FURTHEST) ** 2)


def _lines(spec: Spec, regime: int, spectrum: int, channels: tuple[int, ...]) -> Lines:
    spectra = kept_spectra(spec, regime)
    assert spectra
    return lines_of(spectra.amplitudes[spectrum, channels] ** 2)


class Normal:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._views: dict[tuple[int, int], NormalView] = {}
        self._regimes: dict[int, RegimeViews] = {}
        self._lines = functools.lru_cache(_KEPT_LINES)(functools.partial(_lines, spec))

    @functools.cached_property
    def first_views(self) -> list[int]:
        """Where each scored regime's views start among all, and where the last end."""
        return [0, *itertools.accumulate(len(regime.views) for regime in self.spec.scored)]

    @functools.cached_property
    def channel(self) -> Integers:
        """For each column that is a channel's own level or variance, that channel; for the others −2."""
        return np.concatenate(
            [
                np.where(
                    not feature.learn and each.variances() | feature.levels,
                    [own[0] for own in each.columns()],
                    -2,
                )
                for each in self.spec.frames
                for feature in [feature_named(each.feature)]
            ]
        )

    @functools.cached_property
    def tables(self) -> Tables:
        assert self.spec.response
        return tables_of(self.spec.response)

    def views_of(self, regime: int) -> RegimeViews:
        if regime not in self._regimes:
            views, firsts = self.spec.regimes[regime].views, first_columns(self.spec.frames)
            features = [feature_named(self.spec.frames[each.frames].feature) for each in views]
            sizes = np.array([each.stop - each.start for each in views])
            self._regimes[regime] = RegimeViews(
                np.concatenate([firsts[each.frames] + np.arange(each.start, each.stop) for each in views]),
                sizes,
                np.cumsum(sizes) - sizes,
                np.array([not each.summary for each in features]),
                np.array([each.learn is not None for each in features]),
            )
        return self._regimes[regime]

    def view(self, regime: int, place: int) -> NormalView:
        if (regime, place) not in self._views:
            view = self.spec.scored[regime].views[place]
            frames, reference = self.spec.frames[view.frames], view.references[0]
            first = first_columns(self.spec.frames)[view.frames]
            weights = reference.values if view.method == "np" else None
            behind, firsts = frames.columns()[view.start : view.stop], dict[int, int]()
            for column, channels in enumerate(behind):
                for channel in channels:
                    firsts.setdefault(channel, column)
            self._views[regime, place] = NormalView(
                view,
                frames,
                feature_named(frames.feature),
                slice(first + view.start, first + view.stop),
                np.array([np.average(reference.points, 0, weights), reference.points.std(axis=0)]),
                firsts,
                any(len(channels) > 1 for channels in behind),
                _adding(behind, list(firsts), len(reference.points) > 1),
            )
        return self._views[regime, place]

    def lines(self, regime: int, ball: int, channels: tuple[int, ...], window: Floats) -> Lines | None:
        """Some channels of the normal spectrum for this window, if the model keeps any."""
        if not (spectra := kept_spectra(self.spec, regime)):
            return None
        moved = at_speed(self.spec, spectra, ball, window)
        if moved is not None:
            return lines_of(moved[list(channels)] ** 2)
        return self._lines(regime, spectra.of_ball[ball], channels)
