"""The tests, one per file. Each is a score for a row, a rule for a window's scores, and a way to train.

Z. Sun and S. Zou, *Kernel Robust Hypothesis Testing*, give `np`, `direct`, `finite` and `smoothing`.
R. Gao, L. Xie, Y. Xie and H. Xu, *Robust Hypothesis Testing Using Wasserstein Uncertainty Sets*,
give `wasserstein`.
"""

from streamdet.common.registry import declared
from streamdet.compiling.jit import switch
from streamdet.methods.base import Method

# The hot path names a test by its place here.
METHODS = {method.name: method for method in declared(__name__, Method)}
score_rows = switch([method.score_rows for method in METHODS.values()])
statistic = switch([method.statistic for method in METHODS.values()])
