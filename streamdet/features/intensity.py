"""Intensity: the bands of a three-axis sensor's magnitude, which stay the same when the sensor is turned."""

import math

from streamdet.arrays import Floats
from streamdet.features.bands import BANDS, bands
from streamdet.features.base import Feature
from streamdet.jit import jitable


def _columns(channels: int, span: int) -> list[tuple[int, ...]]:
    return [(0, 1, 2)] * len(BANDS.columns(1, span)) if channels == 3 else []


# Its kernel is narrow, so that it also sees a window that lies between the manners of a mixed baseline.
INTENSITY = Feature(
    span=BANDS.span,
    columns=_columns,
    table=BANDS.table,
    energies=True,
    vector=True,
    focus=0.25,
    resolution=0.02,
)


@jitable
def intensity(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    for t in range(frame.shape[1]):
        frame[0, t] = math.sqrt(frame[0, t] ** 2 + frame[1, t] ** 2 + frame[2, t] ** 2)
    bands(frame[:1], table, work, out)
