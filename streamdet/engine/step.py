"""From a push of samples to verdicts.

An outcome is the number of a class; or the number of classes, for a change that matches none; or that plus
one of `decisions.REASONS`, counted from 1. After those come the balls that have a label of their own.
"""

import math
from typing import Any

import numpy as np

from streamdet.common.arrays import LARGEST, Floats, Singles
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.routine import routine
from streamdet.engine.alarm_rule import (
    BAD_DATA,
    HARMLESS,
    SOUND,
    UNFAMILIAR_INPUTS,
    WARNING,
    update_alarms,
)
from streamdet.engine.conditions import explain, has_faulty_input
from streamdet.engine.health import confirmed_harm, note_levels, note_loudness, note_residuals
from streamdet.engine.moves import write_moves
from streamdet.engine.nearest import nearest_ball, operating_point, score_regime
from streamdet.engine.records import COMPILER, EXAMPLE, MEANS, MOVES, VARIANCES, VERDICT, Arrays
from streamdet.engine.response import UNFAMILIAR_FROM
from streamdet.engine.rows import update_rows
from streamdet.engine.sensors import (
    MISSING,
    UNFAMILIAR,
    UNKNOWN_SYMBOL,
    check_sensors,
    faint_channel,
    take,
)
from streamdet.methods import finite
from streamdet.methods.base import Record

SUMMARISE = 16  # a bit beside those of the alarms' events: the last window's summary is wanted
_CALM_WINDOWS_APART = 8  # H0 windows teach little, and each summary costs about as much as a decision


@inlined
def _nearest_regime(rule: Record, marks: Any) -> tuple[int, float]:
    best, distance = -1, math.inf
    for r in range(rule["regimes"]):
        if marks[r]["distance"] < distance:
            best, distance = r, marks[r]["distance"]
    return best, distance


@inlined
def _end_long_stays(rule: Record, state: Record, regimes: Any, marks: Any) -> None:
    """Rule out each passing regime once the stream has been in such regimes for longer than it lasts."""
    nearest = _nearest_regime(rule, marks)[0]
    state["stay"] = state["stay"] + rule["hop"] if nearest >= 0 and regimes[nearest]["longest_stay"] else 0
    for r in range(rule["regimes"]):
        if 0 < regimes[r]["longest_stay"] <= state["stay"]:
            marks[r]["distance"] = math.inf


@jitable
def _measure_classes(rule: Record, state: Record, arrays: Arrays, wanted: float, ratios: Floats) -> float:
    """Give the normal classes, or the faults, the window's ratio of distance to limit in their nearest ball.

    The nearest class goes first, and once a normal one holds the window, those further off are spared.
    Returns the least ratio in a regime that no two-class test was trained against; NaN if a view failed.
    """
    regimes, marks, normal = arrays.regimes, arrays.marks, arrays.reals[rule["normal_at"] :]
    for r in range(rule["regimes"]):
        marks[r]["distance"] = math.inf
        if normal[regimes[r]["owner"]] == wanted:
            marks[r]["nearest"], marks[r]["distance"] = nearest_ball(rule, state, arrays, regimes[r])
    if wanted:
        _end_long_stays(rule, state, regimes, marks)
    least = uncontrasted = held_at = math.inf
    while True:
        best, distance = _nearest_regime(rule, marks)
        if best < 0 or distance > held_at:
            return uncontrasted
        regime = regimes[best]
        ratio, total = score_regime(rule, state, arrays, best)
        if math.isnan(total):
            return math.nan
        ratios[regime["owner"]] = ratio
        if not regime["contrasted"]:
            uncontrasted = min(uncontrasted, ratio)
        if wanted and ratio < least:
            least, state["regime"] = ratio, best
        if wanted and not rule["paired"] and ratio <= rule["inside"]:
            held_at = distance
        for r in range(rule["regimes"]):
            if regimes[r]["owner"] == regime["owner"]:
                marks[r]["distance"] = math.inf


@inlined
def _least(ratios: Floats, normal: Floats, wanted: float, start: int) -> tuple[int, float]:
    best, least = 0, math.inf
    for index in range(start, len(ratios)):
        if normal[index] == wanted and ratios[index] < least:
            best, least = index, ratios[index]
    return best, least


