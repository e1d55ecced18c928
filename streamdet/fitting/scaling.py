"""The rows of one view, and the map to the space in which the kernel works, for tests with one centre.

Those are the published tests and the two-class tests.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.describer import Describer
from streamdet.engine.spec import Frames, View
from streamdet.errors import FitError
from streamdet.features import Feature, feature_named
from streamdet.fitting import constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Columns, ViewColumns, Windows
from streamdet.fitting.options import Options
from streamdet.kernels.definitions import squared_distances
from streamdet.methods.base import Reference

_PROBED = 200  # rows whose distances give the median
Placed = tuple[View, Floats, Floats]  # a view, with the centre and the scale of its columns


class Rows(msgspec.Struct, frozen=True):
    """One view of one class."""

    place: ViewColumns
    frames: Frames
    points: Floats  # complete rows, in time order
    places: Integers  # where their frames start
    sampled: bool  # whether `points` is a random sample of more
    windows: Floats  # windows × rows × columns; a row with too much missing is NaN
    starts: Integers

    @property
    def feature(self) -> Feature:
        return feature_named(self.frames.feature)

    def without(self, start: int, stop: int, window: int) -> "Rows":
        """What is left when no row or window may touch the samples from `start` to `stop`."""
        rows = (self.places + self.frames.span <= start) | (self.places >= stop)
        windows = (self.starts + window <= start) | (self.starts >= stop)
        kept = self.points[rows], self.places[rows], self.sampled, self.windows[windows], self.starts[windows]
        return Rows(self.place, self.frames, *kept)


def sample_rows(data: Recordings, windows: Windows, columns: Columns, options: Options) -> list[Rows]:
    """Each view's rows, from anywhere in `data`."""
    sampled = []
    for frames in columns.frames:
        summary = feature_named(frames.feature).summary
        most = max(constants.SAMPLED_ROWS[summary], options.max_reference or 0)
        places = data.starts(frames.span, max(1, frames.span // 4) if summary else 1, most, options.random)
        points = Describer([frames]).rows(data.samples, places)
        complete = ~np.isnan(points).any(axis=1)
        if not complete.any():
            raise FitError(
                f"{data.title} has no complete stretch of {frames.span} samples: record for longer"
            )
        sampled.append((points[complete], places[complete], len(places) == most))
    views = []
    for view in columns.views:
        points, places, more = sampled[view.frames]
        own = windows.rows[view.frames][..., view.own]
        views.append(
            Rows(view, columns.frames[view.frames], points[:, view.own], places, more, own, windows.starts)
        )
    return views


class Scaling(msgspec.Struct, frozen=True):
    centre: Floats
    scale: Floats  # includes the bandwidth
    bandwidth: float

    def __call__(self, rows: Floats) -> Floats:
        return (rows - self.centre) * self.scale

    def placed(self, rows: Rows, method: str, references: tuple[Reference, ...], options: Options) -> Placed:
        view = rows.place.view(method, options.kernel, self.bandwidth, references)
        return msgspec.structs.replace(view, loss=options.loss), self.centre, self.scale


def _variance(rows: Rows, window: int) -> Floats:
    """Summaries are measured in the noise of a window's mean, so that every column is equally sensitive."""
    variance: Floats = rows.points.var(axis=0)
    if rows.feature.summary:
        between = np.nanmean(rows.windows, axis=1).var(axis=0) if len(rows.starts) > 1 else 0.0
        variance = between + 0.5 * variance * rows.frames.span / window
    return variance + rows.feature.summary * constants.PRECISION**2


def median_distance(points: Floats) -> float:
    """Between distinct rows, so that a mostly idle signal does not give zero."""
    distinct = np.unique(points[:: max(1, len(points) // (20 * _PROBED))], axis=0)
    probed = distinct[:: max(1, len(distinct) // _PROBED)]
    squared = squared_distances(probed, probed)
    return float(np.sqrt(np.median(squared[squared > 0]))) if squared.any() else 1.0


def _wide_bandwidth(classes: list[Floats]) -> float:
    """Wide enough that the threshold, about four deviations out, stays far below the largest possible MMD."""
    spread = np.sqrt(2 * sum(points.var(axis=0).sum() for points in classes) / len(classes))
    apart = np.linalg.norm(classes[0].mean(axis=0) - classes[-1].mean(axis=0))
    return float(max(2 * spread, 2 * (np.sqrt(classes[0].shape[1]) + 4), apart))


def choose_scaling(classes: Sequence[Rows], options: Options) -> Scaling:
    centre = np.concatenate([rows.points for rows in classes]).mean(axis=0)
    unit = np.ones(len(centre))
    if options.scale == "auto":
        unit = np.sqrt(sum(_variance(rows, options.window) for rows in classes) / len(classes))
        # A constant channel's gain already makes 1 a hundred times its rounding error.
        unit[unit < 1e-9] = 1.0
    scaled = [(rows.points - centre) / unit for rows in classes]
    bandwidth = options.bandwidth
    if bandwidth is None:
        wide = classes[0].feature.summary and options.scale == "auto"
        bandwidth = _wide_bandwidth(scaled) if wide else median_distance(np.concatenate(scaled))
    return Scaling(centre, 1 / (unit * bandwidth), bandwidth)
