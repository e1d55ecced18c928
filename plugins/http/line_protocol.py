"""InfluxDB's line protocol: `measurement,tag=value field=value,field=value timestamp`."""

import functools
import re

import msgspec

from streamdet.errors import InputError
from streamdet.wire.codec import LATEST_TIME

from ..payloads import number

NANOSECONDS = {"ns": 1, "n": 1, "us": 10**3, "u": 10**3, "ms": 10**6, "s": 10**9}
"""For each `precision` of versions 1 and 2 of the API."""
_LONGEST_LINE = 1 << 16

# Possessive, so that the time to refuse a line grows only with its length.
_KEY = r"(?:[^\\,= ]++|\\.)++"
_VALUE = r'"(?:[^\\"]++|\\.)*+"|[^", ]++'
_SERIES = re.compile(rf"((?:[^\\, ]++|\\.)++)((?:,{_KEY}=(?:[^\\, ]++|\\.)++)*+) ++")
_TAG = re.compile(rf",({_KEY})=((?:[^\\, ]++|\\.)++)")
_FIELD = re.compile(rf"({_KEY})=({_VALUE})(,?)")
_NUMBER = re.compile(r"(-?\d++)i|(\d++)u|([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?)", re.ASCII)
_BOOLEANS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), 1.0) | dict.fromkeys(
    ("f", "F", "false", "False", "FALSE"), 0.0
)
_unescaped = functools.partial(re.compile(r"\\([,= ])").sub, r"\1")


class Point(msgspec.Struct, frozen=True):
    measurement: str
    tags: dict[str, str]
    values: dict[str, float]
    """The fields that are numbers, booleans, or numbers in quotes."""
    time: float | None


def parse_line(line: str, precision: str = "ns") -> Point:
    r"""The point on `line`, or an `InputError` with the cause.

    >>> parse_line(r'pump,hall=A\ 1 flow=8.5,starts=3i,note="a, b" 1706792400', "s")
    Point(measurement='pump', tags={'hall': 'A 1'}, values={'flow': 8.5, 'starts': 3.0}, time=1706792400.0)
    """
    if len(line) > _LONGEST_LINE:
        raise InputError(f"it is longer than {_LONGEST_LINE:,} characters")
    if not (series := _SERIES.match(line)):
        raise InputError("it must begin with a measurement, any tags as ,key=value and then a space")
    values, place, more = {}, series.end(), True
    while more:
        if not (field := _FIELD.match(line, place)):
            raise InputError(f"expected a field, as key=value, at {line[place : place + 40]!r}")
        if (value := _value(field[1], field[2])) is not None:
            values[_unescaped(field[1])] = value
        place, more = field.end(), bool(field[3])
    tags = {_unescaped(key): _unescaped(value) for key, value in _TAG.findall(series[2])}
    return Point(_unescaped(series[1]), tags, values, _time(line[place:], precision))


def _value(key: str, text: str) -> float | None:
    if text.startswith('"'):
        return number(text[1:-1])
    if found := _NUMBER.fullmatch(text):
        return float(found[1] or found[2] or found[3])
    if text not in _BOOLEANS:
        raise InputError(
            f"the field {key[:40]!r} is {text[:40]!r}: give a number, a boolean or text in quotes"
        )
    return _BOOLEANS[text]


def _time(text: str, precision: str) -> float | None:
    if not text:
        return None
    if not re.fullmatch(r" +[0-9]{1,19}", text):
        raise InputError(
            f"{text.strip()[:40]!r} is no timestamp: give a whole number of {precision} since 1970"
        )
    if (time := int(text) * NANOSECONDS[precision] / 10**9) > LATEST_TIME:
        raise InputError(f"the timestamp {text.strip()} is too late to be in {precision}: check `precision`")
    return time
