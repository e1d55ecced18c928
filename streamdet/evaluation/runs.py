"""Running models and the baseline over labelled files."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from streamdet.errors import FitError, InputError
from streamdet.evaluation.baseline import ZScore, zscore_beside
from streamdet.evaluation.envelope import Envelope
from streamdet.evaluation.replay import Trace, Tracer
from streamdet.evaluation.scores import Judgement, Score, Stretch, Truth, judge, score
from streamdet.model import Model
from streamdet.names import listed
from streamdet.recordings import Layout, Reader, ReadOptions
from streamdet.recordings.classes import require_labels
from streamdet.recordings.labels import canonical, runs, usual_normal
from streamdet.recordings.sources import STANDARD_INPUT, files_of
from streamdet.recordings.types import Tally

BASELINE = "z-score baseline"
_DEFAULTS = ReadOptions()


class EvaluationInput(msgspec.Struct, frozen=True):
    """A file or folder, and what all of it is; with `truth` None its label column says."""

    path: Path
    truth: Literal["healthy", "fault"] | None = None


class Run(msgspec.Struct, frozen=True):
    """One file, replayed through every detector."""

    name: str
    channels: tuple[str, ...]
    rate: float | None
    envelope: Envelope
    gaps: list[int]
    stretches: list[Stretch]
    judgements: dict[str, Judgement]


class Evaluation(msgspec.Struct, frozen=True):
    models: Mapping[str, Model]
    scores: list[Score]
    runs: list[Run]
    notes: list[str]


class _Replayed(msgspec.Struct, frozen=True):
    layout: Layout
    envelope: Envelope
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
    """Score `models`, and the baseline that goes with the first. Each file is a fresh stream."""
    tally = Tally()
    files = [(path, source.truth) for source in sources for path in files_of(source.path, tally)]
    if not files:
        raise InputError("there is nothing to evaluate on: give labelled files, or --normal and --fault")
    if len(models) > 1 and any(path == STANDARD_INPUT for path, _ in files):
        raise InputError("standard input cannot be replayed through two models: save it as a file")
    first = next(iter(models.values()))
    detectors: dict[str, Model | ZScore] = dict(models)
    try:
        detectors[BASELINE] = zscore_beside(first)
    except FitError as error:
        tally.add(str(error))
    replayed = []
    for place, (path, _) in enumerate(files):

        def report(share: float, done: int = place) -> None:
            progress((done + share) / len(files))

        replayed.append(_replay_file(path, first, detectors, reading, report))

    seen = {label for file in replayed for _, label in file.labels}
    by_label = {
        label
        for file, (_, truth) in zip(replayed, files, strict=True)
        for _, label in file.labels
        if truth is None and file.layout.label
    }
    normal, faulty = [*map(canonical, normal_labels)], [*map(canonical, fault_labels)]
    require_labels(normal + faulty, seen)
    truths = _truths(by_label, {*normal}, {*faulty}, first)
    all_runs = []
    for file, (_, given) in zip(replayed, files, strict=True):
        if given is None and file.layout.label is None:
            tally.add("files without labels, taken as healthy", 1, file.layout.source)
            given = "healthy"
        all_runs.append(_judged(file, given, truths, first))
        if not any(len(trace.ends) for trace in file.traces.values()):
            tally.add("files too short for one window", 1, file.layout.source)
    scores = [
        score(name, [(run.judgements[name], run.stretches, run.rate) for run in all_runs])
        for name in detectors
    ]
    if any(run.rate is None for run in all_runs):
        tally.add("the sample rate is unknown, so nothing is given per hour or in seconds: give --rate")
    notes = [f"{file.layout.source}: {note}" for file in replayed for note in file.notes]
    return Evaluation(models, scores, all_runs, notes + tally.sentences())


def _replay_file(
    path: Path,
    first: Model,
    detectors: Mapping[str, Model | ZScore],
    reading: ReadOptions,
    progress: Callable[[float], None],
) -> _Replayed:
    """One pass for the detectors that take the channels of `first`, and one for each of the others."""
    others = {n: d for n, d in detectors.items() if isinstance(d, Model) and d.channels != first.channels}
    tracers = {name: Tracer(d.detector(), d.window) for name, d in detectors.items() if name not in others}
    envelope = Envelope(len(first.channels))
    gaps: list[int] = []
    labels: list[tuple[int, str]] = []
    position = 0
    with Reader(path, reading, first, progress) as reader:
        for chunk in reader:
            for tracer in tracers.values():
                tracer.add(chunk)
            envelope.add(chunk.samples)
            if chunk.gap:
                gaps.append(position)
            for label, samples in runs([chunk]):
                position += len(samples)
                if labels and labels[-1][1] == label:
                    labels.pop()
                labels.append((position, label))
    traces = {name: tracer.trace() for name, tracer in tracers.items()}
    for name, model in others.items():
        traces |= _replay_file(path, model, {name: model}, reading, progress).traces
    return _Replayed(reader.layout, envelope, gaps, labels, {n: traces[n] for n in detectors}, reader.notes)


def _truths(labels: set[str], normal: set[str], faulty: set[str], model: Model) -> dict[str, Truth]:
    """What each label means. Rows left unlabelled are healthy only if no label says healthy."""
    if both := normal & faulty:
        raise InputError(f"label {listed(sorted(both))} is given as both normal and fault: choose one")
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
        stretches = [Stretch(0, file.labels[-1][0], "", given)]
    else:
        starts = [0, *(stop for stop, _ in file.labels)]
        stretches = [
            Stretch(start, stop, label, truths[label])
            for start, (stop, label) in zip(starts, file.labels, strict=False)
        ]
    judgements = {name: judge(trace, stretches) for name, trace in file.traces.items()}
    rate = file.layout.rate or model.rate
    return Run(file.layout.source, model.channels, rate, file.envelope, file.gaps, stretches, judgements)
