"""The streams' latest window summaries. They gather in memory and are stored seldom, to spare flash."""

import time
from itertools import islice

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.daemon.storage.trends import SAVE_SECONDS, SAVES_PER_CALL
from streamdet.streams.summaries import Block, Rows, thin

_MOST_ROWS = 128  # that are stored for `SAVE_SECONDS` of a stream's own time
_WAITING_BYTES = 2 << 20  # for all streams together, once they are thinned. Twice as much may gather first.


class _Waiting(msgspec.Struct):
    block: Block
    """With no data of its own."""
    since: float
    data: bytearray = bytearray()

    def rows(self) -> Rows:
        return np.frombuffer(bytes(self.data), self.block.row)


class Histories:
    """The summaries that are not yet stored. Each method returns those that are now to be."""

    def __init__(self) -> None:
        self._waiting: dict[str, _Waiting] = {}

    def _most_rows(self, block: Block) -> int:
        room = _WAITING_BYTES // (max(1, len(self._waiting)) * block.row.itemsize)
        return max(4, min(_MOST_ROWS, room))

    def take(self, stream: str) -> list[Block]:
        if (waiting := self._waiting.get(stream)) is None:
            return []
        rows = waiting.rows()
        most = self._most_rows(waiting.block) * (1 + np.ptp(rows["time"]) / SAVE_SECONDS)
        del self._waiting[stream]
        return [waiting.block.with_rows(thin(rows, int(most)))]

    def add(self, block: Block) -> list[Block]:
        waiting, due = self._waiting.get(block.stream), []
        if waiting and (waiting.block.kind, waiting.block.model) != (block.kind, block.model):
            waiting, due = None, self.take(block.stream)
        if waiting is None:
            waiting = self._waiting[block.stream] = _Waiting(replace(block, data=b""), time.monotonic())
        waiting.data += block.data
        if len(waiting.data) > 2 * (most := self._most_rows(block)) * block.row.itemsize:
            rows = waiting.rows()
            # A backlog or a recording comes faster than it was made.
            if np.ptp(rows["time"]) >= SAVE_SECONDS:
                return due + self.take(block.stream)
            waiting.data = bytearray(thin(rows, most).tobytes())
        return due

    def due(self, stopping: bool = False) -> list[Block]:
        oldest, before = islice(self._waiting.items(), None if stopping else SAVES_PER_CALL), time.monotonic()
        streams = [stream for stream, each in oldest if stopping or each.since < before - SAVE_SECONDS]
        return [block for stream in streams for block in self.take(stream)]
