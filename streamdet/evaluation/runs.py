"""Running models and the baseline over labelled files."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.charts.evidence import LESS_EXPECTED
from streamdet.errors import FitError, InputError
from streamdet.evaluation.baseline import ZScore, zscore_beside
from streamdet.evaluation.extremes import BinnedExtremes
from streamdet.evaluation.scores import Judgement, LabelledSpan, Score, Truth, judge, score
from streamdet.evaluation.timeline import Timeline
from streamdet.evaluation.traces import Trace, Tracer
from streamdet.findings.inputs import sheet_of
from streamdet.model import Model
from streamdet.names import listed
from streamdet.recordings import Chunk, Layout, Reader, ReadOptions
from streamdet.recordings.classes import given_labels, require_labels
from streamdet.recordings.labels import canonical, runs, usual_normal
from streamdet.recordings.ranges import numbered_range, timed
from streamdet.recordings.sources import RecordingFile, files_of
from streamdet.recordings.types import Tally

BASELINE = "z-score baseline"
_DEFAULTS = ReadOptions()


class EvaluationInput(msgspec.Struct, frozen=True):
    """A file or folder, and what all of it is; with `truth` None its label column says."""

    path: Path
    truth: Literal["healthy", "fault"] | None = None


class Run(msgspec.Struct, frozen=True):
    """One stream, replayed through every detector: a file, or a folder of captures."""

    name: str
    channels: tuple[str, ...]
    timeline: Timeline
    extremes: BinnedExtremes
    gaps: list[int]
    spans: list[LabelledSpan]
    judgements: dict[str, Judgement]


class Evaluation(msgspec.Struct, frozen=True):
    models: Mapping[str, Model]
    scores: list[Score]
    runs: list[Run]
    notes: list[str]


class _Stream(msgspec.Struct, frozen=True):
    source: Path | RecordingFile
    reading: ReadOptions
    truth: Truth | None
    captures: bool = False


class _Replayed(msgspec.Struct, frozen=True):
    layout: Layout
    timeline: Timeline
    extremes: BinnedExtremes
    gaps: list[int]
    labels: list[tuple[int, str]]  # where each label stops
    traces: dict[str, Trace]
    notes: list[str]


def evaluate(
    models: Mapping[str, Model],
    sources: Sequence[EvaluationInput],
    reading: ReadOptions = _DEFAULTS,
    normal_labels: Sequence[str] = (),
    fault_labels: Sequence[str] = (),
    progress: Callable[[float], None] = lambda done: None,
) -> Evaluation:
    """Score `models`, and the baseline that goes with the first. Each file is a fresh stream, unless it
    is one of a folder of captures.
    """
    if not sources:
        raise InputError("there is nothing to evaluate on: give labelled files, or --normal and --fault")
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
            for stream in _streams(
                source, archives.enter_context(files_of(source.path, tally)), reading, first
            )
        ]
        for place, stream in enumerate(streams):

            def report(share: float, done: int = place) -> None:
                progress((done + share) / len(streams))

            replayed.append(_replay(stream, first, detectors, report))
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
    truths = _truths(by_label, {*normal}, {*faulty}, first)
    all_runs = []
    for file, stream in zip(replayed, streams, strict=True):
        given = stream.truth
        if given is None and file.layout.label is None:
            tally.add("files without labels, taken as healthy", 1, file.layout.source)
            given = "healthy"
        all_runs.append(_judged(file, given, truths, first))
        if not any(len(trace.ends) for trace in file.traces.values()):
            tally.add("files too short for one window", 1, file.layout.source)
    scores = [
        score(name, [(run.judgements[name], run.spans, run.timeline) for run in all_runs])
        for name in detectors
    ]
    if any(run.timeline.captures and not run.timeline.dated for run in all_runs):
        tally.add("the captures have no dates, so nothing is given per hour or in seconds")
    elif any(run.timeline.rate is None for run in all_runs):
        tally.add("the sample rate is unknown, so nothing is given per hour or in seconds: give --rate")
    notes = [f"{file.layout.source}: {note}" for file in replayed for note in file.notes]
    return Evaluation(models, scores, all_runs, notes + tally.sentences())


def _streams(
    source: EvaluationInput, files: list[RecordingFile], reading: ReadOptions, model: Model
) -> list[_Stream]:
    """A folder's files are separate runs, unless they are captures: too short for two windows each."""
    chosen = files[numbered_range("--files", reading.files)]
    if len(chosen) < 2:
        return [_Stream(source.path, reading, source.truth)]
    one_file = msgspec.structs.replace(reading, files=None, rows=None, since=None, until=None)
    two_windows = msgspec.structs.replace(one_file, rows=f"1-{2 * model.window}")
    with Reader(chosen[0], two_windows, model) as reader:
        captures = sum(len(chunk.samples) for chunk in reader) < 2 * model.window
    if captures or reading.rows or reading.since or reading.until:
        return [_Stream(source.path, reading, source.truth, captures)]
    return [_Stream(file, one_file, source.truth) for file in chosen]


