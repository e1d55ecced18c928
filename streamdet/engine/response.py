"""What the inputs lead one to expect of the other channels, and what they leave unexplained.

A tree sorts each sample into a leaf by its inputs. The leaf has a box, which holds the inputs that were
recorded there. For each output it has two planes: the expected level, and the usual scatter about that.

The functions work on a `sheet`, which has a column for each sample. Its first rows are the *lines*: the
channels, and then the calendar's two. Below come a residual for each channel, and the rows that are named
here. Each call takes `count` samples from `first` on. No loop branches on a sample, as noisy inputs would
defeat the processor's predictions. Where all samples share a leaf, as in vibration, the loops are vectorised.
"""

from typing import Any, NamedTuple

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import at_least, at_most, each, how_many, indices
from streamdet.engine.spec import Response
from streamdet.signals.plant_clock import PlantClock

UNFAMILIAR_FROM = 0.2
"""The distance beyond the boxes, in recorded ranges, from which a window cannot be H0. Without inputs, a
fifth of its range is the least change of a level that matters."""
_FURTHEST = 4.0  # ranges; the doubt grows no further with the distance alone, so that gross faults still show
_HUGE = 1e100
_index = np.uint32  # Unsigned, which spares numba's check for a negative index.
# Columns of `Tables.outputs`, after the channel. The trend has one for each input.
KNEE, REACH, USUAL_SCATTER, TREND = range(1, 5)
# Rows of a sheet, from its end.
LEAF, DISTANCE, OTHER_LEAF, OTHER_DISTANCE, LEVEL, SCATTER, DOUBT = range(-7, 0)


class Tables(NamedTuple):
    """A `Response` with its trees in one set of arrays. Compiled code has a plain tuple of these."""

    inputs: Floats  # for each: its line, and 1 ÷ its recorded range
    outputs: Floats  # for each: its channel, and the columns above
    roots: Floats  # for each tree: its root, and its depth
    splits: Floats
    boxes: Floats
    planes: Floats


def tables_of(response: Response) -> Tables:
    """The leaves of all trees come first among the nodes, so that a leaf has one number in all arrays."""
    trees = response.trees
    leaves, forks = (np.cumsum([0, *sizes]) for sizes in zip(*(tree.sizes for tree in trees), strict=True))
    splits, roots = np.empty((leaves[-1] + forks[-1], 4)), []
    for k, tree in enumerate(trees):
        places = np.r_[leaves[k] : leaves[k + 1], leaves[-1] + forks[k] : leaves[-1] + forks[k + 1]]
        splits[places[: len(tree.boxes)]] = places[: len(tree.boxes), None] * [0, 0, 1, 1]
        lines = np.take(response.inputs, tree.forks[:, 0].astype(int))
        children = tree.forks[:, 2:].astype(int)
        splits[places[len(tree.boxes) :]] = np.column_stack([lines, tree.forks[:, 1], places[children]])
        roots.append((places[-1], tree.depth))
    return Tables(
        np.column_stack([response.inputs, 1 / response.ranges]),
        np.column_stack(
            [response.outputs, response.knees, response.reaches, response.scatters, response.trend]
        ),
        np.array(roots, np.float64),
        splits,
        np.concatenate([tree.boxes for tree in trees]),
        np.concatenate([tree.planes for tree in trees]),
    )


def sheet_rows(lines: int, channels: int) -> int:
    return lines + channels - LEAF


@inlined
def calendar_of(local: Any) -> tuple[Any, Any]:
    """The minute of the day and the weekday, with Monday as 0, from seconds since 1970 on the plant's clock.

    Rounding to the minute keeps a logger's jitter from moving a sample across midnight.
    """
    minutes = np.floor(local / 60 + 0.5)
    days = np.floor(minutes / 1440)
    return minutes - 1440 * days, days + 3 - 7 * np.floor((days + 3) / 7)


def with_calendar(lines: Floats, zone: str, times: Floats) -> Floats:
    """`lines`, and below them the calendar's two for these Unix times."""
    return np.vstack([lines, *calendar_of(PlantClock(zone, 0.0).local(times))])


@inlined
def _within(value: Any, low: Any, high: Any) -> Any:
    return at_most(at_least(value, low), high)


