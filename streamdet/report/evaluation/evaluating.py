"""Running models and the baseline over recordings, and judging them by what is known of those."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from streamdet.errors import InputError
from streamdet.model import Model
from streamdet.recordings import ReadOptions
from streamdet.recordings.classes import given_labels, require_labels
from streamdet.recordings.sources import files_of
from streamdet.recordings.span_lists import Event
from streamdet.recordings.types import Tally
from streamdet.report.evaluation.baseline import BASELINE, why_no_baseline
from streamdet.report.evaluation.caveats import caveats
from streamdet.report.evaluation.judging import judge
from streamdet.report.evaluation.runs import Run, Stream, replay_stream, streams_of
from streamdet.report.evaluation.scores import Score, score
from streamdet.report.evaluation.traces import Trace
from streamdet.report.evaluation.truth import Span, Truth, all_faults, label_truths, place_events, with_faults

_DEFAULTS = ReadOptions()


class Evaluation(msgspec.Struct, frozen=True):
    models: Mapping[str, Model]
    scores: list[Score]
    runs: list[Run]
    notes: list[str]


def evaluate(
    models: Mapping[str, Model],
    sources: Sequence[tuple[Path, Truth | None]],
    reading: ReadOptions = _DEFAULTS,
    normal_labels: Sequence[str] = (),
    fault_labels: Sequence[str] = (),
    progress: Callable[[float], None] = lambda done: None,
    events: Sequence[Event] = (),
    lead: float | None = None,
) -> Evaluation:
    """Score `models`, and the baseline that goes with the first.

    A source is a file or a folder, with what all of it is; or with None, if its label column says.
    An alarm up to `lead` seconds before a fault is a warning of it.
    """
    if not sources:
        raise InputError("there is nothing to evaluate on: give recordings, or --normal and --fault")
    if len(models) > 1 and any(str(path) == "-" for path, _ in sources):
        raise InputError("standard input cannot be replayed through two models: save it as a file")
    normal, faulty = given_labels(normal_labels, fault_labels)
    first, tally, runs = next(iter(models.values())), Tally(), list[Run]()
    if no_baseline := why_no_baseline(first):
        tally.add(no_baseline)
    with contextlib.ExitStack() as archives:
        streams, given = list[Stream](), list[Truth | None]()
        for path, truth in sources:
            found = streams_of(path, archives.enter_context(files_of(path, tally)), reading, first)
            streams += found
            given += [truth] * len(found)
        for stream in streams:
            traces = {name: Trace(model) for name, model in models.items()}
            if not no_baseline:
                traces[BASELINE] = Trace(first, is_baseline=True)
            runs.append(replay_stream(stream, traces, lambda at: progress((len(runs) + at) / len(streams))))
    if not any(len(trace.windows) for run in runs for trace in run.traces.values()):
        window = f"window of {first.window:,} samples: give a longer recording"
        cycle = "cycle: check that the trigger's level is passed"
        raise InputError(f"{runs[0].name} holds no whole {cycle if first.cycles else window}")

    _set_truths(runs, given, normal, faulty, first)
    placed = place_events(events, [run.timeline for run in runs], first.window, lead, tally)
    for run, own_events in zip(runs, placed, strict=True):
        run.faults = all_faults(run.spans, own_events, lead, run.timeline)
        run.spans = with_faults(run.spans, run.faults)
        for trace in run.traces.values():
            judge(trace, run.spans, run.faults, run.timeline)
    notes = caveats(runs) + [f"{run.name}: {note}" for run in runs for note in run.notes] + tally.sentences()
    return Evaluation(models, [score(name, runs) for name in runs[0].traces], runs, notes)


def _set_truths(
    runs: list[Run], given: list[Truth | None], normal: list[str], faulty: list[str], model: Model
) -> None:
    """What is `given` for a whole run overrules its labels. A label means the same in every run."""
    require_labels(normal + faulty, {span.label for run in runs for span in run.spans})
    labelled = []
    for run, truth in zip(runs, given, strict=True):
        if truth or not run.layout.label:
            run.spans = [Span(0, run.timeline.total, "", truth or "unknown")]
        else:
            labelled.append(run)
    truths = label_truths({span.label for run in labelled for span in run.spans}, {*normal}, {*faulty}, model)
    for run in labelled:
        run.spans = [msgspec.structs.replace(span, truth=truths[span.label]) for span in run.spans]
