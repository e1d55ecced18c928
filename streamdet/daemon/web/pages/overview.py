"""The first page: which machines need attention."""

import math
from collections import Counter
from functools import partial
from urllib.parse import urlencode
from xml.etree.ElementTree import Element

from streamdet.common.decisions import SEVERITIES
from streamdet.daemon.web.pages import parts
from streamdet.daemon.web.pages.parts import Machine
from streamdet.daemon.web.pages.visit import Page, Visit
from streamdet.daemon.web.queries import matches
from streamdet.daemon.workers.status import BLIND_STATES, Brief
from streamdet.engine.alarm_rule import DANGER
from streamdet.report.charts.markup import tag
from streamdet.signals.names import counted
from streamdet.wire.events import AlarmEvent, urgency

PAGE_STREAMS = 60
_CARD_POINTS = 120
_NO_STREAMS = "Streams appear here as their samples arrive. Try: streamdet send FILE"
_MARKS: dict[str, str] = {each: each for each in reversed(SEVERITIES)}
_MARKS |= {state: word for state, (word, _) in parts.STATES.items()}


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


def _address(visit: Visit, **changes: object) -> str:
    """That of this page with these changes, and by default of its first page."""
    query = {key: visit.query.get(key) for key in ("match", "state", "sort")} | changes
    return f"./?{urlencode({key: value for key, value in query.items() if value and value != 1})}"


def _state_choices(visit: Visit, total: int, marks: Counter[str]) -> Element:
    chosen, texts = visit.query.get("state", ""), {"": counted(total, "stream")}
    texts |= {mark: f"{marks[mark]:,} {_MARKS[mark]}" for mark in _MARKS if marks[mark] or mark == chosen}
    links = (
        parts.choice(text, _address(visit, state=mark), mark == chosen, id=f"state-{mark}")
        for mark, text in texts.items()
    )
    return tag("nav", *links, aria_label="Streams by state", id="states")


def _order_choices(visit: Visit) -> Element:
    chosen, texts = visit.query.get("sort", ""), {"": "Worst first", "outlook": "Soonest danger first"}
    links = (parts.choice(text, _address(visit, sort=sort), sort == chosen) for sort, text in texts.items())
    caution = tag("span", parts.CAUTION if chosen == "outlook" else "", class_="faint")
    return tag("nav", *links, caution, aria_label="Order", id="order")


def _paging(visit: Visit, number: int, found: int, place: str) -> list[Element]:
    if found <= PAGE_STREAMS:
        return []
    last = min(found, number * PAGE_STREAMS)
    shown = [tag("span", f"Streams {(number - 1) * PAGE_STREAMS + 1:,} to {last:,} of {found:,}")]
    if number > 1:
        shown.append(tag("a", "Previous page", href=_address(visit, page=number - 1), class_="previous"))
    if last < found:
        shown.append(tag("a", "Next page", href=_address(visit, page=number + 1), class_="next"))
    return [tag("nav", *shown, aria_label=f"Pages, {place} the streams", id=f"pages-{place}")]


def _card(machine: Machine, events: list[AlarmEvent]) -> Element:
    name = machine.status.stream
    start = machine.trend["start"][-_CARD_POINTS:].min(initial=machine.now)
    start = min(start, machine.status.outlook.since) if machine.status.outlook else start
    heading = tag("h3", parts.stream_link(name))
    action = "Details, acknowledge or silence" if machine.alarms else "Details"
    return tag(
        "article",
        tag("div", heading, *parts.badges(machine, *machine.verdict), class_="top"),
        parts.condition(machine),
        *parts.forecast(machine),
        parts.trend(machine, [event for event in events if event.stream == name], start, machine.trend_end),
        *(parts.open_alarm(alarm, machine, most_causes=2) for alarm in machine.alarms),
        *parts.silence_note(machine),
        *parts.baseline_note(machine),
        tag("p", parts.stream_link(name, action), class_="more"),
        class_=f"card alarmed {machine.verdict[1]}" if machine.alarms else "card",
        id=f"stream-{name}",
    )


def _need(visit: Visit, brief: Brief) -> tuple[int, int, str]:
    """A machine that has been silenced is being seen to, so those in trouble unattended go before it."""
    is_silenced = visit.daemon.alarms.of(brief.stream).silence is not None
    group = 1 if is_silenced else 0 if brief.alarms or brief.state in BLIND_STATES else 2
    return group, urgency(brief.state, brief.alarms), brief.stream


def _time_of_danger(visit: Visit, brief: Brief) -> float:
    """A machine that is there already has no outlook, and its alarm says `danger` only a little later."""
    last = visit.daemon.trends.points(brief.stream)["mean"][-1:] if brief.state == "H1" else ()
    if "danger" in brief.marks or any(health >= DANGER for health in last):
        return -math.inf
    return found.earliest if (found := visit.queries.outlook(brief)) else math.inf


def page(visit: Visit) -> Page:
    match, state, asked = (visit.query.get(key, "") for key in ("match", "state", "page"))
    briefs = visit.queries.survey()
    found = [each for each in briefs if matches(each.stream, match) and (not state or state in each.marks)]
    found.sort(key=partial(_need, visit))
    if visit.query.get("sort") == "outlook":
        found.sort(key=partial(_time_of_danger, visit))
    # Past the end, as when streams have left the list, the last page is shown.
    number = max(1, min(int(asked) if asked.isdecimal() else 1, math.ceil(len(found) / PAGE_STREAMS)))
    machines = visit.machines([each.stream for each in found[(number - 1) * PAGE_STREAMS :][:PAGE_STREAMS]])

    marks = Counter(mark for brief in briefs for mark in brief.marks)
    headline, tone = _headline(briefs, marks)
    entries = [entry for entry in visit.recent() if matches(entry.stream, match)]
    events = [entry for entry in entries if isinstance(entry, AlarmEvent)]
    heading = tag("h1", headline, role="status", class_=f"word {tone}")
    return headline, [
        tag("div", heading, _state_choices(visit, len(briefs), marks), class_="title"),
        *([_order_choices(visit)] if len(briefs) > 1 else []),
        *_paging(visit, number, len(found), "above"),
        tag("div", *(_card(machine, events) for machine in machines), id="streams"),
        parts.trend_key() if machines else parts.faint("No stream matches." if briefs else _NO_STREAMS),
        *_paging(visit, number, len(found), "below"),
        tag("h2", "Recent events"),
        parts.journal(entries),
    ]