@inlined
def excess(value: Any, low: Any, high: Any) -> Any:
    """How far it lies outside these bounds."""
    return at_most(abs(value - _within(value, low, high)), _HUGE)


@inlined
def _count_above(line: Floats, count: int, cut: float) -> int:
    above = 0
    for t in each(count):
        above += how_many(line[t] > cut)
    return above


@inlined
def _shared_leaf(leaves: Floats, count: int) -> int:
    """That of all samples, or else -1."""
    others = 0
    for t in each(count):
        others += how_many(leaves[t] != leaves[0])
    return int(leaves[0]) if count and not others else -1


@jitable
def _place_in(tables: Any, tree: int, sheet: Floats, first: int, count: int, row: int) -> None:
    """Write each sample's leaf into `row`, and into the next how many recorded ranges it lies beyond that."""
    inputs, _, roots, splits, boxes, _ = tables
    nodes = sheet[row][first:]
    distances = sheet[row + 1][first:]
    shared = roots[tree, 0]
    depth = roots[tree, 1]
    while shared >= len(boxes):  # The samples go down together, as far as they can.
        fork = splits[int(shared)]
        above = _count_above(sheet[int(fork[0])][first:], count, fork[1])
        if 0 < above < count:
            break
        shared, depth = fork[2 + (above > 0)], depth - 1
    for t in each(count):
        nodes[t], distances[t] = shared, 0.0
    is_leaf = shared < len(boxes)
    for _ in range(0 if is_leaf else int(depth)):  # A leaf leads to itself.
        for t in indices(count):
            node = _index(nodes[t])
            is_above = sheet[_index(splits[node, 0]), _index(first + t)] > splits[node, 1]
            nodes[t] = splits[node, _index(2 + is_above)]
    for j in range(len(inputs)):
        line, gain = sheet[int(inputs[j, 0])][first:], inputs[j, 1]
        for t in each(count):
            leaf = _index(shared) if is_leaf else _index(nodes[t])
            distances[t] += gain * excess(line[t], boxes[leaf, j, 0], boxes[leaf, j, 1])


@jitable
def place(tables: Any, sheet: Floats, first: int, count: int) -> None:
    """Write the leaves and distances. The tree that lessons have grown takes the samples nearer to it."""
    leaves, distances = sheet[LEAF][first:], sheet[DISTANCE][first:]
    other_leaves, other_distances = sheet[OTHER_LEAF][first:], sheet[OTHER_DISTANCE][first:]
    for tree in range(len(tables[2])):
        _place_in(tables, tree, sheet, first, count, OTHER_LEAF if tree else LEAF)
        for t in each(count if tree else 0):
            leaves[t] += (other_distances[t] < distances[t]) * (other_leaves[t] - leaves[t])
            distances[t] = np.minimum(distances[t], other_distances[t])


@jitable
def expect(tables: Any, sheet: Floats, first: int, count: int, o: int) -> None:
    """Write the level of output `o`, and its usual scatter about that."""
    inputs, planes = tables[0], tables[5][:, o]
    leaves, levels, scatters = sheet[LEAF][first:], sheet[LEVEL][first:], sheet[SCATTER][first:]
    shared = _shared_leaf(leaves, count)
    for t in each(count):
        leaf = _index(leaves[t]) if shared < 0 else _index(shared)
        levels[t], scatters[t] = planes[leaf, 0], planes[leaf, 1]
    for j in range(len(inputs)):
        line = sheet[int(inputs[j, 0])][first:]
        slope = _index(3 + j)
        scatter_slope = _index(3 + len(inputs) + j)
        for t in each(count):
            leaf, value = _index(leaves[t]) if shared < 0 else _index(shared), _within(line[t], -_HUGE, _HUGE)
            levels[t] += planes[leaf, slope] * value
            scatters[t] += planes[leaf, scatter_slope] * value
    for t in each(count):
        scatters[t] = at_least(scatters[t], planes[_index(leaves[t]) if shared < 0 else _index(shared), 2])


