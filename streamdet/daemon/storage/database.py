"""The state folder's SQLite database: checkpoints, the journal, clips, baselines, controls and histories.

They share one file so that an alarm and the checkpoint of its stream are one transaction.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec

from streamdet.common.counters import CounterMetric
from streamdet.common.envelope import Envelope
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage import schema
from streamdet.daemon.storage.changes import Changes, SinkPlace
from streamdet.daemon.storage.history_table import write_history
from streamdet.daemon.storage.records import (
    CHECKPOINT,
    CONTROLS,
    EXCERPT,
    TREND,
    Action,
    Checkpoint,
    StreamControls,
    journal_state,
    parse_row,
    seal,
    unseal,
)
from streamdet.errors import InputError, StorageError
from streamdet.streams.records import Excerpt
from streamdet.wire.events import AlarmEvent

STORAGE_ERRORS = CounterMetric(
    "storage_errors", "Faults of the state folder.", "kind", ("write", "damaged", "dropped")
)
RECENT_ALARMS = 100

FILE = "state.db"
_MAX_PLAUSIBLE_FORMAT = 99
_COLUMNS = {
    "checkpoints": "stream, record",
    "journal": "id, state, stream, time, event",
    "clips": "id, record",
    "baselines": "stream, start, record",
    "actions": "stream, time, action",
    "controls": "stream, record",
    "trends": "stream, record",
    "facts": "name, value",
}
# What SQLite, and Python's module around it, raise on reading a damaged file.
UNREADABLE = (sqlite3.Error, UnicodeDecodeError, MemoryError)
# The starts of the names of SQLite's errors that come from the disk or the system, and not from the content.
_NOT_DAMAGE = ("FULL", "IOERR", "CANTOPEN", "BUSY", "LOCKED", "PERM", "READONLY_")
# Before 3.35, SQLite needs to be told which column conflicts.
_REPLACE_RECORD = "ON CONFLICT ({}) DO UPDATE SET record = excluded.record"
_REPLACE_VALUE = "ON CONFLICT (name) DO UPDATE SET value = excluded.value"
_ROWS_PER_STATEMENT = 128
_CLIP_SIZE = "max(length(record), 4096)"  # Each counts as a page at least.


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


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if (version := schema.format_of(connection)) > schema.FORMAT:
        # Damage can look like a later format, and must not keep the daemon from starting.
        if (
            version > _MAX_PLAUSIBLE_FORMAT
            or connection.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok"
        ):
            raise sqlite3.DatabaseError("its header is wrong")
        raise StorageError(
            f"{path} has format {version}, from a newer streamdet: upgrade, or use another state folder"
        )


class Stored(msgspec.Struct, frozen=True):
    checkpoints: dict[str, Checkpoint] = {}
    recent_alarms: list[AlarmEvent] = []
    undelivered: dict[str, list[AlarmEvent]] = {}
    """By sink, the journal's events that it is still owed."""
    recent_actions: list[Action] = []
    controls: dict[str, StreamControls] = {}
    trends: dict[str, bytes] = {}
    sink_digests: dict[str, str] = {}
    facts: dict[str, str] = {}


