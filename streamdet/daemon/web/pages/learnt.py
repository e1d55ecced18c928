"""The parts of a stream's page about its model: what that learnt and catches, and its lessons."""

from xml.etree.ElementTree import Element

from streamdet.daemon.learning.registry import InForce
from streamdet.daemon.storage.lessons import Lesson
from streamdet.daemon.web.access import Viewer
from streamdet.daemon.web.pages import forms, parts
from streamdet.model import Model
from streamdet.report import summary
from streamdet.report.charts.markup import table, tag
from streamdet.signals.names import counted

_MOST_LESSONS = 100


def model_section(model: Model) -> Element:
    rows = [(label.strip().capitalize(), text) for label, text in summary.learnt(model)]
    return tag("section", tag("h2", "What its model has learnt"), table((), rows, "facts"), id="model")


def _lesson(lesson: Lesson, viewer: Viewer) -> Element:
    source = counted(lesson.alarms, "alarm") if lesson.alarms else "A span"
    words = (
        f"{source} of {lesson.stream}, from ",
        parts.moment(lesson.since),
        " to ",
        parts.moment(lesson.until),
        f", was taught as {lesson.meaning}. That was on ",
        parts.moment(lesson.time, "day"),
        f", as lesson {lesson.id}.",
    )
    return forms.undoing(lesson, *words) if viewer.has_token else tag("p", *words)


def lessons_section(found: InForce, viewer: Viewer) -> Element:
    """The newest first."""
    shown = [_lesson(each, viewer) for each in reversed(found.lessons[-_MOST_LESSONS:])]
    remarks = [] if shown else ["It has had none."]
    if (older := len(found.lessons) - len(shown)) > 0:
        remarks.append(f"`streamdet accept --list` shows {counted(older, 'older one')} too.")
    if found.lapsed:
        remarks.append(
            f"Not in force, as the model has been replaced since: {counted(found.lapsed, 'lesson')}."
        )
    notes = (tag("p", text, class_="faint") for text in remarks)
    return tag("section", tag("h2", "Lessons"), *shown, *notes, id="lessons")
