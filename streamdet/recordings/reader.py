"""Recordings in chunks, or whole."""

import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import Self

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.clock import Clock
from streamdet.recordings.column_names import locate
from streamdet.recordings.columns import Table, has_names, inspect_columns
from streamdet.recordings.labels import canonical, read_labels
from streamdet.recordings.long import LongTable
from streamdet.recordings.lookalikes import Lookalikes, can_lead
from streamdet.recordings.quality import may_be_quality
from streamdet.recordings.ranges import SampleRange, numbered_range, require_dates
from streamdet.recordings.roles import assign_roles, time_candidates
from streamdet.recordings.sources import RecordingFile, Source, files_of, is_a_pipe, open_table
from streamdet.recordings.tags import LongColumns, long_columns, mixes_tags, read_tags
from streamdet.recordings.types import (
    SEGMENT_COLUMN,
    Chunk,
    HasChannels,
    Layout,
    OpenRequest,
    Progress,
    RawBatch,
    RawTable,
    ReadOptions,
    Recording,
    SampleBlock,
    Tally,
)
from streamdet.recordings.wide import read_wide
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
        progress: Progress | None = None,
    ) -> None:
        self._calendar: str | None = getattr(like, "calendar", None)
        cycle = options.cycle or ("auto" if getattr(like, "takes_whole_cycles", False) else None)
        zone = options.zone or self._calendar
        self._options = replace(_with_qualities_kept(options), zone=zone, cycle=cycle)
        self._like = like
        self._progress = progress
        self._tally = Tally()
        self._lookalikes: Lookalikes | None = None
        self.samples = 0
        self.gaps = 0
        self._chunks = self._whole(self._read_all(source)) if cycle else self._read_all(source)
        self._from_first = itertools.chain([next(self._chunks)], self._chunks)

    @property
    def notes(self) -> list[str]:
        """What was skipped, read as missing or left in doubt so far. Show them to the user."""
        return self._tally.sentences()

    def __iter__(self) -> Iterator[Chunk]:
        return self._from_first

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
            files = every_file[numbered_range("--files", self._options.files)]
            if not files:
                raise InputError(f"{source}: --files starts after the last of its {len(every_file):,} files")
            title = f"{source} ({len(files):,} files)" if len(files) > 1 else files[0].title
            wanted = SampleRange(self._options, len(files) > 1)
            for place, file in enumerate(files):

                def report(share: float, done: int = place) -> None:
                    if self._progress:
                        self._progress((done + share) / len(files))

                self._tally.file = file.member
                try:
                    with self._open(file, report) as (layout, blocks):
                        if place == 0:
                            self.layout = replace(layout, source=title, zone=self._options.zone)
                        yield from self._cut(blocks, layout, wanted, file.member)
                except InputError as error:
                    raise InputError(f"{file.title}: {error}") from None
                self._like = self._like or layout
                if wanted.finished:
                    break
        if not self.samples:
            raise InputError(f"{title}: no sample lies in the range that was asked for")

    def _cut(
        self, blocks: Iterator[SampleBlock], layout: Layout, wanted: SampleRange, file: str | None
    ) -> Iterator[Chunk]:
        """The wanted rows of one file, cut at their gaps."""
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
                yield Chunk(part.samples, gap, part.times, part.labels, file, cycle)
                gap = False
            if wanted.finished:
                break

    @contextlib.contextmanager
    def _open(self, file: RecordingFile, report: Progress) -> Iterator[tuple[Layout, Iterator[SampleBlock]]]:
        if self._lookalikes and (alike := self._lookalikes.read(file)):
            report(1)
            yield alike
        else:
            with open_table(OpenRequest(file.content, self._options, self._tally, report)) as raw:
                yield self._interpret(file, raw)

    def _interpret(self, file: RecordingFile, raw: RawTable) -> tuple[Layout, Iterator[SampleBlock]]:
        options, is_pipe = self._options, is_a_pipe(file.content)
        if raw.tag_and_value:
            options = replace(options, tag=raw.tag_and_value[0], value=raw.tag_and_value[1])
        raw = _selected(raw, options.where)
        if (first := next(raw.batches, None)) is None:
            raise InputError("no row meets --where" if options.where else "there are no samples in it")
        raw = replace(raw, batches=itertools.chain([first], raw.batches))
        columns = inspect_columns(raw, first.columns, options, self._like)
        table, long = Table(raw, first.columns, columns, options, self._like, self._tally), None
        if (times := time_candidates(table)) and raw.channels is None and (long := long_columns(table)):
            clock = Clock(table, times)
            if options.tag or self._is_long(file, table, long, clock):
                clock.note_doubts()
                return LongTable(table, long, clock).read(file.title)
            if is_pipe:
                table = replace(table, raw=replace(raw, batches=_with_one_tag(raw.batches, long, clock)))
        roles = assign_roles(table)
        layout, blocks = read_wide(table, roles, file.title, is_pipe)
        # Where this file could have been long, the next may be.
        leads = file.member and not long and can_lead(table, roles)
        self._lookalikes = Lookalikes(table, roles, layout) if leads else None
        return layout, blocks

    def _is_long(self, file: RecordingFile, table: Table, long: LongColumns, clock: Clock) -> bool:
        first_tag = str(read_tags(table.first, long.tags[:1])[0])
        if long.tags_named and self._like and find(first_tag, self._like.channels) is not None:
            return True
        if next(mixes_tags([RawBatch(table.first)], long, clock))[1]:
            return True
        if is_a_pipe(file.content):
            return False
        # The second series may begin anywhere, so look through the file first.
        with open_table(OpenRequest(file.content, self._options, Tally())) as raw:
            batches = _selected(raw, self._options.where).batches
            return any(mixed for _, mixed in mixes_tags(batches, long, clock))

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


