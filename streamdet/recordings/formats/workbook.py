"""Excel and OpenDocument workbooks. A sheet is read as text, so titles, units and totals are understood."""

import csv
import io
import itertools
import re
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Any

import msgspec

from streamdet.errors import InputError
from streamdet.recordings.delimited import open_delimited
from streamdet.recordings.formats.archive import is_workbook, open_zip
from streamdet.recordings.types import OpenRequest, RawTable

_ROWS_AT_ONCE = 10_000
_FREE_PLACES = 1 << 22
_STRAY_CELL = (
    "a sheet is nearly empty, but has a cell far to the right or down: "
    "delete that stray cell, which Ctrl+End finds, or export the table as CSV"
)
_LOADING = """import resource, sys, python_calamine
resource.setrlimit(resource.RLIMIT_DATA, [int(sys.argv[2])] * 2)
book = python_calamine.CalamineWorkbook.from_filelike(open(sys.argv[1], "rb"))
list(map(book.get_sheet_by_name, book.sheet_names))"""
_FEWEST_ROWS = 20  # A shorter sheet beside a longer one holds notes or settings.


def _refuse_stray_cells(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """calamine takes 32 bytes for each place up to the furthest cell, whether it is filled or not."""
    letters, rows = {b"Z"}, 0
    with archive.open(member) as file:
        while "worksheets/" in member.filename and (part := file.read(1 << 22) + file.readline(256)):
            letters.update(re.findall(rb' r="([A-Z]{2,3})\d+"[^>/]*>', part))
            last = re.match(rb'(?s).* r="[A-Z]{1,3}(\d{1,9})"[^>/]*>', part)
            rows = max(rows, int(last[1]) if last else 0)
    width = max(sum((code - ord("@")) * 26**at for at, code in enumerate(each[::-1])) for each in letters)
    if rows * width > _FREE_PLACES + member.file_size:
        raise InputError(_STRAY_CELL)


def _try_loading(path: Path, size: int) -> None:
    """The same for the formats that are harder to scan: a child loads them first, with bounded memory."""
    limit = 32 * (2 * _FREE_PLACES + size)
    done = subprocess.run(
        [sys.executable, "-P", "-c", _LOADING, path, str(limit)], capture_output=True, check=False
    )
    if b"memory allocation" in done.stderr:
        raise InputError(_STRAY_CELL)


def sheet_as_text(request: OpenRequest) -> Iterator[str]:
    """Blocks of lines, with tabs between the cells."""
    import python_calamine as calamine

    if is_workbook(request.path):
        with open_zip(request.path) as archive:
            for member in archive.infolist():
                _refuse_stray_cells(archive, member)
            if "xl/workbook.xml" not in archive.namelist():
                _try_loading(request.path, sum(member.file_size for member in archive.infolist()))
    try:
        with request.path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            names = [
                each.name
                for each in book.sheets_metadata
                if each.typ == calamine.SheetTypeEnum.WorkSheet
                and each.visible == calamine.SheetVisibleEnum.Visible
            ]
            if given := request.options.sheet is not None:
                names = [request.choose_sheet("sheets", book.sheet_names, [])]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except calamine.CalamineError as error:
        raise ValueError(error) from None
    filled = [name for name, sheet in sheets.items() if sheet.height]
    long_enough = [name for name in filled if sheets[name].height >= _FEWEST_ROWS]
    name = request.choose_sheet("sheets", list(sheets) if given else filled, long_enough or filled)
    if name not in filled:
        raise InputError(f"sheet {name!r} is empty: give another --sheet")
    return _as_text(sheets[name], request)


def open_workbook(request: OpenRequest) -> RawTable:
    blocks = sheet_as_text(request)
    options = msgspec.structs.replace(request.options, separator="\t")
    return open_delimited(next(blocks), blocks, options, request.tally)


def _as_text(sheet: Any, request: OpenRequest) -> Iterator[str]:
    rows, done = sheet.iter_rows(preserve_errors=True), 0
    while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        text, columns = io.StringIO(), map(_column_as_text, zip(*some, strict=True))
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows(zip(*columns, strict=True))
        done += len(some)
        request.report(min(done / sheet.height, 1))
        yield text.getvalue()


def _column_as_text(cells: tuple[Any, ...]) -> list[str]:
    # JSON spells floats exactly, and several times as quickly as `repr`.
    numbers = msgspec.json.encode([cell if type(cell) is float else None for cell in cells]).decode()
    # A sheet has no integers. A fourth decimal shows that the point in 1.234 does not mark thousands.
    numbers = re.sub(r"(\.\d{3}),", r"\g<1>0,", f"{numbers[1:-1]},".replace(".0,", ","))
    pairs = zip(cells, numbers.split(","), strict=False)
    return [_cell_as_text(cell) if number == "null" else number for cell, number in pairs]


def _cell_as_text(value: Any) -> str:
    # A time past 24 hours comes as a date, unless its format has brackets.
    if isinstance(value, date) and value.year <= 1900:
        return str(datetime.fromisoformat(value.isoformat()) - datetime(1899, 12, 31))
    if isinstance(value, datetime):
        return value.isoformat(" ", "microseconds")
    return " ".join(str(getattr(value, "value", value)).split())  # An error cell keeps its text in `value`.
