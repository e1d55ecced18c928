"""The page of one alarm: what was found, the signal behind that, and how it went on."""

from xml.etree.ElementTree import Element

from streamdet.daemon.storage.records import Action
from streamdet.daemon.web.access import Viewer
from streamdet.daemon.web.pages import forms, parts
from streamdet.daemon.web.pages.forecast import forecast_or_caution
from streamdet.daemon.web.pages.stream import trend_sections
from streamdet.report import wording
from streamdet.report.charts.markup import Content, tag
from streamdet.wire.events import AlarmEvent

_LEAST_MARGIN_SECONDS = 60


def worst(events: list[AlarmEvent]) -> AlarmEvent:
    """The last of an alarm's events that raised it."""
    return next((event for event in reversed(events) if event.state == "raised"), events[-1])


def _ended(alarm: AlarmEvent, last: AlarmEvent) -> Element:
    ending: list[Content] = (
        [" to ", parts.moment(last.time), f", when {wording.cause(last)}"] if last.state == "cleared" else []
    )
    return tag(
        "div",
        tag("p", tag("b", f"It reached the severity {alarm.severity}, and is no longer open.")),
        tag("p", "From ", parts.moment(alarm.since or alarm.time), *ending, "."),
        tag("ul", *(tag("li", text) for text in wording.causes(alarm))),
        class_="open plain",
    )


def _now(machine: parts.Machine | None) -> list[Element]:
    if machine is None:
        return [tag("p", "The daemon has forgotten this stream, and no longer watches it.", class_="blind")]
    return [parts.condition(machine), *forecast_or_caution(machine), *parts.silence_note(machine)]


def content(
    events: list[AlarmEvent],
    actions: list[Action],
    machine: parts.Machine | None,
    figures: list[Element],
    viewer: Viewer,
) -> tuple[str, list[Element]]:
    """The page's title and its parts. There is no `machine` once the stream has been forgotten."""
    alarm = worst(events)
    is_open = machine is not None and any(alarm.id == one.id for one in machine.alarms)
    state = (alarm.severity, alarm.severity) if is_open else ("cleared", "plain")
    heading = tag("h1", "Alarm on ", parts.stream_link(alarm.stream))
    badges = parts.badges(machine, *state) if machine else [parts.badge(*state)]
    shown = [
        tag("div", heading, *badges, class_="title"),
        parts.open_alarm(alarm, machine) if machine and is_open else _ended(alarm, events[-1]),
        tag("section", tag("h2", "The stream now"), *_now(machine), id="now"),
        tag("section", tag("h2", "At ", parts.moment(alarm.time)), *figures, id="evidence"),
    ]
    if machine:
        since, until = alarm.since or events[0].time, machine.trend_end if is_open else events[-1].time
        margin = max(_LEAST_MARGIN_SECONDS, until - since)
        start = max(since - margin, machine.trend["start"].min(initial=since))
        shown += trend_sections(machine, events, start, min(machine.trend_end, until + margin))
        shown.append(forms.controls(machine, viewer, alarm))
    return f"Alarm on {alarm.stream}: {state[0]}", [
        *shown,
        tag("h2", "History"),
        parts.journal([*events, *actions]),
    ]
