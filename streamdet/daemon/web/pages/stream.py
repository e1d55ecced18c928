"""The page of one stream: its condition, its trend, its controls, its model and its history."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from streamdet.daemon.learning.registry import InForce
from streamdet.daemon.storage.lessons import Lesson
from streamdet.daemon.web.access import Viewer
from streamdet.daemon.web.pages import forms, parts
from streamdet.daemon.web.pages.visit import Page, Visit, cached_model
from streamdet.errors import InputError
from streamdet.report import summary
from streamdet.report.charts.health import MEANING
from streamdet.report.charts.markup import table, tag
from streamdet.signals import units
from streamdet.signals.names import counted
from streamdet.wire.events import AlarmEvent

_SPANS = ("hour", "day", "week", "30 days")
_MOST_LESSONS = 100
_VELOCITY = "The RMS of the channel that moves most, from 10 to 1,000 Hz or as far as the sample rate allows."


def trend_sections(
    machine: parts.Machine, events: list[AlarmEvent], start: float, stop: float, *choices: Element
) -> Iterator[Element]:
    heading = tag("h2", "Health figure"), parts.faint(MEANING)
    figure = parts.trend(machine, events, start, stop)
    yield tag("section", *heading, tag("nav", *choices), figure, parts.trend_key(), id="trend")
    if len(machine.velocities):
        heading = tag("h2", "Velocity"), parts.faint(_VELOCITY)
        yield tag("section", *heading, parts.velocity_trend(machine, start, stop), id="velocity")


def _lesson(lesson: Lesson, viewer: Viewer) -> Element:
    source = counted(lesson.alarms, "alarm") if lesson.alarms else "A span"
    span = "from ", parts.moment(lesson.since), " to ", parts.moment(lesson.until)
    taken = "That was on ", parts.moment(lesson.time, "day"), f", as lesson {lesson.id}."
    words = f"{source} of {lesson.stream}, ", *span, f", was taught as {lesson.meaning}. ", *taken
    return forms.undoing(lesson, *words) if viewer.has_token else tag("p", *words)


def _model_sections(found: InForce, viewer: Viewer) -> Iterator[Element]:
    """What the model has learnt and catches; and its lessons, the newest first."""
    rows = [(label.strip().capitalize(), text) for label, text in summary.learnt(cached_model(found.content))]
    yield tag("section", tag("h2", "What its model has learnt"), table((), rows, "facts"), id="model")
    shown = [_lesson(each, viewer) for each in reversed(found.lessons[-_MOST_LESSONS:])]
    remarks = [] if shown else ["It has had none."]
    if older := len(found.lessons) - len(shown):
        remarks.append(f"`streamdet accept --list` shows {counted(older, 'older one')} too.")
    if lapsed := found.lapsed:
        remarks.append(f"Not in force, as the model has been replaced since: {counted(lapsed, 'lesson')}.")
    yield tag("section", tag("h2", "Lessons"), *shown, *map(parts.faint, remarks), id="lessons")


def page(visit: Visit) -> Page:
    name = visit.about = visit.query.get("name", "")
    if not (machines := visit.machines([name])):
        raise InputError(f"there is no stream called {name!r}")
    machine, entries, model = machines[0], visit.journal(name), visit.daemon.models.in_force(name)
    span = next((each for each in _SPANS if each == visit.query.get("span")), "")
    earliest = machine.trend["start"].min(initial=machine.now)
    start = machine.trend_end - units.seconds(span) if span else earliest
    choices = [
        parts.choice(text, parts.stream_address(name, span=each), each == span)
        for each, text in {**{each: f"Last {each}" for each in _SPANS}, "": "All"}.items()
    ]
    events = [entry for entry in entries if isinstance(entry, AlarmEvent)]
    counts = (f"{count:,} {parts.STATES[state][0]}" for state, count in machine.status.decisions.items())
    judged, gaps = ", ".join(counts) or "unknown", counted(machine.status.gaps, "gap")
    return f"{name}: {machine.verdict[0]}", [
        tag("div", tag("h1", name), *parts.badges(machine, *machine.verdict), class_="title"),
        parts.condition(machine),
        *parts.forecast_or_caution(machine),
        *(parts.open_alarm(alarm, machine) for alarm in machine.alarms),
        *parts.silence_note(machine),
        *parts.baseline_note(machine),
        *trend_sections(machine, events, start, machine.trend_end, *choices),
        *([forms.accepting_span(name)] if visit.viewer.has_token and model else []),
        forms.controls(machine, visit),
        *(_model_sections(model, visit.viewer) if model else []),
        tag("h2", "History"),
        parts.journal(entries),
        parts.faint(f"Windows since the daemon started: {judged}; {gaps}."),
    ]