@inlined
def _judge(rule: Record, state: Record, arrays: Arrays, faulty: bool) -> tuple[int, float]:
    """The outcome and the statistic of the window whose rows are in the rings."""
    unknown, normal = rule["classes"], arrays.reals[rule["normal_at"] :]
    ratios = arrays.doubles[rule["ratios_at"] : rule["ratios_at"] + unknown]
    for index in range(unknown):
        ratios[index] = arrays.reals[rule["unmeasured_at"] + index]
    elsewhere = _measure_classes(rule, state, arrays, 1.0, ratios)
    if math.isnan(elsewhere):
        return unknown + MISSING, math.nan
    mode, statistic = _least(ratios, normal, 1.0, 0)
    if rule["paired"]:
        score = -math.inf  # The two-class test was trained on all channels, and cannot do without one.
        if not faulty:
            score = score_regime(rule, state, arrays, rule["regimes"])[1]
            if not math.isfinite(score):
                return unknown + (MISSING if math.isnan(score) else UNKNOWN_SYMBOL), math.nan
        # The two-class score alone would pass a new kind of fault, and refuse the other ways of running.
        beyond = statistic - rule["inside"]
        statistic = max(score, rule["threshold"] + beyond) if beyond > 0 else score
        if elsewhere < rule["inside"]:
            statistic = min(statistic, rule["threshold"] + elsewhere - rule["inside"])
    if statistic <= (finite.draw(rule["seed"], state["position"]) if rule["randomised"] else rule["cut"]):
        return mode, statistic
    _measure_classes(rule, state, arrays, 0.0, ratios)
    fault, ratio = _least(ratios, normal, 0.0, 2 * rule["paired"])
    if rule["paired"] and ratio > rule["inside"]:  # The pair's own fault need have no ball.
        fault, ratio = 1, ratios[1]
    return (fault if ratio <= rule["inside"] else unknown), statistic


@inlined
def _discard_rows(state: Record) -> None:
    state["described"] = 0
    state["epoch"] += 1


@inlined
def _is_normal(rule: Record, arrays: Arrays, outcome: int) -> bool:
    return bool(outcome < rule["classes"] and arrays.reals[rule["normal_at"] + outcome])


@inlined
def _check(rule: Record, state: Record, arrays: Arrays) -> tuple[int, bool]:
    """A fault of a sensor or 0, and whether the window can be judged. If so, residuals are up to date."""
    state["faint"] = faint_channel(rule, state, arrays)
    fault, changed = check_sensors(rule, state, arrays)
    if changed:
        _discard_rows(state)
    if state["run"] >= rule["frozen_after"]:
        return fault, False
    if rule["inputs"]:
        of_input = has_faulty_input(rule, arrays.reals, arrays.sensors)
        if of_input:
            return of_input, False
        explain(rule, state, arrays)
    return fault, True


@inlined
def _decide(rule: Record, state: Record, arrays: Arrays, fault: int) -> tuple[int, float, int]:
    """The outcome, the statistic, and any trouble with a sensor or an input. Then it is H1 or invalid."""
    unknown, is_unfamiliar = rule["classes"], state["beyond"] > UNFAMILIAR_FROM
    outcome, statistic = _judge(rule, state, arrays, fault > 0 or is_unfamiliar)
    state["point"] = arrays.marks[state["regime"]]["nearest"]
    if _is_normal(rule, arrays, outcome):
        if fault:
            return unknown + fault, math.nan, BAD_DATA
        if is_unfamiliar:
            return unknown + UNFAMILIAR, math.nan, UNFAMILIAR_INPUTS
        if state["faint"] >= 0:
            return unknown, rule["threshold"] + rule["inside"], SOUND
    if fault or outcome > unknown:
        return outcome, statistic, BAD_DATA
    return outcome, statistic, UNFAMILIAR_INPUTS if is_unfamiliar else SOUND


