"""Alarms: one raised and one cleared event per episode, however the decisions flicker within it.

Evidence is a sum that never falls below zero. By default an H1 adds one and an H0 takes one away; in CUSUM
mode the statistic itself is added. Passing a limit raises the alarm, and the last zero dates the onset.
"""

import math
from typing import Any, Literal

import msgspec
import numpy as np

from streamdet.decisions import AlarmKind
from streamdet.jit import jitable
from streamdet.spec import Spec

CALM_WINDOWS = 4  # lengths of a window with no evidence that clear an alarm
CHANGE, SENSOR = 1, 2  # bits that say which alarms were raised or cleared
ALARM_FIELDS: list[Any] = [
    ("evidence", np.float64),
    ("onset", np.int64),
    ("change_wait", np.int64),  # calm decisions still needed to clear; 0 when no alarm is open
    ("sensor_wait", np.int64),
]


class Alarm(msgspec.Struct, frozen=True, kw_only=True):
    """A change of alarm state. Positions count the stream's samples, like `Decision.end`."""

    state: Literal["raised", "cleared"]
    kind: AlarmKind
    onset: int  # where the episode is estimated to have begun
    end: int  # the window that caused this event
    raised_at: int  # the window that raised the episode
    channels: tuple[str, ...] = ()  # those that moved or failed, the clearest first
    views: tuple[str, ...] = ()
    label: str | None = None
    reason: str | None = None


def alarm_settings(spec: Spec) -> dict[str, float]:
    """Without CUSUM, H1 must outlast one window, so that a single odd window raises nothing."""
    overlapping = -(-spec.window // spec.hop)
    cusum = spec.cusum
    return {
        "cusum": cusum is not None,
        "calm": CALM_WINDOWS * overlapping,
        "allowance": cusum.allowance if cusum else 0.0,
        "gain": cusum.gain if cusum else 0.0,
        "limit": cusum.limit if cusum else overlapping,
    }


@jitable
def _wait(wait: int, trouble: bool, calm: int) -> int:
    return calm if trouble else max(0, wait - 1)


@jitable
def update_alarms(rule: Any, state: Any, statistic: float, changed: bool, faulty: bool) -> int:
    """Take in one decision, whose statistic is NaN when it is invalid; return the alarms that it flipped.

    `faulty` says that a sensor is at fault, which it may be in an H1 window too.
    """
    invalid = math.isnan(statistic)
    sensor, change = state["sensor_wait"] > 0, state["change_wait"] > 0
    state["sensor_wait"] = _wait(state["sensor_wait"], faulty, rule["calm"])
    if not invalid:
        step = rule["gain"] * (statistic - rule["allowance"]) if rule["cusum"] else 2.0 * changed - 1
        if state["evidence"] == 0 and not change:
            state["onset"] = state["position"] - min(rule["hop"], rule["window"])
        evidence = state["evidence"] + step
        if change:
            trouble = evidence > rule["limit"] / 2 if rule["cusum"] else changed
        else:
            trouble = evidence > rule["limit"]
        state["change_wait"] = _wait(state["change_wait"], trouble, rule["calm"])
        state["evidence"] = min(max(0.0, evidence), rule["limit"])
        if change and not state["change_wait"]:
            state["evidence"] = 0.0
    return int(
        CHANGE * (change != (state["change_wait"] > 0)) + SENSOR * (sensor != (state["sensor_wait"] > 0))
    )
