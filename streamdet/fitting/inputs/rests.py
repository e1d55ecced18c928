"""Keeping a load from explaining why the machine runs on a Sunday.

Where the calendar has an input at rest, that input is given values from other times before a tree is grown.
Only the calendar can then say when the machine rests.
"""

from collections.abc import Sequence

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.response import Sheet, calendar_of
from streamdet.fitting import constants
from streamdet.fitting.inputs.trees import CALENDAR_RANGES, grow_tree
from streamdet.signals.zones import DAY

_FIRST_MONDAY = 4 * DAY
_LEEWAY = 3600.0  # seconds by which work may begin early or end late


def _usual_rests(at_rest: np.ndarray, minutes: Floats, weekdays: Floats) -> np.ndarray:
    """Whether nearly all samples are at rest at each one's time of the week, and for a while around it."""
    lines = np.array([at_rest, minutes, weekdays])
    response = grow_tree(lines, (1, 2), (0,), np.r_[1.0, CALENDAR_RANGES]).response
    times = _FIRST_MONDAY + DAY * weekdays + 60 * minutes
    own, *around = (
        Sheet.of(response, np.array([at_rest, *calendar_of(times + shift)])).leaves
        for shift in (0, -_LEEWAY, _LEEWAY)
    )
    rests = np.bincount(own, at_rest) > (1 - 2 * constants.BRIEF) * np.bincount(own)
    return np.asarray(rests[[own, *around]].all(axis=0))


def with_rests_kept(
    lines: Floats, inputs: Sequence[int], sizes: Floats, random: np.random.Generator
) -> Floats:
    """The last two of `lines` are the calendar, and `inputs` are the others that drive."""
    lines = lines.copy()
    for c in inputs:
        at_rest = lines[c] <= lines[c].min() + constants.BRIEF * sizes[c]
        if constants.BRIEF < at_rest.mean() < 1:
            is_usual = _usual_rests(at_rest, *lines[-2:])
            lines[c, is_usual] = random.choice(lines[c], is_usual.sum())
    return lines
