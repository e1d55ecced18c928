"""Bands: each channel's energy in bands about half an octave wide. It sees new tones and resonances."""

import functools

import numpy as np

from streamdet.arrays import Floats
from streamdet.features.base import SPECTRAL, Feature, mean, per_channel, quarter
from streamdet.jit import jitable

DIRECT_SIZE = 128  # Up to here, a vectorised matrix product is faster than the fast transform.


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
    """The number of edges, the edges, the taper, and what the compiled `power_spectrum` needs."""
    size, edges = transform_size(span), _edges(span)
    taper = np.sin(np.pi * (np.arange(span) + 0.5) / span) / np.sqrt(span * size)
    if size <= DIRECT_SIZE:
        # For each 16 bins and each sample, 16 cosines and 16 sines.
        bins = np.arange(1, max(16, size // 2) + 1).reshape(-1, 1, 16)
        angles = 2 * np.pi / size * bins * np.arange(span)[:, None]
        constants = [np.concatenate([np.cos(angles), np.sin(angles)], axis=2).ravel()]
    else:
        turns = np.pi * np.concatenate(
            [np.arange(half) / half for half in 2 ** np.arange(size.bit_length() - 1)]
        )
        reversed_bits = np.arange(size, dtype=float).reshape((2,) * (size.bit_length() - 1)).T.ravel()
        constants = [np.cos(turns), -np.sin(turns), reversed_bits]
    return np.concatenate([[len(edges)], edges, taper, *constants])


def power_spectrum(line: Floats, size: int, constants: Floats, work: Floats) -> None:
    """work[k − 1] = the power in bin k of `line`, padded with zeros to `size`."""
    work[: size // 2] = abs(np.fft.rfft(line, size)[1:]) ** 2


@jitable
def bands(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    channels, span = frame.shape
    size, count = transform_size(span), int(table[0]) - 1
    edges, taper, constants = table[1:], table[count + 2 :], table[count + 2 + span :]
    for c in range(channels):
        line = frame[c]
        level = mean(line)
        for t in range(span):
            line[t] = (line[t] - level) * taper[t]
        power_spectrum(line, size, constants, work)
        at = 0
        for band in range(count):
            energy, stop = 0.0, int(edges[band + 1]) - 1
            while at < stop:
                energy += work[at]
                at += 1
            out[c * count + band] = energy


BANDS = Feature(
    name="bands",
    meaning="its spectrum",
    describe=bands,
    span=quarter,
    columns=lambda channels, span: per_channel(channels, len(_edges(span)) - 1),
    table=_table,
    work=lambda channels, span: max(16, 2 * transform_size(span)),
    automatic_from=SPECTRAL,
    energies=True,
    resolution=0.02,
)
