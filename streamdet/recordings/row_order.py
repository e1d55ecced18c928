"""Putting a table's late rows in their place and dropping its repeated ones, as the daemon does messages."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.recordings.types import Mask, SampleBlock, Tally
from streamdet.signals import timing
from streamdet.signals.units import is_date

_COARSE_SHARE = 0.05  # of the steps: where more are 0 between rows that differ, rows share their time stamps
_ROWS_KEPT = timing.REPEATS_KNOWN


def in_order(
    blocks: Iterable[SampleBlock], newest_first: bool, in_seconds: bool, is_pipe: bool, tally: Tally
) -> Iterator[SampleBlock]:
    """The last rows of each block wait for the next. Those of a pipe wait only once it has had late rows."""
    waiting_rows = 0 if is_pipe else _ROWS_KEPT
    kept: SampleBlock | None = None  # the latest rows, of which the first `passed` have been passed on
    passed, is_coarse = 0, None
    for block, is_last in ((block, False) for block in blocks) if is_pipe else _read_ahead(blocks):
        rows = block if kept is None else kept.followed_by(block)
        assert rows.times is not None
        times = -rows.times if newest_first else rows.times
        if (times[1:] <= times[:-1]).any():
            places = np.arange(len(times))
            is_coarse = is_coarse or _is_coarse(times, rows.samples)
            if not is_coarse and (repeated := _repeated(times, rows.samples) & (places >= passed)).any():
                tally.add("rows that repeat an earlier one, read once", int(repeated.sum()))
                places = places[~repeated]
            order, late = _with_late_rows_moved(times[places], passed, in_seconds)
            if late:
                tally.add("late rows, put in their place", late)
                waiting_rows = max(waiting_rows, timing.LATE_STEPS)
            rows = rows.rows(places[order])
        size = len(rows.samples)
        stop = size if is_last else max(passed, size - waiting_rows)
        # The first rows that are passed on show the rate and the slow channels, and so must not be few.
        stop = stop if passed or is_pipe or stop >= min(size, _ROWS_KEPT) else 0
        start = size if is_last else max(0, min(stop, size - _ROWS_KEPT))
        kept, ready = rows.rows(np.arange(start, size)), rows.rows(slice(passed, stop))
        passed = stop - start
        if len(ready.samples):
            yield ready
    if kept is not None and passed < len(kept.samples):
        yield kept.rows(slice(passed, None))


def _read_ahead(blocks: Iterable[SampleBlock]) -> Iterator[tuple[SampleBlock, bool]]:
    """Each block, and whether it is the last that can be read."""
    held = None
    try:
        for block in blocks:
            if held:
                yield held, False
            held = block
    except Exception:  # Damage is reported after the rows before it.
        yield from [(held, True)] if held else []
        raise
    yield from [(held, True)] if held else []


def _same_rows(samples: Floats, one: Integers, other: Integers) -> Mask:
    first, second = samples[one], samples[other]
    return np.asarray(((first == second) | (np.isnan(first) & np.isnan(second))).all(axis=1))


def _is_coarse(times: Floats, samples: Floats) -> bool:
    """Whether equal rows may share a time stamp by chance, as other rows share theirs or none ever differ."""
    tied = np.flatnonzero(times[1:] == times[:-1])
    differing = len(tied) - int(_same_rows(samples, tied, tied + 1).sum())
    return differing > max(1, _COARSE_SHARE * len(times)) or (
        len(tied) > 1 and not np.ptp(samples, axis=0).any()
    )


def _repeated(times: Floats, samples: Floats) -> Mask:
    """The rows that have the time and the values of one that came not long before."""
    # A clock that counts from 0 may start again with each run, and each run with the same values.
    most = timing.REPEATS_KNOWN if is_date(abs(times[0])) else 1
    order = np.argsort(times, kind="stable")
    earlier, later = order[:-1], order[1:]
    tied = (times[earlier] == times[later]) & (later - earlier <= most)
    repeated = np.zeros(len(times), dtype=np.bool_)
    repeated[later[tied]] = _same_rows(samples, earlier[tied], later[tied])
    return repeated


def _with_late_rows_moved(times: Floats, fixed: int, in_seconds: bool) -> tuple[Integers, int]:
    """The order of the rows, of which the first `fixed` stay; and how many are late.

    A row is late if it belongs in a hole that is not long past. Any other step back stays where it is, as
    jitter or as a clock that was set.
    """
    places, steps = np.arange(len(times)), np.diff(times)
    if not ((steps < 0).any() and (steps > 0).any()):
        return places, 0
    usual = float(np.quantile(steps[steps > 0], 0.5, method="lower"))
    reach = max(timing.LATE_STEPS * usual, timing.LATE_SECONDS * in_seconds)
    keys, late = places.astype(np.float64), 0
    known = np.flatnonzero(np.isfinite(times))
    for part in np.split(known, np.flatnonzero(np.diff(times[known]) < -reach) + 1):
        latest = np.maximum.accumulate(times[part])
        is_behind = times[part] < latest
        punctual, behind = part[~is_behind], part[is_behind & (latest - times[part] <= reach)]
        bounds = np.append(-np.inf if part[0] == known[0] else np.inf, times[punctual])
        after = 1 + np.searchsorted(bounds[1:], times[behind], side="right")
        # There is room before the first row of the recording, but not before that of a clock set back.
        fits = (bounds[after] - bounds[after - 1] > timing.HOLE_STEPS * usual) & (
            punctual[after - 1] >= fixed
        )
        keys[behind[fits]] = punctual[after[fits] - 1] - 0.5
        late += int(fits.sum())
    return np.lexsort((times, keys)), late
