"""What each column of a table is, by its name and its first rows."""

import itertools
import re
from collections.abc import Iterator

import msgspec
import numpy as np
import pyarrow as pa

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.column_names import BOOKKEEPING, TIME_NAME, is_time_name, locate, phrase
from streamdet.recordings.numbers import NumberColumn, filled, is_text
from streamdet.recordings.quality import Mark, marks_among
from streamdet.recordings.stamps import are_compact_stamps, fits_format, looks_like_stamps
from streamdet.recordings.types import SEGMENT_COLUMN, Cells, HasChannels, RawTable, ReadOptions, Tally
from streamdet.recordings.values import decimal_mark, unix_time
from streamdet.signals.names import bare, is_cycle_number, matchable, split_unit
from streamdet.signals.samples import MAX_CHANNELS

_TIME_PART = re.compile(
    r"year|month|day|hour|minute|second|(milli|micro|nano|[mun])sec(ond)?|dt|delta (t|time)"
)
_SECONDS = re.compile(r"(milli)?sec(ond)?s?|ms")
_LABEL_WORDS = r"class|anomaly|anomalous|activity|annotation|ground ?truth|faulty?|attack|failure|outlier"
LABEL_NAME = re.compile(rf"(.* )?labels?|(is )?({_LABEL_WORDS})( (id|code|type))?|gt")
# A name like these marks a column of text, or of 0 and 1. Other numbers under it are a sensor's.
_LIKE_LABEL = re.compile(rf"(.* )?(labels?|{_LABEL_WORDS})( .*)?|target|is \w+")
_LIKE_FLAG = re.compile(r"(.* )?(change ?point|marker|event|flag)")
_MARKER = re.compile(r"change ?point|marker|event|flag|state|status|mode|condition|category|tag")
_SESSION = re.compile(r"(subject|user|participant|session|trial|run|recording|segment|capture)( ?(id|no))?")
_SOURCE = re.compile(
    r"(sensor|device|stream|node|channel|machine|topic|tag)( ?(id|name|type|index))?|type|name|id"
)
_COUNTER = re.compile(
    r"|unnamed \d+|index( level \d+)?|idx|i|n|no|nr|count|(.* )?(counter|seq|sequence|index)"
    r"|(samples?|rows?|packet|frame|record|line|scan)( ?(no|nr|num|number|count))?"
)


class Column(msgspec.Struct):
    """One column, as its first rows show it."""

    name: str
    title: str  # for messages
    phrase: str  # the words of the name, in lower case and with single spaces
    # channel, time, time part, label, marker, session, cycle, cycle count, identifier, counter, quality,
    # text or empty
    kind: str
    numbers: NumberColumn
    values: Floats  # the finite ones
    texts: list[str]  # of its first cells that hold something
    mark: Mark | None = None  # of a quality


class Table(msgspec.Struct, frozen=True):
    """A table whose first rows have been seen, and how it is to be read."""

    raw: RawTable  # Its batches still begin with the first.
    first: list[Cells]
    columns: list[Column]
    options: ReadOptions
    like: HasChannels | None
    tally: Tally

    @property
    def stated_rate(self) -> float | None:
        return self.options.rate or self.raw.rate or self.raw.stated_rate

    def of_kind(self, *kinds: str) -> list[int]:
        return [place for kind in kinds for place, column in enumerate(self.columns) if column.kind == kind]

    def locate(self, option: str, wanted: str) -> int:
        return locate(option, wanted, [column.name for column in self.columns])


def is_monotonic(values: Floats) -> bool:
    """Whether the values go one way, but for a few rows out of order."""
    steps = np.diff(values)
    return bool(min((steps < 0).sum(), (steps > 0).sum()) <= 0.05 * len(steps))


def has_names(like: HasChannels) -> bool:
    return bool(matchable(like.channels, like.named))


