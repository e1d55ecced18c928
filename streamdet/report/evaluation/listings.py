"""The report's lists of one file's faults and alarms, which link to each other."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.common.decisions import NEW_FINDINGS
from streamdet.report import wording
from streamdet.report.charts.evidence import MOST_BLAMED, evidence
from streamdet.report.charts.markup import Content, table, tag
from streamdet.report.evaluation.baseline import BASELINE
from streamdet.report.evaluation.runs import Run
from streamdet.report.evaluation.traces import Incident, Trace
from streamdet.report.evaluation.truth import Fault
from streamdet.signals.names import counted
from streamdet.signals.units import format_seconds

MOST_ROWS = 100
_MOST_CAUSES = 3  # in an alarm's row
_VERDICTS = {
    "false": "false alarm",
    "sensor": "sensor alarm",
    "inputs": "unfamiliar inputs",
    "unlabelled": "not known",
}


class Listings:
    """`prefix` keeps the anchors of files apart."""

    def __init__(self, run: Run, prefix: str) -> None:
        self._run, self._prefix = run, prefix
        self._listed = {name: _most_telling(trace) for name, trace in run.traces.items() if name != BASELINE}
        self._anchors = {
            incident: f"{prefix}-model{number}-alarm{incident.number}"
            for number, incidents in enumerate(self._listed.values(), 1)
            for incident in incidents
        }
        self.blamed = {incident: self._channels(incident)[:MOST_BLAMED] for incident in self._anchors}
        """The channels that each listed alarm's row names."""

    def _channels(self, incident: Incident) -> list[str]:
        """All that it ever named, beginning with those of its worst event."""
        alarms = incident.worst, *incident.raisings
        named = ([*(finding.channel for finding in each.findings), *each.channels] for each in alarms)
        return list(dict.fromkeys(name for names in named for name in names if name in self._run.signals))

    def elements(self) -> Iterator[Element]:
        run = self._run
        if rows := [self._fault_row(place, fault) for place, fault in enumerate(run.faults[:MOST_ROWS])]:
            yield from _listing("Faults", ["Fault", "From", "To", *run.traces], rows, len(run.faults))
        header = ["Alarm", "Raised", "Cleared", "Severity", "Verdict", "What", "Channels"]
        for name, incidents in self._listed.items():
            if rows := list(map(self._alarm_row, incidents)):
                yield from _listing(f"Alarms of {name}", header, rows, len(run.traces[name].incidents))
                yield from self._evidence(run.traces[name], incidents)
            else:
                yield tag("p", f"{name} raised no alarm.")

    def _time(self, sample: int) -> Element:
        timeline = self._run.timeline
        text = timeline.describe(min(sample, timeline.total - 1))
        return tag("span", text) if timeline.time(sample) is None else _whole(text)

    def _alarm_link(self, incident: Incident) -> Content:
        text = f"alarm {incident.number}"
        return tag("a", text, href=f"#{self._anchors[incident]}") if incident in self._anchors else text

    def _fault_link(self, number: int) -> Content:
        text = f"fault {number}"
        return tag("a", text, href=f"#{self._prefix}-fault{number}") if number <= MOST_ROWS else text

    def _fault_row(self, place: int, fault: Fault) -> list[Content]:
        start, end = self._time(fault.start), self._time(max(fault.start, fault.stop - 1))
        if fault.times:
            start, end = (_whole(self._run.timeline.format(time)) for time in fault.times)
        label = f": {fault.label}" if fault.label not in ("", "1", "true") else ""
        title = tag("span", f"{place + 1}{label}", id=f"{self._prefix}-fault{place + 1}")
        outcomes = (self._outcome(name, place, fault) for name in self._run.traces)
        return [title, start, "" if fault.is_moment else end, *outcomes]

    def _outcome(self, name: str, place: int, fault: Fault) -> Content:
        trace = self._run.traces[name]
        if not (catch := trace.catches[place]):
            if name != BASELINE and (already := [i for i in trace.incidents if i.is_open_at(fault.start)]):
                return tag("span", "missed; ", self._alarm_link(already[0]), " was already open")
            return "missed"
        told_at = fault.start + catch.samples
        if catch.seconds is not None:
            length = format_seconds(abs(catch.seconds))
        elif self._run.timeline.captures and trace.model.cycles:
            first, last = np.searchsorted(trace.windows["end"], [fault.start, told_at], "right")
            length = counted(abs(last - first), "cycle")
        elif self._run.timeline.captures:
            length = counted(round(abs(catch.samples) / trace.model.window), "capture")
        else:
            length = counted(abs(catch.samples), "sample")
        when = f"after {length}" if catch.samples > 0 else f"{length} before"
        if name == BASELINE:
            return when
        again = " raised again" * (catch.incident.first.end < told_at)
        return tag("span", f"{when}, by ", self._alarm_link(catch.incident), again)

    def _alarm_row(self, incident: Incident) -> list[Content]:
        severities = tag("div", incident.first.severity)
        for each in incident.raisings[1:]:
            step = "new findings" if each.reason == NEW_FINDINGS else each.severity
            severities.append(tag("div", f"{step} at ", self._time(each.end - 1)))
        verdict = [_VERDICTS[incident.verdict]] if incident.verdict != "fault" else []
        more = len(self._channels(incident)[MOST_BLAMED:])
        return [
            tag("span", str(incident.number), id=self._anchors[incident]),
            self._time(incident.first.end - 1),
            self._time(incident.cleared - 1) if incident.cleared else "still open",
            severities,
            tag("div", *(tag("div", each) for each in (*verdict, *map(self._fault_link, incident.faults)))),
            tag("div", *(tag("div", text) for text in wording.causes(incident.worst)[:_MOST_CAUSES])),
            ", ".join(self.blamed[incident]) + f" and {more:,} more" * bool(more),
        ]

    def _evidence(self, trace: Trace, incidents: list[Incident]) -> Iterator[Element]:
        """The findings, signal and spectrum of the alarms that kept them. Only the worst is unfolded."""
        kept = {each: each.samples for each in incidents if each.samples is not None}
        for incident, samples in kept.items():
            alarm = incident.worst
            yield tag(
                "details",
                tag("summary", f"Alarm {incident.number}: {alarm.severity} at ", self._time(alarm.end - 1)),
                tag("ul", *(tag("li", text) for text in wording.causes(alarm))),
                *evidence(trace.model, samples, self.blamed[incident]),
                **{"open": ""} if incident is max(kept, key=lambda each: each.severity) else {},
            )


def _most_telling(trace: Trace) -> list[Incident]:
    """The alarms that get a row: those that caught a listed fault, and then the worst."""
    catchers = {catch.incident for catch in trace.catches[:MOST_ROWS] if catch}
    ranked = sorted(trace.incidents, key=lambda each: (each not in catchers, -each.severity))
    return sorted(ranked[:MOST_ROWS], key=lambda each: each.number)


def _whole(time: str) -> Element:
    """A line may break between the date and the time of day, and nowhere else."""
    date, space, rest = time.partition(" ")
    parts: list[Content] = (
        [tag("span", date), space, tag("span", rest)] if ":" in rest else [tag("span", time)]
    )
    return tag("time", *parts)


def _listing(title: str, header: list[str], rows: Sequence[list[Content]], total: int) -> Iterator[Element]:
    yield tag("h4", title)
    yield table(header, rows, "events")
    if total > len(rows):
        yield tag("p", f"{total - len(rows):,} more rows are in the tables of --export.")
