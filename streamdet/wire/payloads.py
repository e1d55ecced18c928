"""What gateways send, in JSON, MessagePack or line protocol, as the daemon's messages."""

import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from streamdet.errors import InputError
from streamdet.recordings.readings import Fields, NoReadingError, ReadingOptions, Readings
from streamdet.recordings.records import Record, flat_records
from streamdet.wire.codec import MAX_BYTES, check_name, standard_json
from streamdet.wire.codec import Fields as WireMessage
from streamdet.wire.line_protocol import check_precision, parse_line, parse_series

_MOST_BAD_LINES = 1000
_WIRE_KEYS = frozenset(WireMessage.__struct_fields__)
_OUTLINE = dict[str, msgspec.Raw] | list[msgspec.Raw]
_OUTLINERS = {each: each.Decoder(_OUTLINE).decode for each in (msgspec.json, msgspec.msgpack)}


class PayloadOptions(ReadingOptions, frozen=True, kw_only=True):
    stream_tags: list[str] | None = None


def codec_of(payload: bytes) -> Any:
    """Its messages are encoded in its own way, as parts of it may be in them unread."""
    return msgspec.json if payload.lstrip()[:1] in (b"{", b"[") else msgspec.msgpack


def stream_named(*parts: object) -> str:
    return re.sub(r"\s", "_", "/".join(map(str, parts)))


class PayloadReader(Readings):
    def __init__(self, options: dict[str, Any], warn: Callable[[str], None]) -> None:
        """It takes its own keys out of a source's `options`."""
        own = {key: options.pop(key) for key in PayloadOptions.__struct_fields__ if key in options}
        super().__init__(given := msgspec.convert(own, PayloadOptions), warn)
        self._stream_tags = given.stream_tags

    def messages(self, payload: bytes, stream: str = "", tag: str | None = None) -> list[Fields]:
        """Those in `payload`. They lack a `stream` unless they name another. A `tag` is its only channel."""
        if len(payload) > MAX_BYTES:
            raise InputError(f"{len(payload):,} bytes, over the limit of {MAX_BYTES:,}: send fewer readings")
        try:
            return (
                self._of_records(self._tag_records(payload, tag), stream)
                if tag
                else self._messages(payload, stream)
            )
        except InputError:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"not samples or readings in JSON or MessagePack: {error!s:.200}") from None

    def _messages(self, payload: bytes, stream: str) -> list[Fields]:
        if (codec := codec_of(payload)) is msgspec.json:
            payload = standard_json(payload)
        else:  # Walking it first shows a forged array length to be false, before memory is reserved for it.
            codec.decode(payload, type=msgspec.Raw)
        keys = outline if isinstance(outline := _OUTLINERS[codec](payload), dict) else {}
        if (
            "samples" in keys or "probe" in keys or ("data" in keys and "dtype" in keys)
        ) and not self.options.fields:
            if not self.is_bad({key: codec.decode(keys[key]) for key in keys.keys() - _WIRE_KEYS}):
                return [keys]
            rows = [[None] * len(row) for row in codec.decode(keys.get("samples", codec.encode([])))]
            return [keys | {"samples": rows, "data": None} | ({} if rows else {"gap": True})]
        found = codec.decode(payload)
        if isinstance(found, dict) or (found and isinstance(found[0], dict)):
            return self._of_records(flat_records(found, self.options), stream)
        rows = found if not found or isinstance(found[0], list) else [found]
        return [{"samples": msgspec.convert(rows, list[list[float | None]], strict=False)}]

    def _tag_records(self, payload: bytes, tag: str) -> list[Record]:
        found = (
            msgspec.json.decode(payload)
            if codec_of(payload) is msgspec.json
            else payload.decode().strip('" \r\n')
        )
        name, value, records = self.options.tag or "tag", self.options.value or "value", []
        for each in found if isinstance(found, list) else [found]:
            (record,) = flat_records(each, self.options) if isinstance(each, dict) else [{value: each}]
            if not (key := next((key for key in record if key.casefold() in (value.casefold(), "v")), None)):
                raise InputError(f"a tag's reading needs the key {value!r}, and has {list(record)!s:.200}")
            records.append({name: tag, value: record.pop(key)} | record | {name: tag})
        return records

    def _of_records(self, records: list[Record], stream: str) -> list[Fields]:
        """The tags of one time make one message."""
        messages, by_time = [], dict[tuple[Any, Any], Fields]()
        for record in records:
            own = self._named_by(record) if "stream" in record or self._stream_tags else None
            message = self.message(record, own or stream)
            if own:
                message["stream"] = own
            if message.pop("is_tag", False) and len(records) > 1 and len(message["samples"]) == 1:
                earlier = by_time.get(moment := (message.get("stream"), message.get("time")))
                if earlier and message["channels"][0] not in earlier["channels"]:
                    earlier["channels"] += message["channels"]
                    earlier["samples"][0] += message["samples"][0]
                    continue
                by_time[moment], message["samples"] = message, [list(message["samples"][0])]
            messages.append(message)
        return messages

    def _named_by(self, record: Record) -> str | None:
        parts = [
            record.get(f"tags.{key}", record.get(key))
            for key in ["stream"] * ("stream" in record) or self._stream_tags or ()
        ]
        return None if None in parts else stream_named(*parts)

    def lines(self, body: bytes, precision: str) -> tuple[list[Fields], list[str], Counter[str]]:
        """The messages of the good lines, the faults of the bad ones, and why others were passed over."""
        check_precision(precision)
        try:
            lines = body.decode().split("\n")
        except UnicodeError as error:
            raise InputError(f"the body is not UTF-8 text: {error}") from None
        messages, causes, others, stream_of = [], [], Counter[str](), functools.cache(self._stream_of)
        for place, line in enumerate(map(str.strip, lines), 1):
            try:
                if line and not line.startswith("#"):
                    series, fields, time = parse_line(line, precision)
                    stream = stream_of(series)
                    messages.append(self.message(fields, is_timed=False) | {"stream": stream, "time": time})
            except NoReadingError as error:
                others[str(error)] += 1
            except InputError as error:
                causes.append(f"line {place}: {error}")
            if len(causes) > _MOST_BAD_LINES:
                raise InputError(f"over {_MOST_BAD_LINES:,} lines are bad, so none was taken; {causes[0]}")
        return messages, causes, others

    def _stream_of(self, series: str) -> str:
        measurement, tags = parse_series(series)
        if self._stream_tags is None:
            name = stream_named(measurement, *(value for _, value in sorted(tags.items())))
        elif lacking := [tag for tag in self._stream_tags if tag not in tags]:
            raise NoReadingError(f"{measurement[:60]!r} lacks the tag {lacking[0]!r}, which names a stream")
        else:
            name = stream_named(*([tags[tag] for tag in self._stream_tags] or [measurement]))
        check_name(name)
        return name
