"""From the words on `fit`'s command line to the arguments of `streamdet.fit`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings import Layout, ReadOptions, Recording, read
from streamdet.recordings.classes import Groups, Named, given_labels
from streamdet.recordings.column_names import locate
from streamdet.recordings.exclusion import Exclusion
from streamdet.report.summary import Locate
from streamdet.signals.units import format_samples, format_time


def named_path(argument: str) -> tuple[str | None, Path]:
    """`NAME=FILE` or `FILE`. A file that has = in its own name wins."""
    name, _, path = argument.partition("=")
    if name and path and "/" not in name and not Path(argument).exists():
        return name, Path(path)
    return None, Path(argument)


def check_output(output: Path, inputs: Sequence[Path]) -> None:
    """Refuse before the long work, and never write over what is being read."""
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"{output}: cannot be written: give a file name in a folder that exists")
    if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output} is also an input, and would be overwritten: give another name")


def read_all(
    sources: Sequence[tuple[str | None, Path]], reading: ReadOptions, report: Callable[[str, float], None]
) -> list[Named]:
    """Every recording, with the channels of the first."""
    recordings: list[Named] = []
    for name, path in sources:
        like = recordings[0][1].layout if recordings else None
        recordings.append(
            (name, read(path, reading, like, functools.partial(report, f"reading {path.name}")))
        )
    return recordings


def read_exclusion(path: Path, reading: ReadOptions) -> Exclusion:
    from streamdet.recordings.span_lists import read_spans

    return Exclusion(read_spans(path, reading))


def without_spans(
    recordings: Sequence[Named], exclusion: Exclusion, fault_labels: Sequence[str], zone: tzinfo
) -> list[Named]:
    """Rows that are labelled as a known fault stay, as the spans of failures are where those lie."""
    spared = given_labels((), fault_labels)[1]
    kept = [
        (name, replace(each, pieces=exclusion.cut(each.pieces, each.layout.rate, zone, spared)))
        for name, each in recordings
    ]
    exclusion.check_some_left()
    return kept


def taken(recording: Recording) -> list[tuple[str, str]]:
    """What was read from a file, and what was left."""
    layout = recording.layout
    length = format_samples(sum(map(len, recording.arrays)), layout.rate)
    stretches = f" in {len(recording.pieces):,} stretches" if len(recording.pieces) > 1 else ""
    rate = f"{layout.rate:g} Hz" if layout.rate else "rate unknown"
    rows = [
        ("read", f"{layout.source}: {length}{stretches}"),
        ("took", ", ".join(layout.columns)),
        ("time", f"{layout.time or 'no column'}; {rate}"),
        ("labels", layout.label or ""),
        ("ignored", ", ".join(f"{name} ({reason})" for name, reason in layout.ignored)),
    ]
    return [row for row in rows if row[1]]


def by_name(groups: Groups, default: str) -> Any:
    """A plain list if the user named nothing, and else a mapping."""
    if set(groups) <= {None}:
        return groups.get(None)
    merged: dict[str, list[Floats]] = {}
    for name, stretches in groups.items():
        merged.setdefault(name or default, []).extend(stretches)
    return merged


def locator(recordings: Sequence[Named], modes: Any, faults: Any) -> Locate:
    """Finds a stretch of the report in the files that were read. `modes` and `faults` are from `by_name`."""

    def place_in_files(name: str | None, normal: bool, place: Mapping[str, Any]) -> str | None:
        given = modes if normal else faults
        samples = (given if name is None else given[name])[place["recording"]]
        for _, recording in recordings:
            for piece in (each for each in recording.pieces if np.may_share_memory(each.samples, samples)):
                first = (samples.ctypes.data - piece.samples.ctypes.data) // piece.samples.strides[0]
                start, end = piece.times_at([first + place["start"], first + place["end"] - 1])
                if start is None or end is None or piece.cycle:
                    return piece.title if piece.cycle else None
                decimals = 2 if end - start < 10 and not start.is_integer() else 0
                times = " to ".join(
                    dict.fromkeys(format_time(time, decimals, recording.layout.zone) for time in (start, end))
                )
                file = piece.file or (recording.layout.source if len(recordings) > 1 else None)
                return f"{times} of {file}" if file else times
        return None

    return place_in_files


def input_names(given: Sequence[str], titles: Sequence[str]) -> list[str]:
    """Each word is a channel's name, or else several between commas. A number counts the channels from 1.

    >>> input_names(["load, 3", "a,b"], ["a,b", "load", "wind"])
    ['load', 'wind', 'a,b']
    """
    parts = (part.strip() for word in given for part in ([word] if word in titles else word.split(",")))
    return [titles[locate("--inputs", part, titles)] for part in parts]


def shaft_speed(given: str | None, titles: Sequence[str]) -> Any:
    """A channel's name, or else a number."""
    return given if given is None or given in titles else word_or_numbers(given)


def part_orders(given: Sequence[str]) -> dict[str, Any]:
    """
    >>> part_orders(["outer race=3.585, cage = 0.398", "vanes=6"])
    {'outer race': 3.585, 'cage': 0.398, 'vanes': 6.0}
    """
    pairs = [part.rpartition("=") for word in given for part in word.split(",")]
    if not all(name.strip() for name, _, _ in pairs):
        raise InputError(
            f"--parts takes names and orders such as 'outer race=3.585', not {','.join(given)!r}"
        )
    return {name.strip(): word_or_numbers(order) for name, _, order in pairs}


def word_or_numbers(text: str) -> Any:
    """
    >>> word_or_numbers("auto"), word_or_numbers("0.5"), word_or_numbers("0.1,0.2")
    ('auto', 0.5, (0.1, 0.2))
    """
    try:
        numbers = tuple(map(float, text.split(",")))
    except ValueError:
        return text
    return numbers if len(numbers) > 1 else numbers[0]


def support_points(support: str | None, layout: Layout) -> Floats | int | None:
    if support is None or support.isdecimal():
        return None if support is None else int(support)
    return np.concatenate(read(support, like=layout).arrays)
