"""Time stamps to seconds: numbers in any unit, and dates and times in their usual spellings."""

import contextlib
import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamdet.common.arrays import Floats
from streamdet.recordings.column_names import UNITS
from streamdet.recordings.numbers import as_bytes, as_mask, filled, from_bytes
from streamdet.recordings.types import Cells, Mask
from streamdet.signals.zones import DAY

# Written for both Python's and Arrow's regular expressions.
_STAMP = (
    r"(?i)^\[?(?:(?P<date>.*?\d)(?:[T_\s,-]+| at ))??(?P<hour>\d{1,5}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d?))?"
    r"(?:(?P<mark>[.,:])(?P<fraction>\d+))?\s*(?P<half>[ap]m)?\s*(?:Z|[a-z]{3,4})?"
    r"(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?\]?$"
)
_COMPACT = (
    r"^((?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d)[T_ -]?([0-2]\d)([0-5]\d)([0-5]\d)(?:\.?(\d{3}(?:\d{3})?))?Z?$"
)
# Spellings that are first turned into one that _STAMP knows.
_RESPELLINGS = {
    _COMPACT: r"\1 \2:\3:\4.\50",
    r"^([A-Za-z]{3} .*\d) (\d+:\d\d:[\d.]+)(?: [A-Z]+)? (\d{4})$": r"\1 \3 \2",
}
# The part of a stamp after its hour, where the first colon is that of a time of day.
_PAST_THE_HOUR = re.compile(
    rb"(?:[^:]*[^:\d])?\d\d?:(\d\d(?::\d\d(?:[.,]\d{1,9}|:\d{3,9})?)?)(?![\d.,:])[^:]*(?:[-+]\d\d:\d\d)?"
)
_DIGIT_SECONDS = np.array([600, 60, 0, 10, 1, 0, *10.0 ** -np.arange(1, 10)])  # in MM:SS.fffffffff
_ZONED = re.compile(
    r"(?i)\d\d\s*(Z|UTC|GMT)\b|(:\d\d|T\d{6})[\d.,]*\s*([ap]m\s*)?[a-z]{0,4}[-+]\d[\d:]*\]?\s*$"
)
_WHOLE_DAYS = r"^(?P<days>\d{1,6}) days?,? "  # before the rest of a duration
_FORMAT_WITH_HOUR = re.compile(r"[^:]*%[HI]:%M(:%S([.,:]%f)?)?+($|[^.,:%\d]|%[pzZ])")
_DATE_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d", "%a %d %b %Y", "%a %b %d %Y"),
)


