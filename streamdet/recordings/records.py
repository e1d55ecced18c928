"""From a JSON value to flat records, in a file or on the wire: nested keys, arrays, and lists of tags."""

import functools
import itertools
import re
from typing import Any

from streamdet.errors import InputError
from streamdet.recordings import column_names as names
from streamdet.recordings.column_names import phrase
from streamdet.recordings.quality import may_be_quality
from streamdet.recordings.types import RecordOptions
from streamdet.recordings.values import number, unix_time
from streamdet.signals.names import bare
from streamdet.signals.samples import MAX_CHANNEL_NAME, MAX_CHANNELS

Record = dict[str, Any]
"""No value is nested, except that a capture has a list of samples for each channel."""
LISTED_TAG = "tag:"
"""The key of the tag's name, in a record that came from a list of tags."""
RATE = re.compile(r"(sampl(e|ing) )?rate|fs")
_NESTED = frozenset({dict, list})
_LONGEST_VECTOR = 4  # three axes or phases, or a quaternion
_SHORTEST_CAPTURE = 17
_DEEPEST = 4  # lists of records within each other
_MOST_COPIED, _FREE_COPY = 1 << 23, 200  # characters of the keys around a list: in all, and for each record
_BATCH = re.compile("|readings|data|samples|records|items|measurements|batch")
_LIST = re.compile(f"{_BATCH.pattern}|messages|metrics|values")
# A bad value of OPC UA may have only these keys.
_NO_VALUE = {"StatusCode", "Status", "SourceTimestamp", "ServerTimestamp"}


def key_for(given: str | None, usual: re.Pattern[str], record: Record) -> str | None:
    """The key that an option gives, or else the first with a `usual` name."""
    if given:
        return next((key for key in record if key.casefold() == given.casefold()), None)
    return next((key for key in record if "." not in key and usual.fullmatch(phrase(key))), None)


@functools.lru_cache(maxsize=4096)
def _time_rank(key: str) -> tuple[bool, int] | None:
    """Lower for a key that is likelier to hold the record's time, and None for one that cannot."""
    last = phrase(key.rpartition(".")[2])
    is_time = names.is_time_name(key.rpartition(".")[2]) and not re.search("start|boot|reset|install", last)
    return (not names.TIME_NAME.fullmatch(last), key.count(".")) if is_time else None


def time_keys(record: Record) -> list[str]:
    """The keys that may hold its time, likeliest first. One such as `t` counts only if it holds a date."""
    ranks = {key: rank for key in record if (rank := _time_rank(key))}
    keys = [key for key, (is_doubtful, _) in ranks.items() if not is_doubtful or unix_time(record[key])]
    return sorted(keys, key=ranks.__getitem__)


def signal_keys(record: Record) -> list[str]:
    """The keys of the numbers that are neither a time, nor a quality, nor about the message."""
    numbers = (key for key, value in record.items() if type(value) in (int, float) and not _time_rank(key))
    return [key for key in numbers if not (names.BOOKKEEPING.fullmatch(phrase(key)) or may_be_quality(key))]


def flat_records(value: Any, options: RecordOptions, depth: int = 0) -> list[Record]:
    """
    >>> flat_records({"acc": [1, 2, 3], "fan": {"rpm": 900}}, RecordOptions())
    [{'fan.rpm': 900, 'acc.0': 1, 'acc.1': 2, 'acc.2': 3}]
    >>> flat_records({"ts": 1.7e9, "values": [{"id": "flow", "v": 80}]}, RecordOptions())
    [{'ts': 1700000000.0, 'tag:': 'flow', 'value': 80}]
    """
    if type(value) is list and value and type(value[0]) is dict:
        return _listed({}, {"": value}, options, depth)
    if type(value) is not dict:
        return [_flattened(dict(enumerate(value if type(value) is list else [value])), "", {})]
    if _NESTED.isdisjoint(map(type, value.values())):
        return [value]
    record = _flattened(value, "", {})
    while lists := {key: each for key, each in record.items() if type(each) is list}:
        record = {key: each for key, each in record.items() if key not in lists}
        for key in [key for key in lists if may_be_quality(key) and "quality" in key.casefold()]:
            # Each different quality becomes a key, so that one bad sample makes the whole record missing.
            _flattened(dict(enumerate(dict.fromkeys(map(str, lists.pop(key))))), f"{key}.", record)
        if found := {key: each for key, each in lists.items() if _are_records(record, key, each, options)}:
            return _listed(record, found, options, depth)
        for key, items in lists.items():
            if items and type(items[0]) is list and (key == "samples" or len(lists) == 1):
                return [record | _transposed(lists.get("channels") or range(len(items[0])), items)]
            if items and _time_rank(key) and unix_time(items[0]):  # Each sample has its own time.
                own = {name: each for name, each in lists.items() if len(each) == len(items)}
                rows = [dict(zip(own, row, strict=True)) for row in zip(*own.values(), strict=True)]
                return _listed(record, {"": rows}, options, depth)
        if arrays := _capture(record, lists, options):
            return [record | arrays]
        for key, items in lists.items():
            _flattened(dict(enumerate(items)), f"{key}.", record)
    if "fields.Quality" in record:  # Telegraf makes a record of each node of OPC UA, with its name as a key.
        nodes = {key for key in record if key.startswith("fields.") and number(record[key]) is not None}
        rest = {key.removeprefix("fields."): each for key, each in record.items() if key not in nodes}
        return [_tag(bare(key), record[key], options) | rest for key in sorted(nodes)] or [record]
    return [record]


