"""From the words on `fit`'s command line to a call of `streamdet.fit`, and its account of the files."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

import streamdet
from streamdet.cli._reading import check_output
from streamdet.cli._terminal import note, print_table, progress, show
from streamdet.common.arrays import Floats
from streamdet.common.files import check_replaceable
from streamdet.errors import InputError
from streamdet.model import MAGIC
from streamdet.recordings import Layout, ReadOptions, Recording, check_baseline, read
from streamdet.recordings.classes import Groups, Named, given_labels, sort_classes
from streamdet.recordings.column_names import locate
from streamdet.recordings.exclusion import Exclusion
from streamdet.recordings.ranges import with_timed_samples
from streamdet.recordings.span_lists import read_spans
from streamdet.recordings.stretches import window_for_captures
from streamdet.report.summary import describe
from streamdet.signals.units import format_samples, format_time, sample_count


def fit_files(
    normal: list[str],
    output: Path,
    reading: ReadOptions,
    fault: list[str] | None,
    normal_label: list[str] | None,
    fault_label: list[str] | None,
    exclude: Path | None,
    window: str,
    **options: Any,
) -> None:
    """`options` are further arguments of `streamdet.fit`, as they were typed."""
    window = "cycle" if window == "auto" and (options["trigger"] or reading.cycle) else window
    cycle = reading.cycle or ("auto" if window == "cycle" and not options["trigger"] else None)
    reading = replace(reading, zone=reading.zone or options["calendar"], cycle=cycle)
    sources = [_named_path(argument) for argument in [*normal, *(fault or ())]]
    check_output(output, [path for _, path in sources] + ([exclude] if exclude else []))
    check_replaceable(output, MAGIC, "model")
    exclusion = Exclusion(read_spans(exclude, reading)) if exclude else None
    recordings = _read_all(sources, reading)
    labels = given_labels(normal_label or (), fault_label or ())
    if exclusion:
        for place, (name, each) in enumerate(recordings[: len(normal)]):
            # Rows that are labelled as a known fault stay, as the spans of failures are where those lie.
            pieces = exclusion.cut(each.pieces, each.layout.rate, reading.time_zone, labels[1])
            recordings[place] = name, replace(each, pieces=pieces)
        exclusion.check_some_left()
        note(exclusion.notes())
    if options["calendar"]:
        recordings = [(name, with_timed_samples(each)) for name, each in recordings]
    classes = sort_classes(recordings[: len(normal)], recordings[len(normal) :], *labels)
    layout = recordings[0][1].layout
    rate = next((each.layout.rate for _, each in recordings if each.layout.rate), None)
    baseline = [samples[:, : len(layout.channels)] for mode in classes.normal.values() for samples in mode]
    # Without a header, the channels take the names that were printed for their columns.
    titles = layout.channels if layout.named else layout.columns
    window, window_notes = window_for_captures(window, [len(samples) for samples in baseline])
    note([*classes.notes, *window_notes])
    if window not in ("auto", "cycle"):  # Before fitting, as these may explain why it fails.
        note(check_baseline(baseline, titles, sample_count("window", window, rate), rate))
    given = _by_name(classes.normal, "normal"), _by_name(classes.fault, "fault")
    options |= _parsed(options, titles, layout)
    with progress() as report:
        model = streamdet.fit(*given, window=window, rate=rate, progress=report, **options)
    if exclusion:
        model.contents.report["excluded"] = exclusion.report()
    model.save(output)
    if window == "auto":
        note(check_baseline(baseline, titles, model.window, rate))
    print_table([*describe(model, partial(_place_in_files, recordings, *given)), ("saved", str(output))])


def _named_path(argument: str) -> tuple[str | None, Path]:
    """`NAME=FILE` or `FILE`. A file that has = in its own name wins."""
    name, _, path = argument.partition("=")
    if name and path and "/" not in name and not Path(argument).exists():
        return name, Path(path)
    return None, Path(argument)


def _read_all(sources: Sequence[tuple[str | None, Path]], reading: ReadOptions) -> list[Named]:
    """Every recording, with the channels of the first."""
    recordings: list[Named] = []
    for name, path in sources:
        like = recordings[0][1].layout if recordings else None
        with progress() as report:
            recording = read(path, reading, like, partial(report, f"reading {path.name}"))
        _print_taken(recording)
        recordings.append((name, recording))
    return recordings


def _print_taken(recording: Recording) -> None:
    """What was read from a file, and what was left."""
    layout = recording.layout
    length = format_samples(sum(map(len, recording.arrays)), layout.rate, len(recording.pieces))
    rate = f"{layout.rate:g} Hz" if layout.rate else "rate unknown"
    rows = [
        ("read", f"{layout.source}: {length}"),
        ("took", ", ".join(layout.columns)),
        ("time", f"{layout.time or 'no column'}; {rate}"),
        ("labels", layout.label or ""),
        ("ignored", ", ".join(f"{name} ({reason})" for name, reason in layout.ignored)),
    ]
    print_table(row for row in rows if row[1])
    show()
    note(f"{layout.source}: {text}" for text in recording.notes)


def _by_name(groups: Groups, default: str) -> Any:
    """A plain list if the user named nothing, and else a mapping."""
    if set(groups) <= {None}:
        return groups.get(None)
    merged: dict[str, list[Floats]] = {}
    for name, stretches in groups.items():
        merged.setdefault(name or default, []).extend(stretches)
    return merged


def _place_in_files(
    recordings: Sequence[Named], modes: Any, faults: Any, normal: bool, place: Mapping[str, Any]
) -> str | None:
    """Where a stretch of the model's report lies. `modes` and `faults` are views of the recordings."""
    given = modes if normal else faults
    samples = (given if place["class"] is None else given[place["class"]])[place["recording"]]
    for _, recording in recordings:
        for piece in (each for each in recording.pieces if np.may_share_memory(each.samples, samples)):
            first = (samples.ctypes.data - piece.samples.ctypes.data) // piece.samples.strides[0]
            start, end = piece.times_at([first + place["start"], first + place["end"] - 1])
            if start is None or end is None or piece.cycle:
                return piece.title if piece.cycle else None
            decimals = 2 if end - start < 10 and not start.is_integer() else 0
            times = dict.fromkeys(format_time(time, decimals, recording.layout.zone) for time in (start, end))
            file = piece.file or (recording.layout.source if len(recordings) > 1 else None)
            return " to ".join(times) + (f" of {file}" if file else "")
    return None


