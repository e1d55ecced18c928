"""The second-order cone {(t, v): t ≥ ‖v‖} as an interior-point method sees it.

The scaling is Nesterov and Todd's, in the notation of Vandenberghe's "The CVXOPT linear and quadratic cone
program solvers".
"""

import math

import numpy as np
from scipy.linalg import blas

from streamdet.common.arrays import Floats


def _lorentz_norm(x: Floats) -> float:
    """√(t² − ‖v‖²), which is zero on the boundary."""
    norm = math.sqrt(x[1:] @ x[1:])
    if not x[0] > norm:
        raise FloatingPointError("rounding put an iterate on the boundary of its cone")
    return math.sqrt((x[0] - norm) * (x[0] + norm))


def _rotate(w: Floats, x: Floats, sign: float) -> Floats:
    """The hyperbolic rotation that takes (1, 0) to `w`, or with sign −1 its inverse, applied to `x`."""
    along = w[1:] @ x[1:]
    rotated: Floats = x + (sign * x[0] + along / (1 + w[0])) * w
    rotated[0] = w[0] * x[0] + sign * along
    return rotated


def _jordan_product(x: Floats, y: Floats) -> Floats:
    product: Floats = x[0] * y + y[0] * x
    product[0] = x @ y
    return product


def inverse_step_limit(x: Floats, step: Floats) -> float:
    """The reciprocal of the longest multiple of `step` that keeps `x` in the cone; at most 0 if all do."""
    size = _lorentz_norm(x)
    rotated = _rotate(x / size, step / size, -1)
    return math.sqrt(rotated[1:] @ rotated[1:]) - float(rotated[0])


def centrality(primal: Floats, dual: Floats) -> float:
    """1 on the central path, and near 0 where the method would be stuck against the boundary."""
    return _lorentz_norm(primal) * _lorentz_norm(dual) / float(primal @ dual)


class ConeScaling:
    """The matrix W with W·dual = W⁻¹·primal, which linearises complementarity as Δprimal + W²Δdual = r.

    The first primal coordinate is a radius and never moves, so the first dual one is eliminated here.
    """

    def __init__(self, primal: Floats, dual: Floats) -> None:
        primal_norm, dual_norm = _lorentz_norm(primal), _lorentz_norm(dual)
        w = primal / primal_norm - dual / dual_norm
        w[0] = primal[0] / primal_norm + dual[0] / dual_norm
        self._w = w / math.sqrt(2 + 2 * (primal @ dual) / (primal_norm * dual_norm))
        self._eta = math.sqrt(primal_norm / dual_norm)
        self._point = self._eta * _rotate(self._w, dual, 1)
        self._determinant = primal_norm * dual_norm
        # The first row of W² / η², through which the first dual coordinate is eliminated.
        self._top_left = 2 * self._w[0] ** 2 - 1
        self._top_row = 2 * self._w[0] * self._w[1:] / self._top_left
        self._primal = primal

    def right_side(self, target: float, primal_step: Floats, dual_step: Floats) -> Floats:
        """The right-hand side that leads to the product `target`, corrected for a predicted step."""
        w, point = self._w, self._point
        wanted = -_jordan_product(_rotate(w, primal_step, -1), _rotate(w, dual_step, 1))
        wanted[0] += target
        first = (point[0] * wanted[0] - point[1:] @ wanted[1:]) / self._determinant
        quotient = (wanted - first * point) / point[0]
        quotient[0] = first
        return self._eta * _rotate(w, quotient, 1) - self._primal

    def add_to(self, block: Floats) -> None:
        """Add W², less its first coordinate, to a block of the KKT system."""
        tail = self._w[1:]
        block -= np.outer(tail * (2 * self._eta**2 / self._top_left), tail).T
        block[np.diag_indices(len(tail))] += self._eta**2

    def root(self) -> Floats:
        """The symmetric square root of what `add_to` adds."""
        tail = self._w[1:]
        weight = 2 / (self._top_left + math.sqrt(self._top_left))
        root: Floats = self._eta * (np.eye(len(tail)) - weight * np.outer(tail, tail))
        return root

    def divide(self, vector: Floats) -> Floats:
        """The inverse of what `add_to` adds, applied to `vector`."""
        tail = self._w[1:]
        quotient: Floats = (vector + 2 * (tail @ vector) * tail) / self._eta**2
        return quotient

    def inverse_on(self, features: Floats, gram: Floats) -> Floats:
        """The lower triangle of features · that inverse · featuresᵀ, given gram = features · featuresᵀ."""
        scaled = np.multiply(gram.T, self._eta**-2, order="F")
        matrix: Floats = blas.dsyr(
            2 / self._eta**2, features @ self._w[1:], a=scaled, lower=True, overwrite_a=True
        )
        return matrix

    def primal_step(self, right: Floats, dual_tail: Floats) -> Floats:
        """The step of the primal's vector part that goes with a step of the dual's."""
        tail = self._w[1:]
        scaled = dual_tail - tail * (2 * (tail @ dual_tail) / self._top_left)
        step: Floats = right[1:] - right[0] * self._top_row - self._eta**2 * scaled
        return step

    def dual_step(self, right: Floats, dual_tail: Floats) -> Floats:
        """The whole dual step, given its vector part."""
        first = right[0] / (self._eta**2 * self._top_left) - self._top_row @ dual_tail
        return np.concatenate([[first], dual_tail])
