"""`smoothing`: the log-likelihood ratio of the least favourable pair, each smoothed by the kernel."""

from streamdet.jit import jitable


@jitable
def row_score(log_normal: float, log_fault: float) -> float:
    return log_fault - log_normal
