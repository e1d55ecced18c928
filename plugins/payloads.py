"""What gateways send, in JSON or MessagePack, as the daemon's messages. MQTT and HTTP share it."""

import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from streamdet.errors import InputError
from streamdet.names import listed
from streamdet.units import is_date
from streamdet.wire.codec import MAX_BYTES, MAX_CHANNEL_NAME, MAX_CHANNELS, standard_json

Fields = dict[str, Any]
"""The keys of one message of docs/protocol.md."""
FieldNames = Annotated[list[str], msgspec.Meta(min_length=1)]
_TIME_KEYS = ("time", "timestamp", "ts")
_NO_CHANNELS = frozenset({"stream", "gap", "seq", "run", "sent", "quality"})


def number(value: object) -> float | None:
    """`value` as a number: NaN for a null, and None for what is neither.

    >>> [number(value) for value in (" 2.5", True, None, "pump")]
    [2.5, 1.0, nan, None]
    """
    if value is None:
        return math.nan
    try:
        return float(value) if isinstance(value, int | float | str) else None
    except (ValueError, OverflowError):
        return None


def unix_time(value: object) -> float | None:
    """An ISO 8601 date, or Unix time in any unit from seconds to nanoseconds, whose dates do not overlap.

    >>> unix_time("2024-02-01T13:00:00Z"), unix_time(1706792400500), unix_time(5000)
    (1706792400.0, 1706792400.5, None)
    """
    if (count := number(value)) is not None:
        return next((count / unit for unit in (1, 1e3, 1e6, 1e9) if is_date(count / unit)), None)
    try:
        date = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    except ValueError:
        return None
    time = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return time if is_date(time) else None


def named_sample(values: dict[str, float]) -> Fields:
    """One sample whose channels have names and no order."""
    return {"samples": [list(values.values())], "channels": list(values), "in_order": False}


def encoded(payload: bytes, message: Fields) -> bytes:
    """`message` in the encoding of its `payload`, as parts of that may be in it unread."""
    return bytes(_codec(payload).encode(message))


def _codec(payload: bytes) -> Any:
    return msgspec.json if payload.lstrip()[:1] in (b"{", b"[") else msgspec.msgpack


