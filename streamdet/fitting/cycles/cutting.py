"""From recordings to their cycles, and those cycles' profiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats, Integers
from streamdet.common.series import runs_of
from streamdet.engine.cycles import Cutter, profile_of
from streamdet.engine.spec import Trigger
from streamdet.errors import FitError
from streamdet.fitting import constants, options
from streamdet.fitting.classes import Recordings, recordings_of
from streamdet.signals.measures import read_trigger
from streamdet.signals.names import counted


def given_trigger(given: Any, names: Sequence[str] | None, width: int) -> Trigger:
    """The option `trigger`, without the lengths that the baseline decides."""
    is_pair = isinstance(given, list | tuple) and len(given) == 2
    channel, level, sign = (given[0], given[1], 1) if is_pair else read_trigger(str(given))
    place = options.channel_place("the trigger", channel, names, width)
    return Trigger(place, options.number("the trigger's level", level), sign)


def with_lengths(trigger: Trigger, data: Recordings) -> Trigger:
    """Noise makes a signal cross a level several times, so brief returns and excursions do not count."""
    line = data.kept()[:, trigger.channel]
    is_active = (line[~np.isnan(line)] - trigger.level) * trigger.sign > 0
    runs = runs_of(is_active)
    if len(runs) < constants.LEAST_WINDOWS:
        return trigger
    # The length of the excursion that holds the middle sample. Neither noise nor one long stay decides it.
    lengths = np.sort(np.diff(runs).ravel())
    lengths = np.minimum(lengths, lengths[-constants.OCCASIONS])
    usual = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    runs = runs[constants.FAR * np.diff(runs).ravel() >= usual]
    idle = np.quantile(runs[1:, 0] - runs[:-1, 1], 0.75)  # Up to half may be a dip between two stages.
    rest = min(2 * constants.BRIEF * usual, idle / constants.FAR)
    return replace(trigger, rest=int(rest), least=int(min(usual, max(2, constants.BRIEF * usual))))


def cycles_in(data: Recordings, trigger: Trigger | None) -> Integers:
    """The start and the stop of each."""
    if trigger is None:
        return data.pieces[data.lengths > 0]
    found = []
    for first, stop in data.pieces.tolist():
        line = np.ascontiguousarray(data.samples[first:stop, trigger.channel, None])
        cut = Cutter(replace(trigger, channel=0)).cycles(line)
        found += [(first + start, first + start + len(cycle)) for cycle, start, _ in cut]
    return np.array(found, np.int64).reshape(-1, 2)


def profiles(data: Recordings, cycles: Integers) -> list[Floats]:
    return [profile_of(data.samples[start:stop]) for start, stop in cycles.tolist()]


def profiled(data: Recordings, cycles: Integers, least: int, trigger: Trigger | None) -> Recordings:
    """With each cycle's profile as a recording."""
    if len(cycles) < least:
        line = data.kept()[:, trigger.channel if trigger else 0]
        remedy = (
            f"the trigger's channel lies between {np.nanmin(line):.4g} and {np.nanmax(line):.4g}, and must "
            f"pass {trigger.level:g} and come back in each"
            if trigger
            else "give each as a recording of its own, number them in a column (--cycle), or give a trigger"
        )
        raise FitError(f"{data.title} has {counted(len(cycles), 'whole cycle')}, and needs {least}: {remedy}")
    return recordings_of(data.name, data.normal, profiles(data, cycles))