class Database:
    """Writes the database. Without a folder it keeps nothing. One thread at a time may use it."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / FILE if folder else None
        self.damage: list[str] = []
        """What was found damaged and set aside, for the caller to report and clear."""
        self._connection: sqlite3.Connection | None = None
        self._with_baseline: set[str] = set()
        self._opened: os.stat_result | None = None
        self._clip_bytes: int | None = None
        """The size of all clips, once it has been added up."""
        self._history_bytes: dict[str, int] | None = None
        """The same for each stream's history."""

    @property
    def is_gone(self) -> bool:
        """The file has been deleted or replaced. SQLite would go on writing to it, for nobody to read."""
        if self.path is None or self._opened is None:
            return False
        try:
            return not os.path.samestat(self._opened, self.path.stat())
        except OSError:
            return True

    def load(self) -> Stored:
        """All that is stored, even on a full disk; or a `StorageError`, as a write would replace it."""
        if self.path is None:
            return Stored()
        try:
            try:
                return self._read_or_rebuild()
            except (OSError, *UNREADABLE):
                self.close()
                return self._read_without_writing()
        except (OSError, *UNREADABLE) as error:
            raise StorageError(
                f"cannot read {self.path}: {error}. Free some space or mend its permissions, "
                "as serving without it would lose its streams and alarms"
            ) from None

    def _read_or_rebuild(self) -> Stored:
        assert self.path
        try:
            return self._read(self._open())
        except UNREADABLE as error:
            if not _is_damage(error, self.path):
                raise
            self._rebuild(error)
            return self._read(self._open())

    def _read_without_writing(self) -> Stored:
        """From a copy in memory. Opening the file for use takes space, for its index and for a new format."""
        assert self.path
        if not (self.path.exists() and self.path.stat().st_size):
            return Stored()
        with (
            contextlib.closing(sqlite3.connect(self.path, timeout=1)) as stored,
            contextlib.closing(sqlite3.connect(":memory:")) as copy,
        ):
            stored.execute("PRAGMA locking_mode = EXCLUSIVE")  # This keeps the index of the log in memory.
            _check_format(stored, self.path)
            stored.backup(copy)
            schema.migrate(copy)
            return self._read(copy)

    def _read(self, connection: sqlite3.Connection) -> Stored:
        if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)
        checkpoints = self._records(
            connection, "checkpoints", CHECKPOINT, "the checkpoint of {} is damaged: the stream starts afresh"
        )
        last = connection.execute("SELECT event FROM journal ORDER BY number DESC LIMIT ?", [RECENT_ALARMS])
        recent = _alarms(last)[::-1]
        later = "SELECT event FROM journal WHERE number > ? ORDER BY number"
        undelivered = {
            sink: _alarms(connection.execute(later, [number]))
            for sink, number in connection.execute("SELECT sink, number FROM deliveries").fetchall()
        }
        last = connection.execute("SELECT action FROM actions ORDER BY number DESC LIMIT ?", [RECENT_ALARMS])
        actions = [action for (text,) in last if (action := parse_row(text, Action))][::-1]
        controls = self._records(
            connection, "controls", CONTROLS, "the controls of {} are damaged: they are undone"
        )
        trends = self._records(connection, "trends", TREND, "the trend of {} is damaged: it starts afresh")
        digests, facts = (
            {str(key): str(value) for key, value in connection.execute(f"SELECT * FROM {table}")}
            for table in ("sinks", "facts")
        )
        return Stored(checkpoints, recent, undelivered, actions, controls, trends, digests, facts)

    def _records[Content](
        self, connection: sqlite3.Connection, table: str, envelope: Envelope[Content], if_damaged: str
    ) -> dict[str, Content]:
        """A table's record for each stream. Damaged ones are reported and deleted."""
        records = {}
        for name, sealed in connection.execute(f"SELECT stream, record FROM {table}").fetchall():
            if (record := unseal(envelope, name, sealed)) is not None:
                records[name] = record
            else:
                self.damage.append(if_damaged.format(f"{name!r:.140}"))
                with contextlib.suppress(sqlite3.OperationalError), connection:
                    connection.execute(f"DELETE FROM {table} WHERE stream = ?", [name])
        return records

    def write(self, changes: Changes, limits: Limits) -> None:
        """Store all of `changes` durably, or none of them."""
        if self.path is None:
            return
        self._check_present()
        try:
            self._write(changes, limits)
        except UNREADABLE as error:
            self.close()
            if not _is_damage(error, self.path):
                raise
            self._rebuild(error)
            self._write(changes, limits)
        self._check_present()

    def _check_present(self) -> None:
        if self.is_gone:
            raise OSError("it has been deleted or replaced: put it back, or restart the daemon")
        if self._connection and not Path(f"{self.path}-wal").exists():
            self.close()  # This moves what the log held into the file itself.
            raise OSError("its write-ahead log has been deleted")

    def _write(self, changes: Changes, limits: Limits) -> None:
        connection = self._open()
        begun = {piece.stream for piece in changes.baselines if piece.start == 0}
        with_baseline = self._with_baseline | begun
        without_baseline = {
            name
            for name, checkpoint in changes.checkpoints.items()
            if name in with_baseline
            and not (checkpoint and (checkpoint.baseline_gathered or checkpoint.baseline_kept))
        }
        without_baseline.update(changes.dropped_baselines)
        clip_bytes, history_bytes = self._clip_bytes, self._history_bytes
        gone = [name for name, checkpoint in changes.checkpoints.items() if checkpoint is None]
        with connection:
            _write_records(connection, "checkpoints", CHECKPOINT, changes.checkpoints)
            _write_records(connection, "controls", CONTROLS, changes.controls)
            _write_records(connection, "trends", TREND, changes.trends)
            _insert(connection, "facts", changes.facts.items(), _REPLACE_VALUE)
            if changes.actions:
                _write_actions(connection, changes.actions, limits.journal_events)
            _write_baselines(connection, changes.baselines, without_baseline)
            if changes.sinks is not None:
                _write_sinks(connection, changes.sinks)
            if changes.alarms:
                _write_journal(connection, changes.alarms, limits.journal_events)
            _write_deliveries(connection, changes.delivered)
            if changes.clips:
                clip_bytes = _write_clips(connection, changes.clips, clip_bytes, limits.clip_bytes)
            if changes.history or gone:
                history_bytes = write_history(
                    connection, changes.history, gone, history_bytes, limits.history_bytes
                )
        self._with_baseline = with_baseline - without_baseline
        self._clip_bytes, self._history_bytes = clip_bytes, history_bytes

    def _open(self) -> sqlite3.Connection:
        assert self.path
        if self._connection is not None:
            return self._connection
        # SQLite gives its side files the mode of this one.
        if not self.path.exists():
            os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600))
        self._opened = self.path.stat()
        # Each number of rows makes another statement, and many of those would take megabytes.
        connection = sqlite3.connect(self.path, timeout=1, check_same_thread=False, cached_statements=16)
        try:
            _check_format(connection, self.path)
            connection.execute("PRAGMA journal_mode = WAL")
            # An ack promises that a power cut loses nothing, so each commit must reach the disk.
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA cache_size = -512")
            connection.execute("PRAGMA journal_size_limit = 8388608")
            schema.migrate(connection)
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
        self._opened = None
        aside = self.path.with_suffix(".damaged")
        for ending in ("", "-wal", "-shm"):
            Path(f"{aside}{ending}").unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):
                Path(f"{self.path}{ending}").replace(f"{aside}{ending}")
        self.damage.append(
            f"{self.path} is damaged ({error}): it is now {aside.name}, and what was readable is kept"
        )
        with self._open() as connection:
            for table in schema.TABLES:
                for row in _readable_rows(aside, table):
                    # A row that damage has given the wrong shape is left behind.
                    with contextlib.suppress(sqlite3.DatabaseError):
                        marks = ", ".join("?" for _ in row)
                        connection.execute(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", row)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = self._clip_bytes = self._history_bytes = None


def _write_records[Content](
    connection: sqlite3.Connection,
    table: str,
    envelope: Envelope[Content],
    records: Mapping[str, Content | None],
) -> None:
    """Replace each stream's record, or delete it for None."""
    rows = ((name, seal(envelope, name, record)) for name, record in records.items() if record is not None)
    _insert(connection, table, rows, _REPLACE_RECORD.format("stream"))
    gone = [(name,) for name, record in records.items() if record is None]
    connection.executemany(f"DELETE FROM {table} WHERE stream = ?", gone)


def _write_baselines(connection: sqlite3.Connection, pieces: list[Excerpt], unneeded: set[str]) -> None:
    for piece in pieces:
        # A baseline that starts again replaces what was there.
        key = piece.stream, piece.start
        connection.execute("DELETE FROM baselines WHERE stream = ? AND start >= ?", key)
        _insert(connection, "baselines", [(*key, seal(EXCERPT, piece.stream, piece))])
    connection.executemany("DELETE FROM baselines WHERE stream = ?", [(name,) for name in unneeded])


def _write_journal(connection: sqlite3.Connection, alarms: list[AlarmEvent], max_events: int) -> None:
    rows = [
        (alarm.id, journal_state(alarm), alarm.stream, alarm.time, msgspec.json.encode(alarm).decode())
        for alarm in alarms
    ]
    _append(connection, "journal", rows, max_events)


def _write_actions(connection: sqlite3.Connection, actions: list[Action], max_actions: int) -> None:
    rows = [(action.stream, action.time, msgspec.json.encode(action).decode()) for action in actions]
    _append(connection, "actions", rows, max_actions)


def _append(connection: sqlite3.Connection, table: str, rows: Sequence[tuple[Any, ...]], keep: int) -> None:
    _insert(connection, table, rows)
    connection.execute(f"DELETE FROM {table} WHERE number <= (SELECT max(number) FROM {table}) - ?", [keep])


def _write_sinks(connection: sqlite3.Connection, sinks: dict[str, SinkPlace]) -> None:
    numbers = dict(connection.execute("SELECT sink, number FROM deliveries").fetchall())
    (last,) = connection.execute("SELECT coalesce(max(number), 0) FROM journal").fetchone()
    for table in ("deliveries", "sinks"):
        connection.execute(f"DELETE FROM {table}")
    for sink, place in sinks.items():
        connection.execute("INSERT INTO deliveries VALUES (?, ?)", [sink, numbers.get(place.heir_of, last)])
        connection.execute("INSERT INTO sinks VALUES (?, ?)", [sink, place.digest])


def _write_deliveries(connection: sqlite3.Connection, delivered: dict[str, AlarmEvent]) -> None:
    connection.executemany(
        "UPDATE deliveries SET number = coalesce((SELECT number FROM journal WHERE id = ? AND state = ?), "
        "number) WHERE sink = ?",
        [(alarm.id, journal_state(alarm), sink) for sink, alarm in delivered.items()],
    )


def _alarms(rows: sqlite3.Cursor) -> list[AlarmEvent]:
    return [alarm for (text,) in rows if (alarm := parse_row(text, AlarmEvent))]


def _write_clips(
    connection: sqlite3.Connection, clips: dict[str, Excerpt], total: int | None, max_bytes: int
) -> int:
    """Store `clips` and delete the oldest that are too many. Takes and returns the `total` size of all."""
    sizes = f"SELECT total({_CLIP_SIZE}) FROM clips"
    if total is None:
        total = int(connection.execute(sizes).fetchone()[0])
    remaining = iter(clips)
    while ids := list(islice(remaining, _ROWS_PER_STATEMENT)):
        of_these = f"{sizes} WHERE id IN ({', '.join('?' for _ in ids)})"
        total -= int(connection.execute(of_these, ids).fetchone()[0])
        rows = ((alarm_id, seal(EXCERPT, alarm_id, clips[alarm_id])) for alarm_id in ids)
        _insert(connection, "clips", rows, _REPLACE_RECORD.format("id"))
        total += int(connection.execute(of_these, ids).fetchone()[0])
    last = None
    with contextlib.closing(connection.cursor()) as oldest:
        oldest.execute(f"SELECT number, {_CLIP_SIZE} FROM clips ORDER BY number")
        while total > max_bytes and (row := oldest.fetchone()):
            last, total = row[0], total - row[1]
    connection.execute("DELETE FROM clips WHERE number <= ?", [last])
    return total


def _error_name(error: BaseException) -> str:
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")


def _is_damage(error: BaseException, path: Path) -> bool:
    if _error_name(error) == "ERROR":
        # A damaged table gives this error, but so does a statement that this SQLite does not understand.
        try:
            with contextlib.closing(sqlite3.connect(path)) as connection:
                return not schema.is_sound(connection)
        except UNREADABLE as further:
            error = further
    return not _error_name(error).startswith(_NOT_DAMAGE)


def _readable_rows(path: Path, table: str) -> Iterator[tuple[Any, ...]]:
    with contextlib.suppress(*UNREADABLE), contextlib.closing(sqlite3.connect(path)) as connection:
        # Lets SQLite read a file that is cut short or whose schema is partly lost.
        connection.execute("PRAGMA writable_schema = ON")
        yield from connection.execute(f"SELECT * FROM {table} ORDER BY rowid")


def _insert(
    connection: sqlite3.Connection,
    table: str,
    rows: Iterable[tuple[Any, ...]],
    conflict: str = "ON CONFLICT DO NOTHING",
) -> None:
    # Many rows a statement: `executemany` takes the interpreter lock from the serving loop for each row.
    remaining = iter(rows)
    while some := list(islice(remaining, _ROWS_PER_STATEMENT)):
        row_marks = "(" + ", ".join("?" for _ in some[0]) + ")"
        marks = ", ".join(row_marks for _ in some)
        statement = f"INSERT INTO {table} ({_COLUMNS[table]}) VALUES {marks} {conflict}"
        connection.execute(statement, list(chain.from_iterable(some)))
