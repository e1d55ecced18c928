"""Wide tables: a row for each sample, and a column for each channel."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.channels import ChannelReader
from streamdet.recordings.clock import Clock
from streamdet.recordings.columns import Table
from streamdet.recordings.labels import read_labels
from streamdet.recordings.numbers import are_empty
from streamdet.recordings.roles import Roles, refuse_interleaving
from streamdet.recordings.row_order import in_order
from streamdet.recordings.types import SEGMENT_COLUMN, Layout, Mask, SampleBlock, Tally
from streamdet.signals import units
from streamdet.signals.hold import default_max_age
from streamdet.signals.names import listed
from streamdet.signals.timing import longest_step

_STEPS_TO_LEARN = 2000  # the usual pace from
_REASONS = {"channel": "not chosen", "cycle": "it numbers the cycles"}  # Other kinds speak for themselves.


def read_wide(table: Table, roles: Roles, source: str, is_pipe: bool) -> tuple[Layout, Iterator[SampleBlock]]:
    refuse_interleaving(table)
    columns, is_own_recording = table.columns, SEGMENT_COLUMN in table.raw.names
    clock = Clock(table, roles.times) if roles.times else None
    blocks = _converted(table, roles, clock)
    if clock:
        _check_clock(table, clock)
        blocks = blocks if is_own_recording else _in_time(blocks, table, roles, clock, is_pipe)
    if clock and clock.newest_first:
        table.tally.add("the newest row comes first, so the rows are read from last to first")
        blocks = _reversed(blocks)
    rate = clock.rate if clock else table.stated_rate
    titles = tuple(columns[place].title for place in roles.channels)
    if not is_own_recording or table.options.hold is not None:  # What streamdet wrote reads back exactly.
        blocks = _with_slow_channels_held(blocks, titles, rate, table.options.hold, table.tally)
    used = {*roles.channels, *(clock.places if clock else ()), roles.label}
    unused = [each for at, each in enumerate(columns) if at not in used and each.title != SEGMENT_COLUMN]
    layout = Layout(
        source=source,
        channels=roles.names or tuple(map(str, range(len(titles)))),
        named=roles.names is not None,
        columns=titles,
        rate=rate,
        time=clock.title if clock else None,
        label=None if roles.label is None else columns[roles.label].title,
        ignored=tuple((c.title, _REASONS.get(c.kind, c.kind)) for c in unused if c.name or c.kind != "empty"),
    )
    return layout, blocks


def _check_clock(table: Table, clock: Clock) -> None:
    if clock.shuffled:
        raise InputError(f"{clock.title!r} goes back and forth: sort the rows by time, or give --time none")
    if not (clock.in_seconds or clock.rate or (table.like and table.like.rate)):
        table.tally.add(f"{clock.title!r} has no unit, so the rate is unknown: give --time-unit or --rate")
    clock.note_doubts()


def _converted(table: Table, roles: Roles, clock: Clock | None) -> Iterator[SampleBlock]:
    channels, row = ChannelReader(table, roles.channels), 0
    sessions, cycles = dict.fromkeys(roles.sessions, ""), None
    for batch in table.raw.batches:
        samples, is_bad = channels.read(batch)
        times, breaks = None, np.zeros(len(samples), dtype=np.bool_)
        if clock:
            times = clock.in_utc(clock.read(batch.columns), clock.rate)
            if clock.in_seconds and (unread := clock.unreadable(batch.columns, times)):
                note = "times that cannot be read, so that gaps there go unseen"
                table.tally.add(note, len(unread), repr(unread[0][:40]))
        elif table.raw.start is not None and table.stated_rate:
            times = table.raw.start + (row + np.arange(len(samples))) / table.stated_rate
        row += len(samples)
        for place, before in sessions.items():
            values = np.concatenate([[before], read_labels(batch.columns[place])])
            # An empty cell means the same as the one above it.
            values = values[np.maximum.accumulate(np.where(values != "", np.arange(len(values)), 0))]
            breaks |= (values[1:] != values[:-1]) & (values[:-1] != "")
            sessions[place] = values[-1]
            cycles = values[1:] if table.columns[place].kind == "cycle" else cycles
        breaks[0] |= batch.gap
        labels = None if roles.label is None else read_labels(batch.columns[roles.label])
        empty = np.isnan(samples)
        for channel in np.flatnonzero(empty.any(axis=0)) if empty.any() else ():
            rows = np.flatnonzero(empty[:, channel])
            empty[rows, channel] = are_empty(batch.columns[roles.channels[channel]].take(rows))
        yield SampleBlock(samples, breaks, times, labels, empty & ~is_bad, cycles)


def _in_time(
    blocks: Iterator[SampleBlock], table: Table, roles: Roles, clock: Clock, is_pipe: bool
) -> Iterator[SampleBlock]:
    """In order, and broken at the pauses. This may read the first rows at once, to give `clock` its rate."""
    # The time may begin anew in each cycle, and sorting by it would mix them.
    if not table.of_kind("cycle", "cycle count"):
        blocks = in_order(blocks, clock.newest_first, clock.in_seconds, is_pipe, table.tally)
    if not clock.is_orderly:
        first = next(blocks)
        assert first.times is not None
        clock.measure_rate(first.times)
        blocks = itertools.chain([first], blocks)
    if set(table.of_kind("cycle")).isdisjoint(roles.sessions):
        blocks = _with_pauses(blocks, table, clock)
    return blocks if clock.in_seconds else (replace(block, times=None) for block in blocks)


def _with_pauses(blocks: Iterable[SampleBlock], table: Table, clock: Clock) -> Iterator[SampleBlock]:
    given_limit = None if table.options.gap is None else units.seconds(table.options.gap)
    last, first_steps = math.nan, np.empty(0)
    for block in blocks:
        assert block.times is not None
        known = slice(None) if (is_known := np.isfinite(block.times)).all() else is_known
        if len(times := block.times[known]):
            steps = np.diff(times, prepend=last) * (-1 if clock.newest_first else 1)
            last = times[-1]
            first_steps = np.append(first_steps, steps[: _STEPS_TO_LEARN - len(first_steps)])
            pauses = np.abs(steps) > (given_limit or longest_step(first_steps, clock.in_seconds))
            block.breaks[known] |= pauses
            _note_steps_back(times[pauses & (steps < 0)], table)
        yield block


def _note_steps_back(times: Floats, table: Table) -> None:
    if len(times) and units.is_date(times[0]):
        note = "steps back in time, read as a clock that was set (sort the rows if they are a backlog)"
        table.tally.add(note, len(times), f"to {units.format_time(times[0], zone=table.options.zone)}")


def _reversed(blocks: Iterable[SampleBlock]) -> Iterator[SampleBlock]:
    """A break lies before its row, so in reverse it passes to the row above."""
    stack, break_below = list(blocks), False
    while stack:
        block = stack.pop()
        yield replace(block, breaks=np.append(block.breaks[1:], break_below)).rows(slice(None, None, -1))
        break_below = bool(block.breaks[0])


def _with_slow_channels_held(
    blocks: Iterable[SampleBlock], titles: Sequence[str], rate: float | None, hold: str | None, tally: Tally
) -> Iterator[SampleBlock]:
    """Fill the empty cells between a slow channel's readings. With `hold`, every channel counts as slow.

    The rows keep their own times. Without times or a rate, ages are counted in rows.
    """
    row = 0
    max_ages: dict[int, float] = {}
    last: dict[int, tuple[float, float]] = {}  # the time and value of each slow channel's latest reading
    for block in blocks:
        assert block.empty is not None
        if not max_ages and (row or (hold is None and not block.empty.any())):
            row += len(block.samples)
            yield block
            continue
        timed = block.times is not None or rate is not None
        times = (row + np.arange(len(block.samples))) / (rate or 1) if block.times is None else block.times
        reported = ~block.empty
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
