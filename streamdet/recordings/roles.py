"""Which columns are taken as channels, clock and label, given the options and a model's channels."""

import itertools
import re

import msgspec

from streamdet.errors import InputError
from streamdet.recordings.column_names import TIME_NAME, locate, unit_of
from streamdet.recordings.columns import LABEL_NAME, Column, has_names, runs_like_a_clock
from streamdet.recordings.numbers import filled
from streamdet.recordings.types import SEGMENT_COLUMN, Cells, HasChannels, ReadOptions, Tally
from streamdet.signals.names import bare, find, listed


class Roles(msgspec.Struct, frozen=True):
    columns: list[Column]
    channels: list[int]
    names: tuple[str, ...] | None  # of the channels; None without a header
    times: list[int]  # candidates, the likeliest first
    label: int | None
    sessions: list[int]  # a change of value in any of these is a gap

    @property
    def numbers_cycles(self) -> bool:
        return any(self.columns[place].kind == "cycle" for place in self.sessions)


def _of_kind(columns: list[Column], kind: str) -> list[int]:
    return [place for place, column in enumerate(columns) if column.kind == kind]


def time_candidates(columns: list[Column], options: ReadOptions) -> list[int]:
    if options.time is None:
        return _of_kind(columns, "time")
    if options.time.lower() == "none":
        return []
    return [locate("--time", options.time, [column.name for column in columns])]


def assign_roles(
    columns: list[Column], first: list[Cells], options: ReadOptions, like: HasChannels | None, tally: Tally
) -> Roles:
    """Decide from the `first` rows. The options and the channels of `like` overrule every guess."""
    names = [column.name for column in columns]
    times = time_candidates(columns, options)
    unnamed_text = [place for place in _of_kind(columns, "text") if not names[place]]
    worded = [place for place in _of_kind(columns, "marker") if not len(columns[place].values)]
    label = next(iter(_of_kind(columns, "label") + unnamed_text + worded), None)
    if options.label is not None:
        label = None if options.label.lower() == "none" else locate("--label", options.label, names)
    filters = [locate("--where", condition.partition("=")[0], names) for condition in options.where]
    channels = [place for place in _of_kind(columns, "channel") if place not in (*times, label, *filters)]
    channels = choose_channels(names, [column.title for column in columns], channels, options, like)
    if not channels:
        seen = ", ".join(f"{column.title!r} is {column.kind}" for column in columns[:12])
        raise InputError(f"no column looks like a channel ({seen}): name them with --columns")
    _refuse_interleaving(columns, first)
    own = [bare(names[place]) for place in channels]
    named = all(own) and own != [str(place) for place in range(len(own))]
    if like is None and not options.columns:
        given = [*filters, *(times if options.time else ()), *([label] if options.label else ())]
        _note_guesses([column for place, column in enumerate(columns) if place not in given], tally)
    times = [place for place in times if place not in channels]
    sessions = [
        place for place in _of_kind(columns, "session") + _of_kind(columns, "cycle") if place not in channels
    ]
    label = None if label in channels else label
    return Roles(columns, channels, tuple(own) if named else None, times, label, sessions)


def _note_guesses(columns: list[Column], tally: Tally) -> None:
    """Name the numbers left out on anything less than a plain name, and the channels that may be clocks."""
    left_out = []
    for column in columns:
        plainly_time = (
            TIME_NAME.fullmatch(column.phrase) or unit_of(column.name) or column.name in ("t", "ts")
        )
        plain = (
            column.name == SEGMENT_COLUMN
            or column.kind in ("quality", "cycle")
            or LABEL_NAME.fullmatch(column.phrase)
        )
        if column.kind == "cycle count":
            tally.add(f"{column.title!r} counts cycles: to judge each of them whole, fit with --window cycle")
        elif column.kind == "channel" and runs_like_a_clock(column.values, expected=False):
            tally.add(
                f"{column.title!r} only ever rises, and is taken as a channel: if it is a clock, give --time"
            )
        elif (
            column.kind != "channel"
            and len(column.values)
            and not (plainly_time if column.kind == "time" else plain)
        ):
            left_out.append(f"{column.title!r} ({column.kind})")
    if left_out:
        choices = "--columns can choose them"
        if any(column.kind == "marker" for column in columns):
            choices += ", and --label takes one that marks faults"
        tally.add(f"numbers that are not taken as channels: {', '.join(left_out[:12])}; {choices}")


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


def choose_channels(
    names: list[str], titles: list[str], usual: list[int], options: ReadOptions, like: HasChannels | None
) -> list[int]:
    """The places of the channels: those of --columns or else the `usual` ones, in the order of `like`."""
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


def _refuse_interleaving(columns: list[Column], first: list[Cells]) -> None:
    """Rows of several sensors in turn would read as one wildly jumping sensor."""
    for place, (column, cells) in enumerate(zip(columns, first, strict=True)):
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