def inspect_columns(
    table: RawTable, first: list[Cells], options: ReadOptions, like: HasChannels | None
) -> list[Column]:
    """Each column by itself first, and then by what the others and the file's format say."""
    if len(first) > MAX_CHANNELS:
        raise InputError(f"there are {len(first):,} columns, over {MAX_CHANNELS:,}: write one sample a row")
    names, declared = list(table.names), table.channels
    if SEGMENT_COLUMN in names:
        declared = tuple(range(names.index(SEGMENT_COLUMN) + 1, len(names)))
        names = [name.removeprefix("'") for name in names]
    elif any(name.startswith(SEGMENT_COLUMN[:-1]) for name in names):
        raise InputError("it was written by a newer release of streamdet: upgrade to read it")
    columns = list(_each_alone(names, first, options))
    has_minutes = any(name.lower() in ("minute", "minutes") for name in names)
    for place, column in enumerate(columns):
        if column.kind == "time" and has_minutes and _SECONDS.fullmatch(column.name.lower()):
            column.kind = "time part"  # It starts again each minute.
        if declared is not None and column.name != SEGMENT_COLUMN:
            column.kind = "channel" if place in declared else column.kind.replace("channel", "marker")
    leftmost, is_in_seconds = columns[0], table.units[:1] in (("s",), ("second",), ("seconds",))
    if table.stated_rate and _counts(leftmost.values):
        leftmost.kind = "counter"
    elif leftmost.kind == "channel" and is_in_seconds and runs_like_a_clock(leftmost.values, expected=True):
        leftmost.kind = "time"
    _find_cycle_numbers(columns, options.cycle)
    if declared is None:
        _find_qualities(columns, options, like)
        _find_unnamed_kinds(columns, first, like)
    return columns


def _each_alone(names: list[str], first: list[Cells], options: ReadOptions) -> Iterator[Column]:
    all_texts = [filled(cells, 200) for cells in first]
    file_mark = decimal_mark(itertools.chain.from_iterable(all_texts))
    for place, (name, cells, texts) in enumerate(zip(names, first, all_texts, strict=True), 1):
        is_spelt = is_text(cells) or pa.types.is_boolean(cells.type)
        numbers = NumberColumn(texts if is_spelt else [], options.decimal, file_mark)
        name = name or numbers.prefix.strip(":= ")
        kind = _content(cells, texts, numbers, options.time_format, bool(name))
        values = numbers.read(cells)[0] if kind == "channel" else np.empty(0)
        values = values[np.isfinite(values)]
        if kind in ("channel", "text") and (name or any(names)):
            kind = _kind_by_name(name, kind == "channel", values, numbers.is_switch)
        yield Column(name, name or f"column {place}", phrase(bare(name)), kind, numbers, values, texts)


def _find_cycle_numbers(columns: list[Column], given: str | None) -> None:
    """A name alone does not tell, as `stroke` may be a travel, which changes from row to row."""

    def changes(column: Column) -> int:
        return int(np.count_nonzero(np.diff(column.values)))

    named = (each for each in columns if is_cycle_number(each.name) and not (each.values % 1).any())
    # Beside the one that changes most, `part` may name the product.
    found = max((each for each in named if 5 * changes(each) <= len(each.values)), key=changes, default=None)
    if given and given != "auto":
        found = columns[locate("--cycle", given, [column.name for column in columns])]
    if found and given:
        found.kind = "cycle"
    elif found and found.kind == "channel" and set(np.diff(found.values).tolist()) == {0, 1}:
        found.kind = "cycle count"  # As a channel it would soon be H1.


def example_record(columns: list[Column]) -> dict[str, object]:
    """One cell of each column, by its title. It is a fraction if the column has any."""
    record: dict[str, object] = {column.title: "".join(column.texts[:1]) for column in columns}
    numeric = (column for column in columns if len(column.values) and not column.numbers.is_switch)
    return record | {each.title: float(each.values[np.argmax(each.values[:200] % 1)]) for each in numeric}


def _find_qualities(columns: list[Column], options: ReadOptions, like: HasChannels | None) -> None:
    """A column that is asked for as a channel or a label is none."""
    titles, given = [column.title for column in columns], options.quality
    if given not in (None, "none"):
        given = titles[locate("--quality", given or "", titles)]
    wanted = {*(like.channels if like else ()), *",".join(options.columns).split(","), options.label}
    for mark in marks_among(example_record(columns), given):
        if mark.name not in wanted:
            column = columns[titles.index(mark.name)]
            column.mark, column.kind = mark, "quality" if mark.word else column.kind


def _content(
    cells: Cells, texts: list[str], numbers: NumberColumn, time_format: str | None, is_named: bool
) -> str:
    """What a column is by its cells alone. Any numbers make a channel."""
    if not texts:
        return "empty"
    if are_compact_stamps(texts) or (time_format and fits_format(texts, time_format)):
        return "time"
    if is_text(cells):
        if numbers.is_hexadecimal:
            return "hexadecimal"
        if numbers.mostly_numbers or (numbers.is_switch and is_named):
            return "channel"
        return "time" if looks_like_stamps(texts) else "text"
    if pa.types.is_temporal(cells.type):
        return "time"
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return "channel" if any(test(cells.type) for test in numeric) else "text"


