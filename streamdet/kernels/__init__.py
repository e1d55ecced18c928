"""Kernels, and the float64 definitions of the maximum mean discrepancy (MMD)."""

from streamdet.kernels.definitions import Kernel, gaussian, kernel_named, laplacian
from streamdet.kernels.mmd import gram, mmd, mmd2_unbiased

__all__ = ["Kernel", "gaussian", "gram", "kernel_named", "laplacian", "mmd", "mmd2_unbiased"]
