import numpy as np
import pytest

from streamdet.detection.alarms import Alarm
from streamdet.report.evaluation.judging import judge
from streamdet.report.evaluation.scores import score
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.traces import Incident, Trace
from streamdet.report.evaluation.truth import Fault, LabelledSpan, labelled_faults

ALWAYS = "1" * 20


def judged(decisions, alarms, spans, faults=None):
    """Windows of 10, at 5 Hz. An alarm is (onset, raised, cleared), and then the times when it got worse."""
    codes = np.array([*map(int, decisions)], dtype=np.int8)
    incidents = []
    for onset, end, cleared, *worse in alarms:
        first, *later = (
            Alarm(state="raised", kind="change", onset=onset, end=at, raised_at=end) for at in (end, *worse)
        )
        incidents.append(Incident(first, cleared, tuple(later)))
    ends, statistics = np.arange(1, len(codes) + 1) * 10, codes * 1.0
    trace = Trace(10, ends, statistics, codes * 0 + 0.5, codes, incidents, healths=2 * statistics)
    return judge(trace, spans, faults or labelled_faults(spans), Timeline(5.0))


def delays(judgement):
    return [catch and catch.samples for catch in judgement.catches]


def stretches(*faults, total=200):
    edges = [0, *(edge for fault in faults for edge in fault), total]
    truths = ["healthy", "fault"] * len(edges)
    return [LabelledSpan(a, b, "", truth) for a, b, truth in zip(edges, edges[1:], truths, strict=False)]


def test_a_worked_example():
    truth = stretches((65, 110), (160, 180))
    judgement = judged("01100011111002000000", [(10, 30, 50), (60, 80, 130)], truth)
    assert (judgement.verdicts, delays(judgement)) == (["false", "fault"], [15, None])
    assert judgement.truths[5:8] == ["healthy", "mixed", "fault"]
    result = score("model", [(judgement, truth, Timeline(5.0))])
    assert (result.false_alarms, result.faults, result.missed) == (1, 2, 1)
    assert result.false_alarms_per_hour == pytest.approx(3600 / (135 / 5))
    assert (result.median_delay_samples, result.median_delay_seconds) == (15, 3)
    assert (result.healthy_windows, result.false_alarm_rate) == (12, 2 / 12)
    assert (result.fault_windows, result.detection_rate, result.invalid_windows) == (6, 4 / 6, 1)


def test_an_alarm_just_after_a_short_fault_catches_it():
    judgement = judged("00000110000000000000", [(50, 70, 100)], stretches((52, 58)))
    assert (judgement.verdicts, delays(judgement)) == (["fault"], [18])


def test_an_alarm_that_was_already_open_catches_nothing():
    assert delays(judged(ALWAYS, [(0, 20, None)], stretches((30, 60)))) == [None]
    judgement = judged("00011111111111111111", [(30, 50, None)], stretches((30, 60), (100, 120)))
    assert delays(judgement) == [20, None]


def test_one_alarm_serves_two_faults_that_run_into_each_other():
    truth = [
        LabelledSpan(0, 30, "", "healthy"),
        LabelledSpan(30, 60, "a", "fault"),
        LabelledSpan(60, 200, "b", "fault"),
    ]
    assert delays(judged("00011111111111111111", [(30, 50, None)], truth)) == [20, 10]


def test_what_cannot_be_measured_is_none():
    truth = [LabelledSpan(0, 20, "", "unknown")]
    result = score("model", [(judged("11", [(0, 20, None)], truth), truth, Timeline(None))])
    assert (result.false_alarms, result.faults, result.unlabelled_alarms) == (None, 0, 1)
    assert result.false_alarms_per_hour is result.false_alarm_rate is result.median_delay_samples is None


def test_an_open_alarm_that_gets_worse_catches_the_fault_of_that_time():
    judgement = judged(ALWAYS, [(0, 20, None, 120)], stretches((30, 60), (100, 150)))
    assert (judgement.verdicts, judgement.faults_of, delays(judgement)) == (["fault"], [[1]], [None, 20])


def test_an_alarm_that_never_clears_warns_of_one_event_only():
    events = [Fault(100, 101, "", is_event=True), Fault(180, 181, "", is_event=True)]
    assert delays(judged(ALWAYS, [(0, 20, None)], stretches(), events)) == [-80, None]


@pytest.mark.parametrize(
    ("lead_start", "delay", "verdict"), [(None, None, "false"), (60, None, "false"), (40, -50, "fault")]
)
def test_an_alarm_that_has_cleared_warns_only_within_the_lead(lead_start, delay, verdict):
    event = Fault(100, 101, "", is_event=True, lead_start=lead_start)
    judgement = judged("00011000000000000000", [(30, 50, 90)], stretches(), [event])
    assert (delays(judgement), judgement.verdicts) == ([delay], [verdict])
