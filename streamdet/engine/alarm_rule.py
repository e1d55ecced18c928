"""When alarms are raised: one per episode, however it flickers, and again when it worsens or changes.

Evidence is a sum that never falls below zero. An H1 adds how far it is past the threshold, and an H0 takes a
little away; in CUSUM mode the statistic itself is added. Passing a limit raises the alarm, and the last zero
dates the onset.
"""

import math
from typing import Any

import numpy as np

from streamdet.compiling.jit import jitable
from streamdet.engine.spec import Cusum

CALM_WINDOWS = 4  # lengths of a window with no evidence that clear an alarm
HARMLESS = 1.5  # the health that a change of pattern alone approaches
WARNING, DANGER = 1.7, 3.0  # the health from which a change is so called
CLEARLY_WORSE = 1.15  # the factor by which health must pass the next of those, to raise an alarm again
_MARGINAL = 1.5  # an alarm that is raised by windows less far past the threshold is taken to hover there
_EVIDENCE = 2.9  # must be passed, per window: that takes two clear H1 windows, or three marginal ones
_HEAVIEST = 2.0  # an H1 adds its ratio to the threshold, up to this
_RELIEF = 0.4  # an H0 takes this away, so that a fault in every third window still adds up
_SUDDEN = 5.0  # the health at which one window is enough
_MOST_DOUBLINGS = 3  # of the calm that an alarm needs to clear, and of the evidence for a further change
# Bits for which alarms were raised or cleared, and for an open change alarm that is worse or has a new part.
CHANGE, SENSOR, WORSE, NEW = 1, 2, 4, 8
# Why a window could not be judged in full.
SOUND, BAD_DATA, UNFAMILIAR_INPUTS = range(3)
ALARM_FIELDS: list[Any] = [
    ("evidence", np.float64),
    ("onset", np.int64),
    ("change_wait", np.int64),  # calm decisions still needed to clear; 0 when no alarm is open
    ("sensor_wait", np.int64),
    ("sensor_cause", np.int64),  # of the open sensor alarm: `BAD_DATA` or `UNFAMILIAR_INPUTS`
    ("relapses", np.int64),  # each doubles the calm that the open change alarm needs
    ("severity", np.int64),  # of the open change alarm: a place in `SEVERITIES`
    ("worse_for", np.int64),  # decisions in a row that were clearly worse than that
    ("novelty", np.float64),  # the evidence for a change that the open alarm has not told
    ("retold", np.int64),  # how often that has passed its limit, which doubles each time
]


def alarm_settings(window: int, hop: int, cusum: Cusum | None, of_cycles: bool = False) -> dict[str, float]:
    """Windows that overlap count as parts of one. One clearly bad cycle is enough, as it is a bad part."""
    overlap = -(-window // hop)
    return {
        "overlap": overlap,
        "calm": CALM_WINDOWS * overlap,
        "cusum": cusum is not None,
        "allowance": cusum.allowance if cusum else 0.0,
        "gain": cusum.gain if cusum else 0.0,
        "limit": cusum.limit if cusum else _MARGINAL if of_cycles else _EVIDENCE * overlap,
    }


@jitable
def _severity(health: float) -> int:
    return int(health >= WARNING) + int(health >= DANGER)


@jitable
def _follow_open_alarm(rule: Any, state: Any, trouble: bool, health: float) -> bool:
    """Count down to clearing. Returns whether the alarm has got worse."""
    calm_for = (rule["calm"] << state["relapses"]) - state["change_wait"]
    if trouble and calm_for >= rule["overlap"]:
        state["relapses"] = min(state["relapses"] + 1, _MOST_DOUBLINGS)
    state["change_wait"] = rule["calm"] << state["relapses"] if trouble else state["change_wait"] - 1
    worse = _severity(health / CLEARLY_WORSE) > state["severity"]
    state["worse_for"] = state["worse_for"] + 1 if worse else 0
    if not worse or (state["worse_for"] <= rule["overlap"] and health < _SUDDEN):
        return False
    state["severity"], state["worse_for"] = _severity(health), 0
    return True


@jitable
def _evidence(ratio: float, changed: bool) -> float:
    return min(max(1.0, ratio), _HEAVIEST) if changed else -_RELIEF


@jitable
def _has_new_part(rule: Any, state: Any, untold: float) -> bool:
    """A further change needs the evidence of a first one. One that spreads on and on needs ever more."""
    state["novelty"] = max(0.0, state["novelty"] + _evidence(untold, untold > 1))
    if state["worse_for"] or state["novelty"] <= _EVIDENCE * (rule["overlap"] << state["retold"]):
        return False
    state["retold"] = min(state["retold"] + 1, _MOST_DOUBLINGS)
    return True


@jitable
def _weigh(
    rule: Any, state: Any, statistic: float, ratio: float, health: float, untold: float, changed: bool
) -> int:
    was_open = state["change_wait"] > 0
    step = rule["gain"] * (statistic - rule["allowance"]) if rule["cusum"] else _evidence(ratio, changed)
    if state["evidence"] == 0 and not was_open:
        state["onset"] = state["position"] - min(rule["hop"], rule["window"]) + state["onset_shift"]
    evidence = state["evidence"] + step
    state["evidence"] = min(max(0.0, evidence), rule["limit"])
    if was_open:
        worse = _follow_open_alarm(
            rule, state, evidence > rule["limit"] / 2 if rule["cusum"] else changed, health
        )
        if state["change_wait"]:
            # A window that is calmer than the alarm says has nothing to add to it.
            is_calmer = _severity(health * CLEARLY_WORSE) < state["severity"]
            return WORSE if worse else NEW * _has_new_part(rule, state, 0.0 if is_calmer else untold)
        state["evidence"] = state["novelty"] = 0.0
        state["relapses"] = state["worse_for"] = state["retold"] = 0
        return CHANGE
    if evidence <= rule["limit"] and health < _SUDDEN and ratio < math.inf:
        return 0
    hovering = ratio < _MARGINAL and not rule["cusum"]
    state["relapses"], state["severity"] = 2 * hovering, _severity(health)
    state["change_wait"] = rule["calm"] << state["relapses"]
    return CHANGE


@jitable
def _follow_sensors(rule: Any, state: Any, trouble: int) -> int:
    """Bad data takes the place of a notice about inputs, which otherwise outlasts many days and nights."""
    cause = state["sensor_cause"] if state["sensor_wait"] else SOUND
    if trouble == SOUND or (trouble == UNFAMILIAR_INPUTS and cause == BAD_DATA):
        state["sensor_wait"] = max(0, state["sensor_wait"] - 1)
        return SENSOR if cause and not state["sensor_wait"] else 0
    state["sensor_wait"] = rule["calm"] << (_MOST_DOUBLINGS if trouble == UNFAMILIAR_INPUTS else 0)
    state["sensor_cause"] = trouble
    return SENSOR if trouble != cause else 0


@jitable
def update_alarms(
    rule: Any,
    state: Any,
    statistic: float,
    ratio: float,
    health: float,
    untold: float,
    changed: bool,
    trouble: int,
) -> int:
    """Take in one decision, and return the bits of the alarms that it changed.

    The statistic is NaN for an invalid window. `ratio` is 1 at the threshold, and infinite for a change
    beyond doubt. `untold` is the like ratio for what the open alarm has not told. An H1 window may have
    `trouble` with a sensor or an input too.
    """
    events = _follow_sensors(rule, state, trouble)
    return (
        events
        if math.isnan(statistic)
        else events | _weigh(rule, state, statistic, ratio, health, untold, changed)
    )
