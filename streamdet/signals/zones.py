"""A plant's time zone: from Unix time to the time on its clocks, and back."""

import functools
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.signals.units import FIRST_DATE, LAST_DATE

STEP = 900.0
"""Since 2011, no zone has changed its clocks at any other time than a quarter of an hour."""
DAY = 86400.0


def zone_named(name: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(name))
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"{name!r} is no time zone that this machine knows: give one such as Europe/Berlin or UTC, "
            "and install the package tzdata if even those are unknown"
        ) from None


def _offset_at(zone: ZoneInfo, time: float) -> float:
    offset = datetime.fromtimestamp(time, zone).utcoffset()
    return offset.total_seconds() if offset else 0.0


@functools.lru_cache(maxsize=4096)
def _offsets_of_day(zone: ZoneInfo, day: float) -> Floats:
    first, last = _offset_at(zone, day * DAY), _offset_at(zone, (day + 1) * DAY - STEP)
    steps = np.arange(day * DAY, (day + 1) * DAY, STEP).tolist()
    return np.array([first] * len(steps) if first == last else [_offset_at(zone, each) for each in steps])


def offsets(zone: ZoneInfo, times: Floats) -> Floats:
    """The seconds by which the zone's clocks are ahead of UTC at each of these Unix times.

    >>> offsets(zone_named("Europe/Berlin"), np.array([1711846799.0, 1711846800.0])).tolist()
    [3600.0, 7200.0]
    """
    days, day = np.unique_inverse(times // DAY)
    table = np.array([_offsets_of_day(zone, each) for each in days.tolist()]).reshape(-1, int(DAY / STEP))
    return np.asarray(table[day, (times % DAY // STEP).astype(np.intp)])


def steady_span(zone: ZoneInfo, time: float) -> tuple[float, float, float]:
    """A span from about `time` on in which the clocks do not change, and their offset in it."""
    offset, first = _offset_at(zone, time), time // STEP * STEP
    # Clocks that change do not change back within three weeks.
    lengths = (each for each in (21 * DAY, DAY) if _offset_at(zone, first + each) == offset)
    return first, first + next(lengths, STEP), offset


class WallClock:
    """Reads times that were noted on a zone's clocks, as if in UTC, batch after batch.

    When the clocks go back, an hour comes twice. Its second pass begins where the times step back.

    >>> noted = 1729987200.0 + 3600 * np.array([1.5, 2, 2.5, 2, 2.5, 3])
    >>> np.diff(WallClock(zone_named("Europe/Berlin")).unix(noted, 1800)).tolist()
    [1800.0, 1800.0, 1800.0, 1800.0, 1800.0]
    """

    def __init__(self, zone: ZoneInfo) -> None:
        self._zone, self._last, self._is_second_pass = zone, -np.inf, False

    def unix(self, noted: Floats, period: float) -> Floats:
        """`period` is the usual step. Anything that is no date stays as it is."""
        is_date = (noted > FIRST_DATE) & (noted < LAST_DATE)
        wall, times = noted[is_date], noted.copy()
        before, after = (offsets(self._zone, wall + shift) for shift in (-DAY, DAY))
        fits_before, fits_after = (offsets(self._zone, wall - each) == each for each in (before, after))
        is_after = fits_after & ~fits_before
        twice = np.flatnonzero(fits_before & fits_after & (before != after))
        for rows in (
            np.split(twice, np.flatnonzero(abs(np.diff(wall[twice])) > DAY) + 1) if len(twice) else ()
        ):
            steps = np.diff(wall[rows], prepend=self._last)
            is_back = (steps < period - (before - after)[rows] / 2) & (steps <= 0) & (steps > -DAY)
            is_back[0] |= self._is_second_pass and abs(steps[0]) < DAY
            is_after[rows] = np.logical_or.accumulate(is_back)
            self._last, self._is_second_pass = wall[rows[-1]], bool(is_after[rows[-1]])
        times[is_date] = wall - np.where(is_after, after, before)
        return times
