"""Shape: skewness and kurtosis. It sees impacts, clipping and a lopsided stroke."""

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import centre, log
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import Value, Values, added, each, sqrt, zero
from streamdet.features.base import QUIET, Feature, per_channel, quarter


@inlined
def _moments(line: Values) -> tuple[Value, Value]:
    """The skewness and the kurtosis, about zero."""
    second = third = fourth = zero(line)
    for t in each(len(line)):
        square = line[t] * line[t]
        second, third, fourth = (
            added(second, square),
            added(third, square * line[t]),
            added(fourth, square * square),
        )
    variance = second / len(line) + QUIET
    unit = 1 / (variance * variance * len(line))
    return third * unit * sqrt(variance), fourth * unit


@jitable
def shape(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    """For each channel: its skewness, the log of its kurtosis, and the skewness of its steps."""
    span = frame.shape[1]
    line, later, steps = work[:span], work[1:span], work[span : 2 * span - 1]
    for c in range(len(frame)):
        centre(frame[c], means[c], line)
        for t in each(len(steps)):
            steps[t] = later[t] - line[t]
        skewness, kurtosis = _moments(line)
        out[3 * c], out[3 * c + 1], out[3 * c + 2] = skewness, log(kurtosis + 1), _moments(steps)[0]


SHAPE = Feature(
    name="shape",
    meaning="the shape of its waveform",
    describe=shape,
    span=quarter,
    columns=lambda channels, span: per_channel(channels, 3),
    work=lambda channels, span: 2 * span,
    correlations=True,
)
