"""Running models and the baseline over recordings, and judging them by what is known of those."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

import msgspec

from streamdet.errors import FitError, InputError
from streamdet.model import Model
from streamdet.recordings import Layout, ReadOptions
from streamdet.recordings.classes import given_labels, require_labels
from streamdet.recordings.sources import files_of
from streamdet.recordings.span_lists import Event
from streamdet.recordings.types import Tally
from streamdet.report.evaluation.baseline import ZScore, zscore_beside
from streamdet.report.evaluation.events import all_faults, place_events, with_faults
from streamdet.report.evaluation.judging import Judgement, judge
from streamdet.report.evaluation.replaying import (
    EvaluationInput,
    Replayed,
    Signals,
    replay_stream,
    streams_of,
)
from streamdet.report.evaluation.scores import Score, score
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.truth import Fault, LabelledSpan, Truth, label_truths, labelled_faults

BASELINE = "z-score baseline"
_DEFAULTS = ReadOptions()


class Run(msgspec.Struct, frozen=True):
    """One stream, replayed through every detector: a file, or a folder of captures."""

    layout: Layout
    timeline: Timeline
    signals: Signals
    gaps: list[int]
    spans: list[LabelledSpan]
    faults: list[Fault]
    judgements: dict[str, Judgement]

    @property
    def name(self) -> str:
        return self.layout.source


class Evaluation(msgspec.Struct, frozen=True):
    models: Mapping[str, Model]
    scores: list[Score]
    runs: list[Run]
    notes: list[str]  # from reading; `caveats` has those on the scores


def evaluate(
    models: Mapping[str, Model],
    sources: Sequence[EvaluationInput],
    reading: ReadOptions = _DEFAULTS,
    normal_labels: Sequence[str] = (),
    fault_labels: Sequence[str] = (),
    progress: Callable[[float], None] = lambda done: None,
    events: Sequence[Event] = (),
    lead: float | None = None,
) -> Evaluation:
    """Score `models`, and the baseline that goes with the first. Each file is a fresh stream, unless it
    is one of a folder of captures. An alarm up to `lead` seconds before a fault is a warning of it.
    """
    if not sources:
        raise InputError("there is nothing to evaluate on: give recordings, or --normal and --fault")
    if len(models) > 1 and any(str(source.path) == "-" for source in sources):
        raise InputError("standard input cannot be replayed through two models: save it as a file")
    normal, faulty = given_labels(normal_labels, fault_labels)
    tally = Tally()
    first = next(iter(models.values()))
    detectors: dict[str, Model | ZScore] = dict(models)
    try:
        detectors[BASELINE] = zscore_beside(first)
    except FitError as error:
        tally.add(str(error))
    replayed = []
    with contextlib.ExitStack() as archives:
        streams = [
            stream
            for source in sources
            for stream in streams_of(
                source, archives.enter_context(files_of(source.path, tally)), reading, first
            )
        ]
        for place, stream in enumerate(streams):

            def report(share: float, done: int = place) -> None:
                progress((done + share) / len(streams))

            replayed.append(replay_stream(stream, first, detectors, report))
    if not any(len(trace.ends) for each in replayed for trace in each.traces.values()):
        source = replayed[0].layout.source
        raise InputError(
            f"{source} holds no whole window of {first.window:,} samples: give a longer recording"
        )

    seen = {label for file in replayed for _, label in file.labels}
    by_label = {
        label
        for file, stream in zip(replayed, streams, strict=True)
        for _, label in file.labels
        if stream.truth is None and file.layout.label
    }
    require_labels(normal + faulty, seen)
    truths = label_truths(by_label, {*normal}, {*faulty}, first)
    placed = place_events(events, [file.timeline for file in replayed], first.window, lead, tally)
    runs = [
        _judged(file, _spans(file, stream.truth, truths), own_events, lead)
        for file, stream, own_events in zip(replayed, streams, placed, strict=True)
    ]
    scores = [
        score(name, [(run.judgements[name], run.spans, run.timeline) for run in runs]) for name in detectors
    ]
    notes = [f"{file.layout.source}: {note}" for file in replayed for note in file.notes]
    return Evaluation(models, scores, runs, notes + tally.sentences())


def _spans(file: Replayed, given: Truth | None, truths: Mapping[str, Truth]) -> list[LabelledSpan]:
    if given or not file.layout.label:
        return [LabelledSpan(0, file.timeline.total, "", given or "unknown")]
    starts = [0, *(stop for stop, _ in file.labels)]
    return [
        LabelledSpan(start, stop, label, truths[label])
        for start, (stop, label) in zip(starts, file.labels, strict=False)
    ]


def _judged(file: Replayed, spans: list[LabelledSpan], events: list[Fault], lead: float | None) -> Run:
    faults = all_faults(labelled_faults(spans), events, lead, file.timeline)
    spans = with_faults(spans, faults)
    judgements = {
        name: judge(trace, spans, faults, file.timeline, file.gaps) for name, trace in file.traces.items()
    }
    return Run(file.layout, file.timeline, file.signals, file.gaps, spans, faults, judgements)
