"""The pieces that several pages show: a stream's condition in words, its trend, and the journal."""

from collections.abc import Iterable, Sequence
from urllib.parse import urlencode
from xml.etree.ElementTree import Element

import msgspec
import numpy as np

from streamdet.common.decisions import DECISIONS, SEVERITIES, UNFAMILIAR
from streamdet.daemon.storage.records import Action, StreamControls
from streamdet.daemon.workers.status import BLIND_STATES, StreamStatus
from streamdet.engine.alarm_rule import DANGER
from streamdet.report import wording
from streamdet.report.charts.health import alarm_bars, trend_shapes, velocity_shapes
from streamdet.report.charts.markup import Content, table, tag
from streamdet.report.charts.strips import TICKS, key, plot, ticks
from streamdet.report.trend import Points
from streamdet.signals import units
from streamdet.wire.events import AlarmEvent, severity_level

# Each state's word and colour, where no alarm is open.
STATES = {
    "H0": ("normal", "good"),
    "H1": ("unusual", "odd"),
    "invalid": ("bad data", "odd"),
    "stale": ("not watched", "odd"),
    "learning": ("learning", "plain"),
    "waiting": ("waiting", "plain"),
}
CAUTION = "A machine without a forecast can still fail soon."
_PERIODS = {"a minute": "1min", "an hour": "1h", "a day": "1d", "a month": "30d"}
_LEAST_RISE = 0.02  # in the period that is named
_LEAST_SPAN_SECONDS = 20
_MOST_ROWS = 50


class Machine(msgspec.Struct, frozen=True):
    """All that is known of one stream at the time `now`."""

    status: StreamStatus
    controls: StreamControls
    trend: Points
    velocities: Points
    now: float
    stands_out: str
    """How its baseline differs from those of its rule, if it does."""

    @property
    def alarms(self) -> list[AlarmEvent]:
        """The open ones, the worst first; among equals, the machine's before its sensor's."""
        return sorted(self.status.alarms, key=lambda alarm: (-severity_level([alarm]), alarm.kind))

    @property
    def trend_end(self) -> float:
        """The present by the sender's clock, which is in the past for a recording that is played back."""
        if not len(self.trend) or not (self.status.state in DECISIONS or self.status.reason == "silent"):
            return self.now
        last = self.trend[-1]
        return min(self.now, float(last["start"] + last["seconds"]) + self.now - self.status.seen)

    @property
    def verdict(self) -> tuple[str, str]:
        """A word and its colour. An open alarm counts for more than the last window."""
        return (self.alarms[0].severity,) * 2 if self.alarms else STATES[self.status.state]


def stream_address(name: str, **query: str) -> str:
    return f"stream?{urlencode({'name': name, **query})}"


def stream_link(name: str, text: str = "") -> Element:
    return tag("a", text or name, href=stream_address(name))


def alarm_link(alarm_id: str, text: str) -> Element:
    return tag("a", text, href=f"alarm?{urlencode({'id': alarm_id})}")


def moment(time: float, style: str = "full") -> Element:
    """The script puts this into the viewer's time zone. Its `style` is "full", "minute", "clock" or "day"."""
    text = f"{units.format_time(min(time, units.LAST_DATE))} UTC"
    return tag("time", text, data_unix=int(time), data_style=style)


def duration(seconds: float) -> str:
    """To the nearest whole unit, so that the text seldom changes under a reader's selection."""
    size = next((size for size in (86400, 3600, 60) if seconds >= 2 * size), 1)
    return units.format_seconds(max(0, round(seconds / size)) * size)


def faint(*content: Content) -> Element:
    return tag("p", *content, class_="faint")


def badge(word: str, tone: str) -> Element:
    return tag("span", word, class_=f"badge {tone}")


def badges(machine: Machine, word: str, tone: str) -> list[Element]:
    """A badge, and a second where the first would hide that the stream is not being judged."""
    shown = [badge(f"{word}, silenced" if machine.controls.silence else word, tone)]
    if machine.status.state in BLIND_STATES and (blind := STATES[machine.status.state]) != (word, tone):
        shown.append(badge(*blind))
    return shown


