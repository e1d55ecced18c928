"""An evaluation as one HTML file, with no scripts and nothing to fetch."""

from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from xml.etree.ElementTree import Element

from streamdet.common.decisions import SEVERITIES
from streamdet.common.files import check_replaceable
from streamdet.engine.alarm_rule import DANGER, WARNING
from streamdet.report.charts.markup import document, table, tag
from streamdet.report.charts.strips import key
from streamdet.report.evaluation.baseline import BASELINE
from streamdet.report.evaluation.chart import chart
from streamdet.report.evaluation.evaluating import Evaluation
from streamdet.report.evaluation.listings import MOST_ROWS, Listings
from streamdet.report.evaluation.runs import Run
from streamdet.report.evaluation.scores import Score, length, running_time, summary
from streamdet.report.summary import describe
from streamdet.signals.names import counted
from streamdet.signals.units import format_seconds

_TITLE = "Evaluation of "
_MOST_CHARTS = 40
_KEY = {
    "fault": "known fault",
    "lead": "lead before a fault",
    "unknown": "unlabelled",
    "alarm": "alarm",
    "false-alarm": "false alarm",
    "sensor-alarm": "sensor or input alarm",
    "named": "an alarm names this channel",
    "invalid": "invalid windows",
    "threshold": "threshold",
    "gap": "gap",
} | {severity: severity for severity in SEVERITIES}
_READING = (
    "A model judges one window of samples at a time, and flags it if its statistic passes the threshold. An "
    "alarm usually takes two or three flagged windows, or one clearly bad cycle. The health figure says how "
    f"large the change is: up to 1 is normal, from {WARNING:g} an alarm is a warning, and from {DANGER:g} it "
    "is a danger. Below that it is a notice."
)
_METHOD = (
    "Each file, or folder of captures, is replayed as a fresh stream through the detector that the daemon "
    "runs. A fault is caught if an alarm is raised for it, or an open alarm gets worse or has new findings. "
    "An alarm about missing samples does not count. The delay runs from the fault's start. An alarm is an "
    "early warning if it comes within the lead that was given, or with no lead if it is still open at a "
    "listed event. An alarm is false if it tells of no fault and all the samples behind it are known to be "
    "healthy. Sensor alarms are counted apart. Windows that are partly healthy and partly faulty are not "
    "scored. The baseline is a z-score of each window's mean and deviation, fitted on the same normal "
    "recordings, with the same window and false-alarm target and the default alarm rule. Statistics are "
    "drawn on a scale that is linear near the threshold and logarithmic far from it."
)


def check_report(path: Path) -> None:
    check_replaceable(path, f"<title>{_TITLE}".encode(), "report")


def render(evaluation: Evaluation) -> bytes:
    """The report, as UTF-8."""
    header, *lines = summary(evaluation.scores)
    title = _TITLE + " and ".join(evaluation.models)
    notes = [tag("li", note) for note in evaluation.notes[:MOST_ROWS]]
    body = tag(
        "main",
        tag("h1", title),
        *(tag("p", *_verdict(s), class_="verdict") for s in evaluation.scores if s.detector != BASELINE),
        table(header, lines, "scores events"),
        *([tag("ul", *notes, class_="notes")] if notes else []),
        *_recordings(evaluation),
    )
    for name, model in evaluation.models.items():
        body.extend([tag("h2", f"Model {name}"), table([], describe(model))])
    body.extend([tag("h2", "How this was measured"), tag("p", _METHOD)])
    rules = "default-src 'none'; style-src 'unsafe-inline'"
    policy = tag("meta", http_equiv="Content-Security-Policy", content=rules)
    style = resources.files(__package__).joinpath("report.css").read_text("utf-8")
    return document(title, tag("body", body), style, policy)


def _verdict(score: Score) -> Iterator[str]:
    parts = []
    if score.faults:
        parts.append(f"caught {score.faults - score.missed:,} of {counted(score.faults, 'fault')}")
    if score.false_alarms is not None:
        healthy = running_time(score.healthy_samples, score.healthy_hours)
        parts.append(f"raised {counted(score.false_alarms, 'false alarm')} in {healthy} of healthy running")
    if score.unlabelled_samples:
        alarms = counted(score.unlabelled_alarms, "other alarm" if parts else "alarm")
        unlabelled = running_time(score.unlabelled_samples, score.unlabelled_hours)
        parts.append(f"raised {alarms} in {unlabelled} of unlabelled data")
    yield f"{score.detector} {' and '.join(parts) or 'met no whole window'}."
    if score.caught_early:
        lead = length(score.median_lead_samples, score.median_lead_seconds)
        median = "a median of " * (score.caught_early > 1)
        yield f" It warned of {counted(score.caught_early, 'fault')} {median}{lead} ahead."
    if score.sensor_alarms:
        yield f" It also raised {counted(score.sensor_alarms, 'sensor alarm')}."
    if score.false_alarm_rate is not None:  # One false alarm can last all day.
        yield f" It flagged {score.false_alarm_rate:.1%} of the healthy windows."
    elif not score.faults:
        yield " Without labels, nothing says whether that is right."
    if score.healthy_hours and not score.false_alarms:
        # The rule of three: no events in a time T puts the rate under 3/T with 95% confidence.
        bound = format_seconds(score.healthy_hours * 3600 / 3)
        yield f" That much data can only show that false alarms average more than {bound} apart."


def _recordings(evaluation: Evaluation) -> list[Element]:
    def errors_and_alarms(run: Run) -> tuple[int, int]:
        traces = [run.traces[name] for name in evaluation.models]
        verdicts = [incident.verdict for trace in traces for incident in trace.incidents]
        return verdicts.count("false") + sum(trace.catches.count(None) for trace in traces), len(verdicts)

    runs, parts = evaluation.runs, [tag("h2", "Recordings"), tag("p", _READING)]
    if len(runs) > _MOST_CHARTS:
        text = f"Of {len(runs):,} files, the {_MOST_CHARTS} with the most errors, or else alarms, are drawn."
        parts.append(tag("p", text))
        runs = sorted(runs, key=errors_and_alarms, reverse=True)[:_MOST_CHARTS]
    for number, run in enumerate(runs, 1):
        listings = Listings(run, f"file{number}")
        figure = chart(run, listings.blamed)
        drawn = {path.get("class", "").split()[-1] for path in figure.iter("path") if path.get("d")}
        legend = key({kind: text for kind, text in _KEY.items() if kind in drawn})
        heading = tag("h3", run.name), tag("p", *_sources(run), class_="notes")
        parts.append(tag("section", *heading, legend, figure, *listings.elements()))
    return parts


def _sources(run: Run) -> Iterator[str]:
    """Where its labels and its times come from."""
    if any(span.label for span in run.spans) and run.layout.label:
        yield f"The labels are those of the column {run.layout.label}. "
    if run.timeline.dated and run.timeline.zone:
        yield f"Times are in {run.timeline.zone}."
    elif run.timeline.dated:
        yield "Dates with an offset, and Unix times, are shown in UTC. Others are as the file has them."
