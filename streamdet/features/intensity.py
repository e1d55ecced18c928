"""Intensity: the bands of a three-axis sensor's magnitude, which stay the same when the sensor is turned."""

import math

from streamdet.arrays import Floats
from streamdet.features.bands import BANDS, bands
from streamdet.features.base import Feature
from streamdet.jit import jitable


def _columns(channels: int, span: int) -> list[tuple[int, ...]]:
    return [(0, 1, 2)] * len(BANDS.columns(1, span)) if channels == 3 else []


@jitable
def intensity(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    for t in range(frame.shape[1]):
        frame[0, t] = math.sqrt(frame[0, t] ** 2 + frame[1, t] ** 2 + frame[2, t] ** 2)
    bands(frame[:1], table, work, out)


INTENSITY = Feature(
    name="intensity",
    meaning="the spectrum of its magnitude",
    describe=intensity,
    span=BANDS.span,
    columns=_columns,
    table=BANDS.table,
    work=BANDS.work,
    automatic_from=BANDS.automatic_from,
    energies=True,
    vector=True,
    resolution=0.02,
)
