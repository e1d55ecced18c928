"""The outline of a signal of any length, in a fixed amount of memory, for drawing."""

import numpy as np

from streamdet.common.arrays import Floats

_MOST_BINS = 1200


class BinnedExtremes:
    """The least and the greatest value of each channel in bins of `width` samples, which widen as needed."""

    def __init__(self, channels: int) -> None:
        self.width = 1
        self.low = np.empty((0, channels))
        self.high = np.empty((0, channels))
        self._count = 0

    def add(self, samples: Floats) -> None:
        total = self._count + len(samples)
        while total > _MOST_BINS * self.width:
            pairs = np.arange(0, len(self.low), 2)
            self.low, self.high = np.fmin.reduceat(self.low, pairs), np.fmax.reduceat(self.high, pairs)
            self.width *= 2
        first = self._count // self.width
        edges = np.maximum(np.arange(first * self.width, total, self.width) - self._count, 0)
        samples = np.where(np.isinf(samples), np.nan, samples)
        low, high = np.fmin.reduceat(samples, edges), np.fmax.reduceat(samples, edges)
        if first < len(self.low):
            low[0], high[0] = np.fmin(low[0], self.low[first]), np.fmax(high[0], self.high[first])
        self.low = np.concatenate([self.low[:first], low])
        self.high = np.concatenate([self.high[:first], high])
        self._count = total
