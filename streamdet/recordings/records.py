"""From a JSON value to flat records, in a file or on the wire: nested keys, arrays, and lists of tags."""

import functools
import re
from typing import Any

from streamdet.errors import InputError
from streamdet.recordings.column_names import ANY_TAG, BOOKKEEPING, TIME_NAME, VALUE, is_time_name, phrase
from streamdet.recordings.types import RecordOptions
from streamdet.recordings.values import number, unix_time
from streamdet.samples import MAX_CHANNEL_NAME, MAX_CHANNELS

Record = dict[str, Any]
"""Its values are plain, except in a capture, which has a list of samples for each channel."""
_NESTED = frozenset({dict, list})
_LONGEST_VECTOR = 4  # three axes or phases, or a quaternion
_SHORTEST_CAPTURE = 17
_AXIS = re.compile(r"(?i)(.*[._ ])?[xyz]")
_ITEM_VALUE = re.compile(f"{VALUE.pattern}|v")
# A bad value of OPC UA may have only these keys.
_NO_VALUE = {"StatusCode", "Status", "SourceTimestamp", "ServerTimestamp"}


def key_for(given: str | None, usual: re.Pattern[str], record: Record) -> str | None:
    """The key that an option gives, or else the first with a `usual` name."""
    if given:
        return next((key for key in record if key.casefold() == given.casefold()), None)
    return next((key for key in record if "." not in key and usual.fullmatch(phrase(key))), None)


@functools.lru_cache(maxsize=4096)
def time_rank(key: str) -> tuple[bool, int] | None:
    """Lower for a key that is likelier to hold the record's time, and None for one that cannot."""
    last = key.rpartition(".")[2]
    is_time = is_time_name(last) and not re.search("start|boot|reset|install", phrase(last))
    return (not TIME_NAME.fullmatch(phrase(last)), key.count(".")) if is_time else None


def time_keys(record: Record) -> list[str]:
    """The likeliest first. Under a name such as `t` or `cycle_time`, only a date is a time."""
    ranks = {key: rank for key in record if (rank := time_rank(key))}
    keys = [key for key, (is_doubtful, _) in ranks.items() if not is_doubtful or unix_time(record[key])]
    return sorted(keys, key=ranks.__getitem__)


def flat_records(value: Any, options: RecordOptions) -> list[Record]:
    """
    >>> flat_records({"acc": [1, 2, 3], "fan": {"rpm": 900}}, RecordOptions())
    [{'fan.rpm': 900, 'acc.0': 1, 'acc.1': 2, 'acc.2': 3}]
    >>> flat_records({"ts": 1.7e9, "values": [{"id": "flow", "v": 80}]}, RecordOptions())
    [{'ts': 1700000000.0, 'tag': 'flow', 'value': 80}]
    """
    if type(value) is list and value and type(value[0]) is dict:
        return _listed({}, "", value, options)
    if type(value) is not dict:
        return [_flattened(dict(enumerate(value if type(value) is list else [value])), "", {})]
    if _NESTED.isdisjoint(map(type, value.values())):
        return [value]
    record = _flattened(value, "", {})
    while lists := {key: each for key, each in record.items() if type(each) is list}:
        record = {key: each for key, each in record.items() if key not in lists}
        for key, items in lists.items():
            if items and type(items[0]) is dict and _are_readings(record, key, items, options):
                return _listed(record, key, items, options)
            if items and type(items[0]) is list and (key == "samples" or len(lists) == 1):
                names = lists.get("channels") or range(len(items[0]))
                return [record | dict(zip(map(str, names), map(list, zip(*items, strict=True)), strict=True))]
        if arrays := _capture(record, lists, options):
            return [record | arrays]
        for key, items in lists.items():
            _flattened(dict(enumerate(items)), f"{key}.", record)
    return [record]


def _flattened(within: dict[Any, Any], path: str, into: Record) -> Record:
    if len(into) + len(within) > MAX_CHANNELS or len(path) > MAX_CHANNEL_NAME:
        raise InputError(f"a record has more than {MAX_CHANNELS:,} keys, or is nested too deeply: send less")
    for key, value in within.items():
        if type(value) is dict:
            lacks_value = ("StatusCode" in value or "Status" in value) and value.keys() <= _NO_VALUE
            _flattened(value | {"Value": None} if lacks_value else value, f"{path}{key}.", into)
        else:
            into[f"{path}{key}"] = value
    return into


def _has_numbers(values: list[Any]) -> bool:
    return any(number(value) is not None for value in values)


def _capture(record: Record, lists: Record, options: RecordOptions) -> Record:
    """The arrays that hold samples. If there are none, each place in an array is a channel."""
    arrays = {key: each for key, each in lists.items() if len(each) > 1 and _has_numbers(each)}
    if not arrays or options.arrays == "channels":
        return {}
    key = max(arrays, key=lambda key: len(arrays[key]))
    length, is_stated = len(arrays[key]), options.arrays or "rate" in record or _AXIS.fullmatch(key)
    if not is_stated and length <= _LONGEST_VECTOR:
        return {}
    if not is_stated and length < _SHORTEST_CAPTURE:
        raise InputError(
            f"the {length} values of {key[:60]!r} may be samples of one channel, or one sample of as many "
            "channels: give the option `arrays` as 'samples' or 'channels'"
        )
    # A vector may stand beside a longer capture.
    if any(len(each) < length and not len(each) <= _LONGEST_VECTOR < length for each in arrays.values()):
        raise InputError(f"the arrays {list(arrays)!s:.200} differ in length")
    return {key: each for key, each in arrays.items() if len(each) == length}


def _tag_keys(item: Any, options: RecordOptions) -> tuple[str, str] | None:
    """Those of its name and its value, if this item of a list is the reading of one tag."""
    tag = type(item) is dict and key_for(options.tag, ANY_TAG, item)
    value = tag and (options.tag or type(item[tag]) is str) and key_for(options.value, _ITEM_VALUE, item)
    return (tag, value) if tag and value else None


def _are_readings(outer: Record, key: str, items: list[Any], options: RecordOptions) -> bool:
    """Or else they are parts of one reading, as a meter's three phases are."""
    signals = (name for name, each in outer.items() if type(each) in (int, float) and not time_rank(name))
    is_alone = key == "readings" or all(BOOKKEEPING.fullmatch(phrase(name)) for name in signals)
    return bool(is_alone or _tag_keys(items[0], options) or time_keys(_flattened(items[0], "", {})))


def _listed(outer: Record, key: str, items: list[Any], options: RecordOptions) -> list[Record]:
    """Each has the keys around the list too, but their time only if that can be its own."""
    if set(map(type, items)) != {dict}:
        raise InputError("a list has both records and other values: send one kind")
    keys = next(filter(None, (_tag_keys(item, options) for item in items[:2])), None)
    # One sensor's readings may each bear its name.
    if keys and key in ("", "readings") and len({str(item.get(keys[0])) for item in items}) == 1:
        keys = None
    items = [_as_tag(item, *keys, options) for item in items] if keys else items
    rows = [row for item in items for row in flat_records(item, options)]
    if not outer:
        return rows
    times = time_keys(outer)
    untimed = {name: each for name, each in outer.items() if name not in times}
    if not (keys or len(rows) == 1):
        return [untimed | row for row in rows]
    return [(untimed if time_keys(row) else outer) | row for row in rows]


def _as_tag(item: Record, tag: str, value: str, options: RecordOptions) -> Record:
    rest = {key: each for key, each in item.items() if key not in (tag, value)}
    return rest | {options.tag or "tag": item.get(tag), options.value or "value": item.get(value)}
