"""Tones and repeating impacts, from a window's spectrum beside the normal one."""

import functools
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.detection.alarms import Finding
from streamdet.detection.findings import spectrum
from streamdet.detection.findings.orders import Turning
from streamdet.detection.findings.spectrum import Lines, lines_of
from streamdet.engine.findings import (
    STANDS_OUT,
    centre_and_taper,
    keep_excess,
    kurtosis,
    write_powers,
)
from streamdet.engine.spec import spectrum_length
from streamdet.signals.units import format_number

_MOST = 2  # tones, and rates of impacts, per channel
_CHANGED = 1.3  # the factor in amplitude from which a tone is worth naming
_IMPULSIVE = 3.6  # kurtosis; normal noise has 3, and tones that beat have less
_FEWEST_IMPACTS = 4  # in a window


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


def vibration(name: str, line: Floats, normal: Lines, speeds: Speeds) -> list[Finding]:
    """The impacts, and then the tones, in one channel's window."""
    line, length = np.ascontiguousarray(line, np.float64), len(line)
    signals, (taper, factor) = np.empty((2, length)), spectrum.taper(length)
    if not centre_and_taper.call(line, taper, signals):
        centre_and_taper.call(spectrum.centred(line), taper, signals)
    if length == spectrum_length(length):
        # A second row adds little to the cost of a short transform.
        transforms, power = (
            np.fft.rfft(signals, out=np.empty((2, length // 2 + 1), complex)),
            np.empty(length // 2),
        )
        excess = transforms[0]
        write_powers.call(transforms[1], factor, power)
    else:
        excess, power = np.fft.rfft(signals[0]), spectrum.mean_powers(line[:, None], length)[0]
    seen, gains = lines_of(power), np.empty(len(power))
    keep_excess.call(seen.power, seen.around, normal.power, normal.around, gains, *_smoothing(length), excess)
    # Leaving the result unscaled spares time, and changes no kurtosis.
    is_impulsive = kurtosis.call(np.fft.irfft(excess, length, norm="forward", out=signals[0])) >= _IMPULSIVE
    return (_impacts(name, excess, length, speeds) if is_impulsive else []) + _tones(
        name, seen, normal, speeds
    )


def times(ratio: float) -> str:
    """
    >>> times(3.14), times(0.25), times(140)
    ('3.1 times', '25% of', '140 times')
    """
    return (
        f"{ratio:.0%} of" if ratio < 0.995 else f"{ratio:.1f} times" if ratio < 10 else f"{ratio:,.0f} times"
    )


def _tones(name: str, observed: Lines, normal: Lines, speeds: Speeds) -> list[Finding]:
    """The tones that have grown or shrunk most."""
    changes = []
    for side in (observed, normal):
        # The lowest line holds what a level or a tone's unfinished turn leaves.
        for peak in filter(None, side.peaks):
            value, was = observed.tone(peak), normal.tone(peak)
            if value > _CHANGED * was if side is observed else was > _CHANGED * value:
                changes.append((abs(value - was), peak, side, value, was))
    found = []
    for _, peak, side, value, was in sorted(changes, key=lambda each: -each[0])[:_MOST]:
        spacing = 1 / (2 * len(side.power))
        fields, where, meaning = speeds.place(side.refined(peak) * spacing, spacing)
        if peak - 1 in normal.peaks or peak in normal.peaks or peak + 1 in normal.peaks:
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


def _impacts(name: str, transform: np.ndarray, length: int, speeds: Speeds) -> list[Finding]:
    """The rates at which knocks repeat, from the spectrum of their envelope."""
    # Without its negative frequencies a signal is analytic, and half as large.
    envelope = np.asarray(2 * abs(np.fft.ifft(transform, length)), np.float64)
    lines = lines_of(spectrum.powers(spectrum.centred(envelope))[: length // 4])
    power, peaks = lines.power, [peak for peak in lines.peaks if peak + 1 >= _FEWEST_IMPACTS]
    # A harmonic may be stronger than its rate, so the slowest of the strong peaks go first.
    least = power[peaks].max(initial=0) / STANDS_OUT
    strong = [peak for peak in peaks if power[peak] >= least]
    rates: list[tuple[float, int]] = []
    for peak in strong:
        place = lines.refined(peak)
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
