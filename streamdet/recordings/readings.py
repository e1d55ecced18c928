"""From a flat record to the daemon's message: its time, its channels and their missing values."""

import math
import re
from array import array
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from streamdet.errors import InputError
from streamdet.names import bare, listed
from streamdet.recordings.column_names import BOOKKEEPING, TAG, VALUE, phrase
from streamdet.recordings.quality import Qualities, marks_among
from streamdet.recordings.records import Record, key_for, time_keys
from streamdet.recordings.types import MOST_COLUMNS, RecordOptions
from streamdet.recordings.values import is_hexadecimal, number, unix_time
from streamdet.samples import MAX_CHANNEL_NAME

Fields = dict[str, Any]
"""The keys of one message of docs/protocol.md."""
_MOST_SHAPES, _MOST_STREAMS = 256, 10_000
_SENSOR = re.compile(r"(entity|sensor|channel|topic)( ?(name|id))?|name|path")


class ReadingOptions(RecordOptions, frozen=True, kw_only=True):
    fields: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    time_field: str | None = None


class _Shape:
    """What each key is for. A gateway sends the same keys again and again."""

    def __init__(self, record: Record, options: ReadingOptions) -> None:
        if len(keys := list(record)) > MOST_COLUMNS:
            raise InputError(f"a reading has more than {MOST_COLUMNS:,} keys")
        if max(map(len, keys), default=0) > MAX_CHANNEL_NAME:
            raise InputError(f"a key is longer than {MAX_CHANNEL_NAME:,} characters")
        given = (options.time_field or "").casefold()
        self.times = [key for key in keys if key.casefold() == given] if given else time_keys(record)
        self.value = None if options.fields else key_for(options.value, VALUE, record)
        self.tag = self.value and key_for(options.tag, TAG, record)
        marks = marks_among(keys, lambda at: type(record[keys[at]]) in (int, float), options.quality)
        self.marks = [
            (keys[at], mark, {keys[place] for place in mark.speaks_of})
            for at, mark in marks.items()
            if keys[at] not in (options.fields or ())
        ]
        self.others = dict.fromkeys(self.times, "time") | {keys[at]: "quality" for at in marks}
        for key, value in record.items():
            is_whole = type(value) not in (float, list) and "." not in str(value)
            if key in ("stream", "sent") or (is_whole and BOOKKEEPING.fullmatch(phrase(bare(key)))):
                self.others.setdefault(key, "identifier")
        self.keys = [key for key in keys if key not in self.others]
        self.names = [bare(key) for key in self.keys]
        if options.fields:
            by_name = {bare(key): key for key in keys} | {key: key for key in keys}
            self.keys, self.names = [by_name.get(name, "") for name in options.fields], options.fields
        elif self.tag and self.value:
            self.keys, self.names = [self.value], [""]
        self.numeric: set[str] = {self.value} if self.tag and self.value else set()
        """The keys that have had a number. A word under one of them is a missing value."""
        self.hexadecimal: set[str] = set()
        name = self.value and not self.tag and key_for(None, _SENSOR, record)
        self.senders = [key for key in keys if key == name or key.startswith("tags.")]
        """The keys that tell sensors apart. `last_senders` has their latest values in each stream."""
        self.last_senders: dict[str, list[Any]] = {}


