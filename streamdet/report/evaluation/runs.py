"""Sorting files into streams, and replaying one through every detector."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.detection.findings.inputs import sheet_of
from streamdet.model import Model
from streamdet.recordings import Chunk, Layout, Reader, ReadOptions
from streamdet.recordings.labels import runs
from streamdet.recordings.ranges import numbered_range, timed
from streamdet.recordings.sources import RecordingFile
from streamdet.report.charts.evidence import LESS_EXPECTED
from streamdet.report.evaluation.extremes import BinnedExtremes
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.traces import Trace
from streamdet.report.evaluation.truth import Fault, Span

Stream = tuple[Path | RecordingFile, ReadOptions, bool]
"""What to read, how, and whether it consists of captures."""


class Run(msgspec.Struct):
    """One stream, replayed through every detector: a file, or a folder of captures."""

    layout: Layout
    timeline: Timeline
    signals: dict[str, tuple[BinnedExtremes, int]]  # by channel: the outline that holds it, and its place
    traces: dict[str, Trace]
    notes: list[str]  # from reading
    spans: list[Span]  # `evaluate` gives them their truths and finds the faults, once it has seen all labels
    faults: list[Fault] = []

    @property
    def name(self) -> str:
        return self.layout.source


def streams_of(path: Path, files: list[RecordingFile], reading: ReadOptions, model: Model) -> list[Stream]:
    """A folder's files are separate streams, unless they are cycles, or captures of under two windows."""
    chosen = files[numbered_range("--files", reading.files)]
    if len(chosen) < 2 or model.takes_whole_cycles:
        return [(path, reading, model.takes_whole_cycles)]
    one_file = replace(reading, files=None, rows=None, since=None, until=None)
    with Reader(chosen[0], replace(one_file, rows=f"1-{2 * model.window}"), model) as reader:
        captures = sum(len(chunk.samples) for chunk in reader) < 2 * model.window
    if captures or reading.rows or reading.since or reading.until:
        return [(path, reading, captures)]
    return [(file, one_file, False) for file in chosen]


def _drawn_names(model: Model) -> tuple[str, ...]:
    driven = response.driven if (response := model.contents.spec.response) else ()
    return (*model.channels, *(model.channels[c] + LESS_EXPECTED for c in driven))


def _drawn(model: Model, chunk: Chunk) -> Floats:
    """The channels, and then how far those that inputs drive lie from what is expected."""
    if not (response := model.contents.spec.response):
        return chunk.samples
    sheet = sheet_of(response, timed(chunk) if model.calendar else chunk.samples)
    residuals = (chunk.samples[:, c] - sheet.expected(c)[0] for c in response.driven)
    return np.column_stack([chunk.samples, *residuals])


def replay_stream(stream: Stream, traces: Mapping[str, Trace], progress: Callable[[float], None]) -> Run:
    """Fill `traces`. Those whose models read the file as the first one does share one pass."""
    source, reading, captures = stream
    first = next(iter(traces.values())).model
    names = _drawn_names(first)

    def needs(model: Model) -> object:
        return _drawn_names(model), model.calendar, model.takes_whole_cycles

    alike = [trace for trace in traces.values() if needs(trace.model) == needs(first)]
    extremes, spans = BinnedExtremes(len(names)), list[Span]()
    with Reader(source, reading, first, progress) as reader:
        timeline = Timeline(reader.layout.rate or first.rate, captures, reader.layout.zone)
        for chunk in reader:
            ends, position, edges = [trace.add(chunk) for trace in alike], timeline.total, []
            for label, samples in runs([chunk]):
                start = spans.pop().start if spans and spans[-1].label == label else position
                position += len(samples)
                spans.append(Span(start, position, label))
                edges += [position - 1, position]
            timeline.add(chunk, np.concatenate([np.concatenate(ends) - 1, edges]))
            extremes.add(_drawn(first, chunk))
    signals = {name: (extremes, place) for place, name in enumerate(names)}
    if others := {name: trace for name, trace in traces.items() if trace not in alike}:
        for name, signal in replay_stream(stream, others, progress).signals.items():
            signals.setdefault(name, signal)
    return Run(reader.layout, timeline, signals, dict(traces), reader.notes, spans)
