"""Recordings in chunks, or whole."""

import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.clock import Clock
from streamdet.recordings.column_names import locate
from streamdet.recordings.columns import has_names, inspect_columns
from streamdet.recordings.labels import canonical, read_labels
from streamdet.recordings.long import LongTable
from streamdet.recordings.quality import may_be_quality
from streamdet.recordings.ranges import SampleRange, numbered_range, require_dates
from streamdet.recordings.roles import assign_roles, time_candidates
from streamdet.recordings.sources import RecordingFile, Source, files_of, open_table
from streamdet.recordings.tags import LongColumns, first_tag, long_columns, mixes_tags
from streamdet.recordings.types import (
    SEGMENT_COLUMN,
    Chunk,
    HasChannels,
    Labels,
    Layout,
    RawBatch,
    RawTable,
    ReadOptions,
    Recording,
    SampleBlock,
    Tally,
)
from streamdet.recordings.wide import wide_blocks, wide_layout
from streamdet.signals.names import find, listed, split_unit
from streamdet.signals.timing import rates_differ

_DEFAULTS = ReadOptions()
_SAMPLES_TO_TRUST_RATE = 100
_CHUNK_ROWS = 1 << 16  # At hop 1 every row of a chunk becomes a decision, all in memory at once.


class Reader:
    """One pass over a file, a folder, a zip archive, a data frame or standard input (`"-"`).

    With `like`, a model or another layout, the chunks have its channels in its order: by name, or by position
    where either side has no names. `progress` is told the share read so far. Making a reader waits for the
    first rows; after that a pipe's rows are handed on as they arrive.
    """

    layout: Layout
    """Of the first file, but for its `source`."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions = _DEFAULTS,
        like: HasChannels | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        self._calendar: str | None = getattr(like, "calendar", None)
        cycle = options.cycle or ("auto" if getattr(like, "takes_whole_cycles", False) else None)
        self._options = replace(
            _with_qualities_kept(options), zone=options.zone or self._calendar, cycle=cycle
        )
        self._like = like
        self._progress = progress
        self._tally = Tally()
        self.samples = 0
        self.gaps = 0
        self._chunks = self._whole(self._read_all(source)) if cycle else self._read_all(source)
        self._first = [next(self._chunks)]

    @property
    def notes(self) -> list[str]:
        """What was skipped, read as missing or left in doubt so far. Show them to the user."""
        return self._tally.sentences()

    def __iter__(self) -> Iterator[Chunk]:
        if self._first:
            yield self._first.pop()
        yield from self._chunks

    def close(self) -> None:
        self._chunks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _whole(self, chunks: Generator[Chunk]) -> Generator[Chunk]:
        """One chunk for each stretch. It is known to have ended only when the next begins."""
        with contextlib.closing(chunks):
            for stretch in _stretches(chunks):
                if len(stretch.samples) > getattr(self._like, "longest", math.inf):
                    self._tally.add("a cycle is far too long: if it is several, give the column of --cycle")
                yield stretch

    def _read_all(self, source: Source) -> Generator[Chunk]:
        with files_of(source, self._tally) as every_file:
            self.files = every_file[numbered_range("--files", self._options.files)]
            if not self.files:
                raise InputError(f"{source}: --files starts after the last of its {len(every_file):,} files")
            several = len(self.files) > 1
            self._title = f"{source} ({len(self.files):,} files)" if several else self.files[0].title
            wanted = SampleRange(self._options, several)
            for place, file in enumerate(self.files):

                def report(share: float, done: int = place) -> None:
                    if self._progress:
                        self._progress((done + share) / len(self.files))

                self._tally.file = file.member
                try:
                    with open_table(file, self._options, self._tally, report) as table:
                        yield from self._read_file(file, table, wanted, first_file=place == 0)
                except InputError as error:
                    raise InputError(f"{file.title}: {error}") from None
                if wanted.finished:
                    break
        if not self.samples:
            raise InputError(f"{self.layout.source}: no sample lies in the range that was asked for")

    def _read_file(
        self, file: RecordingFile, table: RawTable, wanted: SampleRange, first_file: bool
    ) -> Iterator[Chunk]:
        layout, blocks = self._interpret(file, table)
        if first_file:
            self.layout = replace(layout, source=self._title, zone=self._options.zone)
        gap = True
        for place, whole in enumerate(blocks):
            if place == 0:
                self._compare(layout, len(whole.samples))
                if self._calendar:
                    require_dates(whole.times)
            block = wanted.select(whole, layout.rate or (self._like.rate if self._like else None))
            size = len(block.samples)
            cuts = {*range(0, size, _CHUNK_ROWS), *np.flatnonzero(block.breaks).tolist(), size}
            for start, stop in itertools.pairwise(sorted(cuts)):
                gap = self.samples > 0 and (gap or bool(block.breaks[start]))
                self.samples += stop - start
                self.gaps += gap
                part = block.rows(slice(start, stop))
                cycle = None if part.cycles is None else str(part.cycles[0])
                yield Chunk(part.samples, gap, part.times, part.labels, file.member, cycle)
                gap = False
            if wanted.finished:
                break
        self._like = self._like or layout

    def _interpret(self, file: RecordingFile, table: RawTable) -> tuple[Layout, Iterator[SampleBlock]]:
        options, like, tally = self._options, self._like, self._tally
        if SEGMENT_COLUMN not in table.names:  # One of its channels may be called `time`.
            table = replace(table, names=_numbered_twins(table.names))
        if table.tag_and_value:
            options = replace(options, tag=table.tag_and_value[0], value=table.tag_and_value[1])
        batches = _selected(table, options.where)
        if (first := next(batches, None)) is None:
            raise InputError("no row meets --where" if options.where else "there are no samples in it")
        batches = itertools.chain([first], batches)
        columns = inspect_columns(table, first.columns, options, like)
        times = time_candidates(columns, options)
        if times and table.channels is None and (long := long_columns(columns, options)):
            clock = Clock(table, columns, times, first.columns, options)
            if options.tag or self._is_long(file, first, long, clock):
                clock.note_doubts(tally, rate_known=True)
                return LongTable(columns, long, clock, options, tally).read(batches, file.title, like)
            if file.is_pipe:
                batches = _refusing_more_tags(batches, long, clock)
        roles = assign_roles(columns, first.columns, options, like, tally)
        clock = Clock(table, columns, roles.times, first.columns, options)
        clock.note_doubts(tally, rate_known=bool(like and like.rate))
        blocks = wide_blocks(batches, roles, clock, options, tally, file.is_pipe)
        return wide_layout(file.title, roles, clock), blocks

    def _is_long(self, file: RecordingFile, first: RawBatch, long: LongColumns, clock: Clock) -> bool:
        if (
            long.tags_named
            and self._like
            and find(first_tag(first.columns, long), self._like.channels) is not None
        ):
            return True
        if file.is_pipe:
            return next(mixes_tags([first], long, clock))[1]
        # The second series may begin anywhere, so look through the file first.
        with open_table(file, self._options, Tally(), lambda share: None) as table:
            return any(mixed for _, mixed in mixes_tags(_selected(table, self._options.where), long, clock))

    def _compare(self, layout: Layout, first_samples: int) -> None:
        like = self._like
        if like and like.rate and layout.rate and rates_differ(layout.rate, like.rate):
            if first_samples >= _SAMPLES_TO_TRUST_RATE:
                raise InputError(
                    f"it is sampled at {layout.rate:.4g} Hz, not at the expected {like.rate:.4g} Hz: "
                    f"record at that rate, check --time-unit, or give --rate {like.rate:g} to use it anyway"
                )
            example = f"{layout.rate:.4g} Hz"
            self._tally.add(f"files whose first rows are not at the expected {like.rate:.4g} Hz", 1, example)
        if like and has_names(like) and not layout.named:
            example = f"{listed(layout.columns)} as {listed(like.channels)}"
            self._tally.add("files without channel names, taken by position", 1, example)


def _refusing_more_tags(batches: Iterator[RawBatch], long: LongColumns, clock: Clock) -> Iterator[RawBatch]:
    for batch, mixed in mixes_tags(batches, long, clock):
        if mixed:
            raise InputError(
                "a second tag begins after the first was taken for the only one: save it as a file"
            )
        yield batch


def _with_qualities_kept(options: ReadOptions) -> ReadOptions:
    """`--where quality=192` names the good code. To drop the other rows would hide an outage."""
    for condition in options.where:
        name, _, code = condition.partition("=")
        if not options.quality and re.fullmatch(r"(?i)(opc.?)?quality|validity", name):
            others = tuple(each for each in options.where if each != condition)
            options = replace(options, where=others, quality=name, good=code)
    return options


def _numbered_twins(names: tuple[str, ...]) -> tuple[str, ...]:
    """
    >>> _numbered_twins(("x (g)", "y", "x (g)"))
    ('x 1 (g)', 'y', 'x 2 (g)')
    """
    twins = {name for name, count in Counter(names).items() if name and count > 1}
    # Each of several qualities speaks of the column before it.
    pairs = zip(("", *names), names, strict=False)
    names = tuple(f"{split_unit(a)[0]} {b}" if b in twins and may_be_quality(b) else b for a, b in pairs)
    counters = {name: itertools.count(1) for name, count in Counter(names).items() if name and count > 1}
    numbers = [f" {next(counters[name])}" if name in counters else "" for name in names]
    return tuple(re.sub(r"(?= *[(\[]|$)", n, name, count=1) for name, n in zip(names, numbers, strict=True))


def _selected(table: RawTable, conditions: tuple[str, ...]) -> Iterator[RawBatch]:
    wanted = []
    for condition in conditions:
        column, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where takes COLUMN=VALUE, not {condition!r}")
        wanted.append((locate("--where", column, table.names), canonical(value)))
    gap = False
    for batch in table.batches:
        columns, gap = batch.columns, gap or batch.gap
        for place, value in wanted:
            keep = pa.array(read_labels(columns[place]) == value)
            columns = [cells.filter(keep) for cells in columns]
        if len(columns[0]):
            yield RawBatch(columns, gap, batch.late)
            gap = False


def read(
    source: Source,
    options: ReadOptions = _DEFAULTS,
    like: HasChannels | None = None,
    progress: Callable[[float], None] | None = None,
) -> Recording:
    """All of a recording at once. The arguments are those of `Reader`."""
    with Reader(source, options, like, progress) as reader:
        stretches = tuple(_stretches(reader))
    pa.default_memory_pool().release_unused()
    layout = reader.layout
    if like is None and len(layout.channels) > max(reader.samples, 64):
        raise InputError(
            f"{layout.source}: it has {len(layout.channels):,} channels and only {reader.samples:,} samples, "
            "so it looks transposed: write one sample a row"
        )
    return Recording(layout, stretches, tuple(reader.notes))


def _stretches(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    stretch = None
    for chunk in chunks:
        if stretch and chunk.gap:
            yield stretch.joined()
        stretch = _Stretch(chunk) if chunk.gap or not stretch else stretch
        stretch.add(chunk)
    yield from [stretch.joined()] if stretch else []


class _Stretch:
    """Chunks joined as they come. The buffers grow in place, where joining arrays needs twice the memory."""

    def __init__(self, first: Chunk) -> None:
        self._width, self._gap = first.samples.shape[1], first.gap
        self._file, self._cycle = first.file, first.cycle
        self._samples, self._times = bytearray(), bytearray()
        self._labels: list[Labels] = []

    def add(self, chunk: Chunk) -> None:
        self._samples += chunk.samples.tobytes()
        if chunk.times is not None:
            self._times += chunk.times.tobytes()
        if chunk.labels is not None:
            self._labels.append(chunk.labels)

    def joined(self) -> Chunk:
        return Chunk(
            np.frombuffer(self._samples).reshape(-1, self._width),
            self._gap,
            np.frombuffer(self._times) if self._times else None,
            np.concatenate(self._labels) if self._labels else None,
            self._file,
            self._cycle,
        )
