"""Intensity: the bands of a three-axis sensor's magnitude, which stay the same when the sensor is turned."""

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import mean
from streamdet.compiling.jit import jitable
from streamdet.compiling.simd import Values, each, sqrt
from streamdet.features.bands import BANDS, band_energies
from streamdet.features.base import Feature


def _columns(channels: int, span: int) -> list[tuple[int, ...]]:
    return [(0, 1, 2)] * len(BANDS.columns(1, span)) if channels == 3 else []


@jitable
def intensity(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """The end of the work space is free until the transform has begun."""
    x, y, z, lengths = frame[0], frame[1], frame[2], work[len(work) - frame.shape[1] :]
    for t in each(len(lengths)):
        lengths[t] = sqrt(x[t] * x[t] + y[t] * y[t] + z[t] * z[t])
    band_energies(lengths, mean(lengths), table, work, out)


INTENSITY = Feature(
    name="intensity",
    meaning="the spectrum of its magnitude",
    describe=intensity,
    span=BANDS.span,
    columns=_columns,
    table=BANDS.table,
    work=BANDS.work,
    energies=True,
    vector=True,
)