@jitable
def doubt(tables: Any, sheet: Floats, first: int, count: int, o: int) -> None:
    """Write how wrong that level may be, as the plane is carried on beyond its box.

    The true curve may level off at the edge or rise twice as steeply, and may go on bending as it did within
    the recorded range. Besides, it may move by its reach for each range that the inputs lie beyond.
    """
    inputs, outputs, _, _, boxes, planes = tables
    leaves, doubts, distances = sheet[LEAF][first:], sheet[DOUBT][first:], sheet[DISTANCE][first:]
    for t in each(count):
        doubts[t] = outputs[o, REACH] * at_most(distances[t], _FURTHEST)
    for j in range(len(inputs)):
        line, trend = sheet[int(inputs[j, 0])][first:], outputs[o, TREND + j]
        for t in each(count):
            leaf = _index(leaves[t])
            slope = planes[leaf, o, 3 + j]
            steepest = abs(slope) + abs(slope - trend) * at_most(distances[t], _FURTHEST)
            doubts[t] += steepest * excess(line[t], boxes[leaf, j, 0], boxes[leaf, j, 1])


@jitable
def write_residuals(tables: Any, sheet: Floats, first: int, count: int, lines: int, is_beyond: bool) -> None:
    """Of placed samples, in units of the scatter. An input's row gets its value, kept within the box.

    Beyond its output's knee, a residual grows only with its square root. So a brief stop or an early start
    weighs little, while a larger fault still shows as larger.
    """
    inputs, outputs, boxes, leaves = tables[0], tables[1], tables[4], sheet[LEAF][first:]
    levels, scatters, doubts = sheet[LEVEL][first:], sheet[SCATTER][first:], sheet[DOUBT][first:]
    for o in range(len(outputs)):
        channel, knee, usual = int(outputs[o, 0]), outputs[o, KNEE], outputs[o, USUAL_SCATTER]
        line, residuals = sheet[channel][first:], sheet[lines + channel][first:]
        expect(tables, sheet, first, count, o)
        for t in each(count):
            residuals[t] = (_within(line[t], -_HUGE, _HUGE) - levels[t]) / scatters[t]
        if knee and is_beyond:
            doubt(tables, sheet, first, count, o)
        for t in each(count if knee else 0):
            # Where the level is in doubt, a gross fault must still be able to pass the wider tolerance.
            limit = knee * at_least(scatters[t], usual) + (2 * doubts[t] if is_beyond else 0.0)
            residuals[t] /= np.sqrt(at_least(abs(residuals[t]) * scatters[t] / limit, 1.0))
    for j in range(len(inputs)):
        channel = int(inputs[j, 0])
        if lines + channel < len(sheet) + LEAF:  # The calendar has no such rows.
            line, kept = sheet[channel][first:], sheet[lines + channel][first:]
            for t in each(count):
                leaf = _index(leaves[t])
                kept[t] = _within(line[t], boxes[leaf, j, 0], boxes[leaf, j, 1])


class Sheet:
    """Any samples, placed in their leaves, for fitting and for findings. `lines` is lines × samples."""

    def __init__(self, tables: Tables, lines: Floats, channels: int) -> None:
        self._tables, (self._lines, count) = tables, lines.shape
        cells = self._cells = np.empty((sheet_rows(len(lines), channels), count))
        cells[: len(lines)] = np.where(np.isinf(lines), np.nan, lines)
        self._every = tables, cells, 0, count
        place(*self._every)
        self.leaves, self.distances = cells[LEAF].astype(np.int64), cells[DISTANCE]

    @classmethod
    def of(cls, response: Response, lines: Floats) -> "Sheet":
        return cls(tables_of(response), lines, response.channels)

    def residuals(self) -> Floats:
        """Samples × channels."""
        write_residuals(*self._every, self._lines, bool((self.distances > 0).any()))
        return self._cells[self._lines : LEAF].T

    def expected(self, channel: int) -> Floats:
        """An output's levels, scatters and doubts."""
        o = self._tables.outputs[:, 0].tolist().index(channel)
        expect(*self._every, o)
        doubt(*self._every, o)
        return self._cells[LEVEL:].copy()

    def excess(self, j: int) -> Floats:
        """How far input `j` lies beyond each sample's box."""
        line = self._cells[int(self._tables.inputs[j, 0])]
        return np.asarray(excess(line, *self._tables.boxes[self.leaves, j].T))
