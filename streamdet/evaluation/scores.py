"""Decisions and alarms against the truth: false alarms, misses and delay."""

import itertools
import math
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from streamdet.arrays import Integers
from streamdet.evaluation.timeline import Timeline
from streamdet.evaluation.traces import H0, H1, INVALID, Trace
from streamdet.wording import is_about_inputs

Truth = Literal["healthy", "fault", "unknown"]


class LabelledSpan(msgspec.Struct, frozen=True):
    """Samples `start` up to `stop` of a file, all with one label."""

    start: int
    stop: int
    label: str
    truth: Truth


class Judgement(msgspec.Struct, frozen=True):
    """One detector on one file."""

    trace: Trace
    truths: list[str]  # per window: a Truth, or "mixed"
    false: list[bool]  # per incident
    delays: list[int | None]  # per fault, in samples; None for a miss
    healthy_samples: int  # less those of unbroken stretches too short for a window


class Score(msgspec.Struct, frozen=True):
    """One detector on all files. A figure is None where the files hold nothing to measure it on."""

    detector: str
    healthy_samples: int
    healthy_hours: float | None
    false_alarms: int
    false_alarms_per_hour: float | None
    faults: int
    missed: int
    median_delay_samples: float | None
    median_delay_seconds: float | None
    longest_delay_samples: int | None
    longest_delay_seconds: float | None
    healthy_windows: int
    false_alarm_rate: float | None  # healthy windows that were not H0
    fault_windows: int
    detection_rate: float | None  # fault windows that were H1
    invalid_windows: int


def judge(trace: Trace, spans: Sequence[LabelledSpan], gaps: Sequence[int] = ()) -> Judgement:
    """Windows that hold both healthy and faulty samples count for neither."""
    starts = trace.ends - trace.window
    truths = np.full(len(starts), "mixed", dtype=object)
    for truth in ("healthy", "fault", "unknown"):
        truths[_count(spans, truth, starts, trace.ends) == trace.window] = truth

    raised = np.array([incident.alarm.end for incident in trace.incidents], dtype=np.int64)
    onsets = np.array([incident.alarm.onset for incident in trace.incidents], dtype=np.int64)
    onsets = np.minimum(onsets, raised - trace.window)
    false = _count(spans, "healthy", onsets, raised) == raised - onsets
    # A notice of unfamiliar inputs is neither false nor a catch.
    is_alarm = np.array([not is_about_inputs(each.alarm) for each in trace.incidents], dtype=np.bool_)
    false &= is_alarm

    # An alarm about missing samples says nothing of the machine, and a false one was not raised for a fault.
    telling = (
        is_alarm
        & ~false
        & np.array([each.alarm.reason != "missing" for each in trace.incidents], dtype=np.bool_)
    )

    def delay(fault: LabelledSpan, follows_fault: bool) -> int | None:
        # An alarm waits for several windows, so that of a short fault can come just after it.
        ends = raised[telling & (onsets < fault.stop) & (raised > fault.start)][:1].tolist()
        first = int(np.searchsorted(trace.ends, fault.start, side="right"))
        if follows_fault and first < len(starts) and trace.decisions[first] == H1:
            # Where one fault runs straight into the next, one alarm serves for both.
            for incident in itertools.compress(trace.incidents, telling):
                if incident.alarm.end <= fault.start < (incident.cleared or math.inf):
                    ends.append(int(trace.ends[first]))
        return min(ends) - fault.start if ends else None

    delays = [
        delay(span, place > 0 and spans[place - 1].truth == "fault")
        for place, span in enumerate(spans)
        if span.truth == "fault"
    ]
    edges = np.array([0, *gaps, spans[-1].stop])
    healthy = _count(spans, "healthy", edges[:-1], edges[1:])[np.diff(edges) >= trace.window]
    return Judgement(trace, truths.tolist(), false.tolist(), delays, int(healthy.sum()))


def _count(spans: Sequence[LabelledSpan], truth: str, starts: Integers, stops: Integers) -> Integers:
    """How many samples from each start to its stop have this `truth`."""
    edges = [0, *(span.stop for span in spans)]
    before = np.cumsum([0, *((s.stop - s.start) * (s.truth == truth) for s in spans)])
    return np.asarray(np.rint(np.interp(stops, edges, before) - np.interp(starts, edges, before)), np.int64)


def _healthy_seconds(judgement: Judgement, spans: Sequence[LabelledSpan], timeline: Timeline) -> float | None:
    if not timeline.captures:
        return judgement.healthy_samples / timeline.rate if timeline.rate else None
    seconds = [timeline.elapsed(each.start, each.stop) for each in spans if each.truth == "healthy"]
    return None if None in seconds else sum(each or 0.0 for each in seconds)


def delay_seconds(
    judgement: Judgement, spans: Sequence[LabelledSpan], timeline: Timeline
) -> list[float | None]:
    """Each fault's delay by the recording's clock; None for a miss, or where there is no clock."""
    faults = [span for span in spans if span.truth == "fault"]
    return [
        None if delay is None else timeline.elapsed(fault.start, fault.start + delay)
        for fault, delay in zip(faults, judgement.delays, strict=True)
    ]


def score(detector: str, streams: Sequence[tuple[Judgement, Sequence[LabelledSpan], Timeline]]) -> Score:
    """Pool the judgements of all the streams."""
    judgements = [judgement for judgement, _, _ in streams]
    healthy = [_healthy_seconds(*stream) for stream in streams]
    hours = None if None in healthy else sum(each or 0.0 for each in healthy) / 3600
    false_alarms = sum(sum(judgement.false) for judgement in judgements)
    faults = sum(len(judgement.delays) for judgement in judgements)
    delays = [delay for judgement in judgements for delay in judgement.delays if delay is not None]
    seconds = [delay for stream in streams for delay in delay_seconds(*stream) if delay is not None]
    if len(seconds) < len(delays):
        seconds = []
    decisions = np.concatenate([judgement.trace.decisions for judgement in judgements])
    truths = np.array([truth for judgement in judgements for truth in judgement.truths], dtype=object)
    when_healthy, when_faulty = decisions[truths == "healthy"], decisions[truths == "fault"]
    return Score(
        detector=detector,
        healthy_samples=sum(judgement.healthy_samples for judgement in judgements),
        healthy_hours=hours,
        false_alarms=false_alarms,
        false_alarms_per_hour=false_alarms / hours if hours else None,
        faults=faults,
        missed=faults - len(delays),
        median_delay_samples=float(np.median(delays)) if delays else None,
        median_delay_seconds=float(np.median(seconds)) if seconds else None,
        longest_delay_samples=max(delays, default=None),
        longest_delay_seconds=max(seconds, default=None),
        healthy_windows=len(when_healthy),
        false_alarm_rate=float(np.mean(when_healthy != H0)) if len(when_healthy) else None,
        fault_windows=len(when_faulty),
        detection_rate=float(np.mean(when_faulty == H1)) if len(when_faulty) else None,
        invalid_windows=int(np.sum(decisions == INVALID)),
    )
