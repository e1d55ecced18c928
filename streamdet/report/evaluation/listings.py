"""The report's lists of one file's faults and alarms, which link to each other."""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.common.decisions import NEW_FINDINGS, SEVERITIES
from streamdet.model import Model
from streamdet.report import wording
from streamdet.report.charts.evidence import MOST_BLAMED, evidence
from streamdet.report.charts.markup import Content, table, tag
from streamdet.report.evaluation.judging import Catch, open_at
from streamdet.report.evaluation.runs import BASELINE, Run
from streamdet.report.evaluation.traces import Incident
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
    """Faults and each model's alarms are numbered from 1. `prefix` keeps the anchors of files apart."""

    def __init__(self, run: Run, models: Mapping[str, Model], prefix: str) -> None:
        self._run, self._models, self._prefix = run, models, prefix
        self._listed = {name: self._most_telling(name) for name in models}

    def _most_telling(self, name: str) -> list[int]:
        judgement = self._run.judgements[name]
        catchers = {catch.incident for catch in judgement.catches[:MOST_ROWS] if catch}

        def rank(place: int) -> tuple[bool, int]:
            return place not in catchers, -SEVERITIES.index(judgement.trace.incidents[place].worst.severity)

        return sorted(sorted(range(len(judgement.verdicts)), key=rank)[:MOST_ROWS])

    def incidents(self, name: str) -> Iterator[tuple[int, Incident]]:
        """A model's alarms that have a row, with their places."""
        return ((place, self._run.judgements[name].trace.incidents[place]) for place in self._listed[name])

    def blamed(self, incident: Incident) -> list[str]:
        """The channels that its row names."""
        return [name for name in incident.channels if name in self._run.signals][:MOST_BLAMED]

    def elements(self) -> Iterator[Element]:
        run = self._run
        if run.faults:
            rows = [self._fault_row(place, fault) for place, fault in enumerate(run.faults[:MOST_ROWS])]
            yield from _listing("Faults", ["Fault", "From", "To", *run.judgements], rows, len(run.faults))
        header = ["Alarm", "Raised", "Cleared", "Severity", "Verdict", "What", "Channels"]
        for name in self._models:
            if rows := [self._alarm_row(name, *each) for each in self.incidents(name)]:
                yield from _listing(f"Alarms of {name}", header, rows, len(run.judgements[name].verdicts))
                yield from self._evidence(name)
            else:
                yield tag("p", f"{name} raised no alarm.")

    def _time(self, sample: int) -> Element:
        timeline = self._run.timeline
        text = timeline.describe(min(sample, timeline.total - 1))
        return tag("span", text) if timeline.time(sample) is None else _whole(text)

    def _anchor(self, name: str | None, place: int) -> str:
        """Of a model's alarm, or with no `name` of a fault."""
        kind = "fault" if name is None else f"model{list(self._models).index(name) + 1}-alarm"
        return f"{self._prefix}-{kind}{place + 1}"

    def _link(self, name: str | None, place: int) -> Content:
        text = f"{'fault' if name is None else 'alarm'} {place + 1}"
        has_row = place < MOST_ROWS if name is None else place in self._listed[name]
        return tag("a", text, href=f"#{self._anchor(name, place)}") if has_row else text

    def _fault_row(self, place: int, fault: Fault) -> list[Content]:
        ends = [self._time(fault.start), self._time(max(fault.start, fault.stop - 1))]
        if fault.times:
            ends = [_whole(self._run.timeline.format(time)) for time in fault.times]
        label = f": {fault.label}" if fault.label not in ("", "1", "true") else ""
        return [
            tag("span", f"{place + 1}{label}", id=self._anchor(None, place)),
            ends[0],
            "" if fault.is_moment else ends[1],
            *(self._outcome(name, fault, each.catches[place]) for name, each in self._run.judgements.items()),
        ]

    def _outcome(self, name: str, fault: Fault, catch: Catch | None) -> Content:
        trace = self._run.judgements[name].trace
        if not catch:
            if name != BASELINE and (already := open_at(trace, fault.start)):
                return tag("span", "missed; ", self._link(name, already[0]), " was already open")
            return "missed"
        if catch.seconds is not None:
            length = format_seconds(abs(catch.seconds))
        elif self._run.timeline.captures:
            first, last = np.searchsorted(trace.ends, [fault.start, fault.start + catch.samples], "right")
            count = round(abs(catch.samples) / trace.window) if trace.cycles is None else abs(last - first)
            length = counted(count, "capture" if trace.cycles is None else "cycle")
        else:
            length = counted(abs(catch.samples), "sample")
        when = f"{length} before" if catch.is_early else f"after {length}"
        if name == BASELINE:
            return when
        again = " raised again" * (trace.incidents[catch.incident].alarm.end < fault.start + catch.samples)
        return tag("span", f"{when}, by ", self._link(name, catch.incident), again)

    def _alarm_row(self, name: str, place: int, incident: Incident) -> list[Content]:
        judgement = self._run.judgements[name]
        severities = tag("div", incident.alarm.severity)
        for each in incident.worsenings:
            step = "new findings" if each.reason == NEW_FINDINGS else each.severity
            severities.append(tag("div", f"{step} at ", self._time(each.end - 1)))
        verdict = [self._link(None, fault) for fault in judgement.faults_of[place]]
        if judgement.verdicts[place] != "fault":
            verdict.insert(0, _VERDICTS[judgement.verdicts[place]])
        blamed = self.blamed(incident)
        more = len(self._run.signals.keys() & incident.channels) - len(blamed)
        return [
            tag("span", str(place + 1), id=self._anchor(name, place)),
            self._time(incident.alarm.end - 1),
            self._time(incident.cleared - 1) if incident.cleared else "still open",
            severities,
            tag("div", *(tag("div", each) for each in verdict)),
            tag("div", *(tag("div", text) for text in wording.causes(incident.worst)[:_MOST_CAUSES])),
            ", ".join(blamed) + f" and {more:,} more" * bool(more),
        ]

    def _evidence(self, name: str) -> Iterator[Element]:
        """The findings, signal and spectrum of the alarms that kept them. Only the worst is unfolded."""
        kept = [
            (place, each, each.samples) for place, each in self.incidents(name) if each.samples is not None
        ]
        worst = max(kept, key=lambda each: SEVERITIES.index(each[1].worst.severity), default=[None])[0]
        for place, incident, samples in kept:
            alarm = incident.worst
            yield tag(
                "details",
                tag("summary", f"Alarm {place + 1}: {alarm.severity} at ", self._time(alarm.end - 1)),
                tag("ul", *(tag("li", text) for text in wording.causes(alarm))),
                *evidence(self._models[name], samples, self.blamed(incident)),
                **{"open": ""} if place == worst else {},
            )


def _whole(time: str) -> Element:
    """A line may break between the date and the time of day, and nowhere else."""
    date, space, rest = time.partition(" ")
    return (
        tag("time", tag("span", date), space, tag("span", rest))
        if ":" in rest
        else tag("time", tag("span", time))
    )


def _listing(title: str, header: list[str], rows: Sequence[list[Content]], total: int) -> Iterator[Element]:
    yield tag("h4", title)
    yield table(header, rows, "events")
    if total > len(rows):
        yield tag("p", f"{total - len(rows):,} more rows are in the tables of --export.")
