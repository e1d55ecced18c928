"""Bands: each channel's energy in bands about half an octave wide. It sees new tones and resonances."""

import functools

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import mean, total
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import Values, each, indices, inner, zero
from streamdet.features.base import SPECTRAL, Feature, per_channel, quarter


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
    """The number of edges, the edges, the taper, and cosines and sines for half a turn of the transform."""
    size, edges = transform_size(span), _edges(span)
    # `_power_spectrum` doubles each amplitude.
    taper = np.sin(np.pi * (np.arange(span) + 0.5) / span) / np.sqrt(span * size) / 2
    angles = 2 * np.pi / size * np.arange(size // 2 + 1)
    return np.concatenate([[len(edges)], edges, taper, np.cos(angles), np.sin(angles)])


@inlined
def _butterflies(source: Values, target: Values, stride: int, cosines: Floats, sines: Floats) -> None:
    """One stage of Stockham's radix-2 transform, on complex numbers whose two parts lie side by side."""
    half = len(source) // 2
    for j in indices(half // 2):
        turn = j & -stride
        low_real, low_imaginary = source[2 * j], source[2 * j + 1]
        high_real, high_imaginary = source[2 * j + half], source[2 * j + half + 1]
        real, imaginary = low_real - high_real, low_imaginary - high_imaginary
        cosine, sine, at = inner(cosines, 2 * turn), inner(sines, 2 * turn), 2 * (j + turn)
        target[at], target[at + 1] = low_real + high_real, low_imaginary + high_imaginary
        target[at + 2 * stride] = real * cosine + imaginary * sine
        target[at + 2 * stride + 1] = imaginary * cosine - real * sine


@inlined
def _power_spectrum(line: Values, spare: Values, turns: Floats, out: Values) -> None:
    """Four times the power in each bin from 1 on. `line` and `spare` are overwritten.

    The real samples are transformed as half as many complex ones, and the two halves then pulled apart.
    """
    bins, stride = len(line) // 2, 1
    cosines, sines = turns[: bins + 1], turns[bins + 1 :]
    while stride < bins:
        _butterflies(line, spare, stride, cosines, sines)
        line, spare, stride = spare, line, 2 * stride
    for k in indices(bins):
        at, mirror = 2 * (k + 1 & bins - 1), 2 * (bins - 1 - k)
        odd_real, odd_imaginary = line[at + 1] + line[mirror + 1], line[mirror] - line[at]
        cosine, sine = inner(cosines, k + 1), inner(sines, k + 1)
        real = line[at] + line[mirror] + (odd_real * cosine + odd_imaginary * sine)
        imaginary = line[at + 1] - line[mirror + 1] + (odd_imaginary * cosine - odd_real * sine)
        out[k] = real * real + imaginary * imaginary


@jitable
def band_energies(line: Values, table: Floats, work: Values, out: Values) -> None:
    """Of one channel."""
    span, size, count = len(line), transform_size(len(line)), int(table[0]) - 1
    edges, taper, turns = table[1:], table[count + 2 :], table[count + 2 + span :]
    level, padding = mean(line), work[span:size]
    for t in each(span):
        work[t] = (line[t] - level) * inner(taper, t)
    for t in each(len(padding)):
        padding[t] = zero()
    power = work[2 * size :]
    _power_spectrum(work[:size], work[size : 2 * size], turns, power)
    for band in range(count):
        out[band] = total(power[int(edges[band]) - 1 : int(edges[band + 1]) - 1])


@jitable
def bands(frame: Values, table: Floats, work: Values, out: Values) -> None:
    for c in range(len(frame)):
        band_energies(frame[c], table, work, out[c * (int(table[0]) - 1) :])


BANDS = Feature(
    name="bands",
    meaning="its spectrum",
    describe=bands,
    span=quarter,
    columns=lambda channels, span: per_channel(channels, len(_edges(span)) - 1),
    table=_table,
    work=lambda channels, span: 5 * transform_size(span) // 2,
    automatic_from=SPECTRAL,
    energies=True,
)
