"""What every page has: the header, the daemon's own troubles, and the footer."""

import time
from http import HTTPStatus
from importlib.resources import files
from xml.etree.ElementTree import Element

from streamdet.daemon.logs import PLUGIN_PROBLEMS, PROBLEMS
from streamdet.daemon.metrics import VERSION
from streamdet.daemon.web.access import Viewer
from streamdet.daemon.web.pages import alarm, overview, stream
from streamdet.daemon.web.pages.parts import moment
from streamdet.daemon.web.pages.visit import Page, Visit
from streamdet.daemon.web.queries import NotServingError
from streamdet.errors import StreamdetError
from streamdet.report.charts.markup import document, tag
from streamdet.signals import units
from streamdet.signals.names import counted
from streamdet.wire.codec import MAX_NAME

PAGES = {"/": overview.page, "/stream": stream.page, "/alarm": alarm.page}
SCRIPT = files(__package__).joinpath("page.js").read_bytes()
_STYLE = files(__package__).joinpath("page.css").read_text("utf-8")
_LAG_SECONDS = 5
_PROBLEM_SECONDS = 900  # longer than the longest pause between two tries of a fit
_MOST_PROBLEMS = 5
_SEE_LOG = "the daemon's log says why"


def _problem(event: str, subject: str, cause: str, viewer: Viewer) -> str:
    """A cause that may name files or hosts is only for those who have signed in."""
    guarded = cause if viewer.has_token else _SEE_LOG
    if event == "fit_failed":
        return f"The model of {subject} could not be fitted: {guarded}."
    if event.startswith("rejected_"):
        whose = f"of {subject}" if subject else "that name no stream"
        return f"Messages {whose} were refused: {_SEE_LOG if event == 'rejected_internal' else cause}."
    return f"The {event.removesuffix('_failed')} {subject} failed: {guarded}."


def _recent_problems(about: str | None, viewer: Viewer) -> list[Element]:
    """A page that is `about` one stream leaves out those of the others.

    Those of the daemon as a whole come first, so that many streams' problems cannot crowd them out.
    """
    recent = []
    for (event, subject), (when, cause) in PROBLEMS.copy().items():
        is_of_stream = bool(subject) and event not in PLUGIN_PROBLEMS
        if time.time() - when < _PROBLEM_SECONDS and (not is_of_stream or about in (None, subject)):
            recent.append((is_of_stream and about is None, event, subject, cause, when))
    shown = [
        tag("li", _problem(event, subject, cause, viewer), " Last at ", moment(when), ".")
        for _, event, subject, cause, when in sorted(recent)[:_MOST_PROBLEMS]
    ]
    if more := len(recent) - len(shown):
        shown.append(tag("li", f"The daemon's log has {counted(more, 'more such problem')}."))
    return shown


def _troubles(visit: Visit) -> list[Element]:
    daemon, texts = visit.daemon, []
    if not daemon.checkpointer.storage_ok:
        texts.append("The state folder cannot be written. Detection goes on, but is not saved.")
    if (lag := daemon.lag()) > _LAG_SECONDS:
        texts.append(f"The daemon has been behind its senders for {units.format_seconds(lag)}.")
    if daemon.reload_error:
        cause = daemon.reload_error if visit.viewer.has_token else _SEE_LOG
        texts.append(f"The last reload was refused, so the old config and models are in force: {cause}.")
    return [tag("li", text) for text in texts] + _recent_problems(visit.about, visit.viewer)


def _content(path: str, visit: Visit) -> tuple[HTTPStatus, Page]:
    try:
        if not visit.daemon.ready:
            raise NotServingError
        return HTTPStatus.OK, PAGES[path](visit)
    except NotServingError:
        title = "The daemon is starting or stopping"
        text = (
            "No machine is being judged, and alarms may be open. This page fills in as soon as it is ready."
        )
        heading = tag("div", tag("h1", title, class_="word warning"), class_="title", id="not-serving")
        return HTTPStatus.SERVICE_UNAVAILABLE, (title, [heading, tag("p", text)])
    except StreamdetError:
        text = "The daemon knows of no such stream or alarm. It may have been forgotten."
        return HTTPStatus.NOT_FOUND, ("Not found", [tag("p", text)])


def page(path: str, visit: Visit) -> tuple[HTTPStatus, bytes]:
    status, (title, content) = _content(path, visit)
    label = "Filter streams"
    search = tag("input", id="match", type="search", maxlength=MAX_NAME, placeholder=label, aria_label=label)
    header = tag("header", tag("a", "streamdet", href=".", class_="home"))
    header.append(search if path == "/" else tag("a", "All streams", href="."))
    links = tag("a", "metrics", href="metrics"), " · ", tag("a", "status", href="status")
    printed = tag("span", "As of ", moment(time.time()), " · ", class_="printed")
    footer = tag("footer", printed, f"Version {VERSION} · ", *links)
    if visit.viewer.has_token:
        footer.append(tag("button", "Sign out", id="sign-out", type="button"))
    trouble = [tag("ul", *problems, id="trouble")] if (problems := _troubles(visit)) else []
    body = tag(
        "body",
        header,
        tag("p", id="offline", role="alert"),
        tag("noscript", "Without JavaScript, this page does not refresh and its buttons do nothing."),
        tag("main", *trouble, *content, footer),
        tag("p", id="answer", aria_live="polite"),
    )
    head = tag("link", rel="icon", href="data:,"), tag("script", src="page.js", defer="")
    return status, document(f"{title} · streamdet", body, _STYLE, *head)
