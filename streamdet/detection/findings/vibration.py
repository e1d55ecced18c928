"""Tones and repeating impacts, from a window's spectrum beside the normal one."""

import functools
import math
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.detection.alarms import Finding
from streamdet.detection.findings import spectrum
from streamdet.detection.findings.orders import Turning
from streamdet.engine.spec import spectrum_length
from streamdet.signals.units import format_number

_MOST = 2  # tones, and rates of impacts, per channel
_CHANGED = 1.3  # the factor in amplitude from which a tone is worth naming
_IMPULSIVE = 3.6  # kurtosis; normal noise has 3, and tones that beat have less
_FEWEST_IMPACTS = 4  # in a window


class Lines(msgspec.Struct, frozen=True):
    """The spectra of some channels. The arrays are channels × frequencies."""

    power: Floats
    surroundings: Floats
    peaks: list[list[int]]

    def tone(self, channel: int, line: int) -> float:
        """The amplitude of a tone at this line. A tapered tone covers three."""
        return math.sqrt(sum(self.power[channel, max(0, line - 1) : line + 2].tolist()) / 1.5)


class Speeds(msgspec.Struct, frozen=True):
    """What a frequency in cycles a sample is told in, as far as that is known."""

    rate: float | None
    shaft: Turning | None

    def place(self, cycles: float, spacing: float) -> tuple[dict[str, Any], str, str]:
        """The fields of a finding at this frequency, the words for it, and a clause on what it points to."""
        if self.rate is None:
            return {}, f"once in {1 / cycles:.3g} samples", ""
        frequency = float(cycles * self.rate)
        hertz = f"{frequency:,.0f} Hz" if frequency >= 100 else f"{frequency:.3g} Hz"
        if self.shaft is None:
            return {"frequency": frequency}, f"at {hertz}", ""
        order = self.shaft.order(cycles, spacing)
        fields = {"frequency": frequency, "order": order.multiple, "part": order.part}
        where = f"at {order.multiple:.2f} times the shaft's speed ({hertz})"
        return fields, where, order.meaning and f", {order.meaning}"


def lines_of(power: Floats) -> Lines:
    around = spectrum.surroundings(power)
    return Lines(power, around, spectrum.peaks(power, around))


def vibration(names: list[str], window: Floats, normal: Lines, speeds: Speeds) -> list[list[Finding]]:
    """For each channel of `window`, which is channels × samples, its impacts and then its tones."""
    length, centred = window.shape[1], spectrum.centred(window)
    in_one_piece = length == spectrum_length(length)
    observed = lines_of(spectrum.powers(centred) if in_one_piece else spectrum.mean_powers(window.T, length))
    new = np.fft.rfft(centred) * _what_is_new(observed, normal, length)
    squares = np.fft.irfft(new, length) ** 2
    seconds, fourths = np.add.reduce(squares, 1).tolist(), np.add.reduce(squares * squares, 1).tolist()
    found = []
    for place, name in enumerate(names):
        is_impulsive = seconds[place] and fourths[place] * length >= _IMPULSIVE * seconds[place] ** 2
        impacts = _impacts(name, new[place], length, speeds) if is_impulsive else []
        found.append(impacts + _tones(name, place, observed, normal, speeds))
    return found


def times(ratio: float) -> str:
    """
    >>> times(3.14), times(0.25), times(140)
    ('3.1 times', '25% of', '140 times')
    """
    return (
        f"{ratio:.0%} of" if ratio < 0.995 else f"{ratio:.1f} times" if ratio < 10 else f"{ratio:,.0f} times"
    )


