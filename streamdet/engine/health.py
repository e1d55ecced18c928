"""How bad a change is. A test says only how sure it is, so this looks at the signal's own loudness and level.

A harm figure is 1 for no harm. It is *steady* if most of the window shows it, so that one reading or one step
cannot produce it. Any other counts only once a second window has shown it too.
"""

import math

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import FAR
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import OCTET, as_table, each, how_many, plus, upto
from streamdet.engine.alarm_rule import CALM_WINDOWS
from streamdet.engine.conditions import tables_in, write_expected
from streamdet.engine.nearest import of_ball
from streamdet.engine.records import MOVES, Arrays
from streamdet.engine.response import DOUBT, KNEE, LEVEL, SCATTER
from streamdet.engine.rows import live_frames
from streamdet.engine.sensors import first_judged, latest
from streamdet.features.base import SPECTRAL
from streamdet.methods.base import Record

# In the log of a variance. Part of any wider tolerance is loudness that the baseline showed.
_USUAL = 0.5
_SWING = 4.0  # times its scatter, within which a healthy residual stays on either side
_TURNS = (360.0, 2 * math.pi)


@jitable
def turn_of(value: float, low: float, high: float) -> float:
    """What to add to an angle that has passed north, to bring it beside its recorded range; otherwise 0."""
    reach = 2 * (high - low)
    for turn in _TURNS:
        back = turn if value < low else -turn
        if 4 * reach < turn and low - reach <= value + back <= high + reach:
            lowest, highest = min(low, value), max(high, value)
            if (lowest >= 0 and highest <= turn) or (lowest >= -turn / 2 and highest <= turn / 2):
                return back
    return 0.0


@inlined
def _count_outside(line: Floats, low: float, high: float) -> int:
    count = 0
    for t in each(len(line)):
        count += how_many((line[t] < low) | (line[t] > high))
    return count


@jitable
def _passes_north(line: Floats, low: float, high: float) -> bool:
    """Whether `turn_of` applies to any sample. That takes half a turn, which is quick to rule out."""
    least = (_TURNS[1] if 8 * (high - low) < _TURNS[1] else _TURNS[0]) / 2
    for t in range(len(line) if _count_outside(line, low - least, high + least) else 0):
        if (line[t] < low - least or line[t] > high + least) and turn_of(line[t], low, high):
            return True
    return False


@jitable
def _sums(line: Floats, level: float) -> tuple[int, float, float]:
    """The number of samples that are present, and the sums of their moves from `level` and of the squares."""
    count, moves, squares = 0, 0.0, 0.0
    for t in upto(len(line)):
        is_present = not math.isnan(line[t])
        move = min(max(line[t] - level, -FAR), FAR) if is_present else 0.0
        count, moves, squares = count + is_present, plus(moves, move), plus(squares, move * move)
    return count, moves, squares


@inlined
def _swings(line: Floats, normal_level: float) -> bool:
    """Whether the line's variance is vibration, and not a step, a ramp, or the noise of a far other level."""
    half = (len(line) + 1) // 2
    early, late = _sums(line[:half], normal_level), _sums(line[half:], normal_level)
    count = early[0] + late[0]
    shift, step = (early[1] + late[1]) / count, 2 * (late[1] - early[1]) / count
    variance = (early[2] + late[2]) / count - shift * shift
    return max(shift * shift / 100, step * step * min(4.0, len(line) / SPECTRAL)) < variance


