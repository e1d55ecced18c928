"""Reading a list of failures or maintenance: a table with a span or a moment in each row."""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from streamdet.errors import InputError
from streamdet.recordings.column_names import is_time_name, words
from streamdet.recordings.dialect import Dialect
from streamdet.recordings.formats import workbook
from streamdet.recordings.stamps import dated_readings, has_offset
from streamdet.recordings.text import line_blocks
from streamdet.recordings.types import OpenRequest, ReadOptions, Tally
from streamdet.signals import units

_MOST_BYTES = 16 << 20
_ENDS = (
    {"start", "started", "begin", "began", "from", "since"},
    {"end", "ended", "until", "to", "stop", "finish"},
)
_EPOCH = datetime.fromtimestamp(0, UTC)
_MAY_BE_DATE = re.compile(r"(?=.*\d).{6,60}")
_MAY_BE_DAY = re.compile(r"[^:]*\d[^:]*[-./ ][^:]*\d\d")
_NUMBER = re.compile(r"\d+([.,]\d+)?(e[-+]\d+)?")
_TIME_OF_DAY = re.compile(r"(?i)\d\d?:\d\d[\d:.]*( ?[ap]m)?")


class Event(NamedTuple):
    """A row of a list. Its times are as `moment_of` takes them, and are equal for a single moment."""

    since: Any
    until: Any
    name: str = ""


def _rows(path: Path, options: ReadOptions) -> list[list[str]]:
    """Text is split by the separator that makes the most sense of it."""
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"a list of spans may have {_MOST_BYTES >> 20} MiB")
    if path.suffix.lower().removeprefix(".") in ("xlsx", "xlsm", "xlsb", "xls", "ods"):
        request = OpenRequest(path, ReadOptions(), Tally())
        return Dialect("\t").rows("".join(workbook.sheet_as_text(request)))
    with path.open("rb") as file:
        text = "".join(line_blocks(file.read(), file, options.encoding)).removeprefix("\ufeff")
    tables = [Dialect(separator).rows(Dialect(separator).without_comments(text)[0]) for separator in ";\t|,"]
    return max(tables, key=lambda rows: _telling_rows(rows[:100]))


def _telling_rows(rows: list[list[str]]) -> int:
    """How many name the start and the end, or have a time among several cells."""
    timed = sum(len(row) > 1 and any(row) for row in _readings(rows))
    return timed + sum(bool(_named_columns(row)) for row in rows)


def _join_times_of_day(rows: list[list[str]]) -> None:
    """Move each time of day into the date on its left, unless its column has a name such as `Duration`."""
    for place, column in enumerate(list(zip(*rows, strict=True))[1:], 1):
        titles = [cell for cell in column if cell and not _TIME_OF_DAY.fullmatch(cell)]
        if titles and not any(map(is_time_name, titles)):
            continue
        for row in rows:
            if _TIME_OF_DAY.fullmatch(row[place]) and _MAY_BE_DAY.fullmatch(row[place - 1]):
                row[place - 1 : place + 1] = f"{row[place - 1]} {row[place]}", ""


def _undated(cell: str) -> dict[str, Any]:
    if _NUMBER.fullmatch(cell):
        return {"": float(cell.replace(",", "."))}
    try:
        return {"": timedelta(seconds=units.seconds(cell))} if cell[:1].isdecimal() else {}
    except (InputError, OverflowError):
        return {}


def _readings(rows: list[list[str]]) -> list[list[dict[str, Any]]]:
    """What each cell may mean, by the spelling of its date. A number or a duration has the empty spelling."""
    texts = list(dict.fromkeys(cell for row in rows for cell in row if _MAY_BE_DATE.fullmatch(cell)))
    dated = {}
    for text, found in zip(texts, dated_readings(texts), strict=True):
        moments = {spelling: _EPOCH + timedelta(seconds=at) for spelling, at in found.items()}
        if not has_offset(text):  # It is on the recording's clock, whichever that is.
            moments = {spelling: at.replace(tzinfo=None) for spelling, at in moments.items()}
        dated[text] = {spelling: at if ":" in text else at.date() for spelling, at in moments.items()}
    return [[dated.get(cell) or _undated(cell) for cell in row] for row in rows]


