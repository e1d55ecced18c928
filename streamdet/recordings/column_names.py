"""What the name of a column or of a record's key says, in a file or on the wire."""

import functools
import re
from collections.abc import Sequence

from streamdet.errors import InputError
from streamdet.signals.names import find, listed, split_unit

# These patterns are for a name's `phrase`.
TIME_NAME = re.compile(
    r".*(timestamp|datetime).*|(up|unix|sys|epoch|logging|rel|abs)?time(s|stamp|ms|us|ns|sec)?|date|elapsed"
    r"|stamp|epoch|utc|millis(econds)?|micros(econds)?|nanos(econds)?|(uhr)?zeit(stempel)?|datum|temps|tiempo"
    r"|tempo|tijd|czas|время|时间|時間|時刻"
    r"|(received|measured|recorded) at|last (changed|updated|seen)"
)
_SHORT_TIME = re.compile(r"t|ts|(t ?)?(s|ms|us|ns|secs?|seconds)")
BOOKKEEPING = re.compile(
    r"(.* )?(id|type|version)|.* ts|seq|sequence( ?(no|number))?|f ?cnt|gap|run|device|node|tags .*"
)
"""Whole numbers under such a name describe the message, and not the machine."""
VALUE = re.compile(r"(tag|var|float|double|numeric)? ?(value|val|reading)|wert|valeur|valor")
TAG_VALUE = re.compile(f"{VALUE.pattern}|v|state")
"""The names of a value, where the record also names a tag."""
DEVICE = re.compile(r"(measurement|device|host|machine|node|asset)( ?(name|id))?")
TAG = re.compile(r"(tag|var|field|signal|metric|variable|point|item)( ?(name|id|index))?")
SENSOR = re.compile(r"(entity|sensor|channel|topic|tag)( ?(name|id|index))?|name|path")
"""These name a channel in some records, and in others the device."""
ANY_TAG = re.compile(f"{TAG.pattern}|{SENSOR.pattern}|id|key|alias|n")
"""With those that may also only number the records."""
UNITS = {
    **dict.fromkeys(("ns", "nanos", "nanosecond", "nanoseconds", "nsec"), 1e-9),
    **dict.fromkeys(("us", "μs", "micros", "microsecond", "microseconds", "usec"), 1e-6),
    **dict.fromkeys(("ms", "millis", "millisecond", "milliseconds", "msec"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
}


def words(name: str) -> list[str]:
    """
    >>> words("sampleTime_ms (UTC)")
    ['sample', 'time', 'ms']
    """
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", split_unit(name)[0])
    return re.findall(r"[^\W_]+", spaced.casefold())


@functools.lru_cache(maxsize=4096)
def phrase(name: str) -> str:
    return " ".join(words(name))


def unit_of(name: str) -> float | None:
    """The seconds in the unit that a name gives.

    >>> unit_of("Time (ms)"), unit_of("seconds_elapsed"), unit_of("timestamp")
    (0.001, 1.0, None)
    """
    parts = [*words(split_unit(name)[1]), *reversed(words(name))]
    parts += [re.sub("^(timestamp|time|t)(?=[mun]s$|sec$)", "", part) for part in parts]
    return next((UNITS[part] for part in parts if part in UNITS), None)


def is_time_name(name: str) -> bool:
    """Whether the name could be a clock's. `t (ms)` could, but not `T (°C)` or `s (mm)`."""
    (stem, unit), parts = split_unit(name), words(name)
    if _SHORT_TIME.fullmatch(phrase(stem.rpartition(".")[2] or stem)):
        return not unit or unit_of(unit) is not None
    return any(map(TIME_NAME.fullmatch, [*parts, " ".join(parts)]))


def locate(option: str, wanted: str, names: Sequence[str]) -> int:
    """The column that an option means, by its name or its position from 1."""
    place = find(wanted, names) if wanted else None
    if place is None and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        place = int(wanted) - 1
    if place is None:
        known = f"there are {listed(names)}" if any(names) else f"give a position from 1 to {len(names)}"
        raise InputError(f"{option}: there is no column {wanted!r}; {known}")
    return place
