"""What gateways send, in JSON or MessagePack, as the daemon's messages. MQTT and HTTP share it."""

import functools
import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from streamdet.errors import InputError
from streamdet.names import listed
from streamdet.samples import MAX_CHANNELS
from streamdet.units import is_date
from streamdet.wire.codec import MAX_BYTES, MAX_CHANNEL_NAME, standard_json

Fields = dict[str, Any]
"""The keys of one message of docs/protocol.md."""
FieldNames = Annotated[list[str], msgspec.Meta(min_length=1)]
_TIME_KEYS = ("time", "timestamp", "ts")
_NO_CHANNELS = frozenset({"stream", "gap", "seq", "run", "sent", "quality"})
_NUMBERS = (int, float, str)


class _Codec(msgspec.Struct, frozen=True):
    outline: Callable[[bytes], dict[str, msgspec.Raw] | list[msgspec.Raw]]
    decode: Callable[[bytes], Any]
    encode: Callable[[Any], bytes]


_JSON, _PACKED = (
    _Codec(
        each.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode,
        each.Decoder().decode,
        each.Encoder().encode,
    )
    for each in (msgspec.json, msgspec.msgpack)
)
_walk_packed = msgspec.msgpack.Decoder(msgspec.Raw).decode


class _Roles(msgspec.Struct, frozen=True):
    """What each key of a reading is for. A gateway sends the same keys again and again."""

    times: tuple[str, ...]
    passed_on: tuple[str, ...]
    channels: tuple[str, ...]
    names: tuple[str, ...]  # of those channels
    rate: str | None
    quality: str | None
    value: str | None  # of a tag


@functools.lru_cache(maxsize=64)
def _roles(keys: tuple[str, ...], time_keys: tuple[str, ...]) -> _Roles:
    _check_keys(len(keys), max(map(len, keys), default=0))
    times = tuple(key for key in keys if key.casefold() in time_keys)
    by_name = {key.removeprefix("values."): key for key in keys if key not in times}
    names = tuple(name for name in by_name if name.casefold() not in _NO_CHANNELS)
    return _Roles(
        times,
        tuple(key for key in ("stream", "gap") if key in keys and key not in times),
        tuple(by_name[name] for name in names),
        names,
        by_name.get("rate"),
        by_name.get("quality", by_name.get("Quality")),
        {key.casefold(): key for key in keys}.get("value"),
    )


def number(value: object) -> float | None:
    """`value` as a number: NaN for a null, and None for what is neither.

    >>> [number(value) for value in (" 2.5", True, None, "pump")]
    [2.5, 1.0, nan, None]
    """
    if value is None:
        return math.nan
    try:
        return float(value) if isinstance(value, _NUMBERS) else None
    except (ValueError, OverflowError):
        return None


def unix_time(value: object) -> float | None:
    """An ISO 8601 date, or Unix time in any unit from seconds to nanoseconds, whose dates do not overlap.

    >>> unix_time("2024-02-01T13:00:00Z"), unix_time(1706792400500), unix_time(5000)
    (1706792400.0, 1706792400.5, None)
    """
    if (count := number(value)) is not None:
        for unit in (1, 1e3, 1e6, 1e9):
            if is_date(count / unit):
                return count / unit
        return None
    try:
        date = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
    except ValueError:
        return None
    time = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return time if is_date(time) else None


def named_sample(names: Sequence[str], values: Sequence[float]) -> Fields:
    """One sample whose channels have names and no order."""
    return {"samples": [values], "channels": names, "in_order": False}


def encoder(payload: bytes) -> Callable[[Fields], bytes]:
    """What encodes the messages of `payload`: its own encoding, as parts of it may be in them unread."""
    return _codec(payload).encode


