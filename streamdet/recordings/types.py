"""What goes into a reader and what comes out."""

import math
from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.arrays import Floats
from streamdet.errors import InputError

Cells: TypeAlias = Any  # A pyarrow array; pyarrow ships no type information.
Labels: TypeAlias = NDArray[np.object_]
Mask: TypeAlias = NDArray[np.bool_]

# Marks a file that Writer made. A later format would change the number.
SEGMENT_COLUMN = "streamdet_segment_v1"


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True):
    """What a file cannot say for itself. A column is given by its name, or by its position from 1."""

    columns: tuple[str, ...] = ()
    time: str | None = None  # "none" switches time stamps off
    time_unit: str | None = None
    time_format: str | None = None  # as datetime.strptime takes it
    label: str | None = None
    where: tuple[str, ...] = ()  # COLUMN=VALUE
    rate: float | None = None
    gap: str | None = None  # the longest pause that does not split a recording
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise InputError(f"--rate must be a positive number of samples a second, not {self.rate}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding!r} is unknown: try utf-16 or cp1252") from None


class HasChannels(Protocol):
    """A model, or the layout of another recording: the channels that a file must supply."""

    @property
    def channels(self) -> tuple[str, ...]: ...

    @property
    def named(self) -> bool: ...


class Layout(msgspec.Struct, frozen=True, kw_only=True):
    """What was taken from a file."""

    source: str
    channels: tuple[str, ...]
    named: bool  # False when the file has no header, and the channels are "0", "1", ...
    columns: tuple[str, ...]  # where each channel came from, as a message would call it
    rate: float | None
    time: str | None
    label: str | None
    ignored: tuple[tuple[str, str], ...]  # column, reason


class Chunk(msgspec.Struct, frozen=True):
    """Consecutive samples with no gap among them. NaN is a missing value."""

    samples: Floats
    gap: bool = False  # a pause, or the end of another file, lies just before the first sample
    times: Floats | None = None  # seconds, NaN where unknown; Unix time when the file's stamps are dated
    labels: Labels | None = None  # one str per sample

    @property
    def start(self) -> float | None:
        """The time of the first sample, if it is known."""
        return float(self.times[0]) if self.times is not None and math.isfinite(self.times[0]) else None


class Recording(msgspec.Struct, frozen=True):
    """A whole file or folder, as one chunk per unbroken stretch."""

    layout: Layout
    pieces: tuple[Chunk, ...]
    notes: tuple[str, ...]

    @property
    def arrays(self) -> list[Floats]:
        """The stretches, as `streamdet.fit` takes them."""
        return [piece.samples for piece in self.pieces]


class RawBatch(msgspec.Struct, frozen=True):
    """Some rows of a table, column by column, not yet interpreted. Never empty."""

    columns: list[Cells]
    gap: bool = False


class RawTable(msgspec.Struct, frozen=True):
    """A file of any format, opened."""

    names: tuple[str, ...]  # all empty when there is no header
    batches: Iterator[RawBatch]
    units: tuple[str, ...] = ()
    rate: float | None = None
    channels: tuple[int, ...] | None = None  # set by formats that say which columns are the signal
    time_unit: str | None = None


class Tally:
    """Counts what a reader skipped or could not use, and keeps the first example of each kind."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[int, str]] = {}

    def add(self, kind: str, count: int = 0, example: str = "") -> None:
        before, first = self._found.get(kind, (0, example))
        self._found[kind] = (before + count, first)

    def sentences(self) -> list[str]:
        return [
            kind + (f": {count:,}" if count else "") + (f" (first: {example})" if example else "")
            for kind, (count, example) in self._found.items()
        ]
