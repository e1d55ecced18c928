"""Measuring the smallest changes that a model catches, by making them in held-out windows."""

import bisect
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats, Integers
from streamdet.detection.detector import Detector, Program
from streamdet.engine.spec import Regime, Spec, first_columns
from streamdet.features import feature_named
from streamdet.features.cycle import DURATION
from streamdet.fitting import constants
from streamdet.fitting.balls import Balls
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import samples_of
from streamdet.model.memory import spread_evenly
from streamdet.signals.plant_clock import with_times
from streamdet.signals.units import significant

# The sizes that are tried, about a fifth apart: gains over 1, and shifts in ranges of the channel.
GAINS = np.geomspace(0.02, 100, 47)
SHIFTS = np.geomspace(0.002, 2 * constants.WIDEST, 47)


def needed(windows: int) -> int:
    """How many of so many windows must be missed, for a change not to count as caught."""
    return 1 + int((1 - constants.CAUGHT) * windows + 1e-9)


def ranges_of(extremes: Floats) -> Floats:
    """The unit of each channel's shifts. A constant one has its size instead."""
    low, high = extremes
    return np.asarray(np.where(high > low, high - low, np.maximum(1, abs(high))))


def reported(spec: Spec, gain: int, shifts: dict[int, int], ranges: Floats) -> dict[str, Any]:
    """From places in `GAINS` and `SHIFTS`, which are past the end for none. The least watched comes first."""
    rises = {
        spec.channels[c]: significant(SHIFTS[step] * ranges[c], 2) if step < len(SHIFTS) else None
        for c, step in sorted(shifts.items(), key=lambda each: -each[1])
    }
    if spec.response and spec.response.driven and not spec.response.vibrating:
        return {"level": rises}  # How much such channels swing is up to their inputs.
    return {"amplitude": round(1 + float(GAINS[gain]), 2) if gain < len(GAINS) else None, "level": rises}


def _smallest(detector: Detector, windows: Floats, changes: Floats, sizes: Floats) -> int:
    """The place of the least of `sizes` at which enough windows are caught, with `changes` times that."""
    # Only the few windows that need the largest changes decide, so most take one trial and no search.
    hardest = [0] * needed(len(windows))
    for window, change in zip(windows, np.broadcast_to(changes, windows.shape), strict=True):

        def is_caught(size: float, window: Floats = window, change: Floats = change) -> bool:
            detector.gap()
            return detector.push(window + size * change)[0].decision != "H0"

        if (least := min(hardest)) < len(sizes) and not is_caught(sizes[least]):
            hardest[hardest.index(least)] = bisect.bisect(sizes, False, least + 1, key=is_caught)
    return min(hardest)


def least_watched(spec: Spec, regime: Regime, ranges: Floats) -> Integers:
    """The channels whose level has the widest tolerance, in their ranges. Those with no level come first."""
    widths, firsts = np.full(len(ranges), np.inf), first_columns(spec.frames)
    for view in regime.views:
        frames, feature = spec.frames[view.frames], feature_named(spec.frames[view.frames].feature)
        for at in range(view.start, view.stop) if feature.levels and not feature.learn else ():
            scale = regime.scales[:, firsts[view.frames] + at].mean()
            widths[frames.channels[at]] = 1 / (view.weight * frames.gain[at] * scale)
    order = np.argsort(-widths / (1 if spec.response else ranges), kind="stable")
    is_length = (order == len(ranges) - 1) & (spec.frames[-1].feature == DURATION.name)
    is_input = np.isin(order, spec.response.inputs if spec.response else ())
    return np.asarray(order[~(is_length | is_input)][: constants.PROBED_CHANNELS])


def sensitivity(spec: Spec, place: int, data: Recordings, balls: Balls) -> dict[str, Any]:
    """For one regime, the least gain of all channels, and the least rise of each of the least watched."""
    regime, windows = spec.regimes[place], balls.windows
    probes = spread_evenly(len(windows.starts), min(constants.PROBES, max(1, round(windows.effective / 4))))
    # The probes must be held out, so balls that were largely made from them are dropped.
    is_held_out = balls.members[:, probes].sum(axis=1) < constants.BRIEF * balls.members.sum(axis=1)
    kept = is_held_out if is_held_out.any() else slice(None)
    own = replace(
        regime, centres=regime.centres[kept], scales=regime.scales[kept], spectra=None, longest_stay=0
    )
    # A lasting change would pass the time limit of any passing regime, so those do not count.
    others = [each for each in spec.regimes if each is not regime and not each.longest_stay]
    unchecked = replace(spec, regimes=(own, *others), sensors=None, frozen_after=None, faint=())
    detector = Detector(Program(unchecked, alarms=False))
    data, inputs = data.recorded, spec.response.inputs if spec.response else ()
    if data.times is not None:
        data = replace(data, samples=with_times(data.samples, data.times))
        inputs = (*inputs, len(spec.channels))
    samples = np.ascontiguousarray(samples_of(data, windows.starts[probes], spec.window))
    ranges = ranges_of(data.extremes)
    swings = samples - np.nanmean(samples, axis=int(spec.window > 1), keepdims=True)
    gain = _smallest(detector, samples, swings * ~np.isin(np.arange(len(ranges)), inputs), GAINS)
    shifts = {
        channel: _smallest(detector, samples, ranges * (np.arange(len(ranges)) == channel), SHIFTS)
        for channel in least_watched(spec, regime, ranges[: len(spec.channels)])
    }
    return reported(spec, gain, shifts, ranges)
