"""The kernels in plain NumPy: the plugin contract, and the oracle for tests."""

from typing import Protocol

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.registry import guarded, load_plugin


class Kernel(Protocol):
    """A positive definite kernel with k(x, x) = 1. Offer one in the entry-point group `streamdet.kernels`."""

    def __call__(self, a: Floats, b: Floats, /) -> Floats:
        """The matrix k(a[i], b[j]). The points are already divided by the bandwidth; leave them unchanged."""


def squared_distances(a: Floats, b: Floats) -> Floats:
    """From differences, since the expansion into a matrix product cancels badly for close points."""
    if len(a) == 1:
        differences = b - a
        return np.einsum("ij,ij->i", differences, differences)[None]  # type: ignore[no-any-return]
    total = np.zeros((len(a), len(b)))
    for left, right in zip(a.T, b.T, strict=True):
        difference = np.subtract.outer(left, right)
        total += np.square(difference, out=difference)
    return total


def gaussian_exponent(a: Floats, b: Floats) -> Floats:
    return -0.5 * squared_distances(a, b)


def laplacian_exponent(a: Floats, b: Floats) -> Floats:
    return -np.sqrt(squared_distances(a, b))


def gaussian(a: Floats, b: Floats) -> Floats:
    """exp(−‖x−y‖²/2)."""
    return np.exp(gaussian_exponent(a, b))


def laplacian(a: Floats, b: Floats) -> Floats:
    """exp(−‖x−y‖)."""
    return np.exp(laplacian_exponent(a, b))


# The hot path names a kernel by its place here. Plugins are appended as they are loaded.
KERNELS: dict[str, Kernel] = {"gaussian": gaussian, "laplacian": laplacian}
BUILT_IN = tuple(KERNELS)
GAUSSIAN = 0


def kernel_named(name: str) -> Kernel:
    """A built-in kernel or an installed plugin."""
    if name not in KERNELS:
        plugin = load_plugin("kernels", name, BUILT_IN)
        KERNELS[name] = lambda a, b: guarded(name, (len(a), len(b)), plugin, a, b)
    return KERNELS[name]


def kernel_code(name: str) -> int:
    kernel_named(name)
    return list(KERNELS).index(name)
