"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa

from streamdet.recordings.formats.dataframe import flat_columns
from streamdet.recordings.types import BATCH_VALUES, OpenRequest, RawBatch, RawTable


def open_parquet(request: OpenRequest) -> RawTable:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(request.path, buffer_size=1 << 20, pre_buffer=False)

    def batches() -> Iterator[RawBatch]:
        done, rows = 0, max(BATCH_VALUES // max(len(file.schema), 1), 1)
        with file:
            for batch in file.iter_batches(rows, use_threads=False):
                done += len(batch)
                request.report(done / file.metadata.num_rows)
                yield RawBatch(flat_columns(pa.table(batch))[1])

    return RawTable(flat_columns(file.schema_arrow.empty_table())[0], batches())
