"""An evaluation as one HTML file, with no scripts and nothing to fetch."""

from collections.abc import Mapping
from importlib import resources
from xml.etree.ElementTree import Element

from streamdet import wording
from streamdet.charts.evidence import evidence
from streamdet.charts.markup import document, table, tag
from streamdet.charts.strips import key
from streamdet.decisions import SEVERITIES
from streamdet.evaluation.chart import chart
from streamdet.evaluation.runs import BASELINE, Evaluation, Run
from streamdet.evaluation.scores import Judgement, Score, delay_seconds
from streamdet.evaluation.tables import summary
from streamdet.model import Model
from streamdet.summary import describe
from streamdet.units import format_seconds
from streamdet.wording import counted

_MOST_CHARTS = 40
_MOST_ROWS = 100
_KEY = {
    "fault": "labelled fault",
    "unknown": "not scored",
    "alarm": "alarm",
    "false-alarm": "false alarm",
    "invalid": "invalid windows",
    "threshold": "threshold",
    "gap": "gap",
} | {severity: severity for severity in SEVERITIES}
_METHOD = (
    "Each file, or folder of captures, is replayed as a fresh stream through the detector that the daemon "
    "runs. An alarm is false if all the samples behind it are healthy. A fault is caught if an alarm is "
    "raised for it; one that was open before, or is about missing samples, does not count. The delay runs "
    "from the fault's first sample. Windows that are partly healthy and partly faulty are not scored. "
    "The baseline is a z-score of each window's mean and deviation, fitted on the same normal "
    "recordings, with the same window and false-alarm target and the default alarm rule. Statistics are "
    "drawn on a scale that is linear near the threshold and logarithmic far from it."
)


def render(evaluation: Evaluation) -> bytes:
    """The report, as UTF-8."""
    header, *lines = summary(evaluation.scores)
    title = f"Evaluation of {' and '.join(evaluation.models)}"
    notes = [tag("ul", *(tag("li", note) for note in evaluation.notes[:_MOST_ROWS]), class_="notes")]
    body = tag(
        "main",
        tag("h1", title),
        *(tag("p", _verdict(s), class_="verdict") for s in evaluation.scores if s.detector != BASELINE),
        table(header, lines, "scores"),
        *(notes if evaluation.notes else []),
        *_recordings(evaluation),
        *(
            part
            for name, model in evaluation.models.items()
            for part in (tag("h2", f"Model {name}"), table([], describe(model)))
        ),
        tag("h2", "How this was measured"),
        tag("p", _METHOD),
    )
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    style = resources.files("streamdet.evaluation").joinpath("report.css").read_text("utf-8")
    return document(
        title, tag("body", body), style, tag("meta", http_equiv="Content-Security-Policy", content=policy)
    )


def _verdict(score: Score) -> str:
    faults = f"caught {score.faults - score.missed:,} of {counted(score.faults, 'fault')}"
    healthy = (
        format_seconds(score.healthy_hours * 3600)
        if score.healthy_hours
        else f"{score.healthy_samples:,} samples"
    )
    false = f"raised {counted(score.false_alarms, 'false alarm')} in {healthy} of healthy running"
    parts = [
        text for text, measured_on in ((faults, score.faults), (false, score.healthy_samples)) if measured_on
    ]
    sentence = f"{score.detector} {' and '.join(parts) or 'met no labelled samples'}."
    if score.false_alarm_rate is not None:  # One false alarm can last all day.
        sentence += f" It flagged {score.false_alarm_rate:.1%} of the healthy windows."
    if score.healthy_hours and not score.false_alarms:
        # The rule of three: no events in a time T puts the rate under 3/T with 95% confidence.
        bound = format_seconds(score.healthy_hours * 3600 / 3)
        sentence += f" That much data can only show that false alarms average more than {bound} apart."
    return sentence


def _recordings(evaluation: Evaluation) -> list[Element]:
    def errors(run: Run) -> int:
        judgements = [run.judgements[name] for name in evaluation.models]
        return sum(sum(judgement.false) + judgement.delays.count(None) for judgement in judgements)

    runs = evaluation.runs
    parts = [tag("h2", "Recordings"), key(_KEY)]
    if len(runs) > _MOST_CHARTS:
        parts.append(tag("p", f"Of {len(runs):,} files, the {_MOST_CHARTS} with the most errors are drawn."))
        runs = sorted(runs, key=errors, reverse=True)[:_MOST_CHARTS]
    return parts + [
        tag("section", tag("h3", run.name), chart(run), *_events(run), *_alarms(run, evaluation.models))
        for run in runs
    ]


def _delay(samples: int | None, seconds: float | None, run: Run, judgement: Judgement) -> str:
    if samples is None:
        return "missed"
    if seconds is not None:
        return f"after {format_seconds(seconds)}"
    if run.timeline.captures:
        return f"after {counted(round(samples / judgement.trace.window), 'capture')}"
    return f"after {counted(samples, 'sample')}"


def _events(run: Run) -> list[Element]:
    at = run.timeline.describe

    def delays(judgement: Judgement) -> list[str]:
        seconds = delay_seconds(judgement, run.spans, run.timeline)
        return [_delay(*each, run, judgement) for each in zip(judgement.delays, seconds, strict=True)]

    faults = [span for span in run.spans if span.truth == "fault"]
    fault_rows = [
        [fault.label or "whole file", at(fault.start), at(fault.stop - 1), *caught]
        for fault, *caught in zip(faults, *map(delays, run.judgements.values()), strict=True)
    ]
    alarm_rows = [
        [
            name,
            at(incident.alarm.end - 1),
            at(incident.cleared - 1) if incident.cleared else "still open",
            ", then ".join(
                [
                    incident.alarm.severity,
                    *(f"{each.severity} at {at(each.end - 1)}" for each in incident.worsenings),
                ]
            ),
            ("false alarm; " if false else "") + wording.cause(incident.worst),
        ]
        for name, judgement in run.judgements.items()
        if name != BASELINE
        for incident, false in zip(judgement.trace.incidents, judgement.false, strict=True)
    ]
    parts = []
    for header, rows in (
        (["Fault", "From", "To", *run.judgements], fault_rows),
        (["Alarm of", "Raised", "Cleared", "Severity", "What"], alarm_rows),
    ):
        if rows:
            parts.append(table(header, rows[:_MOST_ROWS], "events"))
        if len(rows) > _MOST_ROWS:
            parts.append(tag("p", f"{len(rows) - _MOST_ROWS:,} more rows are in the tables of --export."))
    return parts


def _alarms(run: Run, models: Mapping[str, Model]) -> list[Element]:
    """The worst alarms, each with its findings, signal and spectrum. Only the first is unfolded."""
    shown = [
        (name, model, incident.worst, incident.samples)
        for name, model in models.items()
        for incident in run.judgements[name].trace.incidents
        if incident.samples is not None
    ]
    shown.sort(key=lambda each: -SEVERITIES.index(each[2].severity))
    return [
        tag(
            "details",
            tag(
                "summary", f"{alarm.severity.capitalize()} at {run.timeline.describe(alarm.end - 1)} ({name})"
            ),
            tag("ul", *(tag("li", text) for text in wording.causes(alarm))),
            *evidence(model, samples, alarm.channels),
            **{} if place else {"open": ""},
        )
        for place, (name, model, alarm, samples) in enumerate(shown)
    ]
