"""Which columns are taken as channels, clock and label, given the options and a model's channels."""

import itertools
import re

import msgspec

from streamdet.errors import InputError
from streamdet.recordings.column_names import TIME_NAME, locate, unit_of
from streamdet.recordings.columns import LABEL_NAME, Column, Table, has_names, runs_like_a_clock
from streamdet.recordings.numbers import filled
from streamdet.recordings.types import SEGMENT_COLUMN, Tally
from streamdet.signals.names import bare, find, listed


class Roles(msgspec.Struct, frozen=True):
    channels: list[int]
    names: tuple[str, ...] | None  # of the channels; None without a header
    times: list[int]  # candidates, the likeliest first
    label: int | None
    sessions: list[int]  # a change of value in any of these is a gap


def _given(table: Table, option: str, wanted: str | None, usual: list[int]) -> list[int]:
    """The column that an option names, none for "none", and else the `usual` ones."""
    if wanted is None:
        return usual
    return [] if wanted.lower() == "none" else [table.locate(option, wanted)]


def time_candidates(table: Table) -> list[int]:
    return _given(table, "--time", table.options.time, table.of_kind("time"))


def assign_roles(table: Table) -> Roles:
    """Decide from the first rows. The options and a model's channels overrule every guess."""
    columns, options = table.columns, table.options
    names = [column.name for column in columns]
    times = time_candidates(table)
    unnamed_text = [place for place in table.of_kind("text") if not names[place]]
    worded = [place for place in table.of_kind("marker") if not len(columns[place].values)]
    label = _given(table, "--label", options.label, table.of_kind("label") + unnamed_text + worded)[:1]
    filters = [table.locate("--where", condition.partition("=")[0]) for condition in options.where]
    usual = [place for place in table.of_kind("channel") if place not in times + label + filters]
    channels = choose_channels(table, names, [column.title for column in columns], usual)
    if not channels:
        seen = ", ".join(f"{column.title!r} is {column.kind}" for column in columns[:12])
        raise InputError(f"no column looks like a channel ({seen}): name them with --columns")
    own = tuple(bare(names[place]) for place in channels)
    named = all(own) and own != tuple(map(str, range(len(own))))
    if table.like is None and not options.columns:
        given = filters + (times if options.time else []) + (label if options.label else [])
        _note_guesses([column for place, column in enumerate(columns) if place not in given], table.tally)
    times, label, sessions = (
        [place for place in places if place not in channels]
        for places in (times, label, table.of_kind("session", "cycle"))
    )
    return Roles(channels, own if named else None, times, label[0] if label else None, sessions)


def _note_guesses(columns: list[Column], tally: Tally) -> None:
    """Name the numbers left out on anything less than a plain name, and the channels that may be clocks."""
    left_out = []
    for column in columns:
        if column.kind == "cycle count":
            tally.add(f"{column.title!r} counts cycles: to judge each of them whole, fit with --window cycle")
        elif column.kind == "channel" and runs_like_a_clock(column.values, expected=False):
            tally.add(
                f"{column.title!r} only ever rises, and is taken as a channel: if it is a clock, give --time"
            )
        elif column.kind != "channel" and len(column.values) and not _is_plainly_named(column):
            left_out.append(f"{column.title!r} ({column.kind})")
    if left_out:
        choices = "--columns can choose them"
        if any(column.kind == "marker" for column in columns):
            choices += ", and --label takes one that marks faults"
        tally.add(f"numbers that are not taken as channels: {', '.join(left_out[:12])}; {choices}")


def _is_plainly_named(column: Column) -> bool:
    if column.kind == "time":
        return bool(TIME_NAME.fullmatch(column.phrase) or unit_of(column.name) or column.name in ("t", "ts"))
    is_label = bool(LABEL_NAME.fullmatch(column.phrase))
    return is_label or column.kind in ("quality", "cycle") or column.name == SEGMENT_COLUMN


def _chosen(wanted: tuple[str, ...], names: list[str]) -> list[int]:
    places: list[int] = []
    for entry in wanted:
        for item in [entry] if find(entry, names) is not None else entry.split(","):
            span = re.fullmatch(r"(\d{1,4})-(\d{1,4})", item.strip())
            items = map(str, range(int(span[1]), int(span[2]) + 1)) if span else [item.strip()]
            places += [locate("--columns", one, names) for one in items]
    if len(set(places)) < len(places):
        raise InputError("--columns gives a column twice: give each once")
    return places


def choose_channels(table: Table, names: list[str], titles: list[str], usual: list[int]) -> list[int]:
    """The places among `names` of those of --columns, or else the `usual` ones, in the model's order."""
    options, like = table.options, table.like
    channels = _chosen(options.columns, names) if options.columns else usual
    if like is None:
        return channels
    if has_names(like) and any(names[place] for place in channels or range(len(names))):
        preferred = [name if place in channels else "" for place, name in enumerate(names)]
        allowed = preferred if options.columns else names
        places = [find(name, preferred if name in preferred else allowed) for name in like.channels]
        absent = [name for name, place in zip(like.channels, places, strict=True) if place is None]
        if not absent and len(set(places)) == len(places):
            return [place for place in places if place is not None]
        if not options.columns:
            raise InputError(
                f"no column is called {listed(absent or like.channels)}; there are {listed(allowed)}: "
                f"give --columns with the ones that stand for {listed(like.channels)}, in that order"
            )
    if len(channels) != len(like.channels):
        found = listed([titles[place] for place in channels]) or "none"
        raise InputError(
            f"expected {len(like.channels)} channels, found {len(channels)} ({found}): "
            "choose them with --columns"
        )
    return channels


def refuse_interleaving(table: Table) -> None:
    """Rows of several sensors in turn would read as one wildly jumping sensor."""
    for place, (column, cells) in enumerate(zip(table.columns, table.first, strict=True)):
        if column.kind not in ("identifier", "session", "marker", "text") or column.name == SEGMENT_COLUMN:
            continue
        texts = filled(cells, 200)
        distinct = len(set(texts))
        changes = sum(a != b for a, b in itertools.pairwise(texts))
        if changes <= max(len(texts) / 4, 8) or distinct > len(texts) / 4:
            continue
        names_a_source = column.kind in ("identifier", "session") or column.phrase in ("", "tag")
        in_fixed_order = not len(column.values) and texts[distinct:] == texts[:-distinct]
        if names_a_source or in_fixed_order:
            raise InputError(
                f"rows of {listed(sorted(set(texts)))} alternate in {column.title!r}, and only a table with "
                "a time and one column of values can be split by tag: "
                f"give --value, or choose one, as in --where {f'{column.name or place + 1}={texts[0]}'!r}"
            )
