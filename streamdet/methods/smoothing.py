"""`smoothing`: the log-likelihood ratio of the least favourable pair, each smoothed by the kernel."""

import numpy as np

from streamdet.common.arrays import Floats, Singles
from streamdet.compiling.jit import jitable
from streamdet.kernels.sums import blocked, log_kernel_sums
from streamdet.methods.base import Method, Problem, Record, Reference, Trained, summed


def _lay_out(kernel: int, points: Floats, weights: Floats) -> tuple[int, Singles]:
    return kernel, blocked(points, np.log(np.maximum(weights, 1e-300)), -np.inf)


@jitable
def score_rows(
    view: Record, rows: Singles, normal: Singles, fault: Singles, first: Floats, second: Floats, work: Floats
) -> None:
    log_kernel_sums(view["kernel"], rows, normal, first, work)
    log_kernel_sums(view["kernel"], rows, fault, second, work)
    for i in range(len(first)):
        first[i] = second[i] - first[i]


def _train(problem: Problem) -> Trained:
    pair, report = problem.least_favourable()
    normal, fault = (Reference(points=pair.support[p > 0], values=p[p > 0]) for p in (pair.p0, pair.p1))
    return (normal, fault), report


SMOOTHING = Method(
    name="smoothing",
    title="likelihood ratio of the least favourable pair",
    lay_out=_lay_out,
    score_rows=score_rows,
    statistic=summed,
    train=_train,
    inclusive=True,
    plugin_kernels=False,  # It needs the kernel's logarithm.
    rival=True,
)
