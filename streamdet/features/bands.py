"""Bands: each channel's energy in bands about half an octave wide. It sees new tones and resonances."""

import functools
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import total
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import Value, Values, as_table, each, indices, inner, whole
from streamdet.features.base import SPECTRAL, Feature, per_channel, quarter

_SPARE = 4  # values after each line of the work space: one for the last bin, and the rest to keep it aligned


@jitable
def transform_size(span: int) -> int:
    """The power of two to which a frame is padded."""
    size = 4
    while size < span:
        size *= 2
    return size


@functools.cache
def _edges(span: int) -> Floats:
    """The first bin of each band, and the one after the last. The mean, in bin 0, is left out."""
    bins = transform_size(span) // 2
    edges: Floats = np.unique(np.geomspace(1, bins + 1, 2 * bins.bit_length() - 1).round())
    return edges


@functools.lru_cache(8)
def _table(span: int) -> Floats:
    """The samples in the transform's order, their taper, the cosines and sines of `_power` and of each stage,
    the edges, and the number of bands."""
    size, edges = transform_size(span), _edges(span)
    # `_power` doubles each amplitude.
    taper = np.sin(np.pi * (np.arange(span) + 0.5) / span) / np.sqrt(span * size) / 2
    bins = size // 2
    angles, strides = 2 * np.pi / size * np.arange(bins + 1), 2 ** np.arange(bins.bit_length() - 1)
    turns = np.array([np.cos(angles), np.sin(angles)])
    order = np.arange(size).reshape([2] * (len(strides) + 1)).T.ravel()  # each number with its bits reversed
    stages = [turns[:, 2 * (order[:bins:2] // 2 & -stride)] for stride in strides]
    samples = np.minimum(order, span - 1), np.pad(taper, (0, size - span))[order]
    parts: Any = *samples, turns[:, 1:], *stages, edges, [len(edges) - 1]
    return np.concatenate(parts, axis=None)


@inlined
def _butterflies(
    source: Values, turns: Floats, low_x: Values, low_y: Values, high_x: Values, high_y: Values
) -> None:
    """One stage of Pease's radix-2 transform. All stages read and write alike, which suits vectors.

    It writes the real and imaginary parts of the lower and the upper half. The compiler vectorises that only
    if the four are separate arguments.
    """
    real, imaginary, cosines, sines = source[0], source[1], turns, turns[len(low_x) :]
    one = cosines[0]  # Multiplying by it keeps the compiler from x86's slow additions of neighbouring lanes.
    for j in indices(len(low_x)):
        a, b, c, d = real[2 * j], real[2 * j + 1] * one, imaginary[2 * j], imaginary[2 * j + 1] * one
        x, y, cosine, sine = a - b, c - d, inner(cosines, j), inner(sines, j)
        low_x[j], low_y[j] = a + b, c + d
        high_x[j], high_y[j] = x * cosine + y * sine, y * cosine - x * sine


@inlined
def _power(real: Values, imaginary: Values, bins: int, turns: Floats, out: Values) -> None:
    """Four times the power in each bin from 1 on. It pulls apart the even and the odd samples' transforms."""
    for k in indices(bins):
        at, mirror, cosine, sine = k + 1, np.uintp(bins - 1 - k), inner(turns, k), inner(turns, bins + k)
        odd_real, odd_imaginary = imaginary[at] + imaginary[mirror], real[mirror] - real[at]
        x = real[at] + real[mirror] + (odd_real * cosine + odd_imaginary * sine)
        y = imaginary[at] - imaginary[mirror] + (odd_imaginary * cosine - odd_real * sine)
        out[k] = x * x + y * y


@jitable
def band_energies(line: Values, level: Value, table: Floats, work: Values, out: Values) -> None:
    """Of one channel, whose mean is `level`. Its samples are transformed as half as many complex ones."""
    bins, count = transform_size(len(line)) // 2, int(table[-1])
    turns, edges = table[4 * bins : -count - 2], table[-count - 2 :]
    samples, lines = as_table(table, (2, 2, bins)), as_table(work, (2, 2, bins + _SPARE))
    source, target, half = lines[0], lines[1], bins // 2
    for part in range(2):
        places, taper, tapered = samples[0, part], samples[1, part], source[part]
        for j in each(bins):
            tapered[j] = (line[whole(places, j)] - level) * inner(taper, j)
    for at in range(2 * bins, len(turns), bins):
        _butterflies(source, turns[at:], target[0][:half], target[1], target[0][half:], target[1][half:])
        source, target = target, source
    source[0, bins], source[1, bins], power = source[0, 0], source[1, 0], target[0]
    _power(source[0], source[1], bins, turns, power)
    for band in range(count):
        out[band] = total(power[int(edges[band]) - 1 : int(edges[band + 1]) - 1])


@jitable
def bands(frame: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
    for c in range(len(frame)):
        band_energies(frame[c], means[c], table, work, out[c * int(table[-1]) :])


BANDS = Feature(
    name="bands",
    meaning="its spectrum",
    describe=bands,
    span=quarter,
    columns=lambda channels, span: per_channel(channels, len(_edges(span)) - 1),
    table=_table,
    work=lambda channels, span: 2 * transform_size(span) + 4 * _SPARE,
    automatic_from=SPECTRAL,
    energies=True,
)
