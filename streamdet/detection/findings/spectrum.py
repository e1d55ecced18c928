"""A window's spectrum, and the peaks in it. Arrays have their frequencies or samples along the last axis."""

import functools

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.spec import spectrum_length

FAR_READING = 1e60  # Larger values are cut down to this, whose fourth power is still a number.
STANDS_OUT = 4.0  # times the amplitude around it; noise does that in one line out of 65,000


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


def peaks(power: Floats, around: Floats) -> list[list[int]]:
    """For each spectrum, the lines that stand out from those `around` and top their neighbours.

    The strongest come first.
    """
    found: list[list[int]] = [[] for _ in range(len(power))]
    rows, lines = (power > STANDS_OUT**2 * around).nonzero()
    for row, line in zip(rows.tolist(), lines.tolist(), strict=True):
        own = power[row]
        if (line == 0 or own[line] > own[line - 1]) and (line == len(own) - 1 or own[line] >= own[line + 1]):
            found[row].append(line)
    for row, some in enumerate(found):
        if len(some) > 1:
            some.sort(key=power[row].item, reverse=True)
    return found


def refined(power: Floats, peak: int) -> float:
    """The place of a tone between lines, counted from frequency zero."""
    first = max(0, peak - 1)
    near: list[float] = power[first : peak + 2].tolist()
    return sum(line * value for line, value in enumerate(near, first)) / sum(near) + 1


@functools.lru_cache(maxsize=16)
def _stretches(lines: int) -> tuple[Integers, Floats, Integers, Floats]:
    """For `surroundings`: the lines of each stretch, and what to add so that those past its end sort last.

    Then the places of the two middle values of each, and the weights that interpolate between their means.
    """
    reach = max(8, lines // 16)
    middles = np.arange(0, lines, reach)
    members = middles[:, None] + np.arange(-reach, reach + 1)
    inside = (members >= 0) & (members < lines)
    counts, firsts = inside.sum(axis=1), np.arange(len(middles)) * members.shape[1]
    places = np.concatenate([firsts + (counts - 1) // 2, firsts + counts // 2])
    weights = np.array([np.interp(np.arange(lines), middles, unit) for unit in np.eye(len(middles))])
    return members.clip(0, lines - 1), np.where(inside, 0, np.inf), places, np.vstack([weights, weights]) / 2


def surroundings(power: Floats) -> Floats:
    """For spectra × lines, the median power in the eighth of the spectrum, or the 16 lines, around each."""
    members, padding, places, weights = _stretches(power.shape[1])
    stretches = power.take(members, axis=1) + padding
    stretches.sort()
    return np.asarray(stretches.reshape(len(power), -1).take(places, axis=1) @ weights)
