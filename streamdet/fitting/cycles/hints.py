"""Noticing that a recording consists of cycles, where `fit` was not told so."""

import shlex
from collections.abc import Sequence

import numpy as np

from streamdet.common.arrays import Integers
from streamdet.engine.spec import Trigger
from streamdet.features.cycle import MEAN, SEGMENTS
from streamdet.fitting import constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.cycles.cutting import cycles_in, profiles, with_lengths
from streamdet.model.memory import spread_evenly
from streamdet.signals.names import split_unit

_PROBED_SAMPLES, _PROBED_CYCLES = 1024, 32
_SEARCHED = 2**21  # the samples at the start in which a trigger is tried
_ALIKE = 0.7  # the correlation with the usual shape, which products of one machine still reach
_LONGEST_SECONDS = 3600  # A longer cycle is a day's or a batch's, and windows serve it well.
_BLIND = "Windows that cut across cycles miss most bad parts"


def _are_alike(data: Recordings, cycles: Integers, rate: float | None) -> bool:
    """Whether there are many, and in some channel most of them have one shape."""
    lengths = cycles[:, 1] - cycles[:, 0]
    if len(cycles) < constants.ENOUGH_WINDOWS:
        return False
    if not SEGMENTS <= np.median(lengths) <= _LONGEST_SECONDS * (rate or np.inf):
        return False
    probed = np.array(profiles(data, cycles[spread_evenly(len(cycles), _PROBED_CYCLES)]))
    curves = np.nan_to_num(probed[:, MEAN::3, :-1])
    curves -= curves.mean(axis=1, keepdims=True)
    curves /= np.linalg.norm(curves, axis=1, keepdims=True) + 1e-300
    # The mean of unit vectors is as long as their mean correlation with it.
    return bool(np.linalg.norm(curves.mean(axis=0), axis=0).max() > _ALIKE)


def _likely_trigger(data: Recordings, rate: float | None) -> Trigger | None:
    """The channel that leaves its rest for longest. Given a travel and a force, that is the travel."""
    pieces = data.pieces[data.pieces[:, 0] < _SEARCHED].clip(max=_SEARCHED)
    data = Recordings(None, True, data.samples, data.edges, pieces)
    places = np.random.default_rng(0).integers(min(len(data.samples), _SEARCHED), size=_PROBED_SAMPLES)
    ordered, tail = np.sort(data.samples[places], axis=0), _PROBED_SAMPLES // 50
    low, high = ordered[tail], ordered[-tail]
    candidates = []
    for sign, rest in ((1, low), (-1, high)):
        # A tone spends a seventh of its time so near one end.
        resting = np.mean((ordered - rest) * sign < constants.BRIEF * (high - low), axis=0)
        for c in np.flatnonzero((resting > 1 / constants.FAR) & (high > low)).tolist():
            step = 2 * constants.BRIEF * (high[c] - low[c])
            level = round(rest[c] + sign * step, 1 - int(np.floor(np.log10(step))))
            candidates.append((resting[c], c, float(level), sign))
    for _, *found in sorted(candidates)[: constants.OCCASIONS]:
        trigger = with_lengths(Trigger(*found), data)  # type: ignore[arg-type]
        if _are_alike(data, cycles_in(data, trigger), rate):
            return trigger
    return None


def cycle_hints(data: Recordings, names: Sequence[str], rate: float | None) -> list[str]:
    """`data` is the baseline of a model of windows."""
    if _are_alike(data, data.pieces, rate):
        return [f"Each stretch looks like a cycle. {_BLIND}: add --window cycle, to judge each whole."]
    if trigger := _likely_trigger(data, rate):
        name = split_unit(names[trigger.channel])[0] or names[trigger.channel]
        option = shlex.quote(f"{name}{'>' if trigger.sign > 0 else '<'}{trigger.level:.12g}")
        return [
            f"The recording looks like cycles with idle time between. {_BLIND}: add --window cycle "
            f"--trigger {option}, to judge each whole."
        ]
    return []
