"""The vertical scale of a signal, which a few wild values must not flatten."""

from typing import Self

import msgspec
import numpy as np

from streamdet.common.arrays import Floats

_TAIL = 0.02  # of the distinct values at either end, which may be wild
_FENCE = 5  # A value is wild if it lies this many spans of the others beyond them.


class Scale(msgspec.Struct, frozen=True):
    """
    >>> scale = Scale.of(np.array([1.0, 2, 3, 4, 5, 3e38]))
    >>> scale.least, scale.most, scale.remark
    (1.0, 5.0, ' (3e+38 is off the scale)')
    """

    least: float
    most: float
    wildest: float | None = None

    @classmethod
    def of(cls, *lines: Floats) -> Self:
        """Each distinct value counts once, so a placeholder is wild however long it lasts."""
        every = np.concatenate(lines)
        values = np.unique(every)
        if not len(values := values[np.isfinite(values)]):
            return cls(np.nan, np.nan)
        tail = int(np.ceil(_TAIL * len(values)))
        inner = values[tail:-tail].tolist()
        if len(inner) < 2:
            return cls(float(values[0]), float(values[-1]))
        if np.mean(every == 0) > _TAIL:  # The machine is often off.
            inner = sorted([*inner, 0.0])
        reach = _FENCE * (inner[-1] - inner[0])
        is_tame = (values >= inner[0] - reach) & (values <= inner[-1] + reach)
        least, most = values[is_tame][[0, -1]].tolist()
        return cls(least, most, max(values[~is_tame].tolist(), key=abs, default=None))

    def including(self, *lines: Floats) -> Self:
        values = np.concatenate([[self.least, self.most], *lines])
        return type(self)(float(np.fmin.reduce(values)), float(np.fmax.reduce(values)), self.wildest)

    def heights(self, values: Floats) -> Floats:
        """From 0 to 1, with a margin that only wild values enter."""
        middle, span = self.least / 2 + self.most / 2, (self.most - self.least) * 1.1 or 1.0
        return np.clip(values - middle, -span / 2, span / 2) / span + 0.5

    @property
    def remark(self) -> str:
        return "" if self.wildest is None else f" ({self.wildest:.4g} is off the scale)"
