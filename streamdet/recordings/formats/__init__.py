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
from streamdet.recordings.types import OpenRequest, RawTable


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


@contextlib.contextmanager
def open_binary(formats: list[FileFormat], request: OpenRequest) -> Iterator[RawTable]:
    """The table of a file that has the signature of these `formats`. Damage may show in any batch."""
    chosen = next(each for each in formats if each.confirm(request.path))
    try:
        yield chosen.opener(request)
    except InputError:
        raise
    except _DAMAGE as error:
        advice = "export it again, as plain numbers"
        raise InputError(f"cannot be read as {chosen.name} ({error}): {advice}") from None
