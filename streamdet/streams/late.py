"""What to make of messages that came too late for their stream's own windows."""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamdet.common.decisions import LATE, SEVERITIES
from streamdet.detection.alarms import Alarm
from streamdet.model import Model
from streamdet.signals.plant_clock import with_times
from streamdet.signals.timing import longest_regular_step
from streamdet.streams.intake import Intake
from streamdet.streams.readings import is_reading
from streamdet.wire.codec import Message, Samples


class LateAlarm(NamedTuple):
    alarm: Alarm
    time: float
    statistic: float | None = None
    health: float | None = None
    signal: Samples | None = None
    """For a change, the samples from its onset to the window that raised it."""


def _notice(channels: tuple[str, ...], time: float) -> LateAlarm:
    alarm = Alarm(state="raised", kind="sensor", onset=0, end=0, raised_at=0, channels=channels, reason=LATE)
    return LateAlarm(alarm, time)


def judge_late(model: Model | None, intake: Intake, messages: list[Message]) -> list[LateAlarm]:
    """The worst change in `messages`, which are in order of time, and a notice if some cannot be judged."""
    stretches, tags = _sort_out(intake, messages)
    if model is None:
        return []
    found = [late for time, parts in stretches for late in _judge_apart(model, time, np.concatenate(parts))]
    changes = [late for late in found if late.alarm.kind == "change"]
    changes.sort(key=lambda late: -SEVERITIES.index(late.alarm.severity))
    notices = [late for late in found if late.alarm.kind == "sensor"]
    return changes[:1] + (notices[:1] or ([_notice(tags, messages[0].time or 0.0)] if tags else []))


def _sort_out(
    intake: Intake, messages: list[Message]
) -> tuple[list[tuple[float, list[Samples]]], tuple[str, ...]]:
    """The time and the parts of each unbroken stretch of samples; and the tags of readings for `hold`.

    Such a reading cannot be judged in its place. It stands from now on, if it is the latest of its tag.
    """
    assert intake.order
    stretches: list[tuple[float, list[Samples]]] = []
    readings, end, tags = intake.readings, -math.inf, 0
    for message in messages:
        time, period = end if message.time is None else message.time, intake.period(message.rate)
        if message.samples is None or intake.misfit(message):  # It may have got another model meanwhile.
            continue
        if readings and is_reading(message):
            tags |= readings.bits(message.channels)
            if time < readings.tick_end:
                readings.gather(readings.used(message.channels), message.samples[0].tolist(), time)
                readings.complete(intake.order.recent)
            continue
        follows = message.continues or abs(time - end) <= longest_regular_step(period)
        if intake.whole_cycles or message.gap or not (stretches and follows):
            stretches.append((time, []))
        samples = message.samples[:, intake.column_order(message) or slice(None)]
        times = intake.calendar_times(time, len(samples))
        stretches[-1][1].append(samples if times is None else with_times(samples, times))
        end = time + len(samples) * period
    return stretches, readings.names_in(tags) if readings else ()


def _judge_apart(model: Model, time: float, samples: Samples) -> list[LateAlarm]:
    """On a detector of its own, so that the stream's state and alarms stay as they are."""
    detector = model.detector()
    decisions = detector.push(samples)
    changes = [
        LateAlarm(
            replace(alarm, reason=LATE, raised_at=alarm.end),
            time + ((alarm.end - 1) / model.rate if model.rate else 0),
            decision.statistic,
            decision.health,
            samples[max(0, min(alarm.onset, alarm.end - model.window)) : alarm.end],
        )
        for decision in decisions
        for alarm in decision.alarms
        if (alarm.kind, alarm.state) == ("change", "raised")
    ]
    if changes:
        return changes
    # A fault at the very end has had no time to raise an alarm, and may be in no window yet.
    detector.gap()
    last = decisions if model.takes_whole_cycles else detector.push(samples[-model.window :])
    ending = [decision.decision for decision in last]
    is_judged = ending == ["H0"] and all(decision.decision != "invalid" for decision in decisions)
    return [] if is_judged else [_notice(model.channels, time)]
