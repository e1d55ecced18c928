"""Measuring the smallest changes that a model catches, by making them in held-out windows."""

import functools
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
_USUAL_PLACE = 16  # among either: where the search begins
_NO_ALARMS = AlarmRule(limit=np.inf, sudden=None)  # Working out their findings would take most of the time.


def _least_caught(is_caught: Callable[[int], bool], missed: int, count: int, guess: int) -> int:
    """The first place after `missed` that is caught, or `count`. The search spreads out from `guess`."""
    found, step = count, 1
    while found - missed > 1:
        place = guess if missed < guess < found else (missed + found) // 2
        missed, found, guess = (
            (missed, place, place - step) if is_caught(place) else (place, found, place + step)
        )
        step *= 2
    return found


def _smallest(detector: Detector, windows: Floats, changes: Floats, sizes: Floats, guess: int) -> int:
    """The place of the least of `sizes` at which enough windows are caught, with `changes` times that."""

    def is_caught(window: Floats, change: Floats, place: int) -> bool:
        detector.gap()
        return detector.push(window + sizes[place] * change)[0].decision != "H0"

    # A window matters only if it needs more than all but the few that may be missed.
    hardest = [0] * (1 + int((1 - constants.CAUGHT) * len(windows) + 1e-9))
    for window, change in zip(windows, np.broadcast_to(changes, windows.shape), strict=True):
        least = min(hardest)
        tried = functools.partial(is_caught, window, change)
        hardest[hardest.index(least)] = _least_caught(tried, least - 1, len(sizes), least or guess)
    return min(hardest)


def _of_regime(
    detector: Detector, windows: Floats, deviations: Floats, names: tuple[str, ...]
) -> dict[str, Any]:
    windows = np.ascontiguousarray(windows)
    means = np.nanmean(windows, axis=1 if windows.shape[1] > 1 else 0, keepdims=True)
    place = _smallest(detector, windows, windows - means, _GAINS, _USUAL_PLACE)
    amplitude, levels = round(1 + float(_GAINS[place]), 2) if place < len(_GAINS) else None, {}
    for channel in spread_evenly(len(names), constants.PROBED_CHANNELS):
        unit = deviations[channel] * (np.arange(len(names)) == channel)
        place = _smallest(detector, windows, unit, _SHIFTS, place)
        size = _SHIFTS[place] * deviations[channel] if place < len(_SHIFTS) else None
        levels[names[channel]] = None if size is None else float(f"{size:.2g}")
    return {"amplitude": amplitude, "level": levels}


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
