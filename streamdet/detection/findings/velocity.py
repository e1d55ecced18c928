"""The velocity of vibration in mm/s, as ISO 20816 measures it, from channels of acceleration."""

import functools
from collections.abc import Sequence

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.alarms import Finding
from streamdet.detection.findings.spectrum import centred, powers, taper
from streamdet.engine.spec import Acceleration, Spec
from streamdet.signals.measures import VELOCITY_BAND
from streamdet.signals.units import format_number

LOWEST, HIGHEST = VELOCITY_BAND
_LEAST_TURNS = 2  # of a tone within the samples; the taper hides part of a slower one


def band(length: int, rate: float) -> tuple[float, float] | None:
    """The part of the standard's band that so many samples show in full, if there is any.

    >>> band(12_000, 12_000), band(100, 800), band(100, 20)
    ((10.0, 1000.0), (16.0, 400.0), None)
    """
    low, high = max(LOWEST, _LEAST_TURNS * rate / length), min(HIGHEST, rate / 2)
    return (low, high) if low < high else None


@functools.lru_cache(maxsize=16)
def _weights(length: int, rate: float) -> Floats:
    """From the squared amplitudes of a running sum's lines to the mean square of the integral in the band."""
    cycles = np.fft.rfftfreq(length)[1:]
    inside = (cycles * rate >= LOWEST) & (cycles * rate <= HIGHEST)
    # A sum exceeds an integral by 1/sinc. A tone's mean square is half its squared amplitude, and the
    # taper spreads that over one and a half lines.
    return np.asarray(inside * (np.sinc(cycles) / rate) ** 2 / 3)


def velocities(samples: Floats, accelerations: Sequence[Acceleration], rate: float) -> Floats:
    """The RMS of each of `accelerations`, from samples × channels. Leading axes are kept.

    It integrates before it tapers. Dividing a spectrum by its frequencies would overrate what the taper
    spreads to the lines below a slow tone.
    """
    lines = centred(samples.swapaxes(-1, -2)[..., [each.channel for each in accelerations], :])
    length = lines.shape[-1]
    # A plain mean holds the rest of each tone's last turn, which the integral would make into a ramp.
    averaging = taper(length)[0][:, None] * (2 / length)
    sums = np.cumsum(lines - lines @ averaging, axis=-1)
    squares = powers(sums - sums @ averaging) @ _weights(length, rate)
    return np.asarray(np.sqrt(squares) * [each.unit for each in accelerations])


def velocity_findings(spec: Spec, window: Floats, rate: float | None, blamed: Sequence[int]) -> list[Finding]:
    """For the accelerations that are `blamed`, the fastest first."""
    chosen = [each for each in spec.accelerations if each.channel in blamed]
    if not (chosen and rate and (seen := band(len(window), rate))):
        return []
    found = []
    for each, value in zip(chosen, velocities(window, chosen, rate).tolist(), strict=True):
        name = spec.channels[each.channel]
        text = (
            f"{name}: the velocity is {format_number(value, 3)} mm/s RMS from {seen[0]:,.0f} to "
            f"{seen[1]:,.0f} Hz, against up to {format_number(each.velocity, 3)} in the baseline"
        )
        found.append(Finding(channel=name, text=text, kind="velocity", value=value, normal=each.velocity))
    return sorted(found, key=lambda finding: -finding.value)
