"""A label column: its cells as text, and the stretches of a recording that carry given labels."""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.types import Cells, Chunk, Labels

_NORMAL = frozenset({"0", "false", "no", "normal", "ok", "healthy", "good", "baseline", "nominal", "h0"})


def canonical(label: str) -> str:
    """One spelling for the labels that differ only by case, spaces or a needless decimal.

    >>> canonical(" Walking"), canonical("1.0"), canonical("0,00")
    ('walking', '1', '0')
    """
    return re.sub(r"^(-?\d+)[.,]0*(e\+?0+)?$", r"\1", label.strip().casefold())


def read_labels(cells: Cells) -> Labels:
    """Each cell's canonical text; an empty cell gives the empty label."""
    try:
        coded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    except pa.ArrowException:
        raise InputError(f"a column of {cells.type} cannot hold labels: give another --label") from None
    names = np.array([canonical(name) for name in coded.dictionary.to_pylist()], dtype=object)
    return np.asarray(names[coded.indices.to_numpy()])


def usual_normal(labels: Iterable[str]) -> set[str]:
    """Those of `labels` that mean healthy by convention. A sample left unlabelled is not assumed to be."""
    return set(labels) & _NORMAL


def runs(pieces: Iterable[Chunk]) -> Iterator[tuple[str, Floats]]:
    """Each unbroken stretch that has one label."""
    for piece in pieces:
        if piece.labels is None:
            yield "", piece.samples
            continue
        changes = np.flatnonzero(piece.labels[1:] != piece.labels[:-1]) + 1
        for start, stop in itertools.pairwise([0, *changes.tolist(), len(piece.labels)]):
            yield piece.labels[start], piece.samples[start:stop]
