"""Recordings in chunks, or whole."""

import itertools
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import TracebackType
from typing import Self

import msgspec
import numpy as np
import pyarrow as pa

from streamdet.arrays import Floats
from streamdet.errors import InputError
from streamdet.names import find, listed
from streamdet.recordings.clock import Clock
from streamdet.recordings.columns import Roles, assign_roles
from streamdet.recordings.labels import canonical, read_labels
from streamdet.recordings.names import locate
from streamdet.recordings.numbers import NUMBER, NUMBER_LIKE
from streamdet.recordings.sources import STANDARD_INPUT, files_of, open_table
from streamdet.recordings.types import (
    SEGMENT_COLUMN,
    Cells,
    Chunk,
    HasChannels,
    Layout,
    RawBatch,
    RawTable,
    ReadOptions,
    Recording,
    Tally,
)

_DEFAULTS = ReadOptions()
_RATE_TOLERANCE = 1.25
_CHUNK_ROWS = 1 << 16  # At hop 1 every row of a chunk becomes a decision, all in memory at once.


class Reader:
    """One pass over a file, a folder or standard input (`"-"`), in bounded memory.

    With `like`, a model or another layout, the chunks have its channels in its order: by name, or by position
    where either side has no names. `progress` is told the share read so far. Making a reader waits for the
    first rows; after that a pipe's rows are handed on as they arrive.
    """

    layout: Layout
    """Of the first file."""

    def __init__(
        self,
        source: str | Path,
        options: ReadOptions = _DEFAULTS,
        like: HasChannels | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        self._options = options
        self._like = like
        self._progress = progress
        self._tally = Tally()
        self.files = files_of(Path(source), self._tally)
        self.samples = 0
        self.gaps = 0
        self._chunks = self._read_files()
        self._first = [next(self._chunks)]

    @property
    def notes(self) -> list[str]:
        """What was skipped, read as missing or left in doubt so far. Show them to the user."""
        return self._tally.sentences()

    def __iter__(self) -> Iterator[Chunk]:
        if self._first:
            yield self._first.pop()
        yield from self._chunks

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._chunks.close()

    def _read_files(self) -> Generator[Chunk, None, None]:
        for place, path in enumerate(self.files):
            name = "standard input" if path == STANDARD_INPUT else str(path)

            def report(share: float, done: int = place) -> None:
                if self._progress:
                    self._progress((done + share) / len(self.files))

            try:
                with open_table(path, self._options, self._tally, report) as table:
                    yield from self._read_table(table, name)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None

    def _read_table(self, table: RawTable, name: str) -> Iterator[Chunk]:
        batches = _selected(table, self._options.where)
        if (first := next(batches, None)) is None:
            raise InputError("no row meets --where" if self._options.where else "there are no samples in it")
        roles = assign_roles(table, first.columns, self._options, self._like)
        clock = Clock(table, roles, first.columns, self._options, self._tally)
        self._adopt(_layout(name, roles, clock))
        row, sessions = 0, dict.fromkeys(roles.sessions, "")
        for batch in itertools.chain([first], batches):
            samples = self._samples(batch.columns, roles, row, name)
            times, breaks = clock.advance(batch.columns)
            for place, before in sessions.items():
                values = read_labels(batch.columns[place])
                ahead = np.concatenate([[before], values[:-1]])
                breaks |= (values != ahead) & (values != "") & (ahead != "")
                sessions[place] = values[-1]
            breaks[0] = self.samples > 0 and (breaks[0] or batch.gap or row == 0)
            labels = None if roles.label is None else read_labels(batch.columns[roles.label])
            row += len(samples)
            cuts = {*range(0, len(samples), _CHUNK_ROWS), *np.flatnonzero(breaks).tolist(), len(samples)}
            for start, stop in itertools.pairwise(sorted(cuts)):
                self.samples += stop - start
                self.gaps += int(breaks[start])
                yield Chunk(
                    samples[start:stop],
                    bool(breaks[start]),
                    None if times is None else times[start:stop],
                    None if labels is None else labels[start:stop],
                )

    def _adopt(self, layout: Layout) -> None:
        expected = getattr(self._like, "rate", None)
        if expected and layout.rate and not 1 / _RATE_TOLERANCE < layout.rate / expected < _RATE_TOLERANCE:
            example = f"{layout.source} at {layout.rate:.4g} Hz"
            self._tally.add(f"files that are not sampled at the expected {expected:.4g} Hz", 1, example)
        if self._like and self._like.named and not layout.named:
            example = f"{listed(layout.columns)} as {listed(self._like.channels)}"
            self._tally.add("files without channel names, taken by position", 1, example)
        if not self.samples:
            self.layout = layout
            self._like = self._like or layout

    def _samples(self, columns: list[Cells], roles: Roles, row: int, name: str) -> Floats:
        samples = np.empty((len(columns[0]), len(roles.channels)))
        for channel, place in enumerate(roles.channels):
            column = roles.columns[place]
            samples[:, channel], unreadable = column.numbers.read(columns[place])
            if unreadable is None:
                continue
            count, first = int(unreadable.sum()), int(unreadable.argmax())
            text = columns[place][first].as_py()
            example = f"{text[:40]!r} in {column.title!r}, sample {row + first + 1:,}"
            if find(text, [other.name for other in roles.columns]) not in (None, place):
                raise InputError(f"another header begins ({example}): put each table in a file of its own")
            # Words such as ERR mark an outage. Many misspelt numbers would leave a biased remainder.
            if count > max(5, len(samples) / 10) and (NUMBER_LIKE.fullmatch(text) or NUMBER.fullmatch(text)):
                raise InputError(
                    f"many numbers are unreadable ({example}): write them like -1234.5, or check --decimal"
                )
            where = f"{name}, " if len(self.files) > 1 else ""
            self._tally.add("cells that are not numbers, read as missing", count, where + example)
        return samples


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
            yield RawBatch(columns, gap)
            gap = False


def _layout(source: str, roles: Roles, clock: Clock) -> Layout:
    used = {*roles.channels, roles.label}
    ignored = [
        (column.title, "not chosen" if column.kind == "channel" else column.kind)
        for place, column in enumerate(roles.columns)
        if place not in used
        and column.title not in (SEGMENT_COLUMN, *(clock.title or "").split(" and "))
        and (column.name or column.kind != "empty")
    ]
    return Layout(
        source=source,
        channels=roles.names or tuple(map(str, range(len(roles.channels)))),
        named=roles.names is not None,
        columns=tuple(roles.columns[place].title for place in roles.channels),
        rate=clock.rate,
        time=clock.title,
        label=None if roles.label is None else roles.columns[roles.label].title,
        ignored=tuple(ignored),
    )


def read(
    source: str | Path,
    options: ReadOptions = _DEFAULTS,
    like: HasChannels | None = None,
    progress: Callable[[float], None] | None = None,
) -> Recording:
    """All of a file, a folder or standard input. The arguments are those of `Reader`."""
    stretches: list[list[Chunk]] = []
    with Reader(source, options, like, progress) as reader:
        for chunk in reader:
            if chunk.gap or not stretches:
                stretches.append([])
            stretches[-1].append(chunk)
    layout = reader.layout
    if len(reader.files) > 1:
        layout = msgspec.structs.replace(layout, source=f"{source} ({len(reader.files):,} files)")
    return Recording(layout, tuple(map(_joined, stretches)), tuple(reader.notes))


def _joined(chunks: list[Chunk]) -> Chunk:
    times = [chunk.times for chunk in chunks if chunk.times is not None]
    labels = [chunk.labels for chunk in chunks if chunk.labels is not None]
    return Chunk(
        np.concatenate([chunk.samples for chunk in chunks]),
        chunks[0].gap,
        np.concatenate(times) if times else None,
        np.concatenate(labels) if labels else None,
    )