class PayloadReader:
    """`fields` and `time_field` are the source's options. `warn` hears what is in doubt, once each."""

    def __init__(self, fields: list[str] | None, time_field: str | None, warn: Callable[[str], None]) -> None:
        self._fields, self._time_field, self._warn = fields, time_field, warn
        self._time_keys = (time_field.casefold(),) if time_field else _TIME_KEYS
        self._unseen_fields = set(fields or ())
        self._told: set[str] = set()

    def messages(self, payload: bytes, tag: str | None = None) -> list[Fields]:
        """The messages in `payload`, which may lack their `stream`, or an `InputError`.

        With a `tag`, the payload has values of that one channel.
        """
        if len(payload) > MAX_BYTES:
            raise InputError(f"{len(payload):,} bytes, over the limit of {MAX_BYTES:,}: send fewer readings")
        try:
            return self._tag_messages(payload, tag) if tag else self._messages(payload)
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(f"not samples or readings in JSON or MessagePack: {error!s:.200}") from None

    def _messages(self, payload: bytes) -> list[Fields]:
        if (codec := _codec(payload)) is msgspec.json:
            payload = standard_json(payload)
        # Walking it first shows a forged array length to be false, before memory is reserved for it.
        codec.decode(payload, type=msgspec.Raw)
        outline = codec.decode(payload, type=dict[str, msgspec.Raw] | list[msgspec.Raw])
        if isinstance(outline, dict):
            is_message = "samples" in outline or {"data", "dtype"} <= outline.keys() or "probe" in outline
            if is_message and not self._fields:
                return [outline]
        found = codec.decode(payload)
        if isinstance(found, dict):
            if not isinstance(found.get("readings"), list):
                return [self._reading(found)]
            stream = {"stream": found["stream"]} if "stream" in found else {}
            return [self._reading(stream | each) for each in msgspec.convert(found["readings"], list[Fields])]
        if found and isinstance(found[0], dict):
            return [self._reading(each) for each in msgspec.convert(found, list[Fields])]
        rows = found if not found or isinstance(found[0], list) else [found]
        return [{"samples": msgspec.convert(rows, list[list[float | None]], strict=False)}]

    def _tag_messages(self, payload: bytes, tag: str) -> list[Fields]:
        try:
            found = msgspec.json.decode(payload)
        except msgspec.DecodeError:
            if _codec(payload) is msgspec.json:
                raise
            found = payload.decode()  # Such as `unavailable`.
        messages = []
        for each in found if isinstance(found, list) else [found]:
            keys = _flattened(each) if isinstance(each, dict) else {"value": each}
            folded = {key.casefold(): value for key, value in keys.items()}
            if "value" not in folded:
                raise InputError(f"a tag's reading needs the key 'value', and has {listed(list(keys))}")
            if (value := number(folded["value"])) is None:
                self._tell_once(
                    "text", f"{listed([tag])} is {folded['value']!r:.60}: text is a missing value"
                )
            if value is None or _is_bad(keys):
                value = math.nan
            messages.append(named_sample({tag: value}) | self._take_time(keys))
        return messages

    def _reading(self, found: Fields) -> Fields:
        keys = _flattened(found)
        if self._fields:
            sample = self._listed_fields(keys, self._fields)
            return sample | self._take_time(keys)
        message = self._take_time(keys) | {key: keys[key] for key in ("stream", "gap") if key in keys}
        keys = {key.removeprefix("values."): value for key, value in keys.items()}
        channels = {key: value for key, value in keys.items() if key.casefold() not in _NO_CHANNELS}
        if columns := _columns(channels):
            rate = {"rate": number(keys["rate"])} if "rate" in keys and "rate" not in columns else {}
            rows = list(zip(*columns.values(), strict=True))
            return message | rate | {"samples": rows, "channels": list(columns), "in_order": False}
        values = {key: value for key, given in channels.items() if (value := number(given)) is not None}
        if not values:
            raise InputError(f"a reading has no number; its keys are {listed(list(keys))}")
        return message | named_sample(dict.fromkeys(values, math.nan) if _is_bad(keys) else values)

    def _listed_fields(self, keys: Fields, fields: list[str]) -> Fields:
        """A field that no payload has had yet is probably misspelt. A payload with none is no reading."""
        if self._unseen_fields:
            self._unseen_fields -= keys.keys()
            for name in sorted(self._unseen_fields):
                text = f"fields: the payload has no {name!r}; its keys are {list(keys)!s:.200}"
                self._tell_once(f"field {name}", text)
        values = [number(keys[name]) if name in keys else None for name in fields]
        if all(value is None for value in values):
            raise InputError(f"none of the fields is a number; the keys are {listed(list(keys))}")
        return {"samples": [[None] * len(values) if _is_bad(keys) else values]}

    def _take_time(self, keys: Fields) -> Fields:
        """The reading's `time`, if it has one. The keys for it are removed from `keys`."""
        given = [keys.pop(key) for key in list(keys) if key.casefold() in self._time_keys]
        if self._time_field == "":
            return {}
        if (time := next(filter(None, map(unix_time, given)), None)) is not None:
            return {"time": time}
        if self._time_field:
            raise InputError(f"time_field: no ISO 8601 date or Unix time in {self._time_field!r}")
        if given:
            self._tell_once("time", f"{given[0]!r:.60} is no date, so such readings take the time of arrival")
        return {}

    def _tell_once(self, subject: str, text: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            self._warn(text)


def _is_bad(keys: Fields) -> bool:
    """Whether the gateway marks this reading as bad, as OPC does."""
    return str(keys.get("quality", keys.get("Quality"))).lstrip().casefold().startswith("bad")


def _columns(keys: Fields) -> dict[str, list[float | None]]:
    """The arrays of a capture, which has one for each channel. An array of one value or of text is none."""
    columns = {
        key: list(map(number, values))
        for key, values in keys.items()
        if isinstance(values, list) and len(values) > 1 and number(values[0]) is not None
    }
    if len({len(values) for values in columns.values()}) > 1:
        raise InputError(f"the arrays {listed(list(columns))} differ in length")
    return columns


def _flattened(found: Fields) -> Fields:
    """
    >>> _flattened({"acc": {"x": 1}, "y": 2})
    {'acc.x': 1, 'y': 2}
    """

    def leaves(within: dict[Any, Any], path: str) -> Iterator[tuple[str, Any]]:
        for key, value in within.items():
            if len(name := f"{path}{key}") > MAX_CHANNEL_NAME:
                raise InputError(f"a key is longer than {MAX_CHANNEL_NAME:,} characters")
            if isinstance(value, dict):
                yield from leaves(value, f"{name}.")
            else:
                yield name, value

    keys = {}
    for name, value in leaves(found, ""):
        keys[name] = value
        if len(keys) > MAX_CHANNELS:
            raise InputError(f"a reading has more than {MAX_CHANNELS:,} keys")
    return keys
