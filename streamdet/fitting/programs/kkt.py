"""The interior-point method's KKT system, reduced to the dual variables, factored and solved.

With G the features and a column of ones, block (l, k) of its matrix is Gᵀ·diag(Θ_lk)·G, where Θ is a 2 × 2
matrix at each support point. Each class's cone adds its scaling to that class's diagonal block.
"""

from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np
from scipy.linalg import blas, lapack, qr

from streamdet.common.arrays import Floats
from streamdet.fitting.programs.cone import ConeScaling
from streamdet.fitting.programs.embedding import Balls


class PointBlocks(msgspec.Struct, frozen=True):
    """Θ: at each point, the symmetric 2 × 2 derivative of minus the pair by the two majorants."""

    diagonal: Floats
    off_diagonal: Floats
    determinant: Floats


Solve = Callable[[Floats], tuple[Floats, Floats]]
"""From a right-hand side to the solution y, and Θ·G·y."""
Factoriser = Callable[[Balls, list[ConeScaling], PointBlocks], Solve]
"""Factors the equations. Raises FloatingPointError when they are singular to working precision."""


def factorisers(balls: Balls) -> tuple[Factoriser, Factoriser]:
    """The quickest method for these balls, then a much slower one that keeps twice the digits."""
    size, rank = balls.features.shape
    quickest = by_points if rank > 0.65 * size else by_features
    return quickest, by_qr


def by_points(balls: Balls, scalings: list[ConeScaling], blocks: PointBlocks) -> Solve:
    """Solve for Θ·G·y first. A mere diagonal then couples the classes: a third of the work at full rank."""
    features, size = balls.features, len(balls.support)
    diagonal, off_diagonal = (
        blocks.diagonal[::-1] / blocks.determinant,
        -blocks.off_diagonal / blocks.determinant,
    )
    first, second = (scaling.inverse_on(features, balls.gram[:size, :size]) for scaling in scalings)
    first[np.diag_indices(size)] += diagonal[0]
    second[np.diag_indices(size)] += diagonal[1]
    first = _cholesky(first)
    inverse = lapack.dpotri(first, lower=True)[0]
    inverse *= off_diagonal
    inverse *= off_diagonal[:, None]
    second -= inverse
    second = _cholesky(second)

    def divide(right: Floats) -> Floats:
        bottom = _cholesky_solve(second, right[1] - off_diagonal * _cholesky_solve(first, right[0]))
        return np.array([_cholesky_solve(first, right[0] - off_diagonal * bottom), bottom])

    # The two levels are found last, from the 2 × 2 Schur complement, inverted by Cramer's rule.
    per_level = np.array([divide(np.outer(unit, np.ones(size))) for unit in np.eye(2)])
    (a, b), (c, d) = per_level.sum(axis=2).T
    to_levels = np.array([[d, -b], [-c, a]]) / (a * d - b * c)

    def solve(right: Floats) -> tuple[Floats, Floats]:
        pair_change, levels = np.zeros((2, size)), np.zeros(2)
        witnesses = np.array(list(map(ConeScaling.divide, scalings, right[:, :-1])))
        # One round of iterative refinement: the caller's own sees only the residual in the features.
        for _ in range(2):
            correction = divide(
                witnesses @ features.T
                + levels[:, None]
                - diagonal * pair_change
                - off_diagonal * pair_change[::-1]
            )
            level_change = to_levels @ (right[:, -1] - (pair_change + correction).sum(axis=1))
            correction += np.tensordot(level_change, per_level, 1)
            witnesses -= list(map(ConeScaling.divide, scalings, correction @ features))
            pair_change, levels = pair_change + correction, levels + level_change
        return np.column_stack([witnesses, levels]), pair_change

    return solve


def by_features(balls: Balls, scalings: list[ConeScaling], blocks: PointBlocks) -> Solve:
    """Form the matrix and factor it by blocks."""
    first, second = (_moments(balls, masses) for masses in blocks.diagonal)
    for block, scaling in zip((first, second), scalings, strict=True):
        scaling.add_to(block[:-1, :-1])
        block[np.diag_indices(len(block))] *= 1 + 1e-15
    first = _cholesky(first)
    coupling = _moments(balls, blocks.off_diagonal)
    coupling += np.tril(coupling, -1).T
    coupling = blas.dtrsm(1.0, first, coupling, side=1, lower=True, trans_a=True, overwrite_b=True)
    second = blas.dsyrk(-1.0, coupling, 1.0, second, lower=True, overwrite_c=True)
    return partial(_substitute, balls, blocks, (first, coupling, _cholesky(second)))


def by_qr(balls: Balls, scalings: list[ConeScaling], blocks: PointBlocks) -> Solve:
    """Factor a square root of the matrix, and so never square its condition."""
    corner, off_diagonal, determinant = blocks.diagonal[0], blocks.off_diagonal, blocks.determinant
    size, rank = balls.features.shape
    width = rank + 1
    scaled = np.column_stack([balls.features, np.ones(size)]) / np.sqrt(corner)[:, None]
    root = np.zeros((2 * size + 2 * rank, 2 * width), order="F")
    root[:size, :width] = corner[:, None] * scaled
    root[:size, width:] = off_diagonal[:, None] * scaled
    root[size : 2 * size, width:] = np.sqrt(determinant)[:, None] * scaled
    root[2 * size : -rank, :rank] = scalings[0].root()
    root[-rank:, width:-1] = scalings[1].root()
    lower = qr(root, mode="raw", overwrite_a=True, check_finite=False)[1].T
    factor = lower[:width, :width], lower[width:, :width], lower[width:, width:]
    return partial(_substitute, balls, blocks, tuple(map(np.asfortranarray, factor)))


def _substitute(
    balls: Balls, blocks: PointBlocks, factor: tuple[Floats, ...], right: Floats
) -> tuple[Floats, Floats]:
    """Solve with the lower triangular factor [[first, 0], [coupling, second]]."""
    first, coupling, second = factor
    top = blas.dtrsv(first, right[0], lower=True)
    bottom = _cholesky_solve(second, right[1] - coupling @ top)
    solution = np.array([blas.dtrsv(first, top - bottom @ coupling, lower=True, trans=1), bottom])
    majorants = solution[:, :-1] @ balls.features.T + solution[:, -1:]
    return solution, blocks.diagonal * majorants + blocks.off_diagonal * majorants[::-1]


def _cholesky_solve(factor: Floats, right: Floats) -> Floats:
    quotient: Floats = blas.dtrsv(factor, blas.dtrsv(factor, right, lower=True), lower=True, trans=1)
    return quotient


def _cholesky(block: Floats) -> Floats:
    factor: Floats
    factor, failed = lapack.dpotrf(block, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise FloatingPointError("the KKT system is singular to working precision")
    return factor


def _moments(balls: Balls, masses: Floats) -> Floats:
    """The lower triangle of Gᵀ·diag(masses)·G, where G is the features and a column of ones."""
    scaled = np.column_stack([balls.features, np.ones(len(masses))])
    scaled *= np.sqrt(masses)[:, None]
    moments: Floats = blas.dsyrk(1.0, scaled.T, lower=True)
    return moments
