"""Wide tables: a row for each sample, and a column for each channel."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.channels import ChannelReader
from streamdet.recordings.clock import Clock
from streamdet.recordings.labels import read_labels
from streamdet.recordings.numbers import are_empty
from streamdet.recordings.roles import Roles
from streamdet.recordings.row_order import in_order
from streamdet.recordings.types import SEGMENT_COLUMN, Layout, Mask, RawBatch, ReadOptions, SampleBlock, Tally
from streamdet.signals import units
from streamdet.signals.hold import default_max_age
from streamdet.signals.names import listed


def wide_layout(source: str, roles: Roles, clock: Clock) -> Layout:
    used = {*roles.channels, *clock.places, roles.label}
    ignored = [
        (
            column.title,
            {"channel": "not chosen", "cycle": "it numbers the cycles"}.get(column.kind, column.kind),
        )
        for place, column in enumerate(roles.columns)
        if place not in used and column.title != SEGMENT_COLUMN and (column.name or column.kind != "empty")
    ]
    return Layout(
        source=source,
        channels=roles.names or tuple(map(str, range(len(roles.channels)))),
        named=roles.names is not None,
        columns=tuple(roles.columns[place].title for place in roles.channels),
        rate=clock.rate,
        time=clock.title,
        label=None if roles.label is None else roles.columns[roles.label].title,
        ignored=tuple(ignored),
    )


def wide_blocks(
    batches: Iterable[RawBatch], roles: Roles, clock: Clock, options: ReadOptions, tally: Tally, is_pipe: bool
) -> Iterator[SampleBlock]:
    """This may read the first rows at once, to give `clock` its rate."""
    if clock.shuffled:
        raise InputError(f"{clock.title!r} goes back and forth: sort the rows by time, or give --time none")
    blocks = _converted(batches, roles, clock, options, tally)
    if clock.places and not clock.written_here:
        # The time may begin anew in each cycle, and sorting by it would mix them.
        if not any(column.kind in ("cycle", "cycle count") for column in roles.columns):
            blocks = in_order(blocks, clock.newest_first, clock.in_seconds, is_pipe, tally)
        if not clock.is_orderly:
            first = next(blocks)
            assert first.times is not None
            clock.measure_rate(first.times)
            blocks = itertools.chain([first], blocks)
        blocks = _with_pauses(blocks, clock, tally, not roles.numbers_cycles)
    if clock.newest_first:
        tally.add("the newest row comes first, so the rows are read from last to first")
        blocks = _reversed(blocks)
    if clock.written_here and options.hold is None:
        return blocks  # What streamdet recorded reads back exactly.
    titles = [roles.columns[place].title for place in roles.channels]
    return _with_slow_channels_held(blocks, titles, clock.rate, options.hold, tally)


def _converted(
    batches: Iterable[RawBatch], roles: Roles, clock: Clock, options: ReadOptions, tally: Tally
) -> Iterator[SampleBlock]:
    channels = ChannelReader(roles.columns, roles.channels, options, tally)
    sessions, cycles = dict.fromkeys(roles.sessions, ""), None
    for batch in batches:
        samples, is_bad = channels.read(batch)
        times, breaks = clock.advance(batch.columns), np.zeros(len(samples), dtype=np.bool_)
        if (
            clock.places
            and times is not None
            and clock.in_seconds
            and (unread := clock.unreadable(batch.columns, times))
        ):
            tally.add(
                "times that cannot be read, so that gaps there go unseen", len(unread), repr(unread[0][:40])
            )
        for place, before in sessions.items():
            values = np.concatenate([[before], read_labels(batch.columns[place])])
            # An empty cell means the same as the one above it.
            values = values[np.maximum.accumulate(np.where(values != "", np.arange(len(values)), 0))]
            breaks |= (values[1:] != values[:-1]) & (values[:-1] != "")
            sessions[place] = values[-1]
            cycles = values[1:] if roles.columns[place].kind == "cycle" else cycles
        breaks[0] |= batch.gap
        labels = None if roles.label is None else read_labels(batch.columns[roles.label])
        empty = None
        if np.isnan(samples).any():
            empty = np.column_stack([are_empty(batch.columns[place]) for place in roles.channels])
            empty = empty if is_bad is None else empty & ~is_bad
        yield SampleBlock(samples, breaks, times, labels, empty, cycles)


def _with_pauses(
    blocks: Iterable[SampleBlock], clock: Clock, tally: Tally, splits: bool
) -> Iterator[SampleBlock]:
    for block in blocks:
        assert block.times is not None
        breaks = block.breaks | (splits and clock.pauses(block.times, tally))
        yield replace(block, breaks=breaks, times=block.times if clock.in_seconds else None)


def _reversed(blocks: Iterable[SampleBlock]) -> Iterator[SampleBlock]:
    """A break lies before its row, so in reverse it passes to the row above."""
    stack, break_below = list(blocks), False
    while stack:
        block = stack.pop()
        yield block.rows(slice(None, None, -1), np.append(block.breaks[1:], break_below)[::-1])
        break_below = bool(block.breaks[0])


def _with_slow_channels_held(
    blocks: Iterable[SampleBlock], titles: list[str], rate: float | None, hold: str | None, tally: Tally
) -> Iterator[SampleBlock]:
    """Fill the empty cells between a slow channel's readings. With `hold`, every channel counts as slow.

    The rows keep their own times. Without times or a rate, ages are counted in rows.
    """
    row = 0
    max_ages: dict[int, float] = {}
    last: dict[int, tuple[float, float]] = {}  # the time and value of each slow channel's latest reading
    for block in blocks:
        if row and not max_ages:
            yield block
            continue
        timed = block.times is not None or rate is not None
        times = (row + np.arange(len(block.samples))) / (rate or 1) if block.times is None else block.times
        reported = np.ones(block.samples.shape, dtype=np.bool_) if block.empty is None else ~block.empty
        if not row and hold is not None:
            if not timed:
                raise InputError("--hold needs the time of each row: give --time, --time-unit or --rate")
            max_ages = dict.fromkeys(range(len(titles)), units.seconds(hold))
        elif not row:
            max_ages = _slow_channels(reported, times, timed)
            for channel, age in max_ages.items():
                limit = units.format_seconds(age) if timed else f"{age:,.0f} rows"
                tally.add(
                    f"{listed([titles[channel]])} is held between its readings, for up to {limit} (--hold)"
                )
        for channel, max_age in max_ages.items():
            # Place 0 has the last reading of the blocks before, and each row the place of its latest reading.
            read_at, value = last.get(channel, (np.nan, np.nan))
            values, stamps = np.append(value, block.samples[:, channel]), np.append(read_at, times)
            latest = np.maximum.accumulate(np.where(reported[:, channel], np.arange(1, len(values)), 0))
            recent = reported[:, channel] | (np.abs(times - stamps[latest]) <= max_age)
            block.samples[:, channel] = np.where(recent, values[latest], np.nan)
            last[channel] = stamps[latest[-1]], values[latest[-1]]
            if expired := int((~recent).sum()):
                tally.add("values with no recent reading, read as missing", expired, repr(titles[channel]))
        row += len(block.samples)
        yield block


def _slow_channels(reported: Mask, times: Floats, in_seconds: bool) -> dict[int, float]:
    """The channels that skip rows as a rule, unlike one with a dropout, and how long each may be held."""
    # Rows that are empty throughout are a dropout of the logger, and no sign of a slow channel.
    row_numbers = np.cumsum(reported.any(axis=1))
    slow = {}
    for channel in np.flatnonzero(~reported.all(axis=0)).tolist():
        rows = np.flatnonzero(reported[:, channel])
        if len(rows) > 2 and np.median(np.diff(row_numbers[rows])) >= 2:
            slow[channel] = default_max_age(np.diff(times[rows]), in_seconds)
    return slow