def _codec(payload: bytes) -> _Codec:
    return _JSON if payload.lstrip()[:1] in (b"{", b"[") else _PACKED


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
        if (codec := _codec(payload)) is _JSON:
            payload = standard_json(payload)
        else:
            # Walking it first shows a forged array length to be false, before memory is reserved for it.
            _walk_packed(payload)
        outline = codec.outline(payload)
        if isinstance(outline, dict):
            is_message = (
                "samples" in outline or "probe" in outline or ("data" in outline and "dtype" in outline)
            )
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
            found = _JSON.decode(payload)
        except msgspec.DecodeError:
            if _codec(payload) is _JSON:
                raise
            found = payload.decode()  # Such as `unavailable`.
        messages = []
        for each in found if isinstance(found, list) else [found]:
            keys = _flattened(each) if isinstance(each, dict) else {"value": each}
            roles = _roles(tuple(keys), self._time_keys)
            if roles.value is None:
                raise InputError(f"a tag's reading needs the key 'value', and has {listed(list(keys))}")
            if (value := number(keys[roles.value])) is None:
                self._tell_once(
                    "text", f"{listed([tag])} is {keys[roles.value]!r:.60}: text is a missing value"
                )
            if value is None or _is_bad(keys, roles):
                value = math.nan
            messages.append(self._timed(named_sample([tag], [value]), keys, roles))
        return messages

    def _reading(self, found: Fields) -> Fields:
        keys = _flattened(found)
        roles = _roles(tuple(keys), self._time_keys)
        if self._fields:
            return self._timed(self._listed_fields(keys, roles, self._fields), keys, roles)
        message = self._timed(_samples(keys, roles), keys, roles)
        for key in roles.passed_on:
            message[key] = keys[key]
        return message

    def _listed_fields(self, keys: Fields, roles: _Roles, fields: list[str]) -> Fields:
        """A field that no payload has had yet is probably misspelt. A payload with none is no reading."""
        if self._unseen_fields:
            self._unseen_fields -= keys.keys()
            for name in sorted(self._unseen_fields):
                text = f"fields: the payload has no {name!r}; its keys are {list(keys)!s:.200}"
                self._tell_once(f"field {name}", text)
        values = [number(keys[name]) if name in keys else None for name in fields]
        if all(value is None for value in values):
            raise InputError(f"none of the fields is a number; the keys are {listed(list(keys))}")
        return {"samples": [[None] * len(values) if _is_bad(keys, roles) else values]}

    def _timed(self, message: Fields, keys: Fields, roles: _Roles) -> Fields:
        """`message`, with the reading's `time` if it has one."""
        if self._time_field == "":
            return message
        for key in roles.times:
            if time := unix_time(keys[key]):
                message["time"] = time
                return message
        if self._time_field:
            raise InputError(f"time_field: no ISO 8601 date or Unix time in {self._time_field!r}")
        if roles.times:
            given = keys[roles.times[0]]
            self._tell_once("time", f"{given!r:.60} is no date, so such readings take the time of arrival")
        return message

    def _tell_once(self, subject: str, text: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            self._warn(text)


def _samples(keys: Fields, roles: _Roles) -> Fields:
    """The sample of a reading, or the samples of a capture."""
    names, given = roles.names, [keys[key] for key in roles.channels]
    try:
        values = array("d", given).tolist()
    except (TypeError, OverflowError):  # Not all are plain numbers.
        channels = dict(zip(names, given, strict=True))
        if columns := _columns(channels):
            rate = {"rate": number(keys[roles.rate])} if roles.rate and "rate" not in columns else {}
            rows = list(zip(*columns.values(), strict=True))
            return rate | {"samples": rows, "channels": list(columns), "in_order": False}
        numbers = {name: value for name, each in channels.items() if (value := number(each)) is not None}
        names, values = tuple(numbers), list(numbers.values())
    if not values:
        raise InputError(f"a reading has no number; its keys are {listed(list(keys))}")
    return named_sample(names, [math.nan] * len(values) if _is_bad(keys, roles) else values)


def _is_bad(keys: Fields, roles: _Roles) -> bool:
    """Whether the gateway marks this reading as bad, as OPC does."""
    return roles.quality is not None and str(keys[roles.quality]).lstrip().casefold().startswith("bad")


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
    if dict not in map(type, found.values()):
        return found
    keys = {}
    for name, value in _leaves(found, ""):
        keys[name] = value
        _check_keys(len(keys), 0)
    return keys


def _leaves(within: dict[Any, Any], path: str) -> Iterator[tuple[str, Any]]:
    for key, value in within.items():
        _check_keys(0, len(name := f"{path}{key}"))
        if isinstance(value, dict):
            yield from _leaves(value, f"{name}.")
        else:
            yield name, value


def _check_keys(count: int, longest: int) -> None:
    if count > MAX_CHANNELS:
        raise InputError(f"a reading has more than {MAX_CHANNELS:,} keys")
    if longest > MAX_CHANNEL_NAME:
        raise InputError(f"a key is longer than {MAX_CHANNEL_NAME:,} characters")
