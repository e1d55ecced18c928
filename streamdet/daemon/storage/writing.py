"""The statements that put changes into the state database, and keep its tables within their limits."""

import contextlib
import sqlite3
from collections.abc import Iterable, Mapping
from itertools import batched, chain
from typing import Any

import msgspec

from streamdet.common.envelope import Envelope
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage.changes import Changes, SinkPlace
from streamdet.daemon.storage.history_table import HistoryTable
from streamdet.daemon.storage.records import CHECKPOINT, CONTROLS, EXCERPT, TREND, journal_state, seal
from streamdet.streams.records import Excerpt

_Row = tuple[Any, ...]
_ROWS_PER_STATEMENT = 128
# Before 3.35, SQLite needs to be told which column conflicts.
_REPLACE_RECORD = "ON CONFLICT ({}) DO UPDATE SET record = excluded.record"
_CLIP_SIZE = "max(length(record), 4096)"  # Each counts as a page at least.


class Writer:
    """It keeps count of what is stored, so after a write that has failed it must not be used again."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection, self._history = connection, HistoryTable(connection)
        self._clip_bytes: int | None = None
        """The size of all clips, once it has been added up."""

    def write(self, changes: Changes, limits: Limits) -> None:
        """In one transaction."""
        with self.connection:
            self._replace("checkpoints", CHECKPOINT, changes.checkpoints)
            self._replace("controls", CONTROLS, changes.controls)
            self._replace("trends", TREND, changes.trends)
            self._for_rows("REPLACE INTO facts VALUES {}", changes.facts.items())
            self._write_baselines(changes)
            if changes.sinks is not None:
                self._write_sinks(changes.sinks)
            self._write_journal(changes, limits.journal_events)
            if changes.clips:
                self._write_clips(changes.clips, limits.clip_bytes)
            gone = [name for name, checkpoint in changes.checkpoints.items() if checkpoint is None]
            if changes.history or gone:
                self._history.write(changes.history, gone, limits.history_bytes)

    def _for_rows(self, statement: str, rows: Iterable[_Row]) -> list[_Row]:
        """Run `statement` with `rows` in place of its braces, and return what it selects.

        It takes many at once, as `executemany` takes the interpreter lock from the serving loop for each.
        """
        selected = []
        for some in batched(rows, _ROWS_PER_STATEMENT, strict=False):
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            selected += self.connection.execute(statement.format(marks), list(chain(*some))).fetchall()
        return selected

    def _replace[Content](
        self,
        table: str,
        envelope: Envelope[Content],
        records: Mapping[str, Content | None],
        key: str = "stream",
    ) -> None:
        """Replace each record, or delete it for None."""
        rows = ((name, seal(envelope, name, each)) for name, each in records.items() if each is not None)
        self._for_rows(f"INSERT INTO {table} ({key}, record) VALUES {{}} {_REPLACE_RECORD.format(key)}", rows)
        gone = ((name,) for name, each in records.items() if each is None)
        self._for_rows(f"DELETE FROM {table} WHERE {key} IN ({{}})", gone)

    def _write_baselines(self, changes: Changes) -> None:
        for piece in changes.baselines:
            # A baseline that starts again replaces what was there.
            key, record = (piece.stream, piece.start), seal(EXCERPT, piece.stream, piece)
            self.connection.execute("DELETE FROM baselines WHERE stream = ? AND start >= ?", key)
            self.connection.execute("INSERT INTO baselines VALUES (?, ?, ?)", (*key, record))
        unneeded = changes.dropped_baselines + [
            name
            for name, saved in changes.checkpoints.items()
            if not (saved and (saved.baseline_gathered or saved.baseline_kept))
        ]
        self._for_rows("DELETE FROM baselines WHERE stream IN ({})", zip(unneeded))

    def _write_sinks(self, sinks: dict[str, SinkPlace]) -> None:
        execute = self.connection.execute
        numbers = dict(execute("SELECT sink, number FROM deliveries").fetchall())
        (last,) = execute("SELECT coalesce(max(number), 0) FROM journal").fetchone()
        for table in ("deliveries", "sinks"):
            execute(f"DELETE FROM {table}")
        for sink, place in sinks.items():
            execute("INSERT INTO deliveries VALUES (?, ?)", [sink, numbers.get(place.heir_of, last)])
            execute("INSERT INTO sinks VALUES (?, ?)", [sink, place.digest])

    def _write_journal(self, changes: Changes, keep: int) -> None:
        """Actions, alarms, and how far each sink has got among those."""
        actions = [(None, each.stream, each.time, _json(each)) for each in changes.actions]
        alarms = [
            (None, each.id, journal_state(each), each.stream, each.time, _json(each))
            for each in changes.alarms
        ]
        for table, rows in (("actions", actions), ("journal", alarms)):
            if rows:
                self._for_rows(f"INSERT INTO {table} VALUES {{}} ON CONFLICT DO NOTHING", rows)
                self.connection.execute(
                    f"DELETE FROM {table} WHERE number <= (SELECT max(number) FROM {table}) - ?", [keep]
                )
        self.connection.executemany(
            "UPDATE deliveries SET number = coalesce((SELECT number FROM journal WHERE id = ? AND "
            "state = ?), number) WHERE sink = ?",
            [(alarm.id, journal_state(alarm), sink) for sink, alarm in changes.delivered.items()],
        )

    def _write_clips(self, clips: dict[str, Excerpt], max_bytes: int) -> None:
        """Store `clips`, and delete the oldest that are too many."""
        sizes = f"SELECT coalesce(sum({_CLIP_SIZE}), 0) FROM clips"

        def size_of_these() -> int:
            return sum(size for (size,) in self._for_rows(f"{sizes} WHERE id IN ({{}})", zip(clips)))

        total = self._clip_bytes or self.connection.execute(sizes).fetchone()[0]
        total -= size_of_these()
        self._replace("clips", EXCERPT, clips, key="id")
        total += size_of_these()
        last = None
        with contextlib.closing(self.connection.cursor()) as oldest:
            oldest.execute(f"SELECT number, {_CLIP_SIZE} FROM clips ORDER BY number")
            while total > max_bytes and (row := oldest.fetchone()):
                last, total = row[0], total - row[1]
        self.connection.execute("DELETE FROM clips WHERE number <= ?", [last])
        self._clip_bytes = total


def _json(event: msgspec.Struct) -> str:
    return msgspec.json.encode(event).decode()
