"""The figures of all streams, pooled, and as a table: false alarms, misses, delay and lead."""

from collections import Counter
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from streamdet.report.evaluation.judging import count
from streamdet.report.evaluation.runs import Run
from streamdet.report.evaluation.traces import H1, INVALID
from streamdet.report.evaluation.truth import Truth
from streamdet.signals.units import format_number, format_seconds

_NOTHING = "–"


class Score(msgspec.Struct, frozen=True):
    """One detector on all files. A figure is None where the files hold nothing to measure it on."""

    detector: str
    healthy_samples: int
    healthy_hours: float | None
    false_alarms: int | None
    false_alarms_per_hour: float | None
    faults: int
    missed: int
    median_delay_samples: float | None
    median_delay_seconds: float | None
    longest_delay_samples: int | None
    longest_delay_seconds: float | None
    healthy_windows: int
    false_alarm_rate: float | None  # healthy windows that were H1, of those that were valid
    fault_windows: int
    detection_rate: float | None  # fault windows that were H1
    invalid_windows: int
    caught_early: int
    median_lead_samples: float | None
    median_lead_seconds: float | None
    sensor_alarms: int
    unlabelled_samples: int
    unlabelled_hours: float | None
    unlabelled_alarms: int
    unlabelled_windows: int
    unlabelled_rate: float | None  # unlabelled windows that were H1, of those that were valid


def _watched(detector: str, runs: Sequence[Run], truth: Truth) -> tuple[int, float | None]:
    """The samples with this `truth`, less unbroken stretches too short for a decision; and their hours."""
    total, seconds = 0, list[float | None]()
    for run in runs:
        trace, timeline = run.traces[detector], run.timeline
        edges = np.array([0, *timeline.gaps, timeline.total])
        shortest = (trace.windows["stop"] - trace.windows["start"]).min(initial=trace.model.window)
        samples = int(count(run.spans, truth, edges[:-1], edges[1:])[np.diff(edges) >= shortest].sum())
        total += samples
        if timeline.captures:
            seconds += [timeline.elapsed(each.start, each.stop) for each in run.spans if each.truth == truth]
        else:
            seconds.append(samples / timeline.rate if timeline.rate else None)
    return total, None if None in seconds else sum(filter(None, seconds)) / 3600


def _pooled(pool: Callable[[list[float]], float], lengths: Sequence[float | None]) -> float | None:
    return float(pool([abs(each or 0) for each in lengths])) if lengths and None not in lengths else None


def score(detector: str, runs: Sequence[Run]) -> Score:
    traces = [run.traces[detector] for run in runs]
    verdicts = Counter(incident.verdict for trace in traces for incident in trace.incidents)
    catches = [catch for trace in traces for catch in trace.catches]
    early = [catch for catch in catches if catch and catch.samples <= 0]
    late = [catch for catch in catches if catch and catch.samples > 0]
    decisions = np.concatenate([trace.windows["decision"] for trace in traces])
    truths, is_valid = np.concatenate([trace.truths for trace in traces]), decisions != INVALID
    healthy, faulty, unlabelled = (
        decisions[which] == H1
        for which in (is_valid & (truths == "healthy"), truths == "fault", is_valid & (truths == "unknown"))
    )
    healthy_samples, hours = _watched(detector, runs, "healthy")
    unlabelled_samples, unlabelled_hours = _watched(detector, runs, "unknown")
    return Score(
        detector=detector,
        healthy_samples=healthy_samples,
        healthy_hours=hours,
        false_alarms=verdicts["false"] if healthy_samples else None,
        false_alarms_per_hour=verdicts["false"] / hours if hours else None,
        faults=len(catches),
        missed=catches.count(None),
        median_delay_samples=_pooled(np.median, [each.samples for each in late]),
        median_delay_seconds=_pooled(np.median, [each.seconds for each in late]),
        longest_delay_samples=max((each.samples for each in late), default=None),
        longest_delay_seconds=_pooled(max, [each.seconds for each in late]),
        healthy_windows=len(healthy),
        false_alarm_rate=float(healthy.mean()) if len(healthy) else None,
        fault_windows=len(faulty),
        detection_rate=float(faulty.mean()) if len(faulty) else None,
        invalid_windows=int(np.sum(~is_valid)),
        caught_early=len(early),
        median_lead_samples=_pooled(np.median, [each.samples for each in early]),
        median_lead_seconds=_pooled(np.median, [each.seconds for each in early]),
        sensor_alarms=verdicts["sensor"],
        unlabelled_samples=unlabelled_samples,
        unlabelled_hours=unlabelled_hours,
        unlabelled_alarms=verdicts["unlabelled"],
        unlabelled_windows=len(unlabelled),
        unlabelled_rate=float(unlabelled.mean()) if len(unlabelled) else None,
    )


def length(samples: float | None, seconds: float | None) -> str:
    if seconds is not None:
        return format_seconds(seconds)
    return _NOTHING if samples is None else f"{samples:,.0f} samples"


def running_time(samples: int, hours: float | None) -> str:
    return length(samples, hours and hours * 3600)


def _cells(s: Score) -> dict[str, str]:
    def count_in(alarms: int | None, samples: int, hours: float | None) -> str:
        return f"{alarms:,} in {running_time(samples, hours)}" if samples else _NOTHING

    def share(rate: float | None, windows: int) -> str:
        return _NOTHING if rate is None else f"{rate:.1%} of {windows:,}"

    per_hour = s.false_alarms_per_hour
    return {
        "": s.detector,
        "False alarms": count_in(s.false_alarms, s.healthy_samples, s.healthy_hours),
        "False alarms per hour": _NOTHING if per_hour is None else format_number(per_hour, 3),
        "Faults missed": f"{s.missed:,} of {s.faults:,}" if s.faults else _NOTHING,
        "Faults caught early": f"{s.caught_early:,} of {s.faults:,}" if s.caught_early else _NOTHING,
        "Median lead time": length(s.median_lead_samples, s.median_lead_seconds),
        "Median delay": length(s.median_delay_samples, s.median_delay_seconds),
        "Longest delay": length(s.longest_delay_samples, s.longest_delay_seconds),
        "Healthy windows flagged": share(s.false_alarm_rate, s.healthy_windows),
        "Fault windows flagged": share(s.detection_rate, s.fault_windows),
        "Alarms on unlabelled data": count_in(s.unlabelled_alarms, s.unlabelled_samples, s.unlabelled_hours),
        "Unlabelled windows flagged": share(s.unlabelled_rate, s.unlabelled_windows),
        "Sensor alarms": f"{s.sensor_alarms:,}",
        "Invalid windows": f"{s.invalid_windows:,}",
    }


def summary(scores: Sequence[Score]) -> list[list[str]]:
    """A column for each detector and a row for each figure that was measured, under a row of names."""
    columns = list(map(_cells, scores))
    rows = ([title, *(column[title] for column in columns)] for title in columns[0])
    return [row for row in rows if {*row[1:]} != {_NOTHING}]
