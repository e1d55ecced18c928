"""Sorting a recording's windows into ways of running, and incidents that must not be learnt."""

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.common.series import median_and_deviation
from streamdet.fitting import averages, constants, thresholds
from streamdet.fitting.balls import Balls, from_anchors, nearest, step_noise
from streamdet.fitting.describing import Columns, Windows


class Group(msgspec.Struct, frozen=True):
    """The windows of one regime."""

    starts: Integers
    longest_stay: int = 0  # the samples for which a stream may stay in it, where that is limited


# The regimes, the commonest first; and for each incident its windows' starts and its oddest column.
Sorted = tuple[list[Group], list[tuple[Integers, int]]]


def _within(values: Floats, deviations: float, least: float) -> np.ndarray:
    """Whether each value lies within so many robust deviations of the median, or within `least`."""
    middle, spread = median_and_deviation(values)
    return np.asarray(abs(values - middle) <= np.maximum(least, deviations * spread))


def _by_loudness(loudness: Floats, places: Integers, fewest: int) -> list[Integers]:
    """Cut wherever the two sides lie far apart, the quietest first. Windows far from any side are in none."""
    ordered, least_gap = np.sort(loudness[places]), constants.FAR * constants.ENERGY_CHANGE
    if len(places) >= 2 * fewest:
        # Otsu's threshold leaves the least variance within the two sides.
        below = np.arange(1, len(ordered))
        cut = 1 + np.argmax(np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * below[::-1]))
        (low, low_spread), (high, high_spread) = map(median_and_deviation, np.split(ordered, [cut]))
        apart = high - low > np.maximum(least_gap, constants.FAR * (low_spread + high_spread))
        if apart and fewest <= cut <= len(places) - fewest:
            quiet = loudness[places] < ordered[cut]
            return [each for side in (quiet, ~quiet) for each in _by_loudness(loudness, places[side], fewest)]
    return [places[_within(loudness[places], 2 * constants.FAR, least_gap)]]


def _oddness(windows: Windows, columns: Columns) -> tuple[Floats, Integers]:
    """Each window's distance, in limits, from balls too large for anything rare; and its oddest column."""
    unit, share = step_noise(windows), 2 * constants.BRIEF
    size = max(windows.overlapping(constants.LEAST_WINDOWS - 1), int(share * len(windows.starts)))
    balls = Balls(windows, unit, nearest(from_anchors(windows.means / unit, round(2 / share)), size))
    residuals = windows.means - balls.centres[balls.distances.argmin(axis=0)]
    residuals /= np.hypot(averages.usual_size(residuals, 1 - share), constants.PRECISION)
    residuals *= ~columns.inputs  # Rare conditions are no incident.
    limits = thresholds.normal_limits(constants.BRIEF, np.sqrt(columns.sizes), windows.effective)
    oddness = (columns.distances(residuals) / limits).max(axis=1)
    usual = np.quantile(oddness, 1 - max(constants.BRIEF, 2 / windows.effective))
    return oddness / max(1.0, usual), abs(residuals).argmax(axis=1)


def _visits(windows: Windows, places: Integers) -> list[Integers]:
    """`places`, cut wherever other windows came in between."""
    breaks = np.flatnonzero(np.diff(windows.clock[places]) > windows.length) + 1
    return np.split(places, breaks) if len(places) else []


def _clear_of(windows: Windows, visits: list[Integers]) -> np.ndarray:
    """Whether each window shares no sample with any of `visits`."""
    starts, clear = windows.starts, np.ones(len(windows.starts), bool)
    for each in visits:
        clear &= (starts <= starts[each[0]] - windows.length) | (starts >= starts[each[-1]] + windows.length)
    return clear


def _longest_stay(windows: Windows, visits: list[Integers]) -> int:
    """In samples. A long recording is only sampled, so a visit may have lasted until the next window."""
    ends = np.maximum(windows.starts + windows.length, np.r_[windows.starts[1:], 0])
    return int(max(ends[each[-1]] - windows.starts[each[0]] for each in visits))


