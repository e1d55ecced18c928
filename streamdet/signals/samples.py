"""Turning what callers hand over into float64 samples × channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.signals.names import are_positions, find, listed

MAX_CHANNELS = 1024
MAX_CHANNEL_NAME = 1024
MAX_RATE = 1e9


def _keys(samples: Any) -> list[Any]:
    return list(getattr(samples, "column_names", getattr(samples, "columns", ())))


def column_names(samples: Any) -> tuple[str, ...] | None:
    """A data frame's column names; None for an array, or for columns that are only numbered."""
    names = _keys(samples)
    return None if names == list(range(len(names))) else tuple(map(str, names))


def _places(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    places = []
    for name in wanted:
        place = find(name, names)
        if place is None or place in places:
            raise InputError(f"there is no column {name!r} among {listed(names)}")
        places.append(place)
    return places


def as_numbers(samples: Any, wanted: Sequence[str] | None = None) -> Floats:
    """A contiguous float64 array of any shape. A data frame gives its columns named `wanted`, in order."""
    keys, names = _keys(samples), column_names(samples)
    if not keys:
        return as_real(samples, "samples")
    chosen = keys
    if names is not None and wanted is not None and not are_positions(wanted):
        chosen = [keys[place] for place in _places(names, wanted)]
    return np.column_stack([as_real(samples[key], f"column {key!r}") for key in chosen])


def as_real(values: Any, what: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"their type is {array.dtype}")
        array = np.ascontiguousarray(array, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be real numbers, in rows of equal length: {error}") from None
    return np.where(values.mask, np.nan, array) if isinstance(values, np.ma.MaskedArray) else array


def as_rows(array: Floats, width: int) -> Floats:
    """`array` as samples × `width`. A flat array is one channel's samples, or else one sample."""
    if array.ndim == 1 and (width == 1 or len(array) in (0, width)):
        return array.reshape(-1, width)
    if array.ndim != 2 or array.shape[1] != width:
        hint = ": transpose them" if array.ndim == 2 and len(array) == width else ""
        raise InputError(
            f"samples must have the shape (n, {width}), one column per channel, not {array.shape}{hint}"
        )
    return array


def separate_recordings(recordings: Any) -> list[Any]:
    """A list is separate recordings, unless it is one recording spelt as numbers or rows of numbers."""
    if isinstance(recordings, np.ndarray) and recordings.ndim == 3:
        return list(recordings)
    if not isinstance(recordings, list | tuple):
        return [recordings]
    first = recordings[0] if recordings else np.empty((0, 1))
    nested = isinstance(first, list | tuple) and first and np.ndim(first[0])
    return list(recordings) if nested or getattr(first, "shape", ()) else [recordings]
