"""The stored history of each stream's window summaries, which is thinned as it outgrows its room."""

import sqlite3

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


def _insert(connection: sqlite3.Connection, block: Block, sizes: dict[str, int]) -> None:
    record = seal(BLOCK, block.stream, block)
    connection.execute("INSERT INTO history (stream, record) VALUES (?, ?)", [block.stream, record])
    sizes[block.stream] = sizes.get(block.stream, 0) + len(record)


def _delete(connection: sqlite3.Connection, stream: str, sizes: dict[str, int]) -> None:
    if sizes.pop(stream, 0):
        connection.execute("DELETE FROM history WHERE stream = ?", [stream])


def write_history(
    connection: sqlite3.Connection,
    blocks: list[Block],
    gone: list[str],
    known: dict[str, int] | None,
    max_bytes: int,
) -> dict[str, int]:
    """Store `blocks`, and thin what is then too large. Takes and returns the bytes of each stream."""
    totals = "SELECT stream, sum(length(record)) FROM history GROUP BY stream"
    sizes = dict(connection.execute(totals) if known is None else known)
    for block in blocks:
        _insert(connection, block, sizes)
    for stream in gone:
        _delete(connection, stream, sizes)
    room, excess = min(_MOST_STREAM_BYTES, max_bytes // max(1, len(sizes))), sum(sizes.values()) - max_bytes
    for stream in sorted((name for name in sizes if sizes[name] > room), key=sizes.__getitem__, reverse=True):
        if excess <= 0 and sizes[stream] <= _MOST_STREAM_BYTES:
            break
        whole, excess = read_history(connection, stream), excess - sizes[stream]
        _delete(connection, stream, sizes)
        if whole and (most := int(_KEPT_SHARE * room) // whole.row.itemsize):
            _insert(connection, whole.with_rows(thin(whole.rows(), most)), sizes)
            excess += sizes[stream]
    return sizes
