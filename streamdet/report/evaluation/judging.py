"""One detector's alarms against the truth: which fault each belongs to, and which are false."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.traces import H1, Incident, Trace
from streamdet.report.evaluation.truth import Fault, LabelledSpan, Truth
from streamdet.report.wording import is_about_inputs

Verdict = Literal["fault", "false", "sensor", "inputs", "unlabelled"]


class Catch(msgspec.Struct, frozen=True):
    """The first word of a fault. The delay is negative, or 0, for a warning that came before it."""

    incident: int  # a place in the trace's incidents
    samples: int
    seconds: float | None

    @property
    def is_early(self) -> bool:
        return self.samples <= 0


class Judgement(msgspec.Struct, frozen=True):
    """One detector on one file."""

    trace: Trace
    truths: list[str]  # per window: a Truth, or "mixed"
    verdicts: list[Verdict]  # per incident
    faults_of: list[list[int]]  # per incident, the places of the faults that it told of
    catches: list[Catch | None]  # per fault; None for a miss
    watched: dict[Truth, int]  # samples, less those of unbroken stretches too short for a window


def judge(
    trace: Trace,
    spans: Sequence[LabelledSpan],
    faults: Sequence[Fault],
    timeline: Timeline,
    gaps: Sequence[int] = (),
) -> Judgement:
    """Windows that hold both healthy and faulty samples count for neither."""
    truths = np.full(len(trace.ends), "mixed", dtype=object)
    edges = np.array([0, *gaps, spans[-1].stop])
    watched, (starts, stops) = {}, trace.spans
    shortest = (stops - starts).min(initial=trace.window)
    for truth in get_args(Truth):
        truths[_count(spans, truth, starts, stops) == stops - starts] = truth
        watched[truth] = int(_count(spans, truth, edges[:-1], edges[1:])[np.diff(edges) >= shortest].sum())

    calls = _calls(trace)
    faults_of: list[list[int]] = [[] for _ in trace.incidents]
    catches: list[Catch | None] = []
    latest_stop = 0  # of the faults so far
    for place, fault in enumerate(faults):
        own = _calls_for(fault, latest_stop, calls)
        first = int(np.searchsorted(trace.ends, fault.start, side="right"))
        if (fault.start <= latest_stop or trace.cycles is not None) and H1 in trace.decisions[
            first : first + 1
        ]:
            # Where one fault runs straight into the next, one alarm serves for both, as for bad parts.
            own += [(int(trace.ends[first]), at) for at in open_at(trace, fault.start) if faults_of[at]]
        for incident in {incident for _, incident in own}:
            faults_of[incident].append(place)
        catches.append(_catch(fault, *min(own), timeline) if own else None)
        latest_stop = max(latest_stop, fault.stop)

    raised = np.array([each.alarm.end for each in trace.incidents], dtype=np.int64)
    onsets = np.array([_onset(each, trace) for each in trace.incidents], dtype=np.int64)
    is_healthy = _count(spans, "healthy", onsets, raised) == raised - onsets
    verdicts = list(map(_verdict, trace.incidents, faults_of, is_healthy))
    return Judgement(trace, truths.tolist(), verdicts, faults_of, catches, watched)


def open_at(trace: Trace, sample: int) -> list[int]:
    """The places of the incidents that had been raised, and had not cleared."""
    return [
        place
        for place, each in enumerate(trace.incidents)
        if each.alarm.end <= sample < (each.cleared or math.inf)
    ]


def _onset(incident: Incident, trace: Trace) -> int:
    start = trace.start_of(incident.alarm.end)
    # The onset of a cycle that a trigger has cut is the idle sample before it.
    return (
        start
        if trace.cycles is not None and incident.alarm.onset == start - 1
        else min(incident.alarm.onset, start)
    )


def _calls(trace: Trace) -> Floats:
    """Each time that an alarm was raised, or raised again: the samples behind that, its clearing, its place.

    Missing samples and unfamiliar inputs say nothing of the machine.
    """
    calls = [
        (
            _onset(incident, trace) if alarm is incident.alarm else trace.start_of(alarm.end),
            alarm.end,
            incident.cleared or math.inf,
            place,
        )
        for place, incident in enumerate(trace.incidents)
        if incident.alarm.reason != "missing" and not is_about_inputs(incident.alarm)
        for alarm in (incident.alarm, *incident.worsenings)
    ]
    return np.reshape(calls, (-1, 4)).T


def _calls_for(fault: Fault, latest_stop: int, calls: Floats) -> list[tuple[int, int]]:
    """The sample and the incident of each call that tells of `fault`."""
    onsets, ends, cleared, incidents = calls
    # An alarm waits for several windows, so that of a short fault can come just after it.
    tells = (onsets < fault.stop) & (ends > fault.start)
    # What was said of an earlier fault is no warning of this one.
    is_early = (ends <= fault.start) & (onsets >= latest_stop)
    if fault.lead_start is not None:
        tells |= is_early & (ends > fault.lead_start)
    elif fault.is_event:  # A list says when a failure was noticed, and not when it began.
        tells |= is_early & (fault.start < cleared)
    return [(int(end), int(incident)) for end, incident in zip(ends[tells], incidents[tells], strict=True)]


def _catch(fault: Fault, end: int, incident: int, timeline: Timeline) -> Catch:
    if fault.times:
        seconds: float | None = timeline.clock(end - 1) - fault.times[0]
    elif end > fault.start:
        seconds = timeline.elapsed(fault.start, end)
    else:
        seconds = (lead := timeline.elapsed(end - 1, fault.start)) and -lead
    return Catch(incident, end - fault.start, seconds)


def _verdict(incident: Incident, faults: list[int], is_healthy: bool) -> Verdict:
    """Labels speak of the machine, so they cannot make an alarm about a sensor false."""
    if is_about_inputs(incident.alarm):
        return "inputs"
    if incident.alarm.kind == "sensor":
        return "sensor"
    return "fault" if faults else "false" if is_healthy else "unlabelled"


def _count(spans: Sequence[LabelledSpan], truth: str, starts: Integers, stops: Integers) -> Integers:
    """How many samples from each start to its stop have this `truth`."""
    edges = [0, *(span.stop for span in spans)]
    before = np.cumsum([0, *((s.stop - s.start) * (s.truth == truth) for s in spans)])
    return np.asarray(np.rint(np.interp(stops, edges, before) - np.interp(starts, edges, before)), np.int64)
