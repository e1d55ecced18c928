"""The state folder's SQLite database: checkpoints, the alarm journal, clips and unfinished baselines.

They share one file so that an alarm and the checkpoint of its stream are one transaction.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from streamdet.counters import CounterMetric
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.records import CHECKPOINT, EXCERPT, Checkpoint, parse_alarm, seal, unseal
from streamdet.errors import InputError, StorageError
from streamdet.streams.records import Excerpt
from streamdet.wire.events import AlarmEvent

STORAGE_ERRORS = CounterMetric(
    "storage_errors", "Faults of the state folder.", "kind", ("write", "damaged", "dropped")
)
RECENT_ALARMS = 100

FILE = "state.db"
FORMAT = 1
_MAX_PLAUSIBLE_FORMAT = 99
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
PRAGMA user_version = {FORMAT};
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
# The starts of the names of SQLite's errors that come from the disk or the system, and not from the content.
_NOT_DAMAGE = ("FULL", "IOERR", "CANTOPEN", "BUSY", "LOCKED", "PERM", "READONLY_")
_REPLACE_RECORD = "ON CONFLICT DO UPDATE SET record = excluded.record"
_ROWS_PER_STATEMENT = 128


@contextlib.contextmanager
def read_only(folder: Path) -> Iterator[sqlite3.Connection]:
    """The database of a state folder, whether or not a daemon is writing it."""
    path = folder / FILE
    if not path.is_file():
        raise InputError(
            f"no daemon has kept state in {folder}: give the --state or --config that it runs with"
        )
    try:
        with contextlib.closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
        ) as connection:
            _check_format(connection, path)
            yield connection
    except UNREADABLE as error:
        raise StorageError(f"cannot read {path}: {error}") from None


def _check_format(connection: sqlite3.Connection, path: Path | str) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        # Damage can look like a later format, and must not keep the daemon from starting.
        if (
            version > _MAX_PLAUSIBLE_FORMAT
            or connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok"
        ):
            raise sqlite3.DatabaseError("its header is wrong")
        raise StorageError(
            f"{path} has format {version}, from a newer streamdet: upgrade, or use another state folder"
        )
    return version


class Database:
    """Writes the database. Without a folder it keeps nothing. One thread at a time may use it."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / FILE if folder else None
        self.damage: list[str] = []
        """What was found damaged and set aside, for the caller to report and clear."""
        self._connection: sqlite3.Connection | None = None
        self._with_baseline: set[str] = set()

    def load(self) -> tuple[dict[str, Checkpoint], list[AlarmEvent]]:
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

    def _read(self) -> tuple[dict[str, Checkpoint], list[AlarmEvent]]:
        connection = self._open()
        if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        checkpoints = {}
        for name, sealed in connection.execute("SELECT stream, record FROM checkpoints").fetchall():
            if record := unseal(CHECKPOINT, name, sealed):
                checkpoints[name] = record
            else:
                self.damage.append(f"the checkpoint of {name!r:.140} is damaged: the stream starts afresh")
                with contextlib.suppress(sqlite3.OperationalError), connection:
                    connection.execute("DELETE FROM checkpoints WHERE stream = ?", [name])
        rows = connection.execute(
            "SELECT event FROM journal ORDER BY number DESC LIMIT ?", [RECENT_ALARMS]
        ).fetchall()
        return checkpoints, [alarm for (text,) in reversed(rows) if (alarm := parse_alarm(text))]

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
        connection = self._open()
        begun = {piece.stream for piece in changes.baselines if piece.start == 0}
        with_baseline = self._with_baseline | begun
        done_learning = {
            name
            for name, checkpoint in changes.checkpoints.items()
            if name in with_baseline and not (checkpoint and checkpoint.baseline_gathered)
        }
        with connection:
            _write_checkpoints(connection, changes.checkpoints)
            _write_baselines(connection, changes.baselines, done_learning)
            if changes.alarms:
                _write_journal(connection, changes.alarms, limits.journal_events)
            if changes.clips:
                _write_clips(connection, changes.clips, limits.clip_bytes)
        self._with_baseline = with_baseline - done_learning

    def _open(self) -> sqlite3.Connection:
        assert self.path
        if self._connection is not None:
            return self._connection
        # SQLite gives its side files the mode of this one.
        if not self.path.exists():
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))
        connection = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        try:
            version = _check_format(connection, self.path)
            connection.execute("PRAGMA journal_mode = WAL")
            # An ack promises that a power cut loses nothing, so each commit must reach the disk.
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA cache_size = -512")
            connection.execute("PRAGMA journal_size_limit = 8388608")
            if version != FORMAT:
                connection.executescript(_SCHEMA)
            self._with_baseline = {
                name for (name,) in connection.execute("SELECT DISTINCT stream FROM baselines")
            }
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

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
        with self._open() as connection:
            for table in _COLUMNS:
                for row in _readable_rows(aside, table):
                    if None not in row:
                        _insert(connection, table, [row])

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


