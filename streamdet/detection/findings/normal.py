"""What findings need to know of a model. Each part is worked out at the first alarm that needs it."""

import functools

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.detection.findings.orders import SLIP, reading_of
from streamdet.detection.findings.spectrum import Lines, lines_of
from streamdet.engine.findings import TERM, VIEW
from streamdet.engine.response import Tables, tables_of
from streamdet.engine.spec import NormalSpectra, Spec, View, first_columns
from streamdet.features import Feature, feature_named

_KEPT_LINES = 384  # spectra of one channel
_FURTHEST = 2.0  # the ratio of speeds up to which a spectrum is taken to grow with the speed


class Column(msgspec.Struct, frozen=True):
    """The first column of a view that describes some channel, and what leads back to the sensor's units."""

    place: int  # in a regime's arrays
    reference_mean: float  # in bandwidths
    gain: float
    offset: float
    floor: float


class NormalView(msgspec.Struct, frozen=True):
    feature: Feature
    columns: dict[int, Column]  # by channel
    pools: bool  # some column is of several channels


class NormalRegime(msgspec.Struct, frozen=True):
    first_view: int  # among those of all regimes
    views: list[NormalView]
    table: np.ndarray  # a `VIEW` for each
    terms: np.ndarray
    centres: Floats
    scales: Floats


def _reference_moments(view: View) -> tuple[list[float], list[float]]:
    """The mean and the deviation of each column in the normal class."""
    points, values = view.references[0].points, view.references[0].values
    even = np.full(len(points), 1 / len(points))
    means = even.dot(points)
    deviations = np.sqrt(even.dot((points - means) ** 2))
    return (values.dot(points) / values.sum() if view.method == "np" else means).tolist(), deviations.tolist()


def _regime(spec: Spec, number: int) -> NormalRegime:
    regime, firsts = spec.scored[number], first_columns(spec.frames)
    behind = [each.columns() for each in spec.frames]
    views, table, terms = [], [], list[tuple[float, ...]]()
    for view in regime.views:
        frames, first = spec.frames[view.frames], firsts[view.frames]
        means, deviations = _reference_moments(view)
        feature, first_term, columns = feature_named(frames.feature), len(terms), dict[int, Column]()
        for column, mean, deviation in zip(range(view.start, view.stop), means, deviations, strict=True):
            channels = behind[view.frames][column]
            for channel in channels:
                terms.append((first + column, channel, 1 / len(channels), mean, deviation))
                at = frames.channels.index(channel)
                units = frames.gain.item(at), frames.offset.item(at), frames.floor.item(column)
                columns.setdefault(channel, Column(first + column, mean, *units))
        views.append(NormalView(feature, columns, len(terms) - first_term > view.stop - view.start))
        spans = first + view.start, first + view.stop, first_term, len(terms)
        # A change of deviation counts half as much as one of the mean. A single point has no deviation.
        table.append(
            (*spans, not feature.summary, bool(feature.learn), (len(view.references[0].points) > 1) / 4)
        )
    return NormalRegime(
        sum(len(each.views) for each in spec.scored[:number]),
        views,
        np.array(table, VIEW),
        np.array(terms, TERM),
        np.ascontiguousarray(regime.centres, np.float64),
        np.ascontiguousarray(regime.scales, np.float64),
    )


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


def _lines(spec: Spec, regime: int, spectrum: int, channel: int) -> Lines:
    spectra = kept_spectra(spec, regime)
    assert spectra
    return lines_of(spectra.amplitudes[spectrum, channel] ** 2)


class Normal:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.regime = functools.cache(functools.partial(_regime, spec))
        self._lines = functools.lru_cache(_KEPT_LINES)(functools.partial(_lines, spec))

    @functools.cached_property
    def own_channel(self) -> Integers:
        """For each column that is a channel's own level or variance, that channel; for the others −2."""
        channels: list[int] = []
        for frames in self.spec.frames:
            feature = feature_named(frames.feature)
            for behind, is_variance in zip(frames.columns(), frames.variances(), strict=True):
                channels.append(behind[0] if (is_variance or feature.levels) and not feature.learn else -2)
        return np.array(channels, np.int64)

    @functools.cached_property
    def tables(self) -> Tables:
        assert self.spec.response
        return tables_of(self.spec.response)

    def lines(self, regime: int, ball: int, channels: list[int], window: Floats) -> list[Lines]:
        """These channels' normal spectra for this window, if the model keeps any."""
        if not (spectra := kept_spectra(self.spec, regime)):
            return []
        stretched = at_speed(self.spec, spectra, ball, window)
        if stretched is not None:
            return [lines_of(stretched[channel] ** 2) for channel in channels]
        return [self._lines(regime, spectra.of_ball[ball], channel) for channel in channels]
