"""Fitting a test between a baseline and a fault: a weighted sum of the views' statistics."""

from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.spec import fixed_regime
from streamdet.errors import FitError, InputError
from streamdet.fitting import constants, thresholds
from streamdet.fitting.classes import Recordings
from streamdet.fitting.compression import thinned
from streamdet.fitting.describing import Columns, Windows
from streamdet.fitting.options import Options
from streamdet.fitting.pairs import Overlap, Pair
from streamdet.fitting.scaling import Placed, Rows, choose_scaling, sample_rows
from streamdet.fitting.scoring import folds, score_windows
from streamdet.kernels import definitions
from streamdet.methods import METHODS

BothRows = tuple[Rows, Rows]
_LEAST_GAIN = 0.01  # in the error rate; a smaller one is not worth a slower test


class Contrast(msgspec.Struct, frozen=True):
    test: str
    placed: list[Placed]
    held_out: tuple[Floats, Floats]  # the statistic on held-out windows of each class
    threshold: float
    view_reports: list[dict[str, Any]]
    choice: dict[str, Any]

    def fields(self, columns: Columns, roundings: int) -> dict[str, Any]:
        """Its part of a `Spec`."""
        regime = fixed_regime(columns.frames, 0, self.placed, roundings)
        return {"contrast": regime, "threshold": self.threshold, "inclusive": METHODS[self.test].inclusive}


class _Trial(msgspec.Struct, frozen=True):
    """One test's weights for the views, and how it did on held-out windows."""

    test: str
    weights: dict[int, float]
    held_out: tuple[Floats, Floats]
    threshold: float
    error: float


def _size(test: str, summary: bool, options: Options) -> int:
    """The most points that are kept of each class."""
    if test == "direct":
        whole = not summary and not options.calibrated
        return options.max_reference or (
            constants.PUBLISHED_POINTS if whole else constants.CONTRAST_POINTS[summary]
        )
    usual = constants.SOLVED_POINTS[summary] if options.calibrated else constants.SOLVED_EXACTLY
    return min(options.max_reference or usual, constants.SOLVED_EXACTLY)


def _train(test: str, pair: BothRows, options: Options, final: bool) -> tuple[Placed, dict[str, Any]]:
    method, frames = METHODS[test], pair[0].frames
    scaling, size = choose_scaling(pair, options), _size(test, pair[0].feature.summary, options)
    normal, fault = (scaling(rows.points) for rows in pair)
    radii, support = options.radius, options.support
    if not final and not method.symbols:
        normal, fault = (
            thinned(points, size if test == "direct" else 8 * size, options.random)
            for points in (normal, fault)
        )
    if not final and radii:
        radii = (min(radii),) * 2  # Else the calibrated threshold would cancel their difference.
    if isinstance(support, np.ndarray):
        if frames.feature != "raw" or support.shape[1] != len(frames.channels):
            raise InputError(
                f'support points are raw samples: give features="raw" and {len(frames.channels)} columns'
            )
        support = scaling((support - frames.offset) * frames.gain)
    problem = Pair(
        points=(normal, fault),
        sampled=(pair[0].sampled, pair[1].sampled),
        size=size,
        bandwidth=scaling.bandwidth,
        radii=radii,
        support=support,
        options=options,
        thorough=final and not pair[0].feature.summary,
    )
    assert method.train
    references, report = method.train(problem)
    return scaling.placed(pair[0], test, references, options), report | {"rows": pair[0].windows.shape[1]}


def _held_out(test: str, pair: BothRows, options: Options) -> list[Floats]:
    scores: list[list[Floats]] = [[], []]
    count = min(constants.FOLDS, *(len(rows.starts) for rows in pair))
    for blocks in zip(*(folds(rows.starts, options.window, count) for rows in pair), strict=True):
        normal, fault = (
            rows.without(start, stop, options.window)
            for rows, (_, start, stop) in zip(pair, blocks, strict=True)
        )
        placed = _train(test, (normal, fault), options, final=False)[0]
        for side, (rows, block) in enumerate(zip(pair, blocks, strict=True)):
            scores[side].append(score_windows(placed, rows.windows[block[0]]))
    return [np.concatenate(side) for side in scores]


def _weights(normal: Floats, fault: Floats) -> Floats:
    """Fisher's discriminant over the views' scores, kept positive and shrunk against short recordings.

    The weighted sum has a spread of about 1 within a class.
    """
    from scipy.optimize import nnls

    gap = fault.mean(axis=0) - normal.mean(axis=0)
    spread = np.sqrt((normal.var(axis=0) + fault.var(axis=0)) / 2 + (constants.PRECISION * gap) ** 2) + 1e-12
    centred = (
        np.concatenate([(side - side.mean(axis=0)) / np.sqrt(2 * len(side)) for side in (normal, fault)])
        / spread
    )
    covariance = (centred.T @ centred + np.eye(len(gap))) / 2
    factor = np.linalg.cholesky(covariance)
    weights: Floats = nnls(factor.T, np.linalg.solve(factor, gap / spread))[0]
    weights[weights < constants.BRIEF * weights.max()] = 0
    return weights / spread / np.sqrt(weights @ covariance @ weights) if weights.any() else weights


