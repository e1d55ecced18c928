"""The controls. A form's `data-send` is the JSON that it posts, which its fields are added to."""

from pathlib import Path
from xml.etree.ElementTree import Element

import msgspec

from streamdet.daemon.control_socket import MAX_NOTE
from streamdet.daemon.learning.files import earlier_path
from streamdet.daemon.lessons.wishes import MAX_NAME
from streamdet.daemon.storage.lessons import Lesson
from streamdet.daemon.web.pages.parts import Machine, faint
from streamdet.daemon.web.pages.visit import Visit
from streamdet.report.charts.markup import Content, tag
from streamdet.report.wording import is_about_inputs, is_teachable
from streamdet.wire.events import AlarmEvent

_SILENCES = {"30min": "30 minutes", "2h": "2 hours", "8h": "8 hours", "1d": "1 day", "7d": "1 week"}
_MEANINGS = {"fault": "A fault called", "normal": "Normal running called"}
_SCOPES = {"stream": "for this stream", "all": "for all on its model"}
_UNDO = {"undo": True}
_RELEARN_QUESTION = "Whatever the machine then does will count as normal. Will it be healthy?"


def _form(
    place: str, button: str, meaning: str, send: dict[str, object], *fields: Element, **attributes: str
) -> Element:
    """A form keeps the focus and what was typed for as long as its `place` is on the page.

    So a control and its undoing share a place, and no place changes when the daemon restarts.
    """
    inputs = tag("div", *fields, tag("button", button))
    attributes = {"data_path": "control", "id": place} | attributes
    return tag("form", tag("p", meaning), inputs, data_send=msgspec.json.encode(send).decode(), **attributes)


def _choice(label: str, name: str, options: dict[str, str], usual: str) -> Element:
    elements = {value: tag("option", text, value=value) for value, text in options.items()}
    elements[usual].set("selected", "")
    return tag("select", *elements.values(), name=name, aria_label=label)


def _required(name: str, label: str, **attributes: object) -> Element:
    return tag("input", name=name, **attributes, required="", aria_label=label)


def _note() -> Element:
    return tag("input", name="note", maxlength=MAX_NOTE, placeholder="Note: who and why", aria_label="Note")


def _acknowledging(alarm: AlarmEvent, machine: Machine) -> Element:
    send: dict[str, object] = {"action": "acknowledge", "target": alarm.id}
    place = f"acknowledge-{alarm.id}"
    if alarm.id in machine.controls.acknowledged:
        return _form(place, "Take back", f"Alarm {alarm.id[:8]} is acknowledged.", send | _UNDO)
    meaning = f"Tell others that someone is dealing with alarm {alarm.id[:8]}. It stays open."
    return _form(place, "Acknowledge", meaning, send, _note())


def _silencing(machine: Machine) -> Element:
    send: dict[str, object] = {"action": "silence", "target": machine.status.stream}
    if machine.controls.silence:
        meaning = "Alarms are recorded, but not sent on."
        question = f"The stream then relearns. {_RELEARN_QUESTION}" * machine.controls.relearn_after_silence
        return _form("silence", "End the silence", meaning, send | _UNDO, data_confirm=question)
    meaning = "Stop sending this stream's alarms on for a time, as for maintenance. They are still recorded."
    duration = _choice("How long", "duration", _SILENCES, "2h")
    return _form("silence", "Silence", meaning, send, duration, _note())


def _relearning(machine: Machine, folder: Path | None) -> list[Element]:
    send: dict[str, object] = {"action": "relearn", "target": machine.status.stream}
    if machine.controls.relearn_after_silence:
        meaning = "It takes a new baseline after the silence."
        return [_form("relearn-later", "Cancel relearning", meaning, send | _UNDO)]
    meaning = "After a repair, learn anew what is normal. The stream is not judged meanwhile."
    forms = [_form("relearn", "Relearn now", meaning, send, _note(), data_confirm=_RELEARN_QUESTION)]
    if machine.controls.silence:
        button, later = "Relearn after the silence", send | {"after_silence": True}
        forms.append(
            _form("relearn-later", button, "Or begin that later.", later, data_confirm=_RELEARN_QUESTION)
        )
    if folder and earlier_path(folder, machine.status.stream).exists():
        meaning = "Bring back the model from before."
        question = "Bring back the earlier model? What the stream has learnt since is lost for good."
        forms.append(_form("undo-relearn", "Undo relearning", meaning, send | _UNDO, data_confirm=question))
    return forms


def _lesson(place: str, meaning: str, send: dict[str, object], usual: str, *span: Element) -> Element:
    fields = (
        _choice("What it was", "meaning", _MEANINGS, usual),
        _required("name", "Name", maxlength=MAX_NAME, placeholder="Name"),
        _choice("For which streams", "scope", _SCOPES, "stream"),
    )
    meaning += " You see what the lesson would do before it is taken."
    return _form(place, "Preview", meaning, send, *span, *fields, data_path="preview")


def accepting_span(stream: str) -> Element:
    ends = (_required(*end, type="datetime-local", step=1) for end in (("since", "From"), ("until", "To")))
    text = "To teach the model what a span was, with all its alarms, drag across the trend or give the dates."
    return _lesson("span", text, {"stream": stream}, "normal", *ends)


def undoing(lesson: Lesson, *words: Content) -> Element:
    ask = f"Undo the lesson {lesson.name!r}? The other lessons stay."
    form = _form(f"lesson-{lesson.id}", "Undo", "", {"undo": lesson.id}, data_path="accept", data_confirm=ask)
    form[0] = tag("p", *words)
    return form


def controls(machine: Machine, visit: Visit, alarm: AlarmEvent | None = None) -> Element:
    """The controls of a stream, or of one of its alarms."""
    if visit.viewer.has_token:
        forms = [_acknowledging(one, machine) for one in machine.alarms if not alarm or alarm.id == one.id]
        forms.append(_silencing(machine))
        if machine.status.learns:
            forms += _relearning(machine, visit.daemon.folder)
        if alarm and is_teachable(alarm):
            usual = "normal" if is_about_inputs(alarm) else "fault"
            forms.append(_lesson("teach", "Teach the model what this alarm was.", {"alarm": alarm.id}, usual))
    elif visit.viewer.can_sign_in:
        kind = {"type": "password", "autocomplete": "current-password"}
        meaning = "To acknowledge or silence, give the token from the daemon's security.token_file."
        forms = [
            _form("sign-in", "Sign in", meaning, {}, _required("token", "Token", **kind, placeholder="Token"))
        ]
    else:
        text = "This page is read-only until the config has a security.token_file. On the device, use "
        silence = tag("code", "streamdet silence STREAM --for 2h")
        forms = [faint(text, tag("code", "streamdet acknowledge ID"), " or ", silence, ".")]
    return tag("section", tag("h2", "What to do"), *forms, id="controls")
