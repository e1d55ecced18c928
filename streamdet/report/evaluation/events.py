"""Placing a list of events, such as logged failures, and the lead before each fault, in recordings."""

import bisect
import itertools
from collections.abc import Sequence
from datetime import UTC

import numpy as np
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.exclusion import span_bounds
from streamdet.recordings.span_lists import Event
from streamdet.recordings.types import Tally
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.truth import Fault, LabelledSpan
from streamdet.signals.zones import zone_named


def place_events(
    events: Sequence[Event], timelines: Sequence[Timeline], window: int, lead: float | None, tally: Tally
) -> list[list[Fault]]:
    """The events of each stream. A failure often ends the recording, so one just after the end counts too."""
    placed: list[list[Fault]] = [[] for _ in timelines]
    if not events:
        return placed
    if any(not each.dated and (each.captures or len(timelines) > 1) for each in timelines):
        raise InputError("the files have no dates, so no event can be placed among them: give one recording")
    spans = [(event.since, event.until) for event in events]
    firsts, lasts = np.transpose([(each.clock(0), each.clock(each.total - 1)) for each in timelines])
    first = timelines[0]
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
    labelled: Sequence[Fault], events: Sequence[Fault], lead: float | None, timeline: Timeline
) -> list[Fault]:
    """In order, each with its `lead` in seconds. An event within a labelled fault is that fault."""
    faults = [*labelled]
    faults += [e for e in events if not any(f.start <= e.start < f.stop for f in labelled)]
    if lead:
        begins = (each.times[0] if each.times else timeline.clock(each.start) for each in faults)
        starts = [timeline.position(at - timeline.on_clock(lead)) for at in begins]
        faults = [replace(each, lead_start=start) for each, start in zip(faults, starts, strict=True)]
    return sorted(faults, key=lambda each: each.start)


def with_faults(spans: Sequence[LabelledSpan], faults: Sequence[Fault]) -> list[LabelledSpan]:
    """The spans, with the leads laid over them, and the faults over those."""
    layers = [LabelledSpan(f.lead_start, f.start, "", "lead") for f in faults if f.lead_start is not None]
    layers += [LabelledSpan(f.start, f.stop, f.label, "fault") for f in faults]
    edges = sorted({edge for each in (*spans, *layers) for edge in (each.start, each.stop)})
    tops = dict.fromkeys(edges[:-1], spans[0])
    for each in (*spans, *layers):
        covered = edges[bisect.bisect_left(edges, each.start) : bisect.bisect_left(edges, each.stop)]
        tops.update(dict.fromkeys(covered, each))
    return [replace(tops[start], start=start, stop=stop) for start, stop in itertools.pairwise(edges)]
