"""Where a delimited table's samples begin, and the names and units above them."""

import itertools
import math
import re
from collections import Counter

import msgspec
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.column_names import is_time_name, phrase, unit_of
from streamdet.recordings.dialect import later_ones
from streamdet.recordings.types import SEGMENT_COLUMN
from streamdet.recordings.values import MISSING, NUMBER, number
from streamdet.signals.names import split_unit
from streamdet.signals.samples import MAX_RATE

_UNIT = re.compile(
    r"[(\[].*[)\]]|\S+/\S+|[°%].*|[numµμk]?(s|g|v|a|w|m|n|t|pa|hz|bar)|sec(ond)?s?|deg ?[cf]?|[cfk]"
    r"|rad|dps|rpm|volts?|psi|hpa|units?|ts|rn|avg|smp|min|max|tot",
    re.IGNORECASE,
)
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
    titles: int  # those of them that are no part of the header
    settings: tuple[int, ...] = ()  # the columns in which an instrument's settings stand beside its samples


def find_heading(rows: list[list[str]]) -> Heading:
    """Tell titles, names and units from samples, by how each row differs from the usual one."""
    # A long table may begin with a tag whose values are all words.
    sample = later_ones(rows, lambda row: "number" in map(_kind, row) and not row[0].startswith(("#", "//")))
    sample = sample or later_ones(rows, lambda row: len(row) > 2 and "stamp" in map(_kind, row))
    if not sample:
        raise InputError(f"no column holds numbers (a row reads {rows[-1][:4]}): check --separator")
    width = Counter(map(len, sample)).most_common(1)[0][0]
    usual = {}
    for place in range(width):
        kinds = Counter(filter(None, (_kind(row[place]) for row in sample if len(row) == width)))
        if kinds and (kind := kinds.most_common(1)[0][0]) != "word":
            usual[place] = kind
    if not usual:
        raise InputError(f"no column holds numbers throughout (a row reads {sample[0][:4]})")
    needed = max(usual) + 1
    blank = [at for at in range(width) if not any(row[at] for row in sample if len(row) == width)]
    prefixes = _prefixes(sample[-1])
    if all(prefixes) and all(_prefixes(row) == prefixes for row in sample[-3:]):
        # Cells such as x:0.25 name their own columns, so whatever stands above them is a device's greeting.
        first = next(place for place, row in enumerate(rows) if _prefixes(row) == prefixes)
        return Heading(("",) * width, (), width, first, first)

    def agreement(row: list[str]) -> tuple[int, int]:
        """How many cells are of their column's kind, and how many are words in place of that."""
        kinds = [_kind(row[place]) for place in usual if place < len(row)]
        return sum(kind in ("number", "stamp") for kind in kinds), kinds.count("word")

    def names_columns(row: list[str]) -> bool:
        alike, words = agreement(row)
        return SEGMENT_COLUMN in row or (len(row) >= needed and words > alike and 2 * words >= len(usual))

    def is_sample(place: int) -> bool:
        alike, words = agreement(rows[place])
        # Settings above the header can be rows of numbers too.
        reach = _SETTINGS if blank[:1] == [0] and rows[place][0] else 2
        above_header = any(names_columns(row) and len(row) > 1 for row in rows[place + 1 : place + 1 + reach])
        return len(rows[place]) >= needed and alike > 0 and not words and not above_header

    start = next(filter(is_sample, range(len(rows))), None)
    if start is None:
        raise InputError("the rows have no common layout: check --separator")
    headers = [place for place in range(start) if names_columns(rows[place])]
    if not headers:
        has_settings = blank[:1] == [0] and _kind(rows[start][0]) == "word"
        return replace(_without_words(rows, start, width, needed), settings=tuple(blank) * has_settings)
    last = headers[-1]
    units: list[str] = []
    while len(headers) > 1 and headers[-2] == headers[-1] - 1 and _are_units(rows[headers[-1]]):
        units = rows[headers.pop()]
    is_below_numbered = last and len(rows[last - 1]) == width and _kind(rows[last - 1][0]) == "word"
    if (
        len(headers) == 1
        and is_below_numbered
        and all(map(_UNIT.fullmatch, rows[last]))
        and len(set(rows[last])) < width
    ):
        headers, units = [last - 1], rows[last]  # An oscilloscope may only number its channels.
    for place in headers[-3:-1] if not _names_a_clock(rows[headers[-1]], usual) else ():
        if last - place <= 2 and _names_a_clock(rows[place], usual):
            headers, units = [place], rows[place + 1]
    names = _uncommented(rows[headers[-1]], width)
    if len(set(filter(None, names))) < len([*filter(None, names)]) and headers[-1] > 0:
        names = _grouped(rows[headers[-1] - 1], names)
    # Samples with faults in them may lie between the header and the first clean one.
    dashes_for_units = last + 1 < start and set(rows[last + 1]) - {""} == {"-"}
    earliest = last + 2 if dashes_for_units else last + 1
    while start > earliest and len(rows[start - 1]) >= needed:
        start -= 1
    names += [""] * (width - len(names))
    return Heading(tuple(names), tuple(units), width, start, start - (last - headers[-1] + 1))


