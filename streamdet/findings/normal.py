"""What findings need to know of a model. Each part is worked out at the first alarm that needs it."""

import functools
import itertools
from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.engine.describer import Describer, window_starts
from streamdet.features import Feature, feature_named
from streamdet.findings.vibration import Lines, lines_of
from streamdet.spec import Frames, Spec, View, first_columns


class NormalView(msgspec.Struct, frozen=True):
    """A view and its reference. The lists are by its columns."""

    view: View
    frames: Frames
    feature: Feature
    columns: slice  # in a regime's arrays
    behind: list[tuple[int, ...]]  # the channels
    means: list[float]
    deviations: list[float]


class Normal:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._views: dict[tuple[int, int], NormalView] = {}
        self._describers: dict[int, tuple[Describer, Integers]] = {}
        self._lines: dict[tuple[int, int, int], Lines] = {}

    @functools.cached_property
    def first_views(self) -> list[int]:
        """Where each scored regime's views start among all, and where the last end."""
        return [0, *itertools.accumulate(len(regime.views) for regime in self.spec.scored)]

    def rows(self, index: int, window: Floats, sensors: Any) -> Floats:
        """A window's rows by the model's `Frames` at this place."""
        if index not in self._describers:
            frames = self.spec.frames[index]
            self._describers[index] = Describer([frames]), window_starts(frames, self.spec.window)
        describer, starts = self._describers[index]
        return describer.rows(window, starts, sensors)

    def view(self, regime: int, place: int) -> NormalView:
        if (regime, place) not in self._views:
            view = self.spec.scored[regime].views[place]
            frames, reference = self.spec.frames[view.frames], view.references[0]
            first = first_columns(self.spec.frames)[view.frames]
            weights = reference.values if view.method == "np" else None
            self._views[regime, place] = NormalView(
                view,
                frames,
                feature_named(frames.feature),
                slice(first + view.start, first + view.stop),
                frames.columns()[view.start : view.stop],
                np.average(reference.points, axis=0, weights=weights).tolist(),
                reference.points.std(axis=0).tolist(),
            )
        return self._views[regime, place]

    def amplitudes(self, regime: int, ball: int) -> Floats | None:
        """The ball's spectrum, as channels × frequencies, if the model keeps one."""
        spectra = self.spec.regimes[regime].spectra if regime < len(self.spec.regimes) else None
        return spectra.amplitudes[spectra.of_ball[ball]] if spectra else None

    def lines(self, regime: int, ball: int, channel: int) -> Lines:
        """One channel of that spectrum."""
        spectra = self.spec.regimes[regime].spectra
        assert spectra
        if (key := (regime, spectra.of_ball[ball], channel)) not in self._lines:
            [self._lines[key]] = lines_of(spectra.amplitudes[spectra.of_ball[ball], channel][None] ** 2)
        return self._lines[key]
