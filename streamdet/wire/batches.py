"""A short cut for the readings of a batch, most of which differ from an earlier one only in their numbers.

Each reading still becomes a message of its own, and so means what it would mean alone. But only the first of
its kind goes through the rules for records. The others reuse the start of its message, which names the stream
and the channels, and end in their own time and values, which NumPy encodes for a whole batch at once.
"""

import contextlib
import itertools
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.readings import Fields, Readings
from streamdet.recordings.records import Record
from streamdet.recordings.values import is_plain_number, unix_times
from streamdet.wire import bundles, codec

FEWEST_READINGS = 16
"""Fewer are read more quickly one by one."""
_MOST_HEADS = 10_000
_PLAIN = frozenset({float, int, bool, type(None)})

Messages = list[Fields | bytes]
"""Each is the keys of a message, or one that is encoded already, or a bundle of several."""
Kind = tuple[str, ...]
"""All that bears on a reading's message but its numbers: its keys, its stream, its quality and its text."""


class Table(NamedTuple):
    """Those readings of a batch that have the same keys."""

    places: Sequence[int]
    columns: dict[str, Sequence[Any]]
    streams: list[Sequence[Any]]
    """The columns that name each reading's stream."""
    times: Floats | None = None
    """For a format that has them apart from the keys."""


def tables_of(records: list[Record], stream_keys: Sequence[str]) -> Iterator[Table]:
    layouts = [*map(tuple, records)]
    places: dict[tuple[str, ...], Any] = {}
    if layouts.count(layouts[0]) == len(layouts):
        places[layouts[0]] = range(len(records))
    else:
        for place, keys in enumerate(layouts):
            places.setdefault(keys, []).append(place)
    for keys, own in places.items():
        if len(own) >= FEWEST_READINGS:
            alike = records if len(places) == 1 else [records[place] for place in own]
            columns: dict[str, Sequence[Any]] = {key: [record[key] for record in alike] for key in keys}
            yield Table(own, columns, [columns[key] for key in stream_keys if key in columns])


class Batches:
    """Remembers the head of each kind of reading's message, for as long as `readings` learns nothing new."""

    def __init__(self, readings: Readings) -> None:
        self._readings, self._revision = readings, readings.revision
        self._heads: dict[Kind | None, tuple[str, bytes]] = {}
        """With the stream of each."""

    def forget(self) -> None:
        self._heads.clear()

    def messages(
        self, count: int, tables: Iterable[Table], stream: str, read: Callable[[int], Fields | None]
    ) -> Messages:
        """What `read` gives for each of `count` places, in the order of each stream."""
        if count < FEWEST_READINGS:
            return [*filter(None, map(read, range(count)))]
        kinds: list[Kind | None] = [None] * count
        tails, channels = [b""] * count, dict[str, list[str]]()
        for table in tables:
            if parted := self._part(table, stream):
                names, own_kinds, own_tails = parted
                channels[own_kinds[0][0]] = names
                if len(table.places) == count:
                    kinds[:], tails = own_kinds, own_tails
                else:
                    for place, kind, tail in zip(table.places, own_kinds, own_tails, strict=True):
                        kinds[place], tails[place] = kind, tail
        self._follow_readings()
        found: list[Fields | tuple[bytes, list[bytes]]] = []
        growing: dict[str, tuple[bytes, list[bytes]]] = {}  # By stream, a head and the tails that follow it.
        for place, own in enumerate(kinds):
            if known := self._heads.get(own):
                name, head = known
                if (run := growing.get(name)) is None or run[0] is not head:
                    found.append(run := (head, []))
                    growing[name] = run
                run[1].append(tails[place])
                continue
            message = read(place)
            self._follow_readings()
            if message:
                found.append(message)
                growing.pop(message.get("stream", stream), None)
                if own and _is_plain(message, channels[own[0]]):
                    self._remember(own, {"stream": stream} | message, tails[place])
        return [
            one for each in found for one in (bundles.bundled(*each) if isinstance(each, tuple) else [each])
        ]

    def _follow_readings(self) -> None:
        if self._revision != self._readings.revision or len(self._heads) > _MOST_HEADS:
            self._revision = self._readings.revision
            self.forget()

    def _remember(self, kind: Kind, message: Fields, tail: bytes) -> None:
        head = bundles.head_of(
            {key: value for key, value in message.items() if key not in ("samples", "time")}
        )
        if sum(map(len, kind)) + len(head) <= bundles.LONGEST_HEAD:
            with contextlib.suppress(InputError):
                self._heads[kind] = codec.decode(head + tail).stream, head

    def _part(self, table: Table, stream: str) -> tuple[list[str], list[Kind], list[bytes]] | None:
        """The table's channels, and each reading's kind and tail. None if its readings must go singly."""
        columns, count = table.columns, len(table.places)
        if (shape := self._readings.known_shape(tuple(columns))) is None or shape.tag:
            return None
        times = table.times
        if shape.time_key and (times := unix_times(columns[shape.time_key])) is None:
            return None
        usable = (key for key in shape.keys if key in columns and key not in shape.hexadecimal)
        numbers = {key: found for key in usable if (found := _numbers(columns[key])) is not None}
        if not numbers:
            return None
        texts = [key for key in shape.keys if key not in numbers]
        telling = (columns[key] for key in dict.fromkeys([*texts, *shape.describing]) if key in columns)
        layout = repr((stream, [*columns], [*numbers], times is None))
        # As text, since True, 1 and 1.0 are equal but do not mean the same.
        described = (map(repr, column) for column in (*table.streams, *telling))
        kinds = [*zip(itertools.repeat(layout, count), *described, strict=True)]
        return [shape.names[key] for key in numbers], kinds, bundles.tails_of([*numbers.values()], times)


def _numbers(values: Sequence[Any]) -> Floats | None:
    """None unless each value is a number, in quotes or not, or is null."""
    with contextlib.suppress(OverflowError):
        with contextlib.suppress(TypeError):
            return np.frombuffer(array("d", values))
        if all(is_plain_number(each) if type(each) is str else type(each) in _PLAIN for each in values):
            return np.array(values, np.float64)
    return None


def _is_plain(message: Fields, channels: list[str]) -> bool:
    """Whether its one sample is just the reading's numbers, with none made missing by its quality."""
    row, *others = message["samples"]
    is_whole = not others and len(row) == len(channels) and all(value == value for value in row)
    return is_whole and message.get("channels", channels) == channels
