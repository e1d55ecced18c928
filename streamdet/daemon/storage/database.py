"""The state folder's SQLite database: checkpoints, the journal, clips, baselines, controls and histories.

They share one file so that an alarm and the checkpoint of its stream are one transaction.
"""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from streamdet.common.counters import CounterMetric
from streamdet.common.envelope import Envelope
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage import schema
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.records import (
    CHECKPOINT,
    CONTROLS,
    TREND,
    Action,
    StreamControls,
    parse_row,
    unseal,
)
from streamdet.daemon.storage.writing import Writer
from streamdet.errors import InputError, StorageError
from streamdet.streams.records import Checkpoint
from streamdet.wire.events import AlarmEvent

STORAGE_ERRORS = CounterMetric(
    "storage_errors", "Faults of the state folder.", "kind", ("write", "damaged", "dropped")
)
RECENT_ALARMS = 100

FILE = "state.db"
_MAX_PLAUSIBLE_FORMAT = 99
# What SQLite, and Python's module around it, raise on reading a damaged file.
UNREADABLE = (sqlite3.Error, UnicodeDecodeError, MemoryError)
# The starts of the names of SQLite's errors that come from the disk or the system, and not from the content.
_NOT_DAMAGE = ("FULL", "IOERR", "CANTOPEN", "BUSY", "LOCKED", "PERM", "READONLY_")