class Readings:
    """`warn` hears what is in doubt, once each. `passed_over` has the keys that were no channel, and why."""

    def __init__(self, options: ReadingOptions, warn: Callable[[str], None]) -> None:
        self.options, self.warn = options, warn
        self._qualities = Qualities(
            options, "give the option `good` with the good code, or `quality` as 'none'"
        )
        self._shapes: dict[tuple[str, ...], _Shape] = {}
        self._unseen_fields, self._told = set(options.fields or ()), set[str]()
        self.passed_over: dict[str, str] = {}

    def tell_once(self, subject: str, text: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            self.warn(text)

    def _new_shape(self, record: Record) -> _Shape:
        if len(self._shapes) >= _MOST_SHAPES:
            self._shapes, self.passed_over = {}, {}
        shape = self._shapes[tuple(record)] = _Shape(record, self.options)
        for key in record.keys() - {*shape.keys, *shape.times[:1], shape.tag}:
            self.passed_over[key] = shape.others.get(key, "not chosen")
        # A field that no payload has had yet is probably misspelt.
        self._unseen_fields -= {name for key, name in zip(shape.keys, shape.names, strict=True) if key}
        for name in sorted(self._unseen_fields):
            self.tell_once(name, f"fields: the payload has no {name!r}; its keys are {list(record)!s:.200}")
        return shape

    def is_bad(self, keys: Record) -> bool:
        """Whether a quality among these keys, which stand beside samples, condemns them."""
        marks = marks_among([*keys, "samples"], lambda _: False, self.options.quality) if keys else {}
        return any(self._qualities.is_bad(mark, [*keys.values()][at]) for at, mark in marks.items())

    def message(self, record: Record, stream: str = "", is_timed: bool = True) -> Fields:
        """Its `samples` are one row, or those of a capture. A tag's reading has `is_tag` too."""
        shape = self._shapes.get(tuple(record)) or self._new_shape(record)
        if shape.senders and len(shape.last_senders) < _MOST_STREAMS:
            senders = [record[key] for key in shape.senders]
            earlier, shape.last_senders[stream] = shape.last_senders.get(stream, senders), senders
            if earlier != senders:
                raise InputError(
                    f"readings of {earlier!s:.100} and of {senders!s:.100} would pass for one sensor's: "
                    "name their key in the option `tag` for channels, or `stream_tags` for machines"
                )
        keys, names = shape.keys, [str(record[shape.tag])] if shape.tag else shape.names
        try:
            message = {"samples": [array("d", [record[key] for key in keys]).tolist()]}
        except (TypeError, OverflowError, KeyError):  # Not all are plain numbers.
            message, keys, names = self._untidy(record, shape, names)
        if not keys:
            raise NoReadingError(f"a reading has no number; its keys are {listed(list(record))}")
        shape.numeric.update(keys)
        for key, mark, spoken_of in shape.marks:
            if self._qualities.is_bad(mark, record[key]):
                self.tell_once("bad", f"{key[:60]!r} is {record[key]!r:.100}: such values are missing")
                bad = [math.nan if each in spoken_of else 1.0 for each in keys]
                message["samples"] = [
                    [a * b for a, b in zip(row, bad, strict=True)] for row in message["samples"]
                ]
        fields: Fields = message if self.options.fields else message | {"channels": names, "in_order": False}
        if shape.tag:
            fields["is_tag"] = True
        if record.get("gap") is True:
            fields["gap"] = True
        if is_timed and (time := self._time(record, shape.times)):
            fields["time"] = time
        return fields

    def _untidy(self, record: Record, shape: _Shape, names: list[str]) -> tuple[Fields, list[str], list[str]]:
        """The samples, and the keys and names of their columns."""
        columns, is_capture = {}, any(type(record.get(key)) is list for key in shape.keys)
        for key, name in zip(shape.keys, names, strict=True):
            value = record.get(key, "")
            if is_hexadecimal(value) and not shape.tag:
                shape.hexadecimal.add(key)
            found = (
                [None]
                if key in shape.hexadecimal
                else [*map(number, value if type(value) is list else [value])]
            )
            is_missing = key in shape.numeric - shape.hexadecimal or value in ("unavailable", "nan", "NaN")
            if is_capture != (type(value) is list) and key != "rate":
                self.passed_over[key] = "beside a capture"
            elif found[0] is None and not (is_missing or is_capture or self.options.fields):
                self.passed_over[key] = "hexadecimal" if key in shape.hexadecimal else "text"
            elif is_capture == (type(value) is list):
                columns[name] = key, [math.nan if each is None else each for each in found]
        if self.options.fields and (len(columns) < len(names) or not any(key for key, _ in columns.values())):
            raise NoReadingError(f"the fields are not among the readings' keys, {listed(list(record))}")
        rate = {"rate": number(record["rate"])} if is_capture and "rate" in record else {}
        samples = list(zip(*(values for _, values in columns.values()), strict=True))
        return rate | {"samples": samples}, [key for key, _ in columns.values()], list(columns)

    def _time(self, record: Record, keys: list[str]) -> float | None:
        if (given := self.options.time_field) == "":
            return None
        for key in keys:
            if time := unix_time(record[key]):
                return time
        # The date and the time of day may each have a key.
        if time := unix_time(
            " ".join(sorted((str(record[key]) for key in keys), key=lambda text: ":" in text))
        ):
            return time
        if given:
            raise InputError(f"time_field: no ISO 8601 date or Unix time in {given!r}")
        if keys:
            self.tell_once(
                "time", f"{record[keys[0]]!r:.60} is no date, so such readings take the time of arrival"
            )
        return None


class NoReadingError(InputError):
    """A sound record that is not for us: it has no number, or names no stream."""
