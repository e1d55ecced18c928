"""What goes into a reader and what comes out."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from streamdet.common.arrays import Floats, Integers
from streamdet.errors import InputError
from streamdet.signals.names import find, listed
from streamdet.signals.samples import MAX_RATE
from streamdet.signals.zones import zone_named

if TYPE_CHECKING:
    from streamdet.model import Model

type Cells = Any  # A pyarrow array; pyarrow ships no type information.
type Labels = NDArray[np.object_]
type Mask = NDArray[np.bool_]
type Progress = Callable[[float], None]  # is told the share read so far

BATCH_VALUES = 1 << 18
# Marks a file that Writer made. A later format would change the number.
SEGMENT_COLUMN = "streamdet_segment_v1"


class RecordOptions(msgspec.Struct, frozen=True, kw_only=True):
    """What a record cannot say for itself, in a file or on the wire."""

    tag: str | None = None  # the key or column of a tag's name
    value: str | None = None
    quality: str | None = None  # "none" where no key is one
    good: int | str | None = None  # the quality code that means good
    arrays: Literal["samples", "channels"] | None = None


class ReadOptions(RecordOptions, frozen=True, kw_only=True):
    """What a file cannot say for itself. A column is given by its name, or by its position from 1."""

    columns: tuple[str, ...] = ()
    time: str | None = None  # "none" switches time stamps off
    time_unit: str | None = None
    time_format: str | None = None  # as datetime.strptime takes it
    zone: str | None = None  # of dates that have no offset; by default a model's calendar, or else UTC
    label: str | None = None
    cycle: str | None = None  # the column of cycles' numbers, or "auto". Each chunk is then a whole cycle.
    where: tuple[str, ...] = ()  # COLUMN=VALUE
    rate: float | None = None
    gap: str | None = None  # the longest pause that does not split a recording
    hold: str | None = None  # the longest that a reading stands in for later ones
    since: str | None = None  # a date, or a time from the first sample
    until: str | None = None
    rows: str | None = None  # FIRST-LAST
    files: str | None = None  # FIRST-LAST
    sheet: str | None = None  # also a TDMS group, or a MATLAB or NumPy array
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    @property
    def time_zone(self) -> tzinfo:
        return zone_named(self.zone) if self.zone else UTC

    def __post_init__(self) -> None:
        if self.rate is not None and not 1 / MAX_RATE <= self.rate <= MAX_RATE:
            raise InputError(f"--rate must lie between 1e-9 and 1e9 samples a second, not {self.rate}")
        if self.arrays not in (None, "samples", "channels"):
            raise InputError(f"--arrays must be 'samples' or 'channels', not {self.arrays!r}")
        if self.zone is not None:
            zone_named(self.zone)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"--encoding {self.encoding!r} is unknown: try utf-16 or cp1252") from None


type HasChannels = Model | Layout
"""A model, or the layout of another recording: the channels that a file must supply."""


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
    zone: str | None = None  # in which its dates were read and are to be shown, if not UTC


class Chunk(msgspec.Struct, frozen=True):
    """Consecutive samples with no gap among them. NaN is a missing value."""

    samples: Floats
    gap: bool = False  # a pause, or the end of another file, lies just before the first sample
    times: Floats | None = None  # seconds, NaN where unknown; Unix time when the file's stamps are dated
    labels: Labels | None = None  # one str per sample
    file: str | None = None  # the name of the file, if it is one of a folder or an archive
    cycle: str | None = None  # its number, if a column gives one

    @property
    def title(self) -> str | None:
        """Where to find it, if its file or its cycle's number tells."""
        return ", ".join(filter(None, (self.file, self.cycle and f"cycle {self.cycle}"))) or None

    @property
    def start(self) -> float | None:
        """The time of the first sample, if it is known."""
        return float(self.times[0]) if self.times is not None and math.isfinite(self.times[0]) else None

    def times_at(self, rows: Sequence[int]) -> list[float | None]:
        if self.times is None:
            return [None] * len(rows)
        return [time if math.isfinite(time) else None for time in self.times[list(rows)].tolist()]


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
    late: tuple[str, ...] = ()  # the names of further columns, which the table's first rows lacked


class RawTable(msgspec.Struct, frozen=True):
    """A file of any format, opened."""

    names: tuple[str, ...]  # all empty when there is no header
    batches: Iterator[RawBatch]
    units: tuple[str, ...] = ()
    rate: float | None = None
    channels: tuple[int, ...] | None = None  # set by formats that say which columns are the signal
    time_unit: float | None = None  # in seconds, where the time column shows none
    start: float | None = None  # the Unix time of the first row, in formats that keep it outside the table
    stated_rate: float | None = None  # by a setting above the table, which a time column overrules
    tag_and_value: tuple[str, str] | None = None  # the columns of a long table, where its records tell them
    template: Any = None  # of delimited text: a `Template`, which reads other files that are laid out alike


class SampleBlock(msgspec.Struct, frozen=True):
    """The samples of one batch, not yet cut at their gaps."""

    samples: Floats
    breaks: Mask  # the rows that follow a gap
    times: Floats | None
    labels: Labels | None
    empty: Mask | None = None  # a wide table's cells with nothing in them, as opposed to NaN or a word
    cycles: Labels | None = None  # the number of each row's cycle

    def rows(self, which: slice | Mask | Integers) -> "SampleBlock":
        parts: list[Any] = [None if field is None else field[which] for field in astuple(self)]
        return SampleBlock(*parts)

    def followed_by(self, later: "SampleBlock") -> "SampleBlock":
        pairs = zip(astuple(self), astuple(later), strict=True)
        joined: list[Any] = [None if pair[0] is None else np.concatenate(pair) for pair in pairs]
        return SampleBlock(*joined)


class Tally:
    """Counts what a reader skipped or could not use, and keeps the first example of each kind."""

    def __init__(self) -> None:
        self.file: str | None = None  # named in examples, while one of several files is being read
        self._found: dict[str, tuple[int, str]] = {}

    def add(self, kind: str, count: int = 0, example: str = "") -> None:
        if self.file and (count or example):
            example = f"{self.file}, {example}" if example else self.file
        before, first = self._found.get(kind, (0, example))
        self._found[kind] = (before + count, first)

    def sentences(self) -> list[str]:
        return [
            kind + (f": {count:,}" if count else "") + (f" (first: {example})" if example else "")
            for kind, (count, example) in self._found.items()
        ]


class OpenRequest(msgspec.Struct, frozen=True):
    """What the opener of a file format is given."""

    path: Any  # a Path, by the time that the opener has it
    options: ReadOptions
    tally: Tally
    report: Progress = lambda share: None

    def choose_sheet(self, kind: str, names: Sequence[str], likely: Sequence[str]) -> str:
        """The one of `names` that --sheet gives, or else the only one `likely` to hold the samples."""
        wanted = self.options.sheet
        if wanted is not None:
            if (place := find(wanted, names)) is None:
                raise InputError(f"--sheet: {wanted!r} is not among its {kind}, {listed(names)}")
            return names[place]
        if not likely:
            raise InputError("there are no samples in it")
        if len(likely) > 1:
            raise InputError(
                f"several {kind} could hold the samples ({listed(likely)}): choose one with --sheet"
            )
        if others := [name for name in names if name != likely[0]]:
            self.tally.add(f"other {kind}, skipped", len(others), repr(others[0]))
        return likely[0]
