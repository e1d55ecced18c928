"""The tests, one per file. Each is a score for a row and a rule for a window's scores.

Z. Sun and S. Zou, *Kernel Robust Hypothesis Testing*, give `np`, `direct`, `finite` and `smoothing`.
R. Gao, L. Xie, Y. Xie and H. Xu, *Robust Hypothesis Testing Using Wasserstein Uncertainty Sets*,
give `wasserstein`.
"""

# The hot path names a test by its place here. The first two keep Gram sums within the window.
METHODS = ("np", "direct", "smoothing", "finite", "wasserstein")
NP, DIRECT, SMOOTHING, FINITE, WASSERSTEIN = range(5)
