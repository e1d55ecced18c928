"""A window's spectrum, and the peaks in it. Arrays have their frequencies or samples along the last axis."""

import functools
import math

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.findings import FAR_READING, find_peaks
from streamdet.engine.spec import spectrum_length


class Spectra(msgspec.Struct, frozen=True):
    """Amplitudes in the sensor's units, as channels × frequencies."""

    frequencies: Floats  # in Hz, or in cycles per sample where the rate is unknown
    observed: Floats
    normal: Floats


def frequencies(window: int) -> Floats:
    return np.asarray(np.fft.rfftfreq(spectrum_length(window))[1:], np.float64)


def centred(samples: Floats) -> Floats:
    """With a mean of zero, and missing samples as zero."""
    if np.maximum.reduce(abs(samples), None, initial=0) <= FAR_READING:  # and none is NaN
        return np.asarray(samples - np.add.reduce(samples, -1, keepdims=True) / samples.shape[-1])
    present = np.isfinite(samples)
    zeroed = np.where(present, np.clip(samples, -FAR_READING, FAR_READING), 0.0)
    means = zeroed.sum(axis=-1, keepdims=True) / np.maximum(1, present.sum(axis=-1, keepdims=True))
    return np.where(present, zeroed - means, 0.0)


@functools.lru_cache(maxsize=16)
def taper(length: int) -> tuple[Floats, float]:
    """A Hann window, and the factor that makes amplitudes of its transform."""
    weights = np.hanning(length + 1)[:-1]
    return weights, 2 / float(weights.sum())


def powers(centred_pieces: Floats) -> Floats:
    """The squared amplitude of each frequency but zero."""
    weights, factor = taper(centred_pieces.shape[-1])
    return np.asarray(abs(np.fft.rfft(centred_pieces * weights)[..., 1:] * factor) ** 2)


def mean_powers(samples: Floats, window: int) -> Floats:
    """Of samples × channels, as channels × frequencies, averaged over pieces that overlap by half."""
    length = spectrum_length(window)
    if len(samples) < length + length // 2:
        return powers(centred(samples[:length].T))
    pieces = np.lib.stride_tricks.sliding_window_view(samples, length, axis=0)[:: length // 2]
    return np.asarray(powers(centred(pieces)).mean(axis=0))


def amplitudes(samples: Floats, window: int) -> Floats:
    return np.sqrt(mean_powers(samples, window))


class Lines(msgspec.Struct, frozen=True):
    """One channel's spectrum."""

    power: Floats
    around: Floats  # the median power around each line
    peaks: list[int]  # the lines that stand out from it

    def tone(self, line: int) -> float:
        """The amplitude of a tone at this line. A tapered tone covers three."""
        return math.sqrt(sum(self.power.data[max(0, line - 1) : line + 2]) / 1.5)

    def refined(self, peak: int) -> float:
        """The place of a tone between lines, counted from frequency zero."""
        first = max(0, peak - 1)
        near = self.power.data[first : peak + 2]
        return sum([line * value for line, value in enumerate(near, first)]) / sum(near) + 1


def lines_of(power: Floats) -> Lines:
    power = np.ascontiguousarray(power, np.float64)
    around, peaks = np.empty(len(power)), np.empty(len(power), np.int64)
    count = find_peaks.call(power, around, peaks)
    return Lines(power, around, peaks.data[:count].tolist())
