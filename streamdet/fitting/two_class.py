"""Fitting a test between a baseline and a fault: a weighted sum of the views' statistics."""

from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.errors import FitError, InputError
from streamdet.fitting import thresholds
from streamdet.fitting.classes import Recordings, joined
from streamdet.fitting.compression import reference_size, thinned
from streamdet.fitting.framing import Rows, choose_frames, independent_windows, sample_rows
from streamdet.fitting.one_class import LEAST_WINDOWS, calibration_windows
from streamdet.fitting.options import Job
from streamdet.fitting.pairs import TRAINERS, Overlap, Task
from streamdet.fitting.scaling import choose_scaling
from streamdet.fitting.scoring import folds, score_windows
from streamdet.spec import Loss, Method, Scorer, View

_FOLDS = 10
_SOLVED = {True: 64, False: 250}  # points per class in a calibrated convex program, by `Feature.summary`
_SOLVED_EXACTLY = 2000
_RIVAL_VIEWS = 3  # The convex programs are solved only in the views that serve `direct` best.
_RIVALS: tuple[Method, ...] = ("smoothing", "wasserstein")
_CLEARLY = 0.01  # of expected error, by which a rival must beat `direct`, whose rows cost least

Pair = tuple[Rows, Rows]


class Wishes(msgspec.Struct, frozen=True):
    """The options that only two-class tests have."""

    support: Floats | int | None
    loss: Loss
    prior: float


class Contrast(msgspec.Struct, frozen=True):
    test: Method
    views: list[View]
    held_out: tuple[Floats, Floats]  # the statistic on held-out windows of each class
    starts: Integers  # of the baseline's
    threshold: float
    report: list[dict[str, Any]]
    choice: dict[str, Any]


class _Trial(msgspec.Struct, frozen=True):
    """One test's weights for the views, and how it did on held-out windows."""

    test: Method
    weights: dict[int, float]
    held_out: tuple[Floats, Floats]
    threshold: float
    error: float


def _train(test: Method, pair: Pair, wishes: Wishes, job: Job, final: bool) -> tuple[Scorer, dict[str, Any]]:
    settings, frames = job.settings, pair[0].frames
    scaling = choose_scaling(pair, job)
    size = reference_size(pair[0], job)
    if test != "direct":
        usual = _SOLVED[pair[0].feature.summary] if settings.calibrated else _SOLVED_EXACTLY
        size = min(settings.max_reference or usual, _SOLVED_EXACTLY)
    normal, fault = (scaling(rows.points) for rows in pair)
    radii, support = settings.radius, wishes.support
    if not final and test != "finite":
        normal, fault = (
            thinned(points, size if test == "direct" else 8 * size, job.random) for points in (normal, fault)
        )
    if not final and radii:
        radii = (min(radii),) * 2  # What one radius has over the other comes on top of the threshold.
    if isinstance(support, np.ndarray):
        if frames.feature != "raw" or support.shape[1] != len(frames.channels):
            raise InputError(
                f'support points are raw samples: give features="raw" and {len(frames.channels)} columns'
            )
        support = scaling((support - frames.offset) * frames.gain)
    task = Task(
        points=(normal, fault),
        sampled=(pair[0].sampled, pair[1].sampled),
        size=size,
        bandwidth=scaling.bandwidth,
        radii=radii,
        support=support,
        loss=wishes.loss,
        prior=wishes.prior,
        thorough=final and not pair[0].feature.summary,
    )
    references, report = TRAINERS[test](task, job)
    space = {"centre": scaling.centre, "scale": scaling.scale}
    scorer = Scorer(method=test, kernel=settings.kernel, loss=wishes.loss, references=references, **space)
    report |= {"feature": frames.feature, "channels": frames.channels, "bandwidth": scaling.bandwidth}
    return scorer, report | {
        "rows": pair[0].windows.shape[1],
        "reference": sum(len(r.points) for r in references),
    }


def _held_out(test: Method, pair: Pair, wishes: Wishes, job: Job) -> list[Floats]:
    scores: list[list[Floats]] = [[], []]
    count = min(_FOLDS, *(len(rows.starts) for rows in pair))
    for blocks in zip(*(folds(rows.starts, job.window, count) for rows in pair), strict=True):
        normal, fault = (
            rows.without(start, stop, job.window) for rows, (_, start, stop) in zip(pair, blocks, strict=True)
        )
        scorer = _train(test, (normal, fault), wishes, job, final=False)[0]
        for side, (rows, block) in enumerate(zip(pair, blocks, strict=True)):
            scores[side].append(score_windows(scorer, rows.windows[block[0]]))
    return [np.concatenate(side) for side in scores]


