"""How bad a change is. A test says only how sure it is, so this looks at the signal's own loudness and level.

A harm figure is 1 for no harm. It is *steady* if most of the window shows it, so that one reading or one step
cannot produce it. Any other counts only once a second window has shown it too.
"""

import math
from typing import Any

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import FAR
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import OCTET, as_table
from streamdet.engine.alarm_rule import CALM_WINDOWS
from streamdet.engine.conditions import tables_in, write_expected
from streamdet.engine.response import DOUBT, KNEE, LEVEL, SCATTER
from streamdet.engine.rows import live_frames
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


@jitable
def _swings(line: Floats, normal_level: float, low: float, high: float) -> bool:
    """Whether the line's variance is vibration, and not a step, a ramp, or the noise of a far other level."""
    early = late = squares = 0.0
    count = 0
    for t in range(len(line)):
        if not math.isnan(line[t]):
            if not low <= line[t] <= high and turn_of(line[t], low, high):
                return False
            value = min(max(line[t] - normal_level, -FAR), FAR)
            early, late = (early + value, late) if 2 * t < len(line) else (early, late + value)
            squares, count = squares + value * value, count + 1
    shift, step = (early + late) / count, 2 * (late - early) / count
    return (
        max(shift * shift / 100, step * step * min(4.0, len(line) / SPECTRAL))
        < squares / count - shift * shift
    )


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
    state["steady_harm"], state["brief_harm"] = (
        max(state["steady_harm"], steady),
        max(state["brief_harm"], brief),
    )


@jitable
def note_loudness(
    rule: Record,
    state: Record,
    regime: Record,
    frames: Any,
    views: Any,
    reals: Floats,
    doubles: Floats,
    window: Floats,
) -> None:
    """How many times louder the vibrating channels are than at this operating point. Quieter is no harm."""
    centres = reals[regime["centres_at"] + state["point"] * rule["columns"] :]
    scales = reals[regime["scales_at"] + state["point"] * rule["columns"] :]
    moved, extremes = doubles[rule["moved_at"] :], reals[rule["extremes_at"] :]
    for v in range(regime["first_view"], regime["stop_view"]):
        view = views[v]
        own = frames[view["frames"]]
        for column in range(view["start"], view["start"] + view["dims"] * (own["variance_every"] > 0)):
            at, facts = (
                own["column"] + column,
                reals[own["channels_at"] + 3 * (column // own["variance_every"]) :],
            )
            channel, root = int(facts[0]), math.sqrt(view["dims"])
            if (
                column % own["variance_every"]
                or not moved[at] * root > 1
                or not reals[rule["vibrating_at"] + channel]
            ):
                continue
            tolerance = rule["inside"] / (scales[at] * view["weight"] * root)
            usual = centres[at] + max(0.0, tolerance - _USUAL) / 2
            steady, brief = _loudness(
                own, column, usual, live_frames(own, state["since"], len(window)), doubles
            )
            if _swings(window[:, channel], facts[1], extremes[channel], extremes[rule["channels"] + channel]):
                _note(state, channel, steady if len(window) >= SPECTRAL else 1.0, brief)


@jitable
def note_levels(rule: Record, state: Record, reals: Floats, sensors: Any, window: Floats) -> bool:
    """How many of its `harm_units` each sound channel lies beyond its recorded range.

    Returns whether one is beyond doubt: two samples in a row lie further out than that range is wide. One
    sample a whole unit out is enough too, unless the channel vibrates about zero, where it may be a knock.
    """
    certain = False
    for c in range(rule["channels"]):
        low, high = reals[rule["extremes_at"] + c], reals[rule["extremes_at"] + rule["channels"] + c]
        if sensors[c]["fault"] or not reals[rule["harm_units_at"] + c]:
            continue
        unit, knocks = reals[rule["harm_units_at"] + c], reals[rule["vibrating_at"] + c] and low < 0 < high
        inverses, in_a_row = 0.0, 0
        for t in range(len(window)):
            value = window[t, c]
            if not (value < low or value > high):
                inverses, in_a_row = inverses + 1, 0
                continue
            value += turn_of(value, low, high)
            beyond = min(max(low - value, value - high, 0.0), FAR * unit)
            inverses, in_a_row = inverses + unit / (unit + beyond), in_a_row + 1 if beyond > high - low else 0
            certain = certain or (in_a_row > 1 and high > low) or (beyond > unit and not knocks)
        harm = len(window) / inverses  # One wild reading among three or more leaves this mean below 1.5.
        _note(state, c, harm if len(window) > 2 else 1.0, harm)
    return certain


@jitable
def note_residuals(rule: Record, state: Record, reals: Floats, sensors: Any, sheet: Floats) -> None:
    """For the outputs that `note_levels` leaves: how far each lies beyond all that its inputs explain.

    The unit is half of its expected level or of its recorded range, and at least twice its usual swing.
    """
    tables, extremes = tables_in(rule, reals), reals[rule["extremes_at"] :]
    for o in range(rule["outputs"]):
        c, inverses = int(tables[1][o, 0]), 0.0
        if sensors[c]["fault"] or not tables[1][o, KNEE]:
            continue
        write_expected(tables, sheet, state["filled"] - rule["window"], state["filled"], o)
        for t in range(state["filled"] - rule["window"], state["filled"]):
            level, scatter = sheet[LEVEL, t], sheet[SCATTER, t]
            unit = max(
                abs(level) / 2, (extremes[rule["channels"] + c] - extremes[c]) / 2, 4 * _SWING * scatter
            )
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
