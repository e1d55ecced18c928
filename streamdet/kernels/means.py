"""Weighted kernel means of many rows at once, for fitting.

They are matrix products in NumPy whether or not there is machine code, so that a model never depends on that.
"""

from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import FAR
from streamdet.kernels.definitions import BUILT_IN, kernel_named
from streamdet.kernels.sums import NEAR

_BLOCK = 2**15  # kernel values that are held at once, so that they stay in the cache
_NEAR_IN_DOUBLES = 1e4  # as `NEAR`; the Laplacian's root makes a rounding error of 1e-12 one of 1e-6


class Points:
    """Points that are already divided by the bandwidth, ready to meet others.

    With ‖x − z‖²/2 written as a product of two longer vectors, a Gram matrix is one matrix product. Points
    too far out for that, and those of a plugin's kernel, are left to the kernel's definition.
    """

    def __init__(self, kernel: str, points: Floats) -> None:
        self._kernel, self._points = kernel, points
        halves = np.einsum("rc,rc->r", points, points) / -2
        extent = -2 * halves.min()
        self._expanded = kernel in BUILT_IN and extent <= _NEAR_IN_DOUBLES
        if self._expanded:
            kind = np.float32 if kernel == "gaussian" and extent <= NEAR else np.float64
            lines: Any = np.empty((2, points.shape[1] + 2, len(points)), kind)
            lines[:, :-2] = points.T
            lines[0, -2] = lines[1, -1] = halves
            lines[0, -1] = lines[1, -2] = 1
            self._left, self._right = lines[0].T, lines[1]

    def __len__(self) -> int:
        return len(self._points)

    def _from_exponents(self, values: Floats) -> Floats:
        if self._kernel != "gaussian":  # Only the product needed float64, in which `exp` is far slower.
            values = -np.sqrt(abs(np.multiply(values, 2, dtype=np.float32)))
        return np.exp(values, out=values)

    def gram(self, rows: slice, other: "Points", first: int = 0) -> Floats:
        """Between these `rows` and the points of `other` from `first` on."""
        if self._expanded and other._expanded:
            return self._from_exponents(self._left[rows] @ other._right[:, first:])
        a, b = (np.clip(each, -FAR, FAR) for each in (self._points[rows], other._points[first:]))
        return kernel_named(self._kernel)(a, b)

    def part(self, rows: slice) -> "Points":
        return Points(self._kernel, self._points[rows])

    def own_grams(self, sets: slice, size: int) -> Floats:
        """Within each of these `sets`, where every `size` points in turn make a set."""
        if self._expanded:
            dims = len(self._right)
            left, right = (
                self._left.reshape(-1, size, dims),
                self._right.reshape(dims, -1, size).swapaxes(0, 1),
            )
            return self._from_exponents(left[sets] @ right[sets])
        points = np.clip(self._points.reshape(-1, size, self._points.shape[1])[sets], -FAR, FAR)
        return np.array([kernel_named(self._kernel)(each, each) for each in points])


def _less_one(gram: Floats) -> Floats:
    """A wide kernel's values are all near 1. Added up in float32, their distances from 1 lose far less."""
    return np.subtract(gram, 1, out=gram)


def _stretches(count: int, values_each: int) -> list[slice]:
    step = max(4, _BLOCK // values_each)
    return [slice(start, min(count, start + step)) for start in range(0, count, step)]


def kernel_means(rows: Points, points: Points, weights: Floats) -> Floats:
    """Σ_j weights[j]·k(rows[i], points[j])."""
    means = np.full(len(rows), weights.sum())
    for part in _stretches(len(rows), len(points)):
        gram = _less_one(rows.gram(part, points))
        means[part] += gram @ weights.astype(gram.dtype)
    return means


def own_means(points: Points, weights: Floats) -> Floats:
    """`kernel_means` of the points among themselves. Pairs of different stretches are worked out once."""
    means = np.full(len(points), weights.sum())
    for part in _stretches(len(points), len(points)):
        gram = _less_one(points.gram(part, points, part.start))
        means[part] += gram @ weights[part.start :].astype(gram.dtype)
        means[part.stop :] += weights[part].astype(gram.dtype) @ gram[:, part.stop - part.start :]
    return means


def own_sums(rows: Points, weights: Floats) -> Floats:
    """For each window, the weighted mean of the kernel over all pairs of its rows.

    `weights` is windows × rows, and `rows` holds the windows one after another.
    """
    count, size = weights.shape
    if size**2 > _BLOCK:
        windows = (rows.part(slice(at * size, (at + 1) * size)) for at in range(count))
        return np.array([own @ own_means(window, own) for window, own in zip(windows, weights, strict=True)])
    return np.concatenate(
        [
            (weights[part, None] @ rows.own_grams(part, size) @ weights[part, :, None]).ravel()
            for part in _stretches(count, size**2)
        ]
    )