def tag_and_value(record: Record, options: RecordOptions) -> tuple[str, str] | None:
    """Their keys, if the record is one tag's reading. If it has other numbers, `tag` may name the machine."""
    if LISTED_TAG in record:
        return LISTED_TAG, options.value or "value"
    tag, value = key_for(options.tag, names.TAG, record), key_for(options.value, names.TAG_VALUE, record)
    return (tag, value) if tag and value and (options.tag or set(signal_keys(record)) <= {value}) else None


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


def _transposed(channels: Any, rows: list[Any]) -> Record:
    if any(type(row) is not list or len(row) != len(channels) for row in rows):
        raise InputError("the rows of samples differ in length")
    return dict(zip(map(str, channels), map(list, zip(*rows, strict=True)), strict=True))


def _capture(record: Record, lists: Record, options: RecordOptions) -> Record:
    """The arrays that hold samples. If there are none, each place in an array is a channel."""
    arrays = {
        k: each for k, each in lists.items() if len(each) > 1 and any(number(v) is not None for v in each)
    }
    if not arrays or options.arrays == "channels":
        return {}
    key, rate = max(arrays, key=lambda key: len(arrays[key])), key_for(None, RATE, record)
    length, is_axis = len(arrays[key]), key.rpartition(".")[2].casefold() in ("x", "y", "z")
    # Beside other readings, the rate may be that of a flow.
    has_rate = rate and (length > _LONGEST_VECTOR or signal_keys(record) == [rate])
    if length < _SHORTEST_CAPTURE and not (options.arrays or is_axis or has_rate):
        if length <= _LONGEST_VECTOR:
            return {}
        raise InputError(
            f"the {length} values of {key[:60]!r} may be samples of one channel, or one sample of as many "
            "channels: give the option `arrays` as 'samples' or 'channels'"
        )
    # A vector may stand beside a longer capture.
    if any(len(each) < length and not len(each) <= _LONGEST_VECTOR < length for each in arrays.values()):
        raise InputError(f"the arrays {list(arrays)!s:.200} differ in length")
    return {key: each for key, each in arrays.items() if len(each) == length}


def _tag_keys(key: str, items: list[Any], options: RecordOptions) -> tuple[str, str] | None:
    """The keys of each item's name and value, if the list under `key` is one of tags."""
    for item in items[:2]:
        tag = type(item) is dict and key_for(options.tag, names.ANY_TAG, item)
        if tag and (value := key_for(options.value, names.TAG_VALUE, item)):
            # In a plain batch, one sensor's readings may each bear its name, or a number of their own.
            differ = type(item[tag]) is str and any(item[tag] != each.get(tag) for each in items)
            return (tag, value) if options.tag or differ or not _BATCH.fullmatch(phrase(key)) else None
    return None


def _are_records(outer: Record, key: str, items: list[Any], options: RecordOptions) -> bool:
    """Whether each item is a record, and not a part of one, as the phases of a meter are."""
    if not items or set(map(type, items)) != {dict}:
        return False
    if _LIST.fullmatch(phrase(key.rpartition(".")[2])) or _tag_keys(key, items, options):
        return True
    if signal_keys(outer) and (time_keys(outer) or len(items) == 1):
        return False
    first, last = (_flattened(item, "", {}) for item in (items[0], items[-1]))
    is_timed = any(len(items) == 1 or first[each] != last.get(each) for each in time_keys(first))
    return is_timed or len(items) > _LONGEST_VECTOR


def _tag(name: Any, value: Any, options: RecordOptions) -> Record:
    return {options.tag or LISTED_TAG: name if name is None else str(name), options.value or "value": value}


def _as_tag(item: Record, tag: str, value: str, options: RecordOptions) -> Record:
    rest = {key: each for key, each in item.items() if key not in (tag, value)}
    return _tag(item.get(tag), item.get(value), options) | rest


def _listed(outer: Record, lists: Record, options: RecordOptions, depth: int) -> list[Record]:
    """The records in `lists`, each with the `outer` keys. Only tags, or a lone record, get the outer time."""
    rows, are_tags = list[Record](), False
    for key, items in lists.items():
        if depth > _DEEPEST or set(map(type, items)) != {dict}:
            raise InputError("a list has both records and other values, or lies too deep: send plain records")
        if keys := _tag_keys(key, items, options):
            items, are_tags = [_as_tag(item, *keys, options) for item in items], True
        if _NESTED.isdisjoint(map(type, itertools.chain.from_iterable(map(dict.values, items)))):
            rows += items
        else:
            rows += [row for item in items for row in flat_records(item, options, depth + 1)]
    if not outer:
        return rows
    if (len(str(outer)) - _FREE_COPY) * len(rows) > _MOST_COPIED:
        raise InputError(f"{len(rows):,} records would each get the many keys around their list: send fewer")
    if are_tags:  # The numbers beside the list are tags too.
        beside = (key for key in signal_keys(outer) if key != options.quality and not unix_time(outer[key]))
        rows += [_tag(key, outer[key], options) for key in beside]
    # A record's own quality must not hide that of the whole list.
    outer = {f"list.{k}" if k in rows[0] and may_be_quality(k) else k: each for k, each in outer.items()}
    times = time_keys(outer)
    untimed = {name: each for name, each in outer.items() if name not in times}
    return [(outer if (are_tags or len(rows) == 1) and not time_keys(row) else untimed) | row for row in rows]
