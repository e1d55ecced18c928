"""The summaries of a stream's past windows, which lessons are taken from, and how they are thinned."""

import functools
import struct

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import LARGEST, Integers
from streamdet.engine.alarm_rule import WARNING
from streamdet.model.memory import fair_shares
from streamdet.wire.events import DecisionEvent

Rows = NDArray[np.void]
_SPANS_PER_DOUBLING = 16  # of age
_FACTS = struct.Struct("<dqfB")


@functools.cache
def row_type(columns: int, sampled: int = 0) -> np.dtype[np.void]:
    """This is a file format. `changed` is 1 for H1, and the rest is as in the window's decision.

    Where the model has inputs, a few of the window's samples follow, with so many values in all.
    """
    facts = [("time", "<f8"), ("end", "<i8"), ("health", "<f4"), ("changed", "u1")]
    return np.dtype(
        [*facts, ("means", "<f4", (columns,)), ("spreads", "<f4", (columns,)), ("samples", "<f4", (sampled,))]
    )


class Block(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Some summaries of one stream, in the order in which they were judged. This is a file format."""

    stream: str
    model: str
    """The path of the model file that served it, before any lesson."""
    kind: str
    """That model's `summary_kind`."""
    columns: int
    data: bytes
    sampled: int = 0

    @property
    def row(self) -> np.dtype[np.void]:
        return row_type(self.columns, self.sampled)

    def rows(self) -> Rows:
        return np.frombuffer(self.data, self.row)

    def with_rows(self, rows: Rows) -> "Block":
        return msgspec.structs.replace(self, data=rows.tobytes())


def row_of(event: DecisionEvent, summary: bytes) -> bytes:
    return (
        _FACTS.pack(event.time, event.end, min(event.health or 0, LARGEST), event.decision == "H1") + summary
    )


def thin_groups(groups: Integers, most: int) -> np.ndarray:
    """Which members to keep: `most` in all, evenly from each group. The largest groups give way first."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    ranks = np.empty(len(group), np.int64)
    ranks[np.argsort(group, kind="stable")] = np.arange(len(group)) - np.repeat(sizes.cumsum() - sizes, sizes)
    shares = fair_shares(sizes, most)[group]
    return np.asarray((ranks + 1) * shares // sizes[group] > ranks * shares // sizes[group])


def thin(rows: Rows, most: int) -> Rows:
    """At most `most` of `rows`, as many from each span of time. Spans grow with their age.

    Within a span, H0 windows, H1 windows and harmful ones are thinned apart, so that the rare ones remain.
    """
    if len(rows) <= most:
        return rows
    severity = rows["changed"] + (rows["health"] >= WARNING)
    # Where there is little room, wide spans still reach far back.
    per_doubling = np.clip(most // (8 * _SPANS_PER_DOUBLING), 1, _SPANS_PER_DOUBLING)
    spans = (per_doubling * np.log2(1 + abs(rows["time"][-1] - rows["time"]))).astype(np.int64)
    return np.asarray(rows[thin_groups(severity - 3 * spans, most)])
