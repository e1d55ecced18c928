"""CSV, TSV and their relatives, as columns of text."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamdet.common.series import runs_of
from streamdet.recordings.dialect import Dialect, find_dialect, first_lines
from streamdet.recordings.heading import Heading, find_heading, stated_rate
from streamdet.recordings.numbers import as_mask
from streamdet.recordings.types import Cells, RawBatch, RawTable, ReadOptions, Tally

# A spreadsheet's spacer and a sample with no values are both `,,`. Only a longer run is taken for a dropout.
_SHORTEST_DROPOUT = 3
_SUMMARY = re.compile(r'\n"?(?:totals?|sum|mean|average|min|max|count|std\w*)\b.*(?=\n)', re.IGNORECASE)
_FOOT = 2000
_LEAST_TO_HALVE = 1 << 14
_DIGITS = re.compile(r"[-+]?\d+")


class Template:
    """How a file is laid out, as its `first` block shows."""

    def __init__(self, first: str, options: ReadOptions) -> None:
        head = first_lines(first)
        dialect = self.dialect = find_dialect(head, options)
        heading = self.heading = find_heading(rows := dialect.rows(text := dialect.tidy(head)))
        self.stated_rate = stated_rate(rows[: heading.preamble + 1])
        self.lines_above = _lines_of_rows(text, heading.preamble, dialect)
        self._title_lines = 0 if self.stated_rate else _lines_of_rows(text, heading.header.start, dialect)
        self._outline = self._outline_and_body(text)[0]

    def _outline_and_body(self, text: str) -> tuple[list[str], str]:
        """The lines above the samples. A title's digits are left out, as it may give a date or a number."""
        *above, body = text.split("\n", self.lines_above)
        outline = [_DIGITS.sub("0", line) for line in above[: self._title_lines]] + above[self._title_lines :]
        # Without a header, only its spelling tells the first row from one such as 0,1,2.
        if not self.heading.header:
            outline.append(_DIGITS.sub("0", body[: body.find("\n")]))
        return outline, body

    def note_titles(self, tally: Tally) -> None:
        if titles := self.heading.preamble - len(self.heading.header):
            tally.add("rows above the table, skipped", titles)

    def read_alike(self, text: str, numeric: list[int], decimal: str) -> list[Cells] | None:
        """The columns of a whole file that has this layout, and plain numbers in the `numeric` ones."""
        outline, body = self._outline_and_body(self.dialect.tidy(text))
        has_other_rows = self.dialect.without_comments(body)[1] or _SUMMARY.search(body, len(body) - _FOOT)
        if outline != self._outline or self.heading.settings or has_other_rows:
            return None
        columns = _regular_columns(body, self.dialect, self.heading, numeric, decimal)
        # Rows that are empty throughout need a closer look.
        return columns if columns and len(columns[0]) and not all(c.null_count for c in columns) else None


def open_delimited(first: str, blocks: Iterator[str], options: ReadOptions, tally: Tally) -> RawTable:
    template = Template(first, options)
    template.note_titles(tally)
    dialect, heading = template.dialect, template.heading
    *above, body = dialect.tidy(first).split("\n", template.lines_above)
    texts: Iterable[str] = itertools.chain([body], map(dialect.tidy, blocks))
    if re.match(r'\s*"?[-+.\d]', body):
        texts = (_without_totals(text, tally) for text in texts)
    header = above[-1] if any(heading.names) else ""
    batches = _without_spacers(_batches(texts, header, dialect, heading, tally), tally)
    rate = template.stated_rate
    return RawTable(heading.names, batches, heading.units, stated_rate=rate, template=template)


def _lines_of_rows(text: str, count: int, dialect: Dialect) -> int:
    """How many lines the first `count` rows take, with blank lines and line ends in quotes."""
    cut = 0
    while count:
        end = text.index("\n", cut) + 1
        while text.count(dialect.quote, cut, end) % 2 and text.count(dialect.quote) % 2 == 0:
            end = text.find("\n", end) + 1 or len(text)
        count = max(count - len(dialect.rows(text[cut:end])), 0)
        cut = end
    return text.count("\n", 0, cut)


def _without_totals(text: str, tally: Tally) -> str:
    """Drop the sums and averages that a spreadsheet puts under a table."""
    foot, count = _SUMMARY.subn("", text[-_FOOT:])
    if not count:
        return text
    tally.add("summary rows under the table, skipped", count)
    return text[:-_FOOT] + foot


