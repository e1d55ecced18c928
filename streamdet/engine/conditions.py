"""A window under its inputs: its residuals, and the wider tolerance beyond the recorded range."""

import math
from typing import Any

from streamdet.arrays import Floats
from streamdet.engine import response
from streamdet.engine.layout import INPUT, LEVEL, PROCESS_ENERGY, RELATION, VIBRATION_ENERGY
from streamdet.engine.response import DISTANCE, DOUBT, LEAF, OTHER_LEAF, SCATTER, TREND, UNFAMILIAR_FROM
from streamdet.jit import inlined, jitable
from streamdet.methods.base import Record
from streamdet.simd import as_table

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
        as_table(reals[rule["cells_at"] :], (leaves, inputs, 2)),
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


@inlined
def _is_in_cell(tables: Any, sheet: Floats, leaf: int, t: int) -> bool:
    inputs, cells, is_inside = tables[0], tables[4], True
    for j in range(len(inputs)):
        value = sheet[int(inputs[j, 0]), t]
        is_inside &= (cells[leaf, j, 0] < value) & (value <= cells[leaf, j, 1])
    return is_inside


@jitable
def _place_runs(tables: Any, tree: int, sheet: Floats, first: int, stop: int, row: int) -> None:
    """Inputs move slowly, so the tree is asked only when a sample leaves the leaf of the one before."""
    while first < stop:
        leaf, end = response.leaf_of(tables, tree, sheet, first), first + 1
        while end < stop and _is_in_cell(tables, sheet, leaf, end):
            end += 1
        response.place(tables, sheet, leaf, first, end - first, row)
        first = end


@jitable
def _run(sheet: Floats, first: int, stop: int) -> tuple[int, int]:
    """The leaf of the sample `first`, and how many in a row have it."""
    leaves, count = sheet[LEAF][first:stop], 1
    while count < len(leaves) and leaves[count] == leaves[0]:
        count += 1
    return int(leaves[0]), count


@jitable
def write_expected(tables: Any, sheet: Floats, first: int, stop: int, o: int) -> None:
    """The levels, scatters and doubts of one output."""
    while first < stop:
        leaf, count = _run(sheet, first, stop)
        response.expect(tables, sheet, leaf, first, count, o)
        response.doubt(tables, sheet, leaf, first, count, o)
        first += count


@jitable
def _root_mean_square(line: Floats) -> float:
    squares = 0.0
    for t in range(len(line)):
        if line[t] > 0:  # and not NaN
            squares += min(line[t], _WILDEST) ** 2
    return math.sqrt(squares / len(line))


@jitable
def _write_doubts(rule: Record, state: Record, reals: Floats, sheet: Floats, doubles: Floats) -> None:
    """For each column, how far it may be off only because the inputs lie beyond the recorded range."""
    tables, beyond = tables_in(rule, reals), state["beyond"]
    doubts, of_channel = doubles[rule["doubts_at"] :], doubles[rule["doubts_at"] + rule["columns"] :]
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
def explain(rule: Record, state: Record, reals: Floats, sheet: Floats, doubles: Floats) -> None:
    """Bring the window's residuals up to date, and note how far `beyond` the recorded range it lies."""
    tables, window, stop = tables_in(rule, reals), rule["window"], state["filled"]
    first = stop - (min(window, state["since"] - state["described"]) if state["described"] else window)
    _place_runs(tables, 0, sheet, first, stop, LEAF)
    for tree in range(1, rule["trees"]):
        _place_runs(tables, tree, sheet, first, stop, OTHER_LEAF)
        response.take_nearer(sheet, first, stop - first)
    state["beyond"] = _root_mean_square(sheet[DISTANCE][stop - window : stop])
    while first < stop:
        leaf, count = _run(sheet, first, stop)
        response.write_residuals(tables, sheet, leaf, first, count, rule["lines"], state["beyond"] > 0)
        first += count
    if state["beyond"]:
        _write_doubts(rule, state, reals, sheet, doubles)