def count_incidents(peaks: list[float], passed: list[bool]) -> int:
    """How many of these visits, the highest peak first, stand far above anything that recurs.

    Recurrence is shown only by those that the machine `passed` through, with usual windows on both sides.
    """
    others = constants.OCCASIONS - 1
    outstanding = (
        n + 1
        for n in range(min(constants.OCCASIONS, len(peaks) - others))
        if peaks[n] > constants.FAR * peaks[n + others]
    )
    count = max(outstanding, default=0)
    return count if sum(passed[count:]) >= constants.OCCASIONS else len(peaks)


def _usual_and_rare(windows: Windows, columns: Columns, oddness: Floats) -> tuple[list[Integers], Integers]:
    """The places of each regime's windows, the quietest first, and those of the windows that fit none."""
    every, fewest = np.arange(len(oddness)), windows.overlapping(constants.LEAST_WINDOWS - 1)
    loudness = windows.means[:, columns.loudness].sum(axis=1) / max(1, columns.loudness.sum())
    regimes = _by_loudness(loudness, every[oddness <= 2 * constants.MARGIN], fewest)
    # A window that overlaps a rare one is rare too, unless its loudness is usual.
    beside = ~_clear_of(windows, _visits(windows, np.setdiff1d(every, np.concatenate(regimes))))
    regimes = [each[~beside[each] | _within(loudness[each], constants.FAR, 0.0)] for each in regimes]
    rare = np.setdiff1d(every, np.concatenate(regimes))
    quiet = np.quantile(loudness[regimes[0]], constants.BRIEF) - constants.FAR * constants.ENERGY_CHANGE
    if (at_rest := loudness[rare] < quiet).sum() >= fewest:  # A stop is no incident, however rare.
        return [rare[at_rest], *regimes], rare[~at_rest]
    return regimes, rare


def _is_passing(windows: Windows, places: Integers, commonest: int) -> bool:
    """Whether the regime is rare, and the machine came to it several times and never for long."""
    visits, length = _visits(windows, places), windows.starts[-1] + windows.length
    is_brief = _longest_stay(windows, visits) <= constants.BRIEF * length
    return bool(is_brief and len(visits) >= constants.OCCASIONS and constants.FAR * len(places) <= commonest)


def sort_windows(windows: Windows, edges: Integers, columns: Columns) -> Sorted:
    """`edges` are where the separate recordings start."""
    starts, (oddness, oddest) = windows.starts, _oddness(windows, columns)
    regimes, rare = _usual_and_rare(windows, columns, oddness)
    visits = sorted(_visits(windows, rare), key=lambda each: -oddness[each].max())
    # A whole capture, or an end of the baseline, does not show the machine passing through anything.
    cut = np.diff(np.searchsorted(edges, starts, side="right"), prepend=0, append=len(edges)) > 0
    passed = [0 < at[0] <= at[-1] < len(starts) - 1 and not cut[[at[0], at[-1] + 1]].all() for at in visits]
    count = count_incidents([oddness[each].max() for each in visits], passed)
    clear, commonest = _clear_of(windows, visits[:count]), max(map(len, regimes))
    # A machine may rest for as long as it likes, so the quietest regime has no limit.
    passing = [False, *(_is_passing(windows, each, commonest) for each in regimes[1:]), True]
    kept = [(each[clear[each]], passes) for each, passes in zip([*regimes, rare], passing, strict=True)]
    kept = [each for each in kept if windows.at(starts[each[0]]).effective >= constants.OCCASIONS]
    if not (lasting := [places for places, passes in kept if not passes]):
        return [Group(starts)], []
    # A detector times the stay in all passing regimes together.
    away = _visits(windows, np.setdiff1d(np.flatnonzero(clear), np.concatenate(lasting)))
    groups = [Group(starts[at], 2 * _longest_stay(windows, away) if passes else 0) for at, passes in kept]
    incidents = [(starts[each], int(oddest[each[oddness[each].argmax()]])) for each in visits[:count]]
    return sorted(groups, key=lambda each: (each.longest_stay > 0, -len(each.starts))), incidents