def _kind_by_name(name: str, numbers: bool, values: Floats, is_switch: bool) -> str:
    """For a column of `numbers` or of text. Its content must agree: `cycle time` and `T` can be sensors."""
    words, unit = phrase(bare(name)), split_unit(name)[1]
    steps, whole = np.diff(values), bool((values == np.round(values)).all())
    if name == SEGMENT_COLUMN:
        return "session"
    if TIME_NAME.fullmatch(words):
        return "time"
    moves_one_way = is_monotonic(values) and (steps.any() or not len(steps))
    if numbers and is_time_name(name):
        if len(values) and unix_time(values.min()):
            return "time"
        # A capital T is as often a temperature, which may rise too, but not in equal steps.
        if moves_one_way and (name.rpartition(".")[2].strip() != "T" or _are_mostly_even(steps)):
            return "time"
    if _TIME_PART.fullmatch(words) and (whole or (values >= 0).all()):
        return "time" if (steps > 0).all() else "time part"
    if not whole:
        return "channel"
    few_values, switch = len(np.unique(values)) <= 32, bool(np.isin(values, (0, 1)).all())
    rising = bool((steps < 0).sum() <= 0.05 * len(steps))
    last_word = words.rpartition(" ")[2]
    kinds = {
        "session": _SESSION.fullmatch(words) and (few_values or not unit),
        "label": (LABEL_NAME.fullmatch(words) and few_values) or (_LIKE_LABEL.fullmatch(words) and switch),
        "marker": (_MARKER.fullmatch(words if numbers else last_word) and few_values and not is_switch)
        or (_LIKE_FLAG.fullmatch(words) and switch),
        "identifier": _SOURCE.fullmatch(words) and (few_values or last_word == "index"),
        "counter": numbers and ((_COUNTER.fullmatch(words) and rising) or BOOKKEEPING.fullmatch(words)),
    }
    return next((kind for kind, fits in kinds.items() if fits), "channel" if numbers else "text")


def _find_unnamed_kinds(columns: list[Column], first: list[Cells], like: HasChannels | None) -> None:
    """Clocks, counters and codes with no name to give them away. They stand before or after the channels."""
    left = [place for place, column in enumerate(columns) if column.kind == "channel"]
    headless = not any(column.name for column in columns)
    wanted = len(like.channels) if like and (headless or not has_names(like)) else None
    fractional = any(re.search("[.,]", text) for place in left for text in columns[place].texts[:20])
    has_time, count = any(column.kind == "time" for column in columns), len(left)

    def is_code(column: Column) -> bool:
        steady = int(np.count_nonzero(np.diff(column.values))) <= 0.02 * len(column.values)
        return headless and fractional and steady and all(map(str.isdecimal, column.texts))

    clock = None
    while len(left) > (wanted or 1):
        column, values = columns[left[0]], columns[left[0]].values
        before_text = any(each.kind == "text" for each in columns[left[0] : left[-1]])
        if is_code(column) or (headless and before_text and len(set(column.texts)) == 1):
            column.kind = "session" if len(left) == count else "identifier"
        elif column.name and wanted is None:
            break
        elif runs_like_a_clock(values, expected=wanted is not None) and (_counts(values) or not has_time):
            wraps = values[0] < 1e9 and (np.diff(values) < 0).sum() > 2
            column.kind = "counter" if _counts(values) else "time part" if wraps else "time"
            if column.kind == "time":
                has_time, clock = True, values
        elif is_code(columns[left[-1]]) and is_text(first[left[-1]]):
            columns[left[-1]].kind = "label"
        else:
            break
        left = [place for place in left if columns[place].kind == "channel"]
    for place in left:  # An oscilloscope repeats its clock beside each channel.
        if clock is not None and np.array_equal(columns[place].values, clock):
            columns[place].kind = "time"


def _are_mostly_even(steps: Floats) -> bool:
    usual = np.median(steps) if len(steps) else 0.0
    return bool((np.abs(steps - usual) < 0.1 * abs(usual)).sum() >= 0.9 * len(steps))


def _counts(values: Floats) -> bool:
    return bool(len(values) > 1 and np.median(np.diff(values)) == 1 and values[0] < 1e9)


def runs_like_a_clock(values: Floats, expected: bool) -> bool:
    """Whether the values advance as a clock or a counter does, and as no sensor would."""
    steps = np.diff(values)
    if not (steps > 0).any() or (steps < 0).sum() > 0.02 * len(steps):
        return False
    if values[0] >= 1e9:
        return True
    if (steps > 0).mean() < 0.9 or not (expected or len(steps) >= 8):
        return False
    usual = np.median(steps)
    return bool((np.abs(steps - usual) <= 0.75 * usual).mean() >= 0.7)