def guess_unit(values: Floats) -> float | None:
    """The seconds in one unit of a bare clock, where the size and steps of its sorted `values` tell."""
    steps = np.diff(values)
    if not (steps > 0).any():
        return None
    step, size = float(np.median(steps[steps > 0])), float(values[len(values) // 2])
    for per_second in (1.0, 1e3, 1e6, 1e9):
        pace = step / per_second
        if 9e8 < size / per_second < 4e9 and (pace < 1000 or pace % 60 == 0):
            return 1 / per_second  # Unix time
    if (values == np.round(values)).all():
        return 1e-9 if step >= 2e6 else None  # A phone's uptime; smaller steps could be s, ms or µs.
    in_seconds = step * DAY
    is_in_spreadsheet = 36500 < size < 55000 and abs(in_seconds / max(round(in_seconds), 1) - 1) < 0.005
    if (is_in_spreadsheet or 720_000 < size < 750_000) and step < 0.05:  # or in MATLAB
        return DAY if round(step, 4) != round(step, 9) else 1.0  # a serial date
    return 1.0 if step < 2 else None


def looks_like_stamps(texts: list[str]) -> bool:
    sample = [text[:60] for text in texts[:20]]
    patterns = "|".join([_STAMP, *_RESPELLINGS, _WHOLE_DAYS])
    others = [text for text in sample if not re.match(patterns, text)]
    are_dates = np.isfinite([*_midnights(others, _DATE_FORMATS).values()]).any(axis=0)
    return bool(len(sample) - len(others) + are_dates.sum() > len(sample) / 2)


def fits_format(texts: list[str], time_format: str) -> bool:
    return all(math.isfinite(_strptime(text, time_format)) for text in texts[:5])


def are_compact_stamps(texts: list[str]) -> bool:
    """Whether digits such as 20240201130000 are all dates, and so no numbers."""
    return all(re.match(_COMPACT, text) for text in texts)


def _midnights(dates: list[str], spellings: Iterable[str]) -> dict[str, Floats]:
    """The Unix time at which each date begins, under each of the formats. NaN where it does not fit."""
    plain = [" ".join(re.findall(r"[^\W_年月日]+", date)) for date in dates]
    # strptime takes long to change its format, so that is the outer loop.
    return {spelling: np.array([_strptime(date, spelling) for date in plain]) for spelling in spellings}


def dated_readings(texts: list[str]) -> list[dict[str, float]]:
    """The Unix time that each text means, under each format that its date fits.

    >>> [each.get("%d %m %Y") for each in dated_readings(["13/02/1970 0:01", "13:00"])]
    [3715260.0, None]
    """
    parts = _split(_respelt(pa.array(texts, pa.string())))
    readings = _with_dates(_time_of_day(parts)[0], parts["date"].fill_null("").dictionary_encode())
    return [
        {spelling: float(times[row]) for spelling, times in readings.items() if math.isfinite(times[row])}
        for row in range(len(texts))
    ]


def _with_dates(seconds: Floats, dates: Cells, spellings: Iterable[str] = _DATE_FORMATS) -> dict[str, Floats]:
    """Times of day and their dictionary-encoded dates as Unix times, under each format that fits any."""
    midnights, codes = _midnights(dates.dictionary.to_pylist(), spellings), dates.indices.to_numpy()
    return {spelling: seconds + at[codes] for spelling, at in midnights.items() if np.isfinite(at).any()}


def _strptime(text: str, spelling: str) -> float:
    try:
        moment = datetime.strptime(text, spelling)
    except (ValueError, re.error):
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def have_offsets(cells: Cells) -> bool:
    """Whether these dates say which zone they are in."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        return bool(getattr(cells.type, "tz", None))
    return has_offset("".join(filled(cells[:20].cast(pa.string()), 20)[:1]))


def has_offset(stamp: str) -> bool:
    return bool(_ZONED.search(stamp[:100]))


class StampParser:
    """Reads one column of dates and times of day, batch after batch.

    Whether 01/02/2024 is in January is never guessed. Unless the first batch proves the order, by a day
    after the 12th or by running through a midnight, times count from the first day's midnight.
    """

    def __init__(self, time_format: str | None = None) -> None:
        self.order_unknown = False
        self._format = time_format
        self._origins: dict[str, float] = {}  # for each date format still possible, where its times start
        self._last_time_of_day = np.nan
        self._days_passed = 0.0

    def read(self, cells: Cells) -> Floats:
        """Seconds, NaN where a cell is no time. A time without a zone is taken as UTC."""
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            return _as_floats(cells) / round(1 / UNITS[cells.type.unit])
        cells = cells.cast(pa.string())
        if self._format is not None:
            return self._read_in_format(pc.utf8_trim_whitespace(cells).fill_null(""), self._format)
        for zone in (None, "UTC"):
            with contextlib.suppress(pa.ArrowInvalid):
                cells[:1].cast(pa.timestamp("ns", zone))  # A failing cast is slow, so try one cell first.
                return _as_floats(cells.cast(pa.timestamp("ns", zone))) / 1e9
        cells, days = pc.utf8_trim_whitespace(cells).fill_null(""), np.zeros(len(cells))
        if b" day" in as_bytes(cells)[1]:
            days = np.nan_to_num(_as_floats(pc.extract_regex(cells, _WHOLE_DAYS).flatten()[0]))
            cells = pc.replace_substring_regex(cells, _WHOLE_DAYS, "")
        hours, past = _on_the_hour(_respelt(cells))
        distinct = hours.dictionary_encode()
        parts = _split(distinct.dictionary)
        seconds, period = _time_of_day(parts)
        seconds = seconds[distinct.indices.to_numpy()] + past + DAY * days
        dates = parts["date"].fill_null("").dictionary_encode().take(distinct.indices)
        if not any(dates.dictionary.to_pylist()):
            return self._past_midnight(seconds, period)
        return self._choose(_with_dates(seconds, dates, self._origins or _DATE_FORMATS), len(cells))

    def _read_in_format(self, cells: Cells, spelling: str) -> Floats:
        hours, past = _on_the_hour(cells) if _FORMAT_WITH_HOUR.match(spelling) else (cells, 0.0)
        distinct = hours.dictionary_encode()
        seconds = np.array([_strptime(text, spelling) for text in distinct.dictionary.to_pylist()])
        seconds = seconds[distinct.indices.to_numpy()]
        if re.search("%[YyGcx]", spelling):
            return np.asarray(seconds + past)
        # strptime puts a time without a year in 1900.
        return self._past_midnight(seconds - datetime(1900, 1, 1, tzinfo=UTC).timestamp() + past, DAY)

    def _choose(self, readings: dict[str, Floats], count: int) -> Floats:
        """The times under the likeliest of the date formats. The others are ruled out from now on."""
        if not (readings := _likeliest(readings)):
            return np.full(count, np.nan)
        if not self._origins:
            firsts = {spelling: times[np.isfinite(times)][0] for spelling, times in readings.items()}
            self.order_unknown = len(set(firsts.values())) > 1
            self._origins = {
                s: first // DAY * DAY if self.order_unknown else 0.0 for s, first in firsts.items()
            }
        self._origins = {spelling: self._origins[spelling] for spelling in sorted(readings)}
        elapsed = (readings[spelling] - origin for spelling, origin in self._origins.items())
        return min(elapsed, key=lambda times: float(np.nanmax(np.abs(times))))

    def _past_midnight(self, seconds: Floats, period: float) -> Floats:
        """Carry on a time of day, which starts again every `period`."""
        known = np.isfinite(seconds)
        if known.any():
            wraps = np.diff(seconds[known], prepend=self._last_time_of_day) < -period / 2
            passed = self._days_passed + np.cumsum(wraps)
            self._last_time_of_day, self._days_passed = seconds[known][-1], passed[-1]
            seconds[known] += period * passed
        return seconds


def _likeliest(readings: dict[str, Floats]) -> dict[str, Floats]:
    """The date formats that read the most cells, and of those the ones with the fewest jumps of a day."""

    def faults(times: Floats) -> tuple[int, int]:
        return int(np.isnan(times).sum()), int((np.abs(np.diff(times)) >= DAY).sum())

    found = {spelling: faults(times) for spelling, times in readings.items() if np.isfinite(times).any()}
    return {spelling: readings[spelling] for spelling in found if found[spelling] == min(found.values())}


def _first_filled(cells: Cells) -> str:
    return next(filter(None, map(str, cells)), "")


def _respelt(cells: Cells) -> Cells:
    example = _first_filled(cells)
    for pattern, replacement in _RESPELLINGS.items():
        if re.match(pattern, example):
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _on_the_hour(cells: Cells) -> tuple[Cells, Floats]:
    """The stamps set back to their full hour, and the seconds that each lost. Few then differ, to be parsed.

    A stamp that is not laid out like the first stays as it is.

    >>> hours, past = _on_the_hour(pa.array(["1/2/24 9:05:01.5 PM", "1/2/24 10:00 PM"]))
    >>> hours.to_pylist(), past.tolist()
    (['1/2/24 9:00:00.0 PM', '1/2/24 10:00 PM'], [301.5, 0.0])
    """
    example, past = _first_filled(cells).encode(), np.zeros(len(cells))
    if len(example) > 100 or not (found := _PAST_THE_HOUR.fullmatch(example)):
        return cells, past
    zeros, after = re.sub(r"\d", "0", found[1].decode()), len(example) - found.end(1)
    shape = re.escape(zeros).replace("0", r"\d").replace(r"\d\d", r"[0-5]\d", 2)
    tail = rf"[^\d.,:].{{{after - 1}}}" if after else ""
    alike = as_mask(
        pc.match_substring_regex(cells.cast(pa.binary()), rf"^([^:]*[^:\d])?\d\d?:{shape}{tail}$")
    )
    edges, characters = as_bytes(cells)
    edited = bytearray(characters)
    # Every run of as many characters as `zeros`, by where it starts, as one item.
    runs = np.ndarray(len(edited) - len(zeros) + 1, f"S{len(zeros)}", edited, strides=1)
    starts = edges[1:][alike] - after - len(zeros)  # from the end, as days and hours are not always padded
    digits = runs[starts].view(np.uint8).reshape(-1, len(zeros)) - ord("0")
    past[alike] = digits @ _DIGIT_SECONDS[: len(zeros)]
    runs[starts] = zeros
    return from_bytes(cells, edges, edited), past


def _split(cells: Cells) -> dict[str, Cells]:
    """The groups of _STAMP in each cell."""
    dates_only = pc.invert(pc.match_substring(cells, ":"))
    cells = pc.if_else(dates_only, pc.binary_join_element_wise(cells, "0:00", " "), cells)
    found = pc.extract_regex(cells, _STAMP)
    return {field.name: part for field, part in zip(found.type, found.flatten(), strict=True)}


def _time_of_day(parts: dict[str, Cells]) -> tuple[Floats, float]:
    """Seconds since midnight in UTC, and how often they start again.

    Arrow's strptime has no fractions of a second, and Python's is too slow to call for every sample.
    """

    def number(name: str) -> Floats:
        return _as_floats(pc.utf8_lpad(pc.utf8_slice_codeunits(parts[name], 0, 15), 1, "0"))

    def equals(name: str, text: str) -> Mask:
        return as_mask(pc.equal(pc.ascii_lower(parts[name]), text))

    hour = number("hour")
    hour = np.select([equals("half", "am"), equals("half", "pm")], [hour % 12, hour % 12 + 12], hour)
    digits = np.minimum(_as_floats(pc.utf8_length(parts["fraction"])), 15)
    # After a colon comes a count of milliseconds, which loggers do not always pad.
    digits = np.where(equals("mark", ":"), np.maximum(digits, 3), digits)
    seconds = hour * 3600 + number("minute") * 60 + number("second")
    minutes_first = equals("second", "") & (digits > 0)  # 14:33.5, as spreadsheets show times
    seconds = np.where(minutes_first, seconds / 60, seconds) + number("fraction") / 10**digits
    zone = number("zone_hour") * 3600 + number("zone_minute") * 60
    return seconds - np.where(equals("sign", "-"), -zone, zone), 3600.0 if minutes_first.any() else DAY


def _as_floats(cells: Cells) -> Floats:
    return np.asarray(cells.cast(pa.int64()).to_numpy(zero_copy_only=False), dtype=np.float64)
