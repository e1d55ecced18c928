"""NumPy files, and the tables that named arrays of any origin make."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamdet.errors import InputError
from streamdet.recordings.formats.archive import open_zip
from streamdet.recordings.types import BATCH_VALUES, Cells, OpenRequest, Progress, RawBatch, RawTable
from streamdet.signals.names import find

Array = NDArray[Any]
_RATE_NAMES = ("rate", "fs", "sample_rate", "sampling_rate", "sr")


def open_npy(request: OpenRequest) -> RawTable:
    return signal_table(np.load(request.path, mmap_mode="r", allow_pickle=False), {}, request.report)


def open_npz(request: OpenRequest) -> RawTable:
    open_zip(request.path).close()  # This checks its unpacked size.
    with np.load(request.path, allow_pickle=False) as stored:
        return named_arrays_table({name: np.asarray(array) for name, array in stored.items()}, request)


def named_arrays_table(arrays: dict[str, Array], request: OpenRequest) -> RawTable:
    """One matrix of samples with the columns beside it, or an array for each column.

    A name may have a path before it, as `run.fs` has.
    """

    def take(*wanted: str) -> Array | None:
        name = next((name for name in arrays if find(name.rpartition(".")[2], wanted) is not None), None)
        return None if name is None else arrays.pop(name)

    rate, names = take(*_RATE_NAMES), take("channels")
    if rate is not None and not (rate.size == 1 and rate.dtype.kind in "iuf" and 0 < rate.item() < np.inf):
        raise InputError("`rate` must be one positive number of samples a second")
    signal_name = _signal_name(arrays, request)
    signal = None if signal_name is None else arrays.pop(signal_name)
    length = max((len(array) for array in arrays.values() if array.ndim == 1), default=0)
    if signal is not None and signal.ndim:
        length = len(signal) if signal.ndim < 3 else -1
    beside = {name: array for name, array in arrays.items() if array.shape == (length,)}
    if others := [name for name, array in arrays.items() if name not in beside and array.size > 1]:
        request.tally.add("arrays of another shape, skipped", len(others), repr(others[0]))
    return signal_table(signal, beside, request.report, names, None if rate is None else float(rate.item()))


def _signal_name(arrays: Mapping[str, Array], request: OpenRequest) -> str | None:
    if request.options.sheet is not None:
        return request.choose_sheet("arrays", list(arrays), list(arrays))
    matrices = [name for name, array in arrays.items() if array.ndim > 1]
    x_is_an_axis = "y" in arrays or "z" in arrays
    if "x" in matrices or ("x" in arrays and not matrices and not x_is_an_axis):
        return "x"
    return request.choose_sheet("arrays", matrices, matrices) if matrices else None


def signal_table(
    signal: Array | None,
    beside: Mapping[str, Array],
    report: Progress,
    names: Array | None = None,
    rate: float | None = None,
) -> RawTable:
    """A table of the `signal`'s channels and then the columns `beside` it."""
    if signal is not None and signal.dtype.names:
        beside = {name: signal[name] for name in signal.dtype.names}
        signal = None
    if signal is None:
        if not beside:
            raise InputError("there is no array of samples: save one as `x`, samples × channels")
        return RawTable(tuple(beside), slices([list(beside.values())], report), rate=rate)
    if signal.dtype.kind not in "biuf" or not 1 <= signal.ndim <= 3 or not signal.size:
        raise InputError(f"expected real numbers, samples × channels, not {signal.dtype} {signal.shape}")
    captures = signal if signal.ndim == 3 else signal.reshape(1, len(signal), -1)
    _, length, width = captures.shape
    if width > max(length, 64):
        raise InputError(f"shape {signal.shape} has more channels than samples: save it transposed")
    if names is not None and names.size != width:
        raise InputError(f"`channels` has {names.size} names for {width} channels: give one each")
    own = [""] * width if names is None else [name.strip() for name in names.astype(str).ravel().tolist()]
    batches = slices([[*capture.T, *beside.values()] for capture in captures], report)
    # A bare matrix may hold a time column like any headerless table; a described one holds only the signal.
    described = rate is not None or names is not None or bool(beside)
    unit = 1.0 if "t" in beside and beside["t"].dtype.kind == "f" else None
    return RawTable((*own, *beside), batches, (), rate, tuple(range(width)) if described else None, unit)


def slices(captures: Sequence[Sequence[Any]], report: Progress) -> Iterator[RawBatch]:
    """Each capture is a list of columns: arrays, or anything that gives arrays when it is sliced."""
    for place, columns in enumerate(captures):
        length, step = min(map(len, columns)), max(BATCH_VALUES // len(columns), 1)
        for start in range(0, length, step):
            stop = min(start + step, length)
            report((place + stop / length) / len(captures))
            yield RawBatch([_cells(column[start:stop]) for column in columns], gap=place > 0 and start == 0)


def _cells(values: Array) -> Cells:
    kind = {"f": np.dtype(np.float64), "S": np.dtype(str)}.get(values.dtype.kind, values.dtype)
    return pa.array(values.astype(kind.newbyteorder("=")))
