"""The page of one stream: its condition, its trend, its controls and its history."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from streamdet.daemon.storage.records import Action
from streamdet.daemon.web.access import Viewer
from streamdet.daemon.web.pages import forms, parts
from streamdet.daemon.web.pages.forecast import forecast_or_caution
from streamdet.report.charts.health import MEANING
from streamdet.report.charts.markup import tag
from streamdet.signals import units
from streamdet.signals.names import counted
from streamdet.wire.events import AlarmEvent

_SPANS = ("hour", "day", "week", "30 days")
_VELOCITY = "The RMS of the channel that moves most, from 10 to 1,000 Hz or as far as the sample rate allows."


def trend_sections(
    machine: parts.Machine, events: list[AlarmEvent], start: float, stop: float, *choices: Element
) -> Iterator[Element]:
    heading = tag("h2", "Health figure"), tag("p", MEANING, class_="faint")
    figure = parts.trend(machine, events, start, stop)
    yield tag("section", *heading, tag("nav", *choices), figure, parts.trend_key(), id="trend")
    if len(machine.velocities):
        heading = tag("h2", "Velocity"), tag("p", _VELOCITY, class_="faint")
        yield tag("section", *heading, parts.velocity_trend(machine, start, stop), id="velocity")


def content(
    machine: parts.Machine,
    entries: list[AlarmEvent | Action],
    about_model: list[Element],
    span: str,
    viewer: Viewer,
) -> tuple[str, list[Element]]:
    """The page's title and its parts. `span` is how far back the trend goes; by default all the way."""
    status, span = machine.status, span if span in _SPANS else ""
    start = (
        machine.trend_end - units.seconds(span) if span else machine.trend["start"].min(initial=machine.now)
    )
    choices = [
        parts.choice(text, parts.stream_address(status.stream, span=each), each == span)
        for each, text in {**{each: f"Last {each}" for each in _SPANS}, "": "All"}.items()
    ]
    events = [entry for entry in entries if isinstance(entry, AlarmEvent)]
    judged = [f"{count:,} {parts.STATES[name][0]}" for name, count in status.decisions.items()]
    facts = (
        f"Windows since the daemon started: {', '.join(judged) or 'unknown'}; {counted(status.gaps, 'gap')}."
    )
    return f"{status.stream}: {machine.verdict[0]}", [
        tag("div", tag("h1", status.stream), *parts.badges(machine, *machine.verdict), class_="title"),
        parts.condition(machine),
        *forecast_or_caution(machine),
        *(parts.open_alarm(alarm, machine) for alarm in machine.alarms),
        *parts.silence_note(machine),
        *parts.baseline_note(machine),
        *trend_sections(machine, events, start, machine.trend_end, *choices),
        *([forms.accepting_span(status.stream)] if viewer.has_token and about_model else []),
        forms.controls(machine, viewer),
        *about_model,
        tag("h2", "History"),
        parts.journal(entries),
        tag("p", facts, class_="faint"),
    ]
