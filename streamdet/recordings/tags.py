"""Telling a long table, with a row for each reading of a tag, from an ordinary one."""

import re
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamdet.recordings.clock import Clock
from streamdet.recordings.column_names import ANY_TAG, DEVICE, TAG, VALUE
from streamdet.recordings.columns import Table
from streamdet.recordings.types import Cells, RawBatch
from streamdet.signals import units

JOINT = "\x1f"  # between the parts of a tag that is spread over several columns


class LongColumns(msgspec.Struct, frozen=True):
    """The columns that a long table would have. Whether it is one, `mixes_tags` says."""

    tags: list[int]
    tags_named: bool  # False where only their being text speaks for them
    value: int


def long_columns(table: Table) -> LongColumns | None:
    """None unless there is a single column of values, and another that could hold tags."""
    columns, options = table.columns, table.options

    def named(pattern: re.Pattern[str] | str) -> list[int]:
        return [place for place, column in enumerate(columns) if re.fullmatch(pattern, column.phrase)]

    numeric = table.of_kind("channel")
    # Home Assistant calls every value a state, and may add columns of attributes.
    states = named("state") if named("entity id") or not numeric else []
    values = [table.locate("--value", options.value)] if options.value else named(VALUE) or states or numeric
    if len(values) != 1:
        return None
    likeliest_first = dict.fromkeys(named(TAG) + named(ANY_TAG) + named(DEVICE) + named("type"))
    tags = [place for place in likeliest_first if columns[place].kind not in ("channel", "empty")]
    tags = [table.locate("--tag", options.tag)] if options.tag else tags
    texts = [place for place in table.of_kind("text") if place not in values]
    return LongColumns(tags or texts, bool(tags), values[0]) if tags or texts else None


def read_tags(cells: list[Cells], places: list[int]) -> Cells:
    parts = [pc.utf8_trim_whitespace(cells[place].cast(pa.string()).fill_null("")) for place in places]
    return (pc.binary_join_element_wise(*parts, JOINT) if len(parts) > 1 else parts[0]).dictionary_encode()


def mixes_tags(
    batches: Iterable[RawBatch], long: LongColumns, clock: Clock
) -> Iterator[tuple[RawBatch, bool]]:
    """Each batch, and whether it shows several series: tags alternate, or time starts again at a new one.

    A column that only marks one phase after another, as a label does, shows neither.
    """
    last_row: list[Cells] = []
    for batch in batches:
        cells = batch.columns
        if [column.type for column in last_row] == [column.type for column in cells]:
            cells = [pa.concat_arrays(pair) for pair in zip(last_row, cells, strict=True)]
        last_row = [column[-1:] for column in cells]
        tags = read_tags(cells, long.tags)
        codes = tags.indices.to_numpy()
        changes = np.flatnonzero(np.diff(codes))
        if not len(changes) or len(tags.dictionary) > len(codes) * 0.75:
            yield batch, False
            continue
        times = clock.read(cells, afresh=True)
        steps = np.diff(times)
        forwards = 1 if (steps > 0).sum() >= (steps < 0).sum() else -1
        starts_again = (forwards * steps[changes] < 0).mean() > 0.5
        if long.tags_named:
            lone_rows = np.count_nonzero(np.diff(changes) == 1)
            yield batch, bool(starts_again or lone_rows >= max(2, len(changes) / 4))
        else:
            yield batch, bool((starts_again and units.is_date(times[0])) or len(changes) > len(codes) / 4)