def choice(text: str, address: str, is_chosen: bool, **attributes: str) -> Element:
    return tag("a", text, href=address, aria_current=str(is_chosen).lower(), **attributes)


def _condition(machine: Machine) -> str:
    status = machine.status
    if status.reason == "silent":
        doubt = ", so its alarms may be out of date" if status.alarms else ""
        return f"Silent for {duration(machine.now - status.seen)}{doubt}."
    if status.state == "stale":
        return f"Not being judged: {status.explanation}."
    if status.state == "waiting":
        return "Waiting for its first whole window."
    if status.state == "learning":
        share = status.learned or 0
        return f"Has {int(100 * share)}% of its baseline." if share < 1 else "Fitting its model."
    if status.state == "invalid":
        what = "Not being judged" if status.reason == UNFAMILIAR else "Bad data"
        return f"{what}: {wording.explain(status.reason)}."
    health = ""
    if status.health is not None:
        health = f"Health figure {units.format_number(status.health, 2)}; up to 1 is normal."
    if status.velocities:
        channel = max(status.velocities, key=status.velocities.__getitem__)
        health += f" Velocity {units.format_number(status.velocities[channel], 2)} mm/s on {channel}."
    if status.state == "H1" and not status.alarms:
        return f"{health} An alarm is raised if this goes on."
    return f"{health} Running as {status.label}." if status.state == "H0" and status.label else health


def condition(machine: Machine) -> Element:
    kind = "condition blind" if machine.status.state in BLIND_STATES else "condition"
    return tag("p", _condition(machine), class_=kind)


def _rate(rise: float) -> str:
    """
    >>> _rate(0.05 / 86400), _rate(0.123 / 60), _rate(0.001 / 86400)
    ('0.05 a day', '0.12 a minute', '0.03 a month')
    """
    amounts = {words: rise * units.seconds(period) for words, period in _PERIODS.items()}
    words = next((words for words, amount in amounts.items() if amount >= _LEAST_RISE), "a month")
    return f"{amounts[words]:.2g} {words}"


def forecast(machine: Machine) -> list[Element]:
    if (found := machine.status.outlook) is None:
        return []
    width = found.latest - found.earliest
    style = "day" if width > 3 * 86400 else "minute" if width > 300 else "full"
    dates = moment(found.earliest, style), " and ", moment(found.latest, style)
    soonest, latest = (duration(time - machine.trend_end) for time in (found.earliest, found.latest))
    rising = tag("b", f"Rising by {_rate(found.rise)}.")
    words = rising, " If that goes on, it reaches danger between ", *dates, f" (in {soonest} to {latest})."
    return [tag("p", *words, class_="outlook")]


def forecast_or_caution(machine: Machine) -> list[Element]:
    """Beside an alarm, saying nothing would read as having time."""
    status = machine.status
    if status.outlook or not (status.state == "H1" and status.alarms and (status.health or 0) < DANGER):
        return forecast(machine)
    return [faint(f"Its trend does not bear a forecast out. {CAUTION}")]


def _noted(action: Action, *text: Content) -> Element:
    return tag("p", *text, " ", tag("q", action.note) if action.note else "", class_="noted")


def silence_note(machine: Machine) -> list[Element]:
    if (silence := machine.controls.silence) is None:
        return []
    then = " Then it takes a new baseline." if machine.controls.relearn_after_silence else ""
    return [_noted(silence, "Silenced until ", moment(silence.until or 0, "minute"), f".{then}")]


def baseline_note(machine: Machine) -> list[Element]:
    if not machine.stands_out:
        return []
    remedy = ". It has learned that as normal, so check the machine, and relearn after any repair."
    return [tag("p", tag("b", "Its baseline stands out: "), machine.stands_out, remedy, class_="noted")]


