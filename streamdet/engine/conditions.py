"""A window under its inputs: its residuals, and the wider tolerance beyond the recorded range."""

import math
from typing import Any

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import as_table, plus, upto
from streamdet.engine import response
from streamdet.engine.records import DOUBTS, INPUT, LEVEL, PROCESS_ENERGY, RELATION, VIBRATION_ENERGY, Arrays
from streamdet.engine.response import DISTANCE, DOUBT, SCATTER, TREND, UNFAMILIAR_FROM
from streamdet.methods.base import Record

_WILDEST = 1e12  # a doubt, or a distance, whose square is still a number wherever it is used
_UNFORESEEN = 4.0  # the doubt of a band's log energy halfway to unfamiliar: a tone may have moved into it


@inlined
def tables_in(rule: Record, reals: Floats) -> tuple[Floats, ...]:
    """The `response.Tables` that the layout holds."""
    inputs, outputs, leaves = rule["inputs"], rule["outputs"], rule["leaves"]
    return (
        as_table(reals[rule["inputs_at"] :], (inputs, 2)),
        as_table(reals[rule["outputs_at"] :], (outputs, TREND + inputs)),
        as_table(reals[rule["roots_at"] :], (rule["trees"], 2)),
        as_table(reals[rule["splits_at"] :], (2 * leaves - rule["trees"], 4)),
        as_table(reals[rule["boxes_at"] :], (leaves, inputs, 2)),
        as_table(reals[rule["planes_at"] :], (leaves, outputs, 3 + 2 * inputs)),
    )


@jitable
def has_faulty_input(rule: Record, reals: Floats, sensors: Any) -> int:
    """The fault of the first input that has one. Nothing can then be expected of the other channels."""
    for j in range(rule["inputs"]):
        line = int(reals[rule["inputs_at"] + 2 * j])
        if line < rule["channels"] and sensors[line]["fault"]:
            return int(sensors[line]["fault"])
    return 0


@jitable
def write_expected(tables: Any, sheet: Floats, first: int, stop: int, o: int) -> None:
    """The levels, scatters and doubts of one output."""
    response.expect(tables, sheet, first, stop - first, o)
    response.doubt(tables, sheet, first, stop - first, o)


@jitable
def _root_mean_square(line: Floats) -> float:
    squares = 0.0
    for t in upto(len(line)):
        value = min(line[t], _WILDEST) if line[t] > 0 else 0.0  # NaN counts as 0.
        squares = plus(squares, value * value)
    return math.sqrt(squares / len(line))


@jitable
def _write_doubts(rule: Record, state: Record, arrays: Arrays) -> None:
    """For each column, how far it may be off only because the inputs lie beyond the recorded range."""
    reals, sheet, doubts, of_channel = arrays.reals, arrays.history, arrays.moments[DOUBTS], arrays.work
    tables, beyond = tables_in(rule, reals), state["beyond"]
    first, stop = state["filled"] - rule["window"], state["filled"]
    for o in range(rule["outputs"]):
        write_expected(tables, sheet, first, stop, o)
        for t in range(first, stop):
            sheet[DOUBT, t] /= sheet[SCATTER, t]
        of_channel[int(tables[1][o, 0])] = _root_mean_square(sheet[DOUBT][first:stop])
    kinds, largest = as_table(reals[rule["kinds_at"] :], (rule["columns"], 3)), 0.0
    for c in range(rule["columns"]):
        kind, of_level = kinds[c, 0], of_channel[int(kinds[c, 1])] * kinds[c, 2]
        if kind == INPUT:
            doubts[c] = 0.0
        elif kind == LEVEL:
            doubts[c], largest = of_level, max(largest, of_level)
        elif kind == PROCESS_ENERGY:
            doubts[c] = math.log1p(of_level**2)
        elif kind == VIBRATION_ENERGY:  # An imbalance grows with the square of the speed.
            doubts[c] = 2 * math.log1p(2 * beyond)
        else:
            doubts[c] = _UNFORESEEN * beyond / max(UNFAMILIAR_FROM - beyond, 1 / _WILDEST)
    for c in range(rule["columns"]):  # Both sides of a relation may be off.
        doubts[c] += 2 * largest * (kinds[c, 0] == RELATION)


@jitable
def explain(rule: Record, state: Record, arrays: Arrays) -> None:
    """Bring the window's residuals up to date, and note how far `beyond` the recorded range it lies."""
    tables, sheet, window, stop = (
        tables_in(rule, arrays.reals),
        arrays.history,
        rule["window"],
        state["filled"],
    )
    first = stop - (min(window, state["since"] - state["described"]) if state["described"] else window)
    response.place(tables, sheet, first, stop - first)
    state["beyond"] = _root_mean_square(sheet[DISTANCE][stop - window : stop])
    response.write_residuals(tables, sheet, first, stop - first, rule["lines"], state["beyond"] > 0)
    if state["beyond"]:
        _write_doubts(rule, state, arrays)