def _with_one_tag(batches: Iterator[RawBatch], long: LongColumns, clock: Clock) -> Iterator[RawBatch]:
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


def _selected(table: RawTable, conditions: tuple[str, ...]) -> RawTable:
    """With a name of its own for each column, and only the rows that meet the conditions of --where."""
    # What streamdet wrote may have a channel called `time`, and keeps its names.
    if len(set(table.names)) < len(table.names) and SEGMENT_COLUMN not in table.names:
        table = replace(table, names=_numbered_twins(table.names))
    for condition in conditions:
        column, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where takes COLUMN=VALUE, not {condition!r}")
        place = locate("--where", column, table.names)
        table = replace(table, batches=_rows_with(table.batches, place, canonical(value)))
    return table


def _rows_with(batches: Iterator[RawBatch], place: int, value: str) -> Iterator[RawBatch]:
    gap = False
    for batch in batches:
        gap = gap or batch.gap
        if (keep := read_labels(batch.columns[place]) == value).any():
            yield RawBatch([cells.filter(pa.array(keep)) for cells in batch.columns], gap, batch.late)
            gap = False


def read(
    source: Source,
    options: ReadOptions = _DEFAULTS,
    like: HasChannels | None = None,
    progress: Progress | None = None,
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
    """The chunks between each two gaps, joined."""
    gaps = 0

    def gaps_so_far(chunk: Chunk) -> int:
        nonlocal gaps
        gaps += chunk.gap
        return gaps

    for _, stretch in itertools.groupby(chunks, gaps_so_far):
        first = next(stretch)
        # These buffers grow in place, where joining arrays would need twice the memory.
        samples, times, labels = bytearray(), bytearray(), []
        for chunk in itertools.chain([first], stretch):
            samples += chunk.samples.tobytes()
            times += b"" if chunk.times is None else chunk.times.tobytes()
            labels += [] if chunk.labels is None else [chunk.labels]
        yield replace(
            first,
            samples=np.frombuffer(samples).reshape(-1, first.samples.shape[1]),
            times=np.frombuffer(times) if times else None,
            labels=np.concatenate(labels) if labels else None,
        )
