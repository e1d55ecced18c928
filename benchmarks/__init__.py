"""Benchmarks. Run each as `python -m benchmarks.NAME`; docs/performance.md has the figures."""

import os

# Every rival gets one thread. This must be set before NumPy loads.
for _variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(_variable, "1")