def _write_checkpoints(connection: sqlite3.Connection, checkpoints: dict[str, Checkpoint | None]) -> None:
    rows = [(name, seal(CHECKPOINT, name, record)) for name, record in checkpoints.items() if record]
    _insert(connection, "checkpoints", rows, _REPLACE_RECORD)
    gone = [(name,) for name, record in checkpoints.items() if record is None]
    connection.executemany("DELETE FROM checkpoints WHERE stream = ?", gone)


def _write_baselines(connection: sqlite3.Connection, pieces: list[Excerpt], done_learning: set[str]) -> None:
    for piece in pieces:
        # A baseline that starts again replaces what was there.
        key = piece.stream, piece.start
        connection.execute("DELETE FROM baselines WHERE stream = ? AND start >= ?", key)
        _insert(connection, "baselines", [(*key, seal(EXCERPT, piece.stream, piece))])
    connection.executemany("DELETE FROM baselines WHERE stream = ?", [(name,) for name in done_learning])


def _write_journal(connection: sqlite3.Connection, alarms: list[AlarmEvent], max_events: int) -> None:
    rows = [
        (alarm.id, alarm.state, alarm.stream, alarm.time, msgspec.json.encode(alarm).decode())
        for alarm in alarms
    ]
    _insert(connection, "journal", rows)
    connection.execute(
        "DELETE FROM journal WHERE number <= (SELECT max(number) FROM journal) - ?", [max_events]
    )


def _write_clips(connection: sqlite3.Connection, clips: dict[str, Excerpt], max_bytes: int) -> None:
    rows = [(alarm_id, seal(EXCERPT, alarm_id, clip)) for alarm_id, clip in clips.items()]
    _insert(connection, "clips", rows, _REPLACE_RECORD)
    # Add up sizes from the newest clip back, each as a page at least, and delete those past the limit.
    connection.execute(
        "DELETE FROM clips WHERE number <= (SELECT number FROM (SELECT number, "
        "sum(max(length(record), 4096)) OVER (ORDER BY number DESC) AS total FROM clips) "
        "WHERE total > ? LIMIT 1)",
        [max_bytes],
    )


def _is_damage(error: BaseException) -> bool:
    name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    return not name.startswith(_NOT_DAMAGE)


def _readable_rows(path: Path, table: str) -> Iterator[tuple[Any, ...]]:
    with contextlib.suppress(*UNREADABLE), contextlib.closing(sqlite3.connect(path)) as connection:
        # Lets SQLite read a file that is cut short or whose schema is partly lost.
        connection.execute("PRAGMA writable_schema = ON")
        yield from connection.execute(f"SELECT {_COLUMNS[table]} FROM {table} ORDER BY rowid")


def _insert(
    connection: sqlite3.Connection,
    table: str,
    rows: Sequence[tuple[Any, ...]],
    conflict: str = "ON CONFLICT DO NOTHING",
) -> None:
    # Many rows a statement: `executemany` takes the interpreter lock from the serving loop for each row.
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[start : start + _ROWS_PER_STATEMENT]
        row_marks = "(" + ", ".join("?" for _ in some[0]) + ")"
        marks = ", ".join(row_marks for _ in some)
        statement = f"INSERT INTO {table} ({_COLUMNS[table]}) VALUES {marks} {conflict}"
        connection.execute(statement, list(chain.from_iterable(some)))
