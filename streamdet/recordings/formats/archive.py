"""Packed files and the limit on their size: gzip, and zip as archives, workbooks and NumPy's `.npz`."""

import contextlib
import gzip
import zipfile
import zlib
from pathlib import Path

from streamdet.errors import InputError

MOST_UNPACKED_BYTES = 2 * 10**9
_BEST_DEFLATE_RATIO = 1032


def check_unpacked_size(size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise InputError(
            f"it unpacks to {size / 1e9:,.1f} GB, over the limit of {MOST_UNPACKED_BYTES / 1e9:g} GB: "
            "unpack it yourself, or export it as CSV or Parquet"
        )


def check_gzip_size(path: Path) -> None:
    """gzip states its size only modulo 4 GiB, so a file that could pass the limit is unpacked to see."""
    if path.stat().st_size * _BEST_DEFLATE_RATIO <= MOST_UNPACKED_BYTES:
        return
    size = 0
    # Damage is reported where the reader comes to it, after the rows before it.
    with contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile), gzip.open(path) as file:
        while size <= MOST_UNPACKED_BYTES and (block := file.read(1 << 20)):
            size += len(block)
    if size > MOST_UNPACKED_BYTES:
        raise InputError(
            f"it unpacks to more than the limit of {MOST_UNPACKED_BYTES / 1e9:g} GB: unpack it yourself, "
            "or pipe it in from zcat"
        )


def open_zip(path: Path) -> zipfile.ZipFile:
    """The archive, if the sizes that it states are within the limit. zipfile unpacks no more than those."""
    archive = zipfile.ZipFile(path)
    try:
        check_unpacked_size(sum(member.file_size for member in archive.infolist()))
    except InputError:
        archive.close()
        raise
    return archive


def _names(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        return []


def is_workbook(path: Path) -> bool:
    """Whether a zip file has the mark of Office's or OpenDocument's formats."""
    return not {"[Content_Types].xml", "mimetype"}.isdisjoint(_names(path))


def is_archive(path: Path) -> bool:
    """Whether `path` is a zip file that stands for a folder."""
    with path.open("rb") as file:
        if file.read(2) != b"PK" or not (names := _names(path)) or is_workbook(path):
            return False
    return path.suffix.lower() == ".zip" or not all(name.endswith(".npy") for name in names)
