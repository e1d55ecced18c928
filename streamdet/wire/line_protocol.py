"""InfluxDB's line protocol: `measurement,tag=value field=value,field=value timestamp`."""

import contextlib
import functools
import operator
import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.column_names import UNITS
from streamdet.recordings.values import unix_time, unix_times
from streamdet.wire.batches import FEWEST_READINGS, Table
from streamdet.wire.codec import LATEST_TIME

_SECONDS = UNITS | {"n": 1e-9, "u": 1e-6, "m": 60.0, "auto": 0.0}
_NANOSECONDS = {name: round(1e9 * seconds) for name, seconds in _SECONDS.items() if seconds <= 3600}
"""For each `precision` of the API's three versions."""
_LONGEST_LINE = 1 << 16

# Possessive, so that the time to refuse a line grows only with its length.
_KEY = r"(?:[^\\,= ]++|\\.)++"
_VALUE = r'"(?:[^\\"]++|\\.)*+"|[^", ]++'
_MEASUREMENT = re.compile(r"(?:[^\\, ]++|\\.)++")
_TAG = re.compile(rf",({_KEY})=((?:[^\\, ]++|\\.)++)")
_SERIES = re.compile(rf"({_MEASUREMENT.pattern}(?:{_TAG.pattern})*+) ++")
_NUMBER = r"(-?[0-9]{1,20}+)[iu]|([-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)"
# A field, or else all that is left of the line.
_FIELD = re.compile(rf"({_KEY})=(?:{_NUMBER}|({_VALUE}))(?:,(?=\S)|(?= )|\Z)|(.+)")
# For a line's fields in `_pattern`. msgspec would read -0 as 0.
_COLUMNS = {float: r"(?!-0[, ])([-+.0-9eE]{1,40}+)", int: r"(-?[0-9]{1,20}+)[iu]"}
_OTHER_COLUMN = r'("(?:[^\\"\n]++|\\.){0,200}+"|[a-zA-Z]++)'
_MOST_TRIES, _LONGEST_EXAMPLE = 8, 4096
_BOOLEANS = dict.fromkeys(("t", "true"), True) | dict.fromkeys(("f", "false"), False)
_unescaped = functools.partial(re.compile(r"\\([,= ])").sub, r"\1")


def check_precision(precision: str) -> None:
    if precision not in _NANOSECONDS:
        raise InputError(f"precision must be ns, us, ms or s, not {precision[:20]!r}")


def parse_line(line: str, precision: str = "ns") -> tuple[str, dict[str, float | str], float | None]:
    r"""Its series, for `parse_series`, its fields and its time.

    >>> parse_line(r'pump,hall=A\ 1 flow=8.5,starts=3i,note="a, b" 1706792400', "s")
    ('pump,hall=A\\ 1', {'flow': 8.5, 'starts': 3, 'note': 'a, b'}, 1706792400.0)
    """
    if len(line) > _LONGEST_LINE:
        raise InputError(f"it is longer than {_LONGEST_LINE:,} characters")
    if not (series := _SERIES.match(line)):
        raise InputError("it must begin with a measurement, any tags as ,key=value and then a space")
    values: dict[str, float | str] = {}
    rest = ""
    for key, whole, digits, text, rest in _FIELD.findall(line, series.end()):
        if not rest:
            value = float(digits) if digits else int(whole) if whole else _other_value(key, text)
            values[_unescaped(key) if "\\" in key else key] = value
    if not values or rest[:1].strip():
        raise InputError(f"expected a field, as key=value, at {rest[:40]!r}")
    return series[1], values, _time(rest.strip(), precision)


def tables_of(lines: list[str], precision: str) -> Iterator[Table]:
    """The columns of those lines that have the same fields as many others. The rest are left out."""
    places: Sequence[int] = range(len(lines))
    for _ in range(_MOST_TRIES):
        if len(lines) < FEWEST_READINGS:
            return
        try:
            _, fields, time = parse_line(lines[0].strip()[:_LONGEST_EXAMPLE], precision)
        except InputError:
            places, lines = places[1:], lines[1:]
            continue
        types: dict[str, Any] = {key: type(value) for key, value in fields.items()}
        found = _pattern(tuple(types.items()), time is not None).findall("\n".join(lines))
        columns: list[Any] = [places, *zip(*found, strict=True)]
        if "" in (matched := columns[1]):
            columns = [[*compress(each, matched)] for each in columns]
            is_left = [False, *map(operator.not_, matched[1:])]
            places, lines = [*compress(places, is_left)], [*compress(lines, is_left)]
        else:
            lines = []
        own, series, *texts = columns
        if len(own) >= FEWEST_READINGS:
            with contextlib.suppress(ValueError):
                times = None if time is None else _times(texts.pop(), precision)
                yield Table(
                    own, dict(zip(types, map(_column, types.values(), texts), strict=True)), [series], times
                )


@functools.lru_cache(maxsize=64)
def _pattern(fields: tuple[tuple[str, type], ...], is_timed: bool) -> re.Pattern[str]:
    """It matches every line, but captures only those with these keys and types: series, values and time."""
    keys = (re.escape(re.sub("[,= ]", r"\\\g<0>", key)) for key, _ in fields)
    values = (_COLUMNS.get(kind, _OTHER_COLUMN) for _, kind in fields)
    listed = ",".join(map("=".join, zip(keys, values, strict=True)))
    time = " ([0-9]{1,19}+)" if is_timed else ""
    return re.compile(rf"^(?:((?:[^\\ \n]++|\\.)++) {listed}{time}\r?$|.*)", re.MULTILINE)


def _column(kind: type, texts: Sequence[str]) -> list[Any]:
    if kind is float:
        return msgspec.convert(texts, list[float], strict=False)
    return [*map(int if kind is int else functools.cache(functools.partial(_other_value, "")), texts)]


def _times(texts: Sequence[str], precision: str) -> Floats:
    """Raises `ValueError` unless `_time` takes each."""
    counts, nanoseconds = msgspec.convert(texts, list[int], strict=False), _NANOSECONDS[precision]
    times = np.array([count * nanoseconds / 10**9 for count in counts]) if nanoseconds else unix_times(counts)
    if times is None or times.max() > LATEST_TIME:
        raise ValueError
    return times


def parse_series(series: str) -> tuple[str, dict[str, str]]:
    r"""
    >>> parse_series(r"pump,hall=A\ 1")
    ('pump', {'hall': 'A 1'})
    """
    measurement = _MEASUREMENT.match(series)
    assert measurement
    tags = _TAG.findall(series, measurement.end())
    return _unescaped(measurement[0]), {_unescaped(key): _unescaped(value) for key, value in tags}


def _other_value(key: str, text: str) -> bool | str:
    if text.startswith('"'):
        return text[1:-1]
    if text.lower() not in _BOOLEANS:
        raise InputError(
            f"the field {key[:40]!r} is {text[:40]!r}: give a number, a boolean or text in quotes"
        )
    return _BOOLEANS[text.lower()]


def _time(text: str, precision: str) -> float | None:
    if not text:
        return None
    if not text.isdecimal() or len(text) > 19:
        raise InputError(f"{text[:40]!r} is no timestamp: give a whole number of {precision} since 1970")
    if precision == "auto":
        return unix_time(int(text))
    if (time := int(text) * _NANOSECONDS[precision] / 10**9) > LATEST_TIME:
        raise InputError(f"the timestamp {text} is too late to be in {precision}: check `precision`")
    return time