def _try(test: str, pairs: dict[int, BothRows], windows: float, options: Options) -> _Trial:
    scores, overlaps = {}, []
    for done, (index, pair) in enumerate(pairs.items()):
        options.progress(f"Trying {test}", done / len(pairs))
        try:
            scores[index] = _held_out(test, pair, options)
        except Overlap as overlap:  # This view cannot tell the classes apart; another may.
            overlaps.append(overlap)
    if not scores:
        raise max(overlaps, key=lambda overlap: overlap.largest)
    tables = (np.column_stack(side) for side in zip(*scores.values(), strict=True))
    normal, fault = (table[~np.isnan(table).any(axis=1)] for table in tables)
    if min(len(normal), len(fault)) < constants.LEAST_WINDOWS:
        raise FitError(
            "too few held-out windows are valid: they have missing values or, for `finite`, rare symbols"
        )
    weights = np.ones(1) if len(options.features) == len(pairs) == 1 else _weights(normal, fault)
    if not weights.any():
        raise FitError(
            "no view tells the fault from the baseline: check the recordings, or fit without the fault"
        )
    held_out = normal @ weights, fault @ weights
    threshold = thresholds.two_class_threshold(*held_out, options.alpha, windows, options.prior)
    alarms, misses = thresholds.expected_errors(*held_out, threshold)
    error = float((1 - options.prior) * alarms + options.prior * misses)
    return _Trial(
        test, {i: w for i, w in zip(scores, weights.tolist(), strict=True) if w}, held_out, threshold, error
    )


def _choose(test: str | None, pairs: dict[int, BothRows], windows: float, options: Options) -> list[_Trial]:
    """The trials made, the chosen one first."""
    if test == "direct" or (test and len(pairs) <= constants.RIVAL_VIEWS):
        return [_try(test, pairs, windows, options)]
    trials = [_try("direct", pairs, windows, options)]
    best = sorted(trials[0].weights, key=trials[0].weights.__getitem__)[-constants.RIVAL_VIEWS :]
    chosen = {index: pairs[index] for index in sorted(best)}
    if test:
        return [_try(test, chosen, windows, options)]
    # A given radius is an MMD, which means nothing to the Wasserstein test; a plugin kernel has no logarithm.
    if trials[0].error > _LEAST_GAIN and options.radius is None and options.kernel in definitions.BUILT_IN:
        for rival in (name for name, method in METHODS.items() if method.rival):
            try:
                trials.append(_try(rival, chosen, windows, options))
            except FitError:  # An uncertified program is no candidate.
                continue
    return sorted(trials, key=lambda trial: trial.error + _LEAST_GAIN * (trial.test != "direct"))


def _reason(trials: list[_Trial]) -> str:
    errors = ", ".join(f"{trial.test} {trial.error:.1%}" for trial in trials)
    if len(trials) == 1:
        return f"expected error on held-out windows: {errors}; no other test was tried"
    return f"expected errors on held-out windows: {errors}; direct is kept unless beaten by a point"


def fit_contrast(
    classes: list[Recordings], windows: list[Windows], columns: Columns, options: Options
) -> Contrast:
    """The test that the options name, or else the one with the least held-out error."""
    normal, fault = (sample_rows(*each, columns, options) for each in zip(classes, windows, strict=True))
    pairs = dict(enumerate(zip(normal, fault, strict=True)))
    test, choice = None if options.test == "auto" else options.test, {}
    if options.calibrated:
        trial, *_ = trials = _choose(test, pairs, windows[0].effective, options)
        if test is None:
            choice = {"candidates": {each.test: each.error for each in trials}, "why": _reason(trials)}
    else:
        test, weights = test or "direct", dict.fromkeys(pairs, 1 / len(pairs))
        trial = _Trial(test, weights, (np.empty(0), np.empty(0)), METHODS[test].threshold, 0.0)
    placed: list[Placed] = []
    reports = []
    for index, weight in trial.weights.items():
        options.progress(f"Training {trial.test}", len(placed) / len(trial.weights))
        (view, centre, scale), report = _train(trial.test, pairs[index], options, final=True)
        placed.append((msgspec.structs.replace(view, weight=weight), centre, scale))
        reports.append(report)
    return Contrast(trial.test, placed, trial.held_out, trial.threshold, reports, choice)
