"""What gateways send, in JSON, MessagePack or line protocol, as the daemon's messages."""

import functools
import re
from collections.abc import Callable
from typing import Any

import msgspec

from streamdet.errors import InputError
from streamdet.recordings.column_names import TAG_VALUE
from streamdet.recordings.quality import marks_among
from streamdet.recordings.readings import Fields, NoReadingError, ReadingOptions, Readings
from streamdet.recordings.records import LISTED_TAG, Record, flat_records, key_for
from streamdet.recordings.values import number, unix_time
from streamdet.signals.samples import MAX_CHANNELS
from streamdet.wire import codec, line_protocol
from streamdet.wire.batches import Batches, Messages, tables_of

_MOST_BAD_LINES = 1000
_WIRE_KEYS = frozenset(codec.Fields.__struct_fields__)
_OWN_KEYS = b"samples", b"probe", b"dtype"
"""A message of our own protocol has one of these."""
_Outline = dict[str, msgspec.Raw] | list[msgspec.Raw]
_decoder = functools.cache(lambda encoding, kind: encoding.Decoder(kind).decode)
_STRUCTURE = re.compile(rb'\s*(\{|\[\s*[-\d{"\]]|\[\s*(null|true|false|NaN))')


class PayloadOptions(ReadingOptions, frozen=True, kw_only=True):
    stream_tags: list[str] | None = None


def encoding_of(payload: bytes) -> Any:
    """JSON or MessagePack. A payload's messages must have the same, as they may hold parts of it unread."""
    return msgspec.json if payload.lstrip()[:1] in (b"{", b"[") else msgspec.msgpack


def _decode(encoding: Any, payload: bytes, kind: Any = Any) -> Any:
    decode = _decoder(encoding, kind)
    return codec.read_json(decode, payload) if encoding is msgspec.json else decode(payload)


def encoder_for(payload: bytes) -> Callable[[Fields], bytes]:
    encode: Callable[[Fields], bytes] = encoding_of(payload).encode
    return encode


def stream_named(*parts: object) -> str:
    return re.sub(r"\s", "_", "/".join(map(str, parts)))


