"""The loops behind an alarm's findings, as machine code. As NumPy calls they would cost many decisions."""

import math
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.compiling.elementary import FAR, fill
from streamdet.compiling.jit import jitable
from streamdet.compiling.routine import routine
from streamdet.compiling.simd import each, how_many, plus, upto
from streamdet.engine.moves import GROWTH
from streamdet.engine.records import COMPILER

STANDS_OUT = 4.0  # times the amplitude around it; noise does that in one line out of 65,000
FAR_READING = 1e60  # Larger values are cut down to this, whose fourth power is still a number.
_SHARE = 0.5  # of the clearest channel's part, from which another is named too
_TOLD_FROM = 0.5  # of its limit, from which an alarm counts as having told of a view
_ECHO = 3.0  # A relation counts this many times less, as a change in any of its inputs upsets it too.

VIEW = np.dtype(
    [
        ("start", "i8"),  # its columns
        ("stop", "i8"),
        ("first_term", "i8"),
        ("stop_term", "i8"),
        ("of_samples", "i8"),  # its rows are samples, which can change with no move of their mean
        ("is_relation", "i8"),  # it describes a channel given the others
        ("deviation_weight", "f8"),  # how much a squared change of deviation counts beside one of the mean
    ]
)
TERM = np.dtype(
    [
        ("column", "i8"),
        ("channel", "i8"),
        ("share", "f8"),  # one over the number of channels behind the column
        ("mean", "f8"),  # of the column in the view's reference, in bandwidths
        ("deviation", "f8"),
    ]
)
"""One of the channels behind one column of a view."""

_floats, _integers = np.zeros(1), np.zeros(1, np.int64)
_float_table, _integer_table = np.zeros((1, 1)), np.zeros((1, 1), np.int64)
_views, _terms, _transform = np.zeros(1, VIEW), np.zeros(1, TERM), np.zeros(1, complex)


@routine(COMPILER, _views, _integers, _floats, 0.0, _floats, _floats, False, 0, _float_table)
def rank_views(
    views: Any,
    own_channel: Integers,
    parts: Floats,
    inside: float,
    moves: Floats,
    told: Floats,
    is_open: bool,
    harmed: int,
    ranks: Floats,
) -> int:
    """Write each view's size in limits and its urgency to the two rows of `ranks`, and add to `told`.

    Returns how many views are beyond their limit. If any is, the others have an urgency of −∞.
    """
    sizes, urgencies, most_direct = ranks[0], ranks[1], 0.0
    for v in range(len(views)):
        view, moved, urgent = views[v], 0.0, 0.0
        for c in range(view["start"], view["stop"]):
            # At first `told` holds the moves of the first H1 window. Later, what is new goes before the rest.
            move = abs(moves[c])
            urgency = max(move - GROWTH * told[c], move / 1e6) if is_open else move + told[c]
            moved += move**2
            urgent += (urgency * (FAR if own_channel[c] == harmed else 1.0)) ** 2
        sizes[v] = max(math.sqrt(moved), parts[v] / inside if view["of_samples"] else 0.0)
        urgencies[v] = math.sqrt(urgent)
        if sizes[v] > 1 and not view["is_relation"]:
            most_direct = max(most_direct, urgencies[v])
    if not is_open:
        fill(told, 0.0)
    for v in range(len(views)):
        if sizes[v] > _TOLD_FROM:
            for c in range(views[v]["start"], views[v]["stop"]):
                told[c] = max(told[c], abs(moves[c]))
    beyond = 0
    for v in range(len(views)):
        if views[v]["is_relation"]:
            if urgencies[v] < most_direct:  # It has moved less than some channel itself, so it is no news.
                sizes[v] = min(sizes[v], 1.0)
            urgencies[v] /= _ECHO
        if views[v]["of_samples"]:
            urgencies[v] = sizes[v]
        beyond += int(sizes[v] > 1)
    for v in range(len(views)):
        if beyond and not sizes[v] > 1:
            urgencies[v] = -math.inf
    return beyond


@jitable
def _highest(values: Floats) -> int:
    """The place of the first such value. numba's own `argmax` allocates."""
    best = 0
    for place in range(len(values)):
        if values[place] > values[best]:
            best = place
    return best


@jitable
def _clearest(squares: Floats, out: Integers) -> int:
    """Write the channels that stand out, the clearest first, and return their number. It spoils `squares`."""
    least = _SHARE**2 * squares[_highest(squares)]
    for count in range(len(out)):
        out[count] = _highest(squares)
        if squares[out[count]] < least:
            return count
        squares[out[count]] = -math.inf
    return len(out)


@jitable
def _squared_move(value: float, usual: float) -> float:
    return 0.0 if math.isnan(value) else (min(max(value, -FAR), FAR) - usual) ** 2  # NaN: a faulty sensor


