"""`finite`: the minimax randomised test φ on a finite alphabet.

A row finds its symbol by two least costs, both with a slope so steep that the nearest symbol wins:
one with no offsets, which is the distance to that symbol, and one whose offsets are φ.
"""

import math

from streamdet.jit import jitable

STEEPNESS = 4.0  # the cost of the smallest distance between two symbols; φ spans only 1
_SAME = 1e-3 * STEEPNESS
_PRIME = 2**31 - 1


@jitable
def row_score(distance: float, distance_and_phi: float) -> float:
    """φ of the row's symbol, or infinity for a symbol outside the alphabet."""
    return distance_and_phi - distance if distance < _SAME else math.inf


@jitable
def draw(seed: int, end: int) -> float:
    """A uniform number that depends on the seed and the sample count alone, so that a replay repeats it."""
    value = end % _PRIME
    for salt in range(1, 5):
        value = (value + seed % _PRIME + salt * 362_436_069) % _PRIME
        value = (value * value % _PRIME * value % _PRIME) ^ (value >> 11)
    return (value % _PRIME + 0.5) / _PRIME
