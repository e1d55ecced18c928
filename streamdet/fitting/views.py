"""One regime's `np` tests: a kernel, a reference and a limit for each view, from its tolerances."""

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Regime, View
from streamdet.fitting import averages, constants, thresholds
from streamdet.fitting.compression import compress, thinned
from streamdet.fitting.describing import Columns
from streamdet.fitting.options import Options
from streamdet.fitting.scaling import median_distance
from streamdet.fitting.scoring import distance, window_distances
from streamdet.fitting.tolerances import Tolerances
from streamdet.methods.base import Reference, Report

# A regime, a report on each of its views, and each held-out window's largest ratio of distance to limit.
Calibrated = tuple[Regime, list[Report], Floats]


def _regime(views: list[View], centres: Floats, units: Floats, unit: Floats) -> Regime:
    """`units` is balls × columns: what rows are divided by, besides their view's bandwidth."""
    bandwidths = np.concatenate([np.full(view.stop - view.start, view.bandwidth) for view in views])
    return Regime(
        owner=0,
        views=tuple(views),
        centres=centres,
        scales=1 / (units * bandwidths),
        metric=1 / unit,
        rounding=np.empty((0, len(unit))),
    )


def wide_regime(columns: Columns, centres: Floats, total: Floats, limits: Floats, unit: Floats) -> Regime:
    """With a Gaussian kernel far wider than the `total` tolerance, the MMD is the mean row's distance."""
    views = []
    for place in columns.views:
        own = limits[place.columns]
        centre = Reference(points=np.zeros((1, len(own))), values=np.ones(1), own_sum=1.0)
        bandwidth = constants.WIDE * np.linalg.norm(own)
        views.append(replace(place.view("np", "gaussian", bandwidth, (centre,)), weight=constants.WIDE))
    return _regime(views, centres, total / limits, unit)


def _wide(found: Tolerances, columns: Columns) -> Calibrated:
    regime = wide_regime(columns, found.centres, found.total, found.limits, found.balls.unit)
    radii = columns.distances(found.radius / found.total).mean(axis=0) / constants.WIDE
    held_out = columns.distances(found.residuals / found.total[found.ball]).max(axis=1)
    return regime, [{"radius": radius, "compression_error": 0.0} for radius in radii], held_out


def _measured(tolerances: Tolerances, columns: Columns, radius: float, options: Options) -> Calibrated:
    """Any other kernel, and rows of samples, need a reference of real rows and limits from their MMDs."""
    windows = tolerances.balls.windows
    # Samples are compared as distributions, so their unit is at least their own deviation, if they have one.
    of_samples = np.hypot(tolerances.total, averages.root_mean_square(windows.spreads))
    of_samples[:, ~windows.spreads.any(axis=0) & (np.ptp(windows.means, axis=0) == 0)] = 1.0
    units = np.where(columns.summary, tolerances.total / tolerances.limits, of_samples)
    if options.scale == "none":
        units = np.ones_like(units)
    views, seen, reports, reachable = [], [], [], []
    for place in columns.views:
        own, summary = place.columns, bool(columns.summary[place.columns.start])
        offsets = (tolerances.residuals[:, own] - windows.means[:, own])[:, None]
        rows = (windows.rows[place.frames][..., place.own] + offsets) / units[tolerances.ball, None, own]
        size, points = options.max_reference or constants.REFERENCE_POINTS[summary], np.concatenate(rows)
        points = thinned(points[~np.isnan(points[:, 0])], constants.CANDIDATES**2 * size, options.random)
        least = summary * np.sqrt(constants.WIDE) * float(np.linalg.norm(tolerances.limits[own]))
        bandwidth = options.bandwidth or max(median_distance(points), least)
        reference, error = compress(points / bandwidth, False, size, options)
        ceiling = np.sqrt(reference.own_sum + 1 / rows.shape[1])  # the MMD of far and scattered rows
        if options.radius is None:
            shift = np.median(tolerances.radius[:, own] / units[:, own], axis=0) / bandwidth
            moved = replace(reference, points=reference.points + shift)
            radius = min(distance(options.kernel, reference, moved), ceiling / 2)
        # A window is part of the reference that it is measured against, which draws a narrow kernel closer.
        others = 1.0 if summary else 1 - 1 / windows.effective
        seen.append(window_distances(options.kernel, rows / bandwidth, reference) / others)
        views.append(
            place.view("np", options.kernel, bandwidth, (replace(reference, radius=radius + error),))
        )
        reports.append({"radius": radius + error, "compression_error": error})
        reachable.append(max(ceiling - radius - error, seen[-1].max(), constants.LEAST_LIMIT))
    distances = np.column_stack(seen)
    noise = averages.root_mean_square(distances)
    freedom = 2 * noise**4 / (distances**2).var(axis=0).clip(1e-300)  # of a χ² that varies as much
    dimensions = np.clip(freedom, 1, columns.sizes * columns.rows)
    limits = thresholds.limits(distances / noise, dimensions, options.alpha, windows.effective)
    limits = np.clip(np.sqrt(constants.MARGIN) * noise * limits, constants.LEAST_LIMIT, reachable)
    views = [replace(view, weight=1 / limit) for view, limit in zip(views, limits, strict=True)]
    regime = _regime(views, tolerances.centres, units, tolerances.balls.unit)
    return regime, reports, (distances / limits).max(axis=1)


def _given_radius(normal: bool, options: Options) -> float:
    return options.radius[not normal] if options.radius else 0.0


def is_wide(columns: Columns, normal: bool, options: Options) -> bool:
    """Whether the views follow from the windows' summaries, without their rows."""
    chosen = options.kernel, options.bandwidth, options.scale, _given_radius(normal, options)
    return bool(chosen == ("gaussian", None, "auto", 0) and columns.summary.all())


def fit_views(tolerances: Tolerances, columns: Columns, normal: bool, options: Options) -> Calibrated:
    """Each view's statistic is 1 at its limit. The regime still lacks its class, roundings and spectra."""
    if is_wide(columns, normal, options):
        return _wide(tolerances, columns)
    return _measured(tolerances, columns, _given_radius(normal, options), options)
