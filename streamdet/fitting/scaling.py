"""Automatic scaling and bandwidth: the map from a view's rows to the space in which the kernel works."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.fitting.framing import Rows
from streamdet.fitting.options import Job
from streamdet.kernels.definitions import squared_distances

_PROBED = 200  # rows whose distances give the median


class Scaling(msgspec.Struct, frozen=True):
    centre: Floats
    scale: Floats  # includes the bandwidth
    bandwidth: float

    def __call__(self, rows: Floats) -> Floats:
        return (rows - self.centre) * self.scale


def _variance(rows: Rows, window: int) -> Floats:
    """Summaries are measured in the noise of a window's mean, so that every column is equally sensitive."""
    variance: Floats = rows.points.var(axis=0)
    if rows.feature.summary:
        between = rows.means.var(axis=0) if len(rows.starts) > 1 else 0.0
        variance = between + 0.5 * variance * rows.frames.span / window
    return variance + rows.feature.resolution**2


def _median_distance(points: Floats) -> float:
    """Between distinct rows, so that a mostly idle signal does not give zero."""
    distinct = np.unique(points[:: max(1, len(points) // (20 * _PROBED))], axis=0)
    probed = distinct[:: max(1, len(distinct) // _PROBED)]
    squared = squared_distances(probed, probed)
    return float(np.sqrt(np.median(squared[squared > 0]))) if squared.any() else 1.0


def _wide_bandwidth(classes: list[Floats], reach: Floats) -> float:
    """Wide enough that the threshold, with the radius on top, stays far below the largest possible MMD."""
    spread = np.sqrt(2 * sum(points.var(axis=0).sum() for points in classes) / len(classes))
    threshold = np.sqrt(len(reach)) + 4 + np.linalg.norm(reach)
    apart = np.linalg.norm(classes[0].mean(axis=0) - classes[-1].mean(axis=0))
    return float(max(2 * spread, 2.5 * threshold, apart))


def choose_scaling(classes: Sequence[Rows], job: Job, reach: Floats | None = None) -> Scaling:
    """A column that may drift by `reach` counts for less, so that allowing for it blunts no other."""
    first = classes[0]
    centre = np.concatenate([rows.points for rows in classes]).mean(axis=0)
    reach = 0 * centre if reach is None else reach
    unit = np.ones(len(centre))
    if job.settings.scale == "auto":
        unit = np.sqrt(sum(_variance(rows, job.window) for rows in classes) / len(classes) + (reach / 2) ** 2)
        unit[unit < 1e-9] = (
            1.0  # a constant channel, whose gain makes this a hundred times its rounding error
        )
    scaled = [(rows.points - centre) / unit for rows in classes]
    bandwidth = job.settings.bandwidth
    if bandwidth is None:
        wide = first.feature.summary and job.settings.scale == "auto"
        bandwidth = (
            _wide_bandwidth(scaled, reach / unit) if wide else _median_distance(np.concatenate(scaled))
        )
        bandwidth *= first.feature.focus if len(classes) == 1 else 1
    return Scaling(centre, 1 / (unit * bandwidth), bandwidth)
