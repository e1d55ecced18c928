"""An evaluation as CSV tables, for spreadsheets."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import astuple

from streamdet.common.decisions import DECISIONS
from streamdet.common.files import check_replaceable, write_atomically
from streamdet.recordings.writer import as_text
from streamdet.report.evaluation.evaluating import Evaluation
from streamdet.report.evaluation.runs import Run
from streamdet.report.evaluation.scores import Score
from streamdet.report.evaluation.traces import Trace


def _line(cells: Iterable[object]) -> str:
    """Users' names must not become a spreadsheet's formulas."""
    writer = csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="")
    writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue()


def _alarms(_: Run, trace: Trace) -> Iterator[str]:
    for each in trace.incidents:
        alarm, false = each.first, None if each.verdict == "unlabelled" else each.verdict == "false"
        span = alarm.onset, alarm.end, each.cleared
        causes = ", ".join(alarm.channels), ", ".join(alarm.views), alarm.label, alarm.reason
        worst = each.worst.severity, "; ".join(finding.text for finding in each.worst.findings)
        yield _line((alarm.kind, *span, false, *causes, *worst, each.number, each.verdict))


def _faults(run: Run, trace: Trace) -> Iterator[str]:
    for fault, catch in zip(run.faults, trace.catches, strict=True):
        caught = (catch.samples, catch.seconds, catch.incident.number) if catch else (None, None, None)
        yield _line((fault.label, fault.start, fault.stop, bool(catch), *caught))


def _windows(_: Run, trace: Trace) -> Iterator[str]:
    """These are many, and hold no text of the user's."""
    columns = (trace.windows[name].tolist() for name in ("end", "decision", "statistic"))
    threshold = str(trace.threshold)
    for end, code, statistic, truth in zip(*columns, trace.truths, strict=True):
        value = '""' if math.isnan(statistic) else statistic
        yield f'{end},"{DECISIONS[code]}",{value},{threshold},"{truth}"'


_ALARMS = "kind onset raised cleared false_alarm channels views label reason severity findings alarm verdict"
_TABLES = {
    "alarms.csv": (_ALARMS, _alarms),
    "faults.csv": ("label start stop caught delay_samples delay_seconds alarm", _faults),
    "windows.csv": ("end decision statistic threshold truth", _windows),
}


def check_export(folder: Path) -> None:
    """A recording or a list of events may well be called faults.csv."""
    for name in ("scores.csv", *_TABLES):
        check_replaceable(folder / name, b'"detector",', "table of --export")


def write_tables(evaluation: Evaluation, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _write(folder / "scores.csv", Score.__struct_fields__, map(_line, map(astuple, evaluation.scores)))
    traces = [
        (_line((run.name, name)), run, each) for run in evaluation.runs for name, each in run.traces.items()
    ]
    for name, (header, lines_of) in _TABLES.items():
        lines = (f"{names},{line}" for names, run, trace in traces for line in lines_of(run, trace))
        _write(folder / name, ["file", "detector", *header.split()], lines)


def _write(path: Path, header: Sequence[str], lines: Iterable[str]) -> None:
    content = io.BytesIO()
    content.write(f"{_line(header)}\n".encode())
    content.writelines(f"{line}\n".encode(errors="replace") for line in lines)
    write_atomically(path, content.getvalue())
