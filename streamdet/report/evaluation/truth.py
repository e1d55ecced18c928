"""What labels and a list of events say of each sample: that it is healthy or faulty, or nothing."""

import bisect
import itertools
from collections.abc import Sequence
from datetime import UTC
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.model import Model
from streamdet.recordings.exclusion import span_bounds
from streamdet.recordings.labels import canonical, usual_normal
from streamdet.recordings.span_lists import Event
from streamdet.recordings.types import Tally
from streamdet.report.evaluation.timeline import Timeline
from streamdet.signals.names import listed
from streamdet.signals.zones import zone_named

Truth = Literal["healthy", "fault", "lead", "unknown"]
"""In the lead before a fault an alarm is welcome, but is not required."""


class Span(msgspec.Struct, frozen=True):
    """Samples `start` up to `stop` of a file, all with one label."""

    start: int
    stop: int
    label: str
    truth: Truth = "unknown"


class Fault(msgspec.Struct, frozen=True):
    """A run of one fault label, or an event of a list. One after the recording's end has no samples."""

    start: int
    stop: int
    label: str
    is_event: bool = False
    times: tuple[float, float] | None = None  # of an event, as listed, where the recording has a clock
    lead_start: int | None = None  # the sample from which an alarm warns of it, if a lead was given

    @property
    def is_moment(self) -> bool:
        """Whether a list gives only one time for it."""
        return self.times[0] == self.times[1] if self.times else self.is_event and self.stop - self.start <= 1


def label_truths(labels: set[str], normal: set[str], faulty: set[str], model: Model) -> dict[str, Truth]:
    """What each label means. Rows left unlabelled are healthy only where just the faults are marked."""
    named = [each for each in model.report["classes"] if each["name"]]
    modes = {canonical(each["name"]) for each in named if each["normal"]}
    faults = {canonical(each["name"]) for each in named if not each["normal"]} | {"1", "true"}
    if not normal:
        normal = (usual_normal(labels) | (labels & modes)) - faulty
    if not normal and any(labels):
        normal = labels - faulty if faulty else labels & {""}
    if not normal and not faulty and labels - faults - {""}:
        raise InputError(f"which of the labels {listed(sorted(labels))} are healthy? Give --normal-label")
    faulty = faulty or labels - normal - {""}
    return {
        label: "healthy" if label in normal else "fault" if label in faulty else "unknown" for label in labels
    }


def place_events(
    events: Sequence[Event], timelines: Sequence[Timeline], window: int, lead: float | None, tally: Tally
) -> list[list[Fault]]:
    """The events of each stream. A failure often ends the recording, so one just after the end counts too."""
    placed: list[list[Fault]] = [[] for _ in timelines]
    if not events:
        return placed
    if any(not each.dated and (each.captures or len(timelines) > 1) for each in timelines):
        raise InputError("the files have no dates, so no event can be placed among them: give one recording")
    firsts, lasts = np.transpose([(each.clock(0), each.clock(each.total - 1)) for each in timelines])
    first, spans = timelines[0], [(event.since, event.until) for event in events]
    zone = zone_named(first.zone) if first.zone else UTC
    bounds = span_bounds(spans, firsts.min() if first.stamped else None, first.rate, zone, "the events")
    for event, (since, until) in zip(events, bounds.tolist(), strict=True):
        holders = np.flatnonzero(((firsts < until) | (firsts == since)) & (since <= lasts)).tolist()
        if not holders:
            before = int(np.where(lasts < since, lasts, -np.inf).argmax())
            timeline = timelines[before]
            one_window = timeline.clock(min(window, timeline.total - 1)) - firsts[before]
            if 0 < since - lasts[before] <= max(one_window, timeline.on_clock(lead) if lead else 0):
                holders = [before]
            else:
                tally.add("events outside the recordings, not scored", 1, str(event.since))
        for holder in holders:
            timeline = timelines[holder]
            start, stop = timeline.position(since), timeline.position(until)
            if since == until and start < timeline.total:
                stop += 1
            times = (since, until) if timeline.stamped else None
            placed[holder].append(Fault(start, stop, event.name, True, times))
    return placed


def all_faults(
    spans: Sequence[Span], events: Sequence[Fault], lead: float | None, timeline: Timeline
) -> list[Fault]:
    """In order, each with its `lead` in seconds. An event within a labelled fault is that fault."""
    labelled = [Fault(span.start, span.stop, span.label) for span in spans if span.truth == "fault"]
    faults = labelled + [e for e in events if not any(f.start <= e.start < f.stop for f in labelled)]
    if lead:
        begins = (each.times[0] if each.times else timeline.clock(each.start) for each in faults)
        starts = [timeline.position(at - timeline.on_clock(lead)) for at in begins]
        faults = [replace(each, lead_start=start) for each, start in zip(faults, starts, strict=True)]
    return sorted(faults, key=lambda each: each.start)


def with_faults(spans: Sequence[Span], faults: Sequence[Fault]) -> list[Span]:
    """The spans, with the leads laid over them, and the faults over those."""
    layers = [Span(f.lead_start, f.start, "", "lead") for f in faults if f.lead_start is not None]
    layers += [Span(f.start, f.stop, f.label, "fault") for f in faults]
    edges = sorted({edge for each in (*spans, *layers) for edge in (each.start, each.stop)})
    tops = dict.fromkeys(edges[:-1], spans[0])
    for each in (*spans, *layers):
        covered = edges[bisect.bisect_left(edges, each.start) : bisect.bisect_left(edges, each.stop)]
        tops.update(dict.fromkeys(covered, each))
    return [replace(tops[start], start=start, stop=stop) for start, stop in itertools.pairwise(edges)]
