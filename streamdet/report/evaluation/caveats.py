"""What the scores cannot show, and what to do about it."""

import shlex
from collections.abc import Iterator

from streamdet.model import Model
from streamdet.recordings.types import Tally
from streamdet.report.evaluation.baseline import BASELINE
from streamdet.report.evaluation.runs import Run
from streamdet.signals.names import counted, listed
from streamdet.signals.units import format_samples, format_seconds


def caveats(runs: list[Run]) -> list[str]:
    tally = Tally()
    for run in runs:
        if {"healthy", "unknown"} & {span.truth for span in run.spans} == {"unknown"}:
            unlabelled = "files in which nothing is labelled healthy, so that no alarm is called false"
            tally.add(f"{unlabelled} (give a healthy one as --normal)", 1, run.name)
            if not run.layout.label and (hint := _label_hint(run)):
                tally.add(hint)
        if not any(len(trace.windows) for trace in run.traces.values()):
            tally.add("files too short for one window", 1, run.name)
    if not any(run.faults for run in runs):
        tally.add(
            "no fault is known here, so fewer alarms do not mean a better model: "
            "give labels, --fault, or a list of failures as --events"
        )
    if any(run.timeline.captures and not run.timeline.dated for run in runs):
        tally.add("the captures or cycles have no dates, so nothing is given per hour or in seconds")
    elif any(run.timeline.rate is None for run in runs):
        tally.add("the sample rate is unknown, so nothing is given per hour or in seconds: give --rate")
    for name, trace in runs[0].traces.items():
        if name != BASELINE:
            for sentence in (*_long_window(name, trace.model, runs), *_possible_warning(name, runs)):
                tally.add(sentence)
    return tally.sentences()


def _label_hint(run: Run) -> str | None:
    """A flag may as well say that a pump is on, so it is never taken for a label unasked."""
    unused = {name: kind for name, kind in run.layout.ignored if name not in run.signals}
    if markers := [name for name, kind in unused.items() if kind in ("marker", "label")]:
        return f"{listed(markers)} may mark faults: if so, give --label {shlex.quote(markers[0])}"
    if others := [name for name, kind in unused.items() if kind in ("not chosen", "text", "empty")]:
        return f"if one of the unused columns {listed(others)} marks faults, name it with --label"
    return None


def _long_window(name: str, model: Model, runs: list[Run]) -> Iterator[str]:
    faults = [fault for run in runs for fault in run.faults]
    lengths = [each.stop - each.start for each in faults if not each.is_moment]
    if not model.cycles and (short := sum(length < model.window for length in lengths)):
        yield (
            f"the window of {name}, {format_samples(model.window, model.rate)}, is longer than {short:,} of "
            f"the {counted(len(faults), 'fault')}, which it may miss or catch late: fit a shorter --window"
        )


def _possible_warning(name: str, runs: list[Run]) -> Iterator[str]:
    """The alarm that came closest before a missed fault, where no lead says whether it warned of it."""
    leads = []
    for run in runs:
        trace = run.traces[name]
        unexplained = [each.first.end for each in trace.incidents if each.verdict in ("false", "unlabelled")]
        for fault, catch in zip(run.faults, trace.catches, strict=True):
            if not catch and fault.lead_start is None:
                earlier = [end for end in unexplained if end <= fault.start][-1:]
                leads += [run.timeline.elapsed(end - 1, fault.start) for end in earlier]
    if lead := min(filter(None, leads), default=None):
        yield (
            f"{name} raised an alarm {format_seconds(lead)} before a fault that counts as missed: "
            "if faults build up for that long, give a --lead that covers it"
        )
