"""Tones and repeating impacts, from a window's spectrum beside the normal one."""

import functools

import msgspec
import numpy as np

from streamdet.alarms import Finding
from streamdet.arrays import Floats
from streamdet.findings import spectrum

_MOST = 2  # tones, and rates of impacts, per channel
_CHANGED = 1.3  # the factor in amplitude from which a tone is worth naming
_IMPULSIVE = 3.6  # kurtosis; normal noise has 3, and tones that beat have less
_FEWEST_IMPACTS = 4  # in a window
_FIVE_LINES = np.ones(5) / 5


class Lines(msgspec.Struct, frozen=True):
    """One channel's spectrum."""

    power: Floats
    surroundings: Floats
    peaks: list[int]

    def tone(self, line: int) -> float:
        """The amplitude of a tone at this line. A tapered tone covers three."""
        return float((sum(self.power[max(0, line - 1) : line + 2].tolist()) / 1.5) ** 0.5)


def lines_of(powers: Floats) -> list[Lines]:
    """For channels × frequencies."""
    pairs = zip(powers, spectrum.surroundings(powers), strict=True)
    return [Lines(power, around, spectrum.peaks(power, around)) for power, around in pairs]


def vibration(
    names: list[str], window: Floats, normal: list[Lines], rate: float | None
) -> list[list[Finding]]:
    """For each channel of `window`, which is samples × channels, its impacts and then its tones."""
    observed = lines_of(spectrum.mean_powers(window, len(window)))
    analytic = _what_is_new(window, observed, normal)
    squares = analytic.real**2
    seconds, fourths = squares.sum(axis=1).tolist(), (squares * squares).sum(axis=1).tolist()
    found = []
    for place, name in enumerate(names):
        is_impulsive = seconds[place] and fourths[place] * len(window) >= _IMPULSIVE * seconds[place] ** 2
        impacts = _impacts(name, abs(analytic[place]), rate) if is_impulsive else []
        found.append(impacts + _tones(name, observed[place], normal[place], rate))
    return found


def times(ratio: float) -> str:
    """
    >>> times(3.14), times(0.25), times(140)
    ('3.1 times', '25% of', '140 times')
    """
    return (
        f"{ratio:.0%} of" if ratio < 0.995 else f"{ratio:.1f} times" if ratio < 10 else f"{ratio:,.0f} times"
    )


def _at(cycles: float, rate: float | None) -> tuple[float | None, str]:
    if rate is None:
        return None, f"once in {1 / cycles:.3g} samples"
    frequency = float(cycles * rate)
    return frequency, f"at {frequency:,.0f} Hz" if frequency >= 100 else f"at {frequency:.3g} Hz"


def _tones(name: str, observed: Lines, normal: Lines, rate: float | None) -> list[Finding]:
    """The tones that have grown or shrunk most."""
    changes = []
    for side in (observed, normal):
        for peak in side.peaks:
            value, was = observed.tone(peak), normal.tone(peak)
            if value > _CHANGED * was if side is observed else was > _CHANGED * value:
                changes.append((peak, side.power, value, was))
    found = []
    for peak, power, value, was in sorted(changes, key=lambda each: -abs(each[2] - each[3]))[:_MOST]:
        frequency, where = _at(spectrum.refined(power, peak) / (2 * len(power)), rate)
        if any(abs(peak - other) <= 1 for other in normal.peaks):
            sizes = f"{value:.2g} against {was:.2g}"
            text = f"{name}: the tone {where} is {times(value / was)} its normal size ({sizes})"
        else:
            text = f"{name}: there is a new tone {where}, of amplitude {value:.2g}"
        found.append(
            Finding(channel=name, frequency=frequency, text=text, kind="tone", value=value, normal=was)
        )
    return found


@functools.lru_cache(maxsize=16)
def _cycles(window: int) -> tuple[Floats, Floats]:
    """The frequencies of a whole window's transform, and those of its spectrum."""
    return np.asarray(np.fft.fftfreq(window), np.float64), spectrum.frequencies(window)


def _what_is_new(window: Floats, observed: list[Lines], normal: list[Lines]) -> np.ndarray:
    """The analytic signal of each channel, filtered to where its spectrum lies above the normal one."""
    now, now_around, usual, usual_around = np.array(
        [
            (one.power, one.surroundings, other.power, other.surroundings)
            for one, other in zip(observed, normal, strict=True)
        ]
    ).swapaxes(0, 1)
    new = np.maximum(2 - 2 * usual_around / (now_around + 1e-300), 0) * (now > usual)
    cycles, lines = _cycles(len(window))
    weights = [np.interp(cycles, lines, np.correlate(each, _FIVE_LINES, "same"), left=0) for each in new]
    return np.fft.ifft(np.fft.fft(spectrum.centred(window.T)) * weights)


def _impacts(name: str, envelope: Floats, rate: float | None) -> list[Finding]:
    """The rates at which knocks repeat, from the spectrum of their envelope."""
    [lines] = lines_of(spectrum.powers(spectrum.centred(envelope[None]))[:, : len(envelope) // 4])
    power, peaks = lines.power, [peak for peak in lines.peaks if peak + 1 >= _FEWEST_IMPACTS]
    # A harmonic may be stronger than its rate, so the slowest of the strong peaks go first.
    strong = sorted(peak for peak in peaks if power[peak] >= power[peaks[0]] / spectrum.STANDS_OUT)
    rates: list[tuple[float, int]] = []
    for peak in strong:
        place = spectrum.refined(power, peak)
        if all(abs(place - round(place / slower) * slower) > 0.5 + 0.01 * place for slower, _ in rates):
            rates.append((place, peak))
    found = []
    for place, _ in sorted(rates, key=lambda each: -power[each[1]])[:_MOST]:
        frequency, where = _at(place / len(envelope), rate)
        size = float(envelope.max())
        text = f"{name}: impacts repeat {where}, with peaks of {size:.2g}"
        found.append(
            Finding(channel=name, frequency=frequency, text=text, kind="impacts", value=size, normal=0.0)
        )
    return found
