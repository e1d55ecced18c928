"""The interior-point method's normal equations, factored and solved.

With G the features and a column of ones, block (l, k) of their matrix is Gᵀ·diag(Θ_lk)·G, where Θ is a 2 × 2
matrix at each support point. Each class's cone adds its scaling to that class's diagonal block.
"""

import msgspec
import numpy as np
from scipy.linalg import blas, lapack, qr

from streamdet.arrays import Floats
from streamdet.fitting.programs.balls import Balls
from streamdet.fitting.programs.cone import Scaling


class Factor(msgspec.Struct, frozen=True):
    """The lower triangular factor [[first, 0], [coupling, second]]."""

    first: Floats
    coupling: Floats
    second: Floats

    def solve(self, right: Floats) -> Floats:
        top = blas.dtrsv(self.first, right[0], lower=True)
        bottom = blas.dtrsv(self.second, right[1] - self.coupling @ top, lower=True)
        bottom = blas.dtrsv(self.second, bottom, lower=True, trans=1)
        return np.array([blas.dtrsv(self.first, top - bottom @ self.coupling, lower=True, trans=1), bottom])


def by_cholesky(balls: Balls, scalings: list[Scaling], own: Floats, cross: Floats) -> Factor:
    """Factor, given the diagonal and the off-diagonal of Θ. Raises FloatingPointError when singular."""
    first, second = (_moments(balls, masses) for masses in own)
    for block, scaling in zip((first, second), scalings, strict=True):
        scaling.add_to(block[:-1, :-1])
        block[np.diag_indices(len(block))] *= 1 + 1e-15
    first = _cholesky(first)
    coupling = _moments(balls, cross)
    coupling += np.tril(coupling, -1).T
    coupling = blas.dtrsm(1.0, first, coupling, side=1, lower=True, trans_a=True, overwrite_b=True)
    second = blas.dsyrk(-1.0, coupling, 1.0, second, lower=True, overwrite_c=True)
    return Factor(first, coupling, _cholesky(second))


def by_qr(
    balls: Balls, scalings: list[Scaling], corner: Floats, cross: Floats, determinant: Floats
) -> Factor:
    """Factor a square root of the matrix, given Θ_00, Θ_01 and det Θ, and so never square its condition."""
    size, rank = balls.features.shape
    width = rank + 1
    scaled = np.column_stack([balls.features, np.ones(size)]) / np.sqrt(corner)[:, None]
    root = np.zeros((2 * size + 2 * rank, 2 * width), order="F")
    root[:size, :width] = corner[:, None] * scaled
    root[:size, width:] = cross[:, None] * scaled
    root[size : 2 * size, width:] = np.sqrt(determinant)[:, None] * scaled
    root[2 * size : -rank, :rank] = scalings[0].root()
    root[-rank:, width:-1] = scalings[1].root()
    lower = qr(root, mode="raw", overwrite_a=True, check_finite=False)[1].T
    blocks = lower[:width, :width], lower[width:, :width], lower[width:, width:]
    return Factor(*map(np.asfortranarray, blocks))


def _cholesky(block: Floats) -> Floats:
    factor: Floats
    factor, failed = lapack.dpotrf(block, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise FloatingPointError("the normal equations are singular to working precision")
    return factor


def _moments(balls: Balls, masses: Floats) -> Floats:
    """The lower triangle of Gᵀ·diag(masses)·G, where G is the features and a column of ones."""
    count, rank = balls.factor.shape
    roots = np.zeros((count, 1))
    roots[balls.rows, 0] = np.sqrt(masses)
    # The factor's top is triangular, and its product takes a third of the work of a full one.
    moments: Floats = np.zeros((rank + 1, rank + 1), order="F")
    np.multiply(balls.factor[:rank], roots[:rank], out=moments[:rank, :rank])
    moments = lapack.dlauum(moments, lower=True, overwrite_c=True)[0]
    if count > rank:
        rest = np.zeros((count - rank, rank + 1), order="F")
        np.multiply(balls.factor[rank:], roots[rank:], out=rest[:, :rank])
        moments = blas.dsyrk(1.0, rest, 1.0, moments, trans=1, lower=True, overwrite_c=True)
    moments[rank, :rank] = masses @ balls.features
    moments[rank, rank] = masses.sum()
    return moments