def _tones(name: str, channel: int, observed: Lines, normal: Lines, speeds: Speeds) -> list[Finding]:
    """The tones that have grown or shrunk most."""
    changes = []
    for side in (observed, normal):
        # The lowest line holds what a level or a tone's unfinished turn leaves.
        for peak in filter(None, side.peaks[channel]):
            value, was = observed.tone(channel, peak), normal.tone(channel, peak)
            if value > _CHANGED * was if side is observed else was > _CHANGED * value:
                changes.append((peak, side.power[channel], value, was))
    found = []
    for peak, power, value, was in sorted(changes, key=lambda each: -abs(each[2] - each[3]))[:_MOST]:
        spacing = 1 / (2 * len(power))
        fields, where, meaning = speeds.place(spectrum.refined(power, peak) * spacing, spacing)
        if any(abs(peak - other) <= 1 for other in normal.peaks[channel]):
            sizes = f"{format_number(value, 2)} against {format_number(was, 2)}"
            text = f"{name}: the tone {where} is {times(value / was)} its normal size ({sizes})"
        else:
            text = f"{name}: there is a new tone {where}, of amplitude {format_number(value, 2)}"
        text += meaning * (value > was)  # A tone that has shrunk points to no fault.
        found.append(Finding(channel=name, text=text, kind="tone", value=value, normal=was, **fields))
    return found


@functools.lru_cache(maxsize=16)
def _smoothing(window: int) -> tuple[Integers, Floats]:
    """Six lines of the spectrum for each frequency of a whole window's transform, and their weights.

    They interpolate between two means of five lines. Frequency zero and the highest one get nothing.
    """
    lines, cycles = spectrum.frequencies(window), np.fft.rfftfreq(window)
    past, below = np.modf(np.interp(cycles, lines, np.arange(len(lines))))
    members = below.astype(np.int64) + np.arange(-2, 4)[:, None]
    weights = np.array([1 - past, *np.ones((4, len(cycles))), past]) / 5
    counted = (members >= 0) & (members < len(lines)) & (cycles >= lines[0]) & (cycles < 0.5)
    return members.clip(0, len(lines) - 1), weights * counted


def _what_is_new(observed: Lines, normal: Lines, window: int) -> Floats:
    """For each channel, a filter that passes where its spectrum lies above the normal one."""
    share = np.maximum(1 - normal.surroundings / (observed.surroundings + 1e-300), 0)
    members, weights = _smoothing(window)
    passed: Floats = np.add.reduce((share * (observed.power > normal.power)).take(members, 1) * weights, 1)
    return passed


def _impacts(name: str, transform: np.ndarray, length: int, speeds: Speeds) -> list[Finding]:
    """The rates at which knocks repeat, from the spectrum of their envelope."""
    # Without its negative frequencies a signal is analytic, and half as large.
    envelope = np.asarray(2 * abs(np.fft.ifft(transform, length)), np.float64)
    lines = lines_of(spectrum.powers(spectrum.centred(envelope[None]))[:, : length // 4])
    power, peaks = lines.power[0], [peak for peak in lines.peaks[0] if peak + 1 >= _FEWEST_IMPACTS]
    # A harmonic may be stronger than its rate, so the slowest of the strong peaks go first.
    strong = sorted(peak for peak in peaks if power[peak] >= power[peaks[0]] / spectrum.STANDS_OUT)
    rates: list[tuple[float, int]] = []
    for peak in strong:
        place = spectrum.refined(power, peak)
        if all(abs(place - round(place / slower) * slower) > 0.5 + 0.01 * place for slower, _ in rates):
            rates.append((place, peak))
    found, size = [], float(envelope.max())
    height = format_number(size, 2)
    for place, _ in sorted(rates, key=lambda each: -power[each[1]]):
        fields, where, meaning = speeds.place(place / length, 1 / length)
        text = f"{name}: impacts repeat {where}{meaning * bool(fields.get('part'))}, with peaks of {height}"
        found.append(Finding(channel=name, text=text, kind="impacts", value=size, normal=0.0, **fields))
    # A defect that turns with the shaft swells once a turn, which may be the stronger rate and names no part.
    return sorted(found, key=lambda each: each.part is None)[:_MOST]
