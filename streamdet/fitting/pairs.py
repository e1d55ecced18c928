"""Training each two-class test on one view's scaled points."""

import functools
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.errors import FitError, InputError
from streamdet.fitting.compression import compress
from streamdet.fitting.one_class import early_against_late
from streamdet.fitting.options import Job
from streamdet.fitting.scoring import distance, reference
from streamdet.kernels import kernel_named
from streamdet.kernels.definitions import squared_distances
from streamdet.methods import finite
from streamdet.spec import Reference

Trained = tuple[tuple[Reference, Reference], dict[str, Any]]
MOST_SYMBOLS = 2000


class Overlap(FitError):
    """The two balls of a view overlap."""

    def __init__(self, radii: tuple[float, float], separation: float, slack: float, measure: str) -> None:
        self.largest = (separation - slack) / 2
        remedy = f"give a radius below {self.largest:.4g}"
        if self.largest <= 0:
            remedy = "the recordings look alike: check them, try other features, or fit without the fault"
        super().__init__(
            f"the balls of the two classes overlap: their radii, {radii[0]:.4g} and {radii[1]:.4g}, "
            f"reach across the {measure} of {separation:.4g} between them; {remedy}"
        )


class Task(msgspec.Struct, frozen=True, kw_only=True):
    """Two classes' rows in units of the bandwidth, and what to do with them."""

    points: tuple[Floats, Floats]
    sampled: tuple[bool, bool]
    size: int  # the most points kept of each class
    bandwidth: float
    radii: tuple[float, float] | None
    support: Floats | int | None
    loss: str
    prior: float
    thorough: bool  # whether to work out what only the report needs


def _radii(
    task: Task, errors: list[float], separation: float, drift: float, measure: str
) -> tuple[float, float]:
    """The radii with the cost of compression added. Automatic ones leave half the separation free."""
    error = max(errors)
    if task.radii is None:
        radius = min(max(drift, separation / 20) + error, separation / 4)
        radii = radius, radius
    else:
        radii = task.radii[0] + error, task.radii[1] + error
    if sum(radii) >= separation or separation < 1e-6:
        raise Overlap(radii, separation, separation if separation < 1e-6 else 2 * error, measure)
    return radii


def _balls(task: Task, job: Job, exact: bool = False) -> Trained:
    kernel = job.settings.kernel
    if exact:
        counted = (np.unique(points, axis=0, return_counts=True) for points in task.points)
        balls, errors = (
            [reference(kernel, symbols, counts / counts.sum()) for symbols, counts in counted],
            [0.0],
        )
    else:
        pairs = [compress(*each, task.size, job) for each in zip(task.points, task.sampled, strict=True)]
        balls, errors = map(list, zip(*pairs, strict=True))
    separation = distance(kernel, *balls)
    drift = max(early_against_late(kernel, points) for points in task.points) if task.radii is None else 0.0
    radii = _radii(task, errors, separation, drift, "MMD")
    normal, fault = (msgspec.structs.replace(ball, radius=r) for ball, r in zip(balls, radii, strict=True))
    return (normal, fault), {"separation": separation, "radius": radii, "compression_error": max(errors)}


def _least_favourable(task: Task, job: Job, exact: bool) -> tuple[Any, dict[str, Any]]:
    from streamdet.fitting import programs

    (normal, fault), report = _balls(task, job, exact)
    support = task.support
    if isinstance(support, int):
        support = programs.random_support(normal.points, fault.points, support, job.settings.seed)
    classes = normal.points, normal.values, fault.points, fault.values
    problem = kernel_named(job.settings.kernel), *classes, report["radius"], support
    pair = programs.least_favourable(*problem, task.prior)
    report["risk"] = pair.risk
    if task.thorough:
        report["miss_exponent"] = programs.miss_exponent(*problem)
    return pair, report


def _smoothing(task: Task, job: Job) -> Trained:
    pair, report = _least_favourable(task, job, exact=False)
    normal, fault = (Reference(points=pair.support[p > 0], values=p[p > 0]) for p in (pair.p0, pair.p1))
    return (normal, fault), report


def _finite(task: Task, job: Job) -> Trained:
    if (count := len(np.unique(np.concatenate(task.points), axis=0))) > MOST_SYMBOLS:
        raise InputError(
            f"`finite` takes at most {MOST_SYMBOLS:,} distinct symbols, not {count:,}: choose another test"
        )
    pair, report = _least_favourable(task, job, exact=True)
    symbols = pair.support.astype(np.float32).astype(np.float64)
    closest = np.sqrt((squared_distances(symbols, symbols) + np.diag(np.full(len(symbols), np.inf))).min())
    if closest < 1e-6 * abs(symbols).max():
        raise FitError("two symbols are too close to be told apart: round the values, or choose another test")
    located = functools.partial(Reference, points=pair.support, slope=finite.STEEPNESS / closest)
    return (located(values=0 * pair.phi), located(values=pair.phi)), report | {"symbols": len(symbols)}


def _wasserstein(task: Task, job: Job) -> Trained:
    from streamdet.fitting import programs

    # Costs and radii are in the rows' own units: the bandwidth has no part in this test.
    normal, fault = (programs.quantise(p * task.bandwidth, task.size, job.settings.seed) for p in task.points)
    classes = normal.centres, normal.weights, fault.centres, fault.weights
    separation = programs.distance(*classes)
    radii = _radii(task, [normal.cost, fault.cost], separation, separation / 8, "Wasserstein distance")
    found = programs.robust_detector(*classes, radii, task.loss)
    sides = (found.x0, found.a, found.lambda0), (found.x1, found.b, found.lambda1)
    to_normal, to_fault = (
        Reference(points=x / task.bandwidth, values=offsets, slope=slope * task.bandwidth)
        for x, offsets, slope in sides
    )
    report = {"separation": separation, "radius": radii, "risk": found.risk, "loss": task.loss}
    return (to_normal, to_fault), report | {"compression_error": max(normal.cost, fault.cost)}


TRAINERS: dict[str, Callable[[Task, Job], Trained]] = {
    "direct": _balls,
    "smoothing": _smoothing,
    "finite": _finite,
    "wasserstein": _wasserstein,
}