@contextlib.contextmanager
def read_only(folder: Path) -> Iterator[sqlite3.Connection]:
    """The database of a state folder, whether or not a daemon is writing it."""
    path = folder / FILE
    if not path.is_file():
        raise InputError(
            f"no daemon has kept state in {folder}: give the --state or --config that it runs with"
        )
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            _check_format(connection, path)
            yield connection
    except UNREADABLE as error:
        raise StorageError(f"cannot read {path}: {error}") from None


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if (version := schema.format_of(connection)) > schema.FORMAT:
        # Damage can look like a later format, and must not keep the daemon from starting.
        if version > _MAX_PLAUSIBLE_FORMAT or connection.execute("PRAGMA quick_check(1)").fetchone() != (
            "ok",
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
        self._writer: Writer | None = None
        self._opened: os.stat_result | None = None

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
            with contextlib.suppress(OSError, *UNREADABLE):
                return self._use(self.path, lambda writer: self._read(writer.connection))
            return self._read_without_writing(self.path)
        except (OSError, *UNREADABLE) as error:
            raise StorageError(
                f"cannot read {self.path}: {error}. Free some space or mend its permissions, "
                "as serving without it would lose its streams and alarms"
            ) from None

    def _use[Result](
        self, path: Path, action: Callable[[Writer], Result], may_rebuild: bool = True
    ) -> Result:
        """Do `action` on the open database. If that shows damage, do it again on a rebuilt one."""
        try:
            return action(self._open(path))
        except Exception as error:
            self.close()
            if not (may_rebuild and isinstance(error, UNREADABLE) and _is_damage(error, path)):
                raise
            self._rebuild(path, error)
        return self._use(path, action, may_rebuild=False)

    def _read_without_writing(self, path: Path) -> Stored:
        """From a copy in memory. Opening the file for use takes space, for its index and for a new format."""
        if not (path.exists() and path.stat().st_size):
            return Stored()
        with (
            closing(sqlite3.connect(path, timeout=1)) as stored,
            closing(sqlite3.connect(":memory:")) as copy,
        ):
            stored.execute("PRAGMA locking_mode = EXCLUSIVE")  # This keeps the index of the log in memory.
            _check_format(stored, path)
            stored.backup(copy)
            schema.migrate(copy)
            return self._read(copy)

    def _read(self, connection: sqlite3.Connection) -> Stored:
        if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)

        def parsed[Row](kind: type[Row], query: str, number: int) -> list[Row]:
            return [row for (text,) in connection.execute(query, [number]) if (row := parse_row(text, kind))]

        def texts(table: str) -> dict[str, str]:
            return {str(key): str(value) for key, value in connection.execute(f"SELECT * FROM {table}")}

        records = partial(self._records, connection)
        latest, later = "ORDER BY number DESC LIMIT ?", "WHERE number > ? ORDER BY number"
        return Stored(
            records("checkpoints", CHECKPOINT, "the checkpoint of {} is damaged: the stream starts afresh"),
            parsed(AlarmEvent, f"SELECT event FROM journal {latest}", RECENT_ALARMS)[::-1],
            {
                sink: parsed(AlarmEvent, f"SELECT event FROM journal {later}", number)
                for sink, number in connection.execute("SELECT sink, number FROM deliveries").fetchall()
            },
            parsed(Action, f"SELECT action FROM actions {latest}", RECENT_ALARMS)[::-1],
            records("controls", CONTROLS, "the controls of {} are damaged: they are undone"),
            records("trends", TREND, "the trend of {} is damaged: it starts afresh"),
            texts("sinks"),
            texts("facts"),
        )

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
        if self.path:
            self._check_present()
            self._use(self.path, lambda writer: writer.write(changes, limits))
            self._check_present()

    def _check_present(self) -> None:
        if self.is_gone:
            raise OSError("it has been deleted or replaced: put it back, or restart the daemon")
        if self._writer and not Path(f"{self.path}-wal").exists():
            self.close()  # This moves what the log held into the file itself.
            raise OSError("its write-ahead log has been deleted")

    def _open(self, path: Path) -> Writer:
        if self._writer:
            return self._writer
        # SQLite gives its side files the mode of this one.
        if not path.exists():
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
        self._opened = path.stat()
        # Each number of rows makes another statement, and many of those would take megabytes.
        connection = sqlite3.connect(path, timeout=1, check_same_thread=False, cached_statements=16)
        self._writer = Writer(connection)
        _check_format(connection, path)
        connection.execute("PRAGMA journal_mode = WAL")
        # An ack promises that a power cut loses nothing, so each commit must reach the disk.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA cache_size = -512")
        # Each statement of many rows keeps a journal of its own, which need not go to a file.
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute("PRAGMA journal_size_limit = 8388608")
        schema.migrate(connection)
        return self._writer

    def _rebuild(self, path: Path, error: BaseException) -> None:
        """Set a damaged database aside, and start a new one with the rows that can still be read."""
        self._opened = None
        aside = path.with_suffix(".damaged")
        for ending in ("", "-wal", "-shm"):
            Path(f"{aside}{ending}").unlink(missing_ok=True)
            with contextlib.suppress(FileNotFoundError):
                Path(f"{path}{ending}").replace(f"{aside}{ending}")
        self.damage.append(
            f"{path} is damaged ({error}): it is now {aside.name}, and what was readable is kept"
        )
        self._use(path, lambda writer: _rescue(aside, writer.connection), may_rebuild=False)

    def close(self) -> None:
        if self._writer:
            self._writer.connection.close()
            self._writer = None


def _error_name(error: BaseException) -> str:
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")


def _is_damage(error: BaseException, path: Path) -> bool:
    if _error_name(error) == "ERROR":
        # A damaged table gives this error, but so does a statement that this SQLite does not understand.
        try:
            with closing(sqlite3.connect(path)) as connection:
                return not schema.is_sound(connection)
        except UNREADABLE as further:
            error = further
    return not _error_name(error).startswith(_NOT_DAMAGE)


def _rescue(damaged: Path, fresh: sqlite3.Connection) -> None:
    with fresh:
        for (table,) in fresh.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            with contextlib.suppress(*UNREADABLE), closing(sqlite3.connect(damaged)) as stored:
                # Lets SQLite read a file that is cut short or whose schema is partly lost.
                stored.execute("PRAGMA writable_schema = ON")
                for row in stored.execute(f"SELECT * FROM {table} ORDER BY rowid"):
                    # A row that damage has given the wrong shape is left behind.
                    with contextlib.suppress(sqlite3.DatabaseError):
                        fresh.execute(
                            f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(row))})", row
                        )
