"""Calibrating one regime: an `np` test in each view, with limits from held-out windows that share alpha."""

import collections
from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.features import feature_named
from streamdet.fitting import constants, neighbours, thresholds
from streamdet.fitting.balls import Cover
from streamdet.fitting.classes import Recordings
from streamdet.fitting.compression import compress, thinned
from streamdet.fitting.describing import Columns, ViewColumns, Windows, spread_evenly
from streamdet.fitting.drift import Drift, Signal, Variety, find_drift, typical_signal
from streamdet.fitting.options import Options
from streamdet.fitting.rounding import rounding_effects
from streamdet.fitting.scaling import median_distance
from streamdet.fitting.scoring import window_distances
from streamdet.fitting.spectra import normal_spectra
from streamdet.spec import Regime, View


class Calibrated(msgspec.Struct, frozen=True, kw_only=True):
    """A regime, and what the later stages need to know of it."""

    regime: Regime
    windows: Windows
    signal: Signal
    held_out: Floats  # each window's largest ratio of distance to limit, without the radius
    spread: Floats  # of a typical ball
    view_reports: list[dict[str, Any]]
    probes: Integers  # some of the windows
    without_probes: Regime


def alpha_shares(columns: Columns, alpha: float) -> Floats:
    """Each feature takes an equal share of `alpha`, and splits it among its views."""
    features = [columns.frames[view.frames].feature for view in columns.views]
    siblings = collections.Counter(features)
    return np.array([alpha / len(siblings) / siblings[feature] for feature in features])


def _row_variance(windows: Windows) -> Floats:
    """Each column's variance within a window. A constant channel's gain makes 1 a fitting unit for it."""
    variance = np.concatenate([np.nanvar(rows, axis=1).mean(axis=0) for rows in windows.rows])
    return np.where(variance + windows.means.var(axis=0) > 0, variance, 1.0)


def _total_variance(points: Floats) -> float:
    centred = points - np.einsum("rc->c", points) / len(points)
    return float(np.vdot(centred, centred)) / len(points)


def _fit_view(
    place: ViewColumns, rows: Floats, linear_limit: float, radius: float, columns: Columns, options: Options
) -> tuple[View, Floats, dict[str, Any]]:
    """The view, still without its weight, and the held-out distances. `rows` are relative to their balls."""
    frames = columns.frames[place.frames]
    summary = feature_named(frames.feature).summary
    size = options.max_reference or constants.REFERENCE_POINTS[summary]
    points = rows.reshape(-1, rows.shape[2])
    # Compressing costs the square of the rows that it looks at, in each view.
    times = min(4.0, max(1.0, 4 * constants.THOROUGH_VIEWS / len(columns.views)))
    complete = np.flatnonzero(~np.isnan(points[:, 0]))
    points = points[thinned(complete, int(times * constants.CANDIDATES * size), options.random)]
    if options.bandwidth is not None:
        bandwidth = options.bandwidth
    elif summary:  # Wide enough that the limit stays far below the largest possible MMD.
        bandwidth = max(2 * np.sqrt(2 * _total_variance(points)), constants.WIDE * linear_limit)
    else:
        bandwidth = median_distance(points)
    reference, error = compress(points / bandwidth, False, size, options)
    view = View(
        frames=place.frames,
        start=place.own.start,
        stop=place.own.stop,
        method="np",
        kernel=options.kernel,
        bandwidth=float(bandwidth),
        references=(msgspec.structs.replace(reference, radius=radius + error),),
    )
    report = {
        "feature": frames.feature,
        "channels": sorted({channel for behind in columns.behind[place.columns] for channel in behind}),
        "rows": rows.shape[1],
        "reference": len(reference.points),
        "bandwidth": view.bandwidth,
        "radius": radius + error,
        "compression_error": error,
    }
    return view, window_distances(options.kernel, rows / bandwidth, reference), report


def _reachable(limit: float, seen: Floats, view: View, report: dict[str, Any]) -> float:
    """An extrapolated limit must stay within reach of a gross change, whose rows may be scattered."""
    own_sum = view.references[0].own_sum
    ceiling = min(max(0.95 * np.sqrt(own_sum + 1 / report["rows"]), seen.max()), 0.98 * np.sqrt(own_sum + 1))
    return float(max(constants.LEAST_LIMIT, min(limit, ceiling - report["compression_error"])))


