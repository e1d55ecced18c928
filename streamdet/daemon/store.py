"""The state folder's SQLite database: checkpoints, the alarm journal, clips and unfinished baselines.

They share one file so that an alarm and the checkpoint of its stream are one transaction.
"""

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from streamdet.daemon.config import Limits
from streamdet.daemon.orders import Changes, Excerpt, Saved
from streamdet.errors import StorageError
from streamdet.wire.events import AlarmEvent

FILE = "state.db"
VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE checkpoints (stream TEXT PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE journal (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL, state TEXT NOT NULL, stream TEXT NOT NULL,
    time REAL NOT NULL, event TEXT NOT NULL, UNIQUE (id, state)
);
CREATE TABLE clips (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record BLOB NOT NULL);
CREATE TABLE baselines (
    stream TEXT NOT NULL, start INTEGER NOT NULL, record BLOB NOT NULL, PRIMARY KEY (stream, start)
);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_COLUMNS = {
    "checkpoints": "stream, record",
    "journal": "id, state, stream, time, event",
    "clips": "id, record",
    "baselines": "stream, start, record",
}
# What SQLite, and Python's module around it, raise on reading a damaged file.
UNREADABLE = (sqlite3.Error, UnicodeDecodeError, MemoryError)
_NOT_DAMAGE = ("FULL", "IOERR", "CANTOPEN", "BUSY", "LOCKED", "PERM", "READONLY_")

_Record = TypeVar("_Record", Saved, Excerpt)


def seal(key: str, record: Saved | Excerpt) -> bytes:
    """`record` with a checksum, which SQLite lacks. It covers `key`, so no record passes for another's."""
    body = msgspec.msgpack.encode(record)
    return zlib.crc32(body, zlib.crc32(key.encode())).to_bytes(4) + body


def unseal(key: object, sealed: object, kind: type[_Record]) -> _Record | None:
    """The record, or None if it is damaged."""
    if not isinstance(key, str) or not isinstance(sealed, bytes):
        return None
    if zlib.crc32(sealed[4:], zlib.crc32(key.encode())).to_bytes(4) != sealed[:4]:
        return None
    try:
        return msgspec.msgpack.decode(sealed[4:], type=kind)
    except msgspec.DecodeError:
        return None


def parse_alarm(text: Any) -> AlarmEvent | None:
    """The event of a journal row, or None if it is damaged."""
    try:
        return msgspec.json.decode(text, type=AlarmEvent)
    except (msgspec.DecodeError, TypeError, ValueError):
        return None


def check_version(database: sqlite3.Connection, path: Path | str) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > VERSION:
        # Damage can look like a later format, and must not keep the daemon from starting.
        if version > 99 or database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("its header is wrong")
        raise StorageError(
            f"{path} has format {version}, from a newer streamdet: upgrade, or use another state folder"
        )
    return version


class Store:
    """Writes the database. Without a folder it keeps nothing. One thread at a time may use it."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / FILE if folder else None
        self.damage: list[str] = []
        """What was found damaged and set aside, for the caller to report and clear."""
        self._database: sqlite3.Connection | None = None
        self._with_baseline: set[str] = set()

    def load(self) -> tuple[dict[str, Saved], list[AlarmEvent]]:
        """The checkpoints, and the journal's last events."""
        if self.path is None:
            return {}, []
        try:
            return self._read()
        except UNREADABLE as error:
            if not _is_damage(error):
                raise
            self._rebuild(error)
            return self._read()

    def _read(self) -> tuple[dict[str, Saved], list[AlarmEvent]]:
        database = self._open()
        if (verdict := database.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        saved = {}
        for name, sealed in database.execute("SELECT stream, record FROM checkpoints").fetchall():
            if record := unseal(name, sealed, Saved):
                record.live = None
                saved[name] = record
            else:
                self.damage.append(f"the checkpoint of {name!r:.140} is damaged: the stream starts afresh")
                with contextlib.suppress(sqlite3.OperationalError), database:
                    database.execute("DELETE FROM checkpoints WHERE stream = ?", [name])
        rows = database.execute("SELECT event FROM journal ORDER BY number DESC LIMIT 100").fetchall()
        return saved, [alarm for (text,) in reversed(rows) if (alarm := parse_alarm(text))]

    def write(self, changes: Changes, limits: Limits) -> None:
        """Store all of `changes` durably, or none of them."""
        if self.path is None:
            return
        try:
            self._write(changes, limits)
        except UNREADABLE as error:
            if not _is_damage(error):
                self.close()
                raise
            self._rebuild(error)
            self._write(changes, limits)

    def _write(self, changes: Changes, limits: Limits) -> None:
        database = self._open()
        begun = {piece.stream for piece in changes.baselines if piece.start == 0}
        learning = self._with_baseline | begun
        ended = {
            name
            for name, saved in changes.saved.items()
            if name in learning and not (saved and saved.gathered)
        }
        alarms = [
            (alarm.id, alarm.state, alarm.stream, alarm.time, msgspec.json.encode(alarm).decode())
            for alarm in changes.alarms
        ]
        with database:
            saved = [(name, seal(name, record)) for name, record in changes.saved.items() if record]
            _insert(database, "checkpoints", saved, "ON CONFLICT DO UPDATE SET record = excluded.record")
            gone = [(name,) for name, record in changes.saved.items() if record is None]
            database.executemany("DELETE FROM checkpoints WHERE stream = ?", gone)
            for piece in changes.baselines:
                # A baseline that starts again replaces what was there.
                key = piece.stream, piece.start
                database.execute("DELETE FROM baselines WHERE stream = ? AND start >= ?", key)
                _insert(database, "baselines", [(*key, seal(piece.stream, piece))])
            database.executemany("DELETE FROM baselines WHERE stream = ?", [(name,) for name in ended])
            if alarms:
                _insert(database, "journal", alarms)
                database.execute(
                    "DELETE FROM journal WHERE number <= (SELECT max(number) FROM journal) - ?",
                    [limits.journal_events],
                )
            if changes.clips:
                clips = [(alarm, seal(alarm, clip)) for alarm, clip in changes.clips.items()]
                _insert(database, "clips", clips, "ON CONFLICT DO UPDATE SET record = excluded.record")
                database.execute(
                    "DELETE FROM clips WHERE number <= (SELECT number FROM (SELECT number, "
                    "sum(max(length(record), 4096)) OVER (ORDER BY number DESC) AS total FROM clips) "
                    "WHERE total > ? LIMIT 1)",
                    [limits.clip_bytes],
                )
        self._with_baseline = learning - ended

    def _open(self) -> sqlite3.Connection:
        assert self.path
        if self._database is not None:
            return self._database
        # SQLite gives its side files the mode of this one.
        if not self.path.exists():
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))
        database = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        try:
            version = check_version(database, self.path)
            database.execute("PRAGMA journal_mode = WAL")
            # An ack promises that a power cut loses nothing, so each commit must reach the disk.
            database.execute("PRAGMA synchronous = FULL")
            database.execute("PRAGMA cache_size = -512")
            database.execute("PRAGMA journal_size_limit = 8388608")
            if version != VERSION:
                database.executescript(_SCHEMA)
            self._with_baseline = {
                name for (name,) in database.execute("SELECT DISTINCT stream FROM baselines")
            }
        except BaseException:
            database.close()
            raise
        self._database = database
        return database

    def _rebuild(self, error: BaseException) -> None:
        """Set a damaged database aside, and start a new one with the rows that can still be read."""
        assert self.path
        self.close()
        aside = self.path.with_suffix(".damaged")
        for ending in ("", "-wal", "-shm"):
            Path(f"{aside}{ending}").unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}{ending}").replace(f"{aside}{ending}")
        self.damage.append(
            f"{self.path} is damaged ({error}): it is now {aside.name}, and what was readable is kept"
        )
        with self._open() as database:
            for table in _COLUMNS:
                for row in _readable_rows(aside, table):
                    if None not in row:
                        _insert(database, table, [row])

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None


def _is_damage(error: BaseException) -> bool:
    name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    return not name.startswith(_NOT_DAMAGE)


def _readable_rows(path: Path, table: str) -> Iterator[tuple[Any, ...]]:
    with contextlib.suppress(*UNREADABLE), contextlib.closing(sqlite3.connect(path)) as database:
        # Lets SQLite read a file that is cut short or whose schema is partly lost.
        database.execute("PRAGMA writable_schema = ON")
        yield from database.execute(f"SELECT {_COLUMNS[table]} FROM {table} ORDER BY rowid")


def _insert(
    database: sqlite3.Connection,
    table: str,
    rows: Sequence[tuple[Any, ...]],
    conflict: str = "ON CONFLICT DO NOTHING",
) -> None:
    # Many rows a statement: `executemany` takes the interpreter lock from the serving loop for each row.
    for start in range(0, len(rows), 128):
        some = rows[start : start + 128]
        marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
        statement = f"INSERT INTO {table} ({_COLUMNS[table]}) VALUES {marks} {conflict}"
        database.execute(statement, list(chain.from_iterable(some)))
