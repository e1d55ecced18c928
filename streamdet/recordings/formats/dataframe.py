"""pandas and Polars data frames, and Arrow tables."""

from typing import Any

import pyarrow as pa

from streamdet.errors import InputError
from streamdet.recordings.column_names import is_time_name
from streamdet.recordings.types import BATCH_VALUES, Cells, RawBatch, RawTable


def open_dataframe(dataframe: Any) -> RawTable:
    try:
        table = _from_pandas(dataframe) if hasattr(dataframe, "index") else pa.table(dataframe)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"cannot be read ({error}): give each column a name and a type of its own") from None
    names, columns = flat_columns(table)
    rows = max(BATCH_VALUES // max(len(names), 1), 1)
    starts = range(0, len(table) if names else 0, rows)
    return RawTable(names, (RawBatch([cells[at : at + rows] for cells in columns]) for at in starts))


def _from_pandas(dataframe: Any) -> Any:
    """An index that holds times becomes the first column. Any other index only numbers the rows."""
    if dataframe.ndim == 1:
        dataframe = dataframe.to_frame(name=0)
    numbered = list(dataframe.columns) == list(range(dataframe.shape[1]))
    names = ["" if numbered else str(name) for name in dataframe.columns]
    columns = [pa.array(dataframe.iloc[:, place], from_pandas=True) for place in range(len(names))]
    for level in range(dataframe.index.nlevels):
        index = dataframe.index.get_level_values(level)
        index = index.to_timestamp() if hasattr(index, "to_timestamp") else index
        if index.dtype.kind in "mM" or (index.name is not None and is_time_name(str(index.name))):
            names.insert(0, "" if numbered else str(index.name or "time"))
            columns.insert(0, pa.array(index, from_pandas=True))
    return pa.table(columns, names=names)


def flat_columns(table: Any) -> tuple[tuple[str, ...], list[Cells]]:
    """A table's names and columns, with a struct's fields as `outer.inner`, and all text of one type."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return tuple(table.column_names), [_plain(column.combine_chunks()) for column in table.columns]


def _plain(cells: Cells) -> Cells:
    if pa.types.is_dictionary(cells.type):
        cells = _plain(cells.dictionary).take(cells.indices)
    return cells.cast(pa.string()) if str(cells.type) in ("large_string", "string_view") else cells
