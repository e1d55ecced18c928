"""The formats that are not text. Each is a module with an opener, and a line in `FORMATS`."""

import contextlib
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from streamdet.errors import InputError
from streamdet.recordings.formats import arrays, matlab, parquet, tdms, wav, workbook
from streamdet.recordings.formats.archive import is_workbook
from streamdet.recordings.types import OpenRequest, Progress, RawBatch, RawTable, ReadOptions, Tally


class FileFormat(msgspec.Struct, frozen=True):
    name: str
    extensions: tuple[str, ...]  # by which its files are picked from a folder
    signatures: tuple[bytes, ...]  # how its files begin
    opener: Callable[[OpenRequest], RawTable]
    confirm: Callable[[Path], bool] = lambda path: True  # where formats share a signature


FORMATS = (
    FileFormat("Parquet", ("parquet", "pq"), (b"PAR1\x15",), parquet.open_parquet),
    FileFormat(
        "a workbook", ("xlsx", "xlsm", "xlsb", "ods"), (b"PK\x03\x04",), workbook.open_workbook, is_workbook
    ),
    FileFormat("a workbook", ("xls",), (b"\xd0\xcf\x11\xe0",), workbook.open_workbook),
    FileFormat("NumPy", ("npy",), (b"\x93NUMPY",), arrays.open_npy),
    FileFormat("a zip or .npz file", ("npz",), (b"PK\x03\x04",), arrays.open_npz),
    FileFormat("MATLAB", ("mat",), (b"MATLAB 5.0", b"MATLAB 7.3"), matlab.open_matlab),
    FileFormat("TDMS", ("tdms",), (b"TDSm",), tdms.open_tdms),
    FileFormat("WAV", ("wav",), (b"RIFF", b"RIFX", b"RF64"), wav.open_wav),
)
EXTENSIONS = [extension for each in FORMATS for extension in each.extensions]

# What the libraries raise on a damaged file.
_DAMAGE = (
    *(ValueError, LookupError, ArithmeticError, TypeError, NotImplementedError, EOFError, OSError),
    *(MemoryError, struct.error, zipfile.BadZipFile, zlib.error, pa.ArrowException),
)


def open_binary(
    path: Path | None, head: bytes, options: ReadOptions, tally: Tally, report: Progress
) -> RawTable | None:
    """The table in `path`, or None when `head` is not the start of one of these formats."""
    for each in FORMATS:
        if not head.startswith(each.signatures):
            continue
        if path is None:
            raise InputError("only text can be read from a pipe or through gzip: give the plain file")
        if each.confirm(path):
            with _explained(each.name):
                table = each.opener(OpenRequest(path, options, tally, report))
            return msgspec.structs.replace(table, batches=_guarded(table.batches, each.name))
    return None


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"cannot be read as {name} ({error}): export it again, as plain numbers") from None


def _guarded(batches: Iterator[RawBatch], name: str) -> Iterator[RawBatch]:
    with _explained(name):
        yield from batches
