"""Tones and repeating impacts, from a window's spectrum beside the normal one."""

import msgspec
import numpy as np

from streamdet.alarms import Finding
from streamdet.arrays import Floats
from streamdet.spec import spectrum_length

FAR_READING = 1e60  # Larger values are cut down to this, whose fourth power is still a number.
_MOST = 2  # tones, and rates of impacts, per channel
_CHANGED = 1.3  # the factor in amplitude from which a tone is worth naming
_STANDS_OUT = 4.0  # times the amplitude around it; noise does that in one line out of 65,000
_IMPULSIVE = 3.6  # kurtosis; normal noise has 3, and tones that beat have less
_FEWEST_IMPACTS = 4  # in a window


class Spectra(msgspec.Struct, frozen=True):
    """Amplitudes in the sensor's units, as channels × frequencies."""

    frequencies: Floats  # in Hz, or in cycles per sample where the rate is unknown
    observed: Floats
    normal: Floats


def frequencies(window: int) -> Floats:
    return np.asarray(np.fft.rfftfreq(spectrum_length(window))[1:], np.float64)


def _centred(samples: Floats) -> Floats:
    """Along the last axis, with missing samples as zero."""
    present = np.isfinite(samples)
    zeroed = np.where(present, np.clip(samples, -FAR_READING, FAR_READING), 0.0)
    return np.where(
        present,
        zeroed - zeroed.sum(axis=-1, keepdims=True) / np.maximum(1, present.sum(axis=-1, keepdims=True)),
        0.0,
    )


def powers(pieces: Floats) -> Floats:
    """The squared amplitude of each frequency but zero, along the last axis."""
    taper = np.hanning(pieces.shape[-1] + 1)[:-1]
    return np.asarray(abs(np.fft.rfft(_centred(pieces) * taper)[..., 1:] * (2 / taper.sum())) ** 2)


def amplitudes(samples: Floats, window: int) -> Floats:
    """Channels × frequencies, averaged over pieces that overlap by half."""
    length = spectrum_length(window)
    pieces = np.lib.stride_tricks.sliding_window_view(samples, length, axis=0)[:: length // 2]
    return np.asarray(np.sqrt(powers(pieces).mean(axis=0)))


def times(ratio: float) -> str:
    """
    >>> times(3.14), times(0.25), times(140)
    ('3.1 times', '25% of', '140 times')
    """
    return (
        f"{ratio:.0%} of" if ratio < 0.995 else f"{ratio:.1f} times" if ratio < 10 else f"{ratio:,.0f} times"
    )


def _peaks(power: Floats, surroundings: Floats) -> list[int]:
    """The lines that stand out and top their neighbours, the strongest first."""
    padded = np.pad(power, 1)
    peaks = np.flatnonzero(
        (power > padded[:-2]) & (power >= padded[2:]) & (power > _STANDS_OUT**2 * surroundings)
    )
    return [int(peak) for peak in peaks[np.argsort(-power[peaks])]]


def _refined(power: Floats, peak: int) -> float:
    """The place of a tone between lines, counted from frequency zero."""
    lines = np.arange(max(0, peak - 1), min(len(power), peak + 2))
    return float(lines @ power[lines] / power[lines].sum()) + 1


def _surroundings(power: Floats) -> Floats:
    """The median power in the eighth of the spectrum, or the sixteen lines, around each."""
    reach = max(8, len(power) // 16)
    middles = np.arange(0, len(power), reach)
    medians = [np.median(power[max(0, middle - reach) : middle + reach + 1]) for middle in middles]
    return np.asarray(np.interp(np.arange(len(power)), middles, medians))


def _at(cycles: float, rate: float | None) -> tuple[float | None, str]:
    if rate is None:
        return None, f"once in {1 / cycles:.3g} samples"
    frequency = float(cycles * rate)
    return frequency, f"at {frequency:,.0f} Hz" if frequency >= 100 else f"at {frequency:.3g} Hz"


def tones(name: str, spectra: Spectra, channel: int, rate: float | None) -> list[Finding]:
    """The tones that have grown or shrunk most. A tapered tone covers three lines."""
    observed, normal = spectra.observed[channel] ** 2, spectra.normal[channel] ** 2
    now, usual = (np.sqrt(np.convolve(power, np.ones(3) / 1.5, "same")) for power in (observed, normal))
    known = _peaks(normal, _surroundings(normal))
    grown = [
        (peak, observed)
        for peak in _peaks(observed, _surroundings(observed))
        if now[peak] > _CHANGED * usual[peak]
    ]
    shrunk = [(peak, normal) for peak in known if usual[peak] > _CHANGED * now[peak]]
    changes = sorted(grown + shrunk, key=lambda each: -abs(now[each[0]] - usual[each[0]]))
    found = []
    for peak, power in changes[:_MOST]:
        frequency, where = _at(_refined(power, peak) * spectra.frequencies[0] / (rate or 1), rate)
        value, was = float(now[peak]), float(usual[peak])
        if any(abs(peak - other) <= 1 for other in known):
            sizes = f"{value:.2g} against {was:.2g}"
            text = f"{name}: the tone {where} is {times(value / was)} its normal size ({sizes})"
        else:
            text = f"{name}: there is a new tone {where}, of amplitude {value:.2g}"
        found.append(
            Finding(channel=name, frequency=frequency, text=text, kind="tone", value=value, normal=was)
        )
    return found


def impacts(name: str, line: Floats, spectra: Spectra, channel: int, rate: float | None) -> list[Finding]:
    """The rates at which knocks repeat, from the spectrum of the envelope of what is new in the signal."""
    observed, normal = spectra.observed[channel] ** 2, spectra.normal[channel] ** 2
    new = np.clip(1 - _surroundings(normal) / (_surroundings(observed) + 1e-300), 0, 1) * (observed > normal)
    cycles = np.fft.fftfreq(len(line))
    weights = np.interp(
        cycles, spectra.frequencies / (rate or 1), np.convolve(new, np.ones(5) / 5, "same"), left=0
    )
    analytic = np.fft.ifft(2 * weights * np.fft.fft(_centred(line)))
    variance = float((analytic.real**2).mean())
    if not variance or (analytic.real**4).mean() < _IMPULSIVE * variance**2:
        return []
    power = powers(np.abs(analytic))[: len(line) // 4]
    peaks = [peak for peak in _peaks(power, _surroundings(power)) if peak + 1 >= _FEWEST_IMPACTS]
    # A harmonic may be stronger than its rate, so the slowest of the strong peaks go first.
    strong = sorted(peak for peak in peaks if power[peak] >= power[peaks[0]] / _STANDS_OUT)
    rates: list[tuple[float, int]] = []
    for peak in strong:
        place = _refined(power, peak)
        if all(abs(place - round(place / slower) * slower) > 0.5 + 0.01 * place for slower, _ in rates):
            rates.append((place, peak))
    found = []
    for place, _ in sorted(rates, key=lambda each: -power[each[1]])[:_MOST]:
        frequency, where = _at(place / len(line), rate)
        size = float(abs(analytic).max())
        text = f"{name}: impacts repeat {where}, with peaks of {size:.2g}"
        found.append(
            Finding(channel=name, frequency=frequency, text=text, kind="impacts", value=size, normal=0.0)
        )
    return found