def open_alarm(alarm: AlarmEvent, machine: Machine, most_causes: int | None = None) -> Element:
    """How bad it is, since when and why."""
    since = alarm.since or alarm.time
    what = "sensor fault" if alarm.kind == "sensor" else "the machine has changed"
    what = "unfamiliar conditions" if wording.is_about_inputs(alarm) else what
    made = tag(
        "div",
        tag("p", tag("b", f"{alarm.severity.capitalize()}: {what}")),
        tag("p", "Since ", moment(since), tag("span", f" ({duration(machine.now - since)})")),
        tag("ul", *(tag("li", text) for text in wording.causes(alarm)[:most_causes])),
        tag("p", alarm_link(alarm.id, f"Alarm {alarm.id[:8]}")),
        class_=f"open {alarm.severity}",
        id=f"alarm-{alarm.id}",
    )
    if action := machine.controls.acknowledged.get(alarm.id):
        made.append(_noted(action, "Acknowledged at ", moment(action.time, "minute"), "."))
    return made


def _ticks(start: float, stop: float) -> Element:
    style = "clock" if stop - start < 86400 else "minute" if stop - start < 5 * 86400 else "day"
    return ticks(moment(time, style) for time in np.linspace(start, stop, TICKS))


def velocity_trend(machine: Machine, start: float, stop: float) -> Element:
    start = min(start, stop - _LEAST_SPAN_SECONDS)
    shapes, levels = trend_shapes(machine.velocities, start, stop, velocity_shapes)
    return tag("figure", plot("The velocity over time", shapes, levels), _ticks(start, stop), class_="trend")


def trend(machine: Machine, events: Sequence[AlarmEvent], start: float, stop: float) -> Element:
    """The health figure from `start` to `stop`, under the alarms of `events`."""
    if not len(machine.trend):
        has_judged = any(machine.status.decisions.values())
        text = "It has no trend or forecast, as it is past limits.trend_streams."
        return faint(text if has_judged else "")
    start = min(start, stop - _LEAST_SPAN_SECONDS)
    # An alarm that is neither open nor seen to clear has lost its end from these events.
    ends = {alarm.id: machine.now for alarm in machine.alarms}
    ends |= {event.id: event.time for event in events if event.state == "cleared"}
    spans = [
        (event.time - start, ends.get(event.id, event.time) - start, event.severity)
        for event in [*events, *machine.alarms]
        if event.state == "raised"
    ]
    shapes, levels = trend_shapes(machine.trend, start, stop)
    shapes += alarm_bars(spans, stop - start) if spans else []
    picture = plot("The health figure over time", shapes, levels)
    return tag("figure", picture, _ticks(start, stop), class_="trend", data_start=start, data_stop=stop)


def trend_key() -> Element:
    lines = {"observed": "mean health figure", "range": "lowest to highest", "invalid": "not judged"}
    return key(lines | {severity: severity for severity in SEVERITIES})


def _row(entry: AlarmEvent | Action) -> list[Content]:
    if isinstance(entry, Action):
        what, about, alarm_id = tag("span", entry.summary), entry.note, entry.alarm
    else:
        aside = " (silenced)" if entry.silenced else " (sent on after the silence)" * entry.after_silence
        tone = entry.severity if entry.state == "raised" else "plain"
        severity = f": {entry.severity}" if entry.state == "raised" else ""
        what = tag("span", wording.step(entry) + severity + aside, class_=f"word {tone}")
        about, alarm_id = wording.cause(entry), entry.id
    link = alarm_link(alarm_id, alarm_id[:8]) if alarm_id else ""
    return [moment(entry.time), stream_link(entry.stream), what, about, link]


def journal(entries: Iterable[AlarmEvent | Action]) -> Element:
    """Alarms and what operators did, the newest first."""
    newest = sorted(entries, key=lambda entry: entry.time)[::-1][:_MOST_ROWS]
    if not newest:
        return faint("None.")
    made = table(["Time", "Stream", "Event", "About", "Alarm"], map(_row, newest), "events")
    for row, entry in zip(made.iterfind("table/tbody/tr"), newest, strict=True):
        # With an id of its own, a row stays in place as newer ones come, and so does a selection in it.
        row.set("id", f"row-{hash(msgspec.json.encode(entry))}")
    made.set("id", "journal")
    return made
