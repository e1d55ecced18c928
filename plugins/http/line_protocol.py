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
_MEASUREMENT = re.compile(r"(?:[^\\, ]++|\\.)++")
# The series, and then as many fields as are well formed.
_LINE = re.compile(
    rf"({_MEASUREMENT.pattern}(?:,{_KEY}=(?:[^\\, ]++|\\.)++)*+) ++"
    rf"({_KEY}=(?:{_VALUE})(?:,{_KEY}=(?:{_VALUE}))*+)?+"
)
_TAG = re.compile(rf",({_KEY})=((?:[^\\, ]++|\\.)++)")
_NUMBER = r"-?[0-9]++(?=i)|[0-9]++(?=u)|[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?(?![iu])"
_FIELD = re.compile(rf"({_KEY})=(?:({_NUMBER})[iu]?(?:,|\Z)|({_VALUE}),?)")
_TIMESTAMP = re.compile(r" +[0-9]{1,19}")
_BOOLEANS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), 1.0) | dict.fromkeys(
    ("f", "F", "false", "False", "FALSE"), 0.0
)
_unescaped = functools.partial(re.compile(r"\\([,= ])").sub, r"\1")


class Point(msgspec.Struct, frozen=True):
    series: str
    """The measurement and the tags, for `parse_series`."""
    values: dict[str, float]
    """The fields that are numbers, booleans, or numbers in quotes."""
    time: float | None


def parse_line(line: str, precision: str = "ns") -> Point:
    r"""The point on `line`, or an `InputError` with the cause.

    >>> parse_line(r'pump,hall=A\ 1 flow=8.5,starts=3i,note="a, b" 1706792400', "s")
    Point(series='pump,hall=A\\ 1', values={'flow': 8.5, 'starts': 3.0}, time=1706792400.0)
    """
    if len(line) > _LONGEST_LINE:
        raise InputError(f"it is longer than {_LONGEST_LINE:,} characters")
    if not (parts := _LINE.match(line)):
        raise InputError("it must begin with a measurement, any tags as ,key=value and then a space")
    (series, fields), rest, values = parts.groups(), line[parts.end() :], {}
    for key, digits, text in _FIELD.findall(fields or ""):
        if (value := float(digits) if digits else _other_value(key, text)) is not None:
            values[_unescaped(key) if "\\" in key else key] = value
    if not fields or rest.startswith(","):
        raise InputError(f"expected a field, as key=value, at {rest[bool(fields) :][:40]!r}")
    return Point(series, values, _time(rest, precision))


def parse_series(series: str) -> tuple[str, dict[str, str]]:
    r"""
    >>> parse_series(r"pump,hall=A\ 1")
    ('pump', {'hall': 'A 1'})
    """
    measurement = _MEASUREMENT.match(series)
    assert measurement
    tags = _TAG.findall(series, measurement.end())
    return _unescaped(measurement[0]), {_unescaped(key): _unescaped(value) for key, value in tags}


def _other_value(key: str, text: str) -> float | None:
    if text.startswith('"'):
        return number(text[1:-1])
    if text not in _BOOLEANS:
        raise InputError(
            f"the field {key[:40]!r} is {text[:40]!r}: give a number, a boolean or text in quotes"
        )
    return _BOOLEANS[text]


def _time(text: str, precision: str) -> float | None:
    if not text:
        return None
    if not _TIMESTAMP.fullmatch(text):
        raise InputError(
            f"{text.strip()[:40]!r} is no timestamp: give a whole number of {precision} since 1970"
        )
    if (time := int(text) * NANOSECONDS[precision] / 10**9) > LATEST_TIME:
        raise InputError(f"the timestamp {text.strip()} is too late to be in {precision}: check `precision`")
    return time
