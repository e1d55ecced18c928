"""MATLAB files."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamdet.errors import InputError
from streamdet.recordings.formats.archive import check_unpacked_size
from streamdet.recordings.formats.arrays import Array, named_arrays_table
from streamdet.recordings.types import OpenRequest, RawTable

_PACKED = 15  # the type miCOMPRESSED
_HDF5_VERSION = 2  # what SciPy calls MATLAB's format 7.3


def open_matlab(request: OpenRequest) -> RawTable:
    from scipy.io import matlab

    path = str(request.path)
    try:
        if matlab.matfile_version(path, appendmat=False)[0] == _HDF5_VERSION:
            variables = _read_hdf5(path)
        else:
            check_unpacked_size(sum(_variable_sizes(path)))
            variables = matlab.loadmat(path, appendmat=False, simplify_cells=True)
    except matlab.MatReadError as error:
        raise ValueError(error) from None
    return named_arrays_table(dict(_arrays(variables)), request)


def _variable_sizes(path: str) -> Iterator[int]:
    """Each begins with its unpacked bytes, which for a struct are those of all its fields."""
    with Path(path).open("rb") as file:
        tag = struct.Struct("<II" if file.read(128).endswith(b"IM") else ">II")
        while head := file.read(tag.size):
            (kind, size), start = tag.unpack(head), file.tell()
            if kind == _PACKED:
                yield tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1]
            else:
                yield size
            file.seek(start + size)


def _read_hdf5(path: str) -> Any:
    try:
        import h5py
        import pymatreader
    except ImportError:
        raise InputError(
            "MATLAB's format 7.3 needs an extra: pip install '.[matlab]', or save it with -v7"
        ) from None
    sizes: list[int] = []

    def note_size(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            sizes.append(max(8, item.dtype.itemsize) * (item.size or 0))

    with h5py.File(path, "r") as file:
        file.visititems(note_size)
    check_unpacked_size(sum(sizes))
    return pymatreader.read_mat(path)


def _arrays(variables: dict[str, Any], path: str = "") -> Iterator[tuple[str, Array]]:
    """The numbers and lists of names, with a struct's fields as `outer.inner`."""
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _arrays(value, f"{path}{name}.")
        elif not name.startswith("__"):
            array = np.asarray(value, dtype=object if isinstance(value, list) else None)
            if array.dtype.kind in "biufU" or all(isinstance(cell, str) for cell in array.flat):
                yield path + name, array
