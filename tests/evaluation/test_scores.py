from types import SimpleNamespace

import numpy as np
import pytest

from streamdet.evaluation.scores import LabelledSpan, judge, score
from streamdet.evaluation.timeline import Timeline
from streamdet.evaluation.traces import Incident, Trace


def trace(decisions, alarms=()):
    """Windows of 10. An alarm is (onset, raised, cleared)."""
    codes = np.array([*map(int, decisions)], dtype=np.int8)
    incidents = [
        Incident(SimpleNamespace(onset=onset, end=end, reason=None, kind="change"), cleared)
        for onset, end, cleared in alarms
    ]
    ends, statistics = np.arange(1, len(codes) + 1) * 10, codes * 1.0
    return Trace(10, ends, statistics, codes * 0 + 0.5, codes, incidents, healths=2 * statistics)


def stretches(*faults, total=200):
    edges = [0, *(edge for fault in faults for edge in fault), total]
    truths = ["healthy", "fault"] * len(edges)
    return [LabelledSpan(a, b, "", truth) for a, b, truth in zip(edges, edges[1:], truths, strict=False)]


def test_a_worked_example():
    truth = stretches((65, 110), (160, 180))
    judgement = judge(trace("01100011111002000000", [(10, 30, 50), (60, 80, 130)]), truth)
    assert (judgement.false, judgement.delays) == ([True, False], [15, None])
    assert judgement.truths[5:8] == ["healthy", "mixed", "fault"]
    result = score("model", [(judgement, truth, Timeline(5.0))])
    assert (result.false_alarms, result.faults, result.missed) == (1, 2, 1)
    assert result.false_alarms_per_hour == pytest.approx(3600 / (135 / 5))
    assert (result.median_delay_samples, result.median_delay_seconds) == (15, 3)
    assert (result.healthy_windows, result.false_alarm_rate) == (13, 3 / 13)
    assert (result.fault_windows, result.detection_rate, result.invalid_windows) == (6, 4 / 6, 1)


def test_an_alarm_just_after_a_short_fault_catches_it():
    judgement = judge(trace("00000110000000000000", [(50, 70, 100)]), stretches((52, 58)))
    assert (judgement.false, judgement.delays) == ([False], [18])


def test_an_alarm_that_was_already_open_catches_nothing():
    assert judge(trace("11111111111111111111", [(0, 20, None)]), stretches((30, 60))).delays == [None]
    judgement = judge(trace("00011111111111111111", [(30, 50, None)]), stretches((30, 60), (100, 120)))
    assert judgement.delays == [20, None]


def test_one_alarm_serves_two_faults_that_run_into_each_other():
    truth = [
        LabelledSpan(0, 30, "", "healthy"),
        LabelledSpan(30, 60, "a", "fault"),
        LabelledSpan(60, 200, "b", "fault"),
    ]
    assert judge(trace("00011111111111111111", [(30, 50, None)]), truth).delays == [20, 10]


def test_what_cannot_be_measured_is_none():
    truth = [LabelledSpan(0, 20, "", "unknown")]
    result = score("model", [(judge(trace("11", [(0, 20, None)]), truth), truth, Timeline(None))])
    assert result.false_alarms == result.faults == 0
    assert result.false_alarms_per_hour is result.false_alarm_rate is result.median_delay_samples is None
