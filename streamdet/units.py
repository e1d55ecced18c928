"""Durations as users write them: `250ms`, `2s`, `10min`, `1h`, `1d`."""

import re

from streamdet.errors import InputError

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


def format_samples(count: float, rate: float | None) -> str:
    """A number of samples for a message, with its duration where the rate is known.

    >>> format_samples(3000, 20)
    '3,000 samples (2.5 min)'
    """
    text = f"{count:,.0f} sample{'' if count == 1 else 's'}"
    if rate is None:
        return text
    unit = next((unit for unit in ("d", "h", "min") if count / rate >= 2 * _SECONDS[unit]), "s")
    return f"{text} ({count / rate / _SECONDS[unit]:.3g} {unit})"


spoken = format_samples
