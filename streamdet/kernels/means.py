"""Weighted kernel means of many rows at once, for fitting.

They are matrix products in NumPy whether or not there is machine code, so that a model never depends on that.
"""

from typing import Any

import numpy as np

from streamdet.arrays import Floats
from streamdet.kernels.definitions import BUILT_IN, kernel_named
from streamdet.kernels.sums import NEAR
from streamdet.simd.functions import FAR

_BLOCK = 2**16  # kernel values that are held at once, so that they stay in the cache
_NEAR_IN_DOUBLES = 1e4  # as `NEAR`; the Laplacian's root makes a rounding error of 1e-12 one of 1e-6


class Points:
    """Points that are already divided by the bandwidth, ready to meet others. Leading axes are separate sets.

    With ‖x − z‖²/2 written as a product of two longer vectors, a Gram matrix is one matrix product. Points
    too far out for that, and those of a plugin's kernel, are left to the kernel's definition.
    """

    def __init__(self, kernel: str, points: Floats) -> None:
        self._kernel, self._points = kernel, points
        halves = np.einsum("...c,...c->...", points, points) / -2
        extent = -2 * halves.min()
        self._expanded = kernel in BUILT_IN and extent <= _NEAR_IN_DOUBLES
        if self._expanded:
            kind = np.float32 if kernel == "gaussian" and extent <= NEAR else np.float64
            self._left: Any = np.empty((*halves.shape, points.shape[-1] + 2), kind)
            self._left[..., :-2], self._left[..., -2], self._left[..., -1] = points, halves, 1
            self._right = self._left.swapaxes(-1, -2).copy()
            self._right[..., -2, :], self._right[..., -1, :] = 1, halves

    def __len__(self) -> int:
        return len(self._points)

    def _from_exponents(self, values: Floats) -> Floats:
        if self._kernel != "gaussian":
            values = -np.sqrt(abs(2 * values))
        return np.exp(values, out=values)

    def gram(self, rows: slice, other: "Points", first: int = 0) -> Floats:
        """Between these `rows` and the points of `other` from `first` on."""
        if self._expanded and other._expanded:
            return self._from_exponents(self._left[rows] @ other._right[:, first:])
        a, b = (np.clip(each, -FAR, FAR) for each in (self._points[rows], other._points[first:]))
        return kernel_named(self._kernel)(a, b)

    def own_grams(self, sets: slice) -> Floats:
        if self._expanded:
            return self._from_exponents(self._left[sets] @ self._right[sets])
        return np.array(
            [kernel_named(self._kernel)(each, each) for each in np.clip(self._points[sets], -FAR, FAR)]
        )


def _times(gram: Floats, weights: Floats) -> Floats:
    """A wide kernel's values are all near 1. Added up in float32, their distances from 1 lose far less."""
    gram -= 1
    return np.asarray(gram @ weights.astype(gram.dtype) + weights.sum())


def _stretches(count: int, values_each: int) -> list[slice]:
    step = max(4, _BLOCK // values_each)
    return [slice(start, min(count, start + step)) for start in range(0, count, step)]


def kernel_means(rows: Points, points: Points, weights: Floats) -> Floats:
    """Σ_j weights[j]·k(rows[i], points[j])."""
    return np.concatenate(
        [_times(rows.gram(part, points), weights) for part in _stretches(len(rows), len(points))]
    )


def own_sum(points: Points, weights: Floats) -> float:
    """The weighted mean of the kernel over all pairs. Pairs of different stretches are worked out once."""
    total = 0.0
    for part in _stretches(len(points), len(points)):
        twice = 2 * weights[part.start :]
        twice[: part.stop - part.start] /= 2
        total += float(weights[part] @ _times(points.gram(part, points, part.start), twice))
    return total


def own_sums(kernel: str, windows: Floats, weights: Floats) -> Floats:
    """For each of windows × rows × columns, the weighted mean of the kernel over all pairs of its rows."""
    count, size, _ = windows.shape
    if size**2 > _BLOCK:
        return np.array(
            [own_sum(Points(kernel, rows), own) for rows, own in zip(windows, weights, strict=True)]
        )
    points = Points(kernel, windows)
    return np.concatenate(
        [
            (weights[part, None] @ points.own_grams(part) @ weights[part, :, None]).ravel()
            for part in _stretches(count, size**2)
        ]
    )
