"""Bands: each channel's energy in bands about half an octave wide. It sees new tones and resonances."""

import numpy as np

from streamdet.arrays import Floats
from streamdet.features.base import Feature, dot, per_channel, quarter, remove_means
from streamdet.jit import jitable


@jitable
def transform_size(span: int) -> int:
    """The power of two to which a frame is padded."""
    size = 4
    while size < span:
        size *= 2
    return size


def _edges(span: int) -> Floats:
    """The first bin of each band, and the one after the last. The mean, in bin 0, is left out."""
    bins = transform_size(span) // 2
    edges: Floats = np.unique(np.geomspace(1, bins + 1, 2 * bins.bit_length() - 1).round())
    return edges


def _table(span: int) -> Floats:
    size = transform_size(span)
    taper = np.sin(np.pi * (np.arange(span) + 0.5) / span) / np.sqrt(span * size)
    turns = np.concatenate([np.arange(half) / half for half in 2 ** np.arange(size.bit_length() - 1)])
    reversed_bits = np.arange(size).reshape((2,) * (size.bit_length() - 1)).T.ravel()
    return np.concatenate([taper, np.cos(np.pi * turns), -np.sin(np.pi * turns), reversed_bits, _edges(span)])


BANDS = Feature(
    span=quarter,
    columns=lambda channels, span: per_channel(channels, len(_edges(span)) - 1),
    table=_table,
    energies=True,
    resolution=0.02,
)


def fourier(line: Floats, constants: Floats, real: Floats, imaginary: Floats) -> None:
    """The transform of `line`, padded with zeros. `constants` serve the compiled twin."""
    spectrum = np.fft.fft(line, len(real))
    real[:], imaginary[:] = spectrum.real, spectrum.imag


@jitable
def bands(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    channels, span = frame.shape
    size = transform_size(span)
    real, imaginary = work[:size], work[size : 2 * size]
    edges = table[span + 3 * size - 2 :]
    count = len(edges) - 1
    remove_means(frame)
    for c in range(channels):
        line = frame[c]
        for t in range(span):
            line[t] *= table[t]
        fourier(line, table[span:], real, imaginary)
        for band in range(count):
            low, high = int(edges[band]), int(edges[band + 1])
            out[c * count + band] = dot(real[low:high], real[low:high])
            out[c * count + band] += dot(imaginary[low:high], imaginary[low:high])