def _batches(
    texts: Iterable[str], header: str, dialect: Dialect, heading: Heading, tally: Tally
) -> Iterator[RawBatch]:
    # A logger that restarts, or files joined end to end, repeat the header: that is a gap.
    repeated = re.compile(rf"^\ufeff?{re.escape(header)}\n", re.MULTILINE)
    letter = next(filter(str.isalpha, header), header)
    gap = False
    for text in texts:
        # Looking for one letter is much quicker than for the header, and rows of numbers have none.
        restarted = header and letter in text and header in text
        for place, part in enumerate(repeated.split(text) if restarted else [text]):
            gap = gap or place > 0
            part, comments = dialect.without_comments(part)
            if comments:
                tally.add("comment lines, skipped", comments)
            columns = _columns(part, dialect, heading, tally)
            for setting in heading.settings:
                columns[setting] = pa.nulls(len(columns[0]), pa.string())
            if len(columns[0]):
                yield RawBatch(columns, gap)
                gap = False


def _columns(text: str, dialect: Dialect, heading: Heading, tally: Tally) -> list[Cells]:
    if columns := _regular_columns(text, dialect, heading):
        return columns
    # One row that was cut short must not send the whole block the slow way.
    cut = text.find("\n", len(text) // 2, -1) + 1
    if cut and len(text) > _LEAST_TO_HALVE and dialect.quote not in text:
        halves = [_columns(half, dialect, heading, tally) for half in (text[:cut], text[cut:])]
        return [pa.concat_arrays(pair) for pair in zip(*halves, strict=True)]
    return _ragged_columns(text, dialect, heading, tally)


def _regular_columns(
    text: str, dialect: Dialect, heading: Heading, numeric: Sequence[int] = (), decimal: str = "."
) -> list[Cells] | None:
    """As text, but for the `numeric` ones. None unless Arrow can read every row."""
    # Arrow would keep a quote after a space as part of the cell.
    if dialect.quote in text and (text.count(dialect.quote) % 2 or f'{dialect.separator} "' in text[:1000]):
        return None
    types = {str(at): pa.string() for at in range(heading.width)} | {str(at): pa.float64() for at in numeric}
    data = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=list(types)),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, quote_char=dialect.quote),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                null_values=[""],
                strings_can_be_null=True,
                decimal_point=decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return columns + [pa.nulls(len(table), pa.string()) for _ in heading.names[heading.width :]]


def _ragged_columns(text: str, dialect: Dialect, heading: Heading, tally: Tally) -> list[Cells]:
    """The slow way, for rows of unequal length."""
    width = len(heading.names)
    rows = dialect.rows(text)
    for place, row in enumerate(rows):
        if any(row[width:]):
            # There is no telling which cell belongs to which column.
            tally.add("rows with too many cells, read as missing", 1, repr(dialect.separator.join(row)[:60]))
            rows[place] = ["nan"] * width
        elif len(row) < heading.width and any(row):
            tally.add("rows with too few cells", 1, repr(dialect.separator.join(row)[:60]))
    return [
        pa.array([(row[place] or None) if place < len(row) else None for row in rows], pa.string())
        for place in range(width)
    ]


def _without_spacers(batches: Iterable[RawBatch], tally: Tally) -> Iterator[RawBatch]:
    waiting, gap = 0, False  # Empty rows at the end of a batch wait for what follows them.
    for batch in batches:
        columns, gap = batch.columns, gap or batch.gap
        if len(columns) > 1 and (waiting or all(column.null_count for column in columns)):
            columns = [pa.concat_arrays([pa.nulls(waiting, pa.string()), column]) for column in columns]
            keep = np.logical_or.reduce([as_mask(pc.is_valid(column)) for column in columns])
            waiting = 0
            for start, stop in runs_of(~keep).tolist():
                if stop == len(keep):
                    waiting = stop - start
                elif stop - start >= _SHORTEST_DROPOUT:
                    keep[start:stop] = True
                else:
                    tally.add("empty rows, skipped", stop - start)
            columns = [column.filter(pa.array(keep)) for column in columns]
        if len(columns[0]):
            yield RawBatch(columns, gap)
            gap = False
    if waiting:
        tally.add("empty rows, skipped", waiting)
