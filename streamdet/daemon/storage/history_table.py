"""The stored history of each stream's window summaries, which is thinned as it outgrows its room."""

import sqlite3
from functools import cached_property

import msgspec

from streamdet.daemon.storage.records import BLOCK, seal, unseal
from streamdet.streams.summaries import Block, thin

_MOST_STREAM_BYTES = 4 << 20
_KEPT_SHARE = 0.75  # of a stream's room, so that it is not thinned again at once


def read_history(connection: sqlite3.Connection, stream: str) -> Block | None:
    """All of a stream's summaries that are of its latest kind. Damaged blocks are passed over."""
    records = connection.execute("SELECT record FROM history WHERE stream = ? ORDER BY number", [stream])
    if not (blocks := [block for (record,) in records if (block := unseal(BLOCK, stream, record))]):
        return None
    data = b"".join(block.data for block in blocks if block.kind == blocks[-1].kind)
    return msgspec.structs.replace(blocks[-1], data=data)


class HistoryTable:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """The bytes of each stream."""
        return dict(
            self._connection.execute("SELECT stream, sum(length(record)) FROM history GROUP BY stream")
        )

    def _insert(self, block: Block) -> None:
        record = seal(BLOCK, block.stream, block)
        self._sizes[block.stream] = self._sizes.get(block.stream, 0) + len(record)
        self._connection.execute("INSERT INTO history (stream, record) VALUES (?, ?)", [block.stream, record])

    def _delete(self, stream: str) -> None:
        if self._sizes.pop(stream, 0):
            self._connection.execute("DELETE FROM history WHERE stream = ?", [stream])

    def write(self, blocks: list[Block], gone: list[str], max_bytes: int) -> None:
        """Store `blocks`, and thin what is then too large."""
        for block in blocks:
            self._insert(block)
        for stream in gone:
            self._delete(stream)
        sizes = self._sizes
        room, excess = (
            min(_MOST_STREAM_BYTES, max_bytes // max(1, len(sizes))),
            sum(sizes.values()) - max_bytes,
        )
        for stream in sorted((name for name in sizes if sizes[name] > room), key=lambda name: -sizes[name]):
            if excess <= 0 and sizes[stream] <= _MOST_STREAM_BYTES:
                break
            whole, excess = read_history(self._connection, stream), excess - sizes[stream]
            self._delete(stream)
            if whole and (most := int(_KEPT_SHARE * room) // whole.row.itemsize):
                self._insert(whole.with_rows(thin(whole.rows(), most)))
                excess += sizes[stream]
