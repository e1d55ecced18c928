"""Shape: skewness and kurtosis. It sees impacts, clipping and a lopsided stroke."""

import math

from streamdet.arrays import Floats
from streamdet.features.base import QUIET, SPECTRAL, Feature, dot, per_channel, quarter, remove_means
from streamdet.jit import inlined, jitable


@inlined
def _moments(line: Floats, squares: Floats) -> tuple[float, float]:
    for t in range(len(line)):
        squares[t] = line[t] * line[t]
    variance = dot(line, line) / len(line) + QUIET
    third, fourth = dot(squares, line) / len(line), dot(squares, squares) / len(line)
    return third / (variance * math.sqrt(variance)), fourth / (variance * variance)


@jitable
def shape(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    """For each channel: its skewness, the log of its kurtosis, and the skewness of its steps."""
    channels, span = frame.shape
    remove_means(frame)
    steps = work[span : 2 * span - 1]
    for c in range(channels):
        line = frame[c]
        skewness, kurtosis = _moments(line, work[:span])
        for t in range(span - 1):
            steps[t] = line[t + 1] - line[t]
        out[3 * c] = skewness
        out[3 * c + 1] = math.log(1 + kurtosis)
        out[3 * c + 2] = _moments(steps, work[: span - 1])[0]


SHAPE = Feature(
    name="shape",
    meaning="the shape of its waveform",
    describe=shape,
    span=quarter,
    columns=lambda channels, span: per_channel(channels, 3),
    work=lambda channels, span: 2 * span,
    automatic_from=SPECTRAL,
    resolution=0.01,
)
