"""The rows of any frames of a recording, for fitting, by the code that a detector runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.compiling.routine import routine
from streamdet.compiling.simd import OCTET, as_values, each
from streamdet.engine.frames import STARTS, cut, mend
from streamdet.engine.layout import aligned, frames_layout
from streamdet.engine.records import COMPILER, FRAMES, SENSOR
from streamdet.engine.rows import describe, describe_by_plugin, frame_start, live_frames
from streamdet.engine.spec import Frames, first_columns
from streamdet.features import FIRST_PLUGIN

_UNCOMPILED_WORK = 2**19  # float64 values: NumPy takes as many frames at once as fit in this


def _rows(
    every: Any,
    reals: Floats,
    sensors: Any,
    lines: Floats,
    starts: Floats,
    count: int,
    work: Floats,
    batch_rows: Floats,
    out: Floats,
) -> None:
    """`starts` is batches × lanes, of which `count` are wanted. `out` is columns × batches × lanes."""
    batches, lanes = starts.shape
    values = as_values(work, (len(work) // lanes,), lanes)
    for leader in range(len(every)):
        for batch in range(batches * every[leader]["leads"]):
            values[STARTS] = as_values(starts[batch], (1,), lanes)[0]
            cut(every[leader], reals, lines, values)
            mend(every[leader], reals, sensors, values)
            sharer = leader
            while sharer >= 0:
                frames = every[sharer]
                dims, sharer = frames["dims"], frames["next"]
                row = as_values(batch_rows, (dims + 1,), lanes)
                if frames["feature"] < FIRST_PLUGIN:
                    describe(frames, reals, values, row)
                else:
                    describe_by_plugin(frames, work, lanes, 0, min(lanes, count - batch * lanes), batch_rows)
                columns = as_values(out[frames["column"] * batches * lanes :], (dims, batches), lanes)
                one_or_nan = row[dims] / row[dims]  # A frame that is not usable has a 0 there.
                for c in each(dims):
                    columns[c, batch] = row[c] * one_or_nan


_line, _table, _in_any_order = np.zeros(1), np.zeros((1, 1)), np.zeros((4, 4))[::2, ::2]
_every, _sensors = np.zeros(1, FRAMES), np.zeros(1, SENSOR)
ROWS = routine(COMPILER, _every, _line, _sensors, _in_any_order, _table, 0, _line, _line, _line)(_rows)


class Describer:
    """Describes frames of one span by several `Frames` at once. A row has their columns side by side."""

    def __init__(self, frames: Sequence[Frames]) -> None:
        self._layout, self._span = frames_layout(frames), frames[0].span
        self._work, self._columns = int(self._layout[0]["work_end"].max()), first_columns(frames)[-1]
        self._channels = 1 + max(max(each.channels) for each in frames)

    def rows(self, samples: Floats, starts: Integers) -> Floats:
        """The rows of the frames that start at `starts`; NaN where too much of a frame is missing.

        A missing sample must be NaN, not infinite. Each column lies together in memory.
        """
        if not (count := len(starts)):
            return np.empty((0, self._columns))
        if (
            not 0 <= starts.min() <= starts.max() <= len(samples) - self._span
            or samples.shape[1] < self._channels
        ):
            raise IndexError("a frame lies outside the samples")
        compiled = ROWS.prepare()
        lanes = OCTET if compiled else max(OCTET, min(count, _UNCOMPILED_WORK // self._work))
        batches = np.full((-(-count // lanes), lanes), float(starts[-1]))
        batches.ravel()[:count] = starts
        out = np.empty(self._columns * batches.size)
        (ROWS.call if compiled else ROWS.uncompiled)(
            *self._layout,
            np.zeros(samples.shape[1], SENSOR),  # All are taken as sound.
            np.asarray(samples, np.float64).T,
            batches,
            count,
            aligned(self._work * lanes, np.float64),
            np.empty((self._columns + 1) * lanes),
            out,
        )
        return out.reshape(self._columns, -1)[:, :count].T


def window_starts(frames: Frames, window: int) -> Integers:
    """Where the frames of the first window start."""
    grid = {"lead": frames.lead(window), "period": frames.period, "count": frames.count, "span": frames.span}
    return np.array(
        [frame_start(grid, index) for index in range(*live_frames(grid, window, window))], np.int64
    )
