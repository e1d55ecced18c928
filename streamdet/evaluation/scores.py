"""Decisions and alarms against the truth: false alarms, misses and delay."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from streamdet.arrays import Integers
from streamdet.evaluation.replay import H0, H1, INVALID, Trace

Truth = Literal["healthy", "fault", "unknown"]


class Stretch(msgspec.Struct, frozen=True):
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


def judge(trace: Trace, stretches: Sequence[Stretch]) -> Judgement:
    """Windows that hold both healthy and faulty samples count for neither."""
    starts = trace.ends - trace.window
    truths = np.full(len(starts), "mixed", dtype=object)
    for truth in ("healthy", "fault", "unknown"):
        truths[_count(stretches, truth, starts, trace.ends) == trace.window] = truth

    raised = np.array([incident.alarm.end for incident in trace.incidents], dtype=np.int64)
    onsets = np.array([incident.alarm.onset for incident in trace.incidents], dtype=np.int64)
    onsets = np.minimum(onsets, raised - trace.window)
    false = _count(stretches, "healthy", onsets, raised) == raised - onsets

    # The windows that told the operator something: an alarm was open, and the window bore it out.
    alarming = np.zeros(len(starts), dtype=np.bool_)
    for incident in trace.incidents:
        first, last = np.searchsorted(trace.ends, [incident.alarm.end, incident.cleared or np.inf])
        alarming[first:last] = trace.decisions[first:last] != H0
    alarming_ends = trace.ends[alarming]

    def delay(fault: Stretch) -> int | None:
        during = alarming_ends[np.searchsorted(alarming_ends, fault.start, side="right") :][:1]
        # An alarm waits for several windows, so that of a short fault can come just after it.
        about = raised[(onsets < fault.stop) & (raised > fault.start)][:1]
        ends = [*during[during < fault.stop + trace.window], *about]
        return int(min(ends)) - fault.start if ends else None

    delays = [delay(stretch) for stretch in stretches if stretch.truth == "fault"]
    return Judgement(trace, truths.tolist(), false.tolist(), delays)


def _count(stretches: Sequence[Stretch], truth: str, starts: Integers, stops: Integers) -> Integers:
    """How many samples of each span have this `truth`."""
    edges = [0, *(stretch.stop for stretch in stretches)]
    before = np.cumsum([0, *((s.stop - s.start) * (s.truth == truth) for s in stretches)])
    return np.asarray(np.rint(np.interp(stops, edges, before) - np.interp(starts, edges, before)), np.int64)


def score(detector: str, files: Sequence[tuple[Judgement, Sequence[Stretch], float | None]]) -> Score:
    """Pool each file's judgement, given with its stretches and its sample rate."""
    healthy = [sum(s.stop - s.start for s in stretches if s.truth == "healthy") for _, stretches, _ in files]
    rates = [rate or np.nan for _, _, rate in files]
    judgements = [judgement for judgement, _, _ in files]
    timed = not np.isnan(rates).any()
    hours = float(np.divide(healthy, rates).sum()) / 3600 if timed else None
    false_alarms = sum(sum(judgement.false) for judgement in judgements)
    caught = [(d, rate) for o, rate in zip(judgements, rates, strict=True) for d in o.delays if d is not None]
    delays, seconds = [d for d, _ in caught], [d / rate for d, rate in caught if timed]
    faults = sum(len(judgement.delays) for judgement in judgements)
    decisions = np.concatenate([judgement.trace.decisions for judgement in judgements])
    truths = np.array([truth for judgement in judgements for truth in judgement.truths], dtype=object)
    when_healthy, when_faulty = decisions[truths == "healthy"], decisions[truths == "fault"]
    return Score(
        detector=detector,
        healthy_samples=sum(healthy),
        healthy_hours=hours,
        false_alarms=false_alarms,
        false_alarms_per_hour=false_alarms / hours if hours else None,
        faults=faults,
        missed=faults - len(caught),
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