def _names_a_clock(row: list[str], usual: dict[int, str]) -> bool:
    """Whether it names each usual column once, and one of them as a clock."""
    names = {row[place] for place in usual if place < len(row)} - {""}
    return len(names) == len(usual) and any(map(is_time_name, names))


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
                    return float(f"{rate:.9g}")
    return None


def _without_words(rows: list[list[str]], start: int, width: int, needed: int) -> Heading:
    """The heading of a file in which no row is mostly words."""
    first, above = rows[start], rows[start - 1] if start else []
    counting = [str(place) for place in range(width)]
    later = "".join(cell for row in rows[start + 1 : start + 4] for cell in row)
    if first in (counting, ["", *counting[:-1]]) and re.search("[.,]", later):
        # A data frame's default header: names that only number the columns.
        return Heading(("",) * width, (), width, start + 1, start)
    if len(above) == width and _kind(above[0]) == "word" and all(map(_could_be_name, above)):
        return Heading(tuple(above), (), width, start, start - 1)
    wordless = "word" not in map(_kind, first)
    if (
        wordless
        and 1 < len(above) < needed
        and all(_kind(c) == "word" for c in above)
        and above[0][0] not in "#/"
    ):
        raise InputError(
            f"the header names {len(above)} columns but the rows have {needed}: name every column, "
            "and if commas mark decimals, export with another separator"
        )
    while start and len(rows[start - 1]) == width and _kind(rows[start - 1][0]) != "word":
        start -= 1
    return Heading(("",) * width, (), width, start, start)


def _prefixes(row: list[str]) -> list[str | None]:
    return [match["name"] if (match := NUMBER.fullmatch(cell)) else None for cell in row]


def _kind(cell: str) -> str | None:
    if cell.lower() in MISSING:
        return None
    if NUMBER.fullmatch(cell):
        return "number"
    return (
        "stamp"
        if re.search(r"\d:\d\d|^\d{8}[T_-]\d{6}|^\d+[-/.]\w+[-/.]\d", cell) and len(cell) < 40
        else "word"
    )


def _could_be_name(cell: str) -> bool:
    return cell.isdecimal() or _kind(cell) != "number"


def _are_units(row: list[str]) -> bool:
    cells = [*filter(None, row)]
    return sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= 0.6 * len(cells)


def _uncommented(names: list[str], width: int) -> list[str]:
    if names[0].startswith(("#", "%", ";")) and len(names) == width + 1 and names[-1]:
        return names[1:]
    return [re.sub(r"^(#|//|%|;)\s*(?=\S)", "", names[0]), *names[1:]]


def _grouped(groups: list[str], names: list[str]) -> list[str]:
    """`x, y, x, y` under `Accel, , Gyro, ` become `Accel x` and so on."""
    if len(groups) < 2:
        return names
    joined, group = [], ""
    for place, name in enumerate(names):
        group = (groups[place] if place < len(groups) else "") or group
        joined.append(f"{group} {name}".strip())
    return joined