@inlined
def _gauge(
    rule: Record, state: Record, arrays: Arrays, statistic: float, changed: bool
) -> tuple[float, float, float]:
    """The ratio, the health and the untold ratio that `update_alarms` takes."""
    if math.isnan(statistic):
        return math.nan, math.nan, 0.0
    if rule["paired"] or rule["threshold"] <= 0:  # The statistic has a spread near 1, and no natural zero.
        ratio = math.exp(min(statistic - rule["threshold"], 5.0) / 2)
    else:
        ratio = statistic / rule["threshold"]
    # A CUSUM may raise an alarm on windows that are each H0, and its findings need their moves.
    if not rule["alarming"] or not (changed or rule["cusum"]):
        return ratio, min(ratio, 1.0), 0.0
    state["steady_harm"] = state["brief_harm"] = 1.0
    certain, untold = note_levels(rule, state, arrays), 0.0
    if rule["inputs"]:
        note_residuals(rule, state, arrays)
    if state["regime"] < rule["regimes"]:
        regime = arrays.regimes[state["regime"]]
        state["point"] = operating_point(rule, state, arrays, regime)
        untold = write_moves(rule, state, arrays, regime)
        note_loudness(rule, state, arrays, regime)
        if state["evidence"] == 0 and not state["change_wait"]:  # Findings lead with what changed first.
            for c in range(rule["columns"]):
                arrays.notes[rule["told_at"] + c] = abs(arrays.moments[MOVES, c])
    if not changed:
        return ratio, min(ratio, 1.0), 0.0
    # A change of pattern alone, however sure, says little about harm, and so is never more than a notice.
    health = max(HARMLESS - (HARMLESS - 1) / max(1.0, ratio), confirmed_harm(rule, state))
    # Every column of a much louder machine scatters more, which is no news.
    return math.inf if certain else ratio, health, untold / max(1.0, state["steady_harm"] / WARNING)


@inlined
def _labelled(rule: Record, regimes: Any, marks: Any, outcome: int) -> int:
    for r in range(rule["regimes"]):
        if regimes[r]["labels_from"] and regimes[r]["owner"] == outcome:
            return int(regimes[r]["labels_from"] + marks[r]["nearest"])
    return outcome


@inlined
def _is_summarised(rule: Record, state: Record, changed: bool) -> bool:
    """Every H1 window is, unless it mostly overlaps the last that was."""
    apart = rule["window"] // 4 if changed else _CALM_WINDOWS_APART * max(rule["window"], rule["hop"])
    if not state["summarising"] or state["position"] - state["summarised_at"] < apart:
        return False
    state["summarised_at"] = state["position"]
    return True


@jitable
def _write_summary(rule: Record, moments: Floats, singles: Singles) -> None:
    """The columns' means and deviations take the place of the search's query, which has served."""
    columns, summary = rule["columns"], singles[rule["query_at"] :]
    for c in range(columns):
        summary[c] = min(LARGEST, max(-LARGEST, moments[MEANS, c]))
        summary[columns + c] = min(LARGEST, math.sqrt(moments[VARIANCES, c]))


def _advance(arrays: Arrays, samples: Floats, verdicts: Any) -> tuple[int, int, int]:
    """Decide until the samples end or there is an event: (verdicts written, samples used, events)."""
    rule, state = arrays.rule[0], arrays.state[0]
    written = used = events = 0
    while used < len(samples) and not events:
        count = min(state["due"], arrays.history.shape[1], len(samples) - used)
        take(rule, state, arrays, samples[used : used + count])
        used += count
        if state["due"]:
            continue
        # These calls have no function of their own, as each level of calls compiles all below it again.
        fault, is_valid = _check(rule, state, arrays)
        if is_valid and not update_rows(rule, state, arrays, fault > 0):
            fault, is_valid = MISSING, False
        outcome, statistic, trouble = rule["classes"] + fault, math.nan, BAD_DATA
        if is_valid:
            outcome, statistic, trouble = _decide(rule, state, arrays, fault)
        changed = not _is_normal(rule, arrays, outcome)
        ratio, health, untold = _gauge(rule, state, arrays, statistic, changed)
        verdict, written = verdicts[written], written + 1
        verdict["outcome"] = _labelled(rule, arrays.regimes, arrays.marks, outcome)
        verdict["end"] = state["position"] + state["end_shift"]
        verdict["statistic"], verdict["health"] = statistic, health
        if rule["alarming"]:
            events = update_alarms(rule, state, statistic, ratio, health, untold, changed, trouble)
        if trouble != BAD_DATA and _is_summarised(rule, state, changed):
            events |= SUMMARISE
            _write_summary(rule, arrays.moments, arrays.singles)
        state["due"] = rule["hop"]
        if rule["hop"] >= rule["window"]:
            # The next window shares nothing with this one, so its frames are laid out afresh.
            state["since"], state["last_missing"] = rule["window"] - rule["hop"], 0
            _discard_rows(state)
    return written, used, events


ADVANCE = routine(COMPILER, EXAMPLE, np.zeros((1, 1)), np.zeros(1, VERDICT))(_advance)
