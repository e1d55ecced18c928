"""An evaluation as tables, for the terminal, the report and spreadsheets."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from streamdet.decisions import DECISIONS
from streamdet.evaluation.runs import Evaluation, Run
from streamdet.evaluation.scores import Score, delay_seconds
from streamdet.files import write_atomically
from streamdet.recordings.writer import as_text
from streamdet.units import format_seconds

Row = Sequence[object]


def _length(samples: float | None, seconds: float | None) -> str:
    if seconds is not None:
        return format_seconds(seconds)
    return "–" if samples is None else f"{samples:,.0f} samples"


def _share(rate: float | None, windows: int) -> str:
    return "–" if rate is None else f"{rate:.1%} of {windows:,}"


_LINES: dict[str, Callable[[Score], str]] = {
    "False alarms": lambda s: (
        f"{s.false_alarms:,} in {_length(s.healthy_samples, s.healthy_hours and s.healthy_hours * 3600)}"
        if s.healthy_samples
        else "–"
    ),
    "False alarms per hour": lambda s: (
        "–" if s.false_alarms_per_hour is None else f"{float(f'{s.false_alarms_per_hour:.3g}'):,g}"
    ),
    "Faults missed": lambda s: f"{s.missed:,} of {s.faults:,}" if s.faults else "–",
    "Median delay": lambda s: _length(s.median_delay_samples, s.median_delay_seconds),
    "Longest delay": lambda s: _length(s.longest_delay_samples, s.longest_delay_seconds),
    "Healthy windows flagged": lambda s: _share(s.false_alarm_rate, s.healthy_windows),
    "Fault windows flagged": lambda s: _share(s.detection_rate, s.fault_windows),
    "Invalid windows": lambda s: f"{s.invalid_windows:,}",
}


def summary(scores: Sequence[Score]) -> list[list[str]]:
    """A column for each detector and a row for each figure, under a row of names."""
    names = ["", *(score.detector for score in scores)]
    return [names, *([title, *map(line, scores)] for title, line in _LINES.items())]


def _alarms(run: Run) -> Iterator[Row]:
    for name, judgement in run.judgements.items():
        for incident, false in zip(judgement.trace.incidents, judgement.false, strict=True):
            alarm = incident.alarm
            causes = (", ".join(alarm.channels), ", ".join(alarm.views), alarm.label, alarm.reason)
            worst = incident.worst.severity, "; ".join(finding.text for finding in incident.worst.findings)
            span = alarm.onset, alarm.end, incident.cleared
            yield _as_texts((run.name, name, alarm.kind, *span, false, *causes, *worst))


def _faults(run: Run) -> Iterator[Row]:
    faults = [span for span in run.spans if span.truth == "fault"]
    for name, judgement in run.judgements.items():
        in_seconds = delay_seconds(judgement, run.spans, run.timeline)
        for fault, delay, seconds in zip(faults, judgement.delays, in_seconds, strict=True):
            caught = delay is not None
            yield _as_texts((run.name, name, fault.label, fault.start, fault.stop, caught, delay, seconds))


def _windows(run: Run) -> Iterator[Row]:
    for name, judgement in run.judgements.items():
        trace, place = judgement.trace, _as_texts((run.name, name))
        columns = zip(
            trace.ends, trace.decisions, trace.statistics, trace.thresholds, judgement.truths, strict=True
        )
        for end, code, statistic, threshold, truth in columns:
            value = None if math.isnan(statistic) else float(statistic)
            yield (*place, int(end), DECISIONS[code], value, float(threshold), truth)


def _as_texts(row: Row) -> Row:
    """Users' names must not become a spreadsheet's formulas."""
    return [as_text(cell) if isinstance(cell, str) else cell for cell in row]


def export(evaluation: Evaluation, folder: Path) -> None:
    """Write scores.csv, alarms.csv, faults.csv and windows.csv into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    scores = (_as_texts(msgspec.structs.astuple(score)) for score in evaluation.scores)
    _write(folder / "scores.csv", Score.__struct_fields__, scores)
    for name, header, rows in (
        (
            "alarms",
            "kind onset raised cleared false_alarm channels views label reason severity findings",
            _alarms,
        ),
        ("faults", "label start stop caught delay_samples delay_seconds", _faults),
        ("windows", "end decision statistic threshold truth", _windows),
    ):
        every = (row for run in evaluation.runs for row in rows(run))
        _write(folder / f"{name}.csv", ["file", "detector", *header.split()], every)


def _write(path: Path, header: Row, rows: Iterable[Row]) -> None:
    content = io.BytesIO()
    with io.TextIOWrapper(content, "utf-8", errors="replace", newline="") as text:
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
        text.flush()
        write_atomically(path, content.getvalue())
