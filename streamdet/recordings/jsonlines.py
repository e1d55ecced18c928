"""JSON Lines, and a JSON array of the same records."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from streamdet.errors import InputError
from streamdet.recordings.types import Cells, RawBatch, RawTable, Tally

_LONGEST_DOCUMENT = 1 << 26
_Record = dict[str, Any]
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
    groups = (_lines(text, tally) for text in texts) if _is_lines(first) else iter([_document(texts)])
    flattened = ([row for value in values for row in _records(value)] for values in groups)
    records = (group for group in flattened if group)
    head = next(records, [])
    keys = list(dict.fromkeys(key for record in head for key in record))
    if not keys:
        raise InputError("there are no samples: give one JSON object or array of numbers a line")

    def batches() -> Iterator[RawBatch]:
        for group in itertools.chain([head], records):
            for key in sorted(set().union(*group).difference(keys)):
                tally.add(
                    "values under keys that the first records lack, skipped",
                    sum(key in r for r in group),
                    repr(key),
                )
            yield RawBatch([_column([record.get(key) for record in group]) for key in keys])

    return RawTable(("",) * len(keys) if all(map(str.isdigit, keys)) else tuple(keys), batches())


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


def _records(value: Any) -> list[_Record]:
    """A record as flat rows. One that holds a list of rows, as a wire message does, gives several."""
    if isinstance(value, dict):
        if not any(isinstance(cell, dict | list) for cell in value.values()):
            return [value]
        for cell in value.values():
            if isinstance(cell, list) and cell and isinstance(cell[0], dict | list):
                return [_flat(row) for row in cell]
    return [_flat(value)]


def _flat(value: Any, path: str = "") -> _Record:
    if not isinstance(value, dict | list):
        return {path or "0": value}
    if path.count(".") > 16:
        raise InputError(f"{path[:40]!r} is nested too deeply: write flat records")
    flat = {}
    for key, cell in value.items() if isinstance(value, dict) else enumerate(value):
        flat.update(_flat(cell, f"{path}.{key}" if path else str(key)))
    return flat


def _column(values: list[Any]) -> Cells:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.array([None if v is None else str(v).encode(errors="replace").decode() for v in values])
