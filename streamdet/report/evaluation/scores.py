"""The judgements of all streams, pooled: false alarms, misses, delay and lead."""

from collections import Counter
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from streamdet.report.evaluation.judging import Judgement
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.traces import H1, INVALID
from streamdet.report.evaluation.truth import LabelledSpan, Truth

Judged = tuple[Judgement, Sequence[LabelledSpan], Timeline]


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


def _hours(streams: Sequence[Judged], truth: Truth) -> float | None:
    seconds: list[float | None] = []
    for judgement, spans, timeline in streams:
        if timeline.captures:
            seconds += [timeline.elapsed(each.start, each.stop) for each in spans if each.truth == truth]
        else:
            seconds.append(judgement.watched[truth] / timeline.rate if timeline.rate else None)
    return None if None in seconds else sum(each or 0.0 for each in seconds) / 3600


def _pooled(pool: Callable[[list[float]], float], lengths: Sequence[float | None]) -> float | None:
    return float(pool([abs(each or 0) for each in lengths])) if lengths and None not in lengths else None


def score(detector: str, streams: Sequence[Judged]) -> Score:
    judgements = [judgement for judgement, _, _ in streams]
    verdicts = Counter(verdict for judgement in judgements for verdict in judgement.verdicts)
    catches = [catch for judgement in judgements for catch in judgement.catches]
    early = [catch for catch in catches if catch and catch.is_early]
    late = [catch for catch in catches if catch and not catch.is_early]
    decisions = np.concatenate([judgement.trace.decisions for judgement in judgements])
    truths = np.array([truth for judgement in judgements for truth in judgement.truths], dtype=object)
    is_valid = decisions != INVALID
    healthy, faulty, unlabelled = (
        (decisions[which] == H1).tolist()
        for which in (is_valid & (truths == "healthy"), truths == "fault", is_valid & (truths == "unknown"))
    )
    healthy_samples = sum(judgement.watched["healthy"] for judgement in judgements)
    hours = _hours(streams, "healthy")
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
        false_alarm_rate=_pooled(np.mean, healthy),
        fault_windows=len(faulty),
        detection_rate=_pooled(np.mean, faulty),
        invalid_windows=int(np.sum(~is_valid)),
        caught_early=len(early),
        median_lead_samples=_pooled(np.median, [each.samples for each in early]),
        median_lead_seconds=_pooled(np.median, [each.seconds for each in early]),
        sensor_alarms=verdicts["sensor"],
        unlabelled_samples=sum(judgement.watched["unknown"] for judgement in judgements),
        unlabelled_hours=_hours(streams, "unknown"),
        unlabelled_alarms=verdicts["unlabelled"],
        unlabelled_windows=len(unlabelled),
        unlabelled_rate=_pooled(np.mean, unlabelled),
    )
