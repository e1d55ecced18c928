"""Putting fitted classes together as the contents of a model."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.arrays import Floats
from streamdet.engine.step import ADVANCE
from streamdet.errors import FitError, InputError
from streamdet.fitting import reporting, sequential
from streamdet.fitting.classes import Recordings
from streamdet.fitting.one_class import Bounded, fit_ball
from streamdet.fitting.options import Job
from streamdet.fitting.two_class import Contrast, Wishes, fit_contrast
from streamdet.kernels import definitions
from streamdet.model import Contents
from streamdet.spec import Ball, Cusum, Spec, View

_GUARD_SHARE = 0.1  # of alpha, with which a calibrated two-class model watches for any other change
_GUARD_MARGIN = 1.3  # on those limits: the watch is for gross changes, and must not add to the error
_FROZEN_MARGIN = 4  # times the baseline's longest constant stretch
_LEAST_FROZEN = 10


class Rule(msgspec.Struct, frozen=True, kw_only=True):
    """The options that say how to decide."""

    test: Any  # "auto" or a `Method`
    threshold: float | None  # when given as a number
    every: int | None  # the samples between false alarms
    cusum: bool
    wishes: Wishes


def _frozen_after(data: Recordings, varying: tuple[int, ...], window: int) -> int:
    """A whole window, and clearly longer than the signal ever stood still in `data`."""
    moved = np.zeros(len(data.samples) + 1, bool)
    moved[data.edges] = True
    for channel in varying:
        present = np.flatnonzero(~np.isnan(data.samples[:, channel]))
        moved[present[1:][np.diff(data.samples[present, channel]) != 0]] = True
    longest = int(np.diff(np.flatnonzero(moved)).max())
    return max(window, min(_FROZEN_MARGIN * longest, 2 * longest + _LEAST_FROZEN + window), _LEAST_FROZEN)


def _moments(data: Recordings, window: int) -> Floats:
    length = min(window, int(np.diff(data.edges).max()))
    starts = data.starts(length, max(1, length // 4), max(40, 2**19 // (length * data.samples.shape[1])))
    windows = np.ma.masked_invalid(data.samples[starts[:, None] + np.arange(length)])
    each = np.ma.stack([windows.mean(axis=1), windows.std(axis=1)], axis=1)
    moments: Floats = np.ma.stack([each.mean(axis=0), each.std(axis=0)]).filled(0.0)
    return moments


def _ball_views(ball: Bounded, index: int, inside: float) -> list[View]:
    return [replace(view, ball=index, weight=view.weight * inside) for view in ball.views]


def _listed(found: list[dict[str, Any]], views: list[View]) -> list[dict[str, Any]]:
    pairs = zip(found, views, strict=True)
    return [
        each | {"test": view.scorer.method, "class": view.ball, "weight": view.weight} for each, view in pairs
    ]


def _paired(classes: list[Recordings], rule: Rule, job: Job) -> bool:
    """Whether one test weighs the baseline against one fault, rather than each class having a ball."""
    two = [each.normal for each in classes] == [True, False]
    if not classes[0].normal:
        raise InputError("there is no baseline: give a recording of healthy running")
    if rule.test not in ("auto", "np") and not two:
        raise InputError(f"the test {rule.test!r} needs exactly one baseline and one fault recording")
    if rule.test == "smoothing" and job.settings.kernel not in definitions.BUILT_IN:
        raise InputError("the test 'smoothing' needs the kernel gaussian or laplacian")
    if job.settings.calibrated and not any(len(each.varying()) for each in classes if each.normal):
        raise FitError(
            "no channel varies in the baseline: check that the sensor was on, and the columns chosen"
        )
    return two and rule.test != "np"


def _cusum(
    rule: Rule, contrast: Contrast | None, modes: list[Bounded], inside: float, job: Job
) -> Cusum | None:
    if not rule.cusum or not rule.every:
        return None
    timing = job.window, job.hop, rule.every
    if job.settings.calibrated and contrast:
        normal, fault = contrast.held_out
        return sequential.calibrated(normal, contrast.starts, float(fault.mean()), *timing)
    if job.settings.calibrated:
        each = [
            sequential.calibrated(mode.held_out * inside, mode.starts, -np.inf, *timing) for mode in modes
        ]
        return Cusum(max(c.allowance for c in each), min(c.gain for c in each), max(c.limit for c in each))
    if (
        contrast
        and len(contrast.views) == 1
        and contrast.report[0].get("loss") == "exp"
        and job.hop >= job.window
    ):
        return sequential.proved(contrast.report[0]["risk"], contrast.report[0]["rows"], rule.every / job.hop)
    raise InputError(
        'a CUSUM needs threshold="calibrated", except with the wasserstein test, '
        "its exp loss and windows that do not overlap"
    )


def assemble(classes: list[Recordings], names: tuple[str, ...] | None, rule: Rule, job: Job) -> Contents:
    settings, baseline = job.settings, classes[0]
    job.progress("Preparing (the first run on a machine compiles for about 20 s)", 0.0)
    ADVANCE.get()
    contrast, alpha, bounded = None, settings.alpha, classes
    if _paired(classes, rule, job):
        guarded = settings.calibrated and len(settings.features) > 1 and rule.threshold is None
        test = None if rule.test == "auto" else rule.test
        alpha *= _GUARD_SHARE
        contrast = fit_contrast(
            baseline, classes[1], test, settings.alpha - guarded * alpha, rule.wishes, job
        )
        bounded = [each for each in classes if guarded and (each.normal or each.name)]
    balls = [fit_ball(each, alpha, job) for each in bounded]
    modes = [ball for ball, each in zip(balls, classes, strict=False) if each.normal]

    # One view keeps its natural scale, and so do the published rules; several are scaled to a threshold of 1.
    natural = not contrast and (len(balls[0].views) == 1 or not settings.calibrated)
    inside = 1 / balls[0].views[0].weight if natural else 1.0
    threshold = rule.threshold if rule.threshold is not None else contrast.threshold if contrast else inside
    margin = _GUARD_MARGIN if contrast else 1.0
    views = [view for index, ball in enumerate(balls) for view in _ball_views(ball, index, inside / margin)]
    found = [each for ball in balls for each in ball.report]
    if contrast:
        views, found = contrast.views + views, contrast.report + found
    test = contrast.test if contrast else "np"

    normals = [each for each in classes if each.normal]
    varying = tuple(sorted({int(channel) for each in normals for channel in each.varying()}))
    randomised = test == "finite" and job.window == 1 and not settings.calibrated and rule.threshold is None
    spec = Spec(
        channels=names or tuple(map(str, range(baseline.samples.shape[1]))),
        window=job.window,
        hop=job.hop,
        views=tuple(views),
        balls=tuple(Ball(each.name, each.normal) for each in classes),
        threshold=threshold,
        inclusive=test in ("direct", "smoothing"),
        inside=inside,
        randomised=randomised,
        seed=settings.seed,
        varying=varying,
        # One symbol after another says nothing about a sensor: repeats are what a finite alphabet gives.
        frozen_after=max(_frozen_after(each, varying, job.window) for each in normals)
        if varying and not (test == "finite" and not settings.calibrated)
        else None,
        cusum=_cusum(rule, contrast, modes, inside, job),
    )
    starts = [contrast.starts] * 2 if contrast else [ball.starts for ball in balls]
    report = {
        "test": test,
        "threshold": threshold,
        "calibrated": settings.calibrated,
        **(reporting.of_contrast(contrast, threshold, job) if contrast else reporting.of_balls(modes, job)),
        **({"false_alarm_every": rule.every} if rule.every else {}),
        "classes": [reporting.of_class(each) for each in classes],
        "views": _listed(found, views),
        "notes": [
            note
            for pair in zip(classes, starts, strict=True)
            for note in reporting.notes(*pair, rule.every, job)
        ],
    }
    job.progress("Done", 1.0)
    moments = _moments(baseline, job.window)
    return Contents(
        spec=spec, test=test, named=names is not None, settings=settings, moments=moments, report=report
    )


def extend(contents: Contents, classes: list[Recordings], job: Job) -> Contents:
    """`contents` with a ball for each of `classes`."""
    spec, report = contents.spec, dict(contents.report)
    for data in classes:
        ball = fit_ball(data, job.settings.alpha, job)
        views = _ball_views(ball, len(spec.balls), spec.inside)
        spec = replace(spec, views=(*spec.views, *views), balls=(*spec.balls, Ball(data.name, data.normal)))
        if data.normal and spec.frozen_after:
            spec = replace(
                spec, frozen_after=max(spec.frozen_after, _frozen_after(data, spec.varying, job.window))
            )
        report["classes"] = [*report["classes"], reporting.of_class(data)]
        report["views"] = [*report["views"], *_listed(ball.report, views)]
    return replace(contents, spec=spec, report=report)