@routine(COMPILER, _views, _terms, _floats, _floats, *[_float_table] * 3, _integer_table)
def blame_channels(
    views: Any,
    terms: Any,
    centres: Floats,
    scales: Floats,
    moments: Floats,
    ranks: Floats,
    work: Floats,
    named: Integers,
) -> None:
    """Fill the rows of `named` with the most urgent views, and its last row with all of those together.

    A row has the view's place, the number of channels that stand out, and those. `work` is 2 × channels.
    """
    squares, overall = work[0], work[1]
    fill(overall, -1.0)
    for row in range(len(named) - 1):
        place = _highest(ranks[1])
        ranks[1, place] = -math.inf
        view, total = views[place], 0.0
        fill(squares, -1.0)  # for the channels that are not behind this view
        for t in range(view["first_term"], view["stop_term"]):
            term = terms[t]
            c, channel = term["column"], term["channel"]
            mean, deviation = (moments[0, c] - centres[c]) * scales[c], np.sqrt(moments[1, c]) * scales[c]
            square = _squared_move(mean, term["mean"])
            square += view["deviation_weight"] * _squared_move(deviation, term["deviation"])
            total += square * term["share"]
            # A column that pools channels says little about any one of them, so its share counts twice over.
            squares[channel] = max(squares[channel], 0.0) + square * term["share"] ** 2
        weight = max(ranks[0, place], 1e-9) ** 2 / (total if total else 1.0)
        for channel in each(len(squares)):
            overall[channel] = np.maximum(overall[channel], weight * squares[channel])
        named[row, 0], named[row, 1] = place, _clearest(squares, named[row, 2:])
    named[-1, 1] = _clearest(overall, named[-1, 2:])


@routine(COMPILER, _floats, _floats, _float_table)
def centre_and_taper(line: Floats, taper: Floats, out: Floats) -> bool:
    """Write `line` less its mean, and below that the same tapered. False if a sample is NaN or too far."""
    total, sound = 0.0, 0
    for t in upto(len(line)):  # numba's own `sum` would import SciPy whenever this is loaded.
        total = plus(total, line[t])
    level = total / len(line)
    for t in each(len(line)):
        sound += how_many(abs(line[t]) <= FAR_READING)
        out[0, t] = line[t] - level
        out[1, t] = out[0, t] * taper[t]
    return sound == len(line)


@routine(COMPILER, _transform, 0.0, _floats)
def write_powers(transform: Any, factor: float, power: Floats) -> None:
    """The squared amplitude of each frequency but zero."""
    lines = transform[1:]
    for line in each(len(power)):
        power[line] = (lines[line].real * factor) ** 2 + (lines[line].imag * factor) ** 2


@routine(COMPILER, _floats)
def kurtosis(centred: Floats) -> float:
    """Zero for a flat signal."""
    second = fourth = 0.0
    for t in upto(len(centred)):
        square = centred[t] * centred[t]
        second, fourth = plus(second, square), plus(fourth, square * square)
    return fourth * len(centred) / second**2 if second > 0 else 0.0


@jitable
def _ranked(values: Floats, rank: int) -> float:
    """The value that sorting would put in this place."""
    low, high = -math.inf, math.inf
    for candidate in values:
        if low < candidate < high:
            below = 0
            for t in each(len(values)):
                below += how_many(values[t] < candidate)
            low, high = (candidate, high) if below <= rank else (low, candidate)
    return low


@routine(COMPILER, _floats, _floats, _integers)
def find_peaks(power: Floats, around: Floats, peaks: Integers) -> int:
    """Write the lines that top their neighbours and stand out from those `around`; return their number.

    `around` is written too: the median power in the eighth of the spectrum, or the 16 lines, around each.
    It is taken at every sixteenth of the spectrum, and interpolated.
    """
    lines, count, earlier = len(power), 0, 0.0
    reach = max(8, lines // 16)
    for middle in range(0, lines, reach):
        near = power[max(0, middle - reach) : middle + reach + 1]
        median = _ranked(near, len(near) // 2)
        if len(near) % 2 == 0:
            median = (median + _ranked(near, len(near) // 2 - 1)) / 2
        for back in range(1, min(middle, reach)):
            around[middle - back] = median + (earlier - median) * back / reach
        fill(around[middle : middle + reach], median)
        earlier = median
    for line in range(lines):
        if (
            power[line] > STANDS_OUT**2 * around[line]
            and (line == 0 or power[line] > power[line - 1])
            and (line == lines - 1 or power[line] >= power[line + 1])
        ):
            peaks[count] = line
            count += 1
    return count


@routine(COMPILER, *[_floats] * 5, _integer_table, _float_table, _transform)
def keep_excess(
    power: Floats,
    around: Floats,
    normal_power: Floats,
    normal_around: Floats,
    gains: Floats,
    members: Integers,
    weights: Floats,
    transform: Any,
) -> None:
    """Filter a `transform`, so that it keeps what lies above the normal spectrum.

    Each line gets one of `gains`, and each frequency the mean of its `members`' gains, with these `weights`.
    """
    for line in each(len(power)):
        excess = np.maximum(1 - normal_around[line] / (around[line] + 1e-300), 0.0)
        gains[line] = excess * (power[line] > normal_power[line])
    for frequency in each(len(transform)):
        gain: Any = 0.0
        for member in range(len(members)):
            gain += gains[members[member, frequency]] * weights[member, frequency]
        transform[frequency] *= gain


ROUTINES = (rank_views, blame_channels, centre_and_taper, write_powers, kurtosis, find_peaks, keep_excess)
