"""Playing samples at the pace of a sensor."""

import time
from collections.abc import Iterator

from streamdet.common.arrays import Floats

_STEP_SECONDS = 0.02


class Pacer:
    """Holds samples back until the moment when a sensor would have had them."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._began, self._count = time.monotonic(), 0

    def pieces(self, samples: Floats) -> Iterator[Floats]:
        step = max(1, round(self._per_second * _STEP_SECONDS))
        for start in range(0, len(samples), step):
            piece = samples[start : start + step]
            self._count += len(piece)
            time.sleep(max(0, self._began + self._count / self._per_second - time.monotonic()))
            yield piece
