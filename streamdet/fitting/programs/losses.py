"""The four losses of the Wasserstein test."""

import math
from collections.abc import Callable

import msgspec
import numpy as np
from scipy.special import entr

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.methods import wasserstein

_LN2 = math.log(2)


class LossFunctions(msgspec.Struct, frozen=True):
    name: str
    of: Callable[[Floats], Floats]
    """ℓ(t)."""
    overlap: Callable[[Floats, Floats], Floats]
    """h(a, b), the least a·ℓ(t) + b·ℓ(−t)."""
    bounded: bool
    """Whether the best t stays finite where one class has no mass."""

    def inverse(self, levels: Floats) -> Floats:
        """The largest useful t with ℓ(t) ≤ level, by the very function that a detector scores rows with."""
        code = wasserstein.LOSSES.index(self.name)
        return np.array([wasserstein.inverse_loss(code, level) for level in levels.tolist()])

    def opposite(self, levels: Floats) -> Floats:
        """The least ℓ(−t) among the t with ℓ(t) ≤ level."""
        return self.of(-self.inverse(levels))


_ALL = (
    LossFunctions("exp", of=np.exp, overlap=lambda a, b: 2 * np.sqrt(a * b), bounded=False),
    LossFunctions(
        "logistic",
        of=lambda t: np.logaddexp(0, t) / _LN2,
        overlap=lambda a, b: (entr(a) + entr(b) - entr(a + b)) / _LN2,
        bounded=False,
    ),
    LossFunctions(
        "squared_hinge",
        of=lambda t: np.maximum(1 + t, 0) ** 2,
        overlap=lambda a, b: 4 * a * b / np.maximum(a + b, 1e-300),
        bounded=True,
    ),
    LossFunctions(
        "hinge", of=lambda t: np.maximum(1 + t, 0), overlap=lambda a, b: 2 * np.minimum(a, b), bounded=True
    ),
)
LOSSES = {loss.name: loss for loss in _ALL}


def loss_named(name: str) -> LossFunctions:
    if name not in LOSSES:
        raise InputError(f"unknown loss {name!r}: choose one of {', '.join(LOSSES)}")
    return LOSSES[name]
