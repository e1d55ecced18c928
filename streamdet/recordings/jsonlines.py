"""JSON Lines, and a JSON array of the same records."""

import gc
import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from streamdet.errors import InputError
from streamdet.recordings.quality import may_be_quality
from streamdet.recordings.readings import ReadingOptions, Readings
from streamdet.recordings.records import Record, flat_records, tag_and_value, time_keys
from streamdet.recordings.types import Cells, RawBatch, RawTable, ReadOptions, Tally
from streamdet.signals.samples import MAX_CHANNELS

_LONGEST_DOCUMENT = 1 << 26
_NOTES = {"bad": "captures of bad quality, read as missing", "time": "captures whose time is no date"}
_Columns = dict[str, list[Any]]
_START = re.compile(r'(?:(?:#|//|```).*\n|\s*\n)*+\s*(\{\s*"|\[\s*(?:[\[{]|[-\d][-+\d.eE]*\s*[,\]]))')
_RECORD_LINES = re.compile(r'^\{\s*".*\}\s*\n\{\s*"', re.MULTILINE)
_FENCE = re.compile(r"^```.*\n", re.MULTILINE)


def json_start(head: str) -> int | None:
    """Where JSON begins, after any comments, Markdown fence or device's greeting. None if it does not."""
    if match := _START.match(head):
        return match.start(1)
    match = _RECORD_LINES.search(head, 0, 1 << 14) if "{" in head else None
    return match.start() if match else None


def open_json(first: str, blocks: Iterator[str], options: ReadOptions, tally: Tally) -> RawTable:
    texts = (_FENCE.sub("", text) if "```" in text else text for text in itertools.chain([first], blocks))
    table = _Table(options, tally)
    parts = map(table.of_lines, texts) if _is_lines(first) else [table.of_records(_document(texts))]
    groups = filter(None, parts)
    head = next(groups, {})
    if not any(head):
        raise InputError("there are no samples: give one JSON object or array of numbers a line")
    keys = list(head)

    def batch(columns: _Columns) -> RawBatch:
        absent = [None] * max(map(len, columns.values()))
        cells = [_cells(columns.pop(key, absent)) for key in keys]
        late = {key: count for key, values in columns.items() if (count := len(values) - values.count(None))}
        for key in (key for key in late if not may_be_quality(key)):
            tally.add("values under keys that the first records lack, skipped", late[key], repr(key))
        return RawBatch(cells + [_cells(columns[key]) for key in late], late=tuple(late))

    names = ("",) * len(keys) if all(map(str.isdigit, keys)) else tuple(keys)
    long = tag_and_value({key: values[0] for key, values in head.items()}, options)
    return RawTable(names, map(batch, itertools.chain([head], groups)), tag_and_value=long)


class _Table:
    """Makes columns of the records that the sources would make messages of."""

    def __init__(self, options: ReadOptions, tally: Tally) -> None:
        self._options, self._tally = options, tally
        own = msgspec.convert(options, ReadingOptions, from_attributes=True)
        self._readings = Readings(own, lambda subject, text: tally.add(_NOTES[subject], 1))

    def of_lines(self, text: str) -> _Columns:
        # The records hold no cycles. Searching them for garbage would take most of the time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            values = _lines(text, self._tally)
            is_plain = "[" not in text and '"fields"' not in text and set(map(type, values)) == {dict}
            return _columns(values, "null" in text) if is_plain else self.of_records(values)
        finally:
            if collecting:
                gc.enable()

    def of_records(self, values: list[Any]) -> _Columns:
        records = (record for value in values for record in flat_records(value, self._options))
        return _columns([row for record in records for row in self._rows(record)], has_nulls=True)

    def _rows(self, record: Record) -> list[Record]:
        """One for each sample. Without a rate, those of a capture have no times."""
        if list not in map(type, record.values()):
            return [record]
        message, times = self._readings.message(record), time_keys(record)
        texts = {key: each for key, each in record.items() if type(each) is str and key not in times}
        rows = [dict(zip(message["channels"], row, strict=True)) for row in message["samples"]]
        if "time" in message and (rate := message.get("rate") or self._options.rate or len(rows) == 1):
            return [texts | {"time": message["time"] + at / rate} | row for at, row in enumerate(rows)]
        return rows if "0" in rows[0] else [texts | row for row in rows]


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


def _columns(records: list[Record], has_nulls: bool, path: str = "") -> _Columns:
    """The values under each key. A null is a missing value, while an absent key may be a slow channel's.

    >>> _columns([{"t": 0, "acc": {"x": 1}}, {"t": None}], True)
    {'t': [0, nan], 'acc.x': [1, None]}
    """
    columns: _Columns = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(records)):
        if len(columns) > MAX_CHANNELS or path.count(".") > 16:
            raise InputError(f"its records have over {MAX_CHANNELS:,} values, or over 16 levels: write less")
        values: list[Any] = [*map(dict.get, records, itertools.repeat(key))]
        if dict in (kinds := set(map(type, values))):
            inner = values if len(kinds) == 1 else [each if type(each) is dict else {} for each in values]
            columns |= _columns(inner, has_nulls, f"{path}{key}.")
        elif has_nulls and type(None) in kinds:
            columns[path + key] = [math.nan if r.get(key, 0) is None else r.get(key) for r in records]
        else:
            columns[path + key] = values
    # Records that are all empty, as damaged lines are, still count as samples.
    return columns or ({"": [None] * len(records)} if records and not path else {})


def _cells(values: list[Any]) -> Cells:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return pa.array([None if v is None else str(v).encode(errors="replace").decode() for v in values])
