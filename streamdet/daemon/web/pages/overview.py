"""The first page: which machines need attention."""

from xml.etree.ElementTree import Element

from streamdet.charts.markup import tag
from streamdet.daemon.storage.records import Action
from streamdet.daemon.web.pages import parts
from streamdet.daemon.web.pages.parts import Machine
from streamdet.daemon.workers.status import Overview
from streamdet.wire.events import AlarmEvent
from streamdet.wording import counted

_CARD_POINTS = 120


def _headline(found: Overview, machines: list[Machine]) -> tuple[str, str]:
    total, blind = sum(found.states.values()), found.states.get("stale", 0) + found.states.get("invalid", 0)
    if count := sum(found.open_alarms.values()):
        is_worst_shown = machines and machines[0].alarms
        return counted(count, "open alarm"), machines[0].verdict[1] if is_worst_shown else "warning"
    if blind:
        return f"{counted(blind, 'stream')} without good data", "odd"
    if not total:
        return "No streams yet", "plain"
    return "No open alarms", "good" if found.states.get("H0") == total else "plain"


def _needs_attention(machine: Machine) -> bool:
    return bool(machine.alarms) or machine.status.state in ("stale", "invalid")


def _card(machine: Machine, events: list[AlarmEvent]) -> Element:
    name, (word, tone) = machine.status.stream, machine.verdict
    start = machine.trend["start"][-_CARD_POINTS:].min(initial=machine.now)
    action = "Details, acknowledge or silence" if machine.alarms else "Details"
    return tag(
        "article",
        tag(
            "div",
            tag("h3", parts.stream_link(name)),
            parts.badge(f"{word}, silenced" if machine.controls.silence else word, tone),
            class_="top",
        ),
        tag("p", parts.condition(machine)),
        parts.trend(machine, [event for event in events if event.stream == name], start, machine.trend_end),
        *(parts.open_alarm(alarm, machine, most_causes=2) for alarm in machine.alarms),
        *parts.silence_note(machine),
        *parts.baseline_note(machine),
        tag("p", parts.stream_link(name, action), class_="more"),
        class_=f"alarmed {tone}" if machine.alarms else "",
        id=f"stream-{name}",
    )


def content(
    found: Overview, machines: list[Machine], entries: list[AlarmEvent | Action]
) -> tuple[str, list[Element]]:
    """The page's title and its parts."""
    (headline, tone), total = _headline(found, machines), sum(found.states.values())
    # A machine that has been silenced is being seen to, so those that are in trouble unattended go before it.
    machines = sorted(
        machines, key=lambda each: 1 if each.controls.silence else 0 if _needs_attention(each) else 2
    )
    events = [entry for entry in entries if isinstance(entry, AlarmEvent)]
    remark = f"Showing {len(machines):,} of {total:,} streams." if len(machines) < total else ""
    if not total:
        remark = "Streams appear here as their samples arrive. Try: streamdet send FILE"
    heading = tag("h1", headline, role="status", class_=f"word {tone}")
    return headline, [
        tag("div", heading, tag("span", counted(total, "stream"), class_="faint"), class_="title"),
        tag("div", *(_card(machine, events) for machine in machines), id="streams"),
        *([parts.trend_key()] if machines else []),
        tag("p", remark, class_="faint"),
        tag("h2", "Recent events"),
        parts.journal(entries),
    ]
