"""From a flat record to the daemon's message: its time, its channels and their missing values."""

import math
from array import array
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from streamdet.errors import InputError
from streamdet.recordings.column_names import BOOKKEEPING, DEVICE, SENSOR, TAG_VALUE, phrase
from streamdet.recordings.quality import Qualities, marks_among
from streamdet.recordings.records import RATE, Record, key_for, tag_and_value, time_keys
from streamdet.recordings.types import RecordOptions
from streamdet.recordings.values import is_hexadecimal, number, unix_time
from streamdet.signals.names import bare, listed
from streamdet.signals.samples import MAX_CHANNEL_NAME, MAX_CHANNELS

Fields = dict[str, Any]
"""The keys of one message of docs/protocol.md."""
_MOST_SHAPES, _MOST_REMEMBERED = 256, 10_000
_NO_VALUE = ("unavailable", "nan", "NaN")


class ReadingOptions(RecordOptions, frozen=True, kw_only=True):
    fields: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    time_field: str | None = None


class NoReadingError(InputError):
    """A sound record that is not for us: it has no number, or names no stream or no tag."""


class Shape:
    """What each key of a record is for. It is worked out once, as a gateway sends the same keys each time."""

    def __init__(self, record: Record, options: ReadingOptions) -> None:
        if len(record) > MAX_CHANNELS or max(map(len, record), default=0) > MAX_CHANNEL_NAME:
            raise InputError(f"a reading has more than {MAX_CHANNELS:,} keys, or a key as many characters")
        given, fields = (options.time_field or "").casefold(), options.fields or []
        self.times = [key for key in record if key.casefold() == given] if given else time_keys(record)
        self.marks = [each for each in marks_among(record, options.quality) if each.name not in fields]
        self.others = {key: "identifier" for key, value in record.items() if _is_identifier(key, value)}
        self.others |= dict.fromkeys(self.times, "time") | {m.name: "quality" for m in self.marks if m.word}
        self.tag, value = (not fields and tag_and_value(record, options)) or ("", "")
        self.keys = [value] if self.tag else [key for key in record if key not in self.others]
        if fields:
            by_name = {bare(key): key for key in record}
            self.keys = [name if name in record else by_name.get(name, name) for name in fields]
        self.names = {key: bare(key) for key in self.keys}
        # A word is a missing value under the keys that have had a number, and is passed over under others.
        self.numeric, self.hexadecimal = set(self.keys if fields else ()), set[str]()
        has_value = not (self.tag or fields) and key_for(options.value, TAG_VALUE, record)
        sensor = has_value and key_for(None, SENSOR, record)
        named = (
            key for key in record if key == sensor or DEVICE.fullmatch(phrase(key)) or key[:5] == "tags."
        )
        self.senders = [key for key in named if key in self.others or type(record[key]) is str]
        """The keys that tell one sensor or device from another."""
        self.last_senders: dict[tuple[str, str], list[Any]] = {}
        """By stream and tag."""
        self.time_key = self.times[0] if self.times and options.time_field != "" else None
        self.describing = [*(mark.name for mark in self.marks), *self.senders, "gap"]
        """The keys that bear on a message beside its time and its channels."""


def _is_identifier(key: str, value: object) -> bool:
    is_whole = type(value) not in (float, list) and "." not in str(value)
    return key in ("stream", "sent") or bool(is_whole and BOOKKEEPING.fullmatch(phrase(bare(key))))


