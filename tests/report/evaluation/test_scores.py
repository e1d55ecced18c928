import numpy as np
import pytest

from streamdet.detection.alarms import Alarm
from streamdet.report.evaluation.judging import judge
from streamdet.report.evaluation.runs import Run
from streamdet.report.evaluation.scores import score
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.traces import WINDOW, Incident, Trace
from streamdet.report.evaluation.truth import Fault, Span, all_faults
from tests.machine import model

ALWAYS = "1" * 20


def judged(decisions, alarms, spans, events=(), rate=5.0):
    """Windows of 10. An alarm is (onset, raised, cleared), and then the times when it got worse."""
    trace, timeline = Trace(model(window=10)), Timeline(rate)
    rows = [(10 * n, 10 * n + 10, 10 * n + 10, int(code), 0, 0) for n, code in enumerate(decisions)]
    trace._windows, timeline.total = [np.array(rows, WINDOW)], spans[-1].stop
    for number, (onset, end, cleared, *worse) in enumerate(alarms, 1):
        raisings = [
            Alarm(state="raised", kind="change", onset=onset, end=at, raised_at=end) for at in (end, *worse)
        ]
        trace.incidents.append(Incident(number, raisings, cleared))
    judge(trace, spans, all_faults(spans, events, None, timeline), timeline)
    return Run(None, timeline, {}, {"model": trace}, [], spans)


def delays(run):
    return [catch and catch.samples for catch in run.traces["model"].catches]


def verdicts(run):
    return [incident.verdict for incident in run.traces["model"].incidents]


def stretches(*faults, total=200):
    edges = [0, *(edge for fault in faults for edge in fault), total]
    truths = ["healthy", "fault"] * len(edges)
    return [Span(a, b, "", truth) for a, b, truth in zip(edges, edges[1:], truths, strict=False)]


def test_a_worked_example():
    truth = stretches((65, 110), (160, 180))
    run = judged("01100011111002000000", [(10, 30, 50), (60, 80, 130)], truth)
    assert (verdicts(run), delays(run)) == (["false", "fault"], [15, None])
    assert run.traces["model"].truths[5:8].tolist() == ["healthy", "mixed", "fault"]
    result = score("model", [run])
    assert (result.false_alarms, result.faults, result.missed) == (1, 2, 1)
    assert result.false_alarms_per_hour == pytest.approx(3600 / (135 / 5))
    assert (result.median_delay_samples, result.median_delay_seconds) == (15, 3)
    assert (result.healthy_windows, result.false_alarm_rate) == (12, 2 / 12)
    assert (result.fault_windows, result.detection_rate, result.invalid_windows) == (6, 4 / 6, 1)


def test_an_alarm_just_after_a_short_fault_catches_it():
    run = judged("00000110000000000000", [(50, 70, 100)], stretches((52, 58)))
    assert (verdicts(run), delays(run)) == (["fault"], [18])


def test_an_alarm_that_was_already_open_catches_nothing():
    assert delays(judged(ALWAYS, [(0, 20, None)], stretches((30, 60)))) == [None]
    run = judged("00011111111111111111", [(30, 50, None)], stretches((30, 60), (100, 120)))
    assert delays(run) == [20, None]


def test_one_alarm_serves_two_faults_that_run_into_each_other():
    truth = [
        Span(0, 30, "", "healthy"),
        Span(30, 60, "a", "fault"),
        Span(60, 200, "b", "fault"),
    ]
    assert delays(judged("00011111111111111111", [(30, 50, None)], truth)) == [20, 10]


def test_what_cannot_be_measured_is_none():
    truth = [Span(0, 20, "", "unknown")]
    result = score("model", [judged("11", [(0, 20, None)], truth, rate=None)])
    assert (result.false_alarms, result.faults, result.unlabelled_alarms) == (None, 0, 1)
    assert result.false_alarms_per_hour is result.false_alarm_rate is result.median_delay_samples is None


def test_an_open_alarm_that_gets_worse_catches_the_fault_of_that_time():
    run = judged(ALWAYS, [(0, 20, None, 120)], stretches((30, 60), (100, 150)))
    assert (verdicts(run), run.traces["model"].incidents[0].faults, delays(run)) == (
        ["fault"],
        [2],
        [None, 20],
    )


def test_an_alarm_that_never_clears_warns_of_one_event_only():
    events = [Fault(100, 101, "", is_event=True), Fault(180, 181, "", is_event=True)]
    assert delays(judged(ALWAYS, [(0, 20, None)], stretches(), events)) == [-80, None]


@pytest.mark.parametrize(
    ("lead_start", "delay", "verdict"), [(None, None, "false"), (60, None, "false"), (40, -50, "fault")]
)
def test_an_alarm_that_has_cleared_warns_only_within_the_lead(lead_start, delay, verdict):
    event = Fault(100, 101, "", is_event=True, lead_start=lead_start)
    run = judged("00011000000000000000", [(30, 50, 90)], stretches(), [event])
    assert (delays(run), verdicts(run)) == ([delay], [verdict])
