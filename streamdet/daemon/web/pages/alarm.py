"""The page of one alarm: what was found, the signal behind that, and how it went on."""

import contextlib
from xml.etree.ElementTree import Element

from streamdet.daemon.journal import load_clip_at
from streamdet.daemon.storage.records import Action
from streamdet.daemon.web.pages import forms, parts
from streamdet.daemon.web.pages.stream import trend_sections
from streamdet.daemon.web.pages.visit import Page, Visit, cached_model
from streamdet.errors import StreamdetError
from streamdet.report import wording
from streamdet.report.charts.evidence import evidence
from streamdet.report.charts.markup import tag
from streamdet.wire.events import AlarmEvent

_LEAST_MARGIN_SECONDS = 60


def _ended(alarm: AlarmEvent, last: AlarmEvent) -> Element:
    ending = (" to ", parts.moment(last.time), f", when {wording.cause(last)}") * (last.state == "cleared")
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
    return [parts.condition(machine), *parts.forecast_or_caution(machine), *parts.silence_note(machine)]


def _evidence(visit: Visit, alarm: AlarmEvent) -> list[Element]:
    if not visit.viewer.may_see_signal:
        return [parts.faint("The raw signal is shown only to those who have signed in.")]
    clip = None
    if visit.daemon.folder and (found := visit.daemon.models.in_force(alarm.stream)):
        model = cached_model(found.content)
        with contextlib.suppress(StreamdetError, OSError):
            clip = load_clip_at(visit.daemon.folder, alarm).as_taken_by(model)
    if clip is None or not len(clip.samples):
        return [parts.faint("The signal of this alarm, or its model, is not stored.")]
    # The findings are about the window that caused the event, and the clip may begin long before it.
    stop = min(len(clip.samples), max(model.shortest, alarm.end - clip.start))
    figures = evidence(model, clip.stretches(max(0, stop - 2 * model.longest), stop)[-1], alarm.channels)
    if model.fingerprint != alarm.model:
        figures.append(parts.faint("Normal is that of today's model, which has changed since."))
    return figures


def page(visit: Visit) -> Page:
    events = visit.controls.history_of(visit.query.get("id", ""))
    alarm = next((event for event in reversed(events) if event.state == "raised"), events[-1])
    visit.about = alarm.stream
    machine = next(iter(visit.machines([alarm.stream])), None)  # There is none once it has been evicted.
    actions = [a for a in visit.journal(alarm.stream) if isinstance(a, Action) and a.alarm == alarm.id]
    is_open = machine is not None and any(alarm.id == one.id for one in machine.alarms)
    state = (alarm.severity, alarm.severity) if is_open else ("cleared", "plain")
    heading = tag("h1", "Alarm on ", parts.stream_link(alarm.stream))
    badges = parts.badges(machine, *state) if machine else [parts.badge(*state)]
    shown = [
        tag("div", heading, *badges, class_="title"),
        parts.open_alarm(alarm, machine) if machine and is_open else _ended(alarm, events[-1]),
        tag("section", tag("h2", "The stream now"), *_now(machine), id="now"),
        tag("section", tag("h2", "At ", parts.moment(alarm.time)), *_evidence(visit, alarm), id="evidence"),
    ]
    if machine:
        since, until = alarm.since or events[0].time, machine.trend_end if is_open else events[-1].time
        margin = max(_LEAST_MARGIN_SECONDS, until - since)
        start = max(since - margin, machine.trend["start"].min(initial=since))
        shown += trend_sections(machine, events, start, min(machine.trend_end, until + margin))
        shown.append(forms.controls(machine, visit, alarm))
    history = tag("h2", "History"), parts.journal([*events, *actions])
    return f"Alarm on {alarm.stream}: {state[0]}", [*shown, *history]