def _weights(normal: Floats, fault: Floats) -> Floats:
    """Fisher's discriminant over the views' scores, kept positive and shrunk against short recordings.

    The weighted sum has a spread of about 1 within a class.
    """
    from scipy.optimize import nnls

    gap = fault.mean(axis=0) - normal.mean(axis=0)
    spread = np.sqrt((normal.var(axis=0) + fault.var(axis=0)) / 2 + (0.02 * gap) ** 2) + 1e-12
    centred = (
        np.concatenate([(side - side.mean(axis=0)) / np.sqrt(2 * len(side)) for side in (normal, fault)])
        / spread
    )
    covariance = (centred.T @ centred + np.eye(len(gap))) / 2
    factor = np.linalg.cholesky(covariance)
    weights: Floats = nnls(factor.T, np.linalg.solve(factor, gap / spread))[0]
    weights[weights < 0.05 * weights.max()] = 0
    return weights / spread / np.sqrt(weights @ covariance @ weights) if weights.any() else weights


def _try(test: Method, pairs: dict[int, Pair], alpha: float, wishes: Wishes, job: Job) -> _Trial:
    scores, overlaps = {}, []
    for done, (index, pair) in enumerate(pairs.items()):
        job.progress(f"Trying {test}", done / len(pairs))
        try:
            scores[index] = _held_out(test, pair, wishes, job)
        except Overlap as overlap:  # This view cannot tell the classes apart; another may.
            overlaps.append(overlap)
    if not scores:
        raise max(overlaps, key=lambda overlap: overlap.largest)
    tables = (np.column_stack(side) for side in zip(*scores.values(), strict=True))
    normal, fault = (table[~np.isnan(table).any(axis=1)] for table in tables)
    if min(len(normal), len(fault)) < LEAST_WINDOWS:
        raise FitError(
            "too few held-out windows are valid: they have missing values or, for `finite`, rare symbols"
        )
    weights = np.ones(1) if len(job.settings.features) == len(pairs) == 1 else _weights(normal, fault)
    if not weights.any():
        raise FitError(
            "no view tells the fault from the baseline: check the recordings, or fit without the fault"
        )
    held_out = normal @ weights, fault @ weights
    windows = independent_windows(next(iter(pairs.values()))[0].starts, job.window)
    threshold = thresholds.two_class_threshold(*held_out, alpha, windows, wishes.prior)
    alarms, misses = thresholds.expected_errors(*held_out, threshold)
    error = float((1 - wishes.prior) * alarms + wishes.prior * misses)
    return _Trial(
        test, {i: w for i, w in zip(scores, weights.tolist(), strict=True) if w}, held_out, threshold, error
    )


def _choose(
    test: Method | None, pairs: dict[int, Pair], alpha: float, wishes: Wishes, job: Job
) -> list[_Trial]:
    """The trials made, the chosen one first."""
    if test == "direct" or (test and len(pairs) <= _RIVAL_VIEWS):
        return [_try(test, pairs, alpha, wishes, job)]
    trials = [_try("direct", pairs, alpha, wishes, job)]
    best = sorted(trials[0].weights, key=trials[0].weights.__getitem__)[-_RIVAL_VIEWS:]
    chosen = {index: pairs[index] for index in sorted(best)}
    if test:
        return [_try(test, chosen, alpha, wishes, job)]
    # A given radius is an MMD, which means nothing to the Wasserstein test; a plugin kernel has no logarithm.
    if (
        trials[0].error > _CLEARLY
        and job.settings.radius is None
        and job.settings.kernel in ("gaussian", "laplacian")
    ):
        for rival in _RIVALS:
            try:
                trials.append(_try(rival, chosen, alpha, wishes, job))
            except FitError:  # An uncertified program is no candidate.
                continue
    return sorted(trials, key=lambda trial: trial.error + _CLEARLY * (trial.test != "direct"))


def _reason(trials: list[_Trial]) -> str:
    errors = ", ".join(f"{trial.test} {trial.error:.1%}" for trial in trials)
    if len(trials) == 1:
        return f"expected error on held-out windows: {errors}; no other test was tried"
    return f"expected errors on held-out windows: {errors}; direct is kept unless beaten by a point"


def fit_contrast(
    normal: Recordings, fault: Recordings, test: Method | None, alpha: float, wishes: Wishes, job: Job
) -> Contrast:
    """With `test` None, the one with the least held-out error."""
    framings = choose_frames(joined([normal, fault]), job)
    starts = [calibration_windows(data, framings, job) for data in (normal, fault)]
    pairs = {
        index: (sample_rows(frames, normal, starts[0], job), sample_rows(frames, fault, starts[1], job))
        for index, frames in enumerate(framings)
    }
    choice = {}
    if job.settings.calibrated:
        trial, *_ = trials = _choose(test, pairs, alpha, wishes, job)
        if test is None:
            choice = {"candidates": {each.test: each.error for each in trials}, "why": _reason(trials)}
    else:
        weights, threshold = dict.fromkeys(pairs, 1 / len(pairs)), 0.5 if test == "finite" else 0.0
        trial = _Trial(test or "direct", weights, (np.empty(0), np.empty(0)), threshold, 0.0)
    views: list[View] = []
    report = []
    for index, weight in trial.weights.items():
        job.progress(f"Training {trial.test}", len(views) / len(trial.weights))
        scorer, found = _train(trial.test, pairs[index], wishes, job, final=True)
        views.append(View(frames=framings[index], scorer=scorer, weight=weight))
        report.append(found)
    return Contrast(trial.test, views, trial.held_out, starts[0], trial.threshold, report, choice)
