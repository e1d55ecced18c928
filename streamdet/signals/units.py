"""Durations as users write them (`250ms`, `2s`, `10min`, `1h`, `1d`), and times as they read them."""

import contextlib
import re
import time as clock
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from streamdet.errors import InputError

FIRST_DATE, LAST_DATE = 6e8, 2.5e11
_SECONDS = {
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("w", "week", "weeks"), 604800.0),
}


def seconds(duration: str) -> float:
    """The length of `duration` in seconds.

    >>> seconds("1.5min"), seconds("day")
    (90.0, 86400.0)
    """
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)?\s*([a-z]+)", duration.strip().lower())
    if not match or match[2] not in _SECONDS:
        raise InputError(f"{duration!r} is not a duration: write it like 250ms, 2s, 10min, 1h or 1d")
    return float(match[1] or 1) * _SECONDS[match[2]]


def sample_count(name: str, length: float | str, rate: float | None) -> int:
    """The option `name` in samples, given as a count or as a duration.

    >>> sample_count("window", "2s", rate=50), sample_count("window", "128", rate=None)
    (100, 128)
    """
    if isinstance(length, str) and not re.fullmatch(r"\s*-?[\d.]*\d\s*", length):
        duration = seconds(length)
        if rate is None:
            raise InputError(f"{name} {length!r} is a duration, but the sample rate is unknown: give rate")
        length = round(duration * rate)
    try:
        count = float(length)
    except (TypeError, ValueError):
        count = 0.0
    if not count.is_integer() or count < 1:
        raise InputError(f"{name} must be a whole number of samples, at least 1, not {length!r}")
    return int(count)


def is_date(time: float) -> bool:
    """Whether `time` is Unix time, from 1989 on. A smaller number counts from the start of a recording."""
    return bool(FIRST_DATE < time < LAST_DATE)


def format_time(time: float, decimals: int = 0, zone: str | None = None) -> str:
    """A date in `zone` or else in UTC, or a time from the start of a recording.

    >>> format_time(1706792400.26, 1), format_time(680), format_time(9005), format_time(10735114)
    ('2024-02-01 13:00:00.3', '680 s', '2:30:05', '124 d 5:58:34')
    """
    if abs(time) < 3600:
        return f"{time:,.{decimals}f} s"
    whole, point, fraction = f"{time:.{decimals}f}".partition(".")
    if is_date(time):
        date = datetime.fromtimestamp(int(whole), ZoneInfo(zone) if zone else UTC)
        return f"{date:%Y-%m-%d %H:%M:%S}{point}{fraction}"
    minutes, second = divmod(abs(int(whole)), 60)
    days, minutes = divmod(minutes, 24 * 60)
    sign_and_days = "-" * (time < 0) + f"{days:,} d " * bool(days)
    return f"{sign_and_days}{minutes // 60}:{minutes % 60:02}:{second:02}{point}{fraction}"


def local_time(name: str, text: str, or_ago: bool = False) -> float:
    """The option `name` as Unix time. A date with no offset is in this machine's zone.

    >>> local_time("--since", "2027-01-31T14:00Z"), local_time("--since", "1801404000.5")
    (1801404000.0, 1801404000.5)
    """
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip()).timestamp()
    if re.fullmatch(r"\s*\d{1,12}(\.\d*)?\s*", text):
        return float(text)
    with contextlib.suppress(InputError):
        if or_ago:
            return clock.time() - (0 if text == "now" else seconds(text))
    ago = ", or how long ago, such as 2d" * or_ago
    raise InputError(f"{name} takes a date such as '2027-01-31 14:00'{ago}, not {text!r}")


def format_local_time(time: float) -> str:
    """Unix time as a date in this machine's zone."""
    return f"{datetime.fromtimestamp(max(0.0, min(time, LAST_DATE))):%Y-%m-%d %H:%M:%S}"


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def format_number(value: float, digits: int) -> str:
    """
    >>> format_number(12843, 3), format_number(0.01234, 2), format_number(3.4e38, 4)
    ('12,800', '0.012', '3.4e+38')
    """
    return f"{significant(value, digits):,.12g}"


def format_seconds(length: float) -> str:
    """
    >>> format_seconds(0.25), format_seconds(600), format_seconds(86400)
    ('0.25 s', '10 min', '24 h')
    """
    unit = next((unit for unit in ("d", "h", "min") if length >= 2 * _SECONDS[unit]), "s")
    return f"{significant(length / _SECONDS[unit], 3):g} {unit}"


def format_samples(count: float, rate: float | None, stretches: int = 1) -> str:
    """A number of samples for a message, with its duration where the rate is known.

    >>> format_samples(3000, 20), format_samples(80, None, stretches=2)
    ('3,000 samples (2.5 min)', '80 samples in 2 stretches')
    """
    text = f"{count:,.0f} sample{'' if count == 1 else 's'}"
    text += "" if rate is None else f" ({format_seconds(count / rate)})"
    return f"{text} in {stretches:,} stretches" if stretches > 1 else text
