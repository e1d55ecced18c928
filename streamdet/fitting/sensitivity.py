"""Measuring the smallest changes that a model catches, by making them in held-out windows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.arrays import Floats
from streamdet.detector import Detector, Program
from streamdet.fitting import constants
from streamdet.fitting.calibration import Calibrated
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import samples_of, spread_evenly
from streamdet.spec import AlarmRule, Spec

# The sizes that are tried, about a fifth apart: gains over 1, and shifts in deviations of the channel.
_GAINS = np.geomspace(0.02, 100, 47)
_SHIFTS = np.geomspace(0.02, 2000, 63)
_NO_ALARMS = AlarmRule(limit=np.inf, sudden=None)  # Working out their findings would take most of the time.


def _smallest(sizes: Floats, caught: Callable[[float], bool]) -> float | None:
    """By bisection. None if not even the largest is caught."""
    missed, found = -1, len(sizes)
    while found - missed > 1:
        middle = (missed + found) // 2
        missed, found = (missed, middle) if caught(sizes[middle]) else (middle, found)
    return float(sizes[found]) if found < len(sizes) else None


def _of_regime(
    detector: Detector, windows: Floats, deviations: Floats, names: tuple[str, ...]
) -> dict[str, Any]:
    def caught(changed: Floats) -> bool:
        spare = int((1 - constants.CAUGHT) * len(changed) + 1e-9)
        for window in changed:
            detector.gap()
            spare -= detector.push(window)[0].decision == "H0"
            if spare < 0:
                return False
        return True

    means = np.nanmean(windows, axis=1 if windows.shape[1] > 1 else 0, keepdims=True)
    gain = _smallest(_GAINS, lambda size: caught(windows + size * (windows - means)))
    levels = {}
    for channel in spread_evenly(len(names), constants.PROBED_CHANNELS):
        unit = deviations[channel] * (np.arange(len(names)) == channel)
        size = _smallest(_SHIFTS, lambda size, unit=unit: caught(windows + size * unit))  # type: ignore[misc]
        levels[names[channel]] = None if size is None else float(f"{size * deviations[channel]:.2g}")
    return {"amplitude": None if gain is None else round(1 + gain, 2), "level": levels}


def sensitivity(spec: Spec, normal: dict[int, tuple[Recordings, Calibrated]]) -> list[dict[str, Any]]:
    """The least gain of all channels and the least rise of each, for the regimes at these places."""
    if not normal:
        return []
    regimes = list(spec.regimes)
    for index, (_, each) in normal.items():
        regimes[index] = replace(
            regimes[index],
            centres=each.without_probes.centres,
            scales=each.without_probes.scales,
            spectra=None,
        )
    quiet = replace(
        spec, regimes=tuple(regimes), sensors=None, frozen_after=None, cusum=None, alarms=_NO_ALARMS
    )
    # A lasting change outstays every passing regime, so those count only for their own windows.
    outstayed = tuple(replace(regime, longest_stay=min(1, regime.longest_stay)) for regime in regimes)
    lasting, passing = Detector(Program(replace(quiet, regimes=outstayed))), None
    found = []
    for index, (data, each) in normal.items():
        detector = lasting
        if regimes[index].longest_stay:
            detector = passing = passing or Detector(Program(quiet))
        windows = samples_of(data, each.windows.starts[each.probes], spec.window)
        deviations = np.sqrt(each.signal.variance)
        # A channel that rests in this regime has no deviation of its own.
        deviations = np.where(deviations > 0, deviations, 0.01 * np.maximum(1, abs(each.signal.level)))
        found.append(_of_regime(detector, windows, deviations, spec.channels))
    return found
