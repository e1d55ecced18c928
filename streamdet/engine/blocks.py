"""The `variation` of overlapping windows, whose frame is the whole window, pooled from blocks of a hop.

Each block's sums are worked out once and kept. Windows start where blocks do, and nothing is subtracted, so
the result depends on a window's samples alone.
"""

import math

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import clipped, log
from streamdet.compiling.jit import inlined, jitable
from streamdet.compiling.simd import as_table, plus, upto
from streamdet.methods.base import Record


@inlined
def _moments(line: Floats, offset: float, gain: float) -> tuple[float, float]:
    """The mean of the scaled samples, and the sum of their squared deviations."""
    first, moves, squares = clipped((line[0] - offset) * gain), 0.0, 0.0
    for t in upto(len(line)):
        move = clipped((line[t] - offset) * gain) - first
        moves, squares = plus(moves, move), plus(squares, move * move)
    return first + moves / len(line), squares - moves * moves / len(line)


@jitable
def pool_variation(
    rule: Record, state: Record, frames: Record, reals: Floats, lines: Floats, doubles: Floats, row: Floats
) -> bool:
    """Write the latest window's row. Returns False if a sample is missing: the frame then needs mending."""
    window, hop, count, width = rule["window"], rule["hop"], frames["blocks"], frames["width"]
    kept = doubles[frames["blocks_at"] :]  # `since` at the last call, and then a ring of blocks
    blocks, channels = (
        as_table(kept[1:], (width, count, 2)),
        as_table(reals[frames["channels_at"] :], (width, 3)),
    )
    begin, is_complete = state["since"] - window, True
    done, oldest = max(0, int(kept[0]) - begin) // hop if state["described"] else 0, begin // hop % count
    for c in range(width):
        line = lines[int(channels[c, 0])][state["filled"] - window : state["filled"]]
        level = moves = squares = 0.0
        for k in range(count):
            block, samples = blocks[c, oldest + k - count * (oldest + k >= count)], line[k * hop :][:hop]
            if k >= done:
                block[0], block[1] = _moments(samples, channels[c, 1], channels[c, 2])
            level = level if k else block[0]
            move = block[0] - level
            moves, squares = moves + len(samples) * move, squares + block[1] + len(samples) * move * move
        variance, floor = (squares - moves * moves / window) / window, reals[frames["floors_at"] + c]
        row[c] = log(variance + floor) if floor else variance
        is_complete &= not math.isnan(variance)
    kept[0], row[width] = state["since"], 1.0
    return is_complete
