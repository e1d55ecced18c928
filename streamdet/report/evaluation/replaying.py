"""Sorting files into streams, and replaying one through every detector."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.findings.inputs import sheet_of
from streamdet.model import Model
from streamdet.recordings import Chunk, Layout, Reader, ReadOptions
from streamdet.recordings.labels import runs
from streamdet.recordings.ranges import numbered_range, timed
from streamdet.recordings.sources import RecordingFile
from streamdet.report.charts.evidence import LESS_EXPECTED
from streamdet.report.evaluation.baseline import ZScore
from streamdet.report.evaluation.extremes import BinnedExtremes
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.traces import Trace, Tracer
from streamdet.report.evaluation.truth import Truth

Signals = dict[str, tuple[BinnedExtremes, int]]
"""For each channel's name, the outline that holds it and its place there."""


class EvaluationInput(msgspec.Struct, frozen=True):
    """A file or folder, and what all of it is; with `truth` None its label column says."""

    path: Path
    truth: Literal["healthy", "fault"] | None = None


class Stream(msgspec.Struct, frozen=True):
    source: Path | RecordingFile
    reading: ReadOptions
    truth: Truth | None
    captures: bool = False


class Replayed(msgspec.Struct, frozen=True):
    layout: Layout
    timeline: Timeline
    signals: Signals
    gaps: list[int]
    labels: list[tuple[int, str]]  # where each label stops
    traces: dict[str, Trace]
    notes: list[str]


def streams_of(
    source: EvaluationInput, files: list[RecordingFile], reading: ReadOptions, model: Model
) -> list[Stream]:
    """A folder's files are separate runs, unless they are cycles, or captures of under two windows."""
    chosen = files[numbered_range("--files", reading.files)]
    if len(chosen) < 2 or model.takes_whole_cycles:
        return [Stream(source.path, reading, source.truth, model.takes_whole_cycles)]
    one_file = msgspec.structs.replace(reading, files=None, rows=None, since=None, until=None)
    two_windows = msgspec.structs.replace(one_file, rows=f"1-{2 * model.window}")
    with Reader(chosen[0], two_windows, model) as reader:
        captures = sum(len(chunk.samples) for chunk in reader) < 2 * model.window
    if captures or reading.rows or reading.since or reading.until:
        return [Stream(source.path, reading, source.truth, captures)]
    return [Stream(file, one_file, source.truth) for file in chosen]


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


def replay_stream(
    stream: Stream, first: Model, detectors: Mapping[str, Model | ZScore], progress: Callable[[float], None]
) -> Replayed:
    """One pass for the detectors that take the channels of `first`, and one for each of the others."""
    names = _drawn_names(first)
    others = {
        name: each
        for name, each in detectors.items()
        if isinstance(each, Model) and (_drawn_names(each), each.calendar) != (names, first.calendar)
    }
    tracers = {
        name: Tracer(d.detector(), d.window, d.longest) for name, d in detectors.items() if name not in others
    }
    extremes = BinnedExtremes(len(names))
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
    signals = {name: (extremes, place) for place, name in enumerate(names)}
    for name, model in others.items():
        other = replay_stream(stream, model, {name: model}, progress)
        traces |= other.traces
        signals |= {channel: each for channel, each in other.signals.items() if channel not in signals}
    ordered = {name: traces[name] for name in detectors}
    return Replayed(reader.layout, timeline, signals, gaps, labels, ordered, reader.notes)