def _is_date(found: dict[str, Any]) -> bool:
    return bool(found) and "" not in found


def _named_columns(row: list[str]) -> list[int]:
    starts, ends = ([at for at, cell in enumerate(row) if names & set(words(cell))] for names in _ENDS)
    return starts + ends if len(starts) == len(ends) == 1 and starts != ends else []


def _columns(
    rows: list[list[str]], cells: list[list[dict[str, Any]]], moments: bool
) -> tuple[int, list[int]]:
    """The first row of spans, and the columns of their start and end: by name, or as the only two.

    For a list of `moments`, one column will do.
    """
    for place, row in enumerate(rows[:100]):
        if named := _named_columns(row):
            return place + 1, named
    for is_time in (_is_date, bool):  # Beside dates, numbers are ids or costs.
        timed = [tuple(column for column, found in enumerate(row) if is_time(found)) for row in cells]
        shapes = Counter(each for each in timed if len(each) > 1) or Counter(filter(None, timed * moments))
        if not shapes:
            continue
        usual = shapes.most_common(1)[0][0]
        needed = set(usual[:1] if moments else usual)
        first = next(place for place, each in enumerate(timed) if set(each) >= needed)
        if moments and first and is_time is bool:  # Only its name tells a time from those.
            usual = tuple(column for column in usual if is_time_name(rows[first - 1][column])) or usual
        if len(usual) > 2:
            break
        return first, list(usual)
    single = ", or give one column of times" * moments
    raise InputError(
        f"cannot tell where each span begins and ends: call two columns 'start' and 'end'{single}"
    )


def _meaning(cell: str, found: dict[str, Any], spellings: Counter[str]) -> Any:
    """By the spelling that fits the most cells. Whether 01/02/2024 is in January is never guessed."""
    most = max(spellings[spelling] for spelling in found)
    if len(meanings := {value for spelling, value in found.items() if spellings[spelling] == most}) > 1:
        raise InputError(f"cannot tell the day from the month in {cell!r}: write dates like 2024-02-01")
    return meanings.pop()


def read_events(path: Path, options: ReadOptions, moments: bool = True) -> list[Event]:
    """With `moments`, a row needs no end. Of the `options`, only the encoding counts."""
    try:
        rows = [row for row in _rows(path, options) if any(row)]
        width = max(map(len, rows), default=0)
        rows = [row + [""] * (width - len(row)) for row in rows]
        _join_times_of_day(rows)
        cells = _readings(rows)
        first, columns = _columns(rows, cells, moments)
        spellings = Counter(
            spelling for row in cells[first:] for column in columns for spelling in row[column]
        )
        events = []
        for row, found in zip(rows[first:], cells[first:], strict=True):
            ends = columns[0], columns[0 if moments and not row[columns[-1]] else -1]
            if all(found[column] for column in ends):
                since, until = (_meaning(row[column], found[column], spellings) for column in ends)
                texts = (cell for cell, read in zip(row, found, strict=True) if not read and words(cell))
                events.append(Event(since, until, next(texts, "")))
            elif any(re.search(r"\d", row[column]) for column in columns) or any(map(_is_date, found)):
                shown = ", ".join(filter(None, row))[:120]
                needs = "a time, or a start and an end" if moments else "a start and an end"
                raise InputError(f"the row {shown!r} needs {needs}, such as 2024-02-01 13:00")
    except (InputError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    return events


def read_spans(path: Path, options: ReadOptions) -> list[tuple[Any, Any]]:
    """As `fit` takes them."""
    return [(each.since, each.until) for each in read_events(path, options, moments=False)]
