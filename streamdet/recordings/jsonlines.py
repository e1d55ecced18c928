"""JSON Lines, and a JSON array of the same records."""

import gc
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from streamdet.errors import InputError
from streamdet.recordings.types import MOST_COLUMNS, Cells, RawBatch, RawTable, Tally

_LONGEST_DOCUMENT = 1 << 26
_Columns = dict[str, list[Any]]
_START = re.compile(r'(?:(?:#|//|```).*\n|\s*\n)*+\s*(\{\s*"|\[\s*(?:[\[{]|[-\d][-+\d.eE]*\s*[,\]]))')
_RECORD_LINES = re.compile(r'^\{\s*".*\}\s*\n\{\s*"', re.MULTILINE)
_FENCE = re.compile(r"^```.*\n", re.MULTILINE)


def json_start(head: str) -> int | None:
    """Where JSON begins, after any comments, Markdown fence or device's greeting. None if it does not."""
    if match := _START.match(head):
        return match.start(1)
    match = _RECORD_LINES.search(head, 0, 1 << 14)
    return match.start() if match else None


def open_json(first: str, blocks: Iterator[str], tally: Tally) -> RawTable:
    texts = (_FENCE.sub("", text) if "```" in text else text for text in itertools.chain([first], blocks))
    groups: Iterator[_Columns]
    if _is_lines(first):
        groups = filter(None, (_columns_of_lines(text, tally) for text in texts))
    else:
        groups = iter([_columns(_records(_document(texts)))])
    head = next(groups, {})
    if not any(head):
        raise InputError("there are no samples: give one JSON object or array of numbers a line")
    keys = list(head)

    def batch(columns: _Columns) -> RawBatch:
        absent = [None] * max(map(len, columns.values()))
        cells = [_cells(columns.pop(key, absent)) for key in keys]
        for key, values in columns.items():
            if count := len(values) - values.count(None):
                tally.add("values under keys that the first records lack, skipped", count, repr(key))
        return RawBatch(cells)

    names = ("",) * len(keys) if all(map(str.isdigit, keys)) else tuple(keys)
    return RawTable(names, map(batch, itertools.chain([head], groups)))


def _columns_of_lines(text: str, tally: Tally) -> _Columns:
    # The records hold no cycles and are soon dropped. Searching them for garbage would take most of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _columns(_records(_lines(text, tally)))
    finally:
        if collecting:
            gc.enable()


def _is_lines(text: str) -> bool:
    """Whether the first line is a whole record, and not a whole recording or the start of one."""
    line, _, rest = text.lstrip().partition("\n")
    try:
        value = msgspec.json.decode(line.rstrip(", ").replace("NaN", "null"))
    except (msgspec.DecodeError, RecursionError):
        return line.endswith("}") and not line.startswith("[")
    return bool(rest.strip()) or isinstance(value, dict)


def _lines(text: str, tally: Tally) -> list[Any]:
    try:
        return msgspec.json.Decoder().decode_lines(text)
    except (msgspec.DecodeError, RecursionError):
        return [_line(line, tally) for line in text.split("\n") if line.strip() and line[0] not in "#/"]


def _line(line: str, tally: Tally) -> Any:
    try:
        # Unlike msgspec this takes NaN and Infinity, which Python's own writer produces.
        return json.loads(line.rstrip(", "))
    except (ValueError, RecursionError):
        tally.add("lines that are not JSON, read as missing", 1, repr(line[:60]))
        return {}


def _document(texts: Iterator[str]) -> list[Any]:
    whole = ""
    for text in texts:
        whole += text
        if len(whole) > _LONGEST_DOCUMENT:
            raise InputError("a JSON document over 64 MB cannot be read in pieces: write one record a line")
    try:
        value = json.loads(whole)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is neither JSON nor JSON Lines ({error}): write one record a line") from None
    return value if isinstance(value, list) else [value]


def _records(values: list[Any]) -> list[Any]:
    """A record for each sample. One that holds a list of rows, as a wire message does, gives those."""
    cells = itertools.chain.from_iterable(value.values() for value in values if isinstance(value, dict))
    if list not in map(type, cells):
        return values

    def rows(value: Any) -> list[Any]:
        for cell in value.values() if isinstance(value, dict) else ():
            if isinstance(cell, list) and cell and isinstance(cell[0], dict | list):
                return cell
        return [value]

    return [row for value in values for row in rows(value)]


def _columns(records: list[Any]) -> _Columns:
    """The values under each key, with nested keys as `outer.inner` and an array's places as keys.

    >>> _columns([{"t": 0, "acc": [1, 2]}, {"t": 1}])
    {'t': [0, 1], 'acc.0': [1, None], 'acc.1': [2, None]}
    """
    columns = dict(itertools.islice(_flattened(records, ""), MOST_COLUMNS + 1)) if records else {}
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"its records have over {MOST_COLUMNS:,} values: write one sample a line")
    # Records that are all empty, as damaged lines are, still count as samples.
    return columns or ({"": [None] * len(records)} if records else {})


def _flattened(values: list[Any], path: str) -> Iterator[tuple[str, list[Any]]]:
    kinds = set(map(type, values))
    if kinds.isdisjoint((dict, list)):
        yield path or "0", values
        return
    if path.count(".") > 16:
        raise InputError(f"{path[:40]!r} is nested too deeply: write flat records")
    if path and kinds - {dict, list, type(None)}:
        yield path, [None if isinstance(value, dict | list) else value for value in values]
    if kinds != {dict}:
        values = [_as_dict(value, scalar_too=not path) for value in values]
    for key in dict.fromkeys(itertools.chain.from_iterable(values)):
        yield from _flattened([value.get(key) for value in values], f"{path}.{key}" if path else str(key))


def _as_dict(value: Any, scalar_too: bool) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    return dict(enumerate(value)) if isinstance(value, list) else {0: value} if scalar_too else {}


def _cells(values: list[Any]) -> Cells:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.array([None if v is None else str(v).encode(errors="replace").decode() for v in values])