def _parsed(words: Mapping[str, Any], titles: Sequence[str], layout: Layout) -> dict[str, Any]:
    """The arguments that `streamdet.fit` takes in another form than the command line."""
    features, speed, support = words["features"], words["speed"], words["support"]
    if support is not None:
        support = int(support) if support.isdecimal() else np.concatenate(read(support, like=layout).arrays)
    return {
        **{name: _word_or_numbers(words[name]) for name in ("bandwidth", "radius", "threshold")},
        "channels": titles if len(set(titles)) == len(titles) else None,
        "features": [name.strip() for name in features.split(",")] if "," in features else features,
        "inputs": _input_names(words["inputs"] or (), titles) or None,
        "parts": _part_orders(words["parts"] or ()),
        "speed": speed if speed is None or speed in titles else _word_or_numbers(speed),
        "support": support,
    }


def _input_names(given: Sequence[str], titles: Sequence[str]) -> list[str]:
    """Each word is a channel's name, or else several between commas. A number counts the channels from 1.

    >>> _input_names(["load, 3", "a,b"], ["a,b", "load", "wind"])
    ['load', 'wind', 'a,b']
    """
    parts = (part.strip() for word in given for part in ([word] if word in titles else word.split(",")))
    return [titles[locate("--inputs", part, titles)] for part in parts]


def _part_orders(given: Sequence[str]) -> dict[str, Any]:
    """
    >>> _part_orders(["outer race=3.585, cage = 0.398", "vanes=6"])
    {'outer race': 3.585, 'cage': 0.398, 'vanes': 6.0}
    """
    pairs = [part.rpartition("=") for word in given for part in word.split(",")]
    if not all(name.strip() for name, _, _ in pairs):
        typed = ",".join(given)
        raise InputError(f"--parts takes names and orders such as 'outer race=3.585', not {typed!r}")
    return {name.strip(): _word_or_numbers(order) for name, _, order in pairs}


def _word_or_numbers(text: str) -> Any:
    """
    >>> _word_or_numbers("auto"), _word_or_numbers("0.5"), _word_or_numbers("0.1,0.2")
    ('auto', 0.5, (0.1, 0.2))
    """
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        return text
    return numbers if len(numbers) > 1 else numbers[0]
