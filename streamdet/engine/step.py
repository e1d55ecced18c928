"""From a push of samples to verdicts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamdet import jit
from streamdet.alarms import update_alarms
from streamdet.arrays import Floats, Singles
from streamdet.engine.layout import RULE, STATE, VERDICT, VIEW, Record
from streamdet.engine.slots import score_window
from streamdet.jit import jitable
from streamdet.methods import NP, finite

_MISSING, _FROZEN, _UNKNOWN_SYMBOL = range(1, 4)  # added to the outcome "unknown"; see `layout.REASONS`
_MISSING_SHARE = 0.1  # of a channel's samples in a window, beyond which the window is invalid


@jitable
def _take(
    rule: Record, state: Record, varying: Floats, samples: Floats, history: Floats, last: Floats
) -> None:
    """Append `samples`, which reach no further than the next decision, and watch for bad ones."""
    window, count = rule["window"], len(samples)
    if state["filled"] + min(count, window) > len(history):
        keep = max(0, window - state["due"])
        source = history[state["filled"] - keep :]
        for t in range(keep):
            for c in range(history.shape[1]):
                history[t, c] = source[t, c]
        state["filled"] = keep
    unused, filled, run = state["due"] - window, state["filled"], state["run"]
    for t in range(count):
        run += 1
        complete = True
        for c in range(samples.shape[1]):
            value = samples[t, c]
            if not math.isfinite(value):
                value, complete = math.nan, False
            elif value != last[c]:
                last[c] = value
                run = 1 if varying[c] else run
            if t >= unused:
                history[filled, c] = value
        filled += t >= unused
        if not complete:
            state["missing"] += 1
            state["last_missing"] = state["since"] + t + 1
    state["filled"], state["run"] = filled, run
    state["position"] += count
    state["since"] += count
    state["due"] -= count


@jitable
def _mostly_present(window: Floats) -> bool:
    for c in range(window.shape[1]):
        missing = 0
        for t in range(len(window)):
            missing += math.isnan(window[t, c])
        if missing > _MISSING_SHARE * len(window):
            return False
    return True


@jitable
def _nearest(ratios: Floats, normal: Floats, wanted: float, start: int) -> tuple[int, float]:
    best, least = 0, math.inf
    for ball in range(start, len(ratios)):
        if normal[ball] == wanted and ratios[ball] < least:
            best, least = ball, ratios[ball]
    return best, least


@jitable
def _judge(rule: Record, end: int, ratios: Floats, normal: Floats, score: float) -> tuple[int, float]:
    """The outcome and statistic, from the distance to each class's ball and the two-class score.

    An outcome is the number of a class, or the number of classes for a change that matches none.
    """
    mode, statistic = _nearest(ratios, normal, 1.0, 0)
    if rule["paired"]:
        # The two-class score alone would pass a new kind of fault, and refuse a mode that was added later.
        beyond = statistic - rule["inside"]
        statistic = max(score, rule["threshold"] + beyond) if beyond > 0 else score
        added = _nearest(ratios, normal, 1.0, 1)[1] - rule["inside"]
        if added < 0:
            statistic = min(statistic, rule["threshold"] + added)
    if statistic <= (finite.draw(rule["seed"], end) if rule["randomised"] else rule["cut"]):
        return mode, statistic
    fault, distance = _nearest(ratios, normal, 0.0, 2 * rule["paired"])
    if rule["paired"] and distance > rule["inside"]:  # The pair's own fault need have no ball.
        fault, distance = 1, ratios[1]
    return (fault if distance <= rule["inside"] else len(ratios)), statistic


def _make_advance(source: str) -> Callable[..., Any]:
    def advance(
        rules: Any,
        views: Any,
        reals: Floats,
        points: Singles,
        states: Any,
        history: Floats,
        recent: Floats,
        slots: Singles,
        sums: Floats,
        samples: Floats,
        verdicts: Any,
    ) -> tuple[int, int, int]:
        """Decide until the samples end or an alarm changes: (verdicts written, samples used, alarm events).

        `recent` holds each channel's last value, then each view's part in the last decision.
        """
        rule, state = rules[0], states[0]
        flags, parts = reals[rule["flags_at"] :], recent[rule["channels"] :]
        normal, unknown = flags[rule["channels"] :], rule["balls"]
        ratios = sums[rule["ratios_at"] : rule["ratios_at"] + rule["balls"]]
        written, used, events = 0, 0, 0 * len(source)
        while used < len(samples) and not events:
            count = min(state["due"], len(samples) - used)
            _take(rule, state, flags, samples[used : used + count], history, recent)
            used += count
            if state["due"]:
                break
            window = history[state["filled"] - rule["window"] : state["filled"]]
            outcome, statistic = 0, math.nan
            if state["last_missing"] > state["since"] - len(window) and not _mostly_present(window):
                outcome = unknown + _MISSING
            elif state["run"] >= rule["frozen_after"]:
                outcome = unknown + _FROZEN
            else:
                score = 0.0
                for ball in range(len(ratios)):
                    ratios[ball] = 0.0
                for v in range(len(views)):
                    view = views[v]
                    part = score_window(rule, view, state, reals, points, window, slots, sums)
                    parts[v] = view["weight"] * part
                    if not math.isfinite(part):
                        outcome = unknown + (_MISSING if math.isnan(part) else _UNKNOWN_SYMBOL)
                    elif view["method"] == NP:
                        ratios[view["ball"]] = max(ratios[view["ball"]], parts[v])
                    else:
                        score += parts[v]
                state["scored"] = state["since"]
                if not outcome:
                    outcome, statistic = _judge(rule, state["position"], ratios, normal, score)
            verdict = verdicts[written]
            verdict["outcome"], verdict["statistic"], verdict["end"] = outcome, statistic, state["position"]
            written += 1
            events = update_alarms(rule, state, statistic, outcome >= unknown or not normal[outcome])
            state["due"] = rule["hop"]
            if rule["hop"] >= rule["window"]:
                # The next window shares nothing with this one, so its frames are laid out afresh.
                state["since"], state["scored"] = rule["window"] - rule["hop"], 0
                state["last_missing"] = 0
        return written, used, events

    return advance


_doubles, _singles, _table = np.zeros(1), np.zeros(1, np.float32), np.zeros((1, 1))
_rules, _views, _states, _verdicts = (np.zeros(1, kind) for kind in (RULE, VIEW, STATE, VERDICT))
ADVANCE = jit.Routine(
    _make_advance,
    _rules,
    _views,
    _doubles,
    _singles,
    _states,
    _table,
    _doubles,
    _singles,
    _doubles,
    _table,
    _verdicts,
)
