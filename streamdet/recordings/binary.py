"""Parquet, NumPy and WAV files."""

import struct
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamdet.errors import InputError
from streamdet.recordings.types import Cells, RawBatch, RawTable

_BATCH_VALUES = 1 << 18
_DAMAGE = (ValueError, EOFError, OSError, struct.error, zipfile.BadZipFile, zlib.error, pa.ArrowException)
_Array = NDArray[Any]
Report = Callable[[float], None]


def open_binary(path: Path | None, head: bytes, report: Report) -> RawTable | None:
    """The table in `path`, or None when `head` is not the start of one of these formats."""
    for signature, (kind, opener) in _FORMATS.items():
        if head.startswith(signature):
            if path is None:
                raise InputError(f"{kind} cannot be read from a pipe or through gzip: give the plain file")
            try:
                table = opener(path, report)
            except InputError:
                raise
            except _DAMAGE as error:
                raise _damaged(kind, error) from None
            batches = _guarded(table.batches, kind)
            return RawTable(table.names, batches, (), table.rate, table.channels, table.time_unit)
    return None


def _damaged(kind: str, error: Exception) -> InputError:
    return InputError(f"cannot be read as {kind} ({error}): export it again, as plain numbers")


def _guarded(batches: Iterator[RawBatch], kind: str) -> Iterator[RawBatch]:
    try:
        yield from batches
    except _DAMAGE as error:
        raise _damaged(kind, error) from None


def _parquet(path: Path, report: Report) -> RawTable:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)

    def batches() -> Iterator[RawBatch]:
        done = 0
        with file:
            for batch in file.iter_batches(
                max(_BATCH_VALUES // max(len(file.schema), 1), 1), use_threads=False
            ):
                done += len(batch)
                report(done / file.metadata.num_rows)
                yield RawBatch([_plain(c.combine_chunks()) for c in pa.table(batch).flatten().columns])

    return RawTable(tuple(file.schema_arrow.empty_table().flatten().column_names), batches())


def _plain(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    return cells.cast(pa.string()) if str(cells.type) in ("large_string", "string_view") else cells


def _npy(path: Path, report: Report) -> RawTable:
    return _arrays(np.load(path, mmap_mode="r", allow_pickle=False), {}, report)


def _npz(path: Path, report: Report) -> RawTable:
    with zipfile.ZipFile(path) as archive:
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError("this is a workbook or a zip archive: export the sheet as CSV, or unpack it")
    with np.load(path, allow_pickle=False) as stored:
        arrays = dict(stored)
    rate = next((arrays.pop(key) for key in ("rate", "fs", "sample_rate") if key in arrays), None)
    if rate is not None and not (rate.size == 1 and rate.dtype.kind in "iuf" and 0 < rate.item() < np.inf):
        raise InputError("`rate` must be one positive number of samples a second")
    names = arrays.pop("channels", None)
    matrices = [key for key, array in arrays.items() if array.ndim > 1]
    if len(matrices) > 1 and "x" not in matrices:
        raise InputError(f"several arrays could be the samples ({', '.join(matrices)}): name one `x`")
    lone = "x" in arrays and not {"y", "z"} & set(arrays)
    key = "x" if "x" in matrices or (lone and not matrices) else next(iter(matrices), None)
    signal = None if key is None else arrays.pop(key)
    length = max((len(a) for a in arrays.values() if a.ndim == 1), default=0)
    if signal is not None and signal.ndim:
        length = len(signal) if signal.ndim < 3 else -1
    beside = {key: array for key, array in arrays.items() if array.shape == (length,)}
    return _arrays(signal, beside, report, names, None if rate is None else float(rate.item()))


def _wav(path: Path, report: Report) -> RawTable:
    from scipy.io import wavfile

    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        try:
            rate, samples = wavfile.read(path, mmap=True)
        except ValueError:  # 24-bit samples cannot be mapped, nor can a file that was cut short.
            rate, samples = wavfile.read(path)
        except UnboundLocalError:  # How SciPy reports a file with no data chunk.
            raise EOFError("it has no samples") from None
    return _arrays(samples, {}, report, rate=float(rate) or None)


def _arrays(
    signal: _Array | None,
    beside: Mapping[str, _Array],
    report: Report,
    names: _Array | None = None,
    rate: float | None = None,
) -> RawTable:
    """A table of the `signal`'s channels and then the columns `beside` it."""
    if signal is not None and signal.dtype.names:
        beside = {name: signal[name] for name in signal.dtype.names}
        signal = None
    if signal is None:
        if not beside:
            raise InputError("there is no array of samples: save one as `x`, samples × channels")
        return RawTable(tuple(beside), _slices([list(beside.values())], report), rate=rate)
    if signal.dtype.kind not in "biuf" or not 1 <= signal.ndim <= 3 or not signal.size:
        raise InputError(f"expected real numbers, samples × channels, not {signal.dtype} {signal.shape}")
    captures = signal if signal.ndim == 3 else signal.reshape(1, len(signal), -1)
    _, length, width = captures.shape
    if width > max(length, 64):
        raise InputError(f"shape {signal.shape} has more channels than samples: save it transposed")
    if names is not None and names.shape != (width,):
        raise InputError(f"`channels` has {names.size} names for {width} channels: give one each")
    own = [""] * width if names is None else names.astype(str).tolist()
    batches = _slices([[*capture.T, *beside.values()] for capture in captures], report)
    # A bare matrix may hold a time column like any headerless table; a described one holds only the signal.
    described = rate is not None or names is not None or bool(beside)
    unit = "s" if "t" in beside and beside["t"].dtype.kind == "f" else None
    return RawTable((*own, *beside), batches, (), rate, tuple(range(width)) if described else None, unit)


def _slices(captures: list[list[_Array]], report: Report) -> Iterator[RawBatch]:
    for place, columns in enumerate(captures):
        length, step = len(columns[0]), max(_BATCH_VALUES // len(columns), 1)
        for start in range(0, length, step):
            report((place + min((start + step) / length, 1)) / len(captures))
            yield RawBatch([_cells(c[start : start + step]) for c in columns], gap=place > 0 and start == 0)


def _cells(values: _Array) -> Cells:
    kind = {"f": np.dtype(np.float64), "S": np.dtype(str)}.get(values.dtype.kind, values.dtype)
    return pa.array(values.astype(kind.newbyteorder("=")))


_FORMATS: dict[bytes | tuple[bytes, ...], tuple[str, Callable[[Path, Report], RawTable]]] = {
    b"PAR1\x15": ("Parquet", _parquet),
    b"\x93NUMPY": ("NumPy", _npy),
    b"PK\x03\x04": ("NumPy", _npz),
    (b"RIFF", b"RIFX", b"RF64"): ("WAV", _wav),
}
