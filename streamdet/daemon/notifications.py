"""What a person is told about an event, in the same words by every sink and by the Prometheus rules."""

import re
from typing import cast
from urllib.parse import urlencode

import msgspec

from streamdet.common.decisions import Severity
from streamdet.common.escaping import printable
from streamdet.daemon.workers.explanations import EXPLANATIONS
from streamdet.report import wording
from streamdet.wire.events import AlarmEvent, DecisionEvent, Event, StaleReason, StateEvent

# Within what starts a mention (@all), a link's address in Markdown, or an encoded word in a mail header.
_WITHIN_MARKUP = re.compile(r"(?<=@)|(?<=\])(?=\()|(?<==)(?=\?)")


class Notification(msgspec.Struct, frozen=True):
    """Its words are plain text, each on one line. A sink must still escape them for its receiver's markup."""

    title: str
    """The machine, what has happened and how bad that is."""
    detail: str
    link: str | None
    severity: Severity | None
    """None for news that asks for nothing, as that an alarm has cleared."""
    incident: str
    """A name that all notifications about one trouble share, from its start to its end."""

    @property
    def lines(self) -> list[str]:
        return [line for line in (self.title, self.detail, self.link) if line]


def notification(event: Event, pages_url: str | None) -> Notification:
    """`event` in words. In a sink, `pages_url` is `streamdet.daemon.plugins.PAGES_URL.get()`."""
    severity: Severity | None = None
    if isinstance(event, AlarmEvent):
        title, detail = f"{event.stream}: {wording.headline(event)}", wording.advice(event)
        severity = event.severity if event.state == "raised" else None
        link, incident = alarm_link(pages_url, event.id), f"Alarm {event.id} on {event.stream}"
    else:
        news, detail = _news(event)
        title, incident = f"{event.stream} {news}", f"{event.stream} is not being watched"
        link = pages_url and f"{pages_url}/stream?{urlencode({'name': event.stream})}"
        if is_unwatched(event):
            severity = "warning"
        if isinstance(event, StateEvent) and event.state == "evicted":
            link = pages_url and f"{pages_url}/"  # Its own page has gone with it.
    return Notification(_inert(title), _inert(detail), link, severity, _inert(incident))


def alarm_link(pages_url: str | None, alarm_id: str) -> str | None:
    return pages_url and f"{pages_url}/alarm?{urlencode({'id': alarm_id})}"


def is_unwatched(event: Event) -> bool:
    return isinstance(event, StateEvent) and event.state in ("stale", "evicted")


def _news(event: Event) -> tuple[str, str]:
    """What follows the stream's name, and the reason for it."""
    match event:
        case StateEvent(state="stale"):
            return "is not being watched", EXPLANATIONS.get(cast(StaleReason, event.reason), "")
        case StateEvent(state="evicted"):
            return "is no longer watched", wording.explain("evicted")
        case StateEvent(state="learning"):
            return "is learning its baseline", ""
        case StateEvent(state="waiting"):
            return "is waiting for its first window", ""
        case StateEvent(state="invalid") | DecisionEvent(decision="invalid"):
            return "sends data that cannot be judged", wording.explain(event.reason)
        case DecisionEvent(decision=decision):
            return f"has {'a normal' if decision == 'H0' else 'an abnormal'} window", ""
    return "is being watched", ""


def _inert(text: str) -> str:
    r"""`text` on one line, with an invisible space within the markup that many services cannot escape.

    >>> _inert("@all\n")
    '@\u200ball\\n'
    """
    return _WITHIN_MARKUP.sub("\N{ZERO WIDTH SPACE}", printable(text))