class PayloadReader:
    """It removes its own keys from a source's `options`. `warn` gets each kind of warning once."""

    def __init__(self, options: dict[str, Any], warn: Callable[[str], None]) -> None:
        own = {key: options.pop(key) for key in PayloadOptions.__struct_fields__ if key in options}
        self.options, self.warn, self._told = msgspec.convert(own, PayloadOptions), warn, set[str]()
        self._value = self.options.value or "value"
        self.readings = Readings(self.options, self.tell_once)
        of_lines = msgspec.structs.replace(self.options, fields=None, time_field="")
        self.line_readings = Readings(of_lines, self.tell_once)
        self.batches, self._line_batches = Batches(self.readings), Batches(self.line_readings)
        tags = self.options.stream_tags or []
        self._stream_keys = ["stream", "tags.stream", *tags, *(f"tags.{tag}" for tag in tags)]

    def tell_once(self, subject: str, text: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            self.warn(text)

    def read(self, payload: bytes, stream: str = "", tag: str | None = None) -> Messages:
        """The messages in `payload`, which are for `stream` unless they name another.

        With a `tag`, all its values are readings of that one channel.
        """
        if len(payload) > (most := codec.MAX_BYTES):
            raise InputError(f"{len(payload):,} bytes, over the limit of {most:,}: send fewer readings")
        try:
            return self._tag_messages(payload, tag) if tag else self._messages(payload, stream)
        except InputError:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"not samples or readings in JSON or MessagePack: {error!s:.200}") from None

    def _messages(self, payload: bytes, stream: str) -> Messages:
        if (encoding := encoding_of(payload)) is msgspec.msgpack:
            # Walking it first shows a forged array length to be false, before memory is reserved for it.
            encoding.decode(payload, type=msgspec.Raw)
        if not self.options.fields and payload[:1] != b"[" and any(map(payload.__contains__, _OWN_KEYS)):
            keys = _decode(encoding, payload, _Outline)
            is_object = isinstance(keys, dict)
            if is_object and ("samples" in keys or "probe" in keys or ("data" in keys and "dtype" in keys)):
                return [self._own_message(keys, encoding)]
        found = _decode(encoding, payload)
        if not isinstance(found, (dict, list)):
            raise ValueError("it is neither an object nor an array")
        if isinstance(found, dict) or (found and isinstance(found[0], dict)):
            return self._of_records(flat_records(found, self.options), stream)
        rows = found if not found or isinstance(found[0], list) else [found]
        return [{"samples": msgspec.convert(rows, list[list[float | None]], strict=False)}]

    def _own_message(self, message: dict[str, msgspec.Raw], encoding: Any) -> Fields:
        """A message of our own protocol is passed on unread, unless a gateway has added a bad quality."""
        beside = {key: encoding.decode(message[key]) for key in message.keys() - _WIRE_KEYS}
        marks = marks_among(beside | {"samples": []}, self.options.quality) if beside else []
        if not any(self.readings.qualities.is_bad(mark, beside[mark.name]) for mark in marks):
            return message
        samples = codec.decode(encoding.encode(message | {"stream": "any"})).samples
        rows = None if samples is None else [[None] * samples.shape[1]] * len(samples)
        return message | {"data": None, "samples": rows}

    def _tag_messages(self, payload: bytes, tag: str) -> Messages:
        """The two commonest payloads, a bare number and one with its time, skip the rules for records."""
        found: Any
        if not _STRUCTURE.match(payload):
            if (value := number(found := payload.decode().strip('" \r\n'))) is not None:
                return [{"samples": [[value]], "channels": [tag], "in_order": False}]
        elif type(found := _decode(msgspec.json, payload)) is dict and len(found) == 2:
            time = self.options.time_field is None and unix_time(found.get("time"))
            value = found.get(self._value)
            if time and type(value) is float:
                return [{"samples": [[value]], "channels": [tag], "in_order": False, "time": time}]
        items = found if type(found) is list else [found]
        items = [each if type(each) is dict else {self._value: each} for each in items]
        return [self._tag_message(row, tag) for each in items for row in flat_records(each, self.options)]

    def _tag_message(self, record: Record, tag: str) -> Fields:
        options, value = self.options, self._value
        if LISTED_TAG in record:
            raise InputError("the topic names one tag, but its payload lists others: take `{tag}` out of it")
        if value not in record:
            key = key_for(options.value, TAG_VALUE, record)
            if not (key or marks_among(record, options.quality)):  # A bad reading may have no value.
                raise InputError(f"a tag's reading needs the key {value!r}, and has {list(record)!s:.200}")
            record[value] = record.pop(key or "", None)
        if type(record[value]) is str and number(record[value]) is None:
            self.tell_once("text", f"{tag[:60]!r} is {record[value][:60]!r}: text is a missing value")
            record[value] = None
        record[options.tag or LISTED_TAG] = tag
        return self.readings.message(record)

    def _of_records(self, records: list[Record], stream: str) -> Messages:
        by_time: dict[tuple[Any, Any], Fields] = {}

        def read(place: int) -> Fields | None:
            message = self._of_record(records[place], stream)
            return _join_tag(message, by_time) if message and "is_tag" in message else message

        tables = tables_of(records, self._stream_keys)
        if not (messages := self.batches.messages(len(records), tables, stream, read)):
            raise NoReadingError("none of its tags has a number")
        return messages

    def _of_record(self, record: Record, stream: str) -> Fields | None:
        own = None
        if keys := ["stream"] if "stream" in record else self.options.stream_tags:
            parts = [record.get(f"tags.{key}", record.get(key)) for key in keys]
            own = None if None in parts else stream_named(*parts)
        try:
            message = self.readings.message(record, own or stream)
        except NoReadingError:
            if (self.options.tag or LISTED_TAG) not in record:
                raise
            self.tell_once("tags", f"passing over tags with no name or no number: {record!s:.200}")
            return None
        if own:
            message["stream"] = own
        return message

    def read_lines(self, body: bytes, precision: str) -> tuple[Messages, list[str], list[str]]:
        """The messages of the good lines, the faults of the bad ones, and why others were passed over."""
        line_protocol.check_precision(precision)
        try:
            lines = body.decode().removesuffix("\n").split("\n")
        except UnicodeError as error:
            raise InputError(f"the body is not UTF-8 text: {error}") from None
        causes, others, stream_of = list[str](), list[str](), functools.cache(self._stream_of)

        def read(place: int) -> Fields | None:
            try:
                if (line := lines[place].strip()) and not line.startswith("#"):
                    series, fields, time = line_protocol.parse_line(line, precision)
                    stream, qualities = stream_of(series)
                    message = self.line_readings.message(fields | qualities if qualities else fields)
                    message["stream"], message["time"] = stream, time
                    return message
            except NoReadingError as error:
                others.append(str(error))
            except InputError as error:
                causes.append(f"line {place + 1}: {error}")
            if len(causes) > _MOST_BAD_LINES:
                raise InputError(f"over {_MOST_BAD_LINES:,} lines are bad, so none was taken; {causes[0]}")
            return None

        tables = line_protocol.tables_of(lines, precision)
        return self._line_batches.messages(len(lines), tables, "", read), causes, others

    def _stream_of(self, series: str) -> tuple[str, dict[str, str]]:
        """The name of the series' stream, and those of its tags that are a quality."""
        (measurement, tags), wanted = line_protocol.parse_series(series), self.options.stream_tags
        qualities = {key: tags.pop(key) for key in list(tags) if key.casefold() == "quality"}
        if wanted is None:
            name = stream_named(measurement, *(value for _, value in sorted(tags.items())))
        elif lacking := [tag for tag in wanted if tag not in tags]:
            raise NoReadingError(f"{measurement[:60]!r} lacks the tag {lacking[0]!r}, which names a stream")
        else:
            name = stream_named(*([tags[tag] for tag in wanted] or [measurement]))
        codec.check_name(name)
        return name, qualities


def _join_tag(message: Fields, by_time: dict[tuple[Any, Any], Fields]) -> Fields | None:
    """The tags of one time make one message. None if this one has gone into an earlier one."""
    if len(message["samples"]) == 1:
        earlier = by_time.get(moment := (message.get("stream"), message.get("time")))
        if (
            earlier
            and len(names := earlier["channels"]) < MAX_CHANNELS
            and message["channels"][0] not in names
        ):
            names += message["channels"]
            earlier["samples"][0] += message["samples"][0]
            return None
        by_time[moment] = message
    return message