class Readings:
    """Makes messages of records.

    `tell` gets each warning's subject and text, and `passed_over` says why keys were no channel.
    """

    def __init__(self, options: ReadingOptions, tell: Callable[[str, str], None]) -> None:
        self._options, self._tell, self.qualities = options, tell, Qualities(options.good)
        self._shapes: dict[tuple[str, ...], Shape] = {}
        self._unseen_fields = set(options.fields or ())
        self.passed_over: dict[str, str] = {}
        self._changes = 0

    @property
    def revision(self) -> int:
        """It grows whenever something is learnt that may give an earlier record another message."""
        return self._changes + len(self.qualities.settled)

    def known_shape(self, keys: tuple[str, ...]) -> Shape | None:
        return self._shapes.get(keys)

    def _learn(self, known: set[str], names: list[str]) -> None:
        if not known.issuperset(names) and len(known) < _MOST_REMEMBERED:
            known.update(names)
            self._changes += 1

    def _refuse_mixing(self, record: Record, shape: Shape, source: tuple[str, str]) -> None:
        """The keys that tell sensors apart must not change within a `source`: a stream, and any tag."""
        if source in shape.last_senders or len(shape.last_senders) < _MOST_REMEMBERED:
            senders = [record[key] for key in shape.senders]
            earlier, shape.last_senders[source] = shape.last_senders.get(source, senders), senders
            if earlier != senders:
                self._changes += 1
                raise InputError(
                    f"readings of {earlier!s:.100} and of {senders!s:.100} would pass for one sensor's: "
                    "name their key in the option `tag` for channels, or `stream_tags` for machines"
                )

    def _pass_over(self, name: str, why: str) -> None:
        if len(self.passed_over) < _MOST_REMEMBERED:
            self.passed_over[name] = why

    def _new_shape(self, record: Record) -> Shape:
        if len(self._shapes) >= _MOST_SHAPES:
            self._shapes.clear()
            self._changes += 1
        shape = self._shapes[tuple(record)] = Shape(record, self._options)
        for key in record.keys() - {*shape.keys, *shape.times[:1], shape.tag}:
            self._pass_over(key, shape.others.get(key, "not chosen"))
        # A field that no payload has had yet is probably misspelt.
        self._unseen_fields -= {*record, *map(bare, record)}
        for name in sorted(self._unseen_fields):
            self._tell(f"{name}?", f"fields: the payload has no {name!r}; its keys are {list(record)!s:.200}")
        return shape

    def message(self, record: Record, stream: str = "") -> Fields:
        """Its `samples` are one row, or a capture. A tag's reading has `is_tag`, which the daemon ignores."""
        shape = self._shapes.get(tuple(record)) or self._new_shape(record)
        tag = "" if not shape.tag or record[shape.tag] is None else str(record[shape.tag])[:MAX_CHANNEL_NAME]
        if shape.senders:
            self._refuse_mixing(record, shape, (stream, tag))
        try:
            keys, names = shape.keys, [*shape.names.values()]
            message: Fields = {"samples": [array("d", [record[key] for key in keys]).tolist()]}
        except (TypeError, OverflowError, KeyError):  # Not all are plain numbers.
            columns = self._columns(record, shape, tag)
            keys, names = list(columns), [shape.names[key] for key in columns]
            message = {"samples": [*map(list, zip(*columns.values(), strict=True))]}
            if len(message["samples"]) > 1 and (rate := key_for(None, RATE, record)) and rate not in columns:
                message["rate"] = number(record[rate])
                self.passed_over.pop(rate, None)
        if not keys or (shape.tag and not tag):
            raise NoReadingError(f"a reading has no number; its keys are {listed(list(record))}")
        self._learn(shape.numeric, [tag] if tag else keys)
        for mark in shape.marks:
            if self.qualities.is_bad(mark, quality := record[mark.name]):
                self._tell("bad", f"{mark.name[:60]!r} is {quality!r:.100}: such values are missing")
                for row in message["samples"]:
                    row[:] = (math.nan if key in mark.speaks_of else row[at] for at, key in enumerate(keys))
        if tag:
            names, message["is_tag"] = [tag], True
        if not self._options.fields:
            message["channels"], message["in_order"] = names, False
        if record.get("gap") is True:
            message["gap"] = True
        if self._options.time_field != "" and (time := self._time(record, shape.times)):
            message["time"] = time
        return message

    def _columns(self, record: Record, shape: Shape, tag: str) -> dict[str, list[float]]:
        """The values of each key that is a channel."""
        columns, is_capture = {}, list in map(type, map(record.get, shape.keys))
        for key in shape.keys:
            if type(value := record.get(key)) is float and not is_capture:
                columns[key] = [value]
                continue
            if (name := tag or key) in shape.numeric and isinstance(value, str) and value.isdecimal():
                value = float(value)  # After 1000, 0999 is a number too.
            if is_hexadecimal(value) and not self._options.fields:
                self._learn(shape.hexadecimal, [name])
            numbers = [*map(number, value if type(value) is list else [value])]
            if name in shape.hexadecimal or is_capture != (type(value) is list):
                self._pass_over(name, "hexadecimal" if name in shape.hexadecimal else "beside a capture")
            elif numbers == [None] and name not in shape.numeric and value not in _NO_VALUE:
                self._pass_over(name, "text")
            else:
                columns[key] = [math.nan if each is None else each for each in numbers]
        lacks_fields = len(columns) < len(shape.keys) or record.keys().isdisjoint(columns)
        return {} if self._options.fields and lacks_fields else columns

    def _time(self, record: Record, keys: list[str]) -> float | None:
        for key in keys:
            if time := unix_time(record[key]):
                return time
        texts = sorted((str(record[key]) for key in keys), key=lambda text: ":" in text)
        if len(keys) > 1 and (time := unix_time(" ".join(texts))):  # a date, and a time of day
            return time
        if given := self._options.time_field:
            raise InputError(f"time_field: no ISO 8601 date or Unix time in {given!r}")
        if keys:
            self._tell("time", f"{texts[0]!r:.60} is no date, so such readings take the time of arrival")
        return None
