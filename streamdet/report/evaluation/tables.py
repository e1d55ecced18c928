"""An evaluation as tables, for the terminal, the report and spreadsheets."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from streamdet.common.decisions import DECISIONS
from streamdet.common.files import check_replaceable, write_atomically
from streamdet.recordings.writer import as_text
from streamdet.report.evaluation.runs import Evaluation, Run
from streamdet.report.evaluation.scores import Score
from streamdet.signals.units import format_number, format_seconds

Row = Sequence[object]
_NOTHING = "–"


def length(samples: float | None, seconds: float | None) -> str:
    if seconds is not None:
        return format_seconds(seconds)
    return _NOTHING if samples is None else f"{samples:,.0f} samples"


def running_time(samples: int, hours: float | None) -> str:
    return length(samples, hours and hours * 3600)


def _count_in(count: int | None, samples: int, hours: float | None) -> str:
    return f"{count:,} in {running_time(samples, hours)}" if samples else _NOTHING


def _share(rate: float | None, windows: int) -> str:
    return _NOTHING if rate is None else f"{rate:.1%} of {windows:,}"


_LINES: dict[str, Callable[[Score], str]] = {
    "False alarms": lambda s: _count_in(s.false_alarms, s.healthy_samples, s.healthy_hours),
    "False alarms per hour": lambda s: (
        _NOTHING if s.false_alarms_per_hour is None else format_number(s.false_alarms_per_hour, 3)
    ),
    "Faults missed": lambda s: f"{s.missed:,} of {s.faults:,}" if s.faults else _NOTHING,
    "Faults caught early": lambda s: f"{s.caught_early:,} of {s.faults:,}" if s.caught_early else _NOTHING,
    "Median lead time": lambda s: length(s.median_lead_samples, s.median_lead_seconds),
    "Median delay": lambda s: length(s.median_delay_samples, s.median_delay_seconds),
    "Longest delay": lambda s: length(s.longest_delay_samples, s.longest_delay_seconds),
    "Healthy windows flagged": lambda s: _share(s.false_alarm_rate, s.healthy_windows),
    "Fault windows flagged": lambda s: _share(s.detection_rate, s.fault_windows),
    "Alarms on unlabelled data": lambda s: _count_in(
        s.unlabelled_alarms, s.unlabelled_samples, s.unlabelled_hours
    ),
    "Unlabelled windows flagged": lambda s: _share(s.unlabelled_rate, s.unlabelled_windows),
    "Sensor alarms": lambda s: f"{s.sensor_alarms:,}",
    "Invalid windows": lambda s: f"{s.invalid_windows:,}",
}


def summary(scores: Sequence[Score]) -> list[list[str]]:
    """A column for each detector and a row for each figure that was measured, under a row of names."""
    rows = [[title, *map(line, scores)] for title, line in _LINES.items()]
    return [["", *(score.detector for score in scores)], *(row for row in rows if {*row[1:]} != {_NOTHING})]


def _alarms(run: Run) -> Iterator[Row]:
    for name, judgement in run.judgements.items():
        judged = zip(judgement.trace.incidents, judgement.verdicts, strict=True)
        for number, (incident, verdict) in enumerate(judged, 1):
            alarm = incident.alarm
            causes = (", ".join(alarm.channels), ", ".join(alarm.views), alarm.label, alarm.reason)
            worst = incident.worst.severity, "; ".join(finding.text for finding in incident.worst.findings)
            span = alarm.onset, alarm.end, incident.cleared
            false = None if verdict == "unlabelled" else verdict == "false"
            yield _as_texts((run.name, name, alarm.kind, *span, false, *causes, *worst, number, verdict))


def _faults(run: Run) -> Iterator[Row]:
    for name, judgement in run.judgements.items():
        for fault, catch in zip(run.faults, judgement.catches, strict=True):
            caught = (catch.samples, catch.seconds, catch.incident + 1) if catch else (None, None, None)
            yield _as_texts((run.name, name, fault.label, fault.start, fault.stop, bool(catch), *caught))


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


_TABLES = {
    "alarms.csv": (
        "kind onset raised cleared false_alarm channels views label reason severity findings alarm verdict",
        _alarms,
    ),
    "faults.csv": ("label start stop caught delay_samples delay_seconds alarm", _faults),
    "windows.csv": ("end decision statistic threshold truth", _windows),
}


def check_export(folder: Path) -> None:
    """A recording or a list of events may well be called faults.csv."""
    for name in ("scores.csv", *_TABLES):
        check_replaceable(folder / name, b'"detector",', "table of --export")


def export(evaluation: Evaluation, folder: Path) -> None:
    """Write scores.csv, alarms.csv, faults.csv and windows.csv into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    scores = (_as_texts(msgspec.structs.astuple(score)) for score in evaluation.scores)
    _write(folder / "scores.csv", Score.__struct_fields__, scores)
    for name, (header, rows) in _TABLES.items():
        every = (row for run in evaluation.runs for row in rows(run))
        _write(folder / name, ["file", "detector", *header.split()], every)


def _write(path: Path, header: Row, rows: Iterable[Row]) -> None:
    content = io.BytesIO()
    with io.TextIOWrapper(content, "utf-8", errors="replace", newline="") as text:
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)
        text.flush()
        write_atomically(path, content.getvalue())
