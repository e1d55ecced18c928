"""Alarms in plain words, the same on every page and terminal, and in every notification."""

from typing import TYPE_CHECKING

from streamdet.common.decisions import LATE, NEW_FINDINGS, UNFAMILIAR
from streamdet.detection.alarms import Alarm

if TYPE_CHECKING:
    from streamdet.wire import AlarmEvent

type AnyAlarm = Alarm | AlarmEvent

_REASONS = {
    "missing": "values are missing",
    "frozen": "the reading is stuck at one value",
    "unknown_symbol": "a value is none of those that the model knows",
    "clipped": "the signal is cut off at the end of the sensor's range",
    "repeating": "the sensor sends the same samples again and again",
    UNFAMILIAR: "an input lies beyond what was recorded, so only a gross fault would show",
    "late": "readings came too late, or wrongly dated, to be judged in their place",
    "replaced": "another alarm took its place",
    "model_changed": "the stream got another model",
    "evicted": "the stream was silent for so long, or taken from the config, that it was forgotten",
}


def explain(reason: str | None) -> str:
    """Why a window is invalid, or why an alarm ended that the signal did not clear."""
    return _REASONS.get(reason or "", reason or "")


def is_about_inputs(alarm: AnyAlarm) -> bool:
    """Whether it is a notice of unfamiliar inputs. One that is replaced keeps only its findings to say so."""
    return alarm.kind == "sensor" and bool(alarm.findings)


def is_teachable(alarm: AnyAlarm) -> bool:
    """No model should learn bad data."""
    return alarm.kind == "change" or is_about_inputs(alarm)


def step(alarm: AnyAlarm) -> str:
    """What this event did to its alarm."""
    name = "notice" if is_about_inputs(alarm) else "sensor alarm" if alarm.kind == "sensor" else "alarm"
    if alarm.reason == NEW_FINDINGS:
        return f"{name} has new findings"
    has_worsened = alarm.state == "raised" and alarm.end != alarm.raised_at
    return f"{name} {'worsened' if has_worsened else alarm.state}"


def causes(alarm: AnyAlarm) -> list[str]:
    """What is wrong, most important first."""
    channels, found = ", ".join(alarm.channels), [finding.text for finding in alarm.findings]
    if is_about_inputs(alarm):
        return [*found, "only a gross fault would show until that is taught"]
    if alarm.kind == "sensor":
        return [f"{channels}: {explain(alarm.reason)}" if channels else explain(alarm.reason)]
    found = found or [f"{channels}: the signal has changed" if channels else "the signal has changed"]
    if alarm.reason == LATE:
        found[0] = f"in data that came late, {found[0]}"
    if alarm.label == "unknown":
        return [*found, "it is like no fault that the model knows"]
    return [f"{found[0]}; it looks like {alarm.label}", *found[1:]] if alarm.label else found


def cause(alarm: AnyAlarm) -> str:
    """Why this event came about."""
    if alarm.state == "raised":
        return causes(alarm)[0]
    if alarm.reason in ("model_changed", "evicted", "replaced"):
        return explain(alarm.reason)
    if is_about_inputs(alarm):
        return "the inputs are familiar again"
    return "the data is sound again" if alarm.kind == "sensor" else "the signal is normal again"


def headline(alarm: AnyAlarm) -> str:
    """What this event did to its alarm, and how bad that is."""
    if step(alarm).startswith(alarm.severity):
        return step(alarm)
    return f"{step(alarm)} ({'was ' if alarm.state == 'cleared' else ''}{alarm.severity})"


def advice(alarm: AnyAlarm) -> str:
    """Why this event came about, and where to look if the fault is the sensor's and not the machine's."""
    is_sensor_fault = alarm.kind == "sensor" and not is_about_inputs(alarm) and alarm.reason != LATE
    if alarm.state == "raised" and is_sensor_fault:
        return f"{cause(alarm)}; check the sensor and its connection"
    return cause(alarm)
