"""Where a delimited table's samples begin, and the names and units above them."""

import itertools
import math
import re
import statistics

import msgspec
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.column_names import is_time_name, phrase, unit_of
from streamdet.recordings.dialect import later_ones
from streamdet.recordings.types import SEGMENT_COLUMN
from streamdet.recordings.values import MISSING, NUMBER, number
from streamdet.signals.names import split_unit
from streamdet.signals.samples import MAX_RATE
from streamdet.signals.units import significant

_UNIT = re.compile(
    r"[(\[].*[)\]]|\S+/\S+|[°%].*|[numµμk]?(s|g|v|a|w|m|n|t|pa|hz|bar)|sec(ond)?s?|deg ?[cf]?|[cfk]"
    r"|rad|dps|rpm|volts?|psi|hpa|units?|ts|rn|avg|smp|min|max|tot",
    re.IGNORECASE,
)
_STAMP = re.compile(r"\d:\d\d|^\d{8}[T_-]\d{6}|^\d+[-/.]\w+[-/.]\d")
_HERTZ = {"": 1.0, "Hz": 1.0, "kHz": 1e3}
_SETTINGS = 40  # rows
_RATE_SETTING = re.compile(
    r"(?P<rate>sampl(e|ing) ?(rate|frequency))|delta x|(x )?increment|sampl(e|ing) ?(interval|period)"
)


class Heading(msgspec.Struct, frozen=True):
    names: tuple[str, ...]
    units: tuple[str, ...]
    width: int  # cells in a usual row
    preamble: int  # rows before the first sample
    header: range  # those of them that hold names and units
    settings: tuple[int, ...] = ()  # the columns in which an instrument's settings stand beside its samples


class _UsualRow:
    """What the rows of samples are like, as the later ones of `rows` show."""

    def __init__(self, rows: list[list[str]]) -> None:
        examples = later_ones(
            rows, lambda row: "number" in map(_kind, row) and not row[0].startswith(("#", "//"))
        )
        # A long table may begin with a tag whose values are all words.
        self.examples = examples or later_ones(rows, lambda row: len(row) > 2 and "stamp" in map(_kind, row))
        if not self.examples:
            raise InputError(f"no column holds numbers (a row reads {rows[-1][:4]}): check --separator")
        self.width = statistics.mode(map(len, self.examples))
        columns = list(zip(*(row for row in self.examples if len(row) == self.width), strict=True))
        kinds = [statistics.mode([*filter(None, map(_kind, cells))] or ["word"]) for cells in columns]
        self.numeric = [place for place, kind in enumerate(kinds) if kind != "word"]  # numbers or stamps
        if not self.numeric:
            raise InputError(f"no column holds numbers throughout (a row reads {self.examples[0][:4]})")
        self.needed = self.numeric[-1] + 1  # cells
        self.blank = tuple(place for place, cells in enumerate(columns) if not any(cells))

    def count(self, row: list[str]) -> tuple[int, int]:
        """How many of a row's cells in the numeric columns are numbers or stamps, and how many are words."""
        kinds = [_kind(row[place]) for place in self.numeric if place < len(row)]
        return kinds.count("number") + kinds.count("stamp"), kinds.count("word")

    def is_header(self, row: list[str]) -> bool:
        numbers, words = self.count(row)
        is_worded = len(row) >= self.needed and words > numbers and 2 * words >= len(self.numeric)
        return is_worded or SEGMENT_COLUMN in row

    def names_a_clock(self, row: list[str]) -> bool:
        """Whether it names each numeric column once, and one of them as a clock."""
        names = {row[place] for place in self.numeric if place < len(row)} - {""}
        return len(names) == len(self.numeric) and any(map(is_time_name, names))


def find_heading(rows: list[list[str]]) -> Heading:
    """Tell titles, names and units from samples, by how each row differs from the usual one."""
    usual = _UsualRow(rows)
    prefixes = _prefixes(usual.examples[-1])
    if all(prefixes) and all(_prefixes(row) == prefixes for row in usual.examples[-3:]):
        # Cells such as x:0.25 name their own columns, so whatever stands above them is a device's greeting.
        start = next(place for place, row in enumerate(rows) if _prefixes(row) == prefixes)
        return Heading(("",) * usual.width, (), usual.width, start, range(start, start))
    start = _first_clean_sample(rows, usual)
    if not (headers := [place for place in range(start) if usual.is_header(rows[place])]):
        has_settings = 0 in usual.blank and _kind(rows[start][0]) == "word"
        return replace(_without_words(rows, start, usual), settings=usual.blank if has_settings else ())
    top, last = _row_of_names(rows, headers, usual), headers[-1]
    names, units = _uncommented(rows[top], usual.width), rows[top + 1] if top < last else []
    grouped = _grouped(rows[top - 1] if top else [], names)
    if _twins(grouped) < _twins(names):
        names, top = grouped, top - 1
    has_dashes_for_units = set(rows[last + 1]) - {""} == {"-"}
    # Samples with faults in them may lie between the header and the first clean one.
    while start > last + 1 + has_dashes_for_units and len(rows[start - 1]) >= usual.needed:
        start -= 1
    names += [""] * (usual.width - len(names))
    return Heading(tuple(names), tuple(units), usual.width, start, range(top, last + 1))


