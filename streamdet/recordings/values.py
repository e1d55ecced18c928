"""What one value of a record means, in a file or on the wire. `numbers.py` reads whole columns."""

import contextlib
import functools
import math
import re
from array import array
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.signals.units import FIRST_DATE, LAST_DATE

MISSING = frozenset({"", "-", "--", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "nat"})
SWITCHES = {"off": 0, "false": 0, "closed": 0, "on": 1, "true": 1, "open": 1}

# A serial plotter writes `x:0.25`, a meter `0.25 V`.
_NAME = r"[A-Za-z_][\w ]*[:=]\s*"
_UNIT = r"\s*[A-DF-Za-df-z%°µμ][A-Za-z°/²^]*2?"
_DIGITS = r"[-+−]?(?:(?:\d+(?:[.,'\xa0\u202f]\d+| \d{3}\b)*[.,]?|[.,]\d+)(?:[eE][-+−]?\d+)?|[Ii]nf(?:inity)?)"
NUMBER = re.compile(rf"(?P<name>{_NAME})?(?P<digits>{_DIGITS})(?P<unit>{_UNIT})?")
THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
is_plain_number = re.compile(r"-?(\d+\.|[1-9])\d*|0").fullmatch
_DECIMAL = re.compile(r"[1-9](\d*[ACF]?|e\d\d)")  # with a unit, or an exponent
BYTES = re.compile(r"([0-9A-F]{2}){2,}|([0-9a-f]{2}){2,}")
_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark that the cells prove. `1,234` proves nothing.

    >>> decimal_mark(["1,234", "0,500"]), decimal_mark(["1,234.5"]), decimal_mark(["1,234", "7"])
    (',', '.', None)
    """
    for text in texts:
        digits = match["digits"] if (match := NUMBER.fullmatch(text)) else ""
        marks = [character for character in digits if character in ".,"]
        if marks and marks.count(marks[-1]) == 1 and not THOUSANDS.fullmatch(digits):
            return marks[-1]
    return None


def is_hexadecimal(text: object) -> bool:
    """Whether it is whole bytes in hexadecimal, and not how a decimal number is written.

    >>> [is_hexadecimal(text) for text in ("03E9", "0123", "1234", "1E5")]
    [True, True, False, False]
    """
    return isinstance(text, str) and bool(BYTES.fullmatch(text)) and not _DECIMAL.fullmatch(text)


def number(value: object) -> float | None:
    """`value` as a number: NaN for a null, and None for what is neither.

    >>> [number(value) for value in (" 2,5 bar", "ON", None, "pump", "03E9")]
    [2.5, 1.0, nan, None, None]
    """
    try:
        if isinstance(value, str):
            return float(value) if is_plain_number(value) else _spelt_number(value.strip()[:100])
        return float(value) if isinstance(value, (float, int)) else math.nan if value is None else None
    except (ValueError, OverflowError):
        return None


@functools.lru_cache(maxsize=1024)
def _spelt_number(text: str) -> float | None:
    if not (match := NUMBER.fullmatch(text)) or is_hexadecimal(text):
        return float(SWITCHES[text.lower()]) if text.lower() in SWITCHES else None
    digits = match["digits"].replace("−", "-")
    return float(digits.replace(",", ".") if decimal_mark([digits]) == "," else digits)


def unix_time(value: object) -> float | None:
    """An ISO 8601 date and time, or Unix time in any unit from seconds to nanoseconds, whose dates differ.

    >>> unix_time("2024-02-01T13:00:00Z"), unix_time(1706792400500), unix_time(5000)
    (1706792400.0, 1706792400.5, None)
    """
    if isinstance(value, str) and ":" in value:
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            return None
    if isinstance(value, datetime):
        count = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    else:
        count = number(value) or 0.0
    for unit in _TICKS_PER_SECOND:
        if FIRST_DATE < count / unit < LAST_DATE:
            return count / unit
    return None


def unix_times(values: Sequence[Any]) -> Floats | None:
    """The `unix_time` of each value, if all have one."""
    with contextlib.suppress(TypeError, OverflowError):
        counts = np.frombuffer(array("d", values))
        for unit in _TICKS_PER_SECOND:
            if counts.min() / unit > FIRST_DATE and counts.max() / unit < LAST_DATE:
                return counts / unit
    times = [*map(unix_time, values)]
    return None if None in times else np.array(times)