def calibrate(
    data: Recordings,
    windows: Windows,
    columns: Columns,
    variety: Variety,
    steps: tuple[float, ...],
    alpha: float,
    options: Options,
) -> Calibrated:
    """The regime that `windows` show. The caller sets its owner, and a metric that all regimes share."""
    noise, signal = neighbours.noise(windows, columns), typical_signal(data, windows.starts, options.window)
    drift = Drift(np.zeros_like(windows.means), np.zeros_like(noise))
    if options.radius is None:
        drift = find_drift(windows, columns, signal, noise, variety)
    cover = Cover(windows, columns, noise, drift)
    # Rows of samples are compared as distributions, so their unit is their own deviation.
    row_variance = 0.0 if columns.summary.all() else np.where(columns.summary, 0, _row_variance(windows))

    centres, spreads = cover.held_out()

    def spread_of(ball_spreads: Floats, allowance: Floats | float) -> Floats:
        spreads: Floats = np.sqrt(ball_spreads**2 + row_variance + allowance**2)
        return spreads if options.scale == "auto" else np.ones_like(spreads)

    # The limits are set for the noise alone, and the allowance for drift comes on top.
    offsets = (windows.means + drift.shifts - centres) / spread_of(spreads, 0.0)
    spreads, shares = spread_of(spreads, drift.allowance), alpha_shares(columns, alpha)
    lengths = np.sqrt(columns.by_view(offsets**2))
    least_lengths = np.sqrt(columns.sizes) + 2  # what normal noise of the balls' spread often reaches
    linear_limits = np.maximum(
        thresholds.distance_limits(lengths, shares, windows.worth, columns.sizes), least_lengths
    )
    radius = options.radius[not data.normal] if options.radius else 0.0
    fitted = []
    for place, linear_limit in zip(columns.views, linear_limits, strict=True):
        mean, spread, offset = (each[:, None, place.columns] for each in (windows.means, spreads, offsets))
        rows = (windows.rows[place.frames][..., place.own] - mean) / spread + offset
        fitted.append(_fit_view(place, rows, linear_limit, radius, columns, options))
    views, distances, reports = map(list, zip(*fitted, strict=True))

    seen = np.column_stack(distances)
    # A window is part of the reference that it is measured against, which draws a narrow kernel closer.
    summary = columns.summary[[place.columns.start for place in columns.views]]
    seen /= np.where(summary, 1, 1 - 1 / windows.worth)
    limits = thresholds.distance_limits(seen, shares, windows.worth, columns.sizes)
    if options.bandwidth is None:  # Even a column that never moved has its resolution.
        limits = np.maximum(limits, summary * least_lengths / [view.bandwidth for view in views])
    limits = np.array([_reachable(*each) for each in zip(limits, seen.T, views, reports, strict=True)])
    limits *= thresholds.correction((seen / limits).max(axis=1), alpha, windows.worth)
    views = [
        msgspec.structs.replace(view, weight=float(1 / limit))
        for view, limit in zip(views, limits, strict=True)
    ]

    bandwidths = columns.by_column([view.bandwidth for view in views], 1.0)
    rounding = rounding_effects(data, windows, columns, steps) * (options.scale == "auto")

    def regime_of(chosen: Integers) -> Regime:
        centres, spreads = cover.balls(chosen)
        scales = 1 / (spread_of(spreads, drift.allowance) * bandwidths)
        return Regime(
            owner=0, views=tuple(views), centres=centres, scales=scales, metric=1 / noise, rounding=rounding
        )

    regime = regime_of(np.arange(len(windows.starts)))
    unit = np.hypot(noise, drift.allowance)
    spectra = (
        normal_spectra(data, windows, (windows.means + drift.shifts) / unit, regime.centres / unit)
        if data.normal
        else None
    )
    probes = spread_evenly(len(windows.starts), min(constants.PROBES, max(1, round(windows.worth / 4))))
    return Calibrated(
        regime=msgspec.structs.replace(regime, spectra=spectra),
        windows=windows,
        signal=signal,
        held_out=(seen / limits).max(axis=1),
        spread=np.median(1 / (regime.scales * bandwidths), axis=0),
        view_reports=reports,
        probes=probes,
        without_probes=regime_of(cover.apart_from(probes)),
    )