def _first_clean_sample(rows: list[list[str]], usual: _UsualRow) -> int:
    for place, row in enumerate(rows):
        numbers, words = usual.count(row)
        if len(row) >= usual.needed and numbers and not words:
            # Settings above the header can be numbers too. Their names may have a column to themselves.
            reach = _SETTINGS if 0 in usual.blank and row[0] else 2
            if not any(len(later) > 1 and usual.is_header(later) for later in rows[place + 1 :][:reach]):
                return place
    raise InputError("the rows have no common layout: check --separator")


def _row_of_names(rows: list[list[str]], headers: list[int], usual: _UsualRow) -> int:
    """Of the rows of words, the last that does not hold units or a logger's methods, such as `Avg`."""
    place = last = headers[-1]
    while place - 1 in headers and _are_units(rows[place]):
        place -= 1
    is_only_units = all(map(_UNIT.fullmatch, rows[last])) and len(set(rows[last])) < usual.width
    above = rows[last - 1] if last else []
    if is_only_units and headers == [last] and len(above) == usual.width and _kind(above[0]) == "word":
        return last - 1  # An oscilloscope may only number its channels.
    nearby = (each for each in reversed(headers) if each == place or last - 2 <= each < place)
    return next((each for each in nearby if usual.names_a_clock(rows[each])), place)


def stated_rate(rows: list[list[str]]) -> float | None:
    """An instrument's setting, whose value stands to the right of its name or below it."""
    for row, below in itertools.pairwise(rows[:_SETTINGS]):
        for at, name in enumerate(row[:_SETTINGS]):
            setting = _RATE_SETTING.fullmatch(phrase(name))
            for text in [*row[at + 1 : at + 2], *below[at : at + 1]] if setting else ():
                size, unit = number(text) or math.nan, split_unit(name)[1] + text.lstrip("0123456789.,+-eE ")
                if setting and setting["rate"]:
                    rate = size * _HERTZ.get(unit, math.nan)
                else:
                    rate = 1 / size / (unit_of(unit or "s") or math.nan)
                if 1 / MAX_RATE <= rate <= MAX_RATE:
                    return significant(rate, 9)
    return None


def _without_words(rows: list[list[str]], start: int, usual: _UsualRow) -> Heading:
    """The heading of a file in which no row is mostly words."""
    width, needed = usual.width, usual.needed
    first, above = rows[start], rows[start - 1] if start else []
    counting = [str(place) for place in range(width)]
    later = "".join(cell for row in rows[start + 1 : start + 4] for cell in row)
    if first in (counting, ["", *counting[:-1]]) and re.search("[.,]", later):
        # A data frame's default header: names that only number the columns.
        return Heading(("",) * width, (), width, start + 1, range(start, start + 1))
    if len(above) == width and _kind(above[0]) == "word" and all(map(_could_be_name, above)):
        return Heading(tuple(above), (), width, start, range(start - 1, start))
    is_short_header = 1 < len(above) < needed and set(map(_kind, above)) == {"word"}
    if is_short_header and above[0][0] not in "#/" and "word" not in map(_kind, first):
        raise InputError(
            f"the header names {len(above)} columns but the rows have {needed}: name every column, "
            "and if commas mark decimals, export with another separator"
        )
    while start and len(rows[start - 1]) == width and _kind(rows[start - 1][0]) != "word":
        start -= 1
    return Heading(("",) * width, (), width, start, range(start, start))


def _prefixes(row: list[str]) -> list[str | None]:
    return [match["name"] if (match := NUMBER.fullmatch(cell)) else None for cell in row]


def _kind(cell: str) -> str | None:
    if cell.lower() in MISSING:
        return None
    if NUMBER.fullmatch(cell):
        return "number"
    return "stamp" if len(cell) < 40 and _STAMP.search(cell) else "word"


def _could_be_name(cell: str) -> bool:
    return cell.isdecimal() or _kind(cell) != "number"


def _are_units(row: list[str]) -> bool:
    cells = [*filter(None, row)]
    return sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= 0.6 * len(cells)


def _uncommented(names: list[str], width: int) -> list[str]:
    if names[0].startswith(("#", "%", ";")) and len(names) == width + 1 and names[-1]:
        return names[1:]
    return [re.sub(r"^(#|//|%|;)\s*(?=\S)", "", names[0]), *names[1:]]


def _twins(names: list[str]) -> int:
    return len([*filter(None, names)]) - len(set(names) - {""})


def _grouped(groups: list[str], names: list[str]) -> list[str]:
    """`x, y, x, y` under `Accel, , Gyro, ` become `Accel x` and so on."""
    joined, group = [], ""
    for place, name in enumerate(names):
        group = (groups[place] if place < len(groups) else "") or group
        joined.append(f"{group} {name}".strip())
    return joined
