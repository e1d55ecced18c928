"""`finite`: the minimax randomised test φ on a finite alphabet.

A row finds its symbol by two least costs, both with a slope so steep that the nearest symbol wins:
one with no offsets, which is the distance to that symbol, and one whose offsets are φ.
"""

import math

import numpy as np

from streamdet.common.arrays import Floats, Singles
from streamdet.compiling.jit import jitable
from streamdet.errors import FitError, InputError
from streamdet.kernels.definitions import squared_distances
from streamdet.kernels.sums import least_costs
from streamdet.methods.base import Method, Problem, Record, Reference, Trained, with_offsets

MOST_SYMBOLS = 2000
STEEPNESS = 4.0  # the cost of the smallest distance between two symbols; φ spans only 1
_SAME = 1e-3 * STEEPNESS
_PRIME = 2**31 - 1


@jitable
def score_rows(
    view: Record, rows: Singles, normal: Singles, fault: Singles, first: Floats, second: Floats, work: Floats
) -> None:
    """φ of the row's symbol, or infinity for a symbol outside the alphabet."""
    least_costs(view["slope0"], rows, normal, first)
    least_costs(view["slope1"], rows, fault, second)
    for i in range(len(first)):
        first[i] = second[i] - first[i] if first[i] < _SAME else math.inf


@jitable
def statistic(view: Record, rows: int, frames: int, later: float, first: float, second: float) -> float:
    return first / rows


@jitable
def draw(seed: int, end: int) -> float:
    """A uniform number that depends on the seed and the sample count alone, so that a replay repeats it."""
    value = end % _PRIME
    for salt in range(1, 5):
        value = (value + seed % _PRIME + salt * 362_436_069) % _PRIME
        value = (value * value % _PRIME * value % _PRIME) ^ (value >> 11)
    return (value % _PRIME + 0.5) / _PRIME


def _train(problem: Problem) -> Trained:
    if (count := len(np.unique(np.concatenate(problem.points), axis=0))) > MOST_SYMBOLS:
        raise InputError(
            f"`finite` takes at most {MOST_SYMBOLS:,} distinct symbols, not {count:,}: choose another test"
        )
    pair, report = problem.least_favourable(exact=True)
    symbols = pair.support.astype(np.float32).astype(np.float64)
    closest = np.sqrt((squared_distances(symbols, symbols) + np.diag(np.full(len(symbols), np.inf))).min())
    if closest < 1e-6 * abs(symbols).max():
        raise FitError("two symbols are too close to be told apart: round the values, or choose another test")
    plain, with_phi = (
        Reference(points=pair.support, values=offsets, slope=STEEPNESS / closest)
        for offsets in (np.zeros(len(symbols)), pair.phi)
    )
    return (plain, with_phi), report | {"symbols": len(symbols)}


FINITE = Method(
    name="finite",
    title="minimax test on a finite alphabet",
    lay_out=with_offsets,
    score_rows=score_rows,
    statistic=statistic,
    train=_train,
    threshold=0.5,
    symbols=True,
)
