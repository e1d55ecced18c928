"""What to make of messages that came too late for their stream's own windows."""

import math

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.common.decisions import LATE, SEVERITIES
from streamdet.detection.alarms import Alarm
from streamdet.model import Model
from streamdet.signals.plant_clock import with_times
from streamdet.signals.timing import longest_regular_step
from streamdet.streams.intake import Intake
from streamdet.wire.codec import Message, Samples


class LateAlarm(msgspec.Struct, frozen=True):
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
    stretches, tags = _sort_out(intake, messages, bool(model and model.takes_whole_cycles))
    if model is None:
        return []
    found = [late for time, samples in stretches for late in _judge_apart(model, time, samples)]
    changes = [late for late in found if late.alarm.kind == "change"]
    changes.sort(key=lambda late: -SEVERITIES.index(late.alarm.severity))
    notices = [late for late in found if late.alarm.kind == "sensor"]
    return changes[:1] + (notices[:1] or ([_notice(tags, messages[0].time or 0.0)] if tags else []))


def _sort_out(
    intake: Intake, messages: list[Message], are_apart: bool
) -> tuple[list[tuple[float, Samples]], tuple[str, ...]]:
    """The unbroken stretches of samples, each after its time; and the tags of readings for `hold`.

    Such a reading cannot be judged in its place. It stands from now on, if it is the latest of its tag.
    """
    stretches: list[tuple[float, list[Samples]]] = []
    readings, end, tags = intake.readings, -math.inf, 0
    for message in messages:
        assert message.samples is not None
        assert intake.order
        time, period = end if message.time is None else message.time, intake.period(message.rate)
        if intake.misfit(message, message.samples):  # The stream has got another model meanwhile.
            continue
        if readings and readings.is_reading(message):
            used = readings.used(message.channels or ())
            tags |= readings.bits(message.channels)
            if time < readings.tick_end:
                readings.gather(used, message.samples[0].tolist(), time)
                readings.complete(intake.order.recent)
            continue
        follows = message.continues or abs(time - end) <= longest_regular_step(period)
        if are_apart or message.gap or not (stretches and follows):
            stretches.append((time, []))
        columns = intake.column_order(message)
        samples = message.samples[:, columns] if columns else message.samples
        stretches[-1][1].append(
            with_times(samples, intake.times_of(time, len(samples))) if intake.needs_times else samples
        )
        end = time + len(message.samples) * period
    names = readings.names_in(tags) if readings else ()
    return [(time, np.concatenate(parts)) for time, parts in stretches], names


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
