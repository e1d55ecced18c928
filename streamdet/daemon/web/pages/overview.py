"""The first page: which machines need attention."""

from collections import Counter
from xml.etree.ElementTree import Element

from streamdet.common.decisions import SEVERITIES
from streamdet.daemon.storage.records import Action
from streamdet.daemon.web.listing import PAGE_STREAMS, Listing
from streamdet.daemon.web.pages import parts
from streamdet.daemon.web.pages.forecast import CAUTION, forecast
from streamdet.daemon.web.pages.parts import Machine
from streamdet.daemon.workers.status import BLIND_STATES, Brief
from streamdet.report.charts.markup import tag
from streamdet.signals.names import counted
from streamdet.wire.events import AlarmEvent

_CARD_POINTS = 120
_MARKS = {each: each for each in reversed(SEVERITIES)} | {
    state: word for state, (word, _) in parts.STATES.items()
}


def _headline(briefs: list[Brief], marks: Counter[str]) -> tuple[str, str]:
    """It is about all streams, whichever are shown."""
    alarms, blind = sum(len(brief.alarms) for brief in briefs), sum(marks[state] for state in BLIND_STATES)
    texts = [counted(alarms, "open alarm")] if alarms else []
    texts += [f"{counted(blind, 'stream')} without good data"] if blind else []
    if texts:
        return ", ".join(texts), next((each for each in reversed(SEVERITIES) if marks[each]), "odd")
    if not briefs:
        return "No streams yet", "plain"
    return "No open alarms", "good" if marks["H0"] == len(briefs) else "plain"


def _state_choices(total: int, marks: Counter[str], listing: Listing) -> Element:
    texts = {"": counted(total, "stream")} | {
        mark: f"{marks[mark]:,} {word}"
        for mark, word in _MARKS.items()
        if marks[mark] or mark == listing.state
    }
    links = (
        parts.choice(text, listing.address(state=mark), mark == listing.state, id=f"state-{mark}")
        for mark, text in texts.items()
    )
    return tag("nav", *links, aria_label="Streams by state", id="states")


def _order_choices(listing: Listing) -> Element:
    links = (
        parts.choice(text, listing.address(sort=sort), sort == listing.sort)
        for sort, text in {"": "Worst first", "outlook": "Soonest danger first"}.items()
    )
    caution = tag("span", CAUTION if listing.sort == "outlook" else "", class_="faint")
    return tag("nav", *links, caution, aria_label="Order", id="order")


def _paging(listing: Listing, found: int, place: str) -> list[Element]:
    if found <= PAGE_STREAMS:
        return []
    page, last = listing.page, min(found, listing.page * PAGE_STREAMS)
    shown = [tag("span", f"Streams {(page - 1) * PAGE_STREAMS + 1:,} to {last:,} of {found:,}")]
    if page > 1:
        shown.append(tag("a", "Previous page", href=listing.address(page - 1), class_="previous"))
    if last < found:
        shown.append(tag("a", "Next page", href=listing.address(page + 1), class_="next"))
    return [tag("nav", *shown, aria_label=f"Pages, {place} the streams", id=f"pages-{place}")]


def _card(machine: Machine, events: list[AlarmEvent]) -> Element:
    name = machine.status.stream
    start = machine.trend["start"][-_CARD_POINTS:].min(initial=machine.now)
    start = min(start, machine.status.outlook.since) if machine.status.outlook else start
    action = "Details, acknowledge or silence" if machine.alarms else "Details"
    return tag(
        "article",
        tag(
            "div", tag("h3", parts.stream_link(name)), *parts.badges(machine, *machine.verdict), class_="top"
        ),
        parts.condition(machine),
        *forecast(machine),
        parts.trend(machine, [event for event in events if event.stream == name], start, machine.trend_end),
        *(parts.open_alarm(alarm, machine, most_causes=2) for alarm in machine.alarms),
        *parts.silence_note(machine),
        *parts.baseline_note(machine),
        tag("p", parts.stream_link(name, action), class_="more"),
        class_=f"card alarmed {machine.verdict[1]}" if machine.alarms else "card",
        id=f"stream-{name}",
    )


def content(
    briefs: list[Brief],
    listing: Listing,
    found: int,
    machines: list[Machine],
    entries: list[AlarmEvent | Action],
) -> tuple[str, list[Element]]:
    """The page's title and its parts. The filters have `found` so many streams, and `machines` are shown."""
    marks = Counter(mark for brief in briefs for mark in brief.marks)
    headline, tone = _headline(briefs, marks)
    entries = [entry for entry in entries if listing.matches(entry.stream)]
    events = [entry for entry in entries if isinstance(entry, AlarmEvent)]
    remark = (
        "No stream matches."
        if briefs
        else "Streams appear here as their samples arrive. Try: streamdet send FILE"
    )
    heading = tag("h1", headline, role="status", class_=f"word {tone}")
    return headline, [
        tag("div", heading, _state_choices(len(briefs), marks, listing), class_="title"),
        *([_order_choices(listing)] if len(briefs) > 1 else []),
        *_paging(listing, found, "above"),
        tag("div", *(_card(machine, events) for machine in machines), id="streams"),
        parts.trend_key() if machines else tag("p", remark, class_="faint"),
        *_paging(listing, found, "below"),
        tag("h2", "Recent events"),
        parts.journal(entries),
    ]
