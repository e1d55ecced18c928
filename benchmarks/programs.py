"""The convex programs against their plain cvxpy statements, on simulated classes. Times are CPU time.

Run as `python -m benchmarks.programs [--size 500] [--dimensions 3] [--cap 60]`. A plain solve that uses up
its cap is stopped, and the ratio is then a lower bound. `--cap 0` times this package's programs alone.
"""

import argparse
import multiprocessing
import signal
import time
from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from streamdet.fitting import programs
from tests.fitting.programs import plain
from tests.fitting.programs.cases import LOSSES, kernel, mmd, simulated


def contests(size: int, dimensions: int) -> dict:
    """For each program, our solver and the plain statement, ready to call. Each returns the optimum."""
    classes = simulated(0, (size, size), dimensions)
    gram = kernel("gaussian", np.median(pdist(np.vstack(classes[::2]))))
    balls = (gram, *classes, np.full(2, mmd(gram, *classes) / 4))
    radii = np.full(2, programs.distance(*classes) / 5)

    def risk() -> float:
        return programs.least_favourable(*balls).risk

    def wasserstein(loss: str) -> float:
        return programs.robust_detector(*classes, radii, loss).risk

    return {
        "least favourable risk": (risk, partial(plain.risk, *balls)),
        "finite's dual": (risk, partial(plain.finite_dual, *balls)),
        "miss exponent": (partial(programs.miss_exponent, *balls), partial(plain.exponent, *balls)),
    } | {
        f"wasserstein {loss}": (partial(wasserstein, loss), partial(plain.wasserstein, *classes, radii, loss))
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
        except plain.cp.SolverError:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=500, help="points per class")
    parser.add_argument("--dimensions", type=int, default=3)
    parser.add_argument("--cap", type=float, help="seconds for each plain solve (default: 15 times ours)")
    options = parser.parse_args()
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
