"""One detector's alarms against the truth: which fault each belongs to, and which are false."""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.detection.alarms import Alarm
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.traces import H1, Catch, Trace
from streamdet.report.evaluation.truth import Fault, Span, Truth
from streamdet.report.wording import is_about_inputs


def judge(trace: Trace, spans: Sequence[Span], faults: Sequence[Fault], timeline: Timeline) -> None:
    """Fill in the trace's `truths` and `catches`, and each incident's `faults` and `verdict`."""
    starts, stops = trace.windows["start"], trace.windows["stop"]
    ends = np.ascontiguousarray(trace.windows["end"])
    trace.truths = np.full(len(ends), "mixed", dtype=object)
    for truth in get_args(Truth):
        trace.truths[count(spans, truth, starts, stops) == stops - starts] = truth

    def first_sample(alarm: Alarm) -> int:
        """Of those that an alarm was raised on: from its onset the first time, and later its window's."""
        start = int(starts[np.searchsorted(ends, alarm.end)])
        # The onset of a cycle that a trigger has cut is the idle sample before it.
        is_idle = trace.model.cycles and alarm.onset == start - 1
        return start if is_idle or alarm.end > alarm.raised_at else min(alarm.onset, start)

    # Missing samples and unfamiliar inputs say nothing of the machine.
    raisings = [
        (first_sample(alarm), alarm.end, each.cleared or math.inf, each.number)
        for each in trace.incidents
        if each.first.reason != "missing" and not is_about_inputs(each.first)
        for alarm in each.raisings
    ]
    columns, latest_stop = np.reshape(raisings, (-1, 4)).T, 0
    for number, fault in enumerate(faults, 1):
        told = _raisings_for(fault, latest_stop, columns)
        # Where one fault runs straight into the next, one alarm serves for both, as it does for bad parts.
        first = np.searchsorted(ends, fault.start, side="right")
        follows_on = fault.start <= latest_stop or trace.model.cycles
        if follows_on and H1 in trace.windows["decision"][first : first + 1]:
            still_open = (each for each in trace.incidents if each.faults and each.is_open_at(fault.start))
            told += [(int(ends[first]), each.number) for each in still_open]
        for incident in {trace.incidents[each - 1] for _, each in told}:
            incident.faults.append(number)
        trace.catches.append(_catch(trace, fault, *min(told), timeline) if told else None)
        latest_stop = max(latest_stop, fault.stop)

    onsets = np.array([first_sample(each.first) for each in trace.incidents], np.int64)
    raised = np.array([each.first.end for each in trace.incidents], np.int64)
    are_healthy = count(spans, "healthy", onsets, raised) == raised - onsets
    for incident, is_healthy in zip(trace.incidents, are_healthy, strict=True):
        if incident.first.kind == "sensor":  # Labels speak of the machine, so they cannot make this false.
            incident.verdict = "inputs" if is_about_inputs(incident.first) else "sensor"
        else:
            incident.verdict = "fault" if incident.faults else "false" if is_healthy else "unlabelled"


def _raisings_for(fault: Fault, latest_stop: int, columns: Floats) -> list[tuple[int, int]]:
    """The sample and the incident of each that tells of `fault`. Earlier faults end by `latest_stop`."""
    onsets, ends, cleared, numbers = columns
    # An alarm waits for several windows, so that of a short fault can come just after it.
    tells = (onsets < fault.stop) & (ends > fault.start)
    # What was said of an earlier fault is no warning of this one.
    is_early = (ends <= fault.start) & (onsets >= latest_stop)
    if fault.lead_start is not None:
        tells |= is_early & (ends > fault.lead_start)
    elif fault.is_event:  # A list says when a failure was noticed, and not when it began.
        tells |= is_early & (fault.start < cleared)
    return [(int(end), int(number)) for end, number in zip(ends[tells], numbers[tells], strict=True)]


def _catch(trace: Trace, fault: Fault, end: int, number: int, timeline: Timeline) -> Catch:
    if fault.times:
        seconds: float | None = timeline.clock(end - 1) - fault.times[0]
    elif end > fault.start:
        seconds = timeline.elapsed(fault.start, end)
    else:
        seconds = (lead := timeline.elapsed(end - 1, fault.start)) and -lead
    return Catch(trace.incidents[number - 1], end - fault.start, seconds)


def count(spans: Sequence[Span], truth: Truth, starts: Integers, stops: Integers) -> Integers:
    """How many samples from each start to its stop have this `truth`."""
    edges = [0, *(span.stop for span in spans)]
    before = np.cumsum([0, *((s.stop - s.start) * (s.truth == truth) for s in spans)])
    return np.asarray(np.rint(np.interp(stops, edges, before) - np.interp(starts, edges, before)), np.int64)
