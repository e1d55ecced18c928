"""The four losses of the Wasserstein test."""

import math
from collections.abc import Callable

import msgspec
import numpy as np
from scipy.special import entr

from streamdet.arrays import Floats

_LN2 = math.log(2)


class Loss(msgspec.Struct, frozen=True):
    of: Callable[[Floats], Floats]
    """ℓ(t)."""
    inverse: Callable[[Floats], Floats]
    """The largest useful t with ℓ(t) at most this. The hinge losses gain nothing outside [−1, 1]."""
    overlap: Callable[[Floats, Floats], Floats]
    """h(a, b), the least a·ℓ(t) + b·ℓ(−t)."""
    bounded: bool
    """Whether the best t stays finite where one class has no mass."""

    def opposite(self, level: Floats) -> Floats:
        """The least ℓ(−t) among the t with ℓ(t) ≤ level."""
        return self.of(-self.inverse(level))


LOSSES = {
    "exp": Loss(np.exp, np.log, lambda a, b: 2 * np.sqrt(a * b), bounded=False),
    "logistic": Loss(
        lambda t: np.logaddexp(0, t) / _LN2,
        lambda level: level * _LN2 + np.log(-np.expm1(-level * _LN2)),
        lambda a, b: (entr(a) + entr(b) - entr(a + b)) / _LN2,
        bounded=False,
    ),
    "squared_hinge": Loss(
        lambda t: np.maximum(1 + t, 0) ** 2,
        lambda level: np.clip(np.sqrt(level) - 1, -1, 1),
        lambda a, b: 4 * a * b / np.maximum(a + b, 1e-300),
        bounded=True,
    ),
    "hinge": Loss(
        lambda t: np.maximum(1 + t, 0),
        lambda level: np.clip(level - 1, -1, 1),
        lambda a, b: 2 * np.minimum(a, b),
        bounded=True,
    ),
}