def _drawn_names(model: Model) -> tuple[str, ...]:
    driven = response.driven if (response := model.contents.spec.response) else ()
    return (*model.channels, *(model.channels[c] + LESS_EXPECTED for c in driven))


def _drawn(model: Model, chunk: Chunk) -> Floats:
    """The channels, and then how far those that inputs drive lie from what is expected."""
    if not (response := model.contents.spec.response):
        return chunk.samples
    sheet = sheet_of(response, timed(chunk) if model.calendar else chunk.samples)
    return np.column_stack(
        [chunk.samples, *(chunk.samples[:, c] - sheet.expected(c)[0] for c in response.driven)]
    )


def _replay(
    stream: _Stream, first: Model, detectors: Mapping[str, Model | ZScore], progress: Callable[[float], None]
) -> _Replayed:
    """One pass for the detectors that take the channels of `first`, and one for each of the others."""
    others = {
        name: each
        for name, each in detectors.items()
        if isinstance(each, Model) and (each.channels, each.calendar) != (first.channels, first.calendar)
    }
    tracers = {name: Tracer(d.detector(), d.window) for name, d in detectors.items() if name not in others}
    extremes = BinnedExtremes(len(_drawn_names(first)))
    gaps: list[int] = []
    labels: list[tuple[int, str]] = []
    position = 0
    with Reader(stream.source, stream.reading, first, progress) as reader:
        timeline = Timeline(reader.layout.rate or first.rate, stream.captures, reader.layout.zone)
        for chunk in reader:
            start = position
            cited = [decision.end - 1 for tracer in tracers.values() for decision in tracer.add(chunk)]
            extremes.add(_drawn(first, chunk))
            if chunk.gap:
                gaps.append(position)
            for label, samples in runs([chunk]):
                position += len(samples)
                cited += [position - 1, position]
                if labels and labels[-1][1] == label:
                    labels.pop()
                labels.append((position, label))
            timeline.add(chunk, start, cited)
    traces = {name: tracer.trace() for name, tracer in tracers.items()}
    for name, model in others.items():
        traces |= _replay(stream, model, {name: model}, progress).traces
    ordered = {name: traces[name] for name in detectors}
    return _Replayed(reader.layout, timeline, extremes, gaps, labels, ordered, reader.notes)


def _truths(labels: set[str], normal: set[str], faulty: set[str], model: Model) -> dict[str, Truth]:
    """What each label means. Rows left unlabelled are healthy only if no label says healthy."""
    named = [each for each in model.report["classes"] if each["name"]]
    modes = {canonical(each["name"]) for each in named if each["normal"]}
    faults = {canonical(each["name"]) for each in named if not each["normal"]} | {"1", "true"}
    if not normal:
        normal = (usual_normal(labels) | (labels & modes)) - faulty
    if not normal:
        normal = labels - faulty if faulty else labels & {""}
    if not normal and not faulty and labels - faults:
        raise InputError(f"which of the labels {listed(sorted(labels))} are healthy? Give --normal-label")
    faulty = faulty or labels - normal - {""}
    return {
        label: "healthy" if label in normal else "fault" if label in faulty else "unknown" for label in labels
    }


def _judged(file: _Replayed, given: Truth | None, truths: Mapping[str, Truth], model: Model) -> Run:
    if given is not None:
        spans = [LabelledSpan(0, file.labels[-1][0], "", given)]
    else:
        starts = [0, *(stop for stop, _ in file.labels)]
        spans = [
            LabelledSpan(start, stop, label, truths[label])
            for start, (stop, label) in zip(starts, file.labels, strict=False)
        ]
    judgements = {name: judge(trace, spans, file.gaps) for name, trace in file.traces.items()}
    return Run(
        file.layout.source, _drawn_names(model), file.timeline, file.extremes, file.gaps, spans, judgements
    )
