"""The convex programs against their plain cvxpy statements, on simulated classes. Times are CPU time.

Run as `python -m benchmarks.programs [--size 500] [--dimensions 3] [--cap 60]`. A plain solve that uses up
its cap is stopped, and the ratio is then a lower bound. `--cap 0` times this package's programs alone.
`--fits` instead times whole fits, with the interior-point solver and with a factored cvxpy statement.
"""

import argparse
import multiprocessing
import signal
import time
from functools import partial
from unittest import mock

import cvxpy as cp
import numpy as np
from scipy.spatial.distance import pdist

import streamdet
from streamdet.fitting import programs
from streamdet.fitting.programs import plain
from streamdet.fitting.programs.embedding import make_balls
from tests.fitting.programs.cases import LOSSES, kernel, mmd, simulated


def contests(size: int, dimensions: int) -> dict:
    """For each program, our solver and the plain statement, ready to call. Each returns the optimum."""
    classes = simulated(0, (size, size), dimensions)
    gram = kernel("gaussian", np.median(pdist(np.vstack(classes[::2]))))
    balls = (gram, *classes, np.full(2, mmd(gram, *classes) / 4))
    radii = np.full(2, programs.distance(*classes) / 5)

    def stated(program, *arguments):
        return lambda: plain.optimum(program(*arguments))

    def risk() -> float:
        return programs.least_favourable(*balls).risk

    def wasserstein(loss: str) -> float:
        return programs.robust_detector(*classes, radii, loss).risk

    return {
        "least favourable risk": (risk, stated(plain.least_favourable, *balls)),
        "finite's dual": (risk, stated(plain.minimax_test, *balls)),
        "miss exponent": (partial(programs.miss_exponent, *balls), stated(plain.miss_exponent, *balls)),
    } | {
        f"wasserstein {loss}": (
            partial(wasserstein, loss),
            stated(plain.robust_detector, *classes, radii, loss),
        )
        for loss in LOSSES
    }


def timed(solve) -> tuple[float, float]:
    start = time.process_time()
    return solve(), time.process_time() - start


def timed_within(solve, cap: float) -> tuple[float | None, float]:
    """Time `solve` in a child that ends after `cap` seconds of CPU. NaN means that the solver failed."""

    def child() -> None:
        signal.setitimer(signal.ITIMER_PROF, cap)
        start = time.process_time()
        try:
            sender.send(timed(solve))
        except (cp.SolverError, streamdet.FitError):
            sender.send((np.nan, time.process_time() - start))

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child)
    process.start()
    process.join()
    if process.exitcode == -signal.SIGPROF:
        return None, cap
    if process.exitcode:
        raise SystemExit(f"the plain statement ended with status {process.exitcode}: try a smaller --size")
    return receiver.recv()


def factored(gram, x0, w0, x1, w1, radii, support=None, prior=0.5) -> programs.LeastFavourable:
    """`least_favourable` in cvxpy, on a pivoted Cholesky factor and with the shared mass as a variable."""
    balls = make_balls(gram, (x0, w0, x1, w1), radii, support)
    shared, *own = (cp.Variable(len(balls.support), nonneg=True) for _ in range(3))
    pair = [(shared + own[0]) / (1 - prior), (shared + own[1]) / prior]
    constraints = [cp.sum(p) == 1 for p in pair] + [
        cp.norm(balls.features.T @ p - centre) <= radius
        for p, centre, radius in zip(pair, balls.centres, balls.radii, strict=True)
    ]
    risk = cp.Problem(cp.Maximize(cp.sum(shared)), constraints).solve(solver=cp.CLARABEL, max_threads=1)
    p0, p1 = (np.maximum(p.value, 0) for p in pair)
    return programs.LeastFavourable(balls.support, p0, p1, (p1 > p0).astype(float), risk, 0.0)


def compare_fits() -> None:
    random = np.random.default_rng(0)
    normal, fault = random.normal(size=(6000, 3)), random.normal(0.5, 1.5, size=(6000, 3))
    print(f"{'fit with test=smoothing':42}{'ours, s':>9}{'cvxpy, s':>10}")
    for title, features in (("automatic features, 64 points", "auto"), ("raw samples, 250 points", "raw")):
        fit = partial(streamdet.fit, normal, fault, test="smoothing", features=features)
        fit()  # Loads and compiles, which neither side should pay for.
        ours = timed(fit)[1]
        with mock.patch.object(programs, "least_favourable", factored):
            print(f"{title + ' a class':42}{ours:9.1f}{timed(fit)[1]:10.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=500, help="points per class")
    parser.add_argument("--dimensions", type=int, default=3)
    parser.add_argument("--cap", type=float, help="seconds for each plain solve (default: 15 times ours)")
    parser.add_argument("--fits", action="store_true")
    options = parser.parse_args()
    if options.fits:
        return compare_fits()
    for ours, _ in contests(5, options.dimensions).values():
        ours()  # Loads the solvers, which neither side should pay for.
    print(f"{options.size} points per class, {options.dimensions} dimensions")
    print(f"{'program':27}{'optimum':>10}{'ours, s':>9}{'plain, s':>10}{'ratio':>8}  difference of optima")
    for name, (ours, baseline) in contests(options.size, options.dimensions).items():
        value, seconds = timed(ours)
        line = f"{name:27}{value:10.6f}{seconds:9.2f}"
        if options.cap != 0:
            other, slow = timed_within(baseline, options.cap or 15 * seconds)
            if other is None:
                line += f"{f'>{slow:.1f}':>10}{f'>{slow / seconds:.0f}':>8}  stopped at the cap"
            else:
                verdict = "the plain solve failed" if np.isnan(other) else f"{abs(value - other):.0e}"
                line += f"{slow:10.1f}{slow / seconds:8.0f}  {verdict}"
        print(line, flush=True)
    points = np.random.default_rng(0).normal(size=(1_000_000, options.dimensions))
    cost, seconds = timed(lambda: programs.quantise(points, options.size).cost)
    print(f"quantising a million rows to {options.size} centres: {seconds:.2f} s, transport cost {cost:.3f}")


if __name__ == "__main__":
    main()
