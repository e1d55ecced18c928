"""Fitting the ball around one class: an `np` test in each view, with limits that share alpha."""

import collections
from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.errors import FitError
from streamdet.fitting import thresholds
from streamdet.fitting.classes import Recordings
from streamdet.fitting.compression import compress, reference_size, thinned
from streamdet.fitting.drift import Drift, Levels, find_drift, measure_levels, no_drift
from streamdet.fitting.framing import Rows, choose_frames, choose_windows, independent_windows, sample_rows
from streamdet.fitting.options import Job
from streamdet.fitting.scaling import Scaling, choose_scaling
from streamdet.fitting.scoring import distance, folds, reference, score_windows
from streamdet.methods.neyman_pearson import published_threshold
from streamdet.spec import Frames, Reference, Scorer, View
from streamdet.units import spoken

LEAST_WINDOWS = 5
_FOLDS = 10
_FOLD_POINTS = 2048
_LEAST_LIMIT = 2e-3  # well above the rounding error of a float32 MMD


class Bounded(msgspec.Struct, frozen=True):
    """A window belongs to the class while no view's weighted distance from its ball passes 1."""

    views: list[View]
    held_out: Floats  # that largest weighted distance for held-out windows, without the radius
    starts: Integers
    report: list[dict[str, Any]]


def calibration_windows(data: Recordings, views: list[Frames], job: Job) -> Integers:
    """The windows to calibrate on. Refuses recordings that hold too few."""
    starts = choose_windows(data, views, job)
    if job.settings.calibrated and independent_windows(starts, job.window) < LEAST_WINDOWS:
        count, width = data.samples.shape
        had, needed = (spoken(n, job.settings.rate) for n in (count, LEAST_WINDOWS * job.window))
        hint = "Record for longer, or choose a shorter window"
        if width > count:
            hint = f"Its shape is {data.samples.shape}, and must be samples × channels: is it transposed?"
        elif count >= LEAST_WINDOWS * job.window:
            hint = "Gaps or missing values leave too few whole windows"
        raise FitError(
            f"{data.title} is too short: it has {had}, and {LEAST_WINDOWS} unbroken windows, {needed}, "
            f"are the least that can be calibrated. {hint}"
        )
    return starts


def early_against_late(kernel: str, points: Floats) -> float:
    """The MMD of either half of a recording from the whole: a radius that needs no windows."""
    if len(points) < 2:
        return 0.0
    early, late = (reference(kernel, half) for half in np.array_split(points[:: 1 + len(points) // 4096], 2))
    return distance(kernel, early, late) / 2


def _scorer(scaling: Scaling, ball: Reference, job: Job) -> Scorer:
    kernel = job.settings.kernel
    return Scorer(method="np", kernel=kernel, centre=scaling.centre, scale=scaling.scale, references=(ball,))


def _held_out_distances(drift: Drift, job: Job) -> Floats:
    """Each window's distance from the rest of the recording, which is scaled without it."""
    rows, distances = drift.rows, []
    for held, start, stop in folds(rows.starts, job.window, min(_FOLDS, len(drift.rows.starts))):
        rest = rows.without(start, stop, job.window)
        scaling = choose_scaling([rest], job, drift.reach)
        ball = reference(job.settings.kernel, scaling(thinned(rest.points, _FOLD_POINTS, job.random)))
        distances.append(score_windows(_scorer(scaling, ball, job), rows.windows[held]))
    return np.concatenate(distances)


def _moved_by(kernel: str, ball: Reference, shift: Floats) -> float:
    return distance(kernel, ball, msgspec.structs.replace(ball, points=ball.points + shift)) * shift.any()


def _fit_view(
    rows: Rows, data: Recordings, levels: Levels | None, alpha: float, job: Job
) -> tuple[View, Floats, dict[str, Any]]:
    settings, kernel = job.settings, job.settings.kernel
    automatic = levels is not None
    drift = find_drift(rows, levels, len(data.samples), job.window) if levels else no_drift(rows)
    scaling = choose_scaling([drift.rows], job, drift.reach)
    points = scaling(drift.rows.points)
    ball, error = compress(points, rows.sampled, reference_size(rows, job), job)
    if settings.radius is not None:
        radius = settings.radius[not data.normal]
    else:
        radius = (
            _moved_by(kernel, ball, drift.reach * scaling.scale)
            if automatic
            else early_against_late(kernel, points)
        )
    size = rows.windows.shape[1]
    limit, distances = published_threshold(size, alpha), np.empty(0)
    if settings.calibrated:
        distances = _held_out_distances(drift, job)
        known = distances[~np.isnan(distances)]
        if len(known) < LEAST_WINDOWS:
            raise FitError(f"{data.title} has too many missing values: too few of its windows are usable")
        windows = independent_windows(rows.starts, job.window)
        limit = thresholds.distance_limit(known, alpha, windows, points.shape[1])
        slight = drift.tolerance * scaling.scale
        limit = max(limit, _moved_by(kernel, ball, slight * (np.arange(len(slight)) == slight.argmax())))
        # An extrapolated limit must stay within reach of a gross change, whose rows may be scattered.
        ceiling = min(
            max(0.95 * np.sqrt(ball.own_sum + 1 / size), known.max()), 0.98 * np.sqrt(ball.own_sum + 1)
        )
        limit = max(_LEAST_LIMIT, min(limit, ceiling - error))
        radius = min(radius, max(0.0, ceiling - error - limit)) if automatic else radius
    scorer = _scorer(scaling, msgspec.structs.replace(ball, radius=radius + error), job)
    report = {
        "feature": rows.frames.feature,
        "channels": rows.frames.channels,
        "rows": size,
        "reference": len(ball.points),
        "bandwidth": scaling.bandwidth,
        "radius": radius + error,
        "compression_error": error,
    }
    return View(frames=rows.frames, scorer=scorer, weight=1 / limit), distances / limit, report


def fit_ball(data: Recordings, alpha: float, job: Job) -> Bounded:
    """Each feature takes an equal share of `alpha`, and splits it among its views."""
    framings = choose_frames(data, job)
    starts = calibration_windows(data, framings, job)
    siblings = collections.Counter(frames.feature for frames in framings)
    automatic = job.settings.radius is None and job.settings.calibrated
    levels = measure_levels(data, starts, job.window) if automatic else None
    fitted = []
    for done, frames in enumerate(framings):
        job.progress(f"Calibrating {frames.feature}", done / len(framings))
        share = alpha / len(siblings) / siblings[frames.feature]
        fitted.append(_fit_view(sample_rows(frames, data, starts, job), data, levels, share, job))
    views, ratios, report = map(list, zip(*fitted, strict=True))
    held_out = np.nan_to_num(np.fmax.reduce(ratios))
    if job.settings.calibrated:
        factor = thresholds.correction(held_out, alpha, independent_windows(starts, job.window))
        views = [msgspec.structs.replace(view, weight=view.weight / factor) for view in views]
        held_out /= factor
    return Bounded(views, held_out, starts, report)