@inlined
def _loudness(
    frames: Record, column: int, usual: float, live: tuple[int, int], doubles: Floats
) -> tuple[float, float]:
    """The harmonic mean and the root mean square of the frames' amplitudes, over the usual amplitude."""
    ring = as_table(doubles[frames["ring_at"] :], (frames["octets"], frames["dims"] + 1, OCTET))
    inverses, squares, usable = 0.0, 0.0, 0
    for index in range(live[0], live[1]):
        row = ring[index // OCTET % len(ring), :, index % OCTET]
        if row[frames["dims"]]:
            ratio = math.exp(min(max(row[column] - usual, -100.0), 100.0) / 2)
            inverses, squares, usable = inverses + 1 / ratio, squares + ratio * ratio, usable + 1
    return usable / inverses if usable > 1 else 1.0, math.sqrt(squares / usable)


@inlined
def _note(state: Record, channel: int, steady: float, brief: float) -> None:
    if max(steady, brief) > max(state["steady_harm"], state["brief_harm"]):
        state["harmed"] = channel
    state["steady_harm"] = max(state["steady_harm"], steady)
    state["brief_harm"] = max(state["brief_harm"], brief)


@jitable
def note_loudness(rule: Record, state: Record, arrays: Arrays, regime: Record) -> None:
    """How many times louder the vibrating channels are than at this operating point. Quieter is no harm."""
    centres, scales = of_ball(rule, regime, state["point"], arrays.reals)
    for v in range(regime["first_view"], regime["stop_view"]):
        view = arrays.views[v]
        frames, root = arrays.frames[view["frames"]], math.sqrt(view["dims"])
        every = frames["variance_every"]
        for column in range(view["start"], view["start"] + view["dims"] * (every > 0)):
            at, facts = (
                frames["column"] + column,
                arrays.reals[frames["channels_at"] + 3 * (column // every) :],
            )
            c, offset = int(facts[0]), facts[1]
            channel = arrays.channels[c]
            if column % every or not arrays.moments[MOVES, at] * root > 1 or not channel["vibrating"]:
                continue
            tolerance = rule["inside"] / (scales[at] * view["weight"] * root)
            usual = centres[at] + max(0.0, tolerance - _USUAL) / 2
            live = live_frames(frames, state["since"], rule["window"])
            steady, brief = _loudness(frames, column, usual, live, arrays.doubles)
            steady = steady if rule["window"] >= SPECTRAL else 1.0
            if steady <= state["steady_harm"] and brief <= state["brief_harm"]:
                continue
            line = arrays.history[first_judged(rule) + c][latest(rule, state)]
            if _swings(line, offset) and not _passes_north(line, channel["low"], channel["high"]):
                _note(state, c, steady, brief)


@jitable
def note_levels(rule: Record, state: Record, arrays: Arrays) -> bool:
    """How many of its units of harm each sound channel lies beyond its recorded range.

    Returns whether one is beyond doubt: two samples in a row lie further out than that range is wide. One
    sample a whole unit out is enough too, unless the channel vibrates about zero, where it may be a knock.
    """
    certain = False
    for c in range(rule["channels"]):
        channel, line = arrays.channels[c], arrays.history[c][latest(rule, state)]
        low, high, unit = channel["low"], channel["high"], channel["harm_unit"]
        if arrays.sensors[c]["fault"] or not unit or not _count_outside(line, low, high):
            continue
        if _passes_north(line, low, high):
            turned = arrays.work[: len(line)]
            for t in upto(len(line)):
                turned[t] = line[t] + (0.0 if low <= line[t] <= high else turn_of(line[t], low, high))
            line = turned
        inverses, before, pairs, wild = 0.0, 0.0, 0, 0
        for t in upto(len(line)):
            outside = max(low - line[t], line[t] - high)
            beyond = min(outside, FAR * unit) if outside > 0 else 0.0
            inverses, wild = plus(inverses, unit / (unit + beyond)), wild + (beyond > unit)
            pairs, before = pairs + (min(before, beyond) > high - low), beyond
        knocks = channel["vibrating"] and low < 0 < high
        certain = certain or (pairs > 0 and high > low) or (wild > 0 and not knocks)
        harm = len(line) / inverses  # One wild reading among three or more leaves this mean below 1.5.
        _note(state, c, harm if len(line) > 2 else 1.0, harm)
    return certain


@jitable
def note_residuals(rule: Record, state: Record, arrays: Arrays) -> None:
    """For the outputs that `note_levels` leaves: how far each lies beyond all that its inputs explain.

    The unit is half of its expected level or of its recorded range, and at least twice its usual swing.
    """
    tables, sheet = tables_in(rule, arrays.reals), arrays.history
    for o in range(rule["outputs"]):
        c, inverses = int(tables[1][o, 0]), 0.0
        if arrays.sensors[c]["fault"] or not tables[1][o, KNEE]:
            continue
        recorded = arrays.channels[c]["high"] - arrays.channels[c]["low"]
        write_expected(tables, sheet, state["filled"] - rule["window"], state["filled"], o)
        for t in range(state["filled"] - rule["window"], state["filled"]):
            level, scatter = sheet[LEVEL, t], sheet[SCATTER, t]
            unit = max(abs(level) / 2, recorded / 2, 4 * _SWING * scatter)
            beyond = abs(sheet[c, t] - level) - _SWING * scatter - sheet[DOUBT, t]
            inverses += 1 / (1 + min(beyond / unit, FAR)) if beyond > 0 else 1.0
        harm = rule["window"] / inverses
        _note(state, c, harm if rule["window"] > 2 else 1.0, harm)


@inlined
def confirmed_harm(rule: Record, state: Record) -> float:
    """The window's harm. A brief one counts as far as the last separate H1 window showed one too."""
    since = state["position"] - state["noted_at"]
    if since >= rule["window"]:
        is_recent = since <= CALM_WINDOWS * max(rule["window"], rule["hop"])
        state["earlier_harm"] = state["noted_harm"] if is_recent else 1.0
        state["noted_harm"], state["noted_at"] = state["brief_harm"], state["position"]
    return float(max(state["steady_harm"], min(state["brief_harm"], state["earlier_harm"])))
